//! Settings, by name and from the environment.

use millpond::{Compression, Config, ErrorKind, Guarantee};

use crate::harness::*;

fn show_config() -> millpond::Result<()> {
    eprint!("{:?}", Config::from_env()?);
    Ok(())
}

/// What a process with these variables makes of them.
fn read(program: &Program, variables: &[(&str, &str)]) -> Result<String, String> {
    let mut child = program.spawn(variables);
    if child.exit_status().success() { Ok(child.stderr()) } else { Err(child.stderr()) }
}

#[test]
fn variables_have_javas_names_and_may_carry_stray_spaces() {
    let program = Program::new(show_config);
    let variables = [
        ("MILLPOND_BOOTSTRAP_SERVERS", " a.invalid:1,b.invalid:2\r"),
        ("MILLPOND_NUM_STREAM_THREADS", "4\r\n"),
        ("MILLPOND_PROCESSING_GUARANTEE", "AT_LEAST_ONCE "),
        ("MILLPOND_COMPRESSION_TYPE", "zstd"),
        ("MILLPOND_CACHE_MAX_BYTES_BUFFERING", "1000"),
        ("MILLPOND_COMMIT_INTERVAL_MS", "\r"),
    ];
    let expected = Config::new("a.invalid:1,b.invalid:2").workers(4).cache_max_bytes(1000);
    let expected = expected.guarantee(Guarantee::AtLeastOnce).compression(Compression::Zstd);
    assert_eq!(read(&program, &variables), Ok(format!("{expected:?}")));

    let both = [variables[4], ("MILLPOND_STATESTORE_CACHE_MAX_BYTES", "7")];
    assert_eq!(read(&program, &both), Ok(format!("{:?}", Config::default().cache_max_bytes(7))));
}

#[test]
fn what_kubernetes_injects_is_not_a_setting() {
    let program = Program::new(show_config);
    let variables = [
        ("MILLPOND_SERVICE_HOST", "192.0.2.1"),
        ("MILLPOND_SERVICE_PORT", "80"),
        ("MILLPOND_SERVICE_PORT_HTTP", "80"),
        ("MILLPOND_PORT", "tcp://192.0.2.1:80"),
        ("MILLPOND_PORT_80_TCP", "tcp://192.0.2.1:80"),
        ("MILLPOND_PORT_80_TCP_ADDR", "192.0.2.1"),
        ("MILLPOND_API_PORT_53_UDP_PROTO", "udp"),
        ("MILLPOND_API_SERVICE_HOST", "192.0.2.2"),
    ];
    assert_eq!(read(&program, &variables), Ok(format!("{:?}", Config::default())));
    assert_says(&read(&program, &[("MILLPOND_PORT", "9092")]).unwrap_err(), &["not a setting"]);
}

#[test]
fn an_unknown_variable_suggests_the_nearest_and_does_not_show_its_value() {
    let program = Program::new(show_config);
    for (misspelt, meant) in [
        ("MILLPOND_BOOTSTRAP_SERVER", "MILLPOND_BOOTSTRAP_SERVERS"),
        ("MILLPOND_COMIT_INTERVAL_MS", "MILLPOND_COMMIT_INTERVAL_MS"),
        ("MILLPOND_THREADS", "MILLPOND_NUM_STREAM_THREADS"),
        ("MILLPOND_CONSUMER_SESSION_TIMEOUT_MS", "MILLPOND_SESSION_TIMEOUT_MS"),
    ] {
        let message = read(&program, &[(misspelt, "hunter2")]).unwrap_err();
        assert_says(&message, &[&format!("{misspelt} is not a setting; did you mean {meant}?")]);
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn security_settings_are_refused_as_unsupported_and_not_shown() {
    for name in ["security.protocol", "sasl.jaas.config", "ssl.keystore.password"] {
        let error = Config::default().set(name, "hunter2").unwrap_err();
        assert_error(&error, ErrorKind::Config, &[name, "no TLS or SASL"]);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn a_bad_value_is_shown_with_what_it_must_be() {
    for (name, value, expected) in [
        ("commit.interval.ms", "1s", "milliseconds"),
        ("commit.interval.ms", "-1", "milliseconds"),
        ("memory.max.bytes", "64MB", "no unit"),
        ("num.stream.threads", "99999999999999999999", "whole number"),
        ("replication.factor", "0", "positive"),
        ("processing.guarantee", "twice", "at_least_once"),
        ("compression.type", "brotli", "zstd"),
    ] {
        let error = Config::default().set(name, value).unwrap_err();
        assert_error(&error, ErrorKind::Config, &[name, value, expected]);
    }
}

#[test]
fn settings_that_cannot_work_are_refused_at_the_start() {
    let kafka = Kafka::embedded(1);
    let config = || kafka.config();
    for (config, name) in [
        (config().bootstrap_servers(" , "), "MILLPOND_BOOTSTRAP_SERVERS"),
        (config().bootstrap_servers("no-port.invalid"), "host:port"),
        (config().bootstrap_servers("ada:hunter2@kafka.invalid:9092"), "host:port"),
        (config().workers(0), "num.stream.threads"),
        (config().workers(usize::MAX), "num.stream.threads"),
        (config().memory_max_bytes(1), "memory.max.bytes"),
        (config().cache_max_bytes(usize::MAX), "statestore.cache.max.bytes"),
        (config().heartbeat_interval(millis(9_000)), "heartbeat.interval.ms"),
        (config().request_timeout(millis(0)), "request.timeout.ms"),
        (config().commit_interval(std::time::Duration::MAX), "commit.interval.ms"),
        (config().replication_factor(0_i16), "replication.factor"),
        (config().instance_id("../up"), "cannot name an instance"),
        (config().state_dir(""), "state.dir"),
    ] {
        let error = kafka.app(numbering, &config).start().unwrap_err();
        assert_error(&error, ErrorKind::Config, &[name]);
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn clean_up_checks_the_settings_that_it_uses() {
    let kafka = Kafka::embedded(1);
    for (config, name) in [
        (kafka.config().workers(0), "num.stream.threads"),
        (kafka.config().application_id(".."), "cannot name an application"),
    ] {
        let error = kafka.app(numbering, &config).clean_up().unwrap_err();
        assert_error(&error, ErrorKind::Config, &[name]);
    }
    let offline = Config::default().state_dir(kafka.new_disk());
    kafka.app(numbering, &offline).clean_up().expect("it needs no broker");
}

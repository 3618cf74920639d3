//! Addresses at which something other than a healthy, recent broker answers.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use millpond_kafka::*;

use crate::support::*;

/// Answers each connection's requests with `replies`, in order.
fn scripted(replies: Vec<Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = move |mut socket: TcpStream| {
        for reply in &replies {
            let mut size = [0; 4];
            socket.read_exact(&mut size)?;
            socket.read_exact(&mut vec![0; u32::from_be_bytes(size) as usize])?;
            socket.write_all(reply)?;
        }
        socket.read(&mut [0])
    };
    thread::spawn(move || listener.incoming().for_each(|socket| drop(socket.and_then(&serve))));
    address
}

fn frame(correlation_id: i32, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), &correlation_id.to_be_bytes(), body].concat()
}

/// The handshake of a broker that knows nothing but Metadata, up to a version.
fn offers_metadata(max_version: u8) -> Vec<u8> {
    frame(0, &[0, 0, 2, 0, 3, 0, 0, 0, max_version, 0, 0, 0, 0, 0, 0])
}

async fn error_from(address: &str) -> Error {
    let config = ClientConfig { retry_timeout: Duration::from_millis(50), ..config(address) };
    Client::new(config, platform()).topics(&["orders"]).await.unwrap_err()
}

#[test]
fn a_web_server_is_not_kafka() {
    run(async {
        let address = scripted(vec![b"HTTP/1.1 400 Bad Request\r\n\r\n".to_vec()]);
        assert_stops(&error_from(&address).await, &[&address, "does not speak plain Kafka"]);
    });
}

#[test]
fn an_old_broker_is_named_with_the_version_needed() {
    run(async {
        for handshake in [frame(0, &[0, 35, 0, 0, 0, 0]), offers_metadata(9)] {
            let address = scripted(vec![handshake]);
            assert_stops(&error_from(&address).await, &[&address, "Kafka 3.3"]);
        }
    });
}

#[test]
fn a_hostile_array_length_is_refused_before_anything_is_reserved_for_it() {
    run(async {
        // No tagged fields, no throttle, then two million brokers, with bytes to seem possible.
        let mut body = vec![0, 0, 0, 0, 0, 0x80, 0x80, 0x80, 0x01];
        body.resize(3 << 20, 0);
        let address = scripted(vec![offers_metadata(12), frame(1, &body)]);
        let error = error_from(&address).await;
        assert!(error.to_string().contains("length (2097151) exceeds"), "{error}");
    });
}

#[test]
fn an_outage_names_the_addresses_and_the_cause() {
    run(async {
        let kafka = Kafka::embedded(2);
        (1..=3).for_each(|node| kafka.broker().stop_node(node));
        let error = error_from(&kafka.broker().bootstrap()).await;
        assert_eq!(error.recovery(), Recovery::Retry);
        let message = error.to_string();
        assert!(kafka.client.config().bootstrap.iter().all(|it| message.contains(it)), "{message}");
        assert!(message.contains("onnection"), "{message}");
    });
}

#[test]
fn one_wrong_bootstrap_address_does_no_harm() {
    run(async {
        let wrong = scripted(vec![b"SSH-2.0-OpenSSH\r\n".to_vec()]);
        let kafka = Kafka::embedded(2).configured(|config| config.bootstrap.insert(0, wrong));
        assert_eq!(kafka.client.topics(&["orders"]).await, Ok([].into()));
    });
}

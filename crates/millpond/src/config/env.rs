//! Settings from environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::{Config, Error, ErrorKind, Result};

const PREFIX: &str = "MILLPOND_";

pub(super) fn read(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Config> {
    let mut config = Config::default();
    // In this order, `statestore.cache.max.bytes` follows its older name, and wins as in Java.
    for (variable, value) in variables.collect::<BTreeMap<_, _>>() {
        let variable = variable.to_string_lossy();
        let Some(suffix) = variable.strip_prefix(PREFIX) else { continue };
        let value = value.into_string().map_err(|_| {
            Error::new(ErrorKind::Config, format!("{} is not UTF-8", variable.escape_debug()))
        })?;
        let name = suffix.to_ascii_lowercase().replace('_', ".");
        let is_known = Config::NAMES.contains(&name.as_str());
        let is_ignored = match is_known {
            true => value.trim().is_empty(),
            false => suffix.starts_with("TEST_") || is_from_kubernetes(suffix, &value),
        };
        if !is_ignored {
            config = config.set_spelt(&name, &value, variable_for)?;
        }
    }
    Ok(config)
}

fn variable_for(setting: &str) -> String {
    format!("{PREFIX}{}", setting.to_ascii_uppercase().replace('.', "_"))
}

/// Kubernetes describes each service, such as `millpond` or `millpond-api`, in variables.
fn is_from_kubernetes(suffix: &str, value: &str) -> bool {
    let is_protocol =
        |word: &str| ["tcp", "udp", "sctp"].iter().any(|p| word.eq_ignore_ascii_case(p));
    let mut words = &suffix.split('_').collect::<Vec<_>>()[..];
    loop {
        match words {
            ["SERVICE", "HOST"] | ["SERVICE", "PORT", ..] => return true,
            ["PORT"] => {
                return value.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme));
            }
            ["PORT", port, protocol, ..] if port.parse::<u16>().is_ok() => {
                return is_protocol(protocol);
            }
            [_, rest @ ..] => words = rest,
            [] => return false,
        }
    }
}

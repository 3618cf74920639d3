//! An application's settings, by method or by name.

mod env;
mod parse;
mod settings;

use std::path::PathBuf;

pub use settings::Config;

use crate::assign::MAX_STANDBYS;
use crate::{Error, ErrorKind, Result};

/// What survives a failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guarantee {
    /// Output, state and input offsets are committed together, in Kafka transactions.
    #[default]
    ExactlyOnce,
    /// No transactions. After a failure some input is processed again, so outputs can repeat and
    /// counts can be too high.
    AtLeastOnce,
}

/// Where to read an input that has no committed offset, or whose offset is no longer in its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetReset {
    /// From the oldest record that is left.
    Earliest,
    /// From the next record to arrive.
    Latest,
    /// Nowhere: stop the application.
    None,
}

impl Config {
    /// Default settings, for the cluster at `host:port`, or at several of those between commas.
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self::default().bootstrap_servers(bootstrap_servers)
    }

    /// Default settings, changed by each variable that is `MILLPOND_` and a setting's name, as in
    /// `MILLPOND_BOOTSTRAP_SERVERS`. An empty variable counts as unset.
    ///
    /// An unknown name is an error, apart from `MILLPOND_TEST_*` and the variables that Kubernetes
    /// injects for a service.
    pub fn from_env() -> Result<Self> {
        env::read(std::env::vars_os())
    }

    /// Changes a setting by its name, which is Java's wherever Java has the setting.
    ///
    /// ```
    /// # use millpond::Config;
    /// let config = Config::new("localhost:9092").set("commit.interval.ms", "500")?;
    /// let misspelt = config.set("comit.interval.ms", "500").unwrap_err();
    /// assert!(misspelt.to_string().contains("did you mean commit.interval.ms?"));
    /// # Ok::<(), millpond::Error>(())
    /// ```
    pub fn set(self, name: &str, value: &str) -> Result<Self> {
        self.set_spelt(name.trim(), value, str::to_owned)
    }

    /// `spell` writes a setting's name as the user would have.
    fn set_spelt(mut self, name: &str, value: &str, spell: fn(&str) -> String) -> Result<Self> {
        let message = match self.parse_setting(name, value.trim()) {
            Some(Ok(())) => return Ok(self),
            Some(Err(expected)) => format!("{} is {value:?}, but must be {expected}", spell(name)),
            // The value may be a secret, so it is not shown.
            None if name.split('.').any(|word| ["security", "sasl", "ssl"].contains(&word)) => {
                format!(
                    "{} is not a setting: this release has no TLS or SASL, and needs a PLAINTEXT \
                     listener",
                    spell(name).escape_debug()
                )
            }
            None => {
                let likeness = |known: &&str| strsim::sorensen_dice(name, known);
                let names = Self::NAMES.iter().copied();
                let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
                let (name, nearest) = (spell(name), spell(nearest.expect("there are settings")));
                format!("{} is not a setting; did you mean {nearest}?", name.escape_debug())
            }
        };
        Err(Error::new(ErrorKind::Config, message))
    }

    /// Checks what no single setter can, or could without returning an error.
    pub(crate) fn validate(&self) -> Result<()> {
        let refuse = |message: &str| Err(Error::new(ErrorKind::Config, message));
        if self.bootstrap().is_empty() {
            return refuse(
                "no broker is named: set MILLPOND_BOOTSTRAP_SERVERS to host:port, or use `Config::new`",
            );
        }
        let has_port = |address: &String| {
            address.rsplit_once(':').is_some_and(|(host, port)| {
                !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok()
            })
        };
        if !self.bootstrap().iter().all(has_port) {
            return refuse(
                "bootstrap.servers must be host:port, or several of those between commas",
            );
        }
        if self.replication_factor.is_some_and(|count| count != -1 && count < 1) {
            return refuse("replication.factor must be positive, or -1 for the cluster's default");
        }
        if self.standbys > MAX_STANDBYS {
            return refuse(&format!("num.standby.replicas must be at most {MAX_STANDBYS}"));
        }
        if self.heartbeat_interval > self.session_timeout / 2 {
            return refuse("heartbeat.interval.ms must be at most half of session.timeout.ms");
        }
        if let Some(name) = self.first_bad_duration() {
            return refuse(&format!("{name} must be from 1 to {} milliseconds", i32::MAX));
        }
        if let Some(id) = &self.instance_id {
            millpond_core::plan::check_name("an instance", id)
                .or_else(|message| refuse(&message))?;
        }
        Ok(())
    }

    pub(crate) fn bootstrap(&self) -> Vec<String> {
        let addresses = self.bootstrap_servers.split(',').map(str::trim);
        let addresses =
            addresses.map(|address| address.strip_prefix("PLAINTEXT://").unwrap_or(address));
        addresses.filter(|address| !address.is_empty()).map(str::to_owned).collect()
    }

    /// The directory of one application's state.
    pub(crate) fn state_path(&self, application_id: &str) -> Result<PathBuf> {
        let by_default = || {
            let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
            let home = || Some(std::env::home_dir()?.join(".local/state"));
            Some(xdg.filter(|path| path.is_absolute()).or_else(home)?.join("millpond"))
        };
        let root = self.state_dir.clone().or_else(by_default).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                "there is no home directory to keep state in; set state.dir",
            )
        })?;
        if root.as_os_str().is_empty() {
            return Err(Error::new(ErrorKind::Config, "state.dir is empty; name a directory"));
        }
        Ok(root.join(application_id))
    }
}

//! `cargo xtask kafka`. Results go to standard output, and progress to standard error.

pub(crate) mod chaos;
mod cluster;
mod node;
mod release;
mod wait;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand, value_parser};

use self::cluster::Cluster;
use self::release::Release;

const LATEST_RELEASE: &str = "4.4.0";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start a cluster unless it is running, and print its bootstrap address.
    Start {
        #[command(flatten)]
        version: Version,
        /// How many brokers. Each is also a controller.
        #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=9))]
        brokers: u16,
        #[command(flatten)]
        port: Port,
    },
    /// Kill a cluster and delete its data.
    Stop(Port),
    /// Kill one broker with SIGKILL, and keep its data.
    KillBroker(Broker),
    /// Start a killed broker again.
    StartBroker(Broker),
    /// Run one of Kafka's own tools, such as org.apache.kafka.tools.TopicCommand.
    Tool {
        #[command(flatten)]
        version: Version,
        /// The tool's main class, then its arguments.
        #[arg(required = true, trailing_var_arg = true, value_name = "CLASS")]
        class_and_args: Vec<OsString>,
    },
    /// Print a Java class path that has Kafka's jars.
    Classpath(Version),
    /// Print a Java class path that has the jars of Kafka Streams.
    StreamsClasspath,
}

#[derive(Args)]
pub(crate) struct Version {
    /// The release of Kafka, 3.3 or later.
    #[arg(long, default_value = LATEST_RELEASE)]
    version: String,
}

#[derive(Args)]
pub(crate) struct Port {
    /// The first broker's port, which also names the cluster. Each broker takes two ports.
    #[arg(long, default_value_t = 29092, value_parser = value_parser!(u16).range(1024..=65000))]
    port: u16,
}

#[derive(Args)]
pub(crate) struct Broker {
    /// The broker's node id, counted from 1.
    id: u16,
    #[command(flatten)]
    port: Port,
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Start { version: Version { version }, brokers, port: Port { port } } => {
                println!("{}", Cluster::start(port, &version, brokers)?.bootstrap());
            }
            Self::Stop(Port { port }) => {
                if let Some(cluster) = Cluster::find(port)? {
                    cluster.destroy()?;
                }
            }
            Self::KillBroker(Broker { id, port }) => port.cluster()?.node(id)?.kill()?,
            Self::StartBroker(Broker { id, port }) => port.cluster()?.start_node(id)?,
            Self::Tool { version: Version { version }, class_and_args } => {
                let mut java = Release::fetch(&version)?.short_lived_java();
                let status = java.args(class_and_args).status().context(release::NO_JAVA)?;
                return Ok(status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into()));
            }
            Self::Classpath(Version { version }) => {
                println!("{}", Release::fetch(&version)?.classpath().display());
            }
            Self::StreamsClasspath => println!("{}", streams_classpath()?.display()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Port {
    fn cluster(&self) -> Result<Cluster> {
        Cluster::find(self.port)?.with_context(|| {
            format!("no cluster has port {}; run `cargo xtask kafka start` first", self.port)
        })
    }
}

pub(crate) fn streams_classpath() -> Result<PathBuf> {
    Ok(Release::fetch_streams(LATEST_RELEASE)?.classpath())
}

/// Where jars and brokers' data are kept, outside the checkout.
fn cache_dir() -> Result<PathBuf> {
    let configured =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let cache = configured.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(cache.context("there is no cache directory; set XDG_CACHE_HOME")?.join("millpond-kafka"))
}

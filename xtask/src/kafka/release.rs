//! The jars of one Kafka release, and the JVM that runs them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};

use super::cache_dir;

pub(super) const NO_JAVA: &str = "cannot run `java`; install Java 17 or later, or set JAVA_HOME";
const NO_MAVEN: &str = "cannot run `mvn`, which downloads Kafka; install Maven";

const KAFKA_POM: &str = include_str!("../../kafka-pom.xml");
const STREAMS_POM: &str = include_str!("../../streams-pom.xml");
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies";

pub(super) struct Release {
    jars: PathBuf,
}

impl Release {
    /// The broker, its clients and its tools.
    pub(super) fn fetch(version: &str) -> Result<Self> {
        Self::download("jars", KAFKA_POM, version)
    }

    /// Kafka Streams, with its test driver.
    pub(super) fn fetch_streams(version: &str) -> Result<Self> {
        Self::download("streams", STREAMS_POM, version)
    }

    /// Downloads the jars that `pom` lists, unless the cache has them under `name`.
    fn download(name: &str, pom: &str, version: &str) -> Result<Self> {
        let is_version = version.split('.').map(|part| part.parse::<u8>().is_ok()).eq([true; 3]);
        ensure!(
            is_version,
            "`{version}` is not a Kafka version; give all three numbers, as in 3.9.1"
        );
        let cache = cache_dir()?;
        let jars = cache.join(format!("{name}-{version}"));
        if jars.exists() {
            return Ok(Self { jars });
        }

        eprintln!("Downloading Kafka {version}");
        // The jars get their final name only when all of them are there.
        let staging = cache.join(format!("download-{name}-{version}"));
        fs::create_dir_all(&staging)
            .with_context(|| format!("cannot create {}", staging.display()))?;
        fs::write(staging.join("pom.xml"), pom)?;
        let status = Command::new("mvn")
            .current_dir(&staging)
            .args(["--quiet", "--batch-mode", COPY_JARS, "-DoutputDirectory=jars"])
            .arg(format!("-Dkafka.version={version}"))
            .stdout(io::stderr())
            .status()
            .context(NO_MAVEN)?;
        ensure!(status.success(), "Maven could not download Kafka {version}");
        fs::rename(staging.join("jars"), &jars)?;
        fs::remove_dir_all(staging)?;
        Ok(Self { jars })
    }

    pub(super) fn classpath(&self) -> PathBuf {
        self.jars.join("*")
    }

    /// A `java` command for clients and tools, which would not repay the optimising compiler.
    pub(super) fn short_lived_java(&self) -> Command {
        let mut java = self.java("warn");
        java.arg("-XX:TieredStopAtLevel=1");
        java
    }

    /// A `java` command that lacks only a main class.
    pub(super) fn java(&self, log_level: &str) -> Command {
        let home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
        let mut java =
            Command::new(home.map_or("java".into(), |home| PathBuf::from(home).join("bin/java")));
        java.arg("-cp")
            .arg(self.classpath())
            .args(["-Xmx1g", "-XX:+UseParallelGC", "--enable-native-access=ALL-UNNAMED"])
            .arg("-Dorg.slf4j.simpleLogger.showDateTime=true")
            .arg(format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"));
        java
    }
}

//! A local cluster: a directory in the cache, with a subdirectory for each broker.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use super::cache_dir;
use super::node::Node;
use super::release::Release;

/// Holds the cluster's version and its number of brokers.
const SHAPE_FILE: &str = "shape";

pub(super) struct Cluster {
    dir: PathBuf,
    port: u16,
    version: String,
    brokers: u16,
}

impl Cluster {
    /// The cluster that was last started on `port`, whether or not it still runs.
    pub(super) fn find(port: u16) -> Result<Option<Self>> {
        let dir = directory(port)?;
        let shape = match fs::read_to_string(dir.join(SHAPE_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            shape => shape?,
        };
        let parsed = shape
            .split_once(' ')
            .and_then(|(version, count)| Some((version.to_owned(), count.parse().ok()?)));
        let (version, brokers) =
            parsed.with_context(|| format!("{} is damaged; delete it", dir.display()))?;
        Ok(Some(Self { dir, port, version, brokers }))
    }

    /// Completes the cluster on `port` if any of it runs, or else starts an empty one.
    pub(super) fn start(port: u16, version: &str, brokers: u16) -> Result<Self> {
        let release = Release::fetch(version)?;
        let cluster = match Self::find(port)? {
            Some(cluster) if cluster.is_running()? => cluster,
            _ => Self::create(port, version, brokers, &release)?,
        };
        ensure!(
            cluster.version == version && cluster.brokers == brokers,
            "Kafka {} is running on port {port} with {} broker(s); stop it, or choose another --port",
            cluster.version,
            cluster.brokers,
        );
        // None is ready until most of them run, so launch all before waiting for any.
        cluster.nodes().try_for_each(|node| node.launch(&release))?;
        cluster.nodes().try_for_each(|node| node.wait_until_ready())?;
        Ok(cluster)
    }

    pub(super) fn start_node(&self, id: u16) -> Result<()> {
        let node = self.node(id)?;
        node.launch(&Release::fetch(&self.version)?)?;
        // Without a quorum of controllers it cannot become ready until more are started.
        if self.running_nodes()? > self.brokers / 2 {
            node.wait_until_ready()?;
        }
        Ok(())
    }

    pub(super) fn kill(&self) -> Result<()> {
        self.nodes().try_for_each(|node| node.kill())
    }

    pub(super) fn destroy(self) -> Result<()> {
        self.kill()?;
        fs::remove_dir_all(&self.dir)
            .with_context(|| format!("cannot delete {}", self.dir.display()))
    }

    pub(super) fn bootstrap(&self) -> String {
        let addresses = (1..=self.brokers).map(|id| format!("127.0.0.1:{}", self.client_port(id)));
        addresses.collect::<Vec<_>>().join(",")
    }

    pub(super) fn node(&self, id: u16) -> Result<Node> {
        let node = id.checked_sub(1).and_then(|index| self.nodes().nth(index.into()));
        node.with_context(|| {
            format!("there is no broker {id}; they are numbered 1 to {}", self.brokers)
        })
    }

    fn create(port: u16, version: &str, brokers: u16, release: &Release) -> Result<Self> {
        eprintln!("Starting Kafka {version} with {brokers} broker(s)");
        let cluster = Self { dir: directory(port)?, port, version: version.to_owned(), brokers };
        if cluster.dir.exists() {
            fs::remove_dir_all(&cluster.dir)?;
        }
        for (id, node) in (1..).zip(cluster.nodes()) {
            node.format(&cluster.properties(id), release)?;
        }
        fs::write(cluster.dir.join(SHAPE_FILE), format!("{version} {brokers}"))?;
        Ok(cluster)
    }

    fn nodes(&self) -> impl Iterator<Item = Node> {
        (1..=self.brokers).map(|id| {
            let ports = [self.client_port(id), self.controller_port(id)];
            Node::new(self.dir.join(format!("broker-{id}")), ports)
        })
    }

    fn running_nodes(&self) -> Result<u16> {
        self.nodes().map(|node| Ok(u16::from(node.pid()?.is_some()))).sum()
    }

    pub(super) fn is_running(&self) -> Result<bool> {
        Ok(self.running_nodes()? > 0)
    }

    fn client_port(&self, id: u16) -> u16 {
        self.port + 2 * (id - 1)
    }

    fn controller_port(&self, id: u16) -> u16 {
        self.client_port(id) + 1
    }

    fn properties(&self, id: u16) -> String {
        let voter = |id| format!("{id}@127.0.0.1:{}", self.controller_port(id));
        let replicas = self.brokers.min(3);
        format!(
            include_str!("../../server.properties"),
            id = id,
            client_port = self.client_port(id),
            controller_port = self.controller_port(id),
            voters = (1..=self.brokers).map(voter).collect::<Vec<_>>().join(","),
            replicas = replicas,
            min_in_sync = (replicas - 1).max(1),
        )
    }
}

fn directory(port: u16) -> Result<PathBuf> {
    Ok(cache_dir()?.join(format!("cluster-{port}")))
}

//! A cluster on its own thread, behind loopback sockets.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{self, Ipv4Addr};
use std::ops::Deref;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;

use crate::state::{Address, Settings};
use crate::{Builder, Cluster, NodeId};

/// Accepting fails when file descriptors run out, and would fail again at once.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

/// A running broker, which stops when it is dropped. It dereferences to its [`Cluster`].
///
/// It has its own thread, so it works the same in plain code and inside an async runtime.
///
/// ```
/// let broker = millpond_broker::Broker::start()?;
/// std::net::TcpStream::connect(broker.bootstrap())?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Broker {
    cluster: Cluster,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Broker {
    /// Starts one node on a free loopback port.
    pub fn start() -> io::Result<Self> {
        Self::builder().start()
    }

    /// Begins to configure a broker.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn launch(builder: Builder) -> io::Result<Self> {
        let bind = |_| net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let listeners = (0..builder.nodes).map(bind).collect::<io::Result<Vec<_>>>()?;
        let addresses = listeners.iter().map(address_of).collect::<io::Result<_>>()?;
        let cluster = Cluster::with_nodes(in_the_real_world(builder.settings), addresses);

        // The runtime is built and dropped on its own thread, since dropping one inside another panics.
        let (report, started) = std::sync::mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let served = cluster.clone();
        let thread = thread::Builder::new().name("millpond-broker".into()).spawn(move || {
            match listen(&served, listeners) {
                Ok(runtime) => {
                    _ = report.send(Ok(()));
                    _ = runtime.block_on(stopped);
                }
                Err(error) => _ = report.send(Err(error)),
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { cluster, running: Some((stop, thread)) })
    }
}

impl Deref for Broker {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

fn address_of(listener: &net::TcpListener) -> io::Result<Address> {
    let address = listener.local_addr()?;
    Ok(Address { host: address.ip().to_string(), port: address.port() })
}

/// Real state directories outlive a broker, so its topic ids must differ from every other's.
fn in_the_real_world(settings: Settings) -> Settings {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let identity = RandomState::new().hash_one(since_epoch);
    Settings { identity, start_ms: since_epoch.as_millis() as i64, ..settings }
}

fn listen(cluster: &Cluster, listeners: Vec<net::TcpListener>) -> io::Result<Runtime> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    for (node, listener) in (1..).zip(listeners) {
        listener.set_nonblocking(true)?;
        runtime.spawn(accept(cluster.clone(), node, TcpListener::from_std(listener)?));
    }
    Ok(runtime)
}

async fn accept(cluster: Cluster, node: NodeId, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                _ = stream.set_nodelay(true);
                tokio::spawn(cluster.serve(node, stream));
            }
            Err(error) => {
                tracing::warn!(node, %error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

//! Connections to the cluster, with latency, that can be cut in either direction.

use std::io;
use std::sync::Arc;

use futures_util::future::join;
use millpond_kafka::Socket;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::world::World;

const WINDOW_BYTES: usize = 1 << 20;

/// A machine's cable.
#[derive(Clone, Default)]
pub(crate) struct Link {
    pub(crate) outward: Wire,
    pub(crate) inward: Wire,
    resets: watch::Sender<()>,
}

impl Link {
    /// Breaks every connection. Requests that a broker already has are still applied.
    pub(crate) fn reset(&self) {
        self.resets.send_replace(());
    }
}

/// One direction of a link. It counts the cuts that are in force.
#[derive(Clone, Default)]
pub(crate) struct Wire(watch::Sender<u32>);

impl Wire {
    /// Holds all bytes until `repair` ends. They then arrive, as TCP would send them again.
    pub(crate) async fn cut(&self, repair: impl Future<Output = ()>) {
        self.0.send_modify(|cuts| *cuts += 1);
        repair.await;
        self.0.send_modify(|cuts| *cuts -= 1);
    }
}

/// What has been written is delivered even if the writer is killed meanwhile.
pub(crate) fn connect(
    world: &Arc<World>,
    link: &Link,
    address: &str,
) -> io::Result<Box<dyn Socket>> {
    let node = world.cluster.node_at(address).ok_or(io::ErrorKind::HostUnreachable)?;
    let ((client, near), (far, server)) = (duplex(WINDOW_BYTES), duplex(WINDOW_BYTES));
    world.spawn(world.cluster.serve(node, server));
    let ((from_client, to_client), (from_server, to_server)) = (split(near), split(far));
    let requests = carry(Arc::clone(world), link.outward.clone(), from_client, to_server);
    let replies = carry(Arc::clone(world), link.inward.clone(), from_server, to_client);
    let mut resets = link.resets.subscribe();
    world.spawn(async move {
        tokio::select! {
            biased;
            _ = resets.changed() => {}
            // An error only means that one end has gone.
            _ = join(requests, replies) => {}
        }
    });
    Ok(Box::new(client))
}

async fn carry(
    world: Arc<World>,
    wire: Wire,
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (mut cuts, mut bytes) = (wire.0.subscribe(), Vec::with_capacity(4 << 10));
    loop {
        bytes.clear();
        from.read_buf(&mut bytes).await?;
        let latency = world.random.millis(0..=world.shape.max_latency_ms);
        if !latency.is_zero() {
            sleep(latency).await;
        }
        cuts.wait_for(|&cuts| cuts == 0).await.expect("the wire holds the sender");
        if bytes.is_empty() {
            return to.shutdown().await;
        }
        to.write_all(&bytes).await?;
    }
}

//! The background task that owns a socket, and moves whole frames over it.

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use millpond_batch::BufferPool;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::{Address, Chunks};
use crate::Platform;

/// Other protocols' greetings, read as a length, are all far above this.
const MAX_FIRST_FRAME_BYTES: usize = 1 << 16;
/// Brokers accept 100 MiB in a request by default, so no batch is larger.
const MAX_FRAME_BYTES: usize = 128 << 20;
/// Takes a small response and its length in one read. Larger ones bypass it.
const READ_AHEAD_BYTES: usize = 4 << 10;

type Reply = oneshot::Sender<Bytes>;

/// A handle on the task. Dropping it closes the socket at once.
pub(super) struct Transport {
    requests: mpsc::UnboundedSender<(Chunks, Reply)>,
    failure: Arc<OnceLock<io::Error>>,
    _keep_open: oneshot::Sender<()>,
}

impl Transport {
    /// Starts to connect. Frames can be sent at once.
    pub(super) fn open(platform: &dyn Platform, address: &Address, buffers: BufferPool) -> Self {
        let (requests, mut unsent) = mpsc::unbounded_channel();
        let (_keep_open, dropped) = oneshot::channel();
        let failure = Arc::new(OnceLock::new());
        let transport = Self { requests, failure: failure.clone(), _keep_open };

        let connecting = platform.connect(address);
        platform.spawn(Box::pin(async move {
            // These outlive `serve`, so that whoever loses a reply finds the reason already set.
            let (sent, mut unanswered) = mpsc::unbounded_channel();
            let serve = async {
                let (reader, writer) = tokio::io::split(connecting.await?);
                tokio::select! {
                    biased;
                    ended = read_responses(reader, &mut unanswered, &buffers) => ended,
                    ended = write_requests(writer, &mut unsent, &sent) => ended,
                }
            };
            tokio::select! {
                biased;
                _ = dropped => {}
                ended = serve => if let Err(error) = ended {
                    failure.get_or_init(|| error);
                }
            }
        }));
        transport
    }

    /// Queues a frame. If the answer never comes, [`Self::failure`] says why.
    pub(super) fn send(&self, frame: Chunks) -> oneshot::Receiver<Bytes> {
        let (reply, response) = oneshot::channel();
        // If the task has ended, this drops `reply`, which tells the receiver.
        let _ = self.requests.send((frame, reply));
        response
    }

    /// What broke the connection. Bytes that are not Kafka's are [`io::ErrorKind::InvalidData`].
    pub(super) fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }
}

async fn write_requests(
    mut socket: impl AsyncWrite + Unpin,
    unsent: &mut mpsc::UnboundedReceiver<(Chunks, Reply)>,
    sent: &mpsc::UnboundedSender<Reply>,
) -> io::Result<()> {
    while let Some((mut frame, reply)) = unsent.recv().await {
        sent.send(reply).expect("the task keeps the receiver");
        socket.write_all_buf(&mut frame).await?;
        socket.flush().await?;
    }
    Ok(())
}

async fn read_responses(
    socket: impl AsyncRead + Unpin,
    unanswered: &mut mpsc::UnboundedReceiver<Reply>,
    buffers: &BufferPool,
) -> io::Result<()> {
    let mut socket = BufReader::with_capacity(READ_AHEAD_BYTES, socket);
    let mut max_bytes = MAX_FIRST_FRAME_BYTES;
    loop {
        let frame = read_frame(&mut socket, max_bytes, buffers).await?;
        let reply = unanswered.try_recv().map_err(|_| invalid("it answered no request".into()))?;
        // The caller may have given up.
        let _ = reply.send(frame);
        max_bytes = MAX_FRAME_BYTES;
    }
}

async fn read_frame(
    socket: &mut (impl AsyncRead + Unpin),
    max_bytes: usize,
    buffers: &BufferPool,
) -> io::Result<Bytes> {
    let size = socket.read_u32().await? as usize;
    if size > max_bytes {
        return Err(invalid(format!("it announced a response of {size} bytes")));
    }
    let mut frame = buffers.take(size);
    let mut body = socket.take(size as u64);
    while frame.len() < size {
        if body.read_buf(&mut *frame).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(Bytes::from_owner(frame))
}

fn invalid(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

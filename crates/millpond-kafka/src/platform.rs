//! The seam between the client and the world.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::{Duration, Instant, SystemTime};

pub use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

/// The only source of time, randomness, tasks and sockets.
pub trait Platform: Send + Sync + 'static {
    /// The monotonic clock.
    fn now(&self) -> Instant;

    /// Milliseconds since the Unix epoch. This clock may jump.
    fn wall_clock_ms(&self) -> i64;

    /// Random bits, not fit for secrets.
    fn random(&self) -> u64;

    /// Ends once [`now`](Self::now) has reached `deadline`. Any thread may poll it.
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;

    /// Runs `task` in the background.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Connects to `host:port`. Only [spawned](Self::spawn) tasks poll the future and the socket.
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<Box<dyn Socket>>>;
}

impl dyn Platform {
    /// Ends after `duration`, counted from this call.
    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        /// Keeps `Duration::MAX` from overflowing the clock.
        const FOR_EVER: Duration = Duration::from_hours(30 * 365 * 24);
        self.sleep_until(self.now() + duration.min(FOR_EVER))
    }

    /// The output of `future`, or `None` if it takes longer than `limit`.
    pub async fn timeout<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        tokio::select! {
            biased;
            output = future => Some(output),
            () = self.sleep(limit) => None,
        }
    }
}

/// A byte stream to a broker.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// Real clocks and TCP, on a Tokio runtime that has its I/O and time drivers enabled.
#[derive(Debug)]
pub struct TokioPlatform {
    runtime: Handle,
    random: Mutex<fastrand::Rng>,
}

impl TokioPlatform {
    /// A platform whose tasks run on `runtime`, which must outlive everything that uses it.
    pub fn new(runtime: Handle) -> Self {
        // Its keys come from the operating system, so processes that start together differ.
        let seed = RandomState::new().hash_one(());
        Self { runtime, random: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }
}

impl Platform for TokioPlatform {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn wall_clock_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
    }

    fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        let _context = self.runtime.enter();
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }

    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        let address = address.to_owned();
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Box<dyn Socket>)
        })
    }
}

//! Where background work runs.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

/// A piece of background work. It may block on files, but never waits for another job.
pub type Job = Box<dyn FnOnce() + Send>;

/// Runs every job that it is given: at once or later, on any thread, in any order.
pub trait Executor: Send + Sync {
    /// Runs a job that frees memory, so that writers may be waiting for it.
    fn execute(&self, job: Job);

    /// Runs a job that may take many seconds, and should not hold up the other kind.
    fn execute_long(&self, job: Job) {
        self.execute(job);
    }
}

/// Runs each job at once, on the calling thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inline;

impl Executor for Inline {
    fn execute(&self, job: Job) {
        job();
    }
}

/// Runs ingestion and compaction on separate threads. Dropping it finishes its jobs and ends them.
///
/// ```
/// # use millpond_state::{Executor, ThreadPool};
/// let (sender, receiver) = std::sync::mpsc::channel();
/// ThreadPool::new(1)?.execute(Box::new(move || sender.send("done").unwrap()));
/// assert_eq!(receiver.try_recv(), Ok("done"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct ThreadPool {
    short: Lane,
    long: Lane,
}

impl ThreadPool {
    /// Starts `threads` (at least one) for ingestion, and as many for compaction.
    pub fn new(threads: usize) -> io::Result<Self> {
        Ok(Self {
            short: Lane::start("millpond-ingest", threads.max(1))?,
            long: Lane::start("millpond-compact", threads.max(1))?,
        })
    }
}

impl Executor for ThreadPool {
    fn execute(&self, job: Job) {
        self.short.push(job);
    }

    fn execute_long(&self, job: Job) {
        self.long.push(job);
    }
}

#[derive(Debug)]
struct Lane {
    // Declared first, so dropped first: closing the queue is what ends the threads.
    queue: mpsc::Sender<Job>,
    threads: Vec<JoinOnDrop>,
}

impl Lane {
    fn start(name: &str, threads: usize) -> io::Result<Self> {
        let (queue, jobs) = mpsc::channel::<Job>();
        let jobs = Arc::new(Mutex::new(jobs));
        let mut lane = Self { queue, threads: Vec::new() };
        for _ in 0..threads {
            let jobs = Arc::clone(&jobs);
            let next_job = move || jobs.lock().recv().ok();
            let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
                while let Some(job) = next_job() {
                    // The panic hook has reported it, and other stores still need this thread.
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            })?;
            lane.threads.push(JoinOnDrop(Some(thread)));
        }
        Ok(lane)
    }

    fn push(&self, job: Job) {
        self.queue.send(job).expect("the threads live as long as the queue");
    }
}

#[derive(Debug)]
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // A job may hold the last reference to its pool, and a thread cannot join itself.
        if let Some(handle) = self.0.take()
            && handle.thread().id() != thread::current().id()
        {
            let _ = handle.join();
        }
    }
}

//! Runs work that takes long, or might never end, away from the async thread.
//!
//! Each job gets an OS thread of its own. Tokio's pool would not do: it also looks up host names, and its runtime
//! waits for every job before the process can exit.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::sync::oneshot;

/// Where such work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offload {
    /// On a new OS thread for each job.
    Threads,
    /// On the caller's OS thread, for a bot that runs on virtual time.
    Inline,
}

/// Why a job gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("turnwatch ran into a bug of its own")]
    Panicked,
    #[error("no thread could be started: {0}")]
    NoThread(io::Error),
}

impl Offload {
    /// Does the job. If the future is dropped, the job goes on, and nobody waits for it.
    pub async fn run<T: Send + 'static>(self, job: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        if self == Self::Inline {
            return catch_unwind(AssertUnwindSafe(job)).map_err(|_| Error::Panicked);
        }
        let (sender, result) = oneshot::channel();
        let thread = std::thread::Builder::new().name("offload".into());
        thread.spawn(move || _ = sender.send(job())).map_err(Error::NoThread)?;
        result.await.map_err(|_| Error::Panicked)
    }

    /// Like [`Offload::run`], for work on files.
    pub async fn io<T: Send + 'static>(self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        self.run(job).await.map_err(io::Error::other)?
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_panic_is_an_error() {
        for offload in [Offload::Threads, Offload::Inline] {
            assert!(matches!(offload.run(|| panic!("on purpose")).await, Err(Error::Panicked)));
            assert_eq!(offload.run(|| 7).await.unwrap(), 7);
        }
    }

    #[test]
    fn a_job_that_hangs_holds_up_neither_the_runtime_nor_its_end() {
        let (release, held) = std::sync::mpsc::channel::<()>();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        assert!(runtime.block_on(async { Offload::Threads.run(move || held.recv()).now_or_never() }).is_none());
        drop(runtime);
        release.send(()).expect("the job is still waiting");
    }
}

//! One supervised program, as the process that started it sees it.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use super::exit::{ExitCause, SupervisorReport};
use super::internal::{Marker, SiteOp};
use super::stderr::StderrTail;
use super::{Error, Leftovers, ProgramExit};

/// How long stderr may stay open after its supervisor has gone.
const STDERR_TIMEOUT: Duration = Duration::from_millis(500);

/// A running program. Closing `input`, which dropping it does, ends the program and everything that it started.
pub struct Child {
    pub input: ChildStdin,
    /// The program's stdout. It ends when the program exits, even if something that it started held the pipe.
    pub output: ChildStdout,
    pub handle: Handle,
}

/// Tells how a running program ends, and ends processes that it has left behind.
pub struct Handle {
    marker: Marker,
    observed: watch::Receiver<Observed>,
}

/// A view of a program's stderr, which outlasts the program.
pub(super) struct StderrView(watch::Receiver<Observed>);

impl StderrView {
    pub fn text(&self) -> String {
        self.0.borrow().stderr.text()
    }
}

/// What [`follow`] has seen of the program so far.
#[derive(Default)]
struct Observed {
    stderr: StderrTail,
    exit: Option<ProgramExit>,
}

impl Handle {
    pub(super) fn new(supervisor: tokio::process::Child, marker: Marker) -> Self {
        let (sender, observed) = watch::channel(Observed::default());
        tokio::spawn(follow(supervisor, marker.clone(), sender));
        Self { marker, observed }
    }

    /// Waits until the program and everything that it started are gone, or contact is lost. Cancel safe.
    pub async fn wait(&mut self) -> ProgramExit {
        if let Ok(observed) = self.observed.wait_for(|observed| observed.exit.is_some()).await
            && let Some(exit) = &observed.exit
        {
            return exit.clone();
        }
        ProgramExit::new(SupervisorReport { cause: ExitCause::Unknown, all_gone: false }, self.stderr())
    }

    /// The end of the program's stderr so far, without escape sequences.
    pub fn stderr(&self) -> String {
        self.observed.borrow().stderr.text()
    }

    pub(super) fn stderr_view(&self) -> StderrView {
        StderrView(self.observed.clone())
    }

    /// Kills the leftovers that started within the last `age`, checks that they are gone, and says how many process
    /// trees that was. An error means that nothing is known.
    pub fn end_leftovers(&self, which: Leftovers, age: Duration) -> BoxFuture<'static, Result<u32, Error>> {
        SiteOp::EndLeftovers { marker: self.marker.clone(), which, age }.call().boxed()
    }
}

/// Reads stderr and waits for the supervisor.
///
/// This outlives the handle, so that the supervisor is always reaped and what it left is always ended.
async fn follow(mut supervisor: tokio::process::Child, marker: Marker, observed: watch::Sender<Observed>) {
    let mut stderr = supervisor.stderr.take().expect("stderr is piped");
    let status = tokio::select! {
        status = supervisor.wait() => status,
        () = drain(&mut stderr, &observed) => supervisor.wait().await,
    };
    let exited_cleanly = status.is_ok_and(|status| status.success());
    if tokio::time::timeout(STDERR_TIMEOUT, drain(&mut stderr, &observed)).await.is_err() {
        tracing::debug!("a program's stderr outlived its supervisor");
    }
    let report = observed.borrow().stderr.report();
    let report = match report {
        Some(report) if exited_cleanly => report,
        _ => {
            let swept = Box::pin(SiteOp::Sweep { marker }.call::<()>()).await;
            let swept = swept.inspect_err(|error| tracing::warn!(%error, "lost contact with a program"));
            SupervisorReport { cause: ExitCause::Unknown, all_gone: swept.is_ok() }
        }
    };
    observed.send_modify(|observed| observed.exit = Some(ProgramExit::new(report, observed.stderr.text())));
}

/// Reads stderr to its end, so that the program never waits on the pipe.
async fn drain(stderr: &mut ChildStderr, observed: &watch::Sender<Observed>) {
    let mut buffer = [0; 512];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        // Only the exit is worth waking the handle for.
        observed.send_if_modified(|observed| {
            observed.stderr.push(&buffer[..count]);
            false
        });
    }
}

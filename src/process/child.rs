//! The bot's hold on one supervised program.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use super::exit::{Fate, Report, Tail};
use super::internal::{Marker, SiteOp};
use super::launcher::Launcher;
use super::{Error, Leftovers, ProgramExit};

/// How long stderr may stay open after its supervisor has gone.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// A running program. Closing `input`, which dropping it does, ends the program and everything that it started.
pub struct Child {
    pub input: ChildStdin,
    /// Ends when the program exits, even if something that it started held the pipe.
    pub output: ChildStdout,
    pub handle: Handle,
}

/// Drains the program's stderr all along, and keeps the end of it.
pub struct Handle {
    launcher: Arc<Launcher>,
    marker: Marker,
    seen: watch::Receiver<Seen>,
}

#[derive(Default)]
struct Seen {
    stderr: Tail,
    ending: Option<ProgramExit>,
}

impl Handle {
    pub(super) fn new(supervisor: tokio::process::Child, launcher: Arc<Launcher>, marker: Marker) -> Self {
        let (sender, seen) = watch::channel(Seen::default());
        tokio::spawn(follow(supervisor, launcher.clone(), marker.clone(), sender));
        Self { launcher, marker, seen }
    }

    /// Waits until the program and everything that it started are gone, or contact is lost. Cancel safe.
    pub async fn wait(&mut self) -> ProgramExit {
        let ending = self.seen.wait_for(|seen| seen.ending.is_some()).await.ok().and_then(|seen| seen.ending.clone());
        ending.unwrap_or_else(|| ProgramExit::new(Report { fate: Fate::Unknown, all_gone: false }, self.stderr()))
    }

    /// The end of its stderr so far, without escape sequences.
    pub fn stderr(&self) -> String {
        self.seen.borrow().stderr.text()
    }

    /// Kills the leftovers that started within the last `age`, checks that they are gone, and says how many process
    /// trees that was. An error means that nothing is known.
    pub fn end_leftovers(&self, which: Leftovers, age: Duration) -> BoxFuture<'static, Result<u32, Error>> {
        let (launcher, operation) =
            (self.launcher.clone(), SiteOp::EndLeftovers { marker: self.marker.clone(), which, age });
        async move { launcher.ask(operation).await }.boxed()
    }
}

/// Outlives the handle, so that the supervisor is always reaped and what it left is always ended.
async fn follow(
    mut supervisor: tokio::process::Child,
    launcher: Arc<Launcher>,
    marker: Marker,
    seen: watch::Sender<Seen>,
) {
    let mut stderr = supervisor.stderr.take().expect("stderr is piped");
    let status = tokio::select! {
        status = supervisor.wait() => status,
        () = drain(&mut stderr, &seen) => supervisor.wait().await,
    };
    let orderly = status.is_ok_and(|status| status.success());
    if tokio::time::timeout(LAST_WORDS, drain(&mut stderr, &seen)).await.is_err() {
        tracing::debug!("a program's stderr outlived its supervisor");
    }
    let report = seen.borrow().stderr.report().filter(|_| orderly);
    let report = match report {
        Some(report) => report,
        None => {
            let swept = Box::pin(launcher.ask::<()>(SiteOp::Sweep { marker })).await;
            let swept = swept.inspect_err(|error| tracing::warn!(%error, "lost contact with a program"));
            Report { fate: Fate::Unknown, all_gone: swept.is_ok() }
        }
    };
    seen.send_modify(|seen| seen.ending = Some(ProgramExit::new(report, seen.stderr.text())));
}

async fn drain(stderr: &mut ChildStderr, seen: &watch::Sender<Seen>) {
    let mut buffer = [0; 512];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        // Only the ending is worth waking the handle for.
        seen.send_if_modified(|seen| {
            seen.stderr.push(&buffer[..count]);
            false
        });
    }
}

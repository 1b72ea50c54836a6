//! The bot's hold on one supervised program.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;

use super::ending::{Fate, Report, Tail};
use super::errand::{Chore, Marker};
use super::route::Route;
use super::{Ending, Error, Strays};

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
    route: Arc<Route>,
    marker: Marker,
    seen: watch::Receiver<Seen>,
}

#[derive(Default)]
struct Seen {
    stderr: Tail,
    ending: Option<Ending>,
}

impl Handle {
    pub(super) fn new(supervisor: tokio::process::Child, route: Arc<Route>, marker: Marker) -> Self {
        let (sender, seen) = watch::channel(Seen::default());
        tokio::spawn(follow(supervisor, route.clone(), marker.clone(), sender));
        Self { route, marker, seen }
    }

    /// Waits until the program and everything that it started are gone, or contact is lost. Cancel safe.
    pub async fn wait(&mut self) -> Ending {
        let ending = self.seen.wait_for(|seen| seen.ending.is_some()).await.ok().and_then(|seen| seen.ending.clone());
        ending.unwrap_or_else(|| Ending::new(Report { fate: Fate::Unknown, all_gone: false }, self.stderr()))
    }

    /// The end of its stderr so far, without escape sequences.
    pub fn stderr(&self) -> String {
        self.seen.borrow().stderr.text()
    }

    /// Kills the strays that started within the last `age`, checks that they are gone, and says how many process
    /// trees that was. An error means that nothing is known.
    pub fn end_strays(&self, which: Strays, age: Duration) -> BoxFuture<'static, Result<u32, Error>> {
        let (route, chore) = (self.route.clone(), Chore::EndStrays { marker: self.marker.clone(), which, age });
        async move { route.ask(chore).await }.boxed()
    }
}

/// Outlives the handle, so that the supervisor is always reaped and what it left is always ended.
async fn follow(mut supervisor: tokio::process::Child, route: Arc<Route>, marker: Marker, seen: watch::Sender<Seen>) {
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
            let swept = Box::pin(route.ask::<()>(Chore::Sweep { marker })).await;
            let swept = swept.inspect_err(|error| tracing::warn!(%error, "lost contact with a program"));
            Report { fate: Fate::Unknown, all_gone: swept.is_ok() }
        }
    };
    seen.send_modify(|seen| seen.ending = Some(Ending::new(report, seen.stderr.text())));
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

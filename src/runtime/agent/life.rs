//! One agent process, from the start of its host to making sure that nothing of it is left.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::AgentNews;
use super::link::LinkKeeper;
use crate::clock::awake_timeout;
use crate::conversation::agent::AgentExit;
use crate::conversation::{AgentReport, AgentStart, ThreadId};
use crate::process::{RemoveError, StartStage};
use crate::runtime::place::{Closings, Place, ThreadPlaces};
use crate::slack::causes;

/// How long one attempt may take to confirm that the agent's processes, or its container, have ended.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);
/// The first pause between two such attempts, and the longest.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Where an agent process comes from.
pub enum AgentOrigin {
    Start(Box<AgentStart>),
    /// An earlier run of the bot has started it.
    Reattach,
    /// The same, in a place that the config has left since.
    LeftBehind {
        lease: Duration,
    },
}

/// The tokio task that starts a host, follows it, and closes its place.
pub struct AgentLife {
    pub thread: ThreadId,
    pub places: ThreadPlaces,
    pub closings: Closings,
    pub link: LinkKeeper,
    pub news: mpsc::Sender<AgentNews>,
    pub cancel: CancellationToken,
}

impl AgentLife {
    pub async fn run(mut self, place: Result<Arc<dyn Place>, String>, origin: AgentOrigin) {
        let gone = match place {
            Ok(place) => self.run_in(&*place, origin).await,
            Err(cause) => AgentReport::Gone(AgentExit::Failed(cause), Ok(())),
        };
        self.report(gone).await;
    }

    /// Takes the process from its start to its end, and gives the last report.
    ///
    /// The brief stages are boxed, so that a live agent holds no memory for them.
    async fn run_in(&mut self, place: &dyn Place, origin: AgentOrigin) -> AgentReport {
        match origin {
            AgentOrigin::Start(start) => {
                if let Err(gone) = Box::pin(self.start_host(place, &start)).await {
                    return gone;
                }
            }
            AgentOrigin::Reattach => {}
            AgentOrigin::LeftBehind { lease } => return Box::pin(self.close_former_place(place, lease)).await,
        }
        let exit = self.cancel.run_until_cancelled(self.link.follow(place)).await;
        self.link.ask_host_to_end();
        Box::pin(self.close_until_gone(place, exit.unwrap_or(AgentExit::Ended))).await
    }

    /// Closes a place that the config has left. The bot may have lost its rights there for good, so this tries only
    /// until the lease must have ended the agent.
    async fn close_former_place(&self, place: &dyn Place, lease: Duration) -> AgentReport {
        let exit = AgentExit::HostLost(causes::HOST_LEFT_BEHIND.to_owned());
        let closed = awake_timeout(lease + CLOSE_TIMEOUT, self.close_until_gone(place, exit.clone())).await;
        closed.unwrap_or_else(|_| AgentReport::Gone(exit, Err(causes::HOST_LEFT_BEHIND.to_owned())))
    }

    /// Starts the host. If that fails or is cancelled, the error is the last report.
    async fn start_host(&self, place: &dyn Place, start: &AgentStart) -> Result<(), AgentReport> {
        if self.places.is_being_cleaned(&self.thread) {
            self.report(AgentReport::Preparing(causes::WAITING_FOR_CLEAN_UP.to_owned())).await;
        }
        let place_is_free = async {
            self.places.clean_up_finished(&self.thread).await;
            self.closings.finished().await;
        };
        if self.cancel.run_until_cancelled(place_is_free).await.is_none() {
            // Nothing of this agent exists yet, and closing the place would cut a clean-up short.
            return Err(AgentReport::Gone(AgentExit::Ended, Ok(())));
        }
        // A stage that finds the queue full is dropped, since the thread is about to hear of a later one.
        let report = |stage| {
            let report = match stage {
                StartStage::Underway(step) => AgentReport::Preparing(step),
                StartStage::Blocked(obstacle) => AgentReport::Blocked(obstacle),
            };
            _ = self.news.try_send(AgentNews::Report(None, Box::new(report)));
        };
        let exit = match self.cancel.run_until_cancelled(place.start_host(start, &report)).await {
            Some(Ok(())) => return Ok(()),
            Some(Err(error)) => AgentExit::Failed(causes::host_not_started(error)),
            None => AgentExit::Ended,
        };
        // A host that nobody attaches to starts nothing and soon exits, so this need not be confirmed.
        if let Err(error) = self.close(place).await {
            warn!("the thread's site may still be open: {error}");
        }
        Err(AgentReport::Gone(exit, Ok(())))
    }

    /// Closes the place. If that can't be reached, this tells the thread and goes on trying.
    async fn close_until_gone(&self, place: &dyn Place, exit: AgentExit) -> AgentReport {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.close(place).await {
                Ok(()) => return AgentReport::Gone(exit, Ok(())),
                Err(RemoveError::Incomplete(cause)) => return AgentReport::Gone(exit, Err(cause)),
                // A thread that has panicked listens no more, and may start another host here.
                Err(RemoveError::Unreachable(cause)) if self.news.is_closed() => {
                    return AgentReport::Gone(exit, Err(cause));
                }
                Err(RemoveError::Unreachable(cause)) => self.report(AgentReport::NotGone(exit.clone(), cause)).await,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn close(&self, place: &dyn Place) -> Result<(), RemoveError> {
        let closed = self.closings.count(awake_timeout(CLOSE_TIMEOUT, place.close())).await;
        closed.unwrap_or_else(|_| Err(RemoveError::Unreachable(causes::PROCESSES_DID_NOT_END.to_owned())))
    }

    async fn report(&self, report: AgentReport) {
        _ = self.news.send(AgentNews::Report(None, Box::new(report))).await;
    }
}

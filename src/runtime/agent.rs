//! One agent process, from making its folder ready to making sure that nothing of it is left.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, debug};

use super::closings::Closings;
use super::place::Place;
use super::thread_places::ThreadPlaces;
use super::threads::Threads;
use crate::clock::awake_timeout;
use crate::conversation::agent::{AgentExit, Event, Instruction};
use crate::conversation::{AgentReport, AgentStart, Generation, Input, ThreadId};
use crate::harness::Link;
use crate::slack::causes;

/// How many events an agent can be ahead of its thread.
const MAX_UNREAD_EVENTS: usize = 16;
/// How long it may take to confirm that the agent's processes, or its container, have ended.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);

/// A thread's handle on its agent process. Dropping it ends the process.
pub struct AgentHandle {
    pub generation: Generation,
    /// Where the agent runs. Without a place, the start fails.
    pub place: Option<Arc<dyn Place>>,
    instructions: mpsc::UnboundedSender<Instruction>,
    events: mpsc::Receiver<Event>,
    /// Ends with [`AgentReport::Gone`].
    task: JoinHandle<AgentReport>,
    cancel: DropGuard,
}

impl AgentHandle {
    pub fn start(
        places: &ThreadPlaces,
        threads: &Threads,
        thread: &ThreadId,
        closings: &Closings,
        start: AgentStart,
    ) -> Self {
        let (instructions, instruction_receiver) = mpsc::unbounded_channel();
        let (event_sender, events) = mpsc::channel(MAX_UNREAD_EVENTS);
        let link = Link { instructions: instruction_receiver, events: event_sender };
        let generation = start.generation;
        let cancel = CancellationToken::new();
        let place = places.for_agent(thread, &start.agent, &start.folder);
        let task = AgentTask {
            places: places.clone(),
            threads: threads.clone(),
            thread: thread.clone(),
            closings: closings.clone(),
            generation,
            cancel: cancel.clone(),
        };
        let task = tokio::spawn(task.run(place.clone(), start, link).in_current_span());
        Self { generation, place: place.ok(), instructions, events, task, cancel: cancel.drop_guard() }
    }

    pub fn instruct(&self, instruction: Instruction) {
        if self.instructions.send(instruction).is_err() {
            debug!("an instruction came after the agent had gone");
        }
    }

    /// Ends the process and all that it started. [`AgentReport::Gone`] follows.
    pub fn end(&self) {
        self.cancel.token().cancel();
    }

    /// Waits for the next report, or for ever if there is no agent. [`AgentReport::Gone`] comes after every event,
    /// and is the last. Cancel safe.
    pub async fn next_report(agent: Option<&mut Self>) -> AgentReport {
        let Some(agent) = agent else { return std::future::pending().await };
        match agent.events.recv().await {
            Some(event) => AgentReport::Event(event),
            None => (&mut agent.task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
        }
    }

    /// The next event, if it has come already.
    pub fn waiting_event(&mut self) -> Option<Event> {
        self.events.recv().now_or_never().flatten()
    }
}

/// The tokio task that prepares the folder, runs the agent, and closes its place.
struct AgentTask {
    places: ThreadPlaces,
    threads: Threads,
    thread: ThreadId,
    closings: Closings,
    generation: Generation,
    cancel: CancellationToken,
}

impl AgentTask {
    async fn run(self, place: Result<Arc<dyn Place>, String>, start: AgentStart, link: Link) -> AgentReport {
        let place = match place {
            Ok(place) => place,
            Err(cause) => return AgentReport::Gone(AgentExit::Failed(cause), Ok(())),
        };
        if self.places.is_being_cleaned(&self.thread) {
            self.report(AgentReport::Preparing(causes::WAITING_FOR_CLEAN_UP.to_owned()));
        }
        let place_is_free = async {
            self.places.clean_up_finished(&self.thread).await;
            self.closings.finished().await;
        };
        if self.cancel.run_until_cancelled(place_is_free).await.is_none() {
            // Nothing of this agent exists yet, and closing the place would cut a clean-up short.
            return AgentReport::Gone(AgentExit::Ended, Ok(()));
        }

        let exit = self.cancel.run_until_cancelled(self.prepare_and_run(&*place, start, link)).await;
        let closed = match self.closings.count(awake_timeout(CLOSE_TIMEOUT, place.close())).await {
            Ok(closed) => closed.map_err(|error| error.to_string()),
            Err(_) => Err(causes::PROCESSES_DID_NOT_END.to_owned()),
        };
        AgentReport::Gone(exit.unwrap_or(AgentExit::Ended), closed)
    }

    async fn prepare_and_run(&self, place: &dyn Place, start: AgentStart, link: Link) -> AgentExit {
        let progress = |step: &str| self.report(AgentReport::Preparing(step.to_owned()));
        if let Err(cause) = self.places.prepare(place, &progress).await {
            return AgentExit::Failed(cause);
        }
        self.report(AgentReport::Launched);
        place.run(start, link).await
    }

    fn report(&self, report: AgentReport) {
        self.threads.notify(&self.thread, Input::Agent(self.generation, report));
    }
}

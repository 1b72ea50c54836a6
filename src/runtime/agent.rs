//! One agent process, from making its folder ready to making sure that nothing of it is left.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, debug};

use super::bot::Bot;
use super::place::Place;
use super::sites;
use super::spooling::Closings;
use crate::clock::awake_timeout;
use crate::conversation::agent::{AgentExit, Event, Instruction};
use crate::conversation::{AgentReport, AgentStart, Generation, Input, ThreadId};
use crate::harness::Link;

/// How many events an agent can be ahead of its thread.
const BACKLOG: usize = 16;
/// For the end of its processes or its container to be confirmed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(20);

/// Dropping it ends the process.
pub struct AgentProcess {
    pub generation: Generation,
    pub place: Option<Arc<dyn Place>>,
    instructions: mpsc::UnboundedSender<Instruction>,
    events: mpsc::Receiver<Event>,
    task: JoinHandle<AgentReport>,
    ending: DropGuard,
}

impl AgentProcess {
    pub fn start(bot: &Arc<Bot>, thread: &ThreadId, start: AgentStart, closings: Closings) -> Self {
        let ((instructions, orders), (reports, events)) = (mpsc::unbounded_channel(), mpsc::channel(BACKLOG));
        let (generation, ending) = (start.generation, CancellationToken::new());
        let found = sites::place(bot, thread, &start.agent, &start.folder);
        let place = found.clone().ok();
        let (bot, thread, ended) = (bot.clone(), thread.clone(), ending.clone());
        let life = async move {
            let place = match found {
                Ok(place) => place,
                Err(cause) => return AgentReport::Gone(AgentExit::Failed(cause), Ok(())),
            };
            if bot.cleaning.is_under_way(&thread) {
                let waiting = AgentReport::Preparing("Waiting for the clean-up of the thread's old folder".to_owned());
                bot.threads.notify(&thread, Input::Agent(generation, waiting));
                // Nothing of this agent exists yet, and closing the place would cut the clean-up short.
                if ended.run_until_cancelled(bot.cleaning.finished(&thread)).await.is_none() {
                    return AgentReport::Gone(AgentExit::Ended, Ok(()));
                }
            }
            if ended.run_until_cancelled(closings.finished()).await.is_none() {
                return AgentReport::Gone(AgentExit::Ended, Ok(()));
            }
            let link = Link { instructions: orders, events: reports };
            let exit = ended.run_until_cancelled(run(&bot, &thread, &*place, start, link)).await;
            let closed = closings.count(awake_timeout(CLOSE_TIMEOUT, place.close())).await;
            let cleared =
                closed.map_or(Err("its processes did not end in time".into()), |it| it.map_err(|e| e.to_string()));
            AgentReport::Gone(exit.unwrap_or(AgentExit::Ended), cleared)
        };
        let task = tokio::spawn(life.in_current_span());
        Self { generation, place, instructions, events, task, ending: ending.drop_guard() }
    }

    pub fn instruct(&self, instruction: Instruction) {
        if self.instructions.send(instruction).is_err() {
            debug!("an instruction came after the agent had gone");
        }
    }

    pub fn end(&self) {
        self.ending.token().cancel();
    }

    /// [`AgentReport::Gone`] comes after every event, and is the last. Cancel safe.
    pub async fn next(agent: Option<&mut Self>) -> AgentReport {
        let Some(agent) = agent else { return std::future::pending().await };
        match agent.events.recv().await {
            Some(event) => AgentReport::Event(event),
            None => (&mut agent.task).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
        }
    }

    pub fn try_next(&mut self) -> Option<AgentReport> {
        self.events.recv().now_or_never().flatten().map(AgentReport::Event)
    }
}

async fn run(bot: &Bot, thread: &ThreadId, place: &dyn Place, start: AgentStart, link: Link) -> AgentExit {
    let generation = start.generation;
    let report = |report| bot.threads.notify(thread, Input::Agent(generation, report));
    let limit = bot.settings().config.limits.setup;
    let progress = |step: &str| report(AgentReport::Preparing(step.to_owned()));
    match awake_timeout(limit, place.prepare(&progress)).await {
        Ok(Ok(())) => report(AgentReport::Launched),
        Ok(Err(error)) => return AgentExit::Failed(format!("Couldn't prepare the working folder: {error}")),
        Err(_) => {
            let limit = humantime::format_duration(limit);
            return AgentExit::Failed(format!(
                "Preparing the working folder took longer than `limits.setup` ({limit})."
            ));
        }
    }
    place.run(start, link).await
}

//! A thread's handle on its agent process, which a host runs.
//!
//! [`life`] takes the process from its start to its confirmed end, and [`link`] keeps a connection to its host meanwhile.

mod life;
mod link;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, debug};

use self::life::{AgentLife, AgentOrigin};
use self::link::LinkKeeper;
use super::place::{Closings, Place, ThreadPlaces};
use crate::conversation::agent::Instruction;
use crate::conversation::{
    AgentReport, AgentStart, Generation, HostPlace, Input, InstructionNumber, LinkPosition, Reattachment, ReportNumber,
    ThreadId,
};
use crate::host::wire::BotFrame;

/// How many reports an agent can be ahead of its thread.
const MAX_UNREAD_REPORTS: usize = 16;

/// A thread's handle on its agent process. Dropping it ends the process, unless it has been detached.
pub struct AgentHandle {
    pub generation: Generation,
    /// Where the agent runs. Without a place, the start fails.
    pub place: Option<Arc<dyn Place>>,
    news: mpsc::Receiver<AgentNews>,
    /// The news that has been received, and that the thread has not taken yet.
    held: Option<AgentNews>,
    /// The connection that the thread has last heard of. What is meant for it never goes over a later one.
    connection: Option<FrameSender>,
    /// The last report whose effects are saved.
    acknowledged: watch::Sender<ReportNumber>,
    task: JoinHandle<()>,
    cancel: DropGuard,
}

/// What an agent's task tells its thread.
enum AgentNews {
    /// A report, with its position if it is numbered. It is boxed, since even an empty queue keeps room for 32.
    Report(Option<LinkPosition>, Box<AgentReport>),
    /// A new connection, with the last instruction that the host has had.
    Attached(FrameSender, InstructionNumber),
}

/// Sends frames on one connection to a host.
struct FrameSender {
    frames: mpsc::Sender<BotFrame>,
    /// Dropping it has the connection replaced.
    _in_use: DropGuard,
}

/// What an agent needs of the thread that it works for.
pub struct AgentOwner<'a> {
    pub thread: &'a ThreadId,
    pub places: &'a ThreadPlaces,
    pub closings: &'a Closings,
}

/// Which agent process a handle is for, and how far its reports have been applied.
struct AgentProcess {
    generation: Generation,
    place: Result<Arc<dyn Place>, String>,
    lease: Duration,
    applied: ReportNumber,
}

impl AgentHandle {
    /// Starts a host and its agent.
    pub fn start(owner: &AgentOwner, start: &AgentStart) -> Self {
        let place = owner.places.for_start(owner.thread, start);
        let process =
            AgentProcess { generation: start.generation, place, lease: start.lease, applied: ReportNumber::default() };
        Self::spawn(owner, process, AgentOrigin::Start(Box::new(start.clone())))
    }

    /// Attaches to a host that an earlier run of the bot has started, or ends one that the config has left behind.
    pub fn reattach(owner: &AgentOwner, host: Reattachment) -> Self {
        let Reattachment { generation, place, lease, applied } = host;
        let (place, origin) = match place {
            HostPlace::Configured { agent, folder } => {
                (owner.places.for_agent(owner.thread, &agent, &folder), AgentOrigin::Reattach)
            }
            HostPlace::Former(runs_in) => {
                (owner.places.former(owner.thread, runs_in), AgentOrigin::LeftBehind { lease })
            }
        };
        Self::spawn(owner, AgentProcess { generation, place, lease, applied }, origin)
    }

    fn spawn(owner: &AgentOwner, process: AgentProcess, origin: AgentOrigin) -> Self {
        let (news_sender, news) = mpsc::channel(MAX_UNREAD_REPORTS);
        let acknowledged = watch::Sender::new(process.applied);
        let cancel = CancellationToken::new();
        let place = process.place;
        let life = AgentLife {
            thread: owner.thread.clone(),
            places: owner.places.clone(),
            closings: owner.closings.clone(),
            link: LinkKeeper::new(process.generation, process.lease, acknowledged.subscribe(), news_sender.clone()),
            news: news_sender,
            cancel: cancel.clone(),
        };
        let task = tokio::spawn(life.run(place.clone(), origin).in_current_span());
        let generation = process.generation;
        Self {
            generation,
            place: place.ok(),
            news,
            held: None,
            connection: None,
            acknowledged,
            task,
            cancel: cancel.drop_guard(),
        }
    }

    /// Sends an instruction. If it does not arrive, the core learns so at the next attach.
    pub fn instruct(&mut self, number: InstructionNumber, instruction: Instruction) {
        self.send(BotFrame::Instruct { number, instruction: Box::new(instruction) });
    }

    /// Tells the host that the effects of its reports up to this one are saved.
    pub fn acknowledge(&mut self, report: ReportNumber) {
        if *self.acknowledged.borrow() < report {
            self.acknowledged.send_replace(report);
            self.send(BotFrame::Acknowledge(report));
        }
    }

    fn send(&mut self, frame: BotFrame) {
        if self.connection.as_ref().is_some_and(|connection| connection.frames.try_send(frame).is_err()) {
            // No later instruction may overtake this one.
            self.connection = None;
            debug!("the host takes no more frames on this connection");
        }
    }

    /// Ends the process and all that it started. [`AgentReport::Gone`] follows.
    pub fn end(&self) {
        self.cancel.token().cancel();
    }

    /// Lets go of the process, and leaves it running.
    pub fn detach(self) {
        self.task.abort();
        self.cancel.disarm();
    }

    /// Waits for the next report, or for ever if there is no agent. [`AgentReport::Gone`] is the last. Cancel safe.
    ///
    /// With `holds_reports`, it stops short of an attach, so it tells only that the host is gone or out of reach.
    pub async fn next_input(agent: Option<&mut Self>, holds_reports: bool) -> Input {
        let Some(agent) = agent else { return std::future::pending().await };
        if agent.held.is_none() {
            agent.held = agent.news.recv().await;
        }
        if holds_reports && matches!(agent.held, Some(AgentNews::Attached(..))) {
            return std::future::pending().await;
        }
        if let Some(news) = agent.held.take() {
            return agent.take(news);
        }
        let error = (&mut agent.task).await.expect_err("the task has ended without its last report");
        std::panic::resume_unwind(error.into_panic())
    }

    /// The next report, if it has come already.
    pub fn waiting_input(&mut self) -> Option<Input> {
        let news = self.news.recv().now_or_never().flatten()?;
        Some(self.take(news))
    }

    fn take(&mut self, news: AgentNews) -> Input {
        match news {
            AgentNews::Report(None, report) => Input::Agent(self.generation, *report),
            AgentNews::Report(Some(position), report) => Input::Numbered(self.generation, position, *report),
            AgentNews::Attached(connection, received) => {
                self.connection = Some(connection);
                let acknowledged = *self.acknowledged.borrow();
                self.send(BotFrame::Acknowledge(acknowledged));
                Input::Agent(self.generation, AgentReport::Attached { received })
            }
        }
    }
}

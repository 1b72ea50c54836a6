//! A host's life: it runs the agent once a bot has attached, and carries frames between the two until either is done.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::channel::{Channel, LinkError};
use super::state::{HostAction, HostState};
use super::wire::{BotFrame, HostExit, HostFrame, HostReport};
use crate::clock::{awake_timeout, now, until};
use crate::conversation::ReportNumber;
use crate::conversation::agent::{AgentExit, Instruction};
use crate::harness::{Harness, Launch, Link};
use crate::workspace::Workspace;

/// How many reports an agent can be ahead of its host.
const MAX_UNREAD_REPORTS: usize = 16;
/// What a host does before its workspace names a step.
const FIRST_STEP: &str = "Looking at the folder";

/// A host's end of a connection.
pub type BotChannel = Channel<HostFrame, BotFrame>;

/// All that it takes to run one agent process.
pub struct AgentJob {
    pub harness: Arc<dyn Harness>,
    pub workspace: Workspace,
    pub launch: Launch,
    /// The thread's address in Slack, for the trailer of its commits.
    pub thread_link: Option<String>,
    /// The time for making the folder ready.
    pub setup_limit: Duration,
    /// Gives what only the place knows of why the agent or its set-up may have failed.
    pub explain_failure: fn() -> Option<String>,
}

/// Runs the agent until its end is acknowledged, the bot says so, or the lease has run out.
///
/// `attachments` are the connections of bots that hold the key, each with the last report that its bot has seen.
pub async fn serve(
    job: AgentJob,
    lease: Duration,
    mut attachments: impl Stream<Item = (BotChannel, ReportNumber)> + Unpin,
    mut log: mpsc::Receiver<HostFrame>,
) {
    let mut state = HostState::new(lease, now());
    let (instructions, instruction_receiver) = mpsc::unbounded_channel();
    let (report_sender, mut reports) = mpsc::channel(MAX_UNREAD_REPORTS);
    // Nothing runs before a bot has attached, so a host that its bot never reached leaves nothing behind.
    let mut unstarted = Some(job.run(instruction_receiver, report_sender));
    let mut _agent = None;
    let mut bot: Option<BotChannel> = None;
    loop {
        let outgoing = bot.as_ref().map(|bot| bot.outgoing.clone());
        tokio::select! {
            // The bot comes first, so that a flooding agent can't hold up a Stop.
            biased;
            frame = next_frame(&mut bot) => match frame.map(|frame| state.on_frame(frame, now())) {
                Ok(Some(HostAction::Instruct(instruction))) => _ = instructions.send(instruction),
                Ok(Some(HostAction::Exit)) => return,
                Ok(None) => {}
                Err(_) => {
                    bot = None;
                    state.detach(now());
                }
            },
            Some((channel, seen)) = attachments.next() => match state.attach(seen, now()) {
                Some(received) => {
                    _ = channel.outgoing.try_send(HostFrame::Attached { received });
                    bot = Some(channel);
                    if let Some(job) = unstarted.take() {
                        _agent = Some(AbortOnDropHandle::new(tokio::spawn(job)));
                    }
                }
                None => _ = tokio::spawn(turn_away(channel)),
            },
            () = until(state.deadline()) => {
                if state.has_expired(now()) {
                    return;
                }
            }
            Some(room) = room_in(outgoing.clone()), if state.has_frame() => {
                room.send(state.next_frame().expect("the state has a frame"));
            }
            Some(line) = log.recv(), if outgoing.is_some() => {
                if let Some(outgoing) = outgoing {
                    _ = outgoing.try_send(line);
                }
            }
            Some(report) = reports.recv(), if state.has_room() => state.push(report),
        }
    }
}

/// Waits for the bot's next frame, or for ever if none is attached.
async fn next_frame(bot: &mut Option<BotChannel>) -> Result<BotFrame, LinkError> {
    match bot {
        Some(bot) => bot.receive().await,
        None => pending().await,
    }
}

/// Waits for room to send one frame. Gives nothing if there is no connection.
async fn room_in(outgoing: Option<mpsc::Sender<HostFrame>>) -> Option<mpsc::OwnedPermit<HostFrame>> {
    outgoing?.reserve_owned().await.ok()
}

/// Tells the bot that it is out of step, and keeps the connection until the bot has hung up.
async fn turn_away(mut channel: BotChannel) {
    _ = channel.outgoing.try_send(HostFrame::OutOfStep);
    while channel.receive().await.is_ok() {}
}

impl AgentJob {
    /// Prepares the folder and runs the agent. The last report is of its exit.
    async fn run(self, instructions: mpsc::UnboundedReceiver<Instruction>, reports: mpsc::Sender<HostReport>) {
        let explain_failure = self.explain_failure;
        let running = AssertUnwindSafe(self.prepare_and_run(instructions, &reports));
        let mut exit = running.catch_unwind().await.unwrap_or(HostExit::Panicked);
        if let HostExit::Agent(AgentExit::Failed(cause)) | HostExit::SetupFailed(cause) = &mut exit
            && let Some(explanation) = explain_failure()
        {
            *cause = format!("{explanation}\n{cause}");
        }
        _ = reports.send(HostReport::Exited(exit)).await;
    }

    async fn prepare_and_run(
        self,
        instructions: mpsc::UnboundedReceiver<Instruction>,
        reports: &mpsc::Sender<HostReport>,
    ) -> HostExit {
        let latest_step = watch::Sender::new(FIRST_STEP.to_owned());
        let progress = |step: &str| {
            latest_step.send_replace(step.to_owned());
            _ = reports.try_send(HostReport::Preparing(step.to_owned()));
        };
        match awake_timeout(self.setup_limit, self.workspace.prepare(progress)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => return HostExit::SetupFailed(error.to_string()),
            Err(_) => {
                let (step, output) = (latest_step.borrow().clone(), self.workspace.site().latest_output());
                return HostExit::SetupTimedOut { limit: self.setup_limit, step, output };
            }
        }
        let launch = Launch { site: self.workspace.agent_site(self.thread_link.as_deref()).await, ..self.launch };
        _ = reports.send(HostReport::Launched).await;
        let (events, mut unread) = mpsc::channel(MAX_UNREAD_REPORTS);
        let pass_events_on = async {
            while let Some(event) = unread.recv().await {
                _ = reports.send(HostReport::Event(event)).await;
            }
        };
        // A panic must not cost the events that came before it.
        let running = AssertUnwindSafe(self.harness.run(launch, Link { instructions, events })).catch_unwind();
        let (exit, ()) = tokio::join!(running, pass_events_on);
        exit.map_or(HostExit::Panicked, HostExit::Agent)
    }
}

//! Keeps a connection to one host, and passes its reports on in order and once.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::{AgentNews, FrameSender};
use crate::clock::{awake_now, awake_timeout, now, until};
use crate::conversation::agent::AgentExit;
use crate::conversation::{AgentReport, Generation, InstructionNumber, ReportNumber};
use crate::host::wire::{BotFrame, HostExit, HostFrame, HostReport};
use crate::host::{HEARTBEAT, HostChannel, LinkError, SILENCE};
use crate::process::ConnectError;
use crate::runtime::place::Place;
use crate::slack::causes;

/// How long one attempt to attach may take. Many execs at once can be slow.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(30);
/// The first pause between two attempts, and the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How many pings in a row a host may leave unanswered.
const MAX_UNANSWERED_PINGS: u64 = SILENCE.as_secs() / HEARTBEAT.as_secs();

/// The bot's end of the link to one host, over however many connections that takes.
pub struct LinkKeeper {
    generation: Generation,
    lease: Duration,
    /// The last report that the thread has been given.
    seen: ReportNumber,
    /// The last report whose effects the thread has saved.
    acknowledged: watch::Receiver<ReportNumber>,
    news: mpsc::Sender<AgentNews>,
    channel: Option<HostChannel>,
}

/// Why a connection is over.
enum ConnectionEnd {
    /// It has closed or fallen silent, and another may do.
    Dropped,
    /// The host has reported its agent's exit.
    Exited,
    /// Another would end in the same way.
    Unusable(LinkError),
}

impl LinkKeeper {
    pub fn new(
        generation: Generation,
        lease: Duration,
        acknowledged: watch::Receiver<ReportNumber>,
        news: mpsc::Sender<AgentNews>,
    ) -> Self {
        let seen = *acknowledged.borrow();
        Self { generation, lease, seen, acknowledged, news, channel: None }
    }

    /// Passes the host's reports on until it is of no more use, and says why that is.
    pub async fn follow(&mut self, place: &dyn Place) -> AgentExit {
        loop {
            let (channel, received) = match self.attach_with_retries(place).await {
                Ok(attached) => attached,
                Err(exit) => return exit,
            };
            info!(generation = %self.generation, "attached to the agent's host");
            let given_up = CancellationToken::new();
            let sender = FrameSender { frames: channel.outgoing.clone(), _in_use: given_up.clone().drop_guard() };
            self.channel = Some(channel);
            let ending = given_up.run_until_cancelled(self.relay(AgentNews::Attached(sender, received))).await;
            match ending.unwrap_or(ConnectionEnd::Dropped) {
                ConnectionEnd::Dropped => {
                    info!("lost the connection to the agent's host");
                    self.channel = None;
                    self.try_report(AgentReport::Detached);
                    sleep(FIRST_PAUSE).await;
                }
                ConnectionEnd::Exited if self.lease.is_zero() => return AgentExit::Ended,
                ConnectionEnd::Exited => {
                    // Until then the host holds what a crash of the bot would lose.
                    _ = self.acknowledged.wait_for(|acknowledged| *acknowledged >= self.seen).await;
                    return AgentExit::Ended;
                }
                ConnectionEnd::Unusable(error) => return AgentExit::HostLost(causes::host_unusable(error)),
            }
        }
    }

    /// Tells the host to end, if there is a connection. Only closing its place confirms that.
    pub fn ask_host_to_end(&self) {
        if let Some(channel) = &self.channel {
            _ = channel.outgoing.try_send(BotFrame::End);
        }
    }

    /// Tries to attach until the host's lease must have run out. The error is how the agent has ended.
    async fn attach_with_retries(&self, place: &dyn Place) -> Result<(HostChannel, InstructionNumber), AgentExit> {
        let limit = self.lease.max(SILENCE);
        let began = awake_now();
        let mut pause = FIRST_PAUSE;
        loop {
            let attempt = awake_timeout(ATTACH_TIMEOUT, self.attach(place)).await;
            let cause = match attempt {
                Ok(Ok(attached)) => return Ok(attached),
                Ok(Err(ConnectError::Gone)) => return Err(AgentExit::HostLost(causes::HOST_ENDED.to_owned())),
                Ok(Err(ConnectError::Killed(cause))) => return Err(AgentExit::Failed(cause)),
                Ok(Err(ConnectError::Unusable(cause))) => {
                    warn!("the thread's host can't be attached to: {cause}");
                    return Err(AgentExit::HostLost(causes::host_unusable(cause)));
                }
                Ok(Err(ConnectError::Unreachable(cause))) => cause,
                Err(_) => causes::HOST_DID_NOT_ANSWER.to_owned(),
            };
            if awake_now() >= began + limit {
                return Err(AgentExit::HostLost(causes::host_unreachable(limit, cause)));
            }
            // One failure can be a host that is just exiting.
            if pause > FIRST_PAUSE {
                self.try_report(AgentReport::Unreachable(cause));
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn attach(&self, place: &dyn Place) -> Result<(HostChannel, InstructionNumber), ConnectError> {
        let mut channel = place.connect(self.generation).await?;
        _ = channel.outgoing.try_send(BotFrame::Attach { seen: self.seen });
        match channel.receive().await? {
            HostFrame::Attached { received } => Ok((channel, received)),
            _ => Err(ConnectError::Unusable(causes::HOST_OUT_OF_STEP.to_owned())),
        }
    }

    /// Passes on the news of the connection and then its reports, and pings meanwhile.
    async fn relay(&mut self, attached: AgentNews) -> ConnectionEnd {
        let Some(channel) = &mut self.channel else { return ConnectionEnd::Dropped };
        // What waits for room in the thread's queue. Nothing is read meanwhile, but the lease is still renewed.
        let mut waiting = Some(attached);
        let mut has_exited = false;
        let mut unanswered_pings = 0;
        let mut next_ping = if self.lease.is_zero() { None } else { Some(now() + HEARTBEAT) };
        loop {
            tokio::select! {
                // A flood of reports must not keep the bot from pinging.
                biased;
                () = until(next_ping) => {
                    next_ping = Some(now() + HEARTBEAT);
                    // Counting pings instead of seconds means that a freeze of the bot is not held against the host.
                    unanswered_pings += u64::from(waiting.is_none());
                    if unanswered_pings > MAX_UNANSWERED_PINGS || channel.outgoing.try_send(BotFrame::Ping).is_err() {
                        return ConnectionEnd::Dropped;
                    }
                }
                room = self.news.reserve(), if waiting.is_some() => {
                    if let (Ok(room), Some(news)) = (room, waiting.take()) {
                        if let AgentNews::Report(Some(position), _) = &news {
                            self.seen = position.report;
                        }
                        room.send(news);
                    }
                    if has_exited {
                        return ConnectionEnd::Exited;
                    }
                }
                frame = channel.receive(), if waiting.is_none() => {
                    unanswered_pings = 0;
                    match frame {
                        Ok(HostFrame::Report { position, report }) => {
                            has_exited = matches!(*report, HostReport::Exited(_));
                            waiting = Some(AgentNews::Report(position, Box::new(agent_report(*report))));
                        }
                        Ok(HostFrame::Log { is_warning: true, text }) => warn!("{text}"),
                        Ok(HostFrame::Log { is_warning: false, text }) => debug!("{text}"),
                        Ok(HostFrame::Pong | HostFrame::Attached { .. } | HostFrame::OutOfStep) => {}
                        Err(LinkError::Closed | LinkError::NotSigned) => return ConnectionEnd::Dropped,
                        Err(error) => return ConnectionEnd::Unusable(error),
                    }
                }
            }
        }
    }

    /// Tells the thread unless its queue is full. Waiting for room could cost the lease, and the next attach brings the
    /// thread up to date.
    fn try_report(&self, report: AgentReport) {
        _ = self.news.try_send(AgentNews::Report(None, Box::new(report)));
    }
}

/// A host's report in the core's terms.
fn agent_report(report: HostReport) -> AgentReport {
    match report {
        HostReport::Preparing(step) => AgentReport::Preparing(step),
        HostReport::Launched => AgentReport::Launched,
        HostReport::Event(event) => AgentReport::Event(event),
        HostReport::Exited(exit) => AgentReport::Exited(match exit {
            HostExit::Agent(exit) => exit,
            HostExit::SetupFailed(error) => AgentExit::Failed(causes::setup_failed(error)),
            HostExit::SetupTimedOut { limit, step, output } => {
                AgentExit::Failed(causes::setup_timed_out(limit, &step, &output))
            }
            HostExit::Panicked => AgentExit::Failed(causes::HOST_PANICKED.to_owned()),
        }),
    }
}

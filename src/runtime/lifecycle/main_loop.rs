//! The running bot's main loop, and how it shuts down.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::{error, info, warn};

use super::early_commands::save_flag;
use super::{LoadConfig, Services};
use crate::clock::{now, until};
use crate::conversation::{Input, ShutdownKind, Time};
use crate::redact::Redactor;
use crate::runtime::catch_up::CatchUp;
use crate::runtime::operator::metrics::Metrics;
use crate::runtime::operator::signals::{OperatorCommand, OperatorCommands};
use crate::runtime::router::Router;
use crate::runtime::settings::{BotMode, CurrentSettings};
use crate::runtime::shared::SharedTimetable;
use crate::runtime::threads::{ThreadCounts, Threads};
use crate::slack::Slack;
use crate::slack::outbox::OutboxLoad;
use crate::slack::socket::{SlackSocket, SocketEvent};
use crate::store::{Flag, Store};

/// How many envelopes are on their way to a thread at once. The socket holds the rest.
const MAX_ENVELOPES: usize = 1024;
/// How long ending the agents and flushing the outbox may take, once the time for running turns is up.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1800);

/// Takes the socket's events and the operator's commands.
pub struct MainLoop {
    pub timetable: SharedTimetable,
    pub slack: Slack,
    pub store: Store,
    pub settings: CurrentSettings,
    pub load_config: Option<LoadConfig>,
    pub mode: watch::Sender<BotMode>,
    pub threads: Threads,
    pub router: Arc<Router>,
    pub catch_up: CatchUp,
    pub outbox_load: watch::Receiver<OutboxLoad>,
    pub metrics: Arc<Metrics>,
    pub socket: SlackSocket,
    /// A task for each envelope that is on its way to a thread.
    pub envelopes: JoinSet<()>,
    /// When the time for running turns is up, once the bot has been told to shut down.
    pub shutdown_at: Option<Time>,
    /// What the bot's end means for its agents. After a failure it is the same as after a crash.
    pub shutdown_kind: ShutdownKind,
}

impl MainLoop {
    /// Returns when the running turns have finished after a command to shut down, or their time is up.
    pub async fn serve(&mut self, commands: &mut dyn OperatorCommands, services: &mut Services) -> anyhow::Result<()> {
        let mut counts = self.threads.counts();
        loop {
            let is_shutting_down = self.shutdown_at.is_some();
            let has_no_work_to_lose = match self.shutdown_kind {
                ShutdownKind::LeaveWorkingAgents => |counts: &ThreadCounts| counts.delaying_restart == 0,
                ShutdownKind::EndEverything => |counts: &ThreadCounts| counts.working == 0,
            };
            let turns_finished = async { counts.wait_for(has_no_work_to_lose).await.is_ok() };
            tokio::select! {
                // The socket comes last, so that a flood of envelopes can't hold up a signal.
                biased;
                Some(routed) = self.envelopes.join_next() => {
                    if let Err(panic) = routed {
                        error!("an envelope was left unacknowledged: {panic}");
                    }
                }
                Some(ended) = services.join_next() => return ended?,
                event = self.catch_up.next_event() => self.catch_up.handle(event, self.last_heard()).await,
                _ = turns_finished, if is_shutting_down => return Ok(()),
                () = until(self.shutdown_at) => return Ok(()),
                command = commands.next() => match command {
                    OperatorCommand::ShutDown(kind) if is_shutting_down => {
                        self.shutdown_kind = self.shutdown_kind.max(kind);
                        self.shutdown_at = Some(now());
                        return Ok(());
                    }
                    OperatorCommand::ShutDown(kind) => {
                        self.shutdown_kind = kind;
                        self.shutdown_at = Some(now() + self.settings.get().config.limits.shutdown);
                        self.set_mode(BotMode::ShuttingDown).await;
                    }
                    OperatorCommand::Drain | OperatorCommand::Resume if is_shutting_down => {}
                    OperatorCommand::Drain => self.set_mode(BotMode::Draining).await,
                    OperatorCommand::Resume => self.set_mode(BotMode::Running).await,
                    OperatorCommand::Reload => self.reload(),
                },
                event = self.socket.next(), if self.envelopes.len() < MAX_ENVELOPES => {
                    self.on_socket_event(event?).await;
                }
            }
        }
    }

    async fn on_socket_event(&mut self, event: SocketEvent) {
        match event {
            SocketEvent::Envelope(inbound, ack) => {
                if let Some(at) = inbound.at() {
                    self.slack.clock().observe(at);
                }
                self.metrics.count_envelope();
                let router = self.router.clone();
                self.envelopes.spawn(async move { router.route(inbound, ack).await });
            }
            SocketEvent::Disconnected => self.metrics.set_connected(false),
            SocketEvent::Connected { last_heard } => {
                self.metrics.set_connected(true);
                self.catch_up.connected(last_heard).await;
                // The clock may have been put forward over a time in which the machine was suspended.
                self.timetable.wake_scheduler(None);
            }
        }
    }

    /// When the socket was last heard. While it is down, a new one may be heard before its gap is known here.
    fn last_heard(&self) -> Option<Time> {
        if self.metrics.is_connected() { self.socket.last_heard() } else { None }
    }

    async fn set_mode(&mut self, mode: BotMode) {
        info!(?mode, "the bot's mode has changed");
        self.mode.send_replace(mode);
        self.threads.notify_all(&Input::Tick);
        save_flag(&self.store, Flag::Draining, mode != BotMode::Running).await;
    }

    pub fn reload(&self) {
        let Some(load_config) = &self.load_config else { return };
        let settings = match load_config() {
            Ok(config) => self.settings.reload(config),
            Err(error) => return error!("keeping the old config, since the new one is bad: {error}"),
        };
        self.slack.set_redactor(Redactor::new(&settings.config.secrets));
        self.threads.rebalance(&settings.config.limits);
        self.threads.notify_all(&Input::Tick);
        self.timetable.wake_scheduler(None);
        info!("reloaded the config");
    }

    /// Ends the threads and flushes the outbox, which also gets whatever time the turns have left.
    ///
    /// Says whether the places must be swept: every agent is to end, and the threads may have left some running.
    pub async fn shut_down(self, commands: &mut dyn OperatorCommands) -> bool {
        let last_heard = self.last_heard();
        let kind = self.shutdown_kind;
        let mut later_kind = None;
        let Self { mode, threads, router, mut catch_up, mut outbox_load, socket, mut envelopes, shutdown_at, .. } =
            self;
        catch_up.stop_search();
        mode.send_replace(BotMode::Closing(kind));
        threads.notify_all(&Input::Shutdown(kind));
        let acknowledge = async {
            while envelopes.join_next().await.is_some() {}
            socket.close().await;
            router.flush().await;
        };
        let flush = async {
            _ = threads.counts().wait_for(|counts| counts.live == 0).await;
            _ = outbox_load.wait_for(|load| !load.owes_messages).await;
        };
        let out_of_time = async {
            let mut deadline = shutdown_at.unwrap_or_else(now).max(now()) + FLUSH_TIMEOUT;
            loop {
                tokio::select! {
                    biased;
                    () = until(Some(deadline)) => return,
                    kind = commands.next_shutdown() => {
                        later_kind = later_kind.max(Some(kind));
                        deadline = deadline.min(now() + FLUSH_TIMEOUT);
                    }
                }
            }
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(acknowledge, flush) } => info!("shut down"),
            () = out_of_time => warn!("shut down with work left, which the next start finishes"),
        }
        // This comes last, since each post that the outbox has confirmed can correct the offset to Slack's clock.
        catch_up.save_checkpoint(last_heard).await;
        match kind {
            ShutdownKind::LeaveWorkingAgents => later_kind == Some(ShutdownKind::EndEverything),
            ShutdownKind::EndEverything => threads.counts().borrow().live > 0,
        }
    }
}

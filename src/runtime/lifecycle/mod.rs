//! The bot from its start to its end: the socket, signals, reloading and shutting down.

mod earlier_hosts;
mod early_commands;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info, warn};

use self::earlier_hosts::EarlierHosts;
use self::early_commands::{EarlyCommands, save_flag};
use super::catch_up::CatchUp;
use super::operator::control::ControlSocket;
use super::operator::health::{self, MonitorSlot};
use super::operator::metrics::Metrics;
use super::operator::signals::{OperatorCommand, OperatorCommands, OsSignals};
use super::place::{Places, RealPlaces, SweepScope};
use super::router::Router;
use super::settings::{BotMode, BotSettings, CurrentSettings};
use super::shared::SharedState;
use super::threads::{Mail, ThreadCounts, Threads};
use super::wiring::Wiring;
use crate::clock::{now, until};
use crate::config::{Config, ConfigSource, SlackTokens};
use crate::conversation::{Input, ShutdownKind, ThreadId, Time};
use crate::process;
use crate::redact::Redactor;
use crate::slack::Slack;
use crate::slack::api::Api;
use crate::slack::outbox::OutboxLoad;
use crate::slack::socket::{SlackSocket, SocketEvent};
use crate::store::{Database, Flag, Store};

/// How many envelopes are on their way to a thread at once. The socket holds the rest.
const MAX_ENVELOPES: usize = 1024;
/// How long ending the agents and flushing the outbox may take, once the time for running turns is up.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1800);
/// How many of the listed users are looked up before anyone writes.
const NAMES_AHEAD: usize = 10;

/// Reads the config afresh.
type LoadConfig = Box<dyn Fn() -> anyhow::Result<Config> + Send + Sync>;
/// Tasks that run for as long as the bot does. If one ends, so does the bot.
type Services = JoinSet<anyhow::Result<()>>;

/// Everything outside the bot that it does I/O through. `run` fills these with the real things, and the simulation
/// with its own.
pub struct Edges {
    pub api: Api,
    pub store: Store,
    pub places: Arc<dyn Places>,
    pub commands: Box<dyn OperatorCommands>,
    /// Reads the config again. Without it, the command to reload does nothing.
    pub reload: Option<LoadConfig>,
}

/// Runs the bot until SIGTERM or SIGINT. With `reload`, SIGHUP reads the config from there again.
pub async fn run(config: Config, tokens: SlackTokens, reload: Option<ConfigSource>) -> anyhow::Result<()> {
    let signals = OsSignals::new().context("can't listen for signals")?;
    process::protect_self().context("can't hide the bot's memory from its agents")?;
    if let Err(error) = process::raise_file_limit() {
        warn!("the limit on open files stays as it is: {error}");
    }
    if let Err(shortage) = process::check_file_limit(config.limits.agents) {
        warn!("{shortage}");
    }
    if let Some(warning) = Database::emptied_warning(&config.storage.dir) {
        warn!("{warning}");
    }
    let store = Store::open(&config.storage.dir)?;
    let _checks = spawn_until_dropped(health::check_database(store.clone(), config.storage.dir.clone()));
    let monitor = MonitorSlot::default();
    let _control = ControlSocket::bind(&config.storage.dir)
        .inspect_err(|error| warn!("`turnwatch stop` won't work, since its socket can't be made: {error}"))
        .map(|socket| spawn_until_dropped(socket.serve(monitor.clone())));
    let mut services = Services::new();
    if let Some(address) = config.listen {
        let listener = TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"))?;
        info!(address = %listener.local_addr()?, "serving health and metrics");
        let monitor = monitor.clone();
        services.spawn(async { health::serve(listener, monitor).await.context("the health server failed") });
    }
    let api = Api::new(&config.slack.api_url, &tokens, &config.environment)?;
    let places = Arc::new(RealPlaces::new(store.clone(), &config)?);
    let edges = Edges {
        api,
        store,
        places,
        commands: Box::new(signals),
        reload: reload.map(|source| -> LoadConfig { Box::new(move || Ok(source.load()?)) }),
    };
    run_on(edges, config, monitor, services).await
}

/// Runs the bot from its start to its end, with no I/O but through `edges`. It ends early if one of `services` ends.
pub async fn run_on(
    edges: Edges,
    config: Config,
    monitor_slot: MonitorSlot,
    mut services: Services,
) -> anyhow::Result<()> {
    let Edges { api, store, places, mut commands, reload } = edges;
    let signing_in = Slack::sign_in(api.clone(), Redactor::new(&config.secrets));
    let mut early = EarlyCommands::default();
    let unfinished = store.read().unfinished_threads()?;
    let EarlierHosts { slots, scope } =
        EarlierHosts::read(&store, &unfinished, &BotSettings::new(config.clone(), |agent| places.harness(agent)));
    // No thread starts before what an earlier run left, and no thread claims, has been swept away.
    let slack = tokio::select! {
        biased;
        kind = early.gather_until_shutdown(&mut *commands, &store) => {
            if kind == ShutdownKind::EndEverything {
                places.sweep(&config, &SweepScope { claimed: BTreeSet::new(), ..scope }).await;
            }
            return Ok(());
        }
        (slack, ()) = async { tokio::join!(signing_in, places.sweep(&config, &scope)) } => slack?,
    };

    let Wiring {
        settings,
        mode,
        threads,
        router,
        catch_up,
        outbox_load,
        dispatcher,
        retention,
        metrics,
        monitor,
        scheduler,
    } = Wiring::new(&slack, &store, places.clone(), config)?;
    if early.drain {
        mode.send_replace(BotMode::Draining);
    }
    monitor_slot.get_or_init(|| monitor);
    let on_root_gone = {
        let threads = threads.clone();
        move |thread: ThreadId| threads.send(&thread, Mail::Input(Input::Deleted { message: thread.root, at: None }))
    };
    services.spawn(async { Err(dispatcher.run(on_root_gone).await.into()) });
    let _background = [
        spawn_until_dropped(retention.run()),
        spawn_until_dropped(health::probe_failed_disk(store.clone())),
        spawn_until_dropped(look_up_names(slack.clone(), settings.clone())),
    ];
    for (thread, requester) in slots {
        threads.adopt(&thread, requester);
    }
    for thread in unfinished {
        threads.send(&thread, Mail::Input(Input::Tick));
    }

    let shared = scheduler.shared.clone();
    services.spawn(scheduler.run(mode.subscribe()));

    let mut main_loop = MainLoop {
        shared,
        slack,
        store: store.clone(),
        settings: settings.clone(),
        load_config: reload,
        mode,
        threads,
        router: Arc::new(router),
        catch_up,
        outbox_load,
        metrics,
        socket: SlackSocket::open(api),
        envelopes: JoinSet::new(),
        shutdown_at: None,
        shutdown_kind: ShutdownKind::LeaveWorkingAgents,
    };
    if early.reload {
        main_loop.reload();
    }
    tokio::join!(save_flag(&store, Flag::Draining, early.drain), save_flag(&store, Flag::Starting, false));
    let outcome = main_loop.serve(&mut *commands, &mut services).await;
    if main_loop.shut_down(&mut *commands).await {
        places.sweep(&settings.get().config, &SweepScope::default()).await;
    }
    outcome
}

fn spawn_until_dropped(work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

/// Looks up the first of the listed users, so that a first answer need not wait for a name.
async fn look_up_names(slack: Slack, settings: CurrentSettings) {
    for user in settings.get().config.defaults.access.users.iter().take(NAMES_AHEAD) {
        slack.name(&user.as_str().into()).await;
    }
}

/// Takes the socket's events and the operator's commands.
struct MainLoop {
    shared: SharedState,
    slack: Slack,
    store: Store,
    settings: CurrentSettings,
    load_config: Option<LoadConfig>,
    mode: watch::Sender<BotMode>,
    threads: Threads,
    router: Arc<Router>,
    catch_up: CatchUp,
    outbox_load: watch::Receiver<OutboxLoad>,
    metrics: Arc<Metrics>,
    socket: SlackSocket,
    /// A task for each envelope that is on its way to a thread.
    envelopes: JoinSet<()>,
    /// When the time for running turns is up, once the bot has been told to shut down.
    shutdown_at: Option<Time>,
    /// What the bot's end means for its agents. After a failure it is the same as after a crash.
    shutdown_kind: ShutdownKind,
}

impl MainLoop {
    /// Returns when the running turns have finished after a command to shut down, or their time is up.
    async fn serve(&mut self, commands: &mut dyn OperatorCommands, services: &mut Services) -> anyhow::Result<()> {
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
                self.shared.wake_scheduler(None);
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

    fn reload(&self) {
        let Some(load_config) = &self.load_config else { return };
        let settings = match load_config() {
            Ok(config) => self.settings.reload(config),
            Err(error) => return error!("keeping the old config, since the new one is bad: {error}"),
        };
        self.slack.set_redactor(Redactor::new(&settings.config.secrets));
        self.threads.rebalance(&settings.config.limits);
        self.threads.notify_all(&Input::Tick);
        self.shared.wake_scheduler(None);
        info!("reloaded the config");
    }

    /// Ends the threads and flushes the outbox, which also gets whatever time the turns have left.
    ///
    /// Says whether every agent is to end although the threads may have left some running.
    async fn shut_down(self, commands: &mut dyn OperatorCommands) -> bool {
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

//! The bot from its start to its end: the socket, signals, reloading and shutting down.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::BoxFuture;
use secrecy::ExposeSecret;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::{error, info, warn};

use super::bot::{Bot, BotMode, BotSettings};
use super::catch_up::CatchUp;
use super::place::Places;
use super::real_places::{self, RealPlaces};
use super::router::Router;
use super::signals::{OperatorCommand, OperatorCommands, OsSignals};
use super::starting::EarlyCommands;
use super::threads::Mail;
use super::{health, housekeeping};
use crate::clock::{self, now, until};
use crate::config::{Config, ConfigSource, SlackTokens};
use crate::conversation::{Input, ThreadId, Time};
use crate::harness;
use crate::process;
use crate::redact::Redactor;
use crate::slack::Slack;
use crate::slack::api::Api;
use crate::slack::socket::{SlackSocket, SocketEvent};
use crate::store::{Change, Database, Flag, Store};

/// How many envelopes are on their way to a thread at once. The socket holds the rest.
const MAX_ENVELOPES: usize = 1024;
/// After the time for running turns: for ending the agents and flushing the outbox.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(1800);
/// How many of the listed users are looked up before anyone writes.
const NAMES_AHEAD: usize = 10;

/// Reads the config afresh.
type Reload = Box<dyn Fn() -> anyhow::Result<Config> + Send + Sync>;

/// Everything outside the bot that it does I/O through. `run` fills these with the real things, and the simulation
/// with its own.
pub struct Edges {
    pub api: Api,
    pub store: Store,
    pub places: Arc<dyn Places>,
    pub commands: Box<dyn OperatorCommands>,
    pub reload: Option<Reload>,
    /// Ends what an earlier run left. No thread starts before it has finished.
    pub sweep: BoxFuture<'static, ()>,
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
    let _checks =
        AbortOnDropHandle::new(tokio::spawn(health::check_database(store.clone(), config.storage.dir.clone())));
    let (started, mut services) = (health::Started::default(), JoinSet::new());
    if let Some(address) = config.listen {
        let listener = TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"))?;
        info!(address = %listener.local_addr()?, "serving health and metrics");
        let started = started.clone();
        services.spawn(async { health::serve(listener, started).await.context("the health server failed") });
    }
    let api = Api::new(&config.slack.api_url, &tokens, &config.environment)?;
    let identity = store.read().bot_identity()?;
    let places = Arc::new(RealPlaces::new(harness::for_agent, identity.clone()));
    let sweep = {
        let config = config.clone();
        let store = store.clone();
        async move { real_places::sweep(&config, &identity, &store).await }
    };
    let edges = Edges {
        api,
        store,
        places,
        commands: Box::new(signals),
        reload: reload.map(|source| -> Reload { Box::new(move || Ok(source.load()?)) }),
        sweep: Box::pin(sweep),
    };
    run_on(edges, config, started, services).await
}

/// The bot's whole life, with no I/O but through `edges`. It ends early if one of the `services` ends.
pub async fn run_on(
    edges: Edges,
    config: Config,
    started: health::Started,
    mut services: JoinSet<anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let Edges { api, store, places, commands: mut signals, reload, sweep } = edges;
    let signing_in = Slack::sign_in(api.clone(), Redactor::new(&config.secrets));
    let mut early = EarlyCommands::default();
    let slack = tokio::select! {
        biased;
        () = early.gather(&mut *signals, &store) => return Ok(()),
        (slack, ()) = async { tokio::join!(signing_in, sweep) } => slack?,
    };
    let (bot, dispatcher) = Bot::new(slack, store, places, config)?;
    if early.drain {
        bot.mode.send_replace(BotMode::Draining);
    }
    let catch_up = CatchUp::new(bot.clone())?;
    started.get_or_init(|| bot.clone());
    let orphaned = bot.clone();
    let root_gone = move |thread: ThreadId| orphaned.send(&thread, Mail::Input(Input::Deleted(thread.root, None)));
    services.spawn(async { Err(dispatcher.run(root_gone).await.into()) });
    let _background = [
        AbortOnDropHandle::new(tokio::spawn(housekeeping::prune(bot.clone()))),
        AbortOnDropHandle::new(tokio::spawn(housekeeping::probe_store(bot.clone()))),
        AbortOnDropHandle::new(tokio::spawn(learn_names(bot.clone()))),
        AbortOnDropHandle::new(tokio::spawn(watch_for_freezes(bot.clone()))),
    ];
    let unfinished = bot.store.read().unfinished_threads()?;
    for thread in unfinished {
        bot.send(&thread, Mail::Input(Input::Tick));
    }
    let mut running = Running::new(bot, SlackSocket::open(api), catch_up, reload);
    if early.reload {
        running.reload();
    }
    tokio::join!(running.mark(Flag::Draining, early.drain.then(now)), running.mark(Flag::Starting, None));
    let outcome = running.serve(&mut *signals, &mut services).await;
    running.close(&mut *signals).await;
    outcome
}

/// So that a first answer need not wait for a name.
async fn learn_names(bot: Arc<Bot>) {
    for user in bot.settings().config.defaults.access.users.iter().take(NAMES_AHEAD) {
        bot.slack.name(&user.as_str().into()).await;
    }
}

/// Only a thread in memory can have an agent to blame, so an idle bot is spared the waking.
async fn watch_for_freezes(bot: Arc<Bot>) {
    let mut counts = bot.threads.counts.subscribe();
    while counts.wait_for(|counts| counts.live > 0).await.is_ok() {
        tokio::select! {
            biased;
            never = clock::watch_for_freezes() => match never {},
            _ = counts.wait_for(|counts| counts.live == 0) => {}
        }
    }
}

struct Running {
    bot: Arc<Bot>,
    socket: SlackSocket,
    router: Arc<Router>,
    envelopes: JoinSet<()>,
    reload: Option<Reload>,
    catch_up: CatchUp,
    /// After SIGTERM: when the time for running turns is up.
    deadline: Option<Time>,
}

impl Running {
    fn new(bot: Arc<Bot>, socket: SlackSocket, catch_up: CatchUp, reload: Option<Reload>) -> Self {
        let (router, envelopes) = (Arc::new(Router::new(bot.clone())), JoinSet::new());
        Self { bot, socket, router, envelopes, reload, catch_up, deadline: None }
    }

    /// Returns when the running turns have finished after a signal, or their time is up.
    async fn serve(
        &mut self,
        signals: &mut dyn OperatorCommands,
        services: &mut JoinSet<anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let mut counts = self.bot.threads.counts.subscribe();
        loop {
            let deadline = self.deadline;
            let finished = async { counts.wait_for(|counts| counts.working == 0).await.is_ok() };
            tokio::select! {
                // The socket comes last, so that a flood of envelopes can't hold up a signal.
                biased;
                Some(routed) = self.envelopes.join_next() => {
                    if let Err(panic) = routed {
                        error!("an envelope was left unacknowledged: {panic}");
                    }
                }
                Some(ended) = services.join_next() => return ended?,
                due = self.catch_up.due() => self.catch_up.attend(due, self.last_heard()).await,
                _ = finished, if deadline.is_some() => return Ok(()),
                () = until(deadline) => return Ok(()),
                command = signals.next() => match (command, deadline) {
                    (OperatorCommand::ShutDown, Some(_)) => {
                        self.deadline = None;
                        return Ok(());
                    }
                    (OperatorCommand::ShutDown, None) => {
                        self.deadline = Some(now() + self.bot.settings().config.limits.shutdown);
                        self.enter(BotMode::Draining).await;
                    }
                    (OperatorCommand::Drain, None) => self.enter(BotMode::Draining).await,
                    (OperatorCommand::Resume, None) => self.enter(BotMode::Running).await,
                    (OperatorCommand::Reload, _) => self.reload(),
                    (OperatorCommand::Drain | OperatorCommand::Resume, Some(_)) => {}
                },
                event = self.socket.next(), if self.envelopes.len() < MAX_ENVELOPES => self.hear(event?).await,
            }
        }
    }

    async fn hear(&mut self, event: SocketEvent) {
        match event {
            SocketEvent::Envelope(inbound, ack) => {
                if let Some(at) = inbound.at() {
                    self.bot.slack.api.clock().saw(at);
                }
                let router = self.router.clone();
                self.bot.metrics.envelopes.inc();
                self.envelopes.spawn(async move { router.route(inbound, ack).await });
            }
            SocketEvent::Disconnected => self.bot.metrics.connected.store(false, Ordering::Relaxed),
            SocketEvent::Connected { last_heard } => {
                self.bot.metrics.connected.store(true, Ordering::Relaxed);
                self.catch_up.connected(last_heard).await;
            }
        }
    }

    /// When the socket was last heard. While it is down, a new one may be heard before its gap is known here.
    fn last_heard(&self) -> Option<Time> {
        if self.bot.metrics.connected.load(Ordering::Relaxed) { self.socket.last_heard() } else { None }
    }

    fn mark(&self, mark: Flag, at: Option<Time>) -> impl Future<Output = ()> + use<> {
        let store = self.bot.store.clone();
        async move {
            if let Err(error) = store.commit(Change::Flag(mark, at)).await {
                warn!(?mark, "a mark was not saved: {error}");
            }
        }
    }

    async fn enter(&mut self, mode: BotMode) {
        info!(?mode, "the bot's mode has changed");
        self.bot.mode.send_replace(mode);
        self.bot.threads.notify_all(&Input::Tick);
        self.mark(Flag::Draining, (mode == BotMode::Draining).then(now)).await;
    }

    fn reload(&self) {
        let config = match self.reload.as_ref().map(|load| load()) {
            Some(Ok(config)) => config,
            Some(Err(error)) => return error!("keeping the old config, since the new one is bad: {error}"),
            None => return,
        };
        // What was opened at the start stays as it is until the next one.
        let old = self.bot.settings();
        let Config { storage, listen, log, mut secrets, .. } = old.config.clone();
        let fixed = |Config { slack, storage, listen, log, .. }: &Config| {
            (slack.api_url.clone(), storage.dir.clone(), storage.workspaces.clone(), *listen, log.level, log.json)
        };
        if fixed(&config) != fixed(&old.config) {
            warn!("changes to `slack.api_url`, `[health]`, `[log]` and the storage folders need a restart");
        }
        let slack = crate::config::SlackConfig { api_url: old.config.slack.api_url.clone(), ..config.slack };
        let storage = crate::config::StorageConfig { retention: config.storage.retention, ..storage };
        // A running agent may still hold a secret that the config has dropped.
        secrets.retain(|old| config.secrets.iter().all(|new| new.expose_secret() != old.expose_secret()));
        secrets.extend(config.secrets);
        let config = Config { slack, storage, listen, log, secrets, ..config };
        self.bot.slack.set_redactor(Redactor::new(&config.secrets));
        self.bot.threads.rebalance(&config.limits);
        self.bot.settings.send_replace(Arc::new(BotSettings::new(config, &*self.bot.places)));
        self.bot.threads.notify_all(&Input::Tick);
        info!("reloaded the config");
    }

    /// What the turns have left of their time goes to the outbox.
    async fn close(self, signals: &mut dyn OperatorCommands) {
        let last_heard = self.last_heard();
        let Self { bot, socket, router, mut catch_up, mut envelopes, deadline, .. } = self;
        catch_up.close(last_heard).await;
        bot.mode.send_replace(BotMode::Closing);
        bot.threads.notify_all(&Input::Shutdown);
        let (mut counts, mut load) = (bot.threads.counts.subscribe(), bot.outbox.load());
        let acknowledge = async {
            while envelopes.join_next().await.is_some() {}
            socket.close().await;
            router.private.flush().await;
        };
        let flush = async {
            _ = counts.wait_for(|counts| counts.live == 0).await;
            _ = load.wait_for(|load| !load.owes_messages).await;
            catch_up.save_late_offset(last_heard).await;
        };
        let out_of_time = async {
            tokio::select! {
                biased;
                () = until(deadline.or(Some(now()))) => {}
                () = signals.next_shutdown() => {}
            }
            sleep(FLUSH_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(acknowledge, flush) } => info!("shut down"),
            () = out_of_time => warn!("shut down with work left, which the next start finishes"),
        }
    }
}

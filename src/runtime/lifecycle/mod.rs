//! The bot from its start to its end: it opens its edges, signs in, starts its parts, and then runs the [`main_loop`].

mod earlier_hosts;
mod early_commands;
mod main_loop;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use self::earlier_hosts::EarlierHosts;
use self::early_commands::{EarlyCommands, save_flag};
use self::main_loop::MainLoop;
use super::operator::control::ControlSocket;
use super::operator::monitor::MonitorSlot;
use super::operator::signals::{OperatorCommands, OsSignals};
use super::operator::{database_checks, health};
use super::place::{Places, RealPlaces, SweepScope};
use super::settings::{BotMode, BotSettings, CurrentSettings};
use super::threads::Mail;
use super::wiring::Wiring;
use crate::config::{Config, ConfigSource, SlackTokens};
use crate::conversation::{Input, ShutdownKind, ThreadId};
use crate::process;
use crate::redact::Redactor;
use crate::slack::Slack;
use crate::slack::api::Api;
use crate::slack::socket::SlackSocket;
use crate::store::{Database, Flag, Store};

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
    let _checks = spawn_until_dropped(database_checks::check_database(store.clone(), config.storage.dir.clone()));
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
        spawn_until_dropped(database_checks::probe_failed_disk(store.clone())),
        spawn_until_dropped(look_up_names(slack.clone(), settings.clone())),
    ];
    for (thread, requester) in slots {
        threads.adopt(&thread, requester);
    }
    for thread in unfinished {
        threads.send(&thread, Mail::Input(Input::Tick));
    }

    let timetable = scheduler.timetable.clone();
    services.spawn(scheduler.run(mode.subscribe()));

    let mut main_loop = MainLoop {
        timetable,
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
    let must_sweep = main_loop.shut_down(&mut *commands).await;
    if must_sweep {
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

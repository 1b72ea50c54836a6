//! One run of the bot's process, from its start to its crash or its end, and the operator who signals it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::calls::Network;
use super::hosts::SETUP_LIMIT;
use super::people::{ANA, BEN, STRANGER};
use super::places::SimulatedPlaces;
use super::random::Random;
use super::rules::Rule;
use super::unattended::UnattendedConfig;
use super::world::{START, SharedWorld, World};
use super::{Sabotage, disk};
use crate::clock;
use crate::config::{Config, Environment, SlackTokens};
use crate::conversation::agent::{Abilities, Metering};
use crate::conversation::{ShutdownKind, Time};
use crate::runtime::lifecycle::{Edges, run_on};
use crate::runtime::operator::signals::{OperatorCommand, OperatorCommands};
use crate::slack::api::Api;

/// The config's `limits.retrying`.
pub const RETRY_LIMIT: Duration = Duration::from_mins(1);
/// How long Slack keeps a socket that does not answer.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(30);
/// The bot is sure to correct a clock that is this far ahead, since a `Date` header then shows it.
const CORRECTED_SKEW_MILLIS: i64 = 3_000;
/// A clock that is this far ahead still dates the first start before the first message.
const HARMLESS_SKEW_MILLIS: i64 = 1_800;

/// What a seed chooses of the bot's config and of its agent.
pub struct SeedConfig {
    pub agent_limit: usize,
    pub abilities: Abilities,
    pub agent_features: bool,
    pub unattended: UnattendedConfig,
    /// The config's `limits.reattach`.
    lease: Duration,
    /// The config no longer lists Ben.
    excludes_ben: bool,
    follow_ups: &'static str,
    model: &'static str,
    /// For the bot's files. Its database is not among them.
    folder: tempfile::TempDir,
}

impl SeedConfig {
    pub fn new(random: &mut Random) -> Self {
        let abilities = Abilities {
            steer: !random.one_in(4),
            history: !random.one_in(4),
            goals: random.one_in(2),
            images: random.one_in(2),
            screen: random.one_in(2),
            choose_model: true,
            lists_models: random.one_in(2),
            effort: true,
            skills: true,
            compact: true,
            plans: !random.one_in(4),
            steps: true,
            system_prompt: random.one_in(2),
            prose: true,
            metering: Metering::default(),
            settle: Duration::from_secs(8),
        };
        let folder = tempfile::tempdir().unwrap();
        let agent_features = random.one_in(4);
        // The shortest lease often runs out before the bot is back.
        let lease = Duration::from_secs(random.pick(&[0, 0, 8, 60, 60]));
        let mut setup = Self {
            agent_limit: 0,
            abilities,
            agent_features,
            unattended: UnattendedConfig::new(random),
            lease,
            excludes_ben: false,
            follow_ups: "",
            model: "",
            folder,
        };
        setup.choose_settings(random);
        setup
    }

    /// Chooses what a reload can change.
    fn choose_settings(&mut self, random: &mut Random) {
        self.agent_limit = 1 + random.below(3);
        self.follow_ups = random.pick(&["steer", "steer", "queue"]);
        self.model = random.pick(&["small", "large"]);
    }
}

/// The bot's process.
pub struct BotProcess {
    /// One moment, as the true time and as its runtime's clock give it.
    origin: (Time, Instant),
    commands: mpsc::UnboundedSender<OperatorCommand>,
    /// The highest limit that any of its configs has set.
    pub agent_limit: usize,
    /// It has been told to end.
    pub is_ending: bool,
    /// It has been told to end in a way that its agents can't outlive, so their turns may be interrupted.
    pub may_end_agents: bool,
    /// Its tasks are about to be dropped, and nothing that they do counts any more.
    pub is_dead: bool,
    /// The machine is about to be paused.
    pause: Option<Pause>,
}

/// A way in which the bot's machine stands still.
#[derive(Clone, Copy, Debug)]
enum Pause {
    /// Its monotonic clock goes on, so every timer is due at once afterwards.
    Frozen,
    /// Its monotonic clock stops, so Slack's clock seems to step forward.
    Suspended,
}

impl BotProcess {
    pub fn now(&self) -> Option<Time> {
        let (time, instant) = self.origin;
        if self.is_dead { None } else { Some(time + instant.elapsed()) }
    }
}

/// Runs the bot until it ends or crashes, or the seed is over.
pub fn run_bot(shared: &SharedWorld) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let (edges, config) = start(shared);
        let mut bot = tokio::spawn(run_on(edges, config, Default::default(), JoinSet::new()));
        tokio::select! {
            biased;
            () = drive(shared) => {}
            ended = &mut bot => {
                let mut world = shared.lock();
                let as_told = matches!(ended, Ok(Ok(()))) && world.bot.as_ref().is_some_and(|bot| bot.is_ending);
                world.checker.require(Rule::StaysUp, as_told, || format!("the bot has ended: {ended:?}"));
            }
        }
        shared.lock().crash();
    });
    drop(runtime);
    shared.lock().bot = None;
}

fn start(shared: &SharedWorld) -> (Edges, Config) {
    let mut world = shared.lock();
    let (sender, commands) = mpsc::unbounded_channel();
    let origin = (world.now, Instant::now());
    let agent_limit = world.setup.agent_limit;
    world.bot = Some(BotProcess {
        origin,
        commands: sender,
        agent_limit,
        is_ending: false,
        may_end_agents: false,
        is_dead: false,
        pause: None,
    });
    let skew = world.choose_skew();
    clock::start_at(Time(world.now.0 + skew));
    world.trace(format_args!("the bot starts, with its clock {skew} ms ahead"));

    let config = world.config();
    let tokens = SlackTokens { bot: world.slack.bot_token().into(), app: world.slack.app_token().into() };
    let api = Api::new(&config.slack.api_url, &tokens, &config.environment).unwrap();
    let reloaded = shared.clone();
    let edges = Edges {
        api: api.through(Arc::new(Network(shared.clone()))),
        store: disk::open(shared, &world.disk),
        places: Arc::new(SimulatedPlaces(shared.clone())),
        commands: Box::new(Operator { commands, deferred: Vec::new() }),
        reload: Some(Box::new(move || Ok(reloaded.lock().config()))),
    };
    (edges, config)
}

/// Makes what is planned happen in its time. It returns once the bot is dead or the seed is over.
async fn drive(shared: &SharedWorld) {
    let schedule_changed = shared.lock().schedule_changed.clone();
    loop {
        let counted = {
            let mut world = shared.lock();
            world.bot.as_mut().and_then(|bot| bot.pause.take()).map(|pause| world.pause_machine(pause))
        };
        if let Some(counted) = counted {
            tokio::time::advance(counted).await;
        }
        let wait = {
            let mut world = shared.lock();
            while !world.is_over && world.is_up() && world.next_due().is_some_and(|at| at <= world.now) {
                world.run_next_action();
            }
            if world.is_over || !world.is_up() {
                return;
            }
            world.next_due().expect("the world always plans its next look").since(world.now)
        };
        tokio::select! {
            biased;
            () = schedule_changed.notified() => {}
            () = sleep(wait) => {}
        }
    }
}

impl World {
    pub fn is_up(&self) -> bool {
        self.bot.as_ref().is_some_and(|bot| !bot.is_dead)
    }

    pub fn crash(&mut self) {
        let Some(bot) = self.bot.as_mut().filter(|bot| !bot.is_dead) else { return };
        bot.is_dead = true;
        self.trace(format_args!("the bot is down"));
        self.sockets.cut();
        self.cut_links();
        self.checker.allow_delays(self.now + Duration::from_secs(15));
        self.schedule_changed.notify_one();
    }

    /// How far the machine's clock is ahead of Slack's, in milliseconds. It is set anew between two runs of the bot.
    fn choose_skew(&mut self) -> i64 {
        let size = self.random.millis_below(&[1, 1, 3_000, 60_000, 3_600_000]).as_millis() as i64;
        let skew = if self.random.one_in(2) { size } else { -size };
        // A clock that is only a little ahead may go uncorrected and date the first start late. No message from before
        // that date is run, so it must lie before people begin.
        if self.now == START && skew < CORRECTED_SKEW_MILLIS { skew.min(HARMLESS_SKEW_MILLIS) } else { skew }
    }

    /// Holds the bot and its agents still while the world goes on. Gives the time that its monotonic clock has counted.
    fn pause_machine(&mut self, pause: Pause) -> Duration {
        let length = self.random.millis_below(&[10_000, 200_000]);
        let end = self.now + length;
        self.trace(format_args!("the machine stands still for {length:?}: {pause:?}"));
        self.checker.allow_delays(end);
        // The bot has had none of this time to act on a loss of access.
        if let Some(since) = &mut self.checker.loss_known_since {
            *since = *since + length;
        }
        if length > SOCKET_TIMEOUT {
            self.sockets.cut();
        }
        self.hosts.are_paused = true;
        while self.is_up() && self.next_due().is_some_and(|at| at <= end) {
            self.last_activity = self.now;
            self.run_next_action();
        }
        self.hosts.are_paused = false;
        // A host that has stood still may wait for the bot once more.
        self.hosts.records_mut().for_each(|record| record.thawed = end);
        match (pause, &mut self.bot) {
            (Pause::Suspended, Some(bot)) => {
                bot.origin.0 = bot.origin.0 + length;
                Duration::ZERO
            }
            _ => length,
        }
    }

    pub fn maybe_disturb_process(&mut self) {
        let soon = self.random.millis(0..3000);
        if self.random.fault_occurs(4) {
            self.after(soon, Self::crash);
        } else if self.random.fault_occurs(4) {
            self.after(soon, Self::shut_down);
            if self.random.one_in(4) {
                let later = soon + self.random.millis(0..8000);
                self.after(later, Self::shut_down);
            }
        } else if self.random.fault_occurs(2) {
            self.after(soon, |world| world.signal(OperatorCommand::Drain));
            let later = soon + self.random.millis(0..20_000);
            self.after(later, |world| world.signal(OperatorCommand::Resume));
        } else if self.random.fault_occurs(3) {
            let pause = self.random.pick(&[Pause::Frozen, Pause::Suspended]);
            self.after(soon, move |world| {
                world.bot.iter_mut().for_each(|bot| bot.pause = Some(pause));
                world.schedule_changed.notify_one();
            });
        } else if self.random.one_in(30) {
            self.after(soon, Self::reload);
        }
    }

    fn shut_down(&mut self) {
        let kind = if self.random.one_in(4) { ShutdownKind::EndEverything } else { ShutdownKind::LeaveWorkingAgents };
        if let Some(bot) = &mut self.bot {
            bot.is_ending = true;
            bot.may_end_agents |= kind == ShutdownKind::EndEverything || self.setup.lease.is_zero();
        }
        self.signal(OperatorCommand::ShutDown(kind));
    }

    fn reload(&mut self) {
        self.setup.choose_settings(&mut self.random);
        if !self.setup.excludes_ben && self.random.one_in(3) {
            self.trace(format_args!("Ben loses access"));
            self.setup.excludes_ben = true;
            self.checker.access_was_lost = true;
        }
        if let Some(bot) = &mut self.bot {
            bot.agent_limit = bot.agent_limit.max(self.setup.agent_limit);
        }
        self.signal(OperatorCommand::Reload);
    }

    fn signal(&mut self, command: OperatorCommand) {
        self.trace(format_args!("the operator signals {command:?}"));
        if let Some(bot) = &mut self.bot {
            _ = bot.commands.send(command);
        }
    }

    /// The config, as the bot reads it at a start or a reload.
    fn config(&mut self) -> Config {
        if self.setup.excludes_ben {
            self.checker.loss_known_since.get_or_insert(self.now);
        }
        let SeedConfig { agent_limit, agent_features, follow_ups, model, folder, .. } = &self.setup;
        let agent_limit = agent_limit + usize::from(self.is_sabotaged(Sabotage::RaiseAgentLimit));
        let mut users = if self.setup.excludes_ben { vec![ANA] } else { vec![ANA, BEN] };
        if self.is_sabotaged(Sabotage::AdmitStranger) {
            users.push(STRANGER);
        }
        let text = format!(
            "slack = {{ api_url = '{api_url}', agent_features = {agent_features} }}
             access.users = {users:?}
             storage = {{ dir = 'state', workspaces = 'work' }}
             defaults = {{ follow_ups = '{follow_ups}', model = '{model}' }}
             agents.main = {{ kind = 'codex', command = ['simulated'] }}
             [limits]
             agents = {agent_limit}
             idle = '20s'
             background = '1m'
             approval = '1m'
             quiet = '1m'
             setup = '{setup_limit}s'
             reattach = '{lease}s'
             stale_message = '1m'
             retrying = '{retry_limit}s'
             {unattended}",
            unattended = self.unattended_sections(),
            api_url = self.slack.api_url(),
            setup_limit = SETUP_LIMIT.as_secs(),
            lease = self.setup.lease.as_secs(),
            retry_limit = RETRY_LIMIT.as_secs(),
        );
        Config::from_toml(&text, folder.path(), Environment::default()).unwrap()
    }
}

/// The operator's signals, as the bot hears them.
struct Operator {
    commands: mpsc::UnboundedReceiver<OperatorCommand>,
    /// Those that came while the bot listened only for its end.
    deferred: Vec<OperatorCommand>,
}

impl Operator {
    async fn receive(&mut self) -> OperatorCommand {
        self.commands.recv().await.expect("the world holds the sender for as long as the bot lives")
    }
}

impl OperatorCommands for Operator {
    fn next(&mut self) -> BoxFuture<'_, OperatorCommand> {
        Box::pin(async { if self.deferred.is_empty() { self.receive().await } else { self.deferred.remove(0) } })
    }

    fn next_shutdown(&mut self) -> BoxFuture<'_, ShutdownKind> {
        Box::pin(async {
            loop {
                match self.receive().await {
                    OperatorCommand::ShutDown(kind) => return kind,
                    command => self.deferred.push(command),
                }
            }
        })
    }
}

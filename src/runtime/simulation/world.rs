//! Virtual time, and everything that outlives the bot's process.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::Sabotage;
use super::agent::SimulatedAgent;
use super::calls::Calls;
use super::disk::Disk;
use super::hosts::Hosts;
use super::people::{CHANNEL, People};
use super::process::{self, BotProcess, SeedConfig};
use super::random::Random;
use super::rules::{Checker, Rule};
use super::sockets::Sockets;
use crate::conversation::{ClockOffset, ThreadId, Time};
use crate::demo::slack::{Membership, Options, StandIn};

/// Twenty seconds before 08:00 in UTC, on 15 January 2027.
pub const START: Time = Time(1_799_999_980_000);
/// How long the bot has for its first start, before which it owes nobody an answer.
const FIRST_START: Duration = Duration::from_secs(3);
/// People act and things break for this long. After that, everything must come to rest.
const ACTIVE_PERIOD: Duration = Duration::from_mins(1);
const SETTLE_WITHIN: Duration = Duration::from_hours(4);
/// How often the world looks at the placeholders, and at whether the seed is over.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// A bot that has done nothing for this long will do nothing more.
const SILENCE: Duration = Duration::from_mins(10);

/// Something that is planned to happen.
type PlannedAction = Box<dyn FnOnce(&mut World) + Send>;

/// Everything around the bot in one seed: Slack, people, hosts, agents, the disk, and the rules that watch them.
pub struct World {
    pub random: Random,
    /// The true time, which is also Slack's.
    pub now: Time,
    pub sabotage: Option<Sabotage>,
    pub setup: SeedConfig,
    /// The bot's process, while there is one.
    pub bot: Option<BotProcess>,
    pub slack: StandIn,
    pub calls: Calls,
    pub sockets: Sockets,
    pub disk: Disk,
    pub people: People,
    pub agents: BTreeMap<ThreadId, SimulatedAgent>,
    pub hosts: Hosts,
    pub checker: Checker,
    /// When the bot last called Slack or saved a thread.
    pub last_activity: Time,
    pub is_over: bool,
    /// Every line of the trace, if one is wanted.
    tracer: Option<Tracer>,
    schedule: BTreeMap<(Time, u64), PlannedAction>,
    planned: u64,
    /// Tells the loop that drives the world of something new at the head of the schedule.
    pub schedule_changed: Arc<Notify>,
}

/// Where the trace of a seed goes.
pub type Tracer = Box<dyn FnMut(String) + Send>;

/// The world, as the bot's edges share it.
#[derive(Clone)]
pub struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    /// Gives the world, with its time brought up to that of the bot's runtime.
    pub fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock();
        if let Some(now) = world.bot.as_ref().and_then(BotProcess::now) {
            world.now = now;
        }
        world
    }
}

impl fmt::Debug for SharedWorld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated world")
    }
}

/// Runs one seed to its end, and gives what the rules saw.
pub fn run(seed: u64, sabotage: Option<Sabotage>, tracer: Option<Tracer>) -> Checker {
    // The bot's jitter and the stand-in's ids come from this thread's generator.
    fastrand::seed(seed);
    let shared = SharedWorld(Arc::new(Mutex::new(World::new(seed, sabotage, tracer))));
    while !shared.lock().is_over {
        process::run_bot(&shared);
        let mut world = shared.lock();
        let restart = world.now + world.random.millis(10..15_000);
        while !world.is_over && world.next_due().is_some_and(|at| at <= restart) {
            world.run_next_action();
        }
        world.now = world.now.max(restart);
    }
    let mut world = shared.lock();
    world.check_outcomes();
    std::mem::take(&mut world.checker)
}

impl World {
    fn new(seed: u64, sabotage: Option<Sabotage>, tracer: Option<Tracer>) -> Self {
        let mut random = Random::new(seed);
        let setup = SeedConfig::new(&mut random);
        let options = Options { rate_limits: true, agent_features: setup.agent_features, ..Options::default() };
        let slack = StandIn::in_process(options, ClockOffset::default().to_slack(START));
        if setup.unattended.has_schedule {
            // The schedule may look into its channel before anyone has written there.
            slack.set_channel(&CHANNEL.into(), Membership::Member);
        }
        let mut world = Self {
            random,
            now: START,
            sabotage,
            setup,
            bot: None,
            calls: Calls::new(&slack),
            sockets: Sockets::default(),
            disk: Disk::new(),
            people: People::new(&slack),
            slack,
            agents: BTreeMap::new(),
            hosts: Hosts::default(),
            checker: Checker::default(),
            last_activity: START,
            is_over: false,
            tracer,
            schedule: BTreeMap::new(),
            planned: 0,
            schedule_changed: Arc::default(),
        };
        world.after(FIRST_START, Self::begin_activity);
        world.after(FIRST_START + ACTIVE_PERIOD, |world| world.random.fault_rate = 0);
        world.after(CHECK_EVERY, Self::check);
        world
    }

    fn begin_activity(&mut self) {
        // Some seeds are calm, so that long conversations happen too, and nothing excuses a late placeholder.
        self.random.fault_rate = self.random.pick(&[0, 5, 20, 60]);
        self.continue_activity();
    }

    fn continue_activity(&mut self) {
        if self.now >= START + FIRST_START + ACTIVE_PERIOD {
            return;
        }
        self.person_acts();
        self.maybe_alert();
        self.maybe_disturb_process();
        self.maybe_disturb_hosts();
        self.maybe_fail_disk();
        self.maybe_break_socket();
        let pause = self.random.millis_below(&[50, 3_000, 20_000]);
        self.after(pause, Self::continue_activity);
    }

    fn check(&mut self) {
        self.check_placeholders();
        self.check_leases();
        let silence = self.now.since(self.last_activity);
        let has_work = self.has_processes() || self.checker.has_waiting_one_off();
        let is_still = self.schedule.is_empty() && self.bot.is_some() && silence >= CHECK_EVERY && !has_work;
        if self.now > START + SETTLE_WITHIN {
            self.checker.broke(Rule::NothingLeftStanding, "the bot never comes to rest".into());
            self.is_over = true;
        } else if is_still
            && (silence >= SILENCE || (self.checker.has_heard_all() && self.disk.leftovers(false).is_none()))
        {
            self.is_over = true;
        } else {
            self.after(CHECK_EVERY, Self::check);
        }
    }

    pub fn has_processes(&self) -> bool {
        self.hosts.iter().next().is_some()
    }

    pub fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    /// Plans something, which happens whether or not the bot is still there.
    pub fn after(&mut self, wait: Duration, action: impl FnOnce(&mut Self) + Send + 'static) {
        let at = self.now + wait;
        if self.next_due().is_none_or(|next| at < next) {
            self.schedule_changed.notify_one();
        }
        self.planned += 1;
        self.schedule.insert((at, self.planned), Box::new(action));
    }

    pub fn next_due(&self) -> Option<Time> {
        let planned = self.schedule.first_key_value().map(|((at, _), _)| *at);
        planned.into_iter().chain(self.hosts.next_due().map(|(at, _)| at)).min()
    }

    pub fn run_next_action(&mut self) {
        if let Some((at, thread)) = self.hosts.next_due().filter(|(at, _)| Some(*at) == self.next_due()) {
            let thread = thread.clone();
            self.now = self.now.max(at);
            return self.run_host(&thread);
        }
        let Some(((at, _), action)) = self.schedule.pop_first() else { return };
        self.now = self.now.max(at);
        self.slack.advance_to(ClockOffset::default().to_slack(self.now));
        action(self);
        self.send_envelopes();
    }

    pub fn trace(&mut self, what: fmt::Arguments) {
        if let Some(tracer) = &mut self.tracer {
            tracer(format!("{:>9.3}  {what}", self.now.since(START).as_secs_f64()));
        }
    }
}

//! Virtual time, and everything that outlives the bot's process.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;

use super::Sabotage;
use super::agent::Agent;
use super::calls::Calls;
use super::dice::Dice;
use super::disk::Disk;
use super::life::{self, Life, Setup};
use super::people::People;
use super::rules::{Rule, Witness};
use super::sockets::Sockets;
use crate::conversation::{ClockOffset, ThreadId, Time};
use crate::demo::slack::{Options, StandIn};

const START: Time = Time(1_800_000_000_000);
/// How long the bot has for its first start, before which it owes nobody an answer.
const CALM: Duration = Duration::from_secs(3);
/// People act and things break for this long. After that, everything must come to rest.
const STORM: Duration = Duration::from_mins(1);
const REST_WITHIN: Duration = Duration::from_hours(3);
/// How often the world looks at the placeholders, and at whether the story is over.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A bot that has done nothing for this long will do nothing more.
const SILENCE: Duration = Duration::from_mins(10);

/// Something that is planned to happen.
type Happening = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    pub dice: Dice,
    /// The true time, which is also Slack's.
    pub now: Time,
    pub sabotage: Option<Sabotage>,
    pub setup: Setup,
    /// The bot's process, while there is one.
    pub life: Option<Life>,
    pub slack: StandIn,
    pub calls: Calls,
    pub sockets: Sockets,
    pub disk: Disk,
    pub people: People,
    pub agents: BTreeMap<ThreadId, Agent>,
    /// For each thread, a token that lives for as long as its folder is being prepared.
    pub preparing: BTreeMap<ThreadId, std::sync::Weak<()>>,
    pub witness: Witness,
    /// When the bot last called Slack or saved a thread.
    pub last_activity: Time,
    pub is_over: bool,
    /// Every line of the trace, if one is wanted.
    story: Option<Story>,
    agenda: BTreeMap<(Time, u64), Happening>,
    planned: u64,
    /// Tells the loop that drives the world of something new at the head of the agenda.
    pub agenda_changed: Arc<Notify>,
}

/// Where the trace of a seed goes.
pub type Story = Box<dyn FnMut(String) + Send>;

/// The world, as the bot's edges share it.
#[derive(Clone)]
pub struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    /// Gives the world, with its time brought up to that of the bot's runtime.
    pub fn lock(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(now) = world.life.as_ref().and_then(Life::now) {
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
pub fn run(seed: u64, sabotage: Option<Sabotage>, story: Option<Story>) -> Witness {
    // The bot's jitter and the stand-in's ids come from this thread's generator.
    fastrand::seed(seed);
    let shared = SharedWorld(Arc::new(Mutex::new(World::new(seed, sabotage, story))));
    while !shared.lock().is_over {
        life::live(&shared);
        let mut world = shared.lock();
        let restart = world.now + world.dice.millis(10..15_000);
        while !world.is_over && world.next_due().is_some_and(|at| at <= restart) {
            world.happen_next();
        }
        world.now = world.now.max(restart);
    }
    let mut world = shared.lock();
    world.judge();
    std::mem::take(&mut world.witness)
}

impl World {
    fn new(seed: u64, sabotage: Option<Sabotage>, story: Option<Story>) -> Self {
        let mut dice = Dice::new(seed);
        let setup = Setup::new(&mut dice);
        let options = Options { rate_limits: true, agent_features: setup.agent_features, ..Options::default() };
        let slack = StandIn::in_process(options, ClockOffset::default().to_slack(START));
        let mut world = Self {
            dice,
            now: START,
            sabotage,
            setup,
            life: None,
            calls: Calls::new(&slack),
            sockets: Sockets::default(),
            disk: Disk::new(),
            people: People::new(&slack),
            slack,
            agents: BTreeMap::new(),
            preparing: BTreeMap::new(),
            witness: Witness::default(),
            last_activity: START,
            is_over: false,
            story,
            agenda: BTreeMap::new(),
            planned: 0,
            agenda_changed: Arc::default(),
        };
        world.after(CALM, Self::begin_storm);
        world.after(CALM + STORM, |world| world.dice.turmoil = 0);
        world.after(LOOK_EVERY, Self::look);
        world
    }

    fn begin_storm(&mut self) {
        // Some seeds are calm, so that long stories happen too, and nothing excuses a late placeholder.
        self.dice.turmoil = self.dice.pick(&[0, 5, 20, 60]);
        self.go_on_storming();
    }

    fn go_on_storming(&mut self) {
        if self.now >= START + CALM + STORM {
            return;
        }
        self.person_acts();
        self.trouble_the_process();
        self.trouble_the_disk();
        self.trouble_the_socket();
        let pause = self.dice.millis_below(&[50, 3_000, 20_000]);
        self.after(pause, Self::go_on_storming);
    }

    fn look(&mut self) {
        self.check_placeholders();
        let silence = self.now.since(self.last_activity);
        let is_still = self.agenda.is_empty() && self.life.is_some() && silence >= LOOK_EVERY && !self.has_processes();
        if self.now > START + REST_WITHIN {
            self.witness.broke(Rule::NothingLeftStanding, "the bot never comes to rest".into());
            self.is_over = true;
        } else if is_still
            && (silence >= SILENCE || (self.witness.has_heard_all() && self.disk.leftovers(false).is_none()))
        {
            self.is_over = true;
        } else {
            self.after(LOOK_EVERY, Self::look);
        }
    }

    pub fn has_processes(&self) -> bool {
        self.agents.values().any(Agent::is_alive)
    }

    pub fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.sabotage == Some(sabotage)
    }

    /// Plans something, which happens whether or not the bot is still there.
    pub fn after(&mut self, wait: Duration, happening: impl FnOnce(&mut Self) + Send + 'static) {
        let at = self.now + wait;
        if self.next_due().is_none_or(|next| at < next) {
            self.agenda_changed.notify_one();
        }
        self.planned += 1;
        self.agenda.insert((at, self.planned), Box::new(happening));
    }

    pub fn next_due(&self) -> Option<Time> {
        self.agenda.first_key_value().map(|((at, _), _)| *at)
    }

    pub fn happen_next(&mut self) {
        let Some(((at, _), happening)) = self.agenda.pop_first() else { return };
        self.now = self.now.max(at);
        self.slack.advance_to(ClockOffset::default().to_slack(self.now));
        happening(self);
        self.send_envelopes();
    }

    pub fn trace(&mut self, what: fmt::Arguments) {
        if let Some(story) = &mut self.story {
            story(format!("{:>9.3}  {what}", self.now.since(START).as_secs_f64()));
        }
    }
}

//! Virtual time, and everything that outlives the bot's process.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::Sabotage;
use super::agent::Agent;
use super::people::Envelope;
use super::rules::{Rule, Witness};
use super::shell::Shell;
use super::slack::Workspace;
use crate::config::{self, FollowUps, Limits};
use crate::conversation::agent::{Abilities, Instruction};
use crate::conversation::{Input, Serial, ThreadId, Time, Ts};
use crate::slack::api::Failure;
use crate::slack::outbox::plan::{Flight, Landing};
use crate::store::Database;

const START: Time = Time(1_800_000_000_000);
/// People act and things break for this long. After that, everything must come to rest.
const STORM: Duration = Duration::from_secs(90);
const REST_WITHIN: Duration = Duration::from_hours(2);

#[derive(Debug)]
pub enum Happening {
    PersonActs,
    Deliver(Envelope),
    /// The rest are for one run of the bot, and come to nothing in a later one.
    Input(u32, ThreadId, Input),
    Land(u32, Flight, Result<Landing, Failure>),
    CaughtUp(u32),
    ShutDown(u32),
    Exit(u32),
    Reach(Flight, Option<u32>),
    Instruct(ThreadId, Serial, Instruction),
    AgentWorks(ThreadId, Serial),
    Disk {
        failing: bool,
    },
    Crash,
    Terminate,
    Start,
}

pub struct World {
    pub rng: Rng,
    pub now: Time,
    pub sabotage: Option<Sabotage>,
    pub channel: config::Channel,
    pub limits: Limits,
    pub abilities: BTreeMap<String, Abilities>,
    pub database: Database,
    pub shell: Option<Shell>,
    pub runs: u32,
    pub slack: Workspace,
    pub agents: BTreeMap<ThreadId, Agent>,
    pub witness: Witness,
    /// How likely each fault is, in thousandths. Some seeds are calm, so that long stories happen too.
    turmoil: u32,
    agenda: BTreeMap<(Time, u64), Happening>,
    planned: u64,
    last_ts: Ts,
    verbose: bool,
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>, verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let channel = config::Channel {
            access: config::Access::default(),
            agent: "main".into(),
            agents: vec!["main".into()],
            folder: config::Folder::Scratch,
            follow_ups: if rng.u8(..3) == 0 { FollowUps::Queue } else { FollowUps::Steer },
            model: None,
            instructions: None,
        };
        let (minute, agents) = (Duration::from_mins(1), rng.usize(1..=3));
        let limits = Limits {
            agents,
            idle: minute / 3,
            background: minute,
            approval: minute,
            stale_message: minute,
            ..Limits::default()
        };
        let (steer, history, goals) = (rng.u8(..4) > 0, rng.u8(..4) > 0, rng.bool());
        let abilities =
            Abilities { steer, history, goals, prose: true, settle: Duration::from_secs(2), ..Abilities::default() };
        Self {
            turmoil: [0, 5, 20, 60][rng.usize(..4)],
            rng,
            now: START,
            sabotage,
            channel,
            limits,
            abilities: [("main".to_owned(), abilities)].into(),
            database: Database::in_memory(),
            shell: None,
            runs: 0,
            slack: Workspace::default(),
            agents: BTreeMap::new(),
            witness: Witness::default(),
            agenda: BTreeMap::new(),
            planned: 0,
            last_ts: Ts(0),
            verbose,
        }
    }

    /// The rules that were broken, and how.
    pub fn run(&mut self) -> Vec<(Rule, String)> {
        self.start_bot();
        self.after(0..1, Happening::PersonActs);
        while let Some(at) = self.agenda.keys().next().map(|(at, _)| *at).into_iter().chain(self.next_wake()).min() {
            self.now = self.now.max(at);
            if self.now > START + REST_WITHIN {
                self.witness.broke(Rule::NothingLeftStanding, "the bot never comes to rest".into());
                break;
            }
            match self.agenda.first_entry().filter(|next| next.key().0 <= self.now).map(|next| next.remove()) {
                Some(happening) => self.happen(happening),
                None => self.wake_threads(),
            }
            self.send_what_is_due();
        }
        self.judge();
        std::mem::take(&mut self.witness.broken)
    }

    fn happen(&mut self, happening: Happening) {
        self.trace(&happening);
        let current = |run| self.shell.is_some() && run == self.runs;
        match happening {
            Happening::PersonActs if self.is_stormy() => self.person_acts(),
            Happening::Deliver(envelope) => self.deliver(envelope),
            Happening::Input(run, thread, input) if current(run) => self.feed(&thread, input),
            Happening::Land(run, flight, outcome) if current(run) => self.land(&flight, outcome),
            Happening::CaughtUp(run) if current(run) => self.open_gate(),
            Happening::ShutDown(run) if current(run) => self.shut_down(),
            Happening::Exit(run) if current(run) => self.crash(),
            Happening::Reach(flight, run) => self.reach_slack(flight, run),
            Happening::Instruct(thread, generation, instruction) => {
                self.instruct_agent(&thread, generation, instruction)
            }
            Happening::AgentWorks(thread, generation) => self.agent_works(&thread, generation),
            Happening::Disk { failing } => self.database.set_failing(failing),
            Happening::Crash => self.crash(),
            Happening::Terminate => self.terminate(),
            Happening::Start => self.start_bot(),
            _ => {}
        }
    }

    fn is_stormy(&self) -> bool {
        self.now < START + STORM
    }

    /// Whether a fault strikes that is `weight` times as likely as the rarest.
    pub fn strikes(&mut self, weight: u32) -> bool {
        self.is_stormy() && self.rng.u32(..4000) < self.turmoil * weight
    }

    /// Plans something for a number of milliseconds from now.
    pub fn after(&mut self, millis: std::ops::Range<u64>, happening: Happening) {
        let at = self.now + Duration::from_millis(self.rng.u64(millis));
        self.at(at, happening);
    }

    pub fn at(&mut self, at: Time, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((at, self.planned), happening);
    }

    /// Slack's next timestamp.
    pub fn stamp(&mut self) -> Ts {
        self.last_ts = Ts(self.last_ts.0 + 1).max(Ts(self.now.0 * 1000));
        self.last_ts
    }

    pub fn trace(&self, what: &dyn std::fmt::Debug) {
        if self.verbose {
            println!("{:>9.3}  {what:?}", self.now.since(START).as_secs_f64());
        }
    }
}

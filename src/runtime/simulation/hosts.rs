//! The simulated hosts, which outlive the bot. Each is the real [`HostState`] between a link and a model of an agent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tokio::sync::mpsc;

use super::Sabotage;
use super::agent::{AgentContext, LONGEST_STEP, SimulatedAgent};
use super::rules::HostRecord;
use super::world::World;
use crate::conversation::agent::{Event, Instruction};
use crate::conversation::{AgentStart, Generation, InstructionNumber, ThreadId, Time};
use crate::host::wire::{BotFrame, HostExit, HostFrame, HostReport};
use crate::host::{HostAction, HostState, LinkError};

/// The config's `limits.setup`.
pub const SETUP_LIMIT: Duration = Duration::from_mins(1);

/// Every thread's host, and the way to them.
#[derive(Default)]
pub struct Hosts {
    by_thread: BTreeMap<ThreadId, SimulatedHost>,
    /// How many connections there have been.
    connections: u64,
    /// No connection can be made and no host removed before this.
    out_of_reach_until: Time,
    /// Their machine stands still.
    pub are_paused: bool,
}

/// One host process, with what is on its way in each direction.
pub struct SimulatedHost {
    pub start: AgentStart,
    pub record: HostRecord,
    state: HostState,
    stage: HostStage,
    link: Option<SimulatedLink>,
    instructions: VecDeque<(Time, Instruction)>,
    reports: VecDeque<(Time, HostReport)>,
    /// When the folder is ready or the agent takes its next step, if either is to come.
    next_step: Option<Time>,
}

/// How far a host has come with its agent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HostStage {
    AwaitingBot,
    Preparing,
    /// Its set-up command never ends.
    StuckPreparing,
    Running,
    Exited,
}

/// One connection to a host.
struct SimulatedLink {
    id: u64,
    to_bot: mpsc::Sender<Result<HostFrame, LinkError>>,
    /// The bot's frames that are on their way. `None` is its hanging up.
    to_host: VecDeque<(Time, Option<BotFrame>)>,
    /// It looks alive from both ends, and loses all that is sent.
    is_dead: bool,
    /// Since when the host has taken it as its connection.
    attached_since: Option<Time>,
}

impl Hosts {
    pub fn get(&self, thread: &ThreadId) -> Option<&SimulatedHost> {
        self.by_thread.get(thread)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ThreadId, &SimulatedHost)> {
        self.by_thread.iter()
    }

    pub fn records_mut(&mut self) -> impl Iterator<Item = &mut HostRecord> {
        self.by_thread.values_mut().map(|host| &mut host.record)
    }

    /// The host that has something to do first, and when.
    pub fn next_due(&self) -> Option<(Time, &ThreadId)> {
        let due = self.by_thread.iter().filter_map(|(thread, host)| Some((host.next_due()?, thread)));
        if self.are_paused { None } else { due.min() }
    }
}

impl SimulatedHost {
    pub fn is_preparing(&self) -> bool {
        matches!(self.stage, HostStage::AwaitingBot | HostStage::Preparing | HostStage::StuckPreparing)
    }

    pub fn is_attached(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.attached_since.is_some())
    }

    /// Since when all that it reports has reached the bot, if it does.
    pub fn heard_since(&self) -> Option<Time> {
        self.link.as_ref().filter(|link| !link.is_dead)?.attached_since
    }

    fn next_due(&self) -> Option<Time> {
        let frame = self.link.as_ref().and_then(|link| link.to_host.front()).map(|(at, _)| *at);
        let instruction = self.instructions.front().map(|(at, _)| *at);
        let report = self.reports.front().map(|(at, _)| *at);
        [frame, instruction, report, self.next_step, self.state.deadline()].into_iter().flatten().min()
    }

    fn send(&self, frame: HostFrame) {
        if let Some(link) = self.link.as_ref().filter(|link| !link.is_dead) {
            _ = link.to_bot.try_send(Ok(frame));
        }
    }

    /// Closes the connection, which both ends notice.
    fn hang_up(&mut self, now: Time) {
        let Some(link) = self.link.take() else { return };
        _ = link.to_bot.try_send(Err(LinkError::Closed));
        if link.attached_since.is_some() {
            self.state.detach(now);
            self.record.detached_at = now;
        }
    }
}

/// What the bot does to hosts.
impl World {
    pub fn can_reach_hosts(&self) -> bool {
        self.now >= self.hosts.out_of_reach_until
    }

    pub fn start_host(&mut self, thread: &ThreadId, start: &AgentStart) {
        if !self.is_up() {
            return;
        }
        self.saw_start(thread, start);
        let lease = if self.is_sabotaged(Sabotage::StretchLease) { 100 * start.lease } else { start.lease };
        let host = SimulatedHost {
            start: start.clone(),
            record: HostRecord::new(self.now),
            state: HostState::new(lease, self.now),
            stage: HostStage::AwaitingBot,
            link: None,
            instructions: VecDeque::new(),
            reports: VecDeque::new(),
            next_step: None,
        };
        self.hosts.by_thread.insert(thread.clone(), host);
        self.schedule_changed.notify_one();
    }

    /// Gives the new connection's id, unless the host is gone. The host's earlier connection ends unnoticed.
    pub fn connect_to_host(
        &mut self,
        thread: &ThreadId,
        generation: Generation,
        to_bot: mpsc::Sender<Result<HostFrame, LinkError>>,
    ) -> Option<u64> {
        self.hosts.connections += 1;
        let id = self.hosts.connections;
        let host = self.hosts.by_thread.get_mut(thread).filter(|host| host.start.generation == generation)?;
        host.hang_up(self.now);
        host.link = Some(SimulatedLink { id, to_bot, to_host: VecDeque::new(), is_dead: false, attached_since: None });
        self.schedule_changed.notify_one();
        Some(id)
    }

    /// Takes a frame that the bot has sent on that connection, or with `None` its hanging up.
    pub fn send_to_host(&mut self, thread: &ThreadId, link: u64, frame: Option<BotFrame>) {
        if !self.is_up() {
            return;
        }
        if let Some(BotFrame::Instruct { instruction, .. }) = &frame {
            self.trace(format_args!("{thread} instructs {instruction:?}"));
            self.saw_instruction(thread, instruction);
        }
        // This is judged as it is sent, since the bot may be gone by the time that it arrives.
        if frame == Some(BotFrame::End) {
            self.saw_agent_ended(thread);
        }
        let at = self.now + self.pipe_delay();
        let host = self.hosts.by_thread.get_mut(thread);
        if let Some(link) = host.and_then(|host| host.link.as_mut()).filter(|it| it.id == link && !it.is_dead) {
            push_in_order(&mut link.to_host, at, frame);
            self.schedule_changed.notify_one();
        }
    }

    pub fn end_host_for_bot(&mut self, thread: &ThreadId) {
        if self.is_up() && self.hosts.by_thread.contains_key(thread) {
            self.saw_agent_ended(thread);
            self.end_host(thread, "is ended");
        }
    }

    pub fn sweep_hosts(&mut self, claimed: &BTreeSet<ThreadId>) {
        let unclaimed = self.hosts.by_thread.keys().filter(|thread| !claimed.contains(thread));
        for thread in Vec::from_iter(unclaimed.cloned()) {
            // One with no lease was to end with its bot, and only a dead link has kept that from it.
            if self.is_up() && self.hosts.by_thread[&thread].start.lease.is_zero() {
                self.end_host(&thread, "is swept away");
            }
            self.end_host_for_bot(&thread);
        }
    }

    /// The bot's process has gone. What it had sent may still arrive.
    pub fn cut_links(&mut self) {
        for link in self.hosts.by_thread.values_mut().filter_map(|host| host.link.as_mut()) {
            link.to_host.truncate(self.random.below(link.to_host.len() + 1));
            push_in_order(&mut link.to_host, self.now, None);
        }
    }
}

/// What goes wrong with hosts.
impl World {
    pub fn maybe_disturb_hosts(&mut self) {
        let threads = Vec::from_iter(self.hosts.by_thread.keys().cloned());
        let Some(thread) = self.random.recent(&threads) else { return };
        let soon = self.random.millis(0..3000);
        if self.random.fault_occurs(2) {
            self.after(soon, move |world| world.end_host(&thread, "is killed"));
        } else if self.random.fault_occurs(8) {
            self.after(soon, move |world| world.break_link(&thread));
        } else if self.random.fault_occurs(3) {
            self.after(soon, move |world| {
                let until = world.now + world.random.millis_below(&[3_000, 90_000]);
                world.trace(format_args!("the hosts are out of reach for {:?}", until.since(world.now)));
                world.hosts.out_of_reach_until = world.hosts.out_of_reach_until.max(until);
                world.checker.allow_delays(until);
                world.break_link(&thread);
            });
        }
    }

    /// Makes a connection lose all that is sent, and then close or leave it to the heartbeats to find that out.
    fn break_link(&mut self, thread: &ThreadId) {
        // The bot would take the silence for the agent's, whose run would then be over.
        let looks_idle = self.agents.get(thread).is_some_and(SimulatedAgent::is_briefly_idle);
        let Some(host) = self.hosts.by_thread.get_mut(thread) else { return };
        let Some(link) = host.link.as_mut().filter(|link| link.attached_since.is_some()) else { return };
        if looks_idle || !host.reports.is_empty() {
            return;
        }
        link.is_dead = true;
        link.to_host.clear();
        let closes_after = self.random.millis_below(&[1, 4000]);
        if host.start.lease.is_zero() || self.random.one_in(2) {
            link.to_host.push_back((self.now + closes_after, None));
        }
        self.trace(format_args!("the link of {thread} is dead"));
        self.checker.saw_dead_link(thread, self.now);
    }

    fn end_host(&mut self, thread: &ThreadId, how: &str) {
        let Some(mut host) = self.hosts.by_thread.remove(thread) else { return };
        self.trace(format_args!("the host of {thread} {how}"));
        host.hang_up(self.now);
        self.agents.get_mut(thread).into_iter().for_each(SimulatedAgent::kill);
    }

    fn pipe_delay(&mut self) -> Duration {
        if self.random.one_in(8) { self.random.millis(0..400) } else { self.random.millis_below(&[1, 1, 5]) }
    }
}

/// What a host does.
impl World {
    /// Does the one thing that is due for that host.
    pub fn run_host(&mut self, thread: &ThreadId) {
        let now = self.now;
        let is_due = |at: &Time| *at <= now;
        let host = self.host(thread);
        if let Some((_, frame)) = host.link.as_mut().and_then(|link| link.to_host.pop_front_if(|(at, _)| is_due(at))) {
            self.on_bot_frame(thread, frame);
        } else if host.state.has_expired(now) {
            self.saw_lease_run_out(thread);
            self.end_host(thread, "has run out of its lease");
        } else if let Some((_, instruction)) = host.instructions.pop_front_if(|(at, _)| is_due(at)) {
            self.step_agent(thread, |agent, context| agent.on_instruction(instruction, context));
        } else if let Some((_, report)) = host.reports.pop_front_if(|(at, _)| is_due(at)) {
            host.record.saw_report(&report);
            host.state.push(report);
        } else if host.next_step.take_if(|at| is_due(at)).is_some() {
            self.take_next_step(thread);
        }
        if let Some(host) = self.hosts.by_thread.get_mut(thread) {
            while let Some(frame) = host.state.next_frame() {
                host.send(frame);
            }
        }
    }

    fn host(&mut self, thread: &ThreadId) -> &mut SimulatedHost {
        self.hosts.by_thread.get_mut(thread).expect("only a host that runs does anything")
    }

    fn on_bot_frame(&mut self, thread: &ThreadId, frame: Option<BotFrame>) {
        let now = self.now;
        let delay = self.pipe_delay();
        let host = self.host(thread);
        let Some(frame) = frame else { return host.hang_up(now) };
        host.record.saw_frame(&frame, now);
        if let BotFrame::Attach { seen } = frame {
            let received = host.state.attach(seen, now);
            return self.on_attach(thread, received);
        }
        match host.state.on_frame(frame, now) {
            Some(HostAction::Instruct(instruction)) => {
                push_in_order(&mut host.instructions, now + delay, instruction.clone());
                let faults = host.record.saw_instruction(&instruction);
                self.saw_instruction_applied(thread, faults);
            }
            Some(HostAction::Exit) => self.end_host(thread, "exits"),
            None => {}
        }
    }

    fn on_attach(&mut self, thread: &ThreadId, received: Option<InstructionNumber>) {
        let now = self.now;
        self.trace(format_args!("the host of {thread} is attached to: {received:?}"));
        let repeats_reports = self.is_sabotaged(Sabotage::RepeatReports);
        let is_stuck = self.random.fault_occurs(1);
        let takes = if is_stuck { SETUP_LIMIT } else { self.random.millis_below(&[5, 5, 2000]) };
        let host = self.host(thread);
        let Some(received) = received else { return host.send(HostFrame::OutOfStep) };
        host.send(HostFrame::Attached { received });
        host.link.iter_mut().for_each(|link| link.attached_since = Some(now));
        if repeats_reports {
            host.record.warnings().for_each(|warning| host.state.push(HostReport::Event(Event::Warning(warning))));
        }
        if host.stage == HostStage::AwaitingBot {
            host.stage = if is_stuck { HostStage::StuckPreparing } else { HostStage::Preparing };
            host.next_step = Some(now + takes);
            self.report(thread, HostReport::Preparing("Cloning".into()));
        }
    }

    fn take_next_step(&mut self, thread: &ThreadId) {
        let setup_fails = self.host(thread).stage == HostStage::Preparing && self.random.fault_occurs(3);
        match self.host(thread).stage {
            HostStage::StuckPreparing => {
                let exit =
                    HostExit::SetupTimedOut { limit: SETUP_LIMIT, step: "Fetching".into(), output: String::new() };
                self.report_exit(thread, exit)
            }
            HostStage::Preparing if setup_fails => self.report_exit(thread, HostExit::SetupFailed("no space".into())),
            HostStage::Preparing => {
                let start = self.host(thread).start.clone();
                self.host(thread).stage = HostStage::Running;
                self.report(thread, HostReport::Launched);
                self.step_agent(thread, |agent, context| agent.start(start, context));
            }
            HostStage::Running => self.step_agent(thread, SimulatedAgent::work),
            HostStage::AwaitingBot | HostStage::Exited => {}
        }
    }

    fn step_agent(&mut self, thread: &ThreadId, step: impl FnOnce(&mut SimulatedAgent, &mut AgentContext)) {
        let now = self.now;
        let Some(host) = self.hosts.by_thread.get_mut(thread).filter(|host| host.stage == HostStage::Running) else {
            return;
        };
        let agent = self.agents.entry(thread.clone()).or_default();
        let mut context = AgentContext::new(&mut self.random, now, self.setup.abilities, self.sabotage);
        step(agent, &mut context);
        if !agent.is_quiet_on_purpose() {
            // An instruction or the end of a run cuts a long silence short.
            host.next_step.take_if(|at| *at > now + LONGEST_STEP);
        }
        if host.next_step.is_none() {
            host.next_step = agent.pause_before_next_step(&mut context).map(|pause| now + pause);
        }
        let AgentContext { events, taken, left_unanswered, exit, .. } = context;
        self.checker.saw_silent_end(&left_unanswered);
        for event in events {
            self.checker.saw_event(&event);
            self.report(thread, HostReport::Event(event));
        }
        if let Some(prompt) = taken {
            self.saw_prompt_taken(&prompt);
        }
        if let Some(exit) = exit {
            self.report_exit(thread, HostExit::Agent(exit));
        }
    }

    fn report_exit(&mut self, thread: &ThreadId, exit: HostExit) {
        self.host(thread).stage = HostStage::Exited;
        self.agents.get_mut(thread).into_iter().for_each(SimulatedAgent::kill);
        self.report(thread, HostReport::Exited(exit));
    }

    fn report(&mut self, thread: &ThreadId, report: HostReport) {
        self.trace(format_args!("{thread} is told {report:?}"));
        let at = self.now + self.pipe_delay();
        push_in_order(&mut self.host(thread).reports, at, report);
    }
}

/// A pipe keeps its order, so nothing leaves it before what went in earlier.
fn push_in_order<T>(pipe: &mut VecDeque<(Time, T)>, at: Time, item: T) {
    pipe.push_back((pipe.back().map_or(at, |(last, _)| at.max(*last)), item));
}

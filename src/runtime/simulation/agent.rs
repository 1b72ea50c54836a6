//! An agent that keeps to the harness's contract, and takes every liberty that it allows.

use std::time::Duration;

use super::Sabotage;
use super::dice::Dice;
use super::life::RETRY_LIMIT;
use super::rules::{origin, signature};
use crate::conversation::agent::{
    Abilities, AgentExit, Ask, AskSubject, Event, Goal, GoalCommand, GoalStatus, Instruction, Passage, PauseOutcome,
    Prompt, PromptFate, Question, RemainingTasks, RunEnd, StopOrder, StopReport, StopScope, Task, TaskKind, Usage,
};
use crate::conversation::{AgentStart, AskId, PromptId, RunId, Time, Ts};

/// The longest pause between two steps, unless the agent is quiet on purpose.
pub const LONGEST_STEP: Duration = Duration::from_secs(12);
/// How late the bot may hear an event, behind a slow pipe and slow commits.
const HEARD_WITHIN: Duration = Duration::from_secs(6);

/// One thread's agent: its session, which outlives a process, and its latest process.
#[derive(Default)]
pub struct Agent {
    history: Vec<Run>,
    goal: Option<Goal>,
    process: Process,
}

struct Run {
    id: RunId,
    began: Time,
    prompts: Vec<PromptId>,
    passages: Vec<Passage>,
    end: RunEnd,
}

#[derive(Default)]
struct Process {
    state: State,
    /// Prompts that it has been sent and has not taken yet.
    pending: Vec<Prompt>,
    tasks: Vec<Task>,
    /// It does nothing and hears nothing any more.
    is_frozen: bool,
    retrying_since: Option<Time>,
    /// It has once done nothing but retry for about as long as the limit.
    has_retried_too_long: bool,
}

#[derive(Clone, Default, PartialEq)]
enum State {
    #[default]
    Gone,
    Starting(AgentStart),
    /// No run is open.
    Resting,
    Running,
    /// It is running, and has nothing to report for a long time.
    Quiet,
    Asking(AskId),
    /// It looks idle for a moment, and goes on.
    Faltering,
    /// Its run is over, but it has only said that it looks idle.
    Idle,
}

/// What one step of an agent needs, and what comes of it.
pub struct Context<'a> {
    dice: &'a mut Dice,
    now: Time,
    abilities: Abilities,
    sabotage: Option<Sabotage>,
    pub events: Vec<Event>,
    /// The prompt that it took into a run.
    pub taken: Option<Prompt>,
    /// The requests of a run that it ended with nothing to say.
    pub left_unanswered: Vec<Ts>,
    pub exit: Option<AgentExit>,
}

impl<'a> Context<'a> {
    pub fn new(dice: &'a mut Dice, now: Time, abilities: Abilities, sabotage: Option<Sabotage>) -> Self {
        Self {
            dice,
            now,
            abilities,
            sabotage,
            events: Vec::new(),
            taken: None,
            left_unanswered: Vec::new(),
            exit: None,
        }
    }

    fn emit(&mut self, event: Event) {
        self.events.push(event);
    }
}

/// What the rules need to know.
impl Agent {
    pub fn is_alive(&self) -> bool {
        self.process.state != State::Gone
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.process.state, State::Asking(_))
    }

    pub fn is_quiet_on_purpose(&self) -> bool {
        self.process.state == State::Quiet
    }

    pub fn has_frozen(&self) -> bool {
        self.process.is_frozen
    }

    pub fn has_retried_too_long(&self, now: Time) -> bool {
        let too_long = |since: Time| now.since(since) + HEARD_WITHIN >= RETRY_LIMIT;
        self.process.has_retried_too_long || self.process.retrying_since.is_some_and(too_long)
    }

    /// Whether a run is open, or one is about to be.
    pub fn is_at_work(&self) -> bool {
        match self.process.state {
            State::Gone => false,
            State::Resting | State::Idle => !self.process.pending.is_empty() || self.has_active_goal(),
            State::Starting(_) | State::Running | State::Quiet | State::Asking(_) | State::Faltering => true,
        }
    }

    /// The requests of the open run, if the run is healthy and the bot must know of it.
    pub fn healthy_run(&self, now: Time) -> Option<Vec<Ts>> {
        let run = self.history.last()?;
        let is_known = !run.prompts.is_empty() || now.since(run.began) > HEARD_WITHIN;
        if self.has_open_run() && is_known && !self.has_frozen() && !self.has_retried_too_long(now) {
            Some(run.prompts.iter().map(origin).collect())
        } else {
            None
        }
    }

    fn has_open_run(&self) -> bool {
        matches!(self.process.state, State::Running | State::Quiet | State::Asking(_) | State::Faltering)
    }

    fn has_active_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active)
    }
}

/// What the agent does by itself.
impl Agent {
    pub fn start(&mut self, start: AgentStart, context: &mut Context) {
        context.emit(Event::Stage("resuming the session".into()));
        if start.session.is_some() && context.dice.strikes(3) {
            context.exit = Some(AgentExit::SessionLost);
        }
        let is_frozen = context.dice.strikes(3);
        self.process = Process { state: State::Starting(start), is_frozen, ..Process::default() };
    }

    pub fn kill(&mut self) {
        self.process.state = State::Gone;
    }

    /// Nothing if it waits for an instruction.
    pub fn pause_before_next_step(&self, context: &mut Context) -> Option<Duration> {
        let usual = context.dice.millis_below(&[20, 1_000, LONGEST_STEP.as_millis() as u64]);
        let is_woken_by_task = !self.process.tasks.is_empty() && context.dice.one_in(4);
        match self.process.state {
            _ if self.process.is_frozen => None,
            State::Quiet if context.dice.one_in(30) => Some(context.dice.millis(0..2_400_000)),
            State::Quiet => Some(context.dice.millis(0..200_000)),
            State::Faltering => Some(context.dice.millis(0..1000)),
            State::Asking(_) if !context.dice.one_in(4) => None,
            State::Resting if is_woken_by_task => Some(usual),
            _ if self.is_at_work() => Some(usual),
            _ => None,
        }
    }

    pub fn work(&mut self, context: &mut Context) {
        if self.process.is_frozen {
            return;
        }
        self.process.has_retried_too_long = self.has_retried_too_long(context.now);
        match self.process.state.clone() {
            State::Gone | State::Idle => {}
            State::Starting(start) => self.open_session(&start, context),
            State::Resting if self.is_at_work() => self.begin_run(context),
            State::Resting => self.finish_task(context),
            State::Asking(id) => {
                self.process.state = State::Running;
                context.emit(Event::AskClosed(id));
            }
            State::Faltering => {
                self.process.state = State::Running;
                context.emit(Event::Busy);
            }
            State::Running | State::Quiet => {
                self.process.state = State::Running;
                if self.process.pending.is_empty() || context.dice.one_in(2) {
                    self.go_on(context);
                } else {
                    self.take_prompt(context);
                }
            }
        }
        if context.dice.strikes(4) {
            context.exit = Some(AgentExit::Failed("was killed".into()));
        }
    }

    fn open_session(&mut self, start: &AgentStart, context: &mut Context) {
        self.process.state = State::Resting;
        if start.session.is_none() {
            self.history.clear();
            self.goal = None;
        }
        self.set_active_goal(GoalStatus::Paused);
        if start.session.is_some() && context.abilities.goals {
            context.emit(Event::GoalChanged(self.goal.clone()));
        }
        if start.model.as_deref() == Some("odd") {
            context.emit(Event::ModelDeclined("There is no such model.".into()));
        }
        let fate = |id: &PromptId| match self.history.iter().find(|run| run.prompts.contains(id)) {
            Some(run) => PromptFate::Ran(run.id.clone(), run.end.clone()),
            None => PromptFate::NeverReceived,
        };
        let inquired = if context.abilities.history { &start.inquire[..] } else { &[] };
        let fates = inquired.iter().map(|id| (id.clone(), fate(id))).collect();
        context.emit(Event::Session("session".into()));
        let mut passages = Vec::new();
        for run in self.history.iter().filter(|run| run.prompts.iter().any(|id| inquired.contains(id))) {
            passages.extend(run.passages.clone());
            // The earlier process died before it could report this one.
            passages.push(Passage { text: format!("The last words of {}", run.id), finished: true });
        }
        if !passages.is_empty() {
            context.emit(Event::PassagesFromHistory(passages));
        }
        context.emit(Event::Ready { fates });
    }

    /// A task that ends can wake the agent.
    fn finish_task(&mut self, context: &mut Context) {
        if self.process.tasks.pop().is_some() {
            context.emit(Event::Tasks(self.process.tasks.clone()));
            if context.dice.one_in(2) {
                self.begin_run(context);
            }
        }
    }

    fn begin_run(&mut self, context: &mut Context) {
        let id = RunId::from(context.dice.name());
        let began = context.now;
        self.history.push(Run {
            id: id.clone(),
            began,
            prompts: Vec::new(),
            passages: Vec::new(),
            end: RunEnd::Interrupted,
        });
        self.process.state = State::Running;
        self.process.retrying_since = None;
        context.emit(Event::RunStarted(id));
        if !self.process.pending.is_empty() {
            self.take_prompt(context);
        }
    }

    fn take_prompt(&mut self, context: &mut Context) {
        let prompt = self.process.pending.remove(0);
        self.run().prompts.push(prompt.id.clone());
        let denies_it = context.sabotage == Some(Sabotage::DenyPrompts);
        context.emit(if denies_it { Event::Dropped(prompt.id.clone()) } else { Event::Received(prompt.id.clone()) });
        context.taken = Some(prompt);
    }

    fn run(&mut self) -> &mut Run {
        self.history.last_mut().expect("a run has begun")
    }

    /// One step of an open run.
    fn go_on(&mut self, context: &mut Context) {
        let name = context.dice.name();
        let question = || vec![Question { text: "Which?".into(), options: vec!["This".into()] }];
        match context.dice.below(50) {
            0..=3 => self.make_progress(Event::Step(format!("step {name}")), context),
            4 => self.make_progress(Event::Progress, context),
            5 => self.make_progress(Event::InterimMessage(format!("Note {name}")), context),
            6 | 7 => {
                let passage = Passage { text: format!("Finding {name}"), finished: context.dice.one_in(2) };
                self.run().passages.push(passage.clone());
                self.make_progress(Event::Passage(passage), context);
            }
            8 | 9 => {
                self.process.retrying_since.get_or_insert(context.now);
                context.emit(Event::Retrying("overloaded".into()));
            }
            10 => context.emit(Event::Picture(format!("/pictures/{name}.png").into())),
            11 => context.emit(Event::AskedWithoutBlocking(question())),
            12 => context.emit(Event::Warning(format!("Warning {name}"))),
            13 => context.emit(Event::Usage(Usage { model: None, tokens: Some(1234), cost: Some(56_000) })),
            14 => self.ask(AskSubject::Questions(question()), context),
            15..=17 => self.ask(AskSubject::Command(format!("make {}", context.dice.below(2))), context),
            18..=22 => {
                let kind = context.dice.pick(&[TaskKind::Command, TaskKind::Helper]);
                self.process.tasks.push(Task { id: name.into(), kind, title: "sleep".into() });
                context.emit(Event::Tasks(self.process.tasks.clone()));
            }
            23 | 24 => {
                self.process.state = State::Quiet;
                if context.sabotage == Some(Sabotage::IdleWhenQuiet) {
                    context.emit(Event::Idle(RunEnd::Silent));
                }
            }
            25 => {
                self.process.state = State::Faltering;
                context.emit(Event::Idle(RunEnd::Silent));
            }
            _ => self.conclude(context),
        }
    }

    fn make_progress(&mut self, event: Event, context: &mut Context) {
        self.process.retrying_since = None;
        context.emit(event);
    }

    fn ask(&mut self, subject: AskSubject, context: &mut Context) {
        let id = AskId::from(context.dice.name());
        self.process.state = State::Asking(id.clone());
        context.emit(Event::Asked(Ask { id, helper: None, reason: None, subject, files: Vec::new() }));
    }

    /// Ends the run, in words that name its requests.
    fn conclude(&mut self, context: &mut Context) {
        let requests = String::from_iter(self.run().prompts.iter().map(|id| signature(origin(id))));
        let end = match context.dice.below(24) {
            0 | 1 => RunEnd::Failed(format!("The stream was cut. {requests}")),
            2 => RunEnd::Overflowed(format!("The context is full. {requests}")),
            3 | 4 => RunEnd::Silent,
            5 => RunEnd::Interrupted,
            // This takes two messages.
            6 => RunEnd::Answered(format!("{}Done. {requests}", format!("{}\n\n", "word ".repeat(1400)).repeat(2))),
            7 => RunEnd::Answered(format!("Done. {requests}\n[[file: {}.txt]]", context.dice.name())),
            _ => RunEnd::Answered(format!("Done. {requests}")),
        };
        if end == RunEnd::Silent {
            context.left_unanswered = self.run().prompts.iter().map(origin).collect();
        }
        if !self.is_asked_for_more() && context.dice.one_in(8) {
            self.process.state = State::Idle;
            self.run().end = end.clone();
            return context.emit(Event::Idle(end));
        }
        let went_well = matches!(end, RunEnd::Answered(_) | RunEnd::Silent);
        if went_well && context.dice.one_in(3) {
            self.change_goal(GoalStatus::Complete, context);
        }
        self.end_run(end, context);
        if !went_well {
            self.change_goal(GoalStatus::Blocked, context);
        }
    }

    fn is_asked_for_more(&self) -> bool {
        self.has_active_goal() || !self.process.pending.is_empty()
    }

    fn end_run(&mut self, end: RunEnd, context: &mut Context) {
        self.process.state = State::Resting;
        self.process.has_retried_too_long = self.has_retried_too_long(context.now);
        self.process.retrying_since = None;
        self.run().end = end.clone();
        context.emit(Event::RunEnded(self.run().id.clone(), end));
    }

    /// Gives an active goal this status, and says so.
    fn change_goal(&mut self, status: GoalStatus, context: &mut Context) {
        if self.set_active_goal(status) {
            context.emit(Event::GoalChanged(self.goal.clone()));
        }
    }

    /// Says whether a goal was active.
    fn set_active_goal(&mut self, status: GoalStatus) -> bool {
        let was_active = self.has_active_goal();
        if let (true, Some(goal)) = (was_active, &mut self.goal) {
            goal.status = status;
        }
        was_active
    }
}

/// What the agent does when it is told.
impl Agent {
    pub fn obey(&mut self, instruction: Instruction, context: &mut Context) {
        if self.process.is_frozen {
            return;
        }
        if self.process.state == State::Idle {
            // Runs never overlap, so the last one ends outright before anything else can happen.
            let end = self.run().end.clone();
            self.end_run(end, context);
        }
        match instruction {
            Instruction::Prompt(prompt) => match context.dice.below(30) {
                0 => context.emit(Event::Dropped(prompt.id)),
                1 => {
                    let cause = format!("It is too long. {}", signature(origin(&prompt.id)));
                    context.emit(Event::Refused(prompt.id, cause));
                }
                _ => self.process.pending.push(prompt),
            },
            Instruction::Reply(id, _) if self.process.state == State::Asking(id.clone()) => {
                self.process.state = State::Running;
            }
            Instruction::Reply(..) => {}
            Instruction::Goal(command) => self.command_goal(command, context),
            Instruction::Stop(order) => self.stop(&order, context),
            Instruction::ShowScreen => context.emit(Event::Screen("$ make".into())),
        }
    }

    fn command_goal(&mut self, command: GoalCommand, context: &mut Context) {
        if context.dice.one_in(30) {
            return context.emit(Event::GoalAnswer(Err("Goals are turned off.".into())));
        }
        match command {
            GoalCommand::Set { objective, token_budget } => {
                self.goal = Some(Goal { objective, status: GoalStatus::Active, tokens_used: 0, token_budget });
            }
            GoalCommand::Resume => self.goal.iter_mut().for_each(|goal| goal.status = GoalStatus::Active),
            GoalCommand::Pause => _ = self.set_active_goal(GoalStatus::Paused),
            GoalCommand::Clear => self.goal = None,
            GoalCommand::Read => {}
        }
        context.emit(Event::GoalAnswer(Ok(self.goal.clone())));
    }

    fn stop(&mut self, order: &StopOrder, context: &mut Context) {
        let ends_run = matches!(order.scope, StopScope::Run { .. });
        if context.dice.one_in(8) {
            self.process.is_frozen = ends_run;
            return;
        }
        let mut sweep = StopReport::default();
        if context.dice.one_in(12) {
            sweep.remains = context.dice.pick(&[RemainingTasks::StillRunning, RemainingTasks::Unknown]);
        } else {
            let before = self.process.tasks.len();
            self.process.tasks.retain(|task| match &order.scope {
                StopScope::Run { spare } => spare.contains(&task.id),
                StopScope::Tasks(tasks) => !tasks.contains(&task.id),
            });
            sweep.commands = (before - self.process.tasks.len()) as u32;
        }
        context.emit(Event::Tasks(self.process.tasks.clone()));
        if ends_run {
            context.events.extend(self.process.pending.drain(..).map(|prompt| Event::Dropped(prompt.id)));
            if context.abilities.goals {
                let outcome = self.pause_goal(context);
                context.emit(Event::GoalPause(outcome));
            }
            if self.has_open_run() {
                self.end_run(RunEnd::Interrupted, context);
            }
        }
        context.emit(Event::StopDone(order.id, sweep));
    }

    fn pause_goal(&mut self, context: &mut Context) -> PauseOutcome {
        if !self.has_active_goal() {
            PauseOutcome::NoActiveGoal
        } else if context.dice.one_in(8) {
            context.dice.pick(&[PauseOutcome::Unknown, PauseOutcome::Failed("it is busy".into())])
        } else {
            self.set_active_goal(GoalStatus::Paused);
            PauseOutcome::Paused
        }
    }
}

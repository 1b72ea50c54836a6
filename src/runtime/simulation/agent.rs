//! An agent that keeps to the harness's contract, and takes every liberty that it allows.

use std::time::Duration;

use super::Sabotage;
use super::process::RETRY_LIMIT;
use super::random::Random;
use super::rules::{origin, signature};
use crate::conversation::agent::{
    Abilities, AgentExit, Ask, AskClass, AskSubject, Catalog, ChecklistItem, Event, FinishedStep, Goal, GoalCommand,
    GoalStatus, Instruction, ItemStatus, Passage, PauseOutcome, Prompt, PromptFate, Question, ReadTarget,
    RemainingTasks, RunEnd, SlackToolCall, StepKind, StepOutcome, StopOrder, StopReport, StopScope, Task, TaskKind,
    UsageReport,
};
use crate::conversation::{AgentStart, AskId, PromptId, RunId, Time, ToolCallId, Ts};

/// What ends an answer that is not to be posted.
pub const MARKER: &str = "[[nothing to say]]";
/// The longest pause between two steps, unless the agent is quiet on purpose.
pub const LONGEST_STEP: Duration = Duration::from_secs(12);
/// How late the bot may hear an event, behind a slow pipe and slow commits.
const HEARD_WITHIN: Duration = Duration::from_secs(6);

/// One thread's agent: its session, which outlives a process, and its latest process.
#[derive(Default)]
pub struct SimulatedAgent {
    history: Vec<SimulatedRun>,
    goal: Option<Goal>,
    process: SimulatedProcess,
}

/// One run of the agent, with the prompts that it holds and the text that it writes.
struct SimulatedRun {
    id: RunId,
    began: Time,
    prompts: Vec<PromptId>,
    /// One of its prompts has said that nobody waits for it.
    is_unattended: bool,
    passages: Vec<Passage>,
    end: RunEnd,
}

/// One process of the agent.
#[derive(Default)]
struct SimulatedProcess {
    state: AgentState,
    /// Prompts that it has been sent and has not taken yet.
    pending: Vec<Prompt>,
    tasks: Vec<Task>,
    /// It does nothing and hears nothing any more.
    is_frozen: bool,
    retrying_since: Option<Time>,
    /// It has once done nothing but retry for about as long as the limit.
    has_retried_too_long: bool,
}

/// What the agent's process is doing.
#[derive(Clone, Default, PartialEq)]
enum AgentState {
    #[default]
    Gone,
    Starting(Box<AgentStart>),
    /// No run is open.
    BetweenRuns,
    Running,
    /// It is running, and has nothing to report for a long time.
    Quiet,
    Asking(AskId),
    /// It waits for the result of a call, for however long that takes.
    Calling(ToolCallId),
    /// It looks idle for a moment, and goes on.
    BrieflyIdle,
    /// Its run is over, but it has only said that it looks idle.
    Idle,
}

/// What one step of an agent needs, and what comes of it.
pub struct AgentContext<'a> {
    random: &'a mut Random,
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

impl<'a> AgentContext<'a> {
    pub fn new(random: &'a mut Random, now: Time, abilities: Abilities, sabotage: Option<Sabotage>) -> Self {
        Self {
            random,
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
impl SimulatedAgent {
    pub fn is_alive(&self) -> bool {
        self.process.state != AgentState::Gone
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.process.state, AgentState::Asking(_))
    }

    pub fn is_quiet_on_purpose(&self) -> bool {
        matches!(self.process.state, AgentState::Quiet | AgentState::Calling(_))
    }

    pub fn is_briefly_idle(&self) -> bool {
        self.process.state == AgentState::BrieflyIdle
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
            AgentState::Gone => false,
            AgentState::BetweenRuns | AgentState::Idle => !self.process.pending.is_empty() || self.has_active_goal(),
            AgentState::Starting(_)
            | AgentState::Running
            | AgentState::Quiet
            | AgentState::Asking(_)
            | AgentState::Calling(_)
            | AgentState::BrieflyIdle => true,
        }
    }

    /// The requests of the open run, if the run is healthy and the bot must know of it.
    ///
    /// `heard_since` is when its reports began to reach the bot, if they do.
    pub fn healthy_run(&self, now: Time, heard_since: Option<Time>) -> Option<Vec<Ts>> {
        let run = self.history.last()?;
        let was_heard = heard_since.is_some_and(|since| now.since(run.began.max(since)) > HEARD_WITHIN);
        let is_known = !run.prompts.is_empty() || was_heard;
        if self.has_open_run() && is_known && !self.has_frozen() && !self.has_retried_too_long(now) {
            Some(run.prompts.iter().map(origin).collect())
        } else {
            None
        }
    }

    fn has_open_run(&self) -> bool {
        matches!(
            self.process.state,
            AgentState::Running
                | AgentState::Quiet
                | AgentState::Asking(_)
                | AgentState::Calling(_)
                | AgentState::BrieflyIdle
        )
    }

    fn has_active_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active)
    }
}

/// What the agent does by itself.
impl SimulatedAgent {
    pub fn start(&mut self, start: AgentStart, context: &mut AgentContext) {
        context.emit(Event::Stage("resuming the session".into()));
        if start.session.is_some() && context.random.fault_occurs(3) {
            context.exit = Some(AgentExit::SessionLost);
        }
        let is_frozen = context.random.fault_occurs(3);
        self.process =
            SimulatedProcess { state: AgentState::Starting(Box::new(start)), is_frozen, ..SimulatedProcess::default() };
    }

    pub fn kill(&mut self) {
        self.process.state = AgentState::Gone;
    }

    /// Nothing if it waits for an instruction.
    pub fn pause_before_next_step(&self, context: &mut AgentContext) -> Option<Duration> {
        let usual = context.random.millis_below(&[20, 1_000, LONGEST_STEP.as_millis() as u64]);
        let is_woken_by_task = !self.process.tasks.is_empty() && context.random.one_in(4);
        match self.process.state {
            _ if self.process.is_frozen => None,
            AgentState::Quiet if context.random.one_in(30) => Some(context.random.millis(0..2_400_000)),
            AgentState::Quiet => Some(context.random.millis(0..200_000)),
            AgentState::BrieflyIdle => Some(context.random.millis(0..1000)),
            AgentState::Asking(_) if !context.random.one_in(4) => None,
            AgentState::Calling(_) => None,
            AgentState::BetweenRuns if is_woken_by_task => Some(usual),
            _ if self.is_at_work() => Some(usual),
            _ => None,
        }
    }

    pub fn work(&mut self, context: &mut AgentContext) {
        if self.process.is_frozen {
            return;
        }
        self.process.has_retried_too_long = self.has_retried_too_long(context.now);
        match self.process.state.clone() {
            AgentState::Gone | AgentState::Idle | AgentState::Calling(_) => {}
            AgentState::Starting(start) => self.open_session(&start, context),
            AgentState::BetweenRuns if self.is_at_work() => self.begin_run(context),
            AgentState::BetweenRuns => self.finish_task(context),
            AgentState::Asking(id) => {
                self.process.state = AgentState::Running;
                context.emit(Event::AskClosed(id));
            }
            AgentState::BrieflyIdle => {
                self.process.state = AgentState::Running;
                context.emit(Event::Busy);
            }
            AgentState::Running | AgentState::Quiet => {
                self.process.state = AgentState::Running;
                if self.process.pending.is_empty() || context.random.one_in(2) {
                    self.go_on(context);
                } else {
                    self.take_prompt(context);
                }
            }
        }
        if context.random.fault_occurs(4) {
            context.exit = Some(AgentExit::Failed("was killed".into()));
        }
    }

    fn open_session(&mut self, start: &AgentStart, context: &mut AgentContext) {
        self.process.state = AgentState::BetweenRuns;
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
        let inquired = if context.abilities.history { &start.prompts_in_doubt[..] } else { &[] };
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
    fn finish_task(&mut self, context: &mut AgentContext) {
        if self.process.tasks.pop().is_some() {
            context.emit(Event::Tasks(self.process.tasks.clone()));
            if context.random.one_in(2) {
                self.begin_run(context);
            }
        }
    }

    fn begin_run(&mut self, context: &mut AgentContext) {
        let id = RunId::from(context.random.name());
        let began = context.now;
        self.history.push(SimulatedRun {
            id: id.clone(),
            began,
            prompts: Vec::new(),
            is_unattended: false,
            passages: Vec::new(),
            end: RunEnd::Interrupted,
        });
        self.process.state = AgentState::Running;
        self.process.retrying_since = None;
        context.emit(Event::RunStarted(id));
        if !self.process.pending.is_empty() {
            self.take_prompt(context);
        }
    }

    fn take_prompt(&mut self, context: &mut AgentContext) {
        let prompt = self.process.pending.remove(0);
        self.run().prompts.push(prompt.id.clone());
        self.run().is_unattended |= prompt.text.contains(MARKER);
        let denies_it = context.sabotage == Some(Sabotage::DenyPrompts);
        context.emit(if denies_it { Event::Dropped(prompt.id.clone()) } else { Event::Received(prompt.id.clone()) });
        context.taken = Some(prompt);
    }

    fn run(&mut self) -> &mut SimulatedRun {
        self.history.last_mut().expect("a run has begun")
    }

    /// One step of an open run.
    fn go_on(&mut self, context: &mut AgentContext) {
        let name = context.random.name();
        let question = || vec![Question { text: "Which?".into(), options: vec!["This".into()] }];
        match context.random.below(70) {
            0..=3 => self.make_progress(Event::Step(format!("step {name}")), context),
            4 => self.make_progress(Event::Progress, context),
            5 => self.make_progress(Event::InterimMessage(format!("Note {name}")), context),
            6 | 7 => {
                let passage = Passage { text: format!("Finding {name}"), finished: context.random.one_in(2) };
                self.run().passages.push(passage.clone());
                self.make_progress(Event::Passage(passage), context);
            }
            8 | 9 => {
                self.process.retrying_since.get_or_insert(context.now);
                context.emit(Event::Retrying("overloaded".into()));
            }
            10 => context.emit(Event::Picture(format!("/pictures/{name}.png").into())),
            11 => context.emit(Event::AskedWithoutBlocking(question())),
            12 | 39 | 40 => context.emit(Event::Warning(format!("Warning {name}"))),
            13 | 33..=38 => context.emit(Event::Usage(UsageReport::of_input(900))),
            14 => self.ask(AskSubject::Questions(question()), context),
            15..=17 => self.ask(AskSubject::Command(format!("make {}", context.random.below(2))), context),
            18..=22 => {
                let kind = context.random.pick(&[TaskKind::Command, TaskKind::Helper]);
                self.process.tasks.push(Task { id: name.into(), kind, title: "sleep".into() });
                context.emit(Event::Tasks(self.process.tasks.clone()));
            }
            23 | 24 => {
                self.process.state = AgentState::Quiet;
                if context.sabotage == Some(Sabotage::IdleWhenQuiet) {
                    context.emit(Event::Idle(RunEnd::Silent));
                }
            }
            25 => {
                self.process.state = AgentState::BrieflyIdle;
                context.emit(Event::Idle(RunEnd::Silent));
            }
            26 => {
                let item = ChecklistItem { text: format!("Item {name}"), status: ItemStatus::UnderWay };
                self.make_progress(Event::Checklist(vec![item]), context);
            }
            27 | 28 => {
                let step = FinishedStep { kind: StepKind::Command, title: name, outcome: StepOutcome::Exited(0) };
                context.emit(Event::StepFinished(step));
            }
            29 => context.emit(Event::PlanProposed(format!("Plan {name}"))),
            30 => self.ask(AskSubject::Plan(format!("Plan {name}")), context),
            31 | 32 => {
                let call = context.random.pick(&[
                    SlackToolCall::Read(ReadTarget::Thread(None)),
                    SlackToolCall::Read(ReadTarget::Channel(None)),
                    SlackToolCall::PostNote(format!("Note {name}")),
                    SlackToolCall::SendFile(format!("{name}.txt")),
                ]);
                self.process.state = AgentState::Calling(name.as_str().into());
                context.emit(Event::ToolCalled(name.into(), call));
            }
            _ => self.conclude(context),
        }
    }

    fn make_progress(&mut self, event: Event, context: &mut AgentContext) {
        self.process.retrying_since = None;
        context.emit(event);
    }

    fn ask(&mut self, subject: AskSubject, context: &mut AgentContext) {
        let id = AskId::from(context.random.name());
        self.process.state = AgentState::Asking(id.clone());
        let class = matches!(subject, AskSubject::Command(_)).then(|| AskClass::CommandPrefix("make".into()));
        context.emit(Event::Asked(Ask { class, ..Ask::new(id, subject) }));
    }

    /// Ends the run, in words that name its requests.
    fn conclude(&mut self, context: &mut AgentContext) {
        let requests = String::from_iter(self.run().prompts.iter().map(|id| signature(origin(id))));
        let end = match context.random.below(24) {
            0 | 1 => RunEnd::Failed(format!("The stream was cut. {requests}")),
            2 => RunEnd::Overflowed(format!("The context is full. {requests}")),
            3 | 4 => RunEnd::Silent,
            5 => RunEnd::Interrupted,
            // This takes two messages.
            6 => RunEnd::Answered(format!("{}Done. {requests}", format!("{}\n\n", "word ".repeat(1400)).repeat(2))),
            7 => RunEnd::Answered(format!("Done. {requests}\n[[file: {}.txt]]", context.random.name())),
            8..=14 if self.run().is_unattended => RunEnd::Answered(format!("Done. {requests}\n{MARKER}")),
            _ => RunEnd::Answered(format!("Done. {requests}")),
        };
        if end == RunEnd::Silent {
            context.left_unanswered = self.run().prompts.iter().map(origin).collect();
        }
        if !self.is_asked_for_more() && context.random.one_in(8) {
            self.process.state = AgentState::Idle;
            self.run().end = end.clone();
            return context.emit(Event::Idle(end));
        }
        let went_well = matches!(end, RunEnd::Answered(_) | RunEnd::Silent);
        if went_well && context.random.one_in(3) {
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

    fn end_run(&mut self, end: RunEnd, context: &mut AgentContext) {
        self.process.state = AgentState::BetweenRuns;
        self.process.has_retried_too_long = self.has_retried_too_long(context.now);
        self.process.retrying_since = None;
        self.run().end = end.clone();
        context.emit(Event::RunEnded(self.run().id.clone(), end));
    }

    /// Gives an active goal this status, and says so.
    fn change_goal(&mut self, status: GoalStatus, context: &mut AgentContext) {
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
impl SimulatedAgent {
    pub fn on_instruction(&mut self, instruction: Instruction, context: &mut AgentContext) {
        if self.process.is_frozen {
            return;
        }
        if self.process.state == AgentState::Idle {
            // Runs never overlap, so the last one ends outright before anything else can happen.
            let end = self.run().end.clone();
            self.end_run(end, context);
        }
        match instruction {
            Instruction::Prompt(prompt) => match context.random.below(30) {
                0 => context.emit(Event::Dropped(prompt.id)),
                1 => {
                    let cause = format!("It is too long. {}", signature(origin(&prompt.id)));
                    context.emit(Event::Refused(prompt.id, cause));
                }
                _ => self.process.pending.push(prompt),
            },
            Instruction::Reply(id, _) if self.process.state == AgentState::Asking(id.clone()) => {
                self.process.state = AgentState::Running;
            }
            Instruction::ToolResult(id, _) if self.process.state == AgentState::Calling(id.clone()) => {
                self.process.state = AgentState::Running;
            }
            Instruction::Reply(..) | Instruction::ToolResult(..) => {}
            Instruction::ListCatalog => {
                context.emit(Event::Catalog(Catalog { efforts: vec!["high".into()], ..Catalog::default() }));
            }
            Instruction::Goal(command) => self.command_goal(command, context),
            Instruction::Stop(order) => self.stop(&order, context),
            Instruction::ShowScreen => context.emit(Event::Screen("$ make".into())),
        }
    }

    fn command_goal(&mut self, command: GoalCommand, context: &mut AgentContext) {
        if context.random.one_in(30) {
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

    fn stop(&mut self, order: &StopOrder, context: &mut AgentContext) {
        let ends_run = matches!(order.scope, StopScope::Run { .. });
        if context.random.one_in(8) {
            self.process.is_frozen = ends_run;
            return;
        }
        let mut report = StopReport::default();
        if context.random.one_in(12) {
            report.remains = context.random.pick(&[RemainingTasks::StillRunning, RemainingTasks::Unknown]);
        } else {
            let before = self.process.tasks.len();
            self.process.tasks.retain(|task| match &order.scope {
                StopScope::Run { spare } => spare.contains(&task.id),
                StopScope::Tasks(tasks) => !tasks.contains(&task.id),
            });
            report.commands = (before - self.process.tasks.len()) as u32;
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
        context.emit(Event::StopDone(order.id, report));
    }

    fn pause_goal(&mut self, context: &mut AgentContext) -> PauseOutcome {
        if !self.has_active_goal() {
            PauseOutcome::NoActiveGoal
        } else if context.random.one_in(8) {
            context.random.pick(&[PauseOutcome::Unknown, PauseOutcome::Failed("it is busy".into())])
        } else {
            self.set_active_goal(GoalStatus::Paused);
            PauseOutcome::Paused
        }
    }
}

//! An agent that keeps to the harness's contract, and takes every liberty that it allows.

use std::time::Duration;

use fastrand::Rng;

use super::rules::Rule;
use super::world::{Happening, World};
use crate::conversation::agent::{
    Ask, Event, Exit, Fate, Goal, GoalCommand, GoalStatus, Instruction, PauseOutcome, Prompt, Question, Reach, RunEnd,
    Subject, Sweep, Task, TaskKind,
};
use crate::conversation::{Input, PromptId, Report, RunId, Serial, Start, ThreadId, Time};

#[derive(Default)]
pub struct Agent {
    /// Each run, with the prompts that it took and its end.
    history: Vec<(RunId, Vec<Prompt>, RunEnd)>,
    goal: Option<Goal>,
    pub process: Option<Process>,
    /// Each direction is a pipe, which keeps its order.
    pipes: [Time; 2],
}

#[derive(Default)]
pub struct Process {
    generation: Serial,
    starting: Option<Start>,
    running: bool,
    pending: Vec<Prompt>,
    tasks: Vec<Task>,
    asking: bool,
    frozen: bool,
    scheduled: bool,
}

impl Agent {
    pub fn kill(&mut self) {
        self.process = None;
    }

    fn set_goal(&mut self, status: GoalStatus) -> bool {
        self.goal.as_mut().filter(|goal| goal.status == GoalStatus::Active).map(|goal| goal.status = status).is_some()
    }

    fn has_work(&self) -> bool {
        let has_goal = self.goal.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active);
        let wants = |it: &Process| it.starting.is_some() || it.running || !it.pending.is_empty() || has_goal;
        self.process.as_ref().is_some_and(|it| !it.frozen && !it.asking && wants(it))
    }

    fn open(&mut self, start: &Start, events: &mut Vec<Event>) {
        if start.session.is_none() {
            (self.history, self.goal) = (Vec::new(), None);
        }
        if self.set_goal(GoalStatus::Paused) {
            events.push(Event::GoalChanged(self.goal.clone()));
        }
        let fate = |id: &PromptId| {
            let run = self.history.iter().find(|(_, prompts, _)| prompts.iter().any(|prompt| prompt.id == *id));
            (id.clone(), run.map_or(Fate::NeverReceived, |(run, _, end)| Fate::Ran(run.clone(), end.clone())))
        };
        events.extend([
            Event::Session("session".into()),
            Event::Ready { fates: start.inquire.iter().map(fate).collect() },
        ]);
    }

    /// Gives the prompt that it took, if it took one.
    fn work(&mut self, rng: &mut Rng, events: &mut Vec<Event>) -> Option<Prompt> {
        let process = self.process.as_mut()?;
        if let Some(start) = process.starting.take() {
            self.open(&start, events);
            return None;
        }
        let began = !std::mem::replace(&mut process.running, true);
        if began {
            let run = RunId::from(rng.u64(..).to_string());
            self.history.push((run.clone(), Vec::new(), RunEnd::Interrupted));
            events.push(Event::RunStarted(run));
        }
        if !process.pending.is_empty() && (began || rng.bool()) {
            let prompt = process.pending.remove(0);
            self.history.last_mut()?.1.push(prompt.clone());
            events.push(Event::Received(prompt.id.clone()));
            return Some(prompt);
        }
        match rng.u8(..20) {
            0..=2 => events.push(Event::Step(format!("step {}", rng.u8(..)))),
            3 => events.push(Event::Retrying("overloaded".into())),
            4 => events.push(Event::Wondered(vec![Question { text: "Which?".into(), options: vec!["This".into()] }])),
            5 | 6 => {
                process.asking = true;
                let (id, subject) = (rng.u64(..).to_string().into(), Subject::Command(format!("make {}", rng.u8(..2))));
                events.push(Event::Asked(Ask { id, helper: None, reason: None, subject, files: Vec::new() }));
            }
            7..=9 => {
                process.tasks.push(Task {
                    id: rng.u64(..).to_string().into(),
                    kind: TaskKind::Command,
                    title: "sleep".into(),
                });
                events.push(Event::Tasks(process.tasks.clone()));
            }
            10 => self.end_run(RunEnd::Failed("stream cut".into()), events),
            11 => self.end_run(RunEnd::Silent, events),
            _ => self.answer(rng, events),
        }
        None
    }

    fn answer(&mut self, rng: &mut Rng, events: &mut Vec<Event>) {
        let Some((_, prompts, _)) = self.history.last() else { return };
        let answer = format!("Done: {}", Vec::from_iter(prompts.iter().map(|prompt| prompt.text.as_str())).join(" "));
        if rng.u8(..3) == 0 && self.set_goal(GoalStatus::Complete) {
            events.push(Event::GoalChanged(self.goal.clone()));
        }
        self.end_run(RunEnd::Answered(answer), events);
    }

    fn end_run(&mut self, end: RunEnd, events: &mut Vec<Event>) {
        let (Some(process), Some((run, _, ended))) = (&mut self.process, self.history.last_mut()) else { return };
        if std::mem::take(&mut process.running) {
            *ended = end.clone();
            events.push(Event::RunEnded(run.clone(), end.clone()));
            if matches!(end, RunEnd::Failed(_)) && self.set_goal(GoalStatus::Blocked) {
                events.push(Event::GoalChanged(self.goal.clone()));
            }
        }
    }

    fn obey(&mut self, instruction: Instruction, rng: &mut Rng, events: &mut Vec<Event>) {
        let Some(process) = self.process.as_mut().filter(|process| !process.frozen) else { return };
        match instruction {
            Instruction::Prompt(prompt) => match rng.u8(..30) {
                0 => events.push(Event::Dropped(prompt.id)),
                1 => events.push(Event::Refused(prompt.id, "too long".into())),
                _ => process.pending.push(prompt),
            },
            Instruction::Reply(..) => process.asking = false,
            Instruction::Goal(command) => {
                match command {
                    GoalCommand::Set { objective, token_budget } => {
                        self.goal = Some(Goal { objective, status: GoalStatus::Active, tokens_used: 0, token_budget });
                    }
                    GoalCommand::Resume => self.goal.iter_mut().for_each(|goal| goal.status = GoalStatus::Active),
                    GoalCommand::Pause => _ = self.set_goal(GoalStatus::Paused),
                    GoalCommand::Clear => self.goal = None,
                    GoalCommand::Read => {}
                }
                events.push(Event::GoalAnswer(Ok(self.goal.clone())));
            }
            Instruction::Stop(order) if rng.u8(..8) == 0 => process.frozen = matches!(order.reach, Reach::Run { .. }),
            Instruction::Stop(order) => {
                let before = process.tasks.len();
                match &order.reach {
                    Reach::Run { spare } => process.tasks.retain(|task| spare.contains(&task.id)),
                    Reach::Tasks(tasks) => process.tasks.retain(|task| !tasks.contains(&task.id)),
                }
                let sweep = Sweep { commands: (before - process.tasks.len()) as u32, ..Sweep::default() };
                events.push(Event::Tasks(process.tasks.clone()));
                if let Reach::Run { .. } = order.reach {
                    process.asking = false;
                    events.extend(process.pending.drain(..).map(|prompt| Event::Dropped(prompt.id)));
                    let paused = self.set_goal(GoalStatus::Paused);
                    events.push(Event::GoalPause(if paused {
                        PauseOutcome::Paused
                    } else {
                        PauseOutcome::NoActiveGoal
                    }));
                    self.end_run(RunEnd::Interrupted, events);
                }
                events.push(Event::Swept(order.id, sweep));
            }
            Instruction::ShowScreen => {}
        }
    }
}

impl World {
    pub fn start_agent(&mut self, thread: &ThreadId, start: Start) {
        if self.agents.values().filter(|agent| agent.process.is_some()).count() >= self.limits.agents {
            self.witness.broke(Rule::WithinLimits, format!("{thread} starts one agent too many"));
        }
        let (generation, frozen, lost) =
            (start.generation, self.strikes(3), start.session.is_some() && self.strikes(3));
        self.agent(thread).process = Some(Process { generation, starting: Some(start), frozen, ..Process::default() });
        self.report(thread, generation, vec![Report::Launched]);
        if lost {
            self.exit(thread, Exit::SessionLost);
        }
    }

    pub fn end_agent(&mut self, thread: &ThreadId) {
        self.exit(thread, Exit::Ended);
    }

    fn exit(&mut self, thread: &ThreadId, exit: Exit) {
        if let Some(process) = self.agent(thread).process.take() {
            self.report(thread, process.generation, vec![Report::Gone(exit, Ok(()))]);
        }
    }

    pub fn send_to_agent(&mut self, thread: &ThreadId, instruction: Instruction) {
        self.witness.instructed(thread, &instruction, &self.database);
        if let Some(generation) = self.agent(thread).process.as_ref().map(|process| process.generation) {
            let at = self.through_pipe(thread, 0);
            self.at(at, Happening::Instruct(thread.clone(), generation, instruction));
        }
    }

    pub fn instruct_agent(&mut self, thread: &ThreadId, generation: Serial, instruction: Instruction) {
        self.drive(thread, generation, |agent, rng, events| agent.obey(instruction, rng, events));
    }

    pub fn agent_works(&mut self, thread: &ThreadId, generation: Serial) {
        let (mut taken, dies) = (None, self.strikes(4));
        let alive = self.drive(thread, generation, |agent, rng, events| {
            agent.process.iter_mut().for_each(|process| process.scheduled = false);
            taken = agent.has_work().then(|| agent.work(rng, events)).flatten();
        });
        if let Some(prompt) = taken {
            self.witness.received(&prompt);
        }
        if alive && dies {
            self.exit(thread, Exit::Failed("was killed".into()));
        }
    }

    /// Says whether that process is still there.
    fn drive(
        &mut self,
        thread: &ThreadId,
        generation: Serial,
        step: impl FnOnce(&mut Agent, &mut Rng, &mut Vec<Event>),
    ) -> bool {
        let agent = self.agents.get_mut(thread).unwrap();
        let (alive, mut events) = (agent.process.as_ref().is_some_and(|it| it.generation == generation), Vec::new());
        if alive {
            step(agent, &mut self.rng, &mut events);
            self.report(thread, generation, events.into_iter().map(Report::Event).collect());
        }
        alive
    }

    fn report(&mut self, thread: &ThreadId, generation: Serial, reports: Vec<Report>) {
        for report in reports {
            let at = self.through_pipe(thread, 1);
            self.at(at, Happening::Input(self.runs, thread.clone(), Input::Agent(generation, report)));
        }
        let agent = self.agent(thread);
        if agent.has_work() && agent.process.as_mut().is_some_and(|it| !std::mem::replace(&mut it.scheduled, true)) {
            let pause = [0..20, 0..1_000, 0..12_000][self.rng.usize(..3)].clone();
            self.after(pause, Happening::AgentWorks(thread.clone(), generation));
        }
    }

    fn through_pipe(&mut self, thread: &ThreadId, pipe: usize) -> Time {
        let longest = if self.rng.u8(..8) == 0 { 400 } else { 5 };
        let at = self.now + Duration::from_millis(self.rng.u64(..longest));
        let last = &mut self.agent(thread).pipes[pipe];
        *last = at.max(*last);
        *last
    }

    fn agent(&mut self, thread: &ThreadId) -> &mut Agent {
        self.agents.get_mut(thread).unwrap()
    }
}

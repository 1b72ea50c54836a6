//! Conversations with the core, on virtual time. Each test is named after the behaviour or the race that it pins.

mod budgets;
mod cards;
mod clocks;
mod config_changes;
mod context;
mod continuing;
mod controls;
mod files;
mod follow_ups;
mod goals;
mod hosts;
mod intake;
mod passages;
mod plans;
mod pull_requests;
mod recovery;
mod rules;
mod schedules;
mod stop;
mod tasks;
mod tools;
mod turns;
mod work;

use std::collections::BTreeMap;
use std::time::Duration;

use super::agent::*;
use super::notice::*;
use super::pool::{SlotDemand, SlotUpdate};
use super::repo::{Checkout, RepoJob, RepoOutcome};
use super::schedule::Timetable;
use super::spending::{Accounts, Charge};
use super::*;
use crate::config::{Access, AfterRestart, ChannelConfig, Folder, FollowUps, Limits, Permissions, SpendingConfig};

const START: Time = Time(1_800_000_000_000);
const ANA: &str = "ana";
const BEN: &str = "ben";
const CHANNEL: &str = "C1";

/// One thread. Slots are granted, processes launched, clones fetched and prompts composed at once; the test plays the agent.
struct Thread {
    core: Conversation,
    channel: ChannelConfig,
    configured: ConfigSummary,
    limits: Limits,
    spending: SpendingConfig,
    accounts: Accounts,
    charges: Vec<Charge>,
    timetable: Timetable,
    abilities: Abilities,
    gate: Gate,
    clocks: Clocks,
    now: Time,
    wake: Option<Time>,
    /// What Slack shows, in order.
    posts: Vec<(PostId, Notice)>,
    reactions: Vec<(Ts, StatusReaction)>,
    states: BTreeMap<Ts, MessageState>,
    hint: Option<Hint>,
    /// The commands that the test has not looked at yet.
    commands: Vec<RuntimeCommand>,
    start: Option<AgentStart>,
    /// How a clone stands before each turn.
    checkout: Option<Checkout>,
    /// Whether slots, fetches and compositions are left to the test.
    is_manual: bool,
    runs: u32,
}

impl Thread {
    fn new() -> Self {
        let agents = vec!["main".to_owned(), "other".to_owned()];
        let setup = |name: &String| (name.clone(), AgentSetup { program: name.clone(), ..AgentSetup::default() });
        let configured = ConfigSummary { agents: agents.iter().map(setup).collect(), ..ConfigSummary::default() };
        Self {
            core: Conversation::new(
                ClockOffset::default().to_slack(START + Duration::from_millis(1)),
                SavedState::default(),
            ),
            channel: ChannelConfig {
                access: Access::default(),
                agent: "main".to_owned(),
                agents,
                folder: Folder::Scratch,
                follow_ups: FollowUps::Steer,
                after_restart: AfterRestart::Ask,
                model: None,
                instructions: None,
                trust_repo: false,
                repos: Vec::new(),
            },
            configured,
            limits: Limits::default(),
            spending: SpendingConfig::default(),
            accounts: Accounts::default(),
            charges: Vec::new(),
            timetable: Timetable::default(),
            abilities: Abilities {
                steer: true,
                history: true,
                goals: true,
                prose: true,
                choose_model: true,
                effort: true,
                skills: true,
                compact: true,
                plans: true,
                steps: true,
                settle: Duration::from_secs(2),
                ..Abilities::default()
            },
            gate: Gate::Open,
            clocks: Clocks::default(),
            now: START,
            wake: None,
            posts: Vec::new(),
            reactions: Vec::new(),
            states: BTreeMap::new(),
            hint: None,
            commands: Vec::new(),
            start: None,
            checkout: None,
            is_manual: false,
            runs: 0,
        }
    }

    /// A thread with a turn running for one message and its placeholder up, and that message.
    fn working() -> (Self, Ts) {
        let mut thread = Self::new();
        let first = thread.say("first");
        thread.ready();
        thread.take_prompt();
        thread.wait(3);
        (thread, first)
    }

    /// Lets the agent do anything without asking.
    fn unrestricted(mut self) -> Self {
        self.configured.permissions.insert("main".into(), Permissions::Full);
        self
    }

    /// Gives the core an input, and carries out its effects.
    fn feed(&mut self, input: Input) {
        let abilities = self.channel.agents.iter().map(|name| (name.clone(), self.abilities)).collect();
        let policy = Policy {
            channel_id: &CHANNEL.into(),
            channel: &self.channel,
            spending: &self.spending,
            accounts: &self.accounts,
            timetable: &self.timetable,
            limits: &self.limits,
            abilities: &abilities,
            configured: &self.configured,
            session_status: false,
            thread_link: Some("https://slack.example/thread".into()),
            gate: self.gate,
            clocks: self.clocks,
        };
        let effects = self.core.handle(input, &policy, self.now);
        self.wake = effects.wake;
        self.hint = effects.hint.or(self.hint.take());
        effects.writes.into_iter().for_each(|write| self.write(write));
        for record in effects.records {
            self.accounts.book(&CHANNEL.into(), &record);
            match record {
                HistoryRecord::Charged { charge, .. } => self.charges.push(charge),
                HistoryRecord::ScheduleMade(schedule) => self.timetable.put(*schedule),
                HistoryRecord::Message { ts, state, .. } => _ = self.states.entry(ts).or_insert(state),
                HistoryRecord::MessageMoved { ts, state } => _ = self.states.insert(ts, state),
                _ => {}
            }
        }
        for command in effects.commands {
            match command {
                RuntimeCommand::Compose(draft) if !self.is_manual => self.compose(&draft),
                RuntimeCommand::Repo(id, job) if !self.is_manual && matches!(*job, RepoJob::PrepareTurn { .. }) => {
                    self.feed(Input::Repo(id, Box::new(RepoOutcome::Prepared(self.checkout.clone(), None))));
                }
                RuntimeCommand::Start(start) => {
                    self.start = Some(start);
                    self.report(AgentReport::Launched);
                }
                command => self.commands.push(command),
            }
        }
        if !self.is_manual
            && let SlotDemand::Wants(generation, _) = self.core.demand()
        {
            self.feed(Input::Slot(SlotUpdate::Granted(generation)));
        }
    }

    fn write(&mut self, write: Write) {
        match write {
            Write::Show { post, notice } => match self.posts.iter_mut().find(|(id, _)| *id == post) {
                Some((_, shown)) => *shown = notice,
                None => self.posts.push((post, notice)),
            },
            Write::Remove(post) => self.posts.retain(|(id, _)| *id != post),
            Write::AddReaction { message: ts, reaction } => self.reactions.push((ts, reaction)),
            Write::RemoveReaction { message: ts, reaction } => self.reactions.retain(|it| *it != (ts, reaction)),
            Write::Upload { .. } | Write::Status(_) => {}
        }
    }

    fn compose(&mut self, draft: &prompt::PromptDraft) {
        let lookups = prompt::Lookups::default();
        let (text, mode) = (draft.text(&lookups), draft.mode(&lookups));
        self.feed(Input::Composed(Prompt { id: draft.id.clone(), text, images: Vec::new(), mode }, Vec::new()));
    }

    fn wait(&mut self, seconds: u64) {
        let until = self.now + Duration::from_secs(seconds);
        while let Some(at) = self.wake.filter(|at| *at <= until) {
            self.now = at;
            self.feed(Input::Tick);
        }
        self.now = until;
    }

    /// Lets a moment pass, and gives Slack's timestamp for it.
    fn next_ts(&mut self) -> Ts {
        self.now = self.now + Duration::from_millis(1);
        self.clocks.offset.to_slack(self.now)
    }

    /// A message that is written now, and delivered when the test says.
    fn write_message(&mut self, user: &str, audience: Audience, text: &str) -> Message {
        let ts = self.next_ts();
        Message {
            ts,
            revised: ts,
            client_id: None,
            author: Author::Person(user.into()),
            allowed: true,
            by_approver: true,
            zone: Some("Europe/Berlin".parse().unwrap()),
            audience,
            direct: false,
            through_tool: false,
            lacking: None,
            body: Body { text: text.into(), ..Body::default() },
        }
    }

    fn say_as(&mut self, user: &str, audience: Audience, text: &str) -> Ts {
        let message = self.write_message(user, audience, text);
        self.feed(Input::Message(message.clone()));
        message.ts
    }

    fn say(&mut self, text: &str) -> Ts {
        self.say_as(ANA, Audience::Bot, text)
    }

    fn stop(&mut self, target: StopTarget) {
        let at = self.next_ts();
        self.feed(Input::Stop(Stop::new(StopSource::Button, &BEN.into(), at, Some(at), target)));
    }

    fn press_stop(&mut self, turn: TurnId) {
        let at = self.next_ts();
        self.stop(StopTarget::Turn { turn, at: Some(at) });
    }

    fn click(&mut self, post: PostId, choice: Choice) {
        let at = self.next_ts();
        self.feed(Input::Click(Click { by: BEN.into(), at, post, choice }));
    }

    fn report(&mut self, report: AgentReport) {
        self.feed(Input::Agent(self.start.as_ref().expect("no agent has started").generation, report));
    }

    fn agent_event(&mut self, event: Event) {
        self.report(AgentReport::Event(event));
    }

    fn ready(&mut self) {
        self.ready_with(Vec::new());
    }

    fn ready_with(&mut self, fates: Vec<(PromptId, PromptFate)>) {
        self.agent_event(Event::Session("session".into()));
        self.agent_event(Event::Ready { fates });
    }

    fn process_gone(&mut self, exit: AgentExit) {
        self.report(AgentReport::Gone(exit, Ok(())));
    }

    #[track_caller]
    fn next_command(&mut self) -> RuntimeCommand {
        assert!(!self.commands.is_empty(), "nothing was sent; the thread shows {:#?}", self.posts);
        self.commands.remove(0)
    }

    #[track_caller]
    fn instruction(&mut self) -> Instruction {
        match self.next_command() {
            RuntimeCommand::Instruct(_, instruction) => instruction,
            other => panic!("{other:?} is no instruction"),
        }
    }

    /// Takes the commands that the test has not looked at yet, which must all be instructions.
    #[track_caller]
    fn instructions(&mut self) -> Vec<Instruction> {
        (0..self.commands.len()).map(|_| self.instruction()).collect()
    }

    #[track_caller]
    fn prompt(&mut self) -> Prompt {
        match self.instruction() {
            Instruction::Prompt(prompt) => prompt,
            other => panic!("{other:?} is no prompt"),
        }
    }

    #[track_caller]
    fn stop_order(&mut self) -> StopOrder {
        match self.instruction() {
            Instruction::Stop(order) => order,
            other => panic!("{other:?} is no Stop"),
        }
    }

    fn begin_run(&mut self) {
        self.runs += 1;
        self.agent_event(Event::RunStarted(self.runs.to_string().into()));
    }

    /// The agent begins a run with the prompt that it was sent.
    #[track_caller]
    fn take_prompt(&mut self) -> Prompt {
        let prompt = self.prompt();
        self.begin_run();
        self.agent_event(Event::Received(prompt.id.clone()));
        prompt
    }

    /// The agent asks, and this gives the thread's last post, which is the card if there is one.
    fn ask(&mut self, ask: Ask) -> PostId {
        self.agent_event(Event::Asked(ask));
        self.last_post().0
    }

    fn end_run(&mut self, end: RunEnd) {
        self.agent_event(Event::RunEnded(self.runs.to_string().into(), end));
    }

    fn answer(&mut self, text: &str) {
        self.end_run(RunEnd::Answered(text.into()));
    }

    /// The agent carries out the Stop that it was sent.
    #[track_caller]
    fn confirm_stop(&mut self) -> StopScope {
        let order = self.stop_order();
        if let StopScope::Run { .. } = order.scope {
            self.end_run(RunEnd::Interrupted);
        }
        self.agent_event(Event::StopDone(order.id, StopReport::default()));
        order.scope
    }

    /// Restarts the bot, with nothing but what was saved.
    fn crash(&mut self) {
        let saved = serde_json::from_str(&serde_json::to_string(self.core.saved()).unwrap()).unwrap();
        self.core = Conversation::new(self.core.root, saved);
        self.commands.clear();
        self.start = None;
        self.feed(Input::Restored(Outage::Restart));
    }

    fn turn(&self) -> TurnId {
        self.core.saved().turn_id().expect("no turn is running")
    }

    fn shown(&self) -> Vec<&Notice> {
        self.posts.iter().map(|(_, notice)| notice).collect()
    }

    #[track_caller]
    fn last_post(&self) -> (PostId, Notice) {
        self.posts.last().expect("the thread shows nothing").clone()
    }

    fn answers(&self) -> Vec<&str> {
        self.posts
            .iter()
            .filter_map(|(_, it)| if let Notice::Answer { text, .. } = it { Some(text.as_str()) } else { None })
            .collect()
    }

    fn progress(&self) -> Option<&TurnProgress> {
        self.posts.iter().find_map(|(_, it)| if let Notice::Placeholder(progress) = it { Some(progress) } else { None })
    }

    fn receipts(&self) -> Vec<&Receipt> {
        self.posts
            .iter()
            .filter_map(|(_, it)| if let Notice::Stopped(receipt) = it { Some(receipt) } else { None })
            .collect()
    }
}

/// A rule of Ben's.
pub fn rule(name: &str) -> Actor {
    Actor::Rule(Rule { name: name.into(), owner: BEN.into(), permissions: Permissions::Ask }.into())
}

fn failure(failure: TurnFailure) -> Notice {
    Notice::Offer { reason: OfferReason::Failure(failure), acceptance: None }
}

fn task(id: &str) -> Task {
    Task { id: id.into(), kind: TaskKind::Helper, title: id.into() }
}

fn goal(status: GoalStatus) -> Option<Goal> {
    Some(Goal { objective: "tidy up".into(), status, tokens_used: 0, token_budget: None })
}

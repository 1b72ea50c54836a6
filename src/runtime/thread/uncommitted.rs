//! "Commit, then act" for one thread: what its inputs have done that is not saved yet.

use std::collections::BTreeSet;

use crate::conversation::agent::Instruction;
use crate::conversation::notice::{CardOutcome, Hint, Notice};
use crate::conversation::prompt::PromptDraft;
use crate::conversation::{
    AgentReport, Conversation, HistoryRecord, Input, Message, MessageState, Policy, RuntimeCommand, SavedState, Stop,
    StopSource, ThreadId, Time, Ts, Write, shorten,
};
use crate::redact::Redactor;
use crate::runtime::threads::OnCommitFailure;
use crate::store::{self, Database, Durability, ThreadChange};

/// How much of a step's title is stored, in characters.
const MAX_STEP_TITLE: usize = 300;

/// A thread's conversation, with the effects of its inputs since the last commit.
#[derive(Clone, Debug)]
pub struct Uncommitted {
    pub thread: ThreadId,
    pub conversation: Conversation,
    /// When the conversation wants its next [`Input::Tick`].
    pub wake: Option<Time>,
    /// The state as the last commit saved it.
    committed: SavedState,
    records: Vec<HistoryRecord>,
    /// The writes that the next commit will hold, at most one for each subject.
    pub writes: Vec<Write>,
    /// The commands that wait for the next commit.
    commands: Vec<RuntimeCommand>,
}

/// What a commit has saved, and what may now be done.
pub struct Committed {
    pub records: Vec<HistoryRecord>,
    pub commands: Vec<RuntimeCommand>,
}

/// A person's input that has been applied, and can still be taken back.
pub struct Savepoint {
    /// A private word for the person, if the input is saved.
    pub hint: Option<Hint>,
    pub on_failure: OnCommitFailure,
    before: Box<Uncommitted>,
    /// The records that keep a later copy of the input from acting.
    refusal: Vec<HistoryRecord>,
}

impl Uncommitted {
    pub fn new(thread: ThreadId, saved: SavedState) -> Self {
        let conversation = Conversation::new(thread.root, saved.clone());
        Self { thread, conversation, wake: None, committed: saved, records: vec![], writes: vec![], commands: vec![] }
    }

    /// Whether the thread has had this message or this Stop before.
    pub fn is_repeat(&self, input: &Input, database: &Database) -> store::Result<bool> {
        match input {
            Input::Message(message) => self.has_seen(message, database),
            Input::Stop(stop) => self.has_receipt(stop, database),
            Input::AlertSkipped(alert, _) => database.has_alert(&self.thread.channel, alert.ts),
            // An earlier version of an alert may have been kept as context.
            Input::Rule(request) => {
                let state = database.message_state(&self.thread.channel, request.ts)?;
                Ok(state.is_some_and(|state| request.alert.is_none() || state != MessageState::Context))
            }
            _ => Ok(false),
        }
    }

    fn has_receipt(&self, stop: &Stop, database: &Database) -> store::Result<bool> {
        let is_its_record = |record: &HistoryRecord| match record {
            HistoryRecord::StopSaved { stop: other, .. } | HistoryRecord::StopRefused(other) => other.key == stop.key,
            _ => false,
        };
        Ok(self.records.iter().any(is_its_record) || database.has_receipt(&stop.key, &self.thread)?)
    }

    fn has_seen(&self, message: &Message, database: &Database) -> store::Result<bool> {
        let channel = &self.thread.channel;
        let is_its_record =
            |record: &HistoryRecord| matches!(record, HistoryRecord::Message { ts, .. } if *ts == message.ts);
        if self.records.iter().any(is_its_record) || database.thread_of_message(channel, message.ts)?.is_some() {
            return Ok(true);
        }
        match &message.client_id {
            Some(id) => database.has_duplicate_message(channel, message.ts, id),
            None => Ok(false),
        }
    }

    /// Applies something that has happened whether or not it can be saved.
    pub fn apply(&mut self, input: Input, policy: &Policy, now: Time) -> Option<Hint> {
        let may_stop_work = match &input {
            Input::AccessLost(losses) => !losses.is_empty(),
            input => matches!(input, Input::Deleted { .. }),
        };
        if may_stop_work {
            self.withhold_prompts(policy, now);
        }
        if let Input::Agent(_, AgentReport::Attached { .. }) = input {
            // These were meant for the last connection. The core is about to give again whatever is still wanted.
            self.commands.retain(|command| !matches!(command, RuntimeCommand::Instruct(..)));
        }
        let effects = self.conversation.handle(input, policy, now);
        self.wake = effects.wake;
        let has_stopped_for_budget = effects.records.iter().any(is_budget_stop);
        self.records.extend(effects.records);
        self.commands.extend(effects.commands);
        self.add_writes(effects.writes);
        // Any input can bring a budget's Stop, so this shows only afterwards.
        if has_stopped_for_budget {
            self.withhold_prompts(policy, now);
        }
        effects.hint
    }

    /// Adds writes to the next commit. Of those about one subject, only the last is kept.
    fn add_writes(&mut self, writes: Vec<Write>) {
        if writes.is_empty() {
            return;
        }
        let mut subjects = BTreeSet::new();
        self.writes.extend(writes);
        self.writes.reverse();
        self.writes.retain(|write| subjects.insert(write.subject()));
        self.writes.reverse();
    }

    /// Takes back the prompts that wait for a commit. The next one would release them, and it may hold the Stop that
    /// covers them.
    fn withhold_prompts(&mut self, policy: &Policy, now: Time) {
        let unsent =
            |command: &mut RuntimeCommand| matches!(command, RuntimeCommand::Instruct(_, Instruction::Prompt(_)));
        for command in Vec::from_iter(self.commands.extract_if(.., unsent)) {
            if let RuntimeCommand::Instruct(_, Instruction::Prompt(prompt)) = command {
                self.apply(Input::PromptWithheld(prompt.id), policy, now);
            }
        }
    }

    /// Applies something that counts only once it is saved.
    pub fn apply_with_savepoint(&mut self, input: Input, policy: &Policy, now: Time) -> Savepoint {
        let before = Box::new(self.clone());
        self.withhold_prompts(policy, now);
        let earlier_records = self.records.len();
        let mut on_failure = OnCommitFailure::of(&input);
        let refusal = refusal_records(&input);
        let hint = self.apply(input, policy, now);

        // Only the conversation can tell that a message is a typed Stop or a typed answer.
        let records = &self.records[earlier_records..];
        let is_handled = matches!(records.first(), Some(HistoryRecord::Message { state: MessageState::Handled, .. }));
        if is_handled && on_failure == OnCommitFailure::Redeliver {
            if records.iter().any(|record| matches!(record, HistoryRecord::StopSaved { .. })) {
                on_failure = OnCommitFailure::RefuseStop;
            } else if self.writes.iter().any(shows_an_answer) {
                on_failure = OnCommitFailure::RefuseAnswer;
            }
        }
        Savepoint { hint, on_failure, before, refusal }
    }

    /// Takes an input back, as if it had never come.
    pub fn roll_back(&mut self, savepoint: Savepoint) {
        *self = *savepoint.before;
    }

    /// Takes an input back. If its person is told that it was refused, no later copy of it may act.
    pub fn refuse(&mut self, savepoint: Savepoint) {
        *self = *savepoint.before;
        if savepoint.on_failure != OnCommitFailure::Redeliver {
            self.records.extend(savepoint.refusal);
        }
    }

    /// Takes the next prompt to compose. Composing only reads, so it need not wait for the commit.
    pub fn take_draft(&mut self) -> Option<PromptDraft> {
        let index = self.commands.iter().position(|command| matches!(command, RuntimeCommand::Compose(_)))?;
        if let RuntimeCommand::Compose(draft) = self.commands.remove(index) { Some(draft) } else { None }
    }

    /// Makes the steps fit to be stored. Each is redacted before it is cut, since half a secret is not recognised.
    pub fn redact_steps(&mut self, redactor: &Redactor) {
        for record in &mut self.records {
            if let HistoryRecord::StepFinished { step, .. } = record {
                step.title = redactor.text(&step.title).into_owned();
                shorten(&mut step.title, MAX_STEP_TITLE);
            }
        }
    }

    /// The records that the next commit will hold, oldest first.
    pub fn records(&self) -> &[HistoryRecord] {
        &self.records
    }

    pub fn is_saved(&self) -> bool {
        self.records.is_empty() && self.writes.is_empty() && *self.conversation.saved() == self.committed
    }

    /// Whether anyone waits for the next commit, to act on it or to be told that it is saved.
    pub fn is_awaited(&self) -> bool {
        let is_awaited = |record: &HistoryRecord| match record {
            HistoryRecord::Message { state, .. } => !matches!(state, MessageState::Context | MessageState::Refused),
            HistoryRecord::MessageMoved { state, .. } => *state != MessageState::Received,
            HistoryRecord::StepFinished { .. } | HistoryRecord::Charged { .. } => false,
            _ => true,
        };
        !self.commands.is_empty() || !self.writes.is_empty() || self.records.iter().any(is_awaited)
    }

    /// What the next commit has to save, if anything.
    pub fn change(&self, caught_up: Ts, at: Time) -> Option<Box<ThreadChange>> {
        if self.is_saved() {
            return None;
        }
        Some(Box::new(ThreadChange {
            thread: self.thread.clone(),
            before: self.committed.clone(),
            saved: self.conversation.saved().clone(),
            caught_up,
            records: self.records.clone(),
            writes: self.writes.clone(),
            at,
            durability: if self.is_awaited() { Durability::Synced } else { Durability::Relaxed },
        }))
    }

    /// Notes that everything is saved.
    pub fn mark_committed(&mut self) -> Committed {
        if !self.is_saved() {
            self.committed.clone_from(self.conversation.saved());
        }
        self.writes = Vec::new();
        Committed { records: std::mem::take(&mut self.records), commands: std::mem::take(&mut self.commands) }
    }

    /// Takes what may be done although nothing can be saved: attaching, detaching, and whatever ends work.
    /// Nothing may be done while a Stop is still to be saved.
    pub fn take_commands_that_need_no_commit(&mut self) -> Vec<RuntimeCommand> {
        // The bot's own Stops, as for lost access, are not taken back when their commit fails.
        if self.records.iter().any(|record| matches!(record, HistoryRecord::StopSaved { .. })) {
            return Vec::new();
        }
        let running = self.commands.iter().take_while(|command| !matches!(command, RuntimeCommand::Start(_))).count();
        let needs_no_commit = |command: &mut RuntimeCommand| match command {
            RuntimeCommand::Reattach(_)
            | RuntimeCommand::Detach
            | RuntimeCommand::End
            | RuntimeCommand::CheckBudgets => true,
            RuntimeCommand::Instruct(_, instruction) => matches!(instruction, Instruction::Stop(_)),
            RuntimeCommand::Start(_)
            | RuntimeCommand::Compose(_)
            | RuntimeCommand::Fetch(..)
            | RuntimeCommand::Read(_)
            | RuntimeCommand::Repo(..)
            | RuntimeCommand::Advise(..)
            | RuntimeCommand::LookUpZone(..)
            | RuntimeCommand::HandOff(..) => false,
        };
        self.commands.extract_if(..running, needs_no_commit).collect()
    }
}

/// What a repeated input brings that is new, which can only be an edit, a file or a quote.
pub fn new_part_of_repeat(input: Input) -> Option<Input> {
    match input {
        Input::Message(message) if message.revised > message.ts => Some(Input::Edited(message)),
        Input::Message(message) if message.body.has_material() => Some(Input::Copy(message)),
        _ => None,
    }
}

fn is_budget_stop(record: &HistoryRecord) -> bool {
    matches!(record, HistoryRecord::StopSaved { stop, .. } if stop.source == StopSource::Budget)
}

/// Whether the write shows what a person has answered on a card. Other writes of cards may wait for a failing disk.
fn shows_an_answer(write: &Write) -> bool {
    match write {
        Write::Show { notice: Notice::Card { card, outcome: None }, .. } => !card.answers.is_empty(),
        Write::Show { notice: Notice::Card { outcome: Some(outcome), .. }, .. } => {
            matches!(outcome, CardOutcome::Chosen { .. })
        }
        Write::Show { notice: Notice::TurnAllowed(_), .. } => true,
        _ => false,
    }
}

/// The records that remember an input as refused.
fn refusal_records(input: &Input) -> Vec<HistoryRecord> {
    match input {
        Input::Message(Message { ts, .. }) => {
            vec![HistoryRecord::Message {
                ts: *ts,
                client_id: None,
                author: None,
                text: String::new(),
                state: MessageState::Refused,
            }]
        }
        Input::Stop(stop) => {
            let copies = std::iter::once(stop.clone()).chain(stop.as_found_in_history());
            copies.map(HistoryRecord::StopRefused).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::{Config, Environment};
    use crate::conversation::agent::{Ask, AskSubject, Event, Prompt, Question};
    use crate::conversation::pool::{SlotDemand, SlotUpdate};
    use crate::conversation::{AccessLoss, Audience, Author, Body, Clocks, Gate, Generation};
    use crate::harness;
    use crate::runtime::settings::BotSettings;

    const NOW: Time = Time(1_800_000_000_000);
    const ROOT: Ts = Ts(NOW.0 * 1000);
    const CHANNEL: &str = "C0BUILDS001";
    const BEN: &str = "U0BEN000001";

    fn settings() -> BotSettings {
        let config = format!("access.users = ['{BEN}']\nagents.main = {{ kind = 'acp', command = ['unused'] }}\n");
        let config = config + "storage = { dir = 'state', workspaces = 'work' }";
        let config = Config::from_toml(&config, Path::new("/unused"), Environment::default()).unwrap();
        BotSettings::new(config, harness::for_agent)
    }

    fn message_from_ben(ts: Ts, text: &str) -> Input {
        Input::Message(Message {
            ts,
            revised: ts,
            client_id: None,
            author: Author::Person(BEN.into()),
            allowed: true,
            by_approver: false,
            zone: None,
            audience: Audience::Bot,
            direct: false,
            through_tool: false,
            lacking: None,
            body: Body { text: text.into(), ..Body::default() },
        })
    }

    /// A thread whose agent has just become ready for Ben's request, and that agent's generation.
    fn with_ready_agent(policy: &Policy) -> (Uncommitted, Generation) {
        let mut state = Uncommitted::new(ThreadId { channel: CHANNEL.into(), root: ROOT }, SavedState::default());
        state.apply(message_from_ben(ROOT, "deploy"), policy, NOW);
        let SlotDemand::Wants(generation, _) = state.conversation.demand() else { panic!("no agent is wanted") };
        state.apply(Input::Slot(SlotUpdate::Granted(generation)), policy, NOW);
        state.mark_committed();
        state.apply(Input::Agent(generation, AgentReport::Event(Event::Ready { fates: Vec::new() })), policy, NOW);
        (state, generation)
    }

    #[test]
    fn a_command_is_not_refused_as_the_answer_to_a_card_that_waits_for_a_failing_disk() {
        let settings = settings();
        let (channel, accounts, timetable) = (CHANNEL.into(), Default::default(), Default::default());
        let policy = settings.policy(&channel, &accounts, &timetable, Gate::Open, Clocks::default());
        let (mut state, generation) = with_ready_agent(&policy);
        let subject = AskSubject::Questions(vec![Question { text: "Where?".into(), options: Vec::new() }]);
        let ask = Ask::new("ask".into(), subject);
        state.apply(Input::Agent(generation, AgentReport::Event(Event::Asked(ask))), &policy, NOW);

        let on_failure = |text| {
            state.clone().apply_with_savepoint(message_from_ben(Ts(ROOT.0 + 1000), text), &policy, NOW).on_failure
        };
        assert_eq!(on_failure("!diff"), OnCommitFailure::Redeliver);
        assert_eq!(on_failure("to staging"), OnCommitFailure::RefuseAnswer);
    }

    #[test]
    fn a_stop_for_lost_access_does_not_act_before_it_is_saved() {
        let settings = settings();
        let (channel, accounts, timetable) = (CHANNEL.into(), Default::default(), Default::default());
        let policy = settings.policy(&channel, &accounts, &timetable, Gate::Open, Clocks::default());
        let (mut state, generation) = with_ready_agent(&policy);
        state.apply(Input::Agent(generation, AgentReport::Event(Event::RunStarted("run".into()))), &policy, NOW);
        state.mark_committed();
        state.apply(Input::AccessLost(vec![AccessLoss::Channel]), &policy, NOW);
        assert_eq!(state.take_commands_that_need_no_commit(), []);
        assert!(matches!(state.mark_committed().commands[..], [RuntimeCommand::Instruct(_, Instruction::Stop(_))]));
    }

    /// Whether Ben's prompt, which a failing disk has held up, is released by the commit that follows `input`.
    fn releases_prompt_after(input: Input) -> bool {
        let settings = settings();
        let (channel, accounts, timetable) = (CHANNEL.into(), Default::default(), Default::default());
        let policy = settings.policy(&channel, &accounts, &timetable, Gate::Open, Clocks::default());
        let (mut state, _) = with_ready_agent(&policy);
        let prompt = Prompt {
            id: state.take_draft().unwrap().id,
            text: "deploy".into(),
            images: Vec::new(),
            mode: Default::default(),
        };
        state.apply(Input::Composed(prompt, Vec::new()), &policy, NOW);
        state.apply(input, &policy, NOW);
        let commands = state.mark_committed().commands;
        commands.iter().any(|command| matches!(command, RuntimeCommand::Instruct(_, Instruction::Prompt(_))))
    }

    #[test]
    fn a_prompt_that_a_failing_disk_held_up_is_not_sent_once_its_author_has_lost_access() {
        assert!(releases_prompt_after(Input::AccessLost(Vec::new())));
        assert!(!releases_prompt_after(Input::AccessLost(vec![AccessLoss::Person(BEN.into())])));
    }

    #[test]
    fn a_prompt_that_a_failing_disk_held_up_is_not_sent_once_its_thread_is_found_deleted() {
        assert!(!releases_prompt_after(Input::Deleted { message: ROOT, at: None }));
    }
}

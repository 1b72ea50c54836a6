//! "Commit, then act" for one thread: what its inputs have done that is not saved yet.

use crate::conversation::agent::Instruction;
use crate::conversation::notice::{CardOutcome, Hint, Notice};
use crate::conversation::prompt::PromptDraft;
use crate::conversation::{
    Conversation, HistoryRecord, Input, Message, MessageState, Policy, RuntimeCommand, SavedState, Serial, Stop,
    StopCoverage, ThreadId, Time, Ts, Write,
};
use crate::store::{self, Database, Durability, ThreadChange};

#[derive(Clone, Debug)]
pub struct Uncommitted {
    pub thread: ThreadId,
    pub conversation: Conversation,
    pub wake: Option<Time>,
    committed: SavedState,
    records: Vec<HistoryRecord>,
    writes: Vec<Write>,
    commands: Vec<RuntimeCommand>,
}

/// What a person's input was, which decides what happens if it can't be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnCommitFailure {
    /// Refused on the spot, so that it can't act later.
    RefuseStop,
    RefuseAnswer,
    /// Left unacknowledged, so that Slack delivers it again.
    Redeliver,
}

impl OnCommitFailure {
    /// As far as can be told without the thread.
    pub fn of(input: &Input) -> Self {
        match input {
            Input::Stop(_) => Self::RefuseStop,
            Input::Click(_) => Self::RefuseAnswer,
            _ => Self::Redeliver,
        }
    }
}

/// A person's input that has been applied, and can still be taken back.
pub struct Savepoint {
    pub hint: Option<Hint>,
    pub on_failure: OnCommitFailure,
    before: Box<Uncommitted>,
    /// What keeps a later copy of it from acting.
    refusal: Vec<HistoryRecord>,
}

impl Uncommitted {
    pub fn new(thread: ThreadId, saved: SavedState) -> Self {
        let conversation = Conversation::new(thread.root, saved.clone());
        Self { thread, conversation, wake: None, committed: saved, records: vec![], writes: vec![], commands: vec![] }
    }

    pub fn is_repeat(&self, input: &Input, database: &Database) -> store::Result<bool> {
        match input {
            Input::Message(message) => self.has_seen(message, database),
            Input::Stop(stop) => self.has_receipt(stop, database),
            _ => Ok(false),
        }
    }

    fn has_receipt(&self, stop: &Stop, database: &Database) -> store::Result<bool> {
        Ok(self.records.iter().any(|record| matches!(record, HistoryRecord::Receipt(_, it, _) if it.key == stop.key))
            || database.has_receipt(&stop.key, &self.thread)?)
    }

    fn has_seen(&self, message: &Message, database: &Database) -> store::Result<bool> {
        let channel = &self.thread.channel;
        Ok(self.records.iter().any(|record| matches!(record, HistoryRecord::Message { ts, .. } if *ts == message.ts))
            || database.thread_of_message(channel, message.ts)?.is_some()
            || message
                .client_id
                .as_ref()
                .map_or(Ok(false), |id| database.has_duplicate_message(channel, message.ts, id))?)
    }

    /// For what has happened whether or not it can be saved.
    pub fn apply(&mut self, input: Input, policy: &Policy, now: Time) -> Option<Hint> {
        let may_stop_work = match &input {
            Input::AccessLost(losses) => !losses.is_empty(),
            input => matches!(input, Input::Deleted(..)),
        };
        if may_stop_work {
            self.withhold_prompts(policy, now);
        }
        let effects = self.conversation.handle(input, policy, now);
        self.wake = effects.wake.map(|(at, _)| at);
        self.records.extend(effects.records);
        self.commands.extend(effects.commands);
        if !effects.writes.is_empty() {
            // Of the writes about one subject, only the last is kept.
            let mut subjects = std::collections::BTreeSet::new();
            self.writes.extend(effects.writes);
            self.writes.reverse();
            self.writes.retain(|write| subjects.insert(write.subject()));
            self.writes.reverse();
        }
        effects.hint
    }

    /// Takes back the prompts that wait for a commit. The next one would release them, and it may hold the Stop that
    /// covers them.
    fn withhold_prompts(&mut self, policy: &Policy, now: Time) {
        let unsent = |command: &mut RuntimeCommand| matches!(command, RuntimeCommand::Instruct(Instruction::Prompt(_)));
        for command in Vec::from_iter(self.commands.extract_if(.., unsent)) {
            if let RuntimeCommand::Instruct(Instruction::Prompt(prompt)) = command {
                self.apply(Input::PromptWithheld(prompt.id), policy, now);
            }
        }
    }

    /// For what counts only once it is saved.
    pub fn apply_with_savepoint(&mut self, input: Input, policy: &Policy, now: Time) -> Savepoint {
        let before = Box::new(self.clone());
        self.withhold_prompts(policy, now);
        let earlier = self.records.len();
        let (on_failure, refusal) = (OnCommitFailure::of(&input), refusal(&input));
        let hint = self.apply(input, policy, now);
        let records = &self.records[earlier..];
        let handled = matches!(records.first(), Some(HistoryRecord::Message { state: MessageState::Handled, .. }));
        let on_failure = match on_failure {
            OnCommitFailure::Redeliver
                if handled && records.iter().any(|record| matches!(record, HistoryRecord::Receipt(..))) =>
            {
                OnCommitFailure::RefuseStop
            }
            OnCommitFailure::Redeliver if handled && self.writes.iter().any(shows_an_answer) => {
                OnCommitFailure::RefuseAnswer
            }
            on_failure => on_failure,
        };
        Savepoint { hint, on_failure, before, refusal }
    }

    /// Takes an input back. If the person is told that it was refused, no later copy of it may act.
    pub fn undo(&mut self, savepoint: Savepoint, told: bool) {
        *self = *savepoint.before;
        if told && savepoint.on_failure != OnCommitFailure::Redeliver {
            self.records.extend(savepoint.refusal);
        }
    }

    /// Composing only reads, so it need not wait for the commit.
    pub fn take_draft(&mut self) -> Option<PromptDraft> {
        let index = self.commands.iter().position(|command| matches!(command, RuntimeCommand::Compose(_)))?;
        if let RuntimeCommand::Compose(draft) = self.commands.remove(index) { Some(draft) } else { None }
    }

    /// The writes that the next commit will hold, and the thread that they are for.
    pub fn unsaved_writes(&mut self) -> (&ThreadId, &mut [Write]) {
        (&self.thread, &mut self.writes)
    }

    pub fn is_saved(&self) -> bool {
        self.records.is_empty() && self.writes.is_empty() && *self.conversation.saved() == self.committed
    }

    /// Whether anyone acts on what is unsaved, or is told that it is saved.
    pub fn promises(&self) -> bool {
        let is_promise = |record: &HistoryRecord| match record {
            HistoryRecord::Message { state, .. } => !matches!(state, MessageState::Context | MessageState::Refused),
            HistoryRecord::MessageMoved(_, state) => *state != MessageState::Received,
            _ => true,
        };
        !self.commands.is_empty() || !self.writes.is_empty() || self.records.iter().any(is_promise)
    }

    pub fn change(&self, caught_up: Ts, at: Time) -> Option<ThreadChange> {
        if self.is_saved() {
            return None;
        }
        Some(ThreadChange {
            thread: self.thread.clone(),
            before: self.committed.clone(),
            saved: self.conversation.saved().clone(),
            caught_up,
            records: self.records.clone(),
            writes: self.writes.clone(),
            at,
            durability: if self.promises() { Durability::Synced } else { Durability::Relaxed },
        })
    }

    /// Everything is saved. Gives what that was, and what may now be done.
    pub fn commit(&mut self) -> (Vec<HistoryRecord>, Vec<RuntimeCommand>) {
        if !self.is_saved() {
            self.committed.clone_from(self.conversation.saved());
        }
        self.writes = Vec::new();
        (std::mem::take(&mut self.records), std::mem::take(&mut self.commands))
    }

    /// What may be done although nothing can be saved: whatever ends work, unless a Stop is still to be saved.
    pub fn take_endings(&mut self) -> Vec<RuntimeCommand> {
        // The bot's own Stops, as for lost access, are not taken back when their commit fails. A refused one has no id.
        if self
            .records
            .iter()
            .any(|record| matches!(record, HistoryRecord::Receipt(id, ..) if *id != Serial::default()))
        {
            return Vec::new();
        }
        let running = self.commands.iter().take_while(|command| !matches!(command, RuntimeCommand::Start(_))).count();
        let ends = |command: &mut RuntimeCommand| {
            matches!(command, RuntimeCommand::End | RuntimeCommand::Instruct(Instruction::Stop(_)))
        };
        self.commands.extract_if(..running, ends).collect()
    }
}

/// The input as the thread should take it. Of a repeat, only an edit, a file or a quote can be news.
pub fn news(input: Input, is_repeat: bool) -> Option<Input> {
    match input {
        input if !is_repeat => Some(input),
        Input::Message(message) if message.revised > message.ts => Some(Input::Edited(message)),
        Input::Message(message) if message.body.has_material() => Some(Input::Copy(message)),
        _ => None,
    }
}

/// Whether the write shows what a person has answered on a card. Other writes of cards may wait for a failing disk.
fn shows_an_answer(write: &Write) -> bool {
    match write {
        Write::Show(_, Notice::Card(card, None)) => !card.answers.is_empty(),
        Write::Show(_, Notice::Card(_, Some(closing))) => matches!(closing, CardOutcome::Chosen(..)),
        _ => false,
    }
}

fn refusal(input: &Input) -> Vec<HistoryRecord> {
    match input {
        Input::Message(Message { ts, .. }) => {
            let (client_id, author, text) = (None, None, String::new());
            vec![HistoryRecord::Message { ts: *ts, client_id, author, text, state: MessageState::Refused }]
        }
        Input::Stop(stop) => {
            let copies = std::iter::once(stop.clone()).chain(stop.as_found_in_history());
            copies.map(|stop| HistoryRecord::Receipt(Serial::default(), stop, StopCoverage::default())).collect()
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
    use crate::conversation::{AccessLoss, AgentReport, Audience, Author, Body, Clocks, Gate};
    use crate::harness;
    use crate::runtime::bot::BotSettings;
    use crate::runtime::real_places::RealPlaces;

    const NOW: Time = Time(1_800_000_000_000);
    const ROOT: Ts = Ts(NOW.0 * 1000);
    const CHANNEL: &str = "C0BUILDS001";
    const BEN: &str = "U0BEN000001";

    fn settings() -> BotSettings {
        let config = format!("access.users = ['{BEN}']\nagents.main = {{ kind = 'acp', command = ['unused'] }}\n");
        let config = config + "storage = { dir = 'state', workspaces = 'work' }";
        let config = Config::from_toml(&config, Path::new("/unused"), Environment::default()).unwrap();
        BotSettings::new(config, &RealPlaces::new(harness::for_agent, Default::default()))
    }

    fn said(ts: Ts, text: &str) -> Input {
        Input::Message(Message {
            ts,
            revised: ts,
            client_id: None,
            author: Author::Person(BEN.into()),
            allowed: true,
            audience: Audience::Bot,
            direct: false,
            through_tool: false,
            lacking: None,
            body: Body { text: text.into(), ..Body::default() },
        })
    }

    /// A thread whose agent has just become ready for Ben's request, and that agent's generation.
    fn with_ready_agent(policy: &Policy) -> (Uncommitted, Serial) {
        let mut state = Uncommitted::new(ThreadId { channel: CHANNEL.into(), root: ROOT }, SavedState::default());
        state.apply(said(ROOT, "deploy"), policy, NOW);
        let SlotDemand::Wants(generation, _) = state.conversation.demand() else { panic!("no agent is wanted") };
        state.apply(Input::Slot(SlotUpdate::Granted(generation)), policy, NOW);
        state.commit();
        state.apply(Input::Agent(generation, AgentReport::Event(Event::Ready { fates: Vec::new() })), policy, NOW);
        (state, generation)
    }

    #[test]
    fn a_command_is_not_refused_as_the_answer_to_a_card_that_waits_for_a_failing_disk() {
        let settings = settings();
        let policy = settings.policy(&CHANNEL.into(), Gate::Open, Clocks::default());
        let (mut state, generation) = with_ready_agent(&policy);
        let subject = AskSubject::Questions(vec![Question { text: "Where?".into(), options: Vec::new() }]);
        let ask = Ask { id: "ask".into(), helper: None, reason: None, subject, files: Vec::new() };
        state.apply(Input::Agent(generation, AgentReport::Event(Event::Asked(ask))), &policy, NOW);

        let act_of = |text| state.clone().apply_with_savepoint(said(Ts(ROOT.0 + 1000), text), &policy, NOW).on_failure;
        assert_eq!(act_of("!diff"), OnCommitFailure::Redeliver);
        assert_eq!(act_of("to staging"), OnCommitFailure::RefuseAnswer);
    }

    #[test]
    fn a_stop_for_lost_access_does_not_act_before_it_is_saved() {
        let settings = settings();
        let policy = settings.policy(&CHANNEL.into(), Gate::Open, Clocks::default());
        let (mut state, generation) = with_ready_agent(&policy);
        state.apply(Input::Agent(generation, AgentReport::Event(Event::RunStarted("run".into()))), &policy, NOW);
        state.commit();
        state.apply(Input::AccessLost(vec![AccessLoss::Channel]), &policy, NOW);
        assert_eq!(state.take_endings(), []);
        assert!(matches!(state.commit().1[..], [RuntimeCommand::Instruct(Instruction::Stop(_))]));
    }

    /// Whether Ben's prompt, which a failing disk has held up, is released by the commit that follows `input`.
    fn releases_prompt_after(input: Input) -> bool {
        let settings = settings();
        let policy = settings.policy(&CHANNEL.into(), Gate::Open, Clocks::default());
        let (mut state, _) = with_ready_agent(&policy);
        let prompt = Prompt { id: state.take_draft().unwrap().id, text: "deploy".into(), images: Vec::new() };
        state.apply(Input::Composed(prompt, Vec::new()), &policy, NOW);
        state.apply(input, &policy, NOW);
        let (_, commands) = state.commit();
        commands.iter().any(|command| matches!(command, RuntimeCommand::Instruct(Instruction::Prompt(_))))
    }

    #[test]
    fn a_prompt_that_a_failing_disk_held_up_is_not_sent_once_its_author_has_lost_access() {
        assert!(releases_prompt_after(Input::AccessLost(Vec::new())));
        assert!(!releases_prompt_after(Input::AccessLost(vec![AccessLoss::Person(BEN.into())])));
    }

    #[test]
    fn a_prompt_that_a_failing_disk_held_up_is_not_sent_once_its_thread_is_found_deleted() {
        assert!(!releases_prompt_after(Input::Deleted(ROOT, None)));
    }
}

//! Each request's way from the queue to the agent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::agent::{GoalCommand, Instruction, Prompt};
use super::notice::{Hint, Notice, Omission, TurnFailure};
use super::offers::AcceptedOffer;
use super::prompt::Framing;
use super::transition::Transition;
use super::turn::{TurnEnding, TurnPhase};
use super::watch::Observation;
use super::{Body, Gate, HistoryRecord, MessageState, PromptId, RuntimeCommand, StatusReaction, Ts, UserId, Write};
use crate::config::FollowUps;

/// How many requests a thread can hold without an outcome.
const MAX_QUEUE: usize = 200;
/// How often an agent may drop one prompt before that counts as a refusal.
const MAX_DROPS: u8 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct QueueEntry {
    /// Of the message or click that asked for it.
    pub ts: Ts,
    pub source: RequestSource,
    pub user: UserId,
    pub request: Request,
    pub delivery: Delivery,
    /// It is not handed to a turn that is running.
    pub own_turn: bool,
    /// A Stop covers it, but it had been sent already.
    pub stopped: bool,
    /// It carries the bot's "waiting" reaction.
    pub marked: bool,
    pub drops: u8,
    /// The button that asked for it, which says that it was pressed.
    #[serde(default)]
    pub offer: Option<AcceptedOffer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum RequestSource {
    /// With the time of this version.
    Message(Ts),
    Button,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Request {
    /// The body is shared, since the whole state is copied and compared for each input.
    Prompt {
        author: UserId,
        body: Arc<Body>,
        framing: Framing,
    },
    Goal(GoalCommand),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Delivery {
    /// It is too old to run unasked, and is offered once it is clear that no Stop covers it.
    Late,
    Waiting,
    Composing(PromptId),
    Sent(PromptId),
    Received(PromptId),
    /// The process that it was sent to is gone.
    InDoubt {
        id: PromptId,
        received: bool,
        loss: ProcessLoss,
    },
}

/// How a process was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum ProcessLoss {
    Exit,
    Stop,
    Restart,
}

impl QueueEntry {
    pub fn new(ts: Ts, source: RequestSource, user: UserId, request: Request) -> Self {
        let delivery = Delivery::Waiting;
        Self {
            ts,
            source,
            user,
            request,
            delivery,
            own_turn: false,
            stopped: false,
            marked: false,
            drops: 0,
            offer: None,
        }
    }

    pub fn is_unsent(&self) -> bool {
        matches!(self.delivery, Delivery::Late | Delivery::Waiting | Delivery::Composing(_))
    }

    pub fn is_received(&self) -> bool {
        matches!(self.delivery, Delivery::Received(_))
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.delivery, Delivery::InDoubt { .. })
    }

    /// Adds files and quotes to a prompt that is unsent. If it was being composed, that begins again.
    pub fn add_material(&mut self, more: Body) {
        if let Request::Prompt { body, .. } = &mut self.request {
            Arc::make_mut(body).add_material(more);
        }
        if let Delivery::Composing(_) = self.delivery {
            self.delivery = Delivery::Waiting;
        }
    }

    /// Changes how far it has come, and says so for the thread's history.
    pub fn move_to(&mut self, delivery: Delivery) -> HistoryRecord {
        let state = match delivery {
            Delivery::Late | Delivery::Waiting | Delivery::Composing(_) => MessageState::Queued,
            Delivery::Sent(_) => MessageState::Sent,
            Delivery::Received(_) => MessageState::Received,
            Delivery::InDoubt { .. } => MessageState::InDoubt,
        };
        self.delivery = delivery;
        HistoryRecord::MessageMoved(self.ts, state)
    }
}

impl Request {
    pub fn prompt(author: UserId, body: Body) -> Self {
        Self::Prompt { author, body: Arc::new(body), framing: Framing::Plain }
    }

    pub fn body(&self) -> Option<&Body> {
        match self {
            Self::Prompt { body, .. } => Some(body),
            Self::Goal(_) => None,
        }
    }

    /// The same, for an agent that had begun on it.
    pub fn resumed(mut self) -> Self {
        if let Self::Prompt { framing, .. } = &mut self {
            *framing = Framing::GoOn;
        }
        self
    }

    /// One request that stands for all those of a turn.
    pub fn joined(entries: &[QueueEntry]) -> Option<Self> {
        entries.iter().map(|entry| entry.request.clone()).reduce(|mut all, next| {
            if let (Self::Prompt { author, body, .. }, Self::Prompt { author: other, body: more, .. }) =
                (&mut all, next)
            {
                let body = Arc::make_mut(body);
                body.text.push_str("\n\n");
                if other != *author {
                    body.text.push_str(&format!("From @{other}: "));
                    body.mentions.push(other);
                }
                body.text.push_str(&more.text);
                body.add_material(more.material_beyond(&[]));
            }
            all
        })
    }

    pub fn starts_work(&self) -> bool {
        !matches!(self, Self::Goal(GoalCommand::Read | GoalCommand::Pause | GoalCommand::Clear))
    }
}

impl Transition<'_> {
    pub(super) fn enqueue(&mut self, mut entry: QueueEntry) -> MessageState {
        if let Some(cut_off) = self.saved.cut_off.clone().filter(|cut_off| entry.ts <= cut_off.ts)
            && entry.request.starts_work()
        {
            self.post(Notice::Overtaken(entry.ts, cut_off.by));
            self.mark(&entry, Write::Mark(entry.ts, StatusReaction::Withdrawn));
            return MessageState::Withdrawn;
        }
        if self.saved.queue.len() >= MAX_QUEUE {
            self.refuse_message(entry.ts, MAX_QUEUE);
            return MessageState::Refused;
        }
        // Editing a message does not make it new: it may have run once, longer ago than is remembered.
        if entry.source != RequestSource::Button
            && self.age(entry.ts) > self.policy.limits.stale_message
            && entry.request.starts_work()
        {
            entry.delivery = Delivery::Late;
        }
        if self.policy.gate == Gate::Draining {
            self.hint(Hint::Draining);
        }
        self.saved.newest = self.saved.newest.max(entry.ts);
        let place = self.saved.queue.partition_point(|earlier| earlier.ts < entry.ts);
        self.saved.queue.insert(place, entry);
        MessageState::Queued
    }

    /// The request for which the turn is starting.
    pub(super) fn lead(&self) -> Option<&QueueEntry> {
        self.saved.turn.as_ref().filter(|turn| turn.phase == TurnPhase::Starting).and_then(|_| self.next_in_line())
    }

    pub(super) fn next_in_line(&self) -> Option<&QueueEntry> {
        let queue = &self.saved.queue;
        let under_way = queue.iter().find(|entry| !matches!(entry.delivery, Delivery::Late | Delivery::Waiting));
        under_way.or_else(|| queue.iter().find(|entry| entry.delivery == Delivery::Waiting))
    }

    pub(super) fn leads(&self, entry: &QueueEntry) -> bool {
        self.lead().is_some_and(|lead| lead.ts == entry.ts)
    }

    pub(super) fn take_entries(&mut self, chosen: impl Fn(&QueueEntry) -> bool) -> Vec<QueueEntry> {
        self.saved.queue.extract_if(.., |entry| chosen(entry)).collect()
    }

    /// Gives requests that have left the queue their outcome.
    pub(super) fn settle(&mut self, entries: &[QueueEntry], outcome: MessageState) {
        for entry in entries {
            self.record(HistoryRecord::MessageMoved(entry.ts, outcome));
            if entry.marked {
                self.mark(entry, Write::Unmark(entry.ts, StatusReaction::Waiting));
            }
            if entry.is_unsent() && matches!(outcome, MessageState::Withdrawn | MessageState::Stopped) {
                self.withdraw_offer(entry);
            }
            if outcome == MessageState::Withdrawn {
                self.mark(entry, Write::Mark(entry.ts, StatusReaction::Withdrawn));
            }
        }
    }

    fn mark(&mut self, entry: &QueueEntry, write: Write) {
        if entry.source != RequestSource::Button {
            self.out.writes.push(write);
        }
    }

    pub(super) fn mark_waiting(&mut self) {
        if !self.saved.is_working() && self.policy.gate != Gate::Draining {
            return;
        }
        let exempt = self.lead().filter(|_| !self.live.process.is_queued()).map(|lead| lead.ts);
        for entry in &mut self.saved.queue {
            let waits = Some(entry.ts) != exempt && entry.is_unsent() && entry.request.starts_work();
            if waits && !entry.marked && entry.source != RequestSource::Button {
                entry.marked = true;
                self.out.writes.push(Write::Mark(entry.ts, StatusReaction::Waiting));
            }
        }
    }

    /// Takes the next request that the agent may have now.
    pub(super) fn dispatch(&mut self) {
        let busy = |entry: &QueueEntry| entry.is_in_doubt() || matches!(entry.delivery, Delivery::Composing(_));
        while self.live.process.is_ready()
            && self.saved.stops.is_empty()
            && !self.saved.queue.iter().any(busy)
            && let Some(index) = self.saved.queue.iter().position(|entry| self.may_go(entry, &Delivery::Waiting))
            && !self.awaits_preview(self.saved.queue[index].ts)
        {
            let entry = self.saved.queue[index].clone();
            let ts = entry.ts;
            let id = PromptId::from(format!("{ts}-{}", self.serial()));
            match entry.request.clone() {
                Request::Prompt { author, body, framing } => {
                    self.saved.queue[index].delivery = Delivery::Composing(id.clone());
                    let draft = self.draft(id, &entry, author, &body, framing);
                    self.out.commands.push(RuntimeCommand::Compose(draft));
                }
                Request::Goal(command) => {
                    self.note_sent(index, id);
                    self.live.goal_calls.push_back(ts);
                    self.instruct(Instruction::Goal(command));
                }
            }
        }
    }

    fn may_go(&self, entry: &QueueEntry, from: &Delivery) -> bool {
        let Some(turn) = self.saved.turn.as_ref().filter(|_| entry.delivery == *from) else { return false };
        let is_goal = |entry: &&QueueEntry| matches!(entry.request, Request::Goal(_));
        let first_goal_command = self.saved.queue.iter().find(is_goal).is_some_and(|first| first.ts == entry.ts);
        match (&turn.phase, self.policy.gate) {
            (TurnPhase::Starting, Gate::Open | Gate::Draining) => self.leads(entry),
            (TurnPhase::Running(_) | TurnPhase::Between, _) if !entry.request.starts_work() => first_goal_command,
            (TurnPhase::Between, Gate::Open) => self.next_in_line().is_some_and(|next| next.ts == entry.ts),
            (TurnPhase::Running(_), Gate::Open) if is_goal(&entry) => first_goal_command && self.pursues_goal(),
            (TurnPhase::Running(_), Gate::Open) => {
                self.abilities().steer && self.policy.channel.follow_ups == FollowUps::Steer && !entry.own_turn
            }
            _ => false,
        }
    }

    /// Sends a prompt, unless something came between since it was taken from the queue.
    pub(super) fn send_prompt(&mut self, prompt: Prompt, omissions: Vec<Omission>) {
        let composing = Delivery::Composing(prompt.id.clone());
        let Some(index) = self.saved.queue.iter().position(|entry| entry.delivery == composing) else { return };
        // A goal's next run may have begun meanwhile, and waiting for a gap that is long enough could take for ever.
        let slips_in = self.pursues_goal() && self.policy.gate == Gate::Open;
        if !self.saved.stops.is_empty() || !(slips_in || self.may_go(&self.saved.queue[index], &composing)) {
            self.saved.queue[index].delivery = Delivery::Waiting;
            return;
        }
        if !omissions.is_empty() {
            self.post(Notice::Omitted(omissions));
        }
        self.note_sent(index, prompt.id.clone());
        self.instruct(Instruction::Prompt(prompt));
    }

    fn note_sent(&mut self, index: usize, id: PromptId) {
        let entry = &mut self.saved.queue[index];
        self.out.records.push(entry.move_to(Delivery::Sent(id)));
        if let Some(turn) = &mut self.saved.turn
            && entry.request.starts_work()
        {
            turn.since = turn.since.min(entry.ts);
            turn.asker = entry.user.clone();
            if turn.phase != TurnPhase::Starting && !entry.marked && entry.source != RequestSource::Button {
                entry.marked = true;
                self.out.writes.push(Write::Mark(entry.ts, StatusReaction::Waiting));
            }
        }
        self.live.watch.observe(Observation::Awaiting("handing it the message".into()), self.now);
    }

    fn sent(&mut self, id: &PromptId) -> Option<&mut QueueEntry> {
        self.saved.queue.iter_mut().find(|entry| matches!(&entry.delivery, Delivery::Sent(sent) if sent == id))
    }

    pub(super) fn prompt_received(&mut self, id: PromptId) {
        let Some(entry) = self.sent(&id) else { return };
        let ts = entry.ts;
        let record = entry.move_to(Delivery::Received(id.clone()));
        self.record(record);
        let joins_others = self.saved.queue.iter().any(|entry| entry.is_received() && entry.ts != ts);
        self.live.owes_reply = joins_others || self.saved.turn.as_ref().is_some_and(|turn| turn.since != ts);
        self.context_delivered(&id);
    }

    pub(super) fn prompt_withheld(&mut self, id: &PromptId) {
        let Some(entry) = self.sent(id) else { return };
        let record = entry.move_to(Delivery::Waiting);
        self.record(record);
    }

    pub(super) fn prompt_dropped(&mut self, id: &PromptId) {
        let by_a_stop = !self.saved.stops.is_empty();
        let Some(entry) = self.sent(id) else { return };
        if !by_a_stop {
            entry.own_turn = true;
            entry.drops += 1;
        }
        if entry.drops >= MAX_DROPS {
            return self.prompt_refused(id, format!("The agent dropped the message {MAX_DROPS} times."));
        }
        let record = entry.move_to(Delivery::Waiting);
        self.record(record);
        self.withdraw_stopped();
    }

    pub(super) fn prompt_refused(&mut self, id: &PromptId, cause: String) {
        self.prompt_failed(id, TurnFailure::Error(cause));
    }

    pub(super) fn prompt_failed(&mut self, id: &PromptId, failure: TurnFailure) {
        let refused =
            |entry: &QueueEntry| matches!(&entry.delivery, Delivery::Sent(it) | Delivery::Composing(it) if it == id);
        let ending = TurnEnding::Failed(failure);
        match self.saved.queue.iter().find(|entry| refused(entry)) {
            Some(entry) if entry.stopped => {
                let entries = self.take_entries(refused);
                self.settle(&entries, MessageState::Withdrawn);
            }
            Some(entry) if self.leads(entry) => self.end_turn(ending),
            Some(_) => {
                let entries = self.take_entries(refused);
                self.conclude(&entries, ending);
            }
            None => {}
        }
    }
}

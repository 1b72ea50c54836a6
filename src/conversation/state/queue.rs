//! The requests that have no outcome yet, and how far each has come on its way to the agent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::offers::AcceptedOffer;
use super::request::{Request, RequestId, RequestSource};
use crate::config::Permissions;
use crate::conversation::prompt::Framing;
use crate::conversation::{Actor, Body, HistoryRecord, MessageState, PromptId, Ts};

/// How many requests a thread can hold without an outcome.
pub const MAX_QUEUE: usize = 200;

/// Every request without an outcome, in the order of their ids.
///
/// Only the queue changes an entry's [`Delivery`]. The methods that take a `history` record the change there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Queue(Vec<QueueEntry>);

/// A request, with all that the thread has to know of it until it has an outcome.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueEntry {
    #[serde(rename = "source")]
    pub source: RequestSource,
    /// Who has it run: its author, or whoever pressed a button or typed `!retry`.
    #[serde(rename = "requester")]
    pub requester: Actor,
    #[serde(rename = "request")]
    pub request: Request,
    /// Whether it waits for a turn of its own, instead of joining one that is running.
    #[serde(rename = "needs_own_turn")]
    pub needs_own_turn: bool,
    /// The offer that made the request, whose post says that it was accepted.
    #[serde(rename = "offer", default)]
    pub offer: Option<AcceptedOffer>,
    #[serde(rename = "delivery")]
    delivery: Delivery,
    /// Whether a Stop covers it. Such an entry stays only while the agent may have it.
    #[serde(rename = "stopped")]
    stopped: bool,
    #[serde(rename = "has_waiting_reaction")]
    has_waiting_reaction: bool,
    /// How often the agent has dropped its prompt, or failed to begin on it.
    #[serde(rename = "drops")]
    drops: u8,
}

/// How far a request has come on its way to the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    /// The request is too old to run unasked. It is offered once it is clear that no Stop covers it.
    #[serde(rename = "late")]
    Late,
    #[serde(rename = "waiting")]
    Waiting,
    #[serde(rename = "composing")]
    Composing(PromptId),
    #[serde(rename = "sent")]
    Sent(PromptId),
    #[serde(rename = "received")]
    Received(PromptId),
    /// The process that the prompt was sent to is gone.
    #[serde(rename = "in_doubt")]
    InDoubt {
        #[serde(rename = "prompt")]
        prompt: PromptId,
        #[serde(rename = "received")]
        received: bool,
        #[serde(rename = "loss")]
        loss: ProcessLoss,
    },
}

/// How an agent process was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProcessLoss {
    #[serde(rename = "exit")]
    Exit,
    #[serde(rename = "stop")]
    Stop,
    #[serde(rename = "restart")]
    Restart,
}

impl QueueEntry {
    pub fn new(source: RequestSource, requester: Actor, request: Request) -> Self {
        Self {
            source,
            requester,
            request,
            needs_own_turn: false,
            offer: None,
            delivery: Delivery::Waiting,
            stopped: false,
            has_waiting_reaction: false,
            drops: 0,
        }
    }

    /// The same entry, which is not to join a turn that is running.
    pub fn in_own_turn(self) -> Self {
        Self { needs_own_turn: true, ..self }
    }

    pub fn id(&self) -> RequestId {
        match self.source {
            RequestSource::Message { ts, .. }
            | RequestSource::Button { at: ts }
            | RequestSource::Repo { at: ts }
            | RequestSource::Alert { ts }
            | RequestSource::Schedule { ts }
            | RequestSource::OneOff { at: ts, .. } => RequestId::At(ts),
            RequestSource::OwedPause => RequestId::OwedPause,
        }
    }

    /// Whether the request was made at that moment.
    pub fn is_at(&self, ts: Ts) -> bool {
        self.id() == RequestId::At(ts)
    }

    /// The message that made the request, if one did.
    pub fn message(&self) -> Option<Ts> {
        match self.source {
            RequestSource::Message { ts, .. } | RequestSource::Alert { ts } | RequestSource::Schedule { ts } => {
                Some(ts)
            }
            RequestSource::Button { .. }
            | RequestSource::OneOff { .. }
            | RequestSource::Repo { .. }
            | RequestSource::OwedPause => None,
        }
    }

    /// Whether it began with nobody there to wait for its answer.
    pub fn is_unattended(&self) -> bool {
        matches!(
            self.source,
            RequestSource::Alert { .. } | RequestSource::Schedule { .. } | RequestSource::OneOff { .. }
        )
    }

    /// The permissions of the rule that made the request, if one did. They hold also when a person runs it again.
    pub fn rule_permissions(&self) -> Option<Permissions> {
        let author = if let Request::Prompt { author, .. } = &self.request { author.rule() } else { None };
        author.or(self.requester.rule()).map(|rule| rule.permissions)
    }

    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    pub fn is_waiting(&self) -> bool {
        self.delivery == Delivery::Waiting
    }

    pub fn is_unsent(&self) -> bool {
        matches!(self.delivery, Delivery::Late | Delivery::Waiting | Delivery::Composing(_))
    }

    /// Whether the prompt is on its way, so that the agent has neither taken nor dropped it.
    pub fn is_in_transit(&self) -> bool {
        matches!(self.delivery, Delivery::Sent(_))
    }

    pub fn is_received(&self) -> bool {
        matches!(self.delivery, Delivery::Received(_))
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.delivery, Delivery::InDoubt { .. })
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    pub fn has_waiting_reaction(&self) -> bool {
        self.has_waiting_reaction
    }

    /// The record which says that the request has reached `state`. An owed pause has no history.
    pub fn moved_to(&self, state: MessageState) -> Option<HistoryRecord> {
        let ts = self.id().ts()?;
        Some(HistoryRecord::MessageMoved { ts, state })
    }

    pub fn is_composing_as(&self, prompt: &PromptId) -> bool {
        matches!(&self.delivery, Delivery::Composing(composing) if composing == prompt)
    }

    pub fn is_sent_as(&self, prompt: &PromptId) -> bool {
        matches!(&self.delivery, Delivery::Sent(sent) if sent == prompt)
    }

    fn set_delivery(&mut self, delivery: Delivery, history: &mut Vec<HistoryRecord>) {
        let state = match delivery {
            Delivery::Late | Delivery::Waiting | Delivery::Composing(_) => MessageState::Queued,
            Delivery::Sent(_) => MessageState::Sent,
            Delivery::Received(_) => MessageState::Received,
            Delivery::InDoubt { .. } => MessageState::InDoubt,
        };
        self.delivery = delivery;
        history.extend(self.moved_to(state));
    }
}

impl Queue {
    pub fn iter(&self) -> impl Iterator<Item = &QueueEntry> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_QUEUE
    }

    pub fn any(&self, test: impl Fn(&QueueEntry) -> bool) -> bool {
        self.0.iter().any(test)
    }

    /// The entry for the request that was made at that moment.
    pub fn at(&self, ts: Ts) -> Option<&QueueEntry> {
        self.0.iter().find(|entry| entry.is_at(ts))
    }

    /// The entry for the request that was made at that moment, if the agent has not been sent it.
    pub fn unsent_at(&self, ts: Ts) -> Option<&QueueEntry> {
        self.0.iter().find(|entry| entry.is_at(ts) && entry.is_unsent())
    }

    /// The entry for which this prompt is being composed.
    pub fn composing(&self, prompt: &PromptId) -> Option<&QueueEntry> {
        self.0.iter().find(|entry| entry.is_composing_as(prompt))
    }

    /// The entry whose prompt this is, while the prompt is on its way to the agent.
    pub fn in_transit(&self, prompt: &PromptId) -> Option<&QueueEntry> {
        self.0.iter().find(|entry| entry.is_sent_as(prompt))
    }

    /// The oldest request that is under way, or else the oldest that waits.
    pub fn next_in_line(&self) -> Option<&QueueEntry> {
        let under_way = self.0.iter().find(|entry| !matches!(entry.delivery, Delivery::Late | Delivery::Waiting));
        under_way.or_else(|| self.0.iter().find(|entry| entry.is_waiting()))
    }

    /// Whether the agent has been sent `!compact`, and has not finished that.
    pub fn is_compacting(&self) -> bool {
        self.any(|entry| !entry.is_unsent() && entry.request.is_framed_as(Framing::Compact))
    }

    /// The prompts that were lost with an agent process.
    pub fn prompts_in_doubt(&self) -> Vec<PromptId> {
        let in_doubt = |entry: &QueueEntry| match &entry.delivery {
            Delivery::InDoubt { prompt, .. } => Some(prompt.clone()),
            _ => None,
        };
        self.0.iter().filter_map(in_doubt).collect()
    }

    /// Puts an entry in its place.
    pub fn add(&mut self, entry: QueueEntry) {
        let place = self.0.partition_point(|earlier| earlier.id() < entry.id());
        self.0.insert(place, entry);
    }

    /// Adds a request that is too old to run unasked.
    pub fn add_late(&mut self, entry: QueueEntry) {
        self.add(QueueEntry { delivery: Delivery::Late, ..entry });
    }

    /// Puts back an entry that was taken out, to be sent again.
    pub fn put_back(&mut self, mut entry: QueueEntry, history: &mut Vec<HistoryRecord>) {
        entry.set_delivery(Delivery::Waiting, history);
        self.add(entry);
    }

    /// Takes out the chosen entries. The caller owes each of them an outcome.
    pub fn take(&mut self, chosen: impl Fn(&QueueEntry) -> bool) -> Vec<QueueEntry> {
        self.0.extract_if(.., |entry| chosen(entry)).collect()
    }

    /// Gives the entry of an edited message the reaction, the lateness and the framing of the entry that it replaces.
    pub fn carry_over(&mut self, replaced: &QueueEntry) {
        if let Some(entry) = self.find_mut(|entry| entry.id() == replaced.id()) {
            entry.has_waiting_reaction = replaced.has_waiting_reaction;
            if replaced.request.is_resumed() {
                entry.request = entry.request.clone().resumed();
            }
            entry.delivery = if replaced.delivery == Delivery::Late { Delivery::Late } else { Delivery::Waiting };
        }
    }

    /// Adds files and quotes to an unsent request. If its prompt was being composed, that begins again.
    pub fn add_material(&mut self, ts: Ts, more: Body) {
        let Some(entry) = self.find_mut(|entry| entry.is_at(ts) && entry.is_unsent()) else { return };
        if let Request::Prompt { body, .. } = &mut entry.request {
            Arc::make_mut(body).add_material(more);
        }
        if let Delivery::Composing(_) = entry.delivery {
            entry.delivery = Delivery::Waiting;
        }
    }

    /// Gives a waiting request its prompt. From then on the prompt's id names the entry.
    pub fn begin_composing(&mut self, id: RequestId, prompt: PromptId) {
        if let Some(entry) = self.find_mut(|entry| entry.id() == id && entry.is_waiting()) {
            entry.delivery = Delivery::Composing(prompt);
        }
    }

    pub fn cancel_composing(&mut self, prompt: &PromptId) {
        if let Some(entry) = self.find_mut(|entry| entry.is_composing_as(prompt)) {
            entry.delivery = Delivery::Waiting;
        }
    }

    /// Makes each request whose prompt was being composed wait again.
    pub fn cancel_all_composing(&mut self) {
        for entry in self.0.iter_mut().filter(|entry| matches!(entry.delivery, Delivery::Composing(_))) {
            entry.delivery = Delivery::Waiting;
        }
    }

    pub fn note_sent(&mut self, prompt: &PromptId, history: &mut Vec<HistoryRecord>) {
        if let Some(entry) = self.find_mut(|entry| entry.is_composing_as(prompt)) {
            entry.set_delivery(Delivery::Sent(prompt.clone()), history);
        }
    }

    /// Notes that the agent has taken a prompt, and gives its request. A prompt that was not in transit has none.
    pub fn note_received(&mut self, prompt: &PromptId, history: &mut Vec<HistoryRecord>) -> Option<RequestId> {
        let entry = self.in_transit_mut(prompt)?;
        entry.set_delivery(Delivery::Received(prompt.clone()), history);
        Some(entry.id())
    }

    /// Makes a request wait again, since its prompt never reached the agent.
    pub fn note_not_received(&mut self, prompt: &PromptId, history: &mut Vec<HistoryRecord>) {
        if let Some(entry) = self.in_transit_mut(prompt) {
            entry.set_delivery(Delivery::Waiting, history);
        }
    }

    /// Counts that the agent dropped a prompt of its own accord, and gives how often that request has been dropped.
    ///
    /// The request then waits for a turn of its own.
    pub fn count_drop(&mut self, prompt: &PromptId) -> u8 {
        let Some(entry) = self.in_transit_mut(prompt) else { return 0 };
        entry.needs_own_turn = true;
        entry.drops += 1;
        entry.drops
    }

    /// Lines up again the requests of a run that could not begin, and says whether it has. That is done only once.
    pub fn retry_received(&mut self, history: &mut Vec<HistoryRecord>) -> bool {
        if !self.any(QueueEntry::is_received) || self.any(|entry| entry.is_received() && entry.drops > 0) {
            return false;
        }
        for entry in self.0.iter_mut().filter(|entry| entry.is_received()) {
            entry.drops += 1;
            entry.request = entry.request.clone().resumed();
            entry.set_delivery(Delivery::Waiting, history);
        }
        true
    }

    /// Makes ordinary requests of those that have asked for the plan which is now allowed, in case they run again.
    pub fn note_plan_allowed(&mut self) {
        for entry in self.0.iter_mut().filter(|entry| entry.is_received()) {
            match &mut entry.request {
                Request::Prompt { framing: framing @ Framing::Plan, .. } => *framing = Framing::Plain,
                Request::Prompt { framing: framing @ Framing::ResumedPlan, .. } => *framing = Framing::Resumed,
                _ => {}
            }
        }
    }

    /// Accounts for every request that was with an agent process, or on its way to one, when the process was lost.
    pub fn note_process_lost(&mut self, loss: ProcessLoss, history: &mut Vec<HistoryRecord>) {
        for entry in &mut self.0 {
            // A goal command runs nothing by itself, since every start pauses the goal.
            let is_safe_to_repeat =
                !entry.request.starts_work() || (entry.request.is_goal_command() && loss != ProcessLoss::Restart);
            let delivery = match entry.delivery.clone() {
                Delivery::Composing(_) => Delivery::Waiting,
                Delivery::Sent(_) if is_safe_to_repeat => Delivery::Waiting,
                Delivery::Sent(prompt) => Delivery::InDoubt { prompt, received: false, loss },
                Delivery::Received(prompt) if loss == ProcessLoss::Restart => {
                    Delivery::InDoubt { prompt, received: true, loss }
                }
                _ => continue,
            };
            entry.set_delivery(delivery, history);
        }
    }

    /// Notes that a Stop covers the chosen requests, so that none of them is sent again.
    pub fn note_stopped(&mut self, chosen: impl Fn(&QueueEntry) -> bool) {
        for entry in &mut self.0 {
            entry.stopped |= chosen(entry);
        }
    }

    /// Lines up again the requests that were part of a stopped turn, and that the Stop does not cover.
    pub fn resume_unstopped(&mut self, history: &mut Vec<HistoryRecord>) {
        for entry in self.0.iter_mut().filter(|entry| !entry.stopped) {
            if entry.is_received() {
                entry.request = entry.request.clone().resumed();
                entry.set_delivery(Delivery::Waiting, history);
            } else if let Delivery::InDoubt { loss, .. } = &mut entry.delivery {
                *loss = ProcessLoss::Stop;
            }
        }
    }

    /// Notes that the chosen requests get the "waiting" reaction, and gives the messages that lacked it.
    pub fn add_waiting_reactions(&mut self, chosen: impl Fn(&QueueEntry) -> bool) -> Vec<Ts> {
        let mut messages = Vec::new();
        for entry in self.0.iter_mut().filter(|entry| !entry.has_waiting_reaction && chosen(entry)) {
            if let Some(message) = entry.message() {
                entry.has_waiting_reaction = true;
                messages.push(message);
            }
        }
        messages
    }

    fn find_mut(&mut self, test: impl Fn(&QueueEntry) -> bool) -> Option<&mut QueueEntry> {
        self.0.iter_mut().find(|entry| test(entry))
    }

    fn in_transit_mut(&mut self, prompt: &PromptId) -> Option<&mut QueueEntry> {
        self.find_mut(|entry| entry.is_sent_as(prompt))
    }
}

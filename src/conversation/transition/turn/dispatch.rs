//! Which requests enter the queue, and when each goes to the agent.

use super::outcome::TurnEnding;
use crate::config::FollowUps;
use crate::conversation::agent::{Instruction, Prompt};
use crate::conversation::notice::{AgentStage, Hint, Notice, Omission, TurnFailure};
use crate::conversation::state::cards::OpenCard;
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::queue::{Delivery, QueueEntry};
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::turn::TurnPhase;
use crate::conversation::transition::Transition;
use crate::conversation::watch::Observation;
use crate::conversation::{Body, Gate, MessageState, PromptId, RuntimeCommand, StatusReaction, Ts, Write};

/// How often an agent may drop one request's prompt before the request fails.
const MAX_DROPS: u8 = 3;

impl Transition<'_> {
    /// Queues a request, unless a Stop covers it or the queue is full, and says where it then stands.
    pub fn enqueue(&mut self, entry: QueueEntry) -> MessageState {
        let ts = self.ts_of(&entry);
        let starts_work = entry.request.starts_work();
        if starts_work && let Some(stopped_by) = self.saved.stopped_by(ts).cloned() {
            self.post(Notice::SentBeforeStop { message: ts, stopped_by });
            self.react_withdrawn(&entry);
            return MessageState::Withdrawn;
        }
        if self.saved.queue.is_full() {
            let write = self.live.refusals.refuse_message(ts, &mut self.saved.ids, self.now);
            self.write(write);
            return MessageState::Refused;
        }
        if self.policy.gate.awaits_restart() && !self.turn_accepts(&entry) {
            self.hint(Hint::Draining);
        }
        self.saved.note_request(ts);
        if starts_work && entry.requester.rule().is_none() && !matches!(entry.source, RequestSource::Repo { .. }) {
            self.saved.repo.note_person();
        }
        // Editing a message does not make it new: it may have run once, longer ago than is remembered.
        if starts_work && entry.message().is_some() && self.age(ts) > self.policy.limits.stale_message {
            self.saved.queue.add_late(entry);
        } else {
            self.saved.queue.add(entry);
        }
        MessageState::Queued
    }

    /// When a request was made. The thread's first message stands in for an owed pause, which nobody made.
    pub fn ts_of(&self, entry: &QueueEntry) -> Ts {
        entry.id().ts().unwrap_or(self.root)
    }

    /// Sends the commands that the agent may have now, and begins to compose the next prompt that it may have.
    pub fn dispatch(&mut self) {
        while let Some(entry) = self.next_to_dispatch().cloned()
            && !self.awaits_preview(entry.id())
            && self.turn_to_prepare().is_none()
        {
            let prompt = self.saved.ids.allocate_prompt(self.ts_of(&entry));
            self.saved.queue.begin_composing(entry.id(), prompt.clone());
            match entry.request.clone() {
                Request::Prompt { author, body, framing } => {
                    self.saved.session.is_planning |= entry.request.asks_for_plan();
                    let draft = self.draft(prompt, &entry, author, Body::clone(&body), framing);
                    self.command(RuntimeCommand::Compose(draft));
                }
                Request::Goal(command) => {
                    // A goal command has nothing to compose.
                    self.note_sent(&entry, &prompt);
                    self.live.unanswered_goal_commands.push_back(entry.id());
                    self.instruct(SavedInstruction::Request(prompt), Instruction::Goal(command));
                }
                Request::Lookup(_) => {
                    self.note_sent(&entry, &prompt);
                    self.instruct(SavedInstruction::Request(prompt), Instruction::ListCatalog);
                }
            }
        }
    }

    fn next_to_dispatch(&self) -> Option<&QueueEntry> {
        let holds_up_others =
            |entry: &QueueEntry| matches!(entry.delivery(), Delivery::Composing(_) | Delivery::InDoubt { .. });
        let agent_listens = self.live.process.is_ready() && !self.live.is_detached();
        if !agent_listens || !self.saved.stops.is_empty() || self.saved.queue.any(holds_up_others) {
            return None;
        }
        self.saved.queue.iter().find(|entry| entry.is_waiting() && self.turn_accepts(entry))
    }

    /// Whether the turn, in its present phase, can take this request.
    pub fn turn_accepts(&self, entry: &QueueEntry) -> bool {
        let Some(phase) = self.saved.turn_phase() else { return false };
        let is_this = |other: &QueueEntry| other.id() == entry.id();
        let is_first_goal_command =
            self.saved.queue.iter().find(|other| other.request.is_goal_command()).is_some_and(is_this);
        match (phase, self.policy.gate) {
            _ if self.is_too_permissive_for(entry) => false,
            (TurnPhase::Starting, Gate::Open | Gate::Draining | Gate::ShuttingDown) => self.saved.starts_turn(entry),
            (TurnPhase::Running(_) | TurnPhase::BetweenRuns, _) if !entry.request.starts_work() => {
                is_first_goal_command || entry.request.is_lookup()
            }
            (TurnPhase::BetweenRuns, Gate::Open) => self.saved.queue.next_in_line().is_some_and(is_this),
            (TurnPhase::Running(_), Gate::Open) if entry.request.is_goal_command() => {
                is_first_goal_command && self.pursues_goal()
            }
            (TurnPhase::Running(_), Gate::Open | Gate::Draining) => self.can_be_steered(entry),
            _ => false,
        }
    }

    fn can_be_steered(&self, entry: &QueueEntry) -> bool {
        let objects_to_card = |open: &OpenCard| open.objection.as_ref().is_some_and(|it| entry.is_at(it.message));
        // What follows `!plan` may be about that task, which the running turn must not begin.
        let is_earlier_plan = |it: &QueueEntry| it.is_unsent() && it.request.asks_for_plan() && it.id() < entry.id();
        self.settings().abilities().steer
            && !self.saved.queue.any(is_earlier_plan)
            && (self.policy.channel.follow_ups == FollowUps::Steer || self.saved.cards.iter().any(objects_to_card))
            && !self.saved.queue.is_compacting()
            && !entry.needs_own_turn
            && !entry.request.is_goal_command()
    }

    /// Sends a prompt, unless something has come between since its composing began.
    pub fn on_composed(&mut self, prompt: Prompt, omissions: Vec<Omission>) {
        let Some(entry) = self.saved.queue.composing(&prompt.id).cloned() else { return };
        // A goal's next run may have begun meanwhile, and waiting for a long enough break could take for ever.
        let joins_goal = self.pursues_goal() && self.policy.gate == Gate::Open;
        let may_send = self.saved.stops.is_empty()
            && !self.live.is_detached()
            && (joins_goal || self.turn_accepts(&entry))
            && self.spent_budget(&entry.requester).is_none();
        if !may_send {
            return self.saved.queue.cancel_composing(&prompt.id);
        }
        if !omissions.is_empty() {
            self.post(Notice::Omitted(omissions));
        }
        self.note_sent(&entry, &prompt.id);
        self.instruct(SavedInstruction::Request(prompt.id.clone()), Instruction::Prompt(prompt));
        self.check_for_slash_command(&entry);
    }

    fn note_sent(&mut self, entry: &QueueEntry, prompt: &PromptId) {
        self.saved.queue.note_sent(prompt, &mut self.effects.records);
        if let Some(turn) = &mut self.saved.turn
            && entry.request.starts_work()
        {
            turn.oldest_request = turn.oldest_request.min(entry.id());
            turn.requester = entry.requester.clone();
            if turn.phase != TurnPhase::Starting {
                self.react_waiting(|entry| entry.is_sent_as(prompt));
            }
        }
        self.observe(Observation::Awaiting(AgentStage::ReceivingPrompt));
    }

    pub fn on_prompt_received(&mut self, prompt: &PromptId) {
        let Some(id) = self.saved.queue.note_received(prompt, &mut self.effects.records) else { return };
        let joins_others = self.saved.queue.any(|entry| entry.is_received() && entry.id() != id);
        let joins_turn = self.saved.turn.as_ref().is_some_and(|turn| turn.oldest_request != id);
        self.live.owes_reply = joins_others || joins_turn;
        if !self.saved.queue.is_compacting() {
            self.note_context_received(prompt);
        }
    }

    pub fn on_prompt_dropped(&mut self, prompt: &PromptId) {
        if self.saved.queue.in_transit(prompt).is_none() {
            return;
        }
        // A Stop tells the agent to drop its prompts, so those drops don't count.
        if self.saved.stops.is_empty() && self.saved.queue.count_drop(prompt) >= MAX_DROPS {
            return self.fail_prompt(prompt, TurnFailure::PromptDropped { times: MAX_DROPS });
        }
        self.saved.queue.note_not_received(prompt, &mut self.effects.records);
        self.withdraw_stopped();
    }

    /// Gives its outcome to the request whose prompt could not be composed or delivered.
    pub fn fail_prompt(&mut self, prompt: &PromptId, failure: TurnFailure) {
        let has_failed = |entry: &QueueEntry| entry.is_composing_as(prompt) || entry.is_sent_as(prompt);
        let Some(failed) = self.saved.queue.iter().find(|entry| has_failed(entry)).cloned() else { return };
        if !failed.is_stopped() && self.saved.starts_turn(&failed) {
            return self.end_turn(TurnEnding::Failed(failure));
        }
        let entries = self.saved.queue.take(has_failed);
        if failed.is_stopped() {
            self.close_requests(&entries, MessageState::Withdrawn);
        } else {
            self.post_outcome(&entries, TurnEnding::Failed(failure));
        }
    }

    /// Puts the "waiting" reaction on each message that waits behind other work.
    pub fn present_waiting_reactions(&mut self) {
        let waits_for_push = self.saved.repo.handover.is_some();
        let waits_for_process = self.saved.queue.next_in_line().is_some_and(|next| self.waits_for_other_process(next));
        if !self.saved.is_working() && !waits_for_push && !waits_for_process && !self.policy.gate.awaits_restart() {
            return;
        }
        // The request that a turn is starting for waits only while the turn is in line for a slot.
        let being_served =
            if self.live.process.is_queued() { None } else { self.saved.starting_request().map(QueueEntry::id) };
        self.react_waiting(|entry| {
            Some(entry.id()) != being_served && entry.is_unsent() && entry.request.starts_work()
        });
    }

    fn react_waiting(&mut self, chosen: impl Fn(&QueueEntry) -> bool) {
        for message in self.saved.queue.add_waiting_reactions(chosen) {
            self.write(Write::AddReaction { message, reaction: StatusReaction::Waiting });
        }
    }
}

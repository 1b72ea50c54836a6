//! What a message is to the thread: a request, a command, a Stop, an answer or context.

use crate::conversation::notice::Hint;
use crate::conversation::state::ThreadOpening;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::unattended::ScheduledRoot;
use crate::conversation::transition::Transition;
use crate::conversation::{
    Actor, Audience, Author, Body, CommandName, HistoryRecord, Intent, Message, MessageState, MissingContent,
    StatusReaction, Stop, StopSource, StopTarget, Ts, UserId, Write,
};

impl Transition<'_> {
    pub fn on_message(&mut self, message: Message) {
        let Message { ts, client_id, author, body, .. } = message.clone();
        self.saved.scheduled_root.note_reply();
        // The message's own record goes before those of what it causes.
        let place = self.effects.records.len();
        if let Some(state) = self.take_message(message) {
            let record = HistoryRecord::Message { ts, client_id, author: Some(author), text: body.text, state };
            self.effects.records.insert(place, record);
        }
    }

    /// Acts on a message, and says where it then stands. A message that does not concern the bot has no state.
    fn take_message(&mut self, message: Message) -> Option<MessageState> {
        let follows_opening = self.saved.opened().is_some_and(|opened| message.ts > opened);
        let Author::Person(user) = message.author.clone() else {
            return if follows_opening { Some(self.keep_as_context(message)) } else { None };
        };
        let addresses_bot = message.audience == Audience::Bot;
        let concerns_bot = addresses_bot || follows_opening;
        let intent = intent_of(&message);
        // An approver need not be allowed to instruct the bot.
        let is_approval = message.by_approver && matches!(intent, Intent::Command(CommandName::Allow, _));
        if !message.allowed && !is_approval {
            if addresses_bot || (follows_opening && !matches!(intent, Intent::Prompt | Intent::Courtesy)) {
                self.hint(Hint::NotAllowed);
            } else if intent == Intent::Prompt {
                self.on_remark_under_card(&user, &message);
            }
            return if concerns_bot { Some(MessageState::Refused) } else { None };
        }
        if addresses_bot && message.allowed {
            self.open_thread(&user, &message);
        }
        match intent {
            // A Stop counts even before the opening, since the message that it is aimed at may still be on its way.
            Intent::Stop => {
                self.on_stop(Stop::typed(&user, message.ts));
                Some(MessageState::Handled)
            }
            _ if !concerns_bot => None,
            Intent::Command(name, rest) => Some(self.run_command(name, rest, &user, message)),
            Intent::UnknownCommand(name) => {
                self.hint(Hint::UnknownCommand(name));
                Some(MessageState::Handled)
            }
            // Whoever calls the bot into a thread expects to hear from it, whatever their words.
            Intent::Courtesy if follows_opening || message.direct => Some(self.keep_as_context(message)),
            Intent::Prompt | Intent::Courtesy if addresses_bot || self.needs_no_mention(&user, &message) => {
                Some(self.take_request(&user, message))
            }
            Intent::Prompt | Intent::Courtesy => {
                self.on_remark_under_card(&user, &message);
                Some(self.keep_as_context(message))
            }
        }
    }

    /// Makes this message the thread's opening, unless an earlier one is.
    fn open_thread(&mut self, by: &UserId, message: &Message) {
        let ts = message.ts;
        if self.saved.opened().is_none_or(|opened| ts < opened) {
            // A direct message carries on from the ones before it, although each has a thread of its own.
            let earlier_messages_due = ts != self.root || message.direct;
            self.saved.opening = Some(ThreadOpening { by: Actor::Person(by.clone()), ts, earlier_messages_due });
        }
    }

    fn needs_no_mention(&self, user: &UserId, message: &Message) -> bool {
        if message.audience != Audience::Unstated || message.through_tool {
            return false;
        }
        let opened_thread = self.saved.opener().is_some_and(|opener| opener.is_person(user));
        (opened_thread && !self.saved.muted) || self.is_asked(user)
    }

    /// Takes words that are meant for the agent: the answer to its question, or else a new request.
    fn take_request(&mut self, user: &UserId, message: Message) -> MessageState {
        if self.answer_by_typing(user, &message) {
            return MessageState::Handled;
        }
        let is_empty = message.body.is_empty() && !self.has_context();
        self.remember_material(&message, is_empty);
        if is_empty {
            self.post_help();
            return MessageState::Handled;
        }
        let request = Request::prompt(Actor::Person(user.clone()), message.body.clone());
        let implied_choice = self.implied_choice(&message);
        let state = self.enqueue(entry_for(&message, user, request));
        if state == MessageState::Queued {
            implied_choice.into_iter().for_each(|choice| self.begin_choice(choice));
            self.on_request_under_card(user, message.ts);
        }
        state
    }

    pub fn on_edit(&mut self, mut message: Message) {
        let ts = message.ts;
        if message.lacking == Some(MissingContent::Material)
            && let Some(known) = self.known_body(ts)
        {
            message.body.merge(known);
        }
        let is_replaced = |entry: &&QueueEntry| match entry.source {
            RequestSource::Message { revised, .. } => revised < message.revised,
            _ => false,
        };
        if self.saved.remarks.at(ts).is_some_and(|remark| !remark.is_supplement) {
            // The edit may have added the mention that was forgotten.
            self.saved.remarks.remove(ts);
            self.take_message_again(message);
        } else if let Some(replaced) = self.saved.queue.unsent_at(ts).filter(is_replaced).cloned() {
            self.replace_request(&replaced, message);
        } else if message.body.has_material() {
            self.on_copy(message);
        }
    }

    /// Puts the new version of a message in the place of its unsent request.
    fn replace_request(&mut self, replaced: &QueueEntry, mut message: Message) {
        let ts = message.ts;
        self.saved.queue.take(|entry| entry.is_at(ts));
        // The message was meant for the bot, and rewording it does not change that.
        if message.audience == Audience::Unstated {
            message.audience = Audience::Bot;
        }
        self.take_message_again(message);
        if self.saved.queue.at(ts).is_some() {
            self.saved.queue.carry_over(replaced);
        } else if replaced.has_waiting_reaction() {
            self.write(Write::RemoveReaction { message: ts, reaction: StatusReaction::Waiting });
        }
    }

    /// What the thread holds of a message that is a remark or a request without an outcome.
    fn known_body(&self, ts: Ts) -> Option<&Body> {
        match self.saved.remarks.at(ts) {
            Some(remark) => Some(&remark.body),
            None => self.saved.queue.at(ts)?.request.body(),
        }
    }

    /// Acts on a new version of a message that the history has already.
    pub(super) fn take_message_again(&mut self, message: Message) {
        let ts = message.ts;
        self.record(HistoryRecord::MessageEdited { ts, text: message.body.text.clone() });
        let state = self.take_message(message).unwrap_or(MessageState::Withdrawn);
        self.record(HistoryRecord::MessageMoved { ts, state });
    }

    pub fn on_deletion(&mut self, ts: Ts, at: Option<Ts>) {
        let state = MessageState::Withdrawn;
        // If the message itself is still on its way, this record makes it a repeat.
        self.record(HistoryRecord::Message { ts, client_id: None, author: None, text: String::new(), state });
        self.saved.remarks.remove(ts);
        for entry in self.saved.queue.take(|entry| entry.is_at(ts) && entry.is_unsent()) {
            self.withdraw_acceptance(&entry);
            self.record(HistoryRecord::MessageMoved { ts, state });
        }
        // A request that the agent has not taken yet must not be sent a second time.
        self.saved.queue.note_stopped(|entry| entry.is_at(ts) && !entry.is_received());
        if ts == self.root && self.saved.opening.is_some() && self.saved.scheduled_root != ScheduledRoot::Removed {
            let key = format!("deletion:{}", self.saved.ids.last()).into();
            let target = at.map_or(StopTarget::Newest, StopTarget::Thread);
            self.on_stop(Stop { key, by: Actor::System, source: StopSource::Deletion, target });
        }
    }
}

/// The queue's entry for a request that this person made with this message.
pub(super) fn entry_for(message: &Message, user: &UserId, request: Request) -> QueueEntry {
    let source = RequestSource::Message { ts: message.ts, revised: message.revised };
    QueueEntry::new(source, Actor::Person(user.clone()), request)
}

/// What a person's message asks for, given whom it addresses and how it was posted.
fn intent_of(message: &Message) -> Intent {
    if message.audience == Audience::SomeoneElse {
        return Intent::Prompt;
    }
    match Intent::parse(&message.body.text) {
        Intent::Stop => Intent::Stop,
        // A tool may post anything in a person's name, so it has to mention the bot to command it.
        _ if message.through_tool && message.audience != Audience::Bot => Intent::Prompt,
        Intent::Courtesy if message.body.has_sender_material() => Intent::Prompt,
        intent => intent,
    }
}

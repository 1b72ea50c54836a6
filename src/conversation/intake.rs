//! What a message is to the thread: a request, a command, a Stop, an answer or context.

use super::notice::{Hint, Notice};
use super::queue::{Delivery, QueueEntry, Request, RequestSource};
use super::state::ThreadOpening;
use super::transition::Transition;
use super::{
    Audience, Author, Body, HistoryRecord, Intent, Message, MessageState, MissingContent, StatusReaction, Stop,
    StopSource, StopTarget, Ts, UserId, Write,
};

impl Transition<'_> {
    pub(super) fn hear(&mut self, message: Message) {
        let Message { ts, client_id, author, body, .. } = message.clone();
        let first = self.out.records.len();
        if let Some(state) = self.take_in(message) {
            let record = HistoryRecord::Message { ts, client_id, author: Some(author), text: body.text, state };
            self.out.records.insert(first, record);
        }
    }

    /// Gives nothing for a message that is none of the bot's business.
    fn take_in(&mut self, message: Message) -> Option<MessageState> {
        let in_session = self.saved.opened().is_some_and(|opened| message.ts > opened);
        let Author::Person(user) = message.author.clone() else {
            return in_session.then(|| self.set_aside(message));
        };
        let called = message.audience == Audience::Bot;
        let typed = meaning(&message);
        if !message.allowed {
            if called || (in_session && !matches!(typed, Intent::Prompt | Intent::Courtesy)) {
                self.hint(Hint::NotAllowed);
            }
            return (called || in_session).then_some(MessageState::Refused);
        }
        if called {
            self.open(&user, &message);
        }
        match typed {
            // Even with no session: the message that it is aimed at may still be on its way.
            Intent::Stop => {
                self.stop(Stop::typed(&user, message.ts));
                Some(MessageState::Handled)
            }
            _ if !called && !in_session => None,
            Intent::Command(name, rest) => Some(self.command(name, rest, user, message)),
            Intent::UnknownCommand(name) => {
                self.hint(Hint::UnknownCommand(name));
                Some(MessageState::Handled)
            }
            // Whoever calls the bot into a thread expects to hear from it, whatever their words.
            Intent::Courtesy if in_session || message.direct => Some(self.set_aside(message)),
            Intent::Prompt | Intent::Courtesy if called || self.needs_no_mention(&user, &message) => {
                Some(self.take_prompt(user, message))
            }
            Intent::Prompt | Intent::Courtesy => Some(self.set_aside(message)),
        }
    }

    fn open(&mut self, by: &UserId, message: &Message) {
        let ts = message.ts;
        if self.saved.opened().is_none_or(|opened| ts < opened) {
            // A direct message carries on from the ones before it, although each has a thread of its own.
            let backstory_due = ts != self.root || message.direct;
            self.saved.opening = Some(ThreadOpening { by: by.clone(), ts, backstory_due });
        }
    }

    fn needs_no_mention(&self, user: &UserId, message: &Message) -> bool {
        if message.audience != Audience::Unstated || message.through_tool {
            return false;
        }
        let started_it = self.saved.opening.as_ref().is_some_and(|opening| opening.by == *user);
        (started_it && !self.saved.muted) || self.is_asked_a_question(user)
    }

    fn take_prompt(&mut self, user: UserId, message: Message) -> MessageState {
        if self.answer_by_typing(&user, &message) {
            return MessageState::Handled;
        }
        let is_empty = message.body.is_empty() && !self.has_context();
        self.note_material(&message, is_empty);
        if is_empty {
            self.post(Notice::Help);
            return MessageState::Handled;
        }
        let request = Request::prompt(user.clone(), message.body);
        self.enqueue(QueueEntry::new(message.ts, RequestSource::Message(message.revised), user, request))
    }

    pub(super) fn hear_edit(&mut self, mut message: Message) {
        let ts = message.ts;
        if let (Some(MissingContent::Material), Some(known)) = (message.lacking, self.known_body(ts)) {
            message.body.merge(known);
        }
        if self.saved.asides.iter().any(|aside| aside.ts == ts && !aside.is_supplement) {
            // The edit may have added the mention that was forgotten.
            self.saved.asides.retain(|aside| aside.ts != ts);
            self.hear_again(message);
        } else if let Some(entry) = self.saved.queue.iter().find(|entry| entry.ts == ts && entry.is_unsent())
            && matches!(entry.source, RequestSource::Message(revised) if revised < message.revised)
        {
            let (marked, was_late) = (entry.marked, entry.delivery == Delivery::Late);
            self.saved.queue.retain(|entry| entry.ts != ts);
            // It was meant for the bot, and rewording it does not change that.
            let audience = if message.audience == Audience::Unstated { Audience::Bot } else { message.audience };
            self.hear_again(Message { audience, ..message });
            match self.saved.queue.iter_mut().find(|entry| entry.ts == ts) {
                Some(entry) => {
                    entry.marked = marked;
                    entry.delivery = if was_late { Delivery::Late } else { Delivery::Waiting };
                }
                None if marked => self.out.writes.push(Write::Unmark(ts, StatusReaction::Waiting)),
                None => {}
            }
        } else if message.body.has_material() {
            self.hear_copy(message);
        }
    }

    /// What the thread holds of a message that is a remark or a request without an outcome.
    fn known_body(&self, ts: Ts) -> Option<&Body> {
        let aside = self.saved.asides.iter().find(|aside| aside.ts == ts).map(|aside| &*aside.body);
        aside.or_else(|| self.saved.queue.iter().find(|entry| entry.ts == ts)?.request.body())
    }

    pub(super) fn hear_again(&mut self, message: Message) {
        let ts = message.ts;
        self.record(HistoryRecord::MessageEdited(ts, message.body.text.clone()));
        let state = self.take_in(message).unwrap_or(MessageState::Withdrawn);
        self.record(HistoryRecord::MessageMoved(ts, state));
    }

    pub(super) fn hear_deletion(&mut self, ts: Ts, at: Option<Ts>) {
        // If the message itself is still on its way, this record makes it a repeat.
        let text = String::new();
        self.record(HistoryRecord::Message { ts, client_id: None, author: None, text, state: MessageState::Withdrawn });
        self.saved.asides.retain(|aside| aside.ts != ts);
        let unsent = |entry: &mut QueueEntry| entry.ts == ts && entry.is_unsent();
        for entry in Vec::from_iter(self.saved.queue.extract_if(.., unsent)) {
            self.withdraw_offer(&entry);
            self.record(HistoryRecord::MessageMoved(ts, MessageState::Withdrawn));
        }
        // One that the agent has not taken yet must not be sent a second time.
        if let Some(entry) = self.saved.queue.iter_mut().find(|entry| entry.ts == ts) {
            entry.stopped |= !matches!(entry.delivery, Delivery::Received(_));
        }
        if ts == self.root && self.saved.opening.is_some() {
            let key = format!("deletion:{}", self.saved.last_serial).into();
            self.stop(Stop {
                key,
                by: None,
                way: StopSource::Deletion,
                aim: at.map_or(StopTarget::Newest, StopTarget::Thread),
            });
        }
    }
}

/// What a person's message asks for, given whom it addresses and how it was posted.
fn meaning(message: &Message) -> Intent {
    if message.audience == Audience::SomeoneElse {
        return Intent::Prompt;
    }
    match Intent::parse(&message.body.text) {
        Intent::Stop => Intent::Stop,
        // A tool may post anything in a person's name, so it has to mention the bot to command it.
        _ if message.through_tool && message.audience != Audience::Bot => Intent::Prompt,
        Intent::Courtesy if message.body.brings_something() => Intent::Prompt,
        typed => typed,
    }
}

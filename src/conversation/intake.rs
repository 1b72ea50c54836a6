//! What a message is to the thread: a request, a command, a Stop, an answer or context.

use super::notice::{Hint, Notice};
use super::prompt::Remark;
use super::queue::{Delivery, Entry, Request, Source};
use super::state::Opening;
use super::step::{Step, push_bounded};
use super::{Aim, Audience, Author, Mark, Message, MessageState, Record, Stop, Ts, Typed, UserId, Way, Write};

/// How many remarks are kept for the next prompt. The oldest give way.
const MAX_ASIDES: usize = 100;

impl Step<'_> {
    pub(super) fn hear(&mut self, message: Message) {
        let Message { ts, client_id, author, body, .. } = message.clone();
        let first = self.out.records.len();
        if let Some(state) = self.take_in(message) {
            let record = Record::Message { ts, client_id, author: Some(author), text: body.text, state };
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
        let typed = match message.audience {
            Audience::SomeoneElse => Typed::Prompt,
            _ => Typed::parse(&message.body.text),
        };
        if !message.allowed {
            if called || (in_session && typed != Typed::Prompt) {
                self.hint(Hint::NotAllowed);
            }
            return (called || in_session).then_some(MessageState::Refused);
        }
        if called {
            self.open(&user, message.ts);
        }
        match typed {
            // Even with no session: the message that it is aimed at may still be on its way.
            Typed::Stop => {
                self.stop(Stop::typed(&user, message.ts));
                Some(MessageState::Handled)
            }
            _ if !called && !in_session => None,
            Typed::Command(name, rest) => {
                let (name, rest) = (name.to_lowercase(), rest.to_owned());
                Some(self.command(&name, rest, user, message))
            }
            Typed::Prompt if called || self.needs_no_mention(&user, message.audience) => {
                Some(self.take_prompt(user, message))
            }
            Typed::Prompt => Some(self.set_aside(message)),
        }
    }

    fn open(&mut self, by: &UserId, ts: Ts) {
        if self.saved.opened().is_none_or(|opened| ts < opened) {
            self.saved.opening = Some(Opening { by: by.clone(), ts, backstory_due: ts != self.root });
        }
    }

    fn needs_no_mention(&self, user: &UserId, audience: Audience) -> bool {
        let started_it = self.saved.opening.as_ref().is_some_and(|opening| opening.by == *user);
        audience == Audience::Unstated && ((started_it && !self.saved.muted) || self.is_asked_a_question(user))
    }

    fn take_prompt(&mut self, user: UserId, message: Message) -> MessageState {
        if self.answer_by_typing(&user, &message) {
            return MessageState::Handled;
        }
        let has_context = !self.saved.asides.is_empty() || self.backstory().is_some();
        if message.body.text.trim().is_empty() && message.body.files.is_empty() && !has_context {
            self.post(Notice::Help);
            return MessageState::Handled;
        }
        let request = Request::prompt(user.clone(), message.body);
        self.enqueue(Entry::new(message.ts, Source::Message(message.revised), user, request))
    }

    pub(super) fn set_aside(&mut self, message: Message) -> MessageState {
        push_bounded(&mut self.saved.asides, Remark::new(message.ts, message.author, message.body), MAX_ASIDES);
        self.saved.asides.sort_by_key(|aside| aside.ts);
        MessageState::Context
    }

    pub(super) fn hear_edit(&mut self, message: Message) {
        let ts = message.ts;
        if self.saved.asides.iter().any(|aside| aside.ts == ts) {
            // The edit may have added the mention that was forgotten.
            self.saved.asides.retain(|aside| aside.ts != ts);
            self.hear_again(message);
        } else if let Some(entry) = self.saved.queue.iter().find(|entry| entry.ts == ts && entry.is_unsent())
            && matches!(entry.source, Source::Message(revised) if revised < message.revised)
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
                None if marked => self.out.writes.push(Write::Unmark(ts, Mark::Waiting)),
                None => {}
            }
        }
    }

    fn hear_again(&mut self, message: Message) {
        let ts = message.ts;
        self.record(Record::MessageEdited(ts, message.body.text.clone()));
        let state = self.take_in(message).unwrap_or(MessageState::Withdrawn);
        self.record(Record::MessageMoved(ts, state));
    }

    pub(super) fn hear_deletion(&mut self, ts: Ts, at: Option<Ts>) {
        // If the message itself is still on its way, this record makes it a repeat.
        let text = String::new();
        self.record(Record::Message { ts, client_id: None, author: None, text, state: MessageState::Withdrawn });
        self.saved.asides.retain(|aside| aside.ts != ts);
        let unsent = |entry: &mut Entry| entry.ts == ts && entry.is_unsent();
        if self.saved.queue.extract_if(.., unsent).count() > 0 {
            self.record(Record::MessageMoved(ts, MessageState::Withdrawn));
        }
        // One that the agent has not taken yet must not be sent a second time.
        if let Some(entry) = self.saved.queue.iter_mut().find(|entry| entry.ts == ts) {
            entry.stopped |= !matches!(entry.delivery, Delivery::Received(_));
        }
        if ts == self.root && self.saved.opening.is_some() {
            let key = format!("deletion:{}", self.saved.last_serial).into();
            self.stop(Stop { key, by: None, way: Way::Deletion, aim: at.map_or(Aim::Newest, Aim::Thread) });
        }
    }
}

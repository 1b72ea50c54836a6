//! Context: what the agent is given to read besides the message that it is to act on.
//!
//! Remarks that come while the bot is in a thread wait in the thread's state for the next prompt. What was said
//! earlier is read from Slack when a session needs it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prompt::{Framing, PromptDraft};
use super::queue::{Delivery, QueueEntry};
use super::transition::Transition;
use super::{Audience, Author, Body, Intent, Message, MessageState, PromptId, Ts, UserId};

/// How many remarks are kept for the next prompt. The oldest give way.
const MAX_ASIDES: usize = 100;
/// How much of one remark is passed on, in characters. A message of the bot's own fits.
const MAX_REMARK: usize = 12_000;

/// Something that was said, which the agent reads but does not obey.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub ts: Ts,
    pub author: Author,
    pub body: Arc<Body>,
    /// Its address in Slack. It is filled in when a prompt is composed.
    #[serde(skip)]
    pub link: Option<String>,
    /// What became of it, if it is read back from Slack and the bot has had it before.
    #[serde(skip)]
    pub outcome: Option<MessageState>,
    /// It is only the files and quotes of a request, which went to the agent without them.
    #[serde(default)]
    pub(super) is_supplement: bool,
    /// The last prompt that took it along.
    pub(super) carrier: Option<PromptId>,
}

impl Remark {
    pub fn new(ts: Ts, author: Author, mut body: Body) -> Self {
        body.shorten(MAX_REMARK);
        Self { ts, author, body: Arc::new(body), link: None, outcome: None, is_supplement: false, carrier: None }
    }

    /// Whether an earlier prompt was made of it, so that its sender has heard of whatever can't be passed on.
    pub fn was_a_request(&self) -> bool {
        self.outcome.is_some_and(|outcome| outcome != MessageState::Context)
    }

    pub(super) fn add_material(&mut self, mut more: Body) {
        more.shorten(MAX_REMARK);
        Arc::make_mut(&mut self.body).add_material(more);
        // A prompt that has taken it along has not taken these.
        self.carrier = None;
    }
}

/// Which of a thread's earlier messages a session has still to be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EarlierMessages {
    /// The message that called the bot in. Whatever came before it belongs, whoever wrote it.
    pub opening: Ts,
    /// The last Stop. A request from before it that the bot has not had yet is withdrawn already.
    pub cut_off: Option<Ts>,
    pub recap: Option<Recap>,
}

/// The conversation since the opening, with its questions and answers, for a session that replaces another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recap {
    /// The last `!new`, behind which no session looks.
    pub after: Option<Ts>,
    /// The request that the session begins with.
    pub before: Ts,
}

/// A message that was found in Slack's history, with what the bot knows of it.
pub struct PastMessage {
    pub message: Message,
    /// Nothing if the bot never took it, or has forgotten it.
    pub state: Option<MessageState>,
    /// It carries the reaction with which the bot marks a withdrawn message.
    pub marked_withdrawn: bool,
}

impl EarlierMessages {
    /// The remark that a message of the thread makes, if it belongs to this backstory.
    pub fn select(self, mut past: PastMessage) -> Option<Remark> {
        let Message { ts, author, audience, .. } = &past.message;
        let is_request = matches!(author, Author::Person(_)) && *audience == Audience::Bot;
        if is_request && past.state.is_none() && Some(*ts) <= self.cut_off && self.recap.is_none() {
            return None;
        }
        if *ts < self.opening && past.state == Some(MessageState::Refused) {
            past.state = None;
        }
        let belongs = match self.recap {
            None => *ts < self.opening && past.state.is_none() && *author != Author::Agent,
            Some(Recap { before, .. }) => (*ts < before || *author == Author::Agent) && !past.is_open(),
        };
        if belongs { past.into_remark() } else { None }
    }
}

impl PastMessage {
    /// The remark that it makes, unless it was withdrawn, refused, or only a command.
    pub fn into_remark(self) -> Option<Remark> {
        let Message { ts, author, body, .. } = self.message;
        let is_command = matches!(author, Author::Person(_))
            && match Intent::parse(&body.text) {
                Intent::Stop => true,
                Intent::Command(name, _) => !name.carries_words(),
                // It may have been meant for another bot.
                Intent::UnknownCommand(_) => self.state == Some(MessageState::Handled),
                Intent::Prompt | Intent::Courtesy => false,
            };
        let was_turned_away = matches!(self.state, Some(MessageState::Withdrawn | MessageState::Refused));
        if is_command || was_turned_away || self.marked_withdrawn || body.is_empty() {
            return None;
        }
        Some(Remark { outcome: self.state, ..Remark::new(ts, author, body) })
    }

    /// Whether it is a request that may yet reach the agent by itself.
    fn is_open(&self) -> bool {
        use MessageState::{InDoubt, Offered, Queued, Received, Sent};
        matches!(self.state, Some(Queued | Sent | Received | InDoubt | Offered))
    }
}

impl Transition<'_> {
    pub(super) fn set_aside(&mut self, message: Message) -> MessageState {
        self.keep_remark(Remark::new(message.ts, message.author, message.body));
        MessageState::Context
    }

    /// Keeps for the next prompt the files and quotes that can't go with their own message.
    pub(super) fn set_supplement_aside(&mut self, ts: Ts, author: Author, material: Body) {
        self.keep_remark(Remark { is_supplement: true, ..Remark::new(ts, author, material) });
    }

    fn keep_remark(&mut self, remark: Remark) {
        let asides = &mut self.saved.asides;
        asides.retain(|aside| aside.ts != remark.ts);
        asides.insert(asides.partition_point(|aside| aside.ts < remark.ts), remark);
        if asides.len() > MAX_ASIDES {
            asides.remove(0);
            self.saved.asides_overflowed = true;
        }
    }

    /// Whether the thread holds messages that the agent has still to be given.
    pub(super) fn has_context(&self) -> bool {
        let opening = self.saved.opening.as_ref();
        let was_called_in = opening.is_some_and(|opening| opening.backstory_due && opening.ts != self.root);
        !self.saved.asides.is_empty() || was_called_in || self.saved.session.recap_due
    }

    /// Makes the next session start with nothing of what was said up to `ts`.
    pub(super) fn forget_context(&mut self, ts: Ts) {
        self.saved.blank_since = Some(ts);
        self.saved.asides.retain(|aside| aside.ts > ts);
        self.saved.asides_overflowed = false;
        self.backstory_delivered();
    }

    pub(super) fn draft(
        &mut self,
        id: PromptId,
        entry: &QueueEntry,
        author: UserId,
        body: &Body,
        framing: Framing,
    ) -> PromptDraft {
        // What a prompt on its way carries is not passed on a second time.
        let on_its_way = |carrier: &PromptId| {
            self.saved.queue.iter().any(|entry| matches!(&entry.delivery, Delivery::Sent(id) if id == carrier))
        };
        let mut remarks = Vec::new();
        for aside in self.saved.asides.iter_mut().filter(|aside| !aside.carrier.as_ref().is_some_and(on_its_way)) {
            aside.carrier = Some(id.clone());
            remarks.push(aside.clone());
        }
        let abilities = self.abilities();
        let instructions = self.policy.channel.instructions.clone().unwrap_or_default();
        PromptDraft {
            id,
            asker: entry.user.clone(),
            author,
            body: body.clone(),
            framing,
            remarks,
            has_gap: self.saved.asides_overflowed,
            earlier_messages: self.earlier_messages(entry.ts),
            briefing: (!self.saved.session.briefed).then_some(instructions),
            prose: abilities.prose,
            images: abilities.images,
        }
    }

    fn earlier_messages(&self, request: Ts) -> Option<EarlierMessages> {
        let opening = self.saved.opening.as_ref()?;
        let recap = self.saved.session.recap_due.then_some(Recap { after: self.saved.blank_since, before: request });
        let cut_off = self.saved.cut_off.as_ref().map(|cut_off| cut_off.ts);
        (opening.backstory_due || recap.is_some()).then_some(EarlierMessages { opening: opening.ts, cut_off, recap })
    }

    /// Notes that the agent has taken the prompt, and with it all the context that it carried.
    pub(super) fn context_delivered(&mut self, prompt: &PromptId) {
        self.saved.asides.retain(|aside| aside.carrier.as_ref() != Some(prompt));
        self.saved.asides_overflowed = false;
        self.saved.session.briefed = true;
        self.backstory_delivered();
    }

    fn backstory_delivered(&mut self) {
        self.saved.session.recap_due = false;
        if let Some(opening) = &mut self.saved.opening {
            opening.backstory_due = false;
        }
    }
}

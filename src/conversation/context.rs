//! Context: what the agent is given to read besides the message that it is to act on.
//!
//! Remarks that come while the bot is in a thread wait in the thread's state for the next prompt. What was said
//! earlier is read from Slack when a session needs it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prompt::{Draft, Framing};
use super::queue::{Delivery, Entry};
use super::step::Step;
use super::{Audience, Author, Body, Message, MessageState, PromptId, Ts, Typed, UserId};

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
    /// It was a request, and a Stop ended its turn.
    #[serde(skip)]
    pub was_stopped: bool,
    /// It is only the files and quotes of a request, which went to the agent without them.
    #[serde(default)]
    pub(super) is_supplement: bool,
    /// The last prompt that took it along.
    pub(super) carrier: Option<PromptId>,
}

impl Remark {
    pub fn new(ts: Ts, author: Author, mut body: Body) -> Self {
        body.shorten(MAX_REMARK);
        Self { ts, author, body: Arc::new(body), link: None, was_stopped: false, is_supplement: false, carrier: None }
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
pub enum Backstory {
    /// What others said before this message called the bot in.
    BeforeOpening(Ts),
    /// The conversation so far, with its questions and answers, for a session that replaces another.
    Recap {
        /// The last `!new`, behind which no session looks.
        after: Option<Ts>,
        /// The request that the session begins with.
        before: Ts,
    },
}

/// A message that was found in Slack's history, with what the bot knows of it.
pub struct PastMessage {
    pub message: Message,
    /// Nothing if the bot never took it, or has forgotten it.
    pub state: Option<MessageState>,
    /// It carries the reaction with which the bot marks a withdrawn message.
    pub marked_withdrawn: bool,
}

impl Backstory {
    /// The remark that a message of the thread makes, if it belongs to this backstory.
    pub fn select(self, past: PastMessage) -> Option<Remark> {
        let message = &past.message;
        let belongs = match self {
            // A request that the bot has not taken yet is still on its way, and will be run.
            Self::BeforeOpening(opening) => {
                let is_request = matches!(message.author, Author::Person(_)) && message.audience == Audience::Bot;
                message.ts < opening && past.state.is_none() && message.author != Author::Agent && !is_request
            }
            Self::Recap { before, .. } => (message.ts < before || message.author == Author::Agent) && !past.is_open(),
        };
        if belongs { past.into_remark() } else { None }
    }
}

impl PastMessage {
    /// The remark that it makes, unless it was withdrawn, refused, or only a command.
    pub fn into_remark(self) -> Option<Remark> {
        let Message { ts, author, body, .. } = self.message;
        let is_command = matches!(author, Author::Person(_))
            && match Typed::parse(&body.text) {
                Typed::Stop | Typed::UnknownCommand(_) => true,
                Typed::Command(name, _) => !name.carries_words(),
                Typed::Prompt | Typed::Courtesy => false,
            };
        let was_turned_away = matches!(self.state, Some(MessageState::Withdrawn | MessageState::Refused));
        if is_command || was_turned_away || self.marked_withdrawn || body.is_empty() {
            return None;
        }
        Some(Remark { was_stopped: self.state == Some(MessageState::Stopped), ..Remark::new(ts, author, body) })
    }

    /// Whether it is a request that may yet reach the agent by itself.
    fn is_open(&self) -> bool {
        use MessageState::{InDoubt, Offered, Queued, Received, Sent};
        matches!(self.state, Some(Queued | Sent | Received | InDoubt | Offered))
    }
}

impl Step<'_> {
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

    /// Whether a message with no words would still give the agent something to go on.
    pub(super) fn has_context(&self) -> bool {
        let was_called_in = self.saved.opening.as_ref().is_some_and(|opening| opening.backstory_due);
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
        entry: &Entry,
        author: UserId,
        body: &Body,
        framing: Framing,
    ) -> Draft {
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
        Draft {
            id,
            asker: entry.user.clone(),
            author,
            body: body.clone(),
            framing,
            remarks,
            has_gap: self.saved.asides_overflowed,
            backstory: self.backstory(entry.ts),
            briefing: (!self.saved.session.briefed).then_some(instructions),
            prose: abilities.prose,
            images: abilities.images,
        }
    }

    fn backstory(&self, request: Ts) -> Option<Backstory> {
        if self.saved.session.recap_due {
            return Some(Backstory::Recap { after: self.saved.blank_since, before: request });
        }
        let opening = self.saved.opening.as_ref()?;
        opening.backstory_due.then_some(Backstory::BeforeOpening(opening.ts))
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

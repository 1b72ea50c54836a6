//! Context: what the agent is given to read besides the message that it is to act on.
//!
//! Remarks that come while the bot is in a thread wait in the thread's state for the next prompt. What was said
//! earlier is read from Slack when a session needs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::prompt::MAX_CONTEXT_MESSAGES;
use super::{Attachment, Audience, Author, Body, ChannelId, Intent, Message, MessageState, PromptId, Ts, UserId};

/// How much of one remark is passed on, in characters. A message of the bot's own fits.
const MAX_REMARK: usize = 12_000;

/// Something that was said, which the agent reads but does not obey.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    #[serde(rename = "ts")]
    pub ts: Ts,
    #[serde(rename = "author")]
    pub author: Author,
    #[serde(rename = "body")]
    pub body: Arc<Body>,
    /// Its address in Slack. It is filled in when a prompt is composed.
    #[serde(skip)]
    pub link: Option<String>,
    /// What became of it, if it is read back from Slack and the bot has had it before.
    #[serde(skip)]
    pub outcome: Option<MessageState>,
    /// Whether it is only the files and quotes of a request, which went to the agent without them.
    #[serde(rename = "is_supplement", default)]
    pub(super) is_supplement: bool,
    /// The last prompt that carried it.
    #[serde(rename = "carried_by")]
    pub(super) carried_by: Option<PromptId>,
}

impl Remark {
    pub fn new(ts: Ts, author: Author, mut body: Body) -> Self {
        body.shorten(MAX_REMARK);
        Self { ts, author, body: Arc::new(body), link: None, outcome: None, is_supplement: false, carried_by: None }
    }

    /// Whether an earlier prompt was made of it, so that its sender has heard of whatever can't be passed on.
    pub fn was_a_request(&self) -> bool {
        self.outcome.is_some_and(|outcome| outcome != MessageState::Context)
    }

    /// Adds the files and quotes that a later copy of its message has brought.
    pub(super) fn add_material(&mut self, mut more: Body) {
        more.shorten(MAX_REMARK);
        Arc::make_mut(&mut self.body).add_material(more);
        // A prompt that carries the remark does not carry these.
        self.carried_by = None;
    }
}

/// Leaves out the oldest remarks but the first, until they are within the limits. Says whether it had to.
pub fn fit(remarks: &mut Vec<Remark>, max_bytes: usize) -> bool {
    let Some((first, rest)) = remarks.split_first() else { return false };
    let mut bytes = first.prompt_bytes();
    let fits = |remark: &&Remark| {
        bytes += remark.prompt_bytes();
        bytes <= max_bytes
    };
    let latest = rest.iter().rev().take(MAX_CONTEXT_MESSAGES - 1).take_while(fits).count();
    let left_out = rest.len().saturating_sub(latest.max(1));
    remarks.drain(1..=left_out);
    left_out > 0
}

/// Messages from another thread or from a channel, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Excerpt {
    pub remarks: Vec<Remark>,
    /// Whether messages are missing after the first.
    pub has_gap: bool,
}

/// The files, people and channels that some messages speak of, in the order in which they were added and once each.
#[derive(Default)]
pub struct References<'a> {
    pub files: Vec<&'a Attachment>,
    pub people: Vec<&'a UserId>,
    pub channels: Vec<&'a ChannelId>,
    /// The ids of them all.
    seen: BTreeSet<&'a str>,
}

impl<'a> References<'a> {
    pub fn add(&mut self, author: Option<&'a UserId>, body: &'a Body) {
        self.files.extend(body.all_files().filter(|file| self.seen.insert(&file.id)));
        self.people.extend(author.into_iter().chain(&body.mentions).filter(|user| self.seen.insert(user.as_str())));
        self.channels.extend(body.channels.iter().filter(|channel| self.seen.insert(channel.as_str())));
    }

    pub fn add_remarks(&mut self, remarks: impl Iterator<Item = &'a Remark>) {
        for remark in remarks {
            let author = if let Author::Person(user) = &remark.author { Some(user) } else { None };
            self.add(author, &remark.body);
        }
    }
}

/// Which of a thread's earlier messages a session has still to be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EarlierMessages {
    /// The message that called the bot in. Whatever came before it belongs, whoever wrote it.
    pub opening: Ts,
    /// The last Stop. A request from before it that the bot has not had yet is withdrawn already.
    pub cut_off: Option<Ts>,
    /// What a session that replaces another is given besides.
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
    /// Where the message stands, unless the bot never took it or has forgotten it.
    pub state: Option<MessageState>,
    /// Whether it carries the bot's "withdrawn" reaction.
    pub marked_withdrawn: bool,
}

impl EarlierMessages {
    /// The remark that a message of the thread makes, if it is one of these earlier messages.
    pub fn select(self, mut past: PastMessage) -> Option<Remark> {
        let ts = past.message.ts;
        let is_answer = past.message.author == Author::Agent;
        // What was said before the opening is context even if the bot refused to obey it.
        let was_refused_before_opening = ts < self.opening && past.state == Some(MessageState::Refused);
        let belongs = match self.recap {
            None => {
                let is_new_to_agent = past.state.is_none() || was_refused_before_opening;
                ts < self.opening && is_new_to_agent && !is_answer && !self.is_stopped_request(&past)
            }
            Some(Recap { before, .. }) => (ts < before || is_answer) && !past.is_open(),
        };
        if was_refused_before_opening {
            past.state = None;
        }
        if belongs { past.into_remark() } else { None }
    }

    /// Whether a message is a request that the bot has not had yet, and that the last Stop covers.
    fn is_stopped_request(self, past: &PastMessage) -> bool {
        let Message { ts, author, audience, .. } = &past.message;
        let is_request = matches!(author, Author::Person(_)) && *audience == Audience::Bot;
        is_request && past.state.is_none() && self.cut_off.is_some_and(|cut_off| *ts <= cut_off)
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
        self.state.is_some_and(|state| state.is_open() || state == MessageState::Offered)
    }
}

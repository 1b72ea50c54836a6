//! Everything that the stand-in knows.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::Notify;

use super::faults::InjectedFault;
use super::methods::{PendingUpload, Responder};
use super::rates::RateWindows;
use super::socket::{SocketEnvelope, SocketServer};
use super::{BOT_NAME, BOT_USER, ChatContent, ChatMessage, MessageId, Options, SharedFile, ShownButton, secret};
use crate::conversation::{ChannelId, ThreadId, Ts, UserId};

/// The people, channels, messages and files of the stand-in, and its record of calls.
pub struct SlackWorkspace {
    pub(super) options: Options,
    pub(super) address: SocketAddr,
    pub(super) bot_token: String,
    pub(super) app_token: String,
    pub(super) users: BTreeMap<UserId, Profile>,
    pub(super) groups: BTreeMap<String, Vec<UserId>>,
    pub(super) channels: BTreeMap<ChannelId, ChannelState>,
    pub(super) files: HashMap<String, Arc<SharedFile>>,
    pub(super) uploads: HashMap<String, PendingUpload>,
    /// What each response URL answers, by the key in it.
    pub(super) responders: HashMap<String, Responder>,
    pub(super) homes: HashMap<UserId, ChatContent>,
    pub(super) statuses: HashMap<ThreadId, String>,
    pub(super) calls: Vec<WebApiCall>,
    pub(super) faults: Vec<InjectedFault>,
    pub(super) rates: RateWindows,
    pub(super) sockets: SocketServer,
    /// The envelopes that the change in progress has raised.
    pub(super) unsent: Vec<Arc<SocketEnvelope>>,
    /// Wakes those who wait for a change in one thread.
    pub(super) watchers: HashMap<ThreadId, Arc<Notify>>,
    /// The time, if someone else drives the stand-in. They then deliver its envelopes too.
    pub(super) driven_clock: Option<DrivenClock>,
    /// The latest timestamp that was given out.
    clock: Ts,
    revision: u64,
}

/// The time of a stand-in that the simulation drives, on both of its clocks.
#[derive(Clone, Copy)]
pub(super) struct DrivenClock {
    pub ts: Ts,
    pub instant: Instant,
}

/// A person or an app in the workspace.
pub(super) struct Profile {
    pub name: String,
    pub role: Role,
}

/// What kind of account someone has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Member,
    Guest,
    /// From another organisation, through a shared channel.
    Outsider,
    Bot,
    /// A former member.
    Deactivated,
}

/// A channel and its messages.
#[derive(Default)]
pub(super) struct ChannelState {
    pub membership: Membership,
    pub openness: Openness,
    pub messages: BTreeMap<Ts, ChatMessage>,
    /// The timestamps of each thread's replies, by its root.
    replies: HashMap<Ts, Vec<Ts>>,
}

/// Who can read a channel, and who is in it.
#[derive(Clone, Debug, Default)]
pub struct Openness {
    pub is_private: bool,
    pub is_shared_outside: bool,
    pub members: Vec<UserId>,
}

/// Whether the bot is in a channel, and can write there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Membership {
    #[default]
    Member,
    Outside,
    Archived,
}

/// One request to the Web API. A response URL counts as the method `response_url`, and files as `upload` and
/// `download`.
#[derive(Clone, Debug)]
pub struct WebApiCall {
    pub method: String,
    pub arguments: BTreeMap<String, String>,
    /// When it arrived.
    pub at: Instant,
    /// Why the stand-in refused it. An injected fault is not a refusal.
    pub refusal: Option<&'static str>,
}

impl SlackWorkspace {
    pub(super) fn new(options: Options, address: SocketAddr) -> Self {
        Self {
            options,
            address,
            bot_token: format!("xoxb-{}", secret()),
            app_token: format!("xapp-1-{}", secret()),
            users: [(BOT_USER.into(), Profile { name: BOT_NAME.into(), role: Role::Bot })].into(),
            groups: BTreeMap::new(),
            channels: BTreeMap::new(),
            files: HashMap::new(),
            uploads: HashMap::new(),
            responders: HashMap::new(),
            homes: HashMap::new(),
            statuses: HashMap::new(),
            calls: Vec::new(),
            faults: Vec::new(),
            rates: RateWindows::default(),
            sockets: SocketServer::default(),
            unsent: Vec::new(),
            watchers: HashMap::new(),
            driven_clock: None,
            clock: Ts::default(),
            revision: 0,
        }
    }

    /// The scheme, host and port of every URL that the stand-in gives out.
    pub(super) fn origin(&self) -> String {
        match self.options.tls_port {
            Some(port) => format!("https://localhost:{port}"),
            None => format!("http://{}", self.address),
        }
    }

    /// Every message there has been, deleted and private ones too, by channel and then by time.
    pub fn messages(&self) -> impl Iterator<Item = &ChatMessage> {
        self.channels.values().flat_map(|channel| channel.messages.values())
    }

    pub fn message(&self, id: &MessageId) -> Option<&ChatMessage> {
        self.channels.get(&id.channel)?.messages.get(&id.ts)
    }

    /// The root and then its replies, deleted and private ones too.
    pub fn thread(&self, thread: &ThreadId) -> impl Iterator<Item = &ChatMessage> + use<'_> {
        let root = thread.root;
        self.channels.get(&thread.channel).into_iter().flat_map(move |channel| {
            let replies = channel.replies.get(&root).into_iter().flatten().copied();
            std::iter::once(root).chain(replies).filter_map(|ts| channel.messages.get(&ts))
        })
    }

    pub fn name(&self, user: &UserId) -> Option<&str> {
        self.users.get(user).map(|user| user.name.as_str())
    }

    pub fn file(&self, id: &str) -> Option<&Arc<SharedFile>> {
        self.files.get(id)
    }

    /// The App Home that the bot last published for this person.
    pub fn home(&self, user: &UserId) -> Option<&ChatContent> {
        self.homes.get(user)
    }

    pub fn home_buttons(&self, user: &UserId) -> Vec<ShownButton> {
        self.home(user).map(|home| ShownButton::all(home, None)).unwrap_or_default()
    }

    /// What `agents.sessions.setStatus` last set.
    pub fn status(&self, thread: &ThreadId) -> Option<&str> {
        self.statuses.get(thread).map(String::as_str)
    }

    /// A number that grows with each change to a message.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Every call so far, in the order of their arrival.
    pub fn calls(&self) -> &[WebApiCall] {
        &self.calls
    }

    /// Slack's clock, which never gives the same moment twice.
    pub(super) fn now(&mut self) -> Ts {
        let micros = self.driven_clock.map_or_else(|| chrono::Utc::now().timestamp_micros(), |clock| clock.ts.0);
        self.clock = Ts((micros + self.options.clock_skew * 1_000_000).max(self.clock.0 + 1));
        self.clock
    }

    /// The time by which rates are counted.
    pub(super) fn instant(&self) -> Instant {
        self.driven_clock.map_or_else(Instant::now, |clock| clock.instant)
    }

    pub(super) fn role(&self, user: &UserId) -> Role {
        self.users.get(user).map_or(Role::Member, |user| user.role)
    }

    /// A message that the Web API can see.
    pub(super) fn public_message(&self, id: &MessageId) -> Option<&ChatMessage> {
        self.message(id).filter(|message| message.is_public())
    }

    /// The replies that the Web API can see.
    pub(super) fn replies(&self, thread: &ThreadId) -> impl Iterator<Item = &ChatMessage> + use<'_> {
        self.thread(thread).skip(1).filter(|reply| reply.is_public())
    }

    /// Adds a new message, and raises its events.
    pub(super) fn add(&mut self, message: ChatMessage) {
        let id = message.id.clone();
        let thread = message.thread();
        let channel = self.channels.entry(id.channel.clone()).or_default();
        if let Some(root) = message.root {
            let replies = channel.replies.entry(root).or_default();
            replies.insert(replies.partition_point(|ts| *ts < id.ts), id.ts);
        }
        channel.messages.insert(id.ts, message);
        self.wake(&thread);
        self.raise_posted(&id);
    }

    /// Replaces a message's content. Slack shows it as edited if `edited`.
    pub(super) fn rewrite(&mut self, id: &MessageId, content: ChatContent, edited: bool) {
        let previous = self.message_json(id);
        let now = self.now();
        self.change_message(id, |message| {
            message.earlier.push(std::mem::replace(&mut message.content, content));
            message.edited = edited.then_some(now);
        });
        self.raise_edited(id, previous);
    }

    pub(super) fn add_preview(&mut self, id: &MessageId, attachment: Value) {
        let previous = self.message_json(id);
        self.change_message(id, |message| message.content.attachments.push(attachment));
        self.raise_changed(id, previous);
    }

    pub(super) fn delete(&mut self, id: &MessageId) {
        let previous = self.message_json(id);
        self.change_message(id, |message| message.deleted = true);
        if self.message(id).is_some_and(|message| self.is_tombstone(message)) {
            self.raise_changed(id, previous);
        } else {
            self.raise_deleted(id, previous);
        }
    }

    /// Whether the message is a deleted root that stays, emptied, because it has replies.
    pub(super) fn is_tombstone(&self, message: &ChatMessage) -> bool {
        message.deleted && message.root.is_none() && self.replies(&message.thread()).next().is_some()
    }

    /// Adds a reaction, and says whether it is new.
    pub(super) fn react(&mut self, id: &MessageId, user: &UserId, name: &str) -> bool {
        let reaction = (name.to_owned(), user.clone());
        let new = self.change_message(id, |message| message.reactions.insert(reaction));
        if new {
            self.raise_reaction(id, user, name);
        }
        new
    }

    /// Removes a reaction, and says whether it was there.
    pub(super) fn unreact(&mut self, id: &MessageId, user: &UserId, name: &str) -> bool {
        self.change_message(id, |message| message.reactions.remove(&(name.to_owned(), user.clone())))
    }

    /// Changes a message, and wakes those who wait for its thread.
    fn change_message<T>(&mut self, id: &MessageId, change: impl FnOnce(&mut ChatMessage) -> T) -> T {
        let message = self.channels.get_mut(&id.channel).and_then(|channel| channel.messages.get_mut(&id.ts));
        let message = message.expect("an id names a message, since none is ever forgotten");
        let result = change(message);
        let thread = message.thread();
        self.wake(&thread);
        result
    }

    /// Counts a change, and wakes those who wait for one in this thread.
    fn wake(&mut self, thread: &ThreadId) {
        self.revision += 1;
        if let Some(watcher) = self.watchers.get(thread) {
            watcher.notify_waiters();
        }
    }

    pub(super) fn message_json(&self, id: &MessageId) -> Value {
        self.message(id).map(|message| message.json(self)).unwrap_or_default()
    }
}

/// The `bot_id` in the messages of another app, given that app's user.
pub(super) fn bot_id(user: &UserId) -> String {
    format!("B{user}")
}

/// The bot's direct messages with this person.
pub(super) fn direct_channel(user: &UserId) -> ChannelId {
    format!("D{}", user.as_str().get(1..).unwrap_or_default()).into()
}

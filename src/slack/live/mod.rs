//! Tries the bot's assumptions about Slack in a real workspace, in one thread, and deletes that thread again.
//!
//! It sends and reads with the code that the bot itself uses, so what holds here holds for the bot.

mod events;
mod person;
mod samples;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use self::events::Listener;
use self::samples::Sample;
use super::Slack;
use super::api::{ApiError, HistoryQuery, PostContent, Upload};
use super::history::{Pages, REACTED_PAGE_SIZE};
use super::inbound::{Inbound, SlackMessage};
use super::own_posts::CLOCK_SKEW;
use super::rates::{ApiMethod, Priority};
use super::wording::emoji;
use crate::config::SlackConfig;
use crate::conversation::{ChannelId, SessionStatus, StatusReaction, ThreadId, Ts};

/// How often, a second apart, a thread is read for a file. Slack shares one some time after its upload.
const FILE_LOOKS: usize = 15;
const FILE_NAME: &str = "turnwatch-check.txt";
const FILE_CONTENT: &[u8] = "A file from turnwatch doctor: né, 🦀\n".as_bytes();

/// What a check has to tell whoever runs it.
pub enum LiveReport {
    /// An assumption holds, or this is why it does not.
    Checked(&'static str, Outcome),
    /// A person has to do this in Slack now.
    Instruction(String),
}

/// The result of one step of the check. The error has Slack's reply, or says what that lacked.
type Outcome<T = ()> = Result<T, String>;

/// One run of the check.
pub struct LiveCheck<'a> {
    slack: &'a Slack,
    config: &'a SlackConfig,
    channel: ChannelId,
    report: &'a mut dyn FnMut(LiveReport),
    /// What the post id of each of its messages begins with.
    id: String,
    /// When the check began. None of its messages is older.
    began: Ts,
    root: Option<Ts>,
    /// The post id and the timestamp of each reply that Slack has confirmed.
    replies: Vec<(String, Ts)>,
    file: Option<String>,
    listener: Option<Listener>,
}

impl<'a> LiveCheck<'a> {
    pub fn new(
        slack: &'a Slack,
        config: &'a SlackConfig,
        channel: ChannelId,
        report: &'a mut dyn FnMut(LiveReport),
    ) -> Self {
        let id = format!("check_{}", uuid::Uuid::new_v4().simple());
        let began = slack.clock().now().before(CLOCK_SKEW);
        Self { slack, config, channel, report, id, began, root: None, replies: Vec::new(), file: None, listener: None }
    }

    /// Tries each assumption. Whether this ends or is dropped, [`Self::clean_up`] has to follow.
    pub async fn run(&mut self, is_interactive: bool) {
        let listener = Listener::open(self.slack).await;
        self.listener = self.note("a socket opens", listener);
        let root = self.post_root().await;
        let Some(root) = self.note("a message can be posted in the channel", root) else { return };
        let thread = ThreadId { channel: self.channel.clone(), root };
        let found = self.find_root().await.and_then(|found| require(found == Some(root), "it is not in the history"));
        self.note("the channel's history has it, with its metadata", found);

        let placeholder = self.try_placeholder(&thread).await;
        for sample in samples::posts() {
            let outcome = self.try_sample(&thread, &sample).await;
            self.note(sample.assumption, outcome);
        }
        let file = self.try_upload(&thread).await;
        if let Some(shared) = self.note("a file is shared in the thread", file) {
            let outcome = self.try_download(&shared).await;
            self.note("a file is downloaded as it was uploaded", outcome);
        }
        let outcome = self.try_lookup(&thread).await;
        self.note("each post is found once by its metadata", outcome);
        let outcome = self.try_paging(&thread).await;
        self.note("small pages have each message once, in order", outcome);
        if self.config.agent_features {
            let outcome = self.try_status(&thread).await;
            self.note("the session's status can be set", outcome);
        }
        if let Some(placeholder) = placeholder {
            self.try_events(&thread, placeholder).await;
            if is_interactive {
                self.try_with_person(&thread, placeholder).await;
            }
        }
    }

    /// Deletes all that was posted, also what Slack has not confirmed.
    pub async fn clean_up(mut self) {
        let root = if self.root.is_some() { self.root } else { self.find_root().await.ok().flatten() };
        if let Some(root) = root {
            let thread = ThreadId { channel: self.channel.clone(), root };
            let outcome = self.delete_thread(&thread).await.map_err(|problem| {
                format!(
                    "{problem}\nDelete what is left by hand: {}",
                    self.slack.permalink(&thread, root).unwrap_or_default()
                )
            });
            if self.note("the bot can delete what it has posted", outcome).is_some() && self.listener.is_some() {
                let is_deletion = |event: &Inbound| matches!(event, Inbound::Deletion(it) if it.ts == root);
                let outcome = self.expect_event(is_deletion).await;
                self.note("a deletion comes over the socket", outcome);
            }
        }
        if let Some(listener) = self.listener {
            listener.close().await;
        }
    }

    /// Reports an assumption, and gives what has come of it if it holds.
    fn note<T>(&mut self, assumption: &'static str, outcome: Outcome<T>) -> Option<T> {
        (self.report)(LiveReport::Checked(assumption, outcome.as_ref().map(drop).map_err(String::clone)));
        outcome.ok()
    }

    async fn post_root(&mut self) -> Outcome<Ts> {
        let root = self.post(None, &samples::introduction(self.slack), &self.id).await?;
        self.root = Some(root);
        Ok(root)
    }

    async fn find_root(&self) -> Outcome<Option<Ts>> {
        let messages = self.read(Pages::of_channel(&self.channel, self.began), "conversations.history").await?;
        Ok(messages.iter().find(|it| self.slack.is_own_with_id(it, &self.id)).map(|it| it.ts))
    }

    /// Posts a placeholder, edits it and reacts to it.
    async fn try_placeholder(&mut self, thread: &ThreadId) -> Option<Ts> {
        let sample = samples::placeholder();
        let outcome = self.try_sample(thread, &sample).await;
        self.note(sample.assumption, outcome);
        let (_, ts) = *self.replies.first()?;

        let checklist = samples::checklist();
        let outcome = self.try_edit(thread, ts, &checklist).await;
        self.note(checklist.assumption, outcome);
        let outcome = self.try_reaction(ts).await;
        self.note("a reaction can be added and removed", outcome);
        Some(ts)
    }

    /// Posts each message of a sample, and reads them back.
    async fn try_sample(&mut self, thread: &ThreadId, sample: &Sample) -> Outcome {
        let mut posted = Vec::new();
        for content in sample.render(self.slack, thread) {
            let id = format!("{}_{}", self.id, self.replies.len());
            let ts = self.post(Some(thread.root), &content, &id).await?;
            self.replies.push((id, ts));
            posted.push(self.read_one(ts).await?);
        }
        require(posted.iter().all(|it| it.thread() == *thread), "it has landed outside the thread")?;
        sample.check(&String::from_iter(posted.iter().map(|message| self.slack.all_words(message))))
    }

    async fn try_edit(&self, thread: &ThreadId, ts: Ts, sample: &Sample) -> Outcome {
        for content in sample.render(self.slack, thread) {
            let update = || self.slack.api.update(&self.channel, ts, &content);
            self.call("chat.update", ApiMethod::Update, update).await?;
        }
        sample.check(&self.slack.all_words(&self.read_one(ts).await?))
    }

    async fn try_reaction(&self, ts: Ts) -> Outcome {
        let (api, name) = (&self.slack.api, emoji(StatusReaction::Waiting));
        let has_it = |message: SlackMessage| {
            message.reactions.iter().any(|it| it.name == name && it.users.contains(&self.slack.identity.user))
        };
        self.call("reactions.add", ApiMethod::React, || api.add_reaction(&self.channel, ts, name)).await?;
        require(has_it(self.read_one(ts).await?), "the message is read back without it")?;
        self.call("reactions.remove", ApiMethod::Unreact, || api.remove_reaction(&self.channel, ts, name)).await?;
        require(!has_it(self.read_one(ts).await?), "it is still there after its removal")
    }

    /// Uploads a file, and gives the message that has it.
    async fn try_upload(&mut self, thread: &ThreadId) -> Outcome<SlackMessage> {
        let upload = self.slack.api.upload(thread, FILE_NAME, Upload::Whole(FILE_CONTENT.into()), Some(FILE_NAME));
        let id = upload.await.map_err(|error| format!("the upload: {error}"))?;
        self.file = Some(id.clone());
        for _ in 0..FILE_LOOKS {
            let has_it = |message: &SlackMessage| message.content.files.iter().any(|file| file.id == id);
            if let Some(shared) = self.read_thread(thread).await?.into_iter().find(has_it) {
                return Ok(shared);
            }
            sleep(Duration::from_secs(1)).await;
        }
        Err(format!("no message has it after {FILE_LOOKS} s"))
    }

    async fn try_download(&self, shared: &SlackMessage) -> Outcome {
        let mut content = Vec::new();
        let downloaded = self.slack.api.download(&shared.content.files[0], &mut content, 1 << 20).await;
        downloaded.map_err(|error| format!("the download: {error:?}"))?;
        require(content == FILE_CONTENT, "its content differs")
    }

    /// Looks for each reply by its post id, as the bot does after a call with no reply.
    async fn try_lookup(&self, thread: &ThreadId) -> Outcome {
        let messages = self.read_thread(thread).await?;
        let is_found_once = |(id, ts): &&(String, Ts)| {
            let copies = messages.iter().filter(|it| self.slack.is_own_with_id(it, id));
            copies.map(|copy| copy.ts).eq([*ts])
        };
        let found = self.replies.iter().filter(is_found_once).count();
        require(found == self.replies.len(), &format!("that holds for {found} of {}", self.replies.len()))
    }

    async fn try_paging(&self, thread: &ThreadId) -> Outcome {
        let replies = |messages: &[SlackMessage]| {
            Vec::from_iter(messages.iter().filter(|it| it.is_reply() && self.slack.is_own(it)).map(|it| it.ts))
        };
        let whole = replies(&self.read_thread(thread).await?);
        let mut query = HistoryQuery { oldest: Some(self.began), limit: Some(3), ..HistoryQuery::default() };
        let mut paged = Vec::new();
        for _ in 0..=whole.len() {
            let page = self.slack.thread_page(&self.channel, thread.root, &query, Priority::Urgent).await;
            let page = page.map_err(|error| format!("conversations.replies: {error}"))?;
            paged.extend(replies(&page.items));
            query.cursor = page.next;
            if query.cursor.is_none() {
                break;
            }
        }
        let problem = format!("they have {} of the {} replies, or another order", paged.len(), whole.len());
        require(paged == whole && paged.is_sorted(), &problem)
    }

    async fn try_status(&self, thread: &ThreadId) -> Outcome {
        for status in [SessionStatus::Working, SessionStatus::Idle] {
            let set = || self.slack.api.set_status(thread, status);
            self.call("agents.sessions.setStatus", ApiMethod::Status, set).await?;
        }
        Ok(())
    }

    async fn try_events(&mut self, thread: &ThreadId, placeholder: Ts) {
        if self.listener.is_none() {
            return;
        }
        let is_reply =
            |event: &Inbound| matches!(event, Inbound::Message(it) if it.ts == placeholder && it.thread() == *thread);
        let outcome = self.expect_event(is_reply).await;
        self.note("a reply comes over the socket", outcome);
        let outcome =
            self.expect_event(|event| matches!(event, Inbound::Edit(it) if it.message.ts == placeholder)).await;
        self.note("an edit comes over the socket", outcome);
        let outcome = self.expect_event(|event| matches!(event, Inbound::Reaction(it) if it.ts == placeholder)).await;
        self.note("a reaction comes over the socket", outcome);
    }

    async fn expect_event(&mut self, is_wanted: impl Fn(&Inbound) -> bool) -> Outcome {
        let listener = self.listener.as_mut().ok_or("no socket is open")?;
        let (_, ack) = listener.take(events::EVENT_WAIT, is_wanted).await.map_err(|problem| {
            format!("{problem}. Compare Event Subscriptions in the app's settings with `turnwatch manifest`")
        })?;
        ack.send();
        Ok(())
    }

    async fn delete_thread(&self, thread: &ThreadId) -> Outcome {
        let api = &self.slack.api;
        let mut problems = Vec::new();
        if let Some(file) = &self.file {
            problems.extend(self.call("files.delete", ApiMethod::Delete, || api.delete_file(file)).await.err());
        }
        let mut own = BTreeSet::from_iter(self.replies.iter().map(|(_, ts)| *ts).chain([thread.root]));
        own.extend(self.own_messages(thread).await.unwrap_or_default());
        // The first message goes last, since Slack keeps a tombstone of one that has replies.
        for ts in own.into_iter().rev() {
            problems.extend(self.call("chat.delete", ApiMethod::Delete, || api.delete(&self.channel, ts)).await.err());
        }
        match (problems.pop(), self.own_messages(thread).await) {
            (Some(problem), _) => Err(problem),
            (None, Ok(left)) => require(left.is_empty(), "the thread still has messages of the bot's"),
            (None, Err(problem)) => require(problem.ends_with("thread_not_found"), &problem),
        }
    }

    async fn own_messages(&self, thread: &ThreadId) -> Outcome<Vec<Ts>> {
        let messages = self.read_thread(thread).await?;
        Ok(messages.iter().filter(|it| self.slack.is_own(it) && !it.tombstone).map(|it| it.ts).collect())
    }

    async fn post(&self, root: Option<Ts>, content: &PostContent, id: &str) -> Outcome<Ts> {
        let post = || async {
            // A post that may have landed is not made again.
            match self.slack.api.post_under(&self.channel, root, content, id).await {
                Err(ApiError::Uncertain(reason)) => Err(ApiError::Other(reason)),
                outcome => outcome,
            }
        };
        Ok(self.call("chat.postMessage", ApiMethod::Post(self.channel.clone()), post).await?.ts)
    }

    /// Reads a message by its own timestamp, as the bot does to find the thread of a reaction.
    async fn read_one(&self, ts: Ts) -> Outcome<SlackMessage> {
        let found = self.slack.message_at(&self.channel, ts, REACTED_PAGE_SIZE, Priority::Urgent).await;
        found.map_err(|error| format!("conversations.replies: {error}"))?.ok_or("it can't be read back".to_owned())
    }

    async fn read_thread(&self, thread: &ThreadId) -> Outcome<Vec<SlackMessage>> {
        self.read(Pages::of_thread(thread, self.began), "conversations.replies").await
    }

    async fn read(&self, mut pages: Pages, method: &str) -> Outcome<Vec<SlackMessage>> {
        let mut messages = Vec::new();
        while let Some(page) = pages.next(self.slack, Priority::Urgent).await.map_err(|it| format!("{method}: {it}"))? {
            messages.extend(page);
        }
        Ok(messages)
    }

    /// Makes a call within its rate limit. An error has the method's `name` and Slack's reply.
    async fn call<T, F>(&self, name: &str, method: ApiMethod, call: impl Fn() -> F) -> Outcome<T>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        self.slack.pacer.call(method, Priority::Urgent, call).await.map_err(|error| format!("{name}: {error}"))
    }
}

fn require(holds: bool, problem: &str) -> Outcome {
    if holds { Ok(()) } else { Err(problem.to_owned()) }
}

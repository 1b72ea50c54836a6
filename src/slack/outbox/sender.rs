//! Makes the calls that the plan asks for.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tracing::{debug, warn};

use super::renderer::{RenderError, Renderer};
use super::scheduler::{Attempt, CallOutcome, OutboxCall, Placed, surplus};
use crate::conversation::{PostId, SessionStatus, StatusReaction, ThreadId, Write};
use crate::slack::api::{self, ApiError, HistoryQuery, Upload};
use crate::slack::document::Document;
use crate::slack::inbound::SlackMessage;
use crate::slack::parts::PostPart;
use crate::slack::wording::{Undelivered, emoji};
use crate::slack::{Slack, part_of, post_id, render};
use crate::store::{Change, DeliveryProgress, OutboxRow, Store};

/// How far the offset to Slack's clock may be wrong, when looking for a post.
const CLOCK_SKEW: Duration = Duration::from_mins(10);
/// A file has no id to be found by, so only a very recent one of its name counts.
const FILE_SKEW: Duration = Duration::from_secs(2);
/// How many different refusals of a status or a reaction the log warns of.
const MAX_WARNINGS: usize = 32;

pub struct CallSender {
    pub slack: Slack,
    pub store: Store,
    renderer: Renderer,
    /// The refusals that the log has warned of.
    warned: Mutex<BTreeSet<String>>,
}

impl CallSender {
    pub fn new(slack: Slack, store: Store) -> Self {
        let renderer = Renderer::new(slack.clone(), store.clone());
        Self { slack, store, renderer, warned: Mutex::default() }
    }

    pub async fn perform(&self, attempt: &Attempt) -> Result<CallOutcome, ApiError> {
        let OutboxRow { thread, write, .. } = &attempt.row;
        let post = write.post().unwrap_or(PostId(0));
        match &attempt.call {
            OutboxCall::Save(delivery) => self.save(delivery.clone()).await.map(|()| CallOutcome::Done),
            OutboxCall::Delete(ts) => self.slack.api.delete(&thread.channel, *ts).await.map(|()| CallOutcome::Done),
            OutboxCall::Decorate => self.decorate(&attempt.row).await.map(|()| CallOutcome::Done),
            OutboxCall::Report(undelivered) => {
                self.report(&attempt.row, post, undelivered).await.map(|()| CallOutcome::Done)
            }
            OutboxCall::Recheck(first) => {
                let mut found = Vec::from_iter(self.own_messages(&attempt.row).await?.iter().filter_map(|message| {
                    part_of(message).filter(|(of, _)| *of == post).map(|(_, part)| (part, message.ts))
                }));
                found.sort_by_key(|(_, ts)| *ts);
                Ok(surplus(write, *first, &found).map_or(CallOutcome::NotFound, CallOutcome::Surplus))
            }
            // A post that is to be removed is only looked for.
            OutboxCall::Find if matches!(**write, Write::Remove(_)) => self.deliver(attempt, None, true).await,
            OutboxCall::Find | OutboxCall::Post | OutboxCall::Update(_) => match self.renderer.parts(attempt).await {
                Ok(parts) => {
                    self.deliver(attempt, parts.get(attempt.row.part), parts.get(attempt.row.part + 1).is_none()).await
                }
                Err(RenderError::Unrenderable(cause)) => Ok(CallOutcome::Unrenderable(cause)),
                Err(RenderError::NotNow(reason)) => Err(ApiError::Retry { reason, after: None }),
            },
        }
    }

    async fn save(&self, delivery: DeliveryProgress) -> Result<(), ApiError> {
        let saved = self.store.commit(Change::Delivery(delivery)).await;
        saved.map(drop).map_err(|error| ApiError::Other(error.to_string()))
    }

    /// Finds, posts or edits the row's next part.
    async fn deliver(
        &self,
        attempt: &Attempt,
        part: Option<&PostPart>,
        is_last: bool,
    ) -> Result<CallOutcome, ApiError> {
        let api = &self.slack.api;
        let row = &attempt.row;
        let post = row.write.post().unwrap_or(PostId(0));
        let placed = |ts, in_thread| CallOutcome::Placed(Placed { ts, in_thread, is_last });
        match (&attempt.call, part) {
            (OutboxCall::Find, part) => {
                let found = self.find(row, post, part).await?;
                Ok(found.map_or(CallOutcome::NotFound, |found| placed(Some(found.ts), found.thread_ts.is_some())))
            }
            (OutboxCall::Update(ts), Some(PostPart::Message(content))) => {
                api.update(&row.thread.channel, *ts, content).await.map(|()| placed(Some(*ts), true))
            }
            (_, Some(PostPart::Message(content))) => {
                let posted = api.post(&row.thread, content, &post_id(post, row.part)).await?;
                Ok(placed(Some(posted.ts), posted.in_thread))
            }
            (_, Some(PostPart::File { name, comment, document })) => {
                api.upload(&row.thread, name, self.upload(document), Some(comment)).await.map(|_| placed(None, true))
            }
            (_, None) => Ok(CallOutcome::Done),
        }
    }

    fn upload(&self, document: &Document) -> Upload {
        let Some(spooled) = document.spooled.clone() else { return Upload::Whole(document.bytes.clone()) };
        let length = spooled.bytes;
        let pieces =
            stream::try_unfold((self.store.spool().clone(), spooled, 0), |(spool, spooled, offset)| async move {
                let piece = spool.read(&spooled, offset).await?;
                let end = offset + piece.len() as u64;
                Ok(if piece.is_empty() { None } else { Some((piece.into(), (spool, spooled, end))) })
            });
        Upload::Streamed { length, pieces: pieces.boxed() }
    }

    /// Tells the thread of what could not be delivered, unless an earlier attempt or an earlier run has.
    async fn report(&self, row: &OutboxRow, post: PostId, undelivered: &[Undelivered]) -> Result<(), ApiError> {
        let id = format!("refused_{}", post_id(post, row.part));
        let own = match self.own_messages(row).await {
            Err(failure) if !failure.is_refusal() => return Err(failure),
            // Twice is better than never.
            own => own.unwrap_or_default(),
        };
        if !own.iter().any(|message| message.post_id.as_ref() == Some(&id)) {
            let words = self.slack.words();
            // Slack may be refusing every block.
            let content = render::plain_message(&words.undelivered(undelivered), &words.redactor, true);
            let posted = self.slack.api.post(&row.thread, &content, &id).await?;
            if !posted.in_thread {
                self.slack.api.delete(&row.thread.channel, posted.ts).await?;
            }
        }
        Ok(())
    }

    async fn find(
        &self,
        row: &OutboxRow,
        post: PostId,
        part: Option<&PostPart>,
    ) -> Result<Option<SlackMessage>, ApiError> {
        let is_it = |message: &SlackMessage| match part {
            Some(PostPart::File { name, comment, .. }) => {
                message.ts > self.slack.api.clock().offset().to_slack(row.at).before(FILE_SKEW)
                    && (message.text == *comment || message.content.files.iter().any(|file| file.name == *name))
            }
            _ => part_of(message) == Some((post, row.part)),
        };
        Ok(self.own_messages(row).await?.into_iter().find(is_it))
    }

    /// What the bot has posted in the row's thread since the row was made.
    async fn own_messages(&self, row: &OutboxRow) -> Result<Vec<SlackMessage>, ApiError> {
        let (api, ThreadId { channel, root }) = (&self.slack.api, &row.thread);
        let made = api.clock().offset().to_slack(row.at);
        // Before the bot's first post has been confirmed, the offset can be far too high. The thread's previous post
        // dates the row without any clock.
        let previous = self.store.read().previous_post(&row.thread, row.write.post().unwrap_or(PostId(0)));
        let oldest = made.min(previous.ok().flatten().unwrap_or(*root)).before(CLOCK_SKEW);
        let mut window = HistoryQuery { oldest: Some(oldest), ..HistoryQuery::default() };
        let mut own = Vec::new();
        loop {
            let page = match api.replies(channel, *root, &window).await {
                // A reply to a deleted message lands at the top of the channel.
                Err(failure) if failure.is("thread_not_found") => {
                    window.oldest = Some(made.before(CLOCK_SKEW));
                    api.history(channel, &window).await?
                }
                page => page?,
            };
            own.extend(page.items.into_iter().filter(|message| self.slack.is_own(message)));
            window.cursor = page.next;
            if window.cursor.is_none() {
                return Ok(own);
            }
        }
    }

    /// Sets a status or a reaction. A refusal says nothing about other threads, so each one is tried.
    async fn decorate(&self, row: &OutboxRow) -> Result<(), ApiError> {
        let api = &self.slack.api;
        let thread = &row.thread;
        let (what, outcome) = match *row.write {
            Write::AddReaction { message: ts, reaction: mark } => {
                // It is on record before it is in Slack, so that it is taken off even after a crash during the call.
                if mark == StatusReaction::Waiting {
                    self.save(DeliveryProgress { row: row.clone(), posted: Some(ts), end: None }).await?;
                }
                ("a reaction", api.add_reaction(&thread.channel, ts, emoji(mark)).await)
            }
            Write::RemoveReaction { message: ts, reaction: mark } => {
                ("a reaction", api.remove_reaction(&thread.channel, ts, emoji(mark)).await)
            }
            Write::Status(status) => ("its own session status", api.set_status(thread, session_status(status)).await),
            Write::Show { .. } | Write::Upload { .. } | Write::Remove(_) => return Ok(()),
        };
        match &outcome {
            Err(failure @ (ApiError::Operator(_) | ApiError::Other(_)))
                if self.is_news(format!("{what} {failure}")) =>
            {
                warn!(%thread, "carrying on without {what}, which Slack refuses: {failure}");
            }
            Err(failure) => debug!(%thread, "Slack did not take {what}: {failure}"),
            Ok(()) => {}
        }
        outcome
    }

    fn is_news(&self, refusal: String) -> bool {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.len() < MAX_WARNINGS && warned.insert(refusal)
    }
}

fn session_status(status: SessionStatus) -> api::SessionStatus {
    match status {
        SessionStatus::Working => api::SessionStatus::Processing,
        SessionStatus::WaitingForPerson => api::SessionStatus::Suspended,
        SessionStatus::Idle => api::SessionStatus::Active,
    }
}

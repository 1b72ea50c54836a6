//! Makes the calls that the planner asks for.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tracing::{debug, warn};

use super::call::{Attempt, CallOutcome, OutboxCall, Placed};
use super::renderer::{RenderError, Renderer};
use crate::conversation::{PostId, StatusReaction, ThreadId, Ts, Write};
use crate::slack::Slack;
use crate::slack::api::{ApiError, HistoryQuery, Upload};
use crate::slack::document::Document;
use crate::slack::inbound::SlackMessage;
use crate::slack::own_posts::{CLOCK_SKEW, part_of, post_id};
use crate::slack::parts::PostPart;
use crate::slack::render::{self, PlainStyle};
use crate::slack::wording::{Undelivered, causes, emoji};
use crate::store::{Change, DeliveryProgress, OutboxRow, RowStatus, Store};

/// How much older than its row a file in Slack may seem to be.
///
/// It is far less than [`CLOCK_SKEW`], since a file has no id, and an earlier one may have the same name.
const FILE_SKEW: Duration = Duration::from_secs(2);
/// How many different refusals of a status or a reaction the log warns of.
const MAX_WARNINGS: usize = 32;

/// Carries out attempts.
pub struct CallSender {
    slack: Slack,
    store: Store,
    renderer: Renderer,
    /// The refusals that the log has warned of.
    warned: Mutex<BTreeSet<String>>,
}

impl CallSender {
    pub fn new(slack: Slack, store: Store) -> Self {
        let renderer = Renderer::new(slack.clone(), store.clone());
        Self { slack, store, renderer, warned: Mutex::default() }
    }

    /// Makes the attempt's call. A panic counts as an unknown refusal, so that it costs one row at most.
    pub async fn perform(&self, attempt: &Attempt) -> Result<CallOutcome, ApiError> {
        let outcome = AssertUnwindSafe(self.call(attempt)).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(ApiError::Other(causes::OWN_BUG.to_owned())))
    }

    async fn call(&self, attempt: &Attempt) -> Result<CallOutcome, ApiError> {
        let row = &attempt.row;
        match &attempt.call {
            OutboxCall::Save(progress) => self.save(progress.clone()).await?,
            OutboxCall::Delete(ts) => self.slack.api.delete(&row.thread.channel, *ts).await?,
            OutboxCall::Decorate => self.decorate(row).await?,
            OutboxCall::Report(undelivered) => self.report(row, undelivered).await?,
            OutboxCall::Recheck { first_part } => return self.recheck(row, *first_part).await,
            // A post that is to be removed has nothing to render.
            OutboxCall::Find if matches!(*row.write, Write::Remove(_)) => return self.find(row, None, true).await,
            OutboxCall::Find | OutboxCall::Post | OutboxCall::Update(_) => return self.deliver(attempt).await,
        }
        Ok(CallOutcome::Done)
    }

    async fn save(&self, progress: DeliveryProgress) -> Result<(), ApiError> {
        let saved = self.store.commit(Change::Delivery(progress)).await;
        saved.map(drop).map_err(|error| ApiError::Other(error.to_string()))
    }

    /// Renders the row, and then finds, posts or edits its next part.
    async fn deliver(&self, attempt: &Attempt) -> Result<CallOutcome, ApiError> {
        let parts = match self.renderer.parts(attempt).await {
            Ok(parts) => parts,
            Err(RenderError::Unrenderable(cause)) => return Ok(CallOutcome::Unrenderable(cause)),
            Err(RenderError::NotNow(reason)) => return Err(ApiError::Retry { reason, after: None }),
        };
        let api = &self.slack.api;
        let row = &attempt.row;
        let is_last = parts.get(row.part + 1).is_none();
        let placed = match (&attempt.call, parts.get(row.part)) {
            (OutboxCall::Find, part) => return self.find(row, part, is_last).await,
            (_, None) => return Ok(CallOutcome::Done),
            (OutboxCall::Update(ts), Some(PostPart::Message(content))) => {
                api.update(&row.thread.channel, *ts, content).await?;
                Placed { ts: Some(*ts), in_thread: true, is_last }
            }
            (_, Some(PostPart::Message(content))) => {
                let posted = api.post(&row.thread, content, &post_id(post_of(row), row.part)).await?;
                Placed { ts: Some(posted.ts), in_thread: posted.in_thread, is_last }
            }
            (_, Some(PostPart::File { name, comment, document })) => {
                api.upload(&row.thread, name, self.upload_of(document), Some(comment)).await?;
                Placed { ts: None, in_thread: true, is_last }
            }
        };
        Ok(CallOutcome::Placed(placed))
    }

    /// A document's content, which is read from the spool in pieces if it is there.
    fn upload_of(&self, document: &Document) -> Upload {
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
    async fn report(&self, row: &OutboxRow, undelivered: &[Undelivered]) -> Result<(), ApiError> {
        let id = format!("refused_{}", post_id(post_of(row), row.part));
        let is_reported = match self.own_messages(row).await {
            Ok(own) => own.iter().any(|message| message.post_id.as_ref() == Some(&id)),
            // Telling twice is better than never.
            Err(error) if error.is_refusal() => false,
            Err(error) => return Err(error),
        };
        if is_reported {
            return Ok(());
        }
        let wording = self.slack.wording();
        // Slack may be refusing every block.
        let content = render::plain_message(&wording.undelivered(undelivered), &wording.redactor, PlainStyle::TextOnly);
        let posted = self.slack.api.post(&row.thread, &content, &id).await?;
        if !posted.in_thread {
            self.slack.api.delete(&row.thread.channel, posted.ts).await?;
        }
        Ok(())
    }

    /// Looks for the row's next part among the bot's messages.
    async fn find(&self, row: &OutboxRow, part: Option<&PostPart>, is_last: bool) -> Result<CallOutcome, ApiError> {
        let is_the_part = |message: &SlackMessage| match part {
            Some(PostPart::File { name, comment, .. }) => {
                message.ts > self.slack.clock().to_slack(row.at).before(FILE_SKEW)
                    && (message.text == *comment || message.content.files.iter().any(|file| file.name == *name))
            }
            _ => part_of(message) == Some((post_of(row), row.part)),
        };
        Ok(match self.own_messages(row).await?.into_iter().find(is_the_part) {
            Some(found) => {
                CallOutcome::Placed(Placed { ts: Some(found.ts), in_thread: found.thread_ts.is_some(), is_last })
            }
            None => CallOutcome::NotFound,
        })
    }

    /// Looks for a message of the row's post that should not be there.
    async fn recheck(&self, row: &OutboxRow, first_part: Option<Ts>) -> Result<CallOutcome, ApiError> {
        let mut copies = Vec::new();
        for message in self.own_messages(row).await? {
            if let Some((post, part)) = part_of(&message)
                && post == post_of(row)
            {
                copies.push(PartCopy { ts: message.ts, part });
            }
        }
        copies.sort();
        Ok(surplus(&row.write, first_part, &copies).map_or(CallOutcome::NotFound, CallOutcome::Surplus))
    }

    /// What the bot has posted in the row's thread since the row was made.
    async fn own_messages(&self, row: &OutboxRow) -> Result<Vec<SlackMessage>, ApiError> {
        let api = &self.slack.api;
        let ThreadId { channel, root } = &row.thread;
        let made = self.slack.clock().to_slack(row.at);
        // Before the bot's first post has been confirmed, the offset can be far too high. The thread's previous post
        // dates the row without any clock.
        let previous = self.store.read().previous_post(&row.thread, post_of(row));
        let oldest = made.min(previous.ok().flatten().unwrap_or(*root)).before(CLOCK_SKEW);
        let mut query = HistoryQuery { oldest: Some(oldest), ..HistoryQuery::default() };
        let mut own = Vec::new();
        loop {
            let page = match api.replies(channel, *root, &query).await {
                // A reply to a deleted message lands at the top of the channel.
                Err(error) if error.is("thread_not_found") => {
                    query.oldest = Some(made.before(CLOCK_SKEW));
                    api.history(channel, &query).await?
                }
                page => page?,
            };
            own.extend(page.items.into_iter().filter(|message| self.slack.is_own(message)));
            query.cursor = page.next;
            if query.cursor.is_none() {
                return Ok(own);
            }
        }
    }

    /// Sets a status or a reaction. A refusal says nothing about other threads, so each one is tried.
    async fn decorate(&self, row: &OutboxRow) -> Result<(), ApiError> {
        let api = &self.slack.api;
        let thread = &row.thread;
        let (what, outcome) = match *row.write {
            Write::AddReaction { message, reaction } => {
                // It is on record before it is in Slack, so that it is taken off even after a crash during the call.
                if reaction == StatusReaction::Waiting {
                    self.save(DeliveryProgress { row: row.clone(), posted: Some(message), status: RowStatus::Pending })
                        .await?;
                }
                ("a reaction", api.add_reaction(&thread.channel, message, emoji(reaction)).await)
            }
            Write::RemoveReaction { message, reaction } => {
                ("a reaction", api.remove_reaction(&thread.channel, message, emoji(reaction)).await)
            }
            Write::Status(status) => ("its own session status", api.set_status(thread, status).await),
            Write::Show { .. } | Write::Upload { .. } | Write::Remove(_) => return Ok(()),
        };
        if let Err(error) = &outcome {
            let may_need_operator = matches!(error, ApiError::Operator(_) | ApiError::Other(_));
            if may_need_operator && self.is_first_warning(format!("{what} {error}")) {
                warn!(%thread, "carrying on without {what}, which Slack refuses: {error}");
            } else {
                debug!(%thread, "Slack did not take {what}: {error}");
            }
        }
        outcome
    }

    /// Remembers a refusal, and says whether the log is to warn of it.
    fn is_first_warning(&self, refusal: String) -> bool {
        let mut warned = self.warned.lock();
        warned.len() < MAX_WARNINGS && warned.insert(refusal)
    }
}

fn post_of(row: &OutboxRow) -> PostId {
    row.write.post().expect("only a post is delivered, looked for or reported")
}

/// A message in Slack that shows one part of a post.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PartCopy {
    ts: Ts,
    part: u32,
}

/// One of a post's messages that should not be there. `copies` is oldest first.
///
/// The oldest copy of each part is kept, except that the first part stays where the bot has it.
fn surplus(write: &Write, first_part: Option<Ts>, copies: &[PartCopy]) -> Option<Ts> {
    let kept = |part| match (write, first_part) {
        (Write::Remove(_), _) => None,
        (_, Some(ts)) if part == 0 && copies.contains(&PartCopy { ts, part }) => Some(ts),
        _ => copies.iter().find(|copy| copy.part == part).map(|copy| copy.ts),
    };
    copies.iter().find(|copy| kept(copy.part) != Some(copy.ts)).map(|copy| copy.ts)
}

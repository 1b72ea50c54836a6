//! Makes the calls that the plan asks for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tracing::{debug, warn};

use super::plan::{Call, Flight, Landing, Placed, surplus};
use crate::conversation::{Mark, Serial, SessionStatus, ThreadId, Write};
use crate::slack::api::{self, Failure, Window};
use crate::slack::inbound::Message;
use crate::slack::render::{Form, Part};
use crate::slack::{Slack, part_of, post_id};
use crate::store::{Change, Outgoing, Store};

/// How far the offset to Slack's clock may be wrong, when looking for a post.
const CLOCK_SKEW: Duration = Duration::from_mins(10);
/// A file has no id to be found by, so only a very recent one of its name counts.
const FILE_SKEW: Duration = Duration::from_secs(2);

pub struct Courier {
    pub slack: Slack,
    pub store: Store,
    pub status_refused: AtomicBool,
    pub reactions_refused: AtomicBool,
}

impl Courier {
    pub async fn fly(&self, flight: &Flight) -> Result<Landing, Failure> {
        let (api, Outgoing { thread, write, part, .. }) = (&self.slack.api, &flight.row);
        let post = write.post().unwrap_or_default();
        match &flight.call {
            Call::Save(delivery) => {
                let saved = self.store.commit(Change::Delivery(delivery.clone())).await;
                saved.map(|_| Landing::Done).map_err(|error| Failure::Other(error.to_string()))
            }
            Call::Delete(ts) => api.delete(&thread.channel, *ts).await.map(|()| Landing::Done),
            Call::Decorate => self.decorate(thread, write).await.map(|()| Landing::Done),
            Call::Recheck(first) => {
                let mut found = Vec::from_iter(self.own_messages(&flight.row).await?.iter().filter_map(|message| {
                    part_of(message).filter(|(of, _)| *of == post).map(|(_, part)| (part, message.ts))
                }));
                found.sort_by_key(|(_, ts)| *ts);
                Ok(surplus(write, *first, &found).map_or(Landing::NotFound, Landing::Surplus))
            }
            call => {
                let mut parts = self.parts(flight).await.into_iter().skip(*part as usize);
                let (part, is_last) = (parts.next(), parts.next().is_none());
                let placed = |ts, in_thread| Landing::Placed(Placed { ts, in_thread, is_last });
                match (call, part) {
                    (Call::Find, part) => {
                        let found = self.find(&flight.row, post, part.as_ref()).await?;
                        Ok(found.map_or(Landing::NotFound, |found| placed(Some(found.ts), found.thread_ts.is_some())))
                    }
                    (Call::Update(ts), Some(Part::Message(content))) => {
                        api.update(&thread.channel, *ts, &content).await.map(|()| placed(Some(*ts), true))
                    }
                    (_, Some(Part::Message(content))) => {
                        let posted = api.post(thread, &content, &post_id(post, flight.row.part)).await?;
                        Ok(placed(Some(posted.ts), posted.in_thread))
                    }
                    (_, Some(Part::File { name, comment, bytes })) => {
                        let uploaded = api.upload(thread, &name, bytes, Some(&comment)).await;
                        if let Err(failure @ (Failure::Operator(_) | Failure::Content(_) | Failure::Other(_))) =
                            &uploaded
                        {
                            self.excuse(&flight.row, post, &name, failure).await?;
                        }
                        uploaded.map(|_| placed(None, true))
                    }
                    (_, None) => Ok(Landing::Done),
                }
            }
        }
    }

    async fn parts(&self, Flight { row, bare, .. }: &Flight) -> Vec<Part> {
        let form = Form { plain_from: row.plain_from.map(|part| part as usize), bare: *bare };
        match &*row.write {
            Write::Show(post, notice) => self.slack.render(&row.thread, *post, notice, form).await,
            Write::Upload(_, file) => vec![self.slack.render_file(file.clone()).await],
            _ => Vec::new(),
        }
    }

    /// Tells the thread, once, of a file that Slack refuses.
    async fn excuse(&self, row: &Outgoing, post: Serial, name: &str, failure: &Failure) -> Result<(), Failure> {
        let id = format!("refused_{}", post_id(post, row.part));
        if !self.own_messages(row).await?.iter().any(|message| message.post_id.as_ref() == Some(&id)) {
            self.slack.api.post(&row.thread, &self.slack.render_refusal(name, failure), &id).await?;
        }
        Ok(())
    }

    async fn find(&self, row: &Outgoing, post: Serial, part: Option<&Part>) -> Result<Option<Message>, Failure> {
        let is_it = |message: &Message| match part {
            Some(Part::File { name, comment, .. }) => {
                message.ts > self.slack.api.clock().offset().to_slack(row.at).before(FILE_SKEW)
                    && (message.text == *comment || message.content.files.iter().any(|file| file.name == *name))
            }
            _ => part_of(message) == Some((post, row.part)),
        };
        Ok(self.own_messages(row).await?.into_iter().find(is_it))
    }

    /// What the bot has posted in the row's thread since the row was made.
    async fn own_messages(&self, row: &Outgoing) -> Result<Vec<Message>, Failure> {
        let (api, ThreadId { channel, root }) = (&self.slack.api, &row.thread);
        let made = api.clock().offset().to_slack(row.at);
        // Before the bot's first post has been confirmed, the offset can be far too high. The thread's previous post
        // dates the row without any clock.
        let previous = self.store.read().previous_post(&row.thread, row.write.post().unwrap_or_default());
        let oldest = made.min(previous.ok().flatten().unwrap_or(*root)).before(CLOCK_SKEW);
        let mut window = Window { oldest: Some(oldest), ..Window::default() };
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

    async fn decorate(&self, thread: &ThreadId, write: &Write) -> Result<(), Failure> {
        let (api, channel) = (&self.slack.api, &thread.channel);
        let (refused, what) = match write {
            Write::Status(_) => (&self.status_refused, "Slack's own session status"),
            _ => (&self.reactions_refused, "reactions"),
        };
        let outcome = match write {
            _ if refused.load(Ordering::Relaxed) => Ok(()),
            Write::Mark(ts, mark) => api.add_reaction(channel, *ts, emoji(*mark)).await,
            Write::Unmark(ts, mark) => api.remove_reaction(channel, *ts, emoji(*mark)).await,
            Write::Status(status) => api.set_status(thread, session_status(*status)).await,
            Write::Show(..) | Write::Upload(..) | Write::Remove(_) => Ok(()),
        };
        let for_good = |failure: &Failure| match failure {
            Failure::Other(_) => matches!(write, Write::Status(_)),
            failure => matches!(failure, Failure::Operator(_)),
        };
        match &outcome {
            Err(failure) if for_good(failure) && !refused.swap(true, Ordering::Relaxed) => {
                warn!("carrying on without {what}, which Slack refuses: {failure}");
            }
            Err(failure) => debug!(%thread, "Slack did not take {what}: {failure}"),
            Ok(()) => {}
        }
        outcome
    }
}

/// The name of the reaction.
pub fn emoji(mark: Mark) -> &'static str {
    match mark {
        Mark::Waiting => "eyes",
        Mark::Withdrawn => "wastebasket",
    }
}

fn session_status(status: SessionStatus) -> api::SessionStatus {
    match status {
        SessionStatus::Working => api::SessionStatus::Processing,
        SessionStatus::WaitingForPerson => api::SessionStatus::Suspended,
        SessionStatus::Idle => api::SessionStatus::Active,
    }
}

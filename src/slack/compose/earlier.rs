//! Reads from Slack the earlier messages that a session is given.

use std::time::Duration;

use tokio::time::timeout;

use super::Composer;
use crate::conversation::context::{EarlierMessages, PastMessage, Remark};
use crate::conversation::{Author, CommandName, Intent, StatusReaction, ThreadId};
use crate::slack::LookupError;
use crate::slack::api::HistoryQuery;
use crate::slack::history::{NewestReplies, ThreadExcerpt};
use crate::slack::inbound::{PostedVia, SlackMessage};
use crate::slack::rates::Priority;
use crate::slack::wording::{causes, emoji};

/// How long the messages of a thread may take to read.
const THREAD_DEADLINE: Duration = Duration::from_secs(30);
/// How long the direct messages before a thread may take to read. They are read far more often, and matter less.
const DIRECT_DEADLINE: Duration = Duration::from_secs(5);
/// How many earlier messages a new direct message is given.
const DIRECT_MESSAGES: usize = 10;
/// How old those may be.
const DIRECT_SPAN: Duration = Duration::from_hours(1);
/// How many of the latest top-level direct messages are looked at, for recent ones and for recent replies.
const DIRECT_ROOTS: u16 = 30;

/// As many of the earlier messages as could be read.
#[derive(Default)]
pub struct EarlierRemarks {
    pub remarks: Vec<Remark>,
    /// Some replies between the thread's first message and its newest were left unread.
    pub is_incomplete: bool,
    /// Why reading failed, as a cause for the thread.
    pub failure: Option<String>,
}

impl Composer<'_> {
    pub(super) async fn read_earlier_messages(&self, wanted: EarlierMessages) -> EarlierRemarks {
        let thread = self.thread;
        let mut earlier = EarlierRemarks::default();
        let (after, before) = match wanted.recap {
            None => (None, Some(wanted.opening)),
            // An answer can be newer than the request that waited behind it.
            Some(recap) => (recap.after, None),
        };
        if thread.channel.is_direct() && after.is_none() {
            earlier.failure = within(DIRECT_DEADLINE, self.read_direct_messages(&mut earlier.remarks)).await.err();
        }
        if before == Some(thread.root) {
            return earlier;
        }

        let mut replies = NewestReplies::new(thread.root, after, before);
        let reading = within(THREAD_DEADLINE, self.read_replies(thread, &mut replies, Priority::Urgent)).await;
        let ThreadExcerpt { messages, is_incomplete } = replies.finish();
        earlier.is_incomplete = is_incomplete;
        let selecting = async {
            // The newest come first, since asking who posted through an app can run out of time too.
            for message in messages.iter().rev().filter(|message| after.is_none_or(|after| message.ts > after)) {
                earlier.remarks.extend(self.remark(message, |past| wanted.select(past)).await?);
            }
            Ok(())
        };
        let selecting = within(THREAD_DEADLINE, selecting).await;
        if let Err(cause) = reading.and(selecting) {
            earlier.failure = Some(cause);
        }
        earlier
    }

    /// Reads the pages that `replies` asks for. `priority` is that of the first page.
    pub(super) async fn read_replies(
        &self,
        thread: &ThreadId,
        replies: &mut NewestReplies,
        mut priority: Priority,
    ) -> Result<(), LookupError> {
        while let Some(query) = replies.next_query() {
            replies.add(self.slack.thread_page(&thread.channel, thread.root, &query, priority).await?);
            // A long thread leaves room in the rate limit for finding the message that a Stop is on.
            priority = Priority::Timely;
        }
        Ok(())
    }

    /// Puts in `remarks` the last messages of the hour before this thread, in whichever threads they are.
    ///
    /// Nothing from before a top-level `!new` is taken.
    async fn read_direct_messages(&self, remarks: &mut Vec<Remark>) -> Result<(), LookupError> {
        let thread = self.thread;
        let query = HistoryQuery { latest: Some(thread.root), limit: Some(DIRECT_ROOTS), ..HistoryQuery::default() };
        let mut roots = self.slack.channel_page(&thread.channel, &query, Priority::Urgent).await?.items;
        roots.retain(|root| root.ts < thread.root);

        let says_new = |root: &&SlackMessage| {
            matches!(Intent::parse(&self.slack.as_typed(&root.text)), Intent::Command(CommandName::New, _))
        };
        let last_new = roots.iter().filter(says_new).map(|root| root.ts);
        let since = last_new.fold(thread.root.before(DIRECT_SPAN), Ord::max);
        let last_active = |root: &SlackMessage| root.latest_reply.unwrap_or(root.ts);
        roots.retain(|root| !root.is_reply() && last_active(root) > since);
        roots.sort_by_key(|root| std::cmp::Reverse(last_active(root)));

        for root in roots {
            if remarks.len() == DIRECT_MESSAGES && remarks[0].ts > last_active(&root) {
                break;
            }
            let mut messages = vec![root.clone()];
            if root.latest_reply.is_some() {
                let mut replies = NewestReplies::new(root.ts, Some(since), Some(thread.root));
                self.read_replies(&root.thread(), &mut replies, Priority::Timely).await?;
                messages.extend(replies.finish().messages.into_iter().filter(SlackMessage::is_reply));
            }
            for message in messages.iter().filter(|message| message.ts > since && message.via != PostedVia::Slack) {
                remarks.extend(self.remark(message, PastMessage::into_remark).await?);
            }
            remarks.sort_by_key(|remark| remark.ts);
            remarks.drain(..remarks.len().saturating_sub(DIRECT_MESSAGES));
        }
        Ok(())
    }

    /// The remark that `select` makes of a message, unless the message is a notice of Slack's or of the bot's.
    pub(super) async fn remark(
        &self,
        message: &SlackMessage,
        select: impl FnOnce(PastMessage) -> Option<Remark>,
    ) -> Result<Option<Remark>, LookupError> {
        let slack = self.slack;
        let author = slack.author_or_app(message).await;
        // A reminder that a thread hangs from is what the thread is about.
        let is_slacks_notice = message.via == PostedVia::Slack && message.is_reply();
        let is_own_notice = author == Author::Agent && message.begins_with_section;
        if message.tombstone || is_slacks_notice || is_own_notice {
            return Ok(None);
        }
        let marked_withdrawn = message.reactions.iter().any(|reaction| {
            reaction.name == emoji(StatusReaction::Withdrawn) && reaction.users.contains(&slack.identity.user)
        });
        let past = PastMessage {
            message: slack.translate(message, author),
            state: self.store.read().message_state(&message.channel, message.ts)?,
            marked_withdrawn,
        };
        let mut remark = select(past);
        if let Some(remark) = &mut remark {
            remark.link = slack.permalink(&message.thread(), message.ts);
        }
        Ok(remark)
    }
}

/// Does the work within the deadline. The error is a cause for the thread.
async fn within(deadline: Duration, work: impl Future<Output = Result<(), LookupError>>) -> Result<(), String> {
    match timeout(deadline, work).await {
        Ok(outcome) => outcome.map_err(|error| error.to_string()),
        Err(_) => Err(causes::earlier_messages_timed_out(deadline)),
    }
}

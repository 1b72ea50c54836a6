//! Reads from Slack the earlier messages that a session is given.

use std::time::Duration;

use tokio::time::timeout;

use crate::conversation::context::{EarlierMessages, PastMessage, Remark};
use crate::conversation::{Author, CommandName, Intent, StatusReaction, ThreadId};
use crate::runtime::bot::Bot;
use crate::runtime::router::LookupError;
use crate::slack::api::HistoryQuery;
use crate::slack::history::NewestReplies;
use crate::slack::inbound::{PostedVia, SlackMessage};
use crate::slack::outbox::emoji;
use crate::slack::rates::{ApiMethod, Priority};

/// How long the messages of a thread may take to read.
const THREAD_DEADLINE: Duration = Duration::from_secs(30);
/// The same for the direct messages before a thread, which are read far more often and matter less.
const DIRECT_DEADLINE: Duration = Duration::from_secs(5);
/// A new direct message is given this many of those before it, from this long ago at most.
const DIRECT_MESSAGES: usize = 10;
const DIRECT_SPAN: Duration = Duration::from_hours(1);
/// How many of the latest top-level direct messages are looked at, for recent ones and for recent replies.
const DIRECT_ROOTS: u16 = 30;

/// As much of a backstory as could be read.
#[derive(Default)]
pub struct Earlier {
    pub remarks: Vec<Remark>,
    pub has_gap: bool,
    /// Why some of it is missing.
    pub failure: Option<String>,
}

pub async fn read(bot: &Bot, thread: &ThreadId, backstory: EarlierMessages) -> Earlier {
    let mut earlier = Earlier::default();
    let (after, before) = match backstory.recap {
        None => (None, Some(backstory.opening)),
        // An answer can be newer than the request that waited behind it.
        Some(recap) => (recap.after, None),
    };
    if thread.channel.is_direct() && after.is_none() {
        let reading = read_direct_messages(bot, thread, &mut earlier.remarks);
        earlier.failure = failure_within(DIRECT_DEADLINE, reading).await;
    }
    if before == Some(thread.root) {
        return earlier;
    }
    let mut tail = NewestReplies::new(thread.root, after, before);
    let reading = failure_within(THREAD_DEADLINE, read_tail(bot, thread, &mut tail, Priority::Urgent)).await;
    let (messages, has_gap) = tail.finish();
    earlier.has_gap = has_gap;
    let selecting = async {
        // The newest come first, since asking who posted through an app can run out of time too.
        for message in messages.iter().rev().filter(|message| after.is_none_or(|after| message.ts > after)) {
            earlier.remarks.extend(remark(bot, message, |past| backstory.select(past)).await?);
        }
        Ok(())
    };
    let selecting = failure_within(THREAD_DEADLINE, selecting).await;
    earlier.failure = reading.or(selecting).or(earlier.failure);
    earlier
}

async fn failure_within(deadline: Duration, work: impl Future<Output = Result<(), LookupError>>) -> Option<String> {
    match timeout(deadline, work).await {
        Ok(outcome) => outcome.err().map(|error| error.to_string()),
        Err(_) => Some(format!("Slack did not hand them over within {} s", deadline.as_secs())),
    }
}

/// `priority` is that of the first page.
async fn read_tail(
    bot: &Bot,
    thread: &ThreadId,
    tail: &mut NewestReplies,
    mut priority: Priority,
) -> Result<(), LookupError> {
    let slack = &bot.slack;
    while let Some(window) = tail.next_window() {
        let read = || slack.api.replies(&thread.channel, thread.root, &window);
        tail.add(slack.pacer.call(ApiMethod::Replies, priority, read).await?);
        // A long thread leaves room in the rate limit for finding the message that a Stop is on.
        priority = Priority::Timely;
    }
    Ok(())
}

/// Puts in `remarks` the last messages of the hour before this thread, in whichever threads they are.
///
/// It looks no further back than a top-level `!new`.
async fn read_direct_messages(bot: &Bot, thread: &ThreadId, remarks: &mut Vec<Remark>) -> Result<(), LookupError> {
    let slack = &bot.slack;
    let window = HistoryQuery { latest: Some(thread.root), limit: Some(DIRECT_ROOTS), ..HistoryQuery::default() };
    let history = || slack.api.history(&thread.channel, &window);
    let mut roots = slack.pacer.call(ApiMethod::History, Priority::Urgent, history).await?.items;
    let says_new = |root: &&SlackMessage| {
        root.ts < thread.root && matches!(Intent::parse(&slack.typed(&root.text)), Intent::Command(CommandName::New, _))
    };
    let last_new = roots.iter().filter(says_new).map(|root| root.ts).max();
    let since = thread.root.before(DIRECT_SPAN).max(last_new.unwrap_or_default());
    let last_active = |root: &SlackMessage| root.latest_reply.unwrap_or(root.ts);
    roots.retain(|root| !root.is_reply() && root.ts < thread.root && last_active(root) > since);
    roots.sort_by_key(|root| std::cmp::Reverse(last_active(root)));
    for root in roots {
        if remarks.len() == DIRECT_MESSAGES && remarks[0].ts > last_active(&root) {
            break;
        }
        let mut messages = vec![root.clone()];
        if root.latest_reply.is_some() {
            let mut tail = NewestReplies::new(root.ts, Some(since), Some(thread.root));
            read_tail(bot, &root.thread(), &mut tail, Priority::Timely).await?;
            messages.extend(tail.finish().0.into_iter().filter(SlackMessage::is_reply));
        }
        for message in messages.iter().filter(|message| message.ts > since && message.origin != PostedVia::Slack) {
            remarks.extend(remark(bot, message, PastMessage::into_remark).await?);
        }
        remarks.sort_by_key(|remark| remark.ts);
        remarks.drain(..remarks.len().saturating_sub(DIRECT_MESSAGES));
    }
    Ok(())
}

/// The remark that `select` makes of a message, unless it is a notice of Slack's or of the bot's.
async fn remark(
    bot: &Bot,
    message: &SlackMessage,
    select: impl FnOnce(PastMessage) -> Option<Remark>,
) -> Result<Option<Remark>, LookupError> {
    let slack = &bot.slack;
    let author = slack.author_or_app(message).await;
    // A reminder that a thread hangs from is what the thread is about.
    let is_notice = (message.origin == PostedVia::Slack && message.is_reply())
        || (author == Author::Agent && message.begins_with_section);
    if message.tombstone || is_notice {
        return Ok(None);
    }
    let mut withdrawals = message.reactions.iter().filter(|reaction| reaction.name == emoji(StatusReaction::Withdrawn));
    let past = PastMessage {
        message: slack.heard(message, author),
        state: bot.store.read().message_state(&message.channel, message.ts)?,
        marked_withdrawn: withdrawals.any(|reaction| reaction.users.contains(&slack.identity.user)),
    };
    let mut remark = select(past);
    if let Some(remark) = &mut remark {
        remark.link = slack.permalink(&message.thread(), message.ts);
    }
    Ok(remark)
}

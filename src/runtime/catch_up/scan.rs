//! Looks through the top of one channel for threads that have to be read, and for a missed `stop`.

use std::time::Duration;

use super::plan::Lead;
use super::{Gap, MAX_LOOK_BACK};
use crate::conversation::{ChannelId, Input, Stop, ThreadId, Ts, UserId};
use crate::runtime::access::AccessControl;
use crate::runtime::router::ChannelStopper;
use crate::runtime::rules::Triggers;
use crate::runtime::threads::Threads;
use crate::slack::history::Pages;
use crate::slack::inbound::SlackMessage;
use crate::slack::rates::Priority;
use crate::slack::{LookupError, Slack};
use crate::store::Store;

/// How far before a gap a channel is paged back for threads that got replies in it.
const OLDEST_ROOT: Duration = Duration::from_hours(24);

/// Reads the pages of channels for the search.
pub struct ChannelScanner {
    slack: Slack,
    store: Store,
    access: AccessControl,
    threads: Threads,
    stopper: ChannelStopper,
    triggers: Triggers,
}

/// One pass over a channel, newest first, as far as it has come.
#[derive(Clone)]
pub struct Scan {
    /// Anything from this moment on may have been missed.
    since: Ts,
    pages: Pages,
    /// The top-level Stops that the pass has met. It meets each one before the requests that it covers.
    stops: Vec<MissedStop>,
}

/// A message at the top of a channel that says only "stop".
#[derive(Clone)]
struct MissedStop {
    by: UserId,
    ts: Ts,
}

/// What one page showed.
pub struct ScannedPage {
    /// Oldest first.
    pub threads: Vec<(ThreadId, Lead)>,
    /// The rest of the pass, if there is any.
    pub rest: Option<Scan>,
}

impl ChannelScanner {
    pub fn new(
        slack: Slack,
        store: Store,
        access: AccessControl,
        threads: Threads,
        stopper: ChannelStopper,
        triggers: Triggers,
    ) -> Self {
        Self { slack, store, access, threads, stopper, triggers }
    }

    /// Begins a pass that looks for what was missed from `since` on.
    pub(super) fn begin(&self, gap: Gap, channel: &ChannelId, since: Ts) -> Scan {
        let clock = self.slack.clock();
        let since = gap.read_start(clock, since);
        // Older roots are not worth another call, but cost none where they fit on a page that is read anyway.
        let pages = Pages::of_channel_newest_first(channel, since.before(MAX_LOOK_BACK), clock.now());
        Scan { since, pages, stops: Vec::new() }
    }

    /// Reads the next page of a pass. The plan has already made sure that this leaves room for live work.
    pub(super) async fn read_page(&self, mut scan: Scan) -> Result<ScannedPage, LookupError> {
        let Some(messages) = scan.pages.next(&self.slack, Priority::Urgent).await? else {
            return Ok(ScannedPage { threads: Vec::new(), rest: None });
        };
        let mut threads = Vec::new();
        for message in &messages {
            if let Some(lead) = self.examine(&mut scan, message).await? {
                threads.push((message.thread(), lead));
            }
        }
        threads.reverse();
        let is_far_enough = messages.last().is_some_and(|oldest| oldest.ts < scan.since.before(OLDEST_ROOT));
        let rest = if is_far_enough || scan.pages.is_complete() { None } else { Some(scan) };
        Ok(ScannedPage { threads, rest })
    }

    /// Says why the message's thread has to be read, if it does.
    async fn examine(&self, scan: &mut Scan, message: &SlackMessage) -> Result<Option<Lead>, LookupError> {
        if message.ts >= scan.since && self.triggers.matching(message)?.is_some() {
            return Ok(Some(Lead::Missed));
        }
        let is_missed = message.ts >= scan.since
            && self.slack.is_for_bot(message)
            && self.store.read().thread_of_message(&message.channel, message.ts)?.is_none();
        // A flood of mentions from someone without access was dropped unsaved, and is not worth a read each.
        if is_missed && self.access.allows_author(message).await? {
            if let Some(user) = self.slack.top_level_stop_by(message) {
                self.apply_channel_stop(scan, user, message).await?;
                return Ok(None);
            }
            self.withdraw_if_stopped(scan, message).await?;
            return Ok(Some(Lead::Missed));
        }

        let Some(reply) = message.latest_reply.filter(|reply| *reply >= scan.since) else { return Ok(None) };
        let database = self.store.read();
        if !database.is_opened(&message.thread())? {
            Ok(Some(Lead::Possible))
        } else if database.locate(&message.channel, reply)?.is_none() {
            Ok(Some(Lead::Missed))
        } else {
            // Its last reply is known, so the thread is read with the rest of the week's.
            Ok(None)
        }
    }

    /// Gives a missed `stop` to the running threads, and keeps it for the missed requests that the pass meets later.
    async fn apply_channel_stop(&self, scan: &mut Scan, by: &UserId, stop: &SlackMessage) -> Result<(), LookupError> {
        // In a direct message, each thread with work looks for such a Stop itself.
        if !stop.channel.is_direct() {
            self.stopper.typed(&stop.channel, by, stop.ts).await?;
            scan.stops.push(MissedStop { by: by.clone(), ts: stop.ts });
        }
        Ok(())
    }

    /// Withdraws a missed request for a new thread, if its author said `stop` after it.
    async fn withdraw_if_stopped(&self, scan: &Scan, request: &SlackMessage) -> Result<(), LookupError> {
        if !request.is_reply()
            && let Some(stop) = scan.stops.iter().find(|stop| request.user.as_ref() == Some(&stop.by))
        {
            self.threads.submit_missed(&request.thread(), Input::Stop(Stop::typed(&stop.by, stop.ts))).await?;
        }
        Ok(())
    }
}

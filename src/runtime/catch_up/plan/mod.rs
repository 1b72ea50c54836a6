//! Decides what the search reads next. It does no I/O and reads no clock.

mod progress;
mod quota;
#[cfg(test)]
mod tests;
mod threads;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::progress::ReadOutcome;
use self::progress::{OwedRead, ReadProgress};
use self::quota::{CallQuota, Lane};
use self::threads::{ThreadQueue, Urgency};
use crate::conversation::{ChannelId, ThreadId, Time, Ts};
use crate::slack::rates::Priority;

/// How many of the most recently used channels go first after every gap.
const FAVOURED_CHANNELS: usize = 20;
/// How many channels of one lane are read at once, so that one that hangs holds up no other.
const SCANS_AT_ONCE: usize = 4;
/// How long the week's quiet threads wait at most for the used channels and what is found in them.
const HEAD_START: Duration = Duration::from_secs(15);

/// One piece of work for the search.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Job {
    /// List the channels that the bot is in.
    List,
    /// Read the channel's next page. A new pass looks for what was missed from `since` on.
    Scan { channel: ChannelId, since: Ts },
    /// Have a thread that was found read itself.
    Read { thread: ThreadId, priority: Priority },
    /// Have the next of the week's threads read itself.
    ReadRecent,
}

/// What a channel's history says about one of its threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lead {
    /// It holds a message for the bot that was missed.
    Missed,
    /// It is not the bot's, and has new replies, one of which may be a mention.
    Possible,
}

/// How recently a channel was used, the latest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Used(usize),
    #[default]
    Unused,
}

/// How far one channel has been read, and how soon its turn comes.
#[derive(Debug, Default)]
struct ChannelProgress {
    rank: Rank,
    progress: ReadProgress,
}

impl ChannelProgress {
    fn lane(&self) -> Lane {
        if self.rank < Rank::Used(FAVOURED_CHANNELS) { Lane::Favoured } else { Lane::Other }
    }
}

/// A channel whose next page could be read. The least goes first, so the order of the fields matters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ScanCandidate<'a> {
    /// When the page may be read.
    at: Time,
    /// The channel that has waited through the most gaps goes first.
    gap: u64,
    /// A long channel gives way after each page.
    pages_read: usize,
    rank: Rank,
    channel: &'a ChannelId,
    since: Ts,
}

/// All that is still to be read, over any number of gaps.
#[derive(Debug, Default)]
pub struct SearchPlan {
    /// The number of the latest gap.
    gap: u64,
    /// The list of the channels that the bot is in.
    list: ReadProgress,
    channels: BTreeMap<ChannelId, ChannelProgress>,
    /// The threads that scans have found.
    threads: ThreadQueue,
    /// The pass over the threads that were active this week.
    recent_threads: ReadProgress,
    /// Until when that pass gives way to more urgent work.
    head_start_until: Time,
    quota: CallQuota,
}

impl SearchPlan {
    /// Adds a gap that began at `since`. `used` has the channels that were used this week, the latest first.
    pub fn add_gap(&mut self, since: Ts, used: Vec<ChannelId>, now: Time) {
        if self.unsearched_since().is_none() {
            self.channels.clear();
            self.head_start_until = now + HEAD_START;
        }
        self.gap += 1;
        let owed_read = OwedRead { gap: self.gap, since };
        for channel in self.channels.values_mut() {
            channel.rank = Rank::Unused;
        }
        // A channel that has not been listed yet is unread for the earlier gaps too.
        let unlisted = self.list.owed_reads().fold(owed_read, earliest);
        for (place, id) in used.into_iter().enumerate() {
            self.channel(id, unlisted).rank = Rank::Used(place);
        }
        for channel in self.channels.values_mut() {
            channel.progress.owe(owed_read);
        }
        self.list.owe(owed_read);
        self.recent_threads.owe(owed_read);
    }

    /// The channel's progress. If the channel is new to the plan, it owes this read.
    fn channel(&mut self, id: ChannelId, owed_read: OwedRead) -> &mut ChannelProgress {
        self.channels.entry(id).or_insert_with(|| {
            let mut channel = ChannelProgress::default();
            channel.progress.owe(owed_read);
            channel
        })
    }

    /// From when on a new thread may still have been missed.
    pub fn unsearched_since(&self) -> Option<Ts> {
        let channels = self.channels.values().flat_map(|channel| channel.progress.owed_reads());
        self.list.owed_reads().chain(channels).map(|owed_read| owed_read.since).chain(self.threads.unread_since()).min()
    }

    /// The jobs to begin now, and when to ask again if none ends before then.
    pub fn due(&mut self, now: Time) -> (Vec<Job>, Option<Time>) {
        let mut jobs = Vec::new();
        let mut wakes = Vec::new();
        match self.list.next_page() {
            Some(page) if page.not_before <= now => {
                self.list.begin();
                jobs.push(Job::List);
            }
            page => wakes.extend(page.map(|page| page.not_before)),
        }
        for lane in [Lane::Favoured, Lane::Other] {
            wakes.extend(self.begin_scans(lane, now, &mut jobs));
        }
        while let Some((thread, priority)) = self.threads.pop() {
            jobs.push(Job::Read { thread, priority });
        }
        if let Some(page) = self.recent_threads.next_page() {
            let at = if self.has_urgent_work() { page.not_before.max(self.head_start_until) } else { page.not_before };
            if at <= now {
                self.recent_threads.begin();
                jobs.push(Job::ReadRecent);
            } else {
                wakes.push(at);
            }
        }
        (jobs, wakes.into_iter().min())
    }

    fn has_urgent_work(&self) -> bool {
        self.threads.has_urgent()
            || self.lane(Lane::Favoured).any(|(_, channel)| channel.progress.is_waiting_to_begin())
    }

    fn lane(&self, lane: Lane) -> impl Iterator<Item = (&ChannelId, &ChannelProgress)> {
        self.channels.iter().filter(move |(_, channel)| channel.lane() == lane)
    }

    /// Begins the lane's scans that may begin now, and says when the next one may.
    fn begin_scans(&mut self, lane: Lane, now: Time, jobs: &mut Vec<Job>) -> Option<Time> {
        while self.lane(lane).filter(|(_, channel)| channel.progress.is_in_flight()).count() < SCANS_AT_ONCE {
            let room_at = self.room_at(lane).max(now);
            let candidates = self.lane(lane).filter_map(|(id, channel)| {
                let page = channel.progress.next_page()?;
                Some(ScanCandidate {
                    at: page.not_before.max(room_at),
                    gap: page.owed_read.gap,
                    pages_read: page.pages_read,
                    rank: channel.rank,
                    channel: id,
                    since: page.owed_read.since,
                })
            });
            let ScanCandidate { at, channel, since, .. } = candidates.min()?;
            if at > now {
                return Some(at);
            }
            let channel = channel.clone();
            self.channels.get_mut(&channel)?.progress.begin();
            self.quota.spend(lane, now);
            jobs.push(Job::Scan { channel, since });
        }
        None
    }

    /// When the lane may make its next call.
    fn room_at(&self, lane: Lane) -> Time {
        let is_overdue =
            |channel: &ChannelProgress| channel.progress.owed_reads().any(|owed_read| owed_read.gap < self.gap);
        let free_at = self.quota.free_at(lane);
        // Otherwise a socket that flaps would have the favoured channels read over and over, and no others.
        if lane == Lane::Favoured && self.lane(Lane::Other).any(|(_, channel)| is_overdue(channel)) {
            return free_at.max(self.quota.fair_at());
        }
        free_at
    }

    /// Ends a [`Job::List`], with the channels that it found.
    pub fn finish_list(&mut self, channels: Vec<ChannelId>, outcome: ReadOutcome, now: Time) {
        if let Some(owed_read) = self.list.owed_reads().reduce(earliest) {
            for id in channels {
                self.channel(id, owed_read);
            }
        }
        self.list.end(outcome, now);
    }

    /// Ends a [`Job::Scan`], with the threads that it found.
    pub fn finish_scan(&mut self, id: &ChannelId, threads: Vec<(ThreadId, Lead)>, outcome: ReadOutcome, now: Time) {
        let Some(channel) = self.channels.get_mut(id) else { return };
        let Some(owed_read) = channel.progress.owed_reads().next() else { return };
        for (thread, lead) in threads {
            let urgency = match (lead, channel.rank) {
                (Lead::Missed, _) => Urgency::Missed,
                (Lead::Possible, Rank::Used(_)) => Urgency::PossibleInUsedChannel,
                (Lead::Possible, Rank::Unused) => Urgency::Possible,
            };
            self.threads.push(thread, urgency, owed_read.since);
        }
        channel.progress.end(outcome, now);
    }

    /// Ends a [`Job::Read`].
    pub fn finish_read(&mut self, thread: &ThreadId) {
        self.threads.finish(thread);
    }

    /// Ends a [`Job::ReadRecent`].
    pub fn finish_read_recent(&mut self, outcome: ReadOutcome, now: Time) {
        self.recent_threads.end(outcome, now);
    }
}

/// The one read that covers both.
fn earliest(one: OwedRead, other: OwedRead) -> OwedRead {
    OwedRead { gap: one.gap.min(other.gap), since: one.since.min(other.since) }
}

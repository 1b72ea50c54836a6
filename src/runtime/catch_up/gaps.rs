//! Notices each time in which events may have been missed, and stores what the next start needs to know.

use std::time::Duration;

use tokio::sync::watch;
use tracing::warn;

use super::Gap;
use super::search::GapSearch;
use crate::clock::{SlackClock, now, until};
use crate::conversation::{ClockOffset, Input, Time, Ts};
use crate::runtime::threads::Threads;
use crate::store::{self, Change, SlackCheckpoint, Store};

/// How often it is saved that the socket is still heard, which bounds what is read after a crash.
const SAVE_EVERY: Duration = Duration::from_mins(5);
/// A timer that is this late shows that the bot was frozen or suspended.
const FROZEN_AFTER: Duration = Duration::from_mins(1);
/// A disk that fails over and over causes one gap in this time.
const DISK_GAP_EVERY: Duration = Duration::from_mins(1);
/// How far the offset to Slack's clock moves before it is saved again.
const OFFSET_TOLERANCE: Duration = Duration::from_secs(1);

/// Catching up, for the bot as a whole.
pub struct CatchUp {
    pub(super) clock: SlackClock,
    store: Store,
    threads: Threads,
    search: GapSearch,
    /// The latest gap, once the first socket is open. The threads and the search read it.
    pub(super) gap: watch::Sender<Option<Gap>>,
    first_start: FirstStart,
    /// The stored moment before which no new thread was missed. Until a socket is heard, it is the last run's.
    saved_heard: Option<Ts>,
    disk_outages: DiskOutages,
    writable: watch::Receiver<bool>,
    offset: watch::Receiver<ClockOffset>,
    saved_offset: ClockOffset,
    /// When the periodic saving last ran.
    last_tick: Time,
}

/// When the bot first had a socket to Slack.
#[derive(Clone, Copy)]
enum FirstStart {
    NotYet,
    /// This is kept on the bot's clock, so that it gains from what is learned about Slack's.
    ThisRun(Time),
    EarlierRun(Ts),
}

/// Something that [`CatchUp::handle`] has to act on.
#[derive(Clone, Copy)]
pub enum CatchUpEvent {
    /// It is time for the periodic saving.
    Tick,
    /// The disk has failed, or works again.
    DiskChanged,
    /// The disk works, and it is time to read what was missed while it did not.
    DiskRecovered,
    OffsetMoved,
}

impl CatchUp {
    /// Reads the stored checkpoint, and restores its offset to Slack's clock. Call it before any thread runs.
    pub fn new(
        clock: SlackClock,
        store: Store,
        threads: Threads,
        search: GapSearch,
        gap: watch::Sender<Option<Gap>>,
    ) -> store::Result<Self> {
        let checkpoint = store.read().slack_checkpoint()?;
        let saved_offset = checkpoint.map(|checkpoint| checkpoint.offset).unwrap_or_default();
        clock.restore(saved_offset);
        let first_start = match checkpoint {
            Some(checkpoint) => FirstStart::EarlierRun(checkpoint.first_start.min(clock.now())),
            None => FirstStart::NotYet,
        };
        Ok(Self {
            first_start,
            saved_heard: checkpoint.map(|checkpoint| checkpoint.heard),
            disk_outages: DiskOutages::default(),
            writable: store.writable(),
            offset: clock.subscribe(),
            saved_offset,
            last_tick: now(),
            clock,
            store,
            threads,
            search,
            gap,
        })
    }

    /// Notes that a socket is open after there was none. `last_heard` is when an earlier one of this run was last
    /// heard.
    pub async fn connected(&mut self, last_heard: Option<Time>) {
        if let FirstStart::NotYet = self.first_start {
            self.first_start = FirstStart::ThisRun(now());
            self.announce_gap(None);
            self.save_checkpoint(Some(now())).await;
        } else {
            let since = last_heard.map(|heard| self.clock.to_slack(heard)).or(self.saved_heard);
            self.announce_gap(since.or(self.first_start()));
        }
    }

    /// Waits until there is something to handle. Cancel safe.
    pub async fn next_event(&mut self) -> CatchUpEvent {
        let recovery = if *self.writable.borrow() { self.disk_outages.catch_up_at() } else { None };
        let saved_offset = self.saved_offset;
        let has_moved = |offset: &ClockOffset| offset.distance(saved_offset) > OFFSET_TOLERANCE;
        tokio::select! {
            biased;
            () = until(Some(self.last_tick + SAVE_EVERY)) => CatchUpEvent::Tick,
            Ok(()) = self.writable.changed() => CatchUpEvent::DiskChanged,
            () = until(recovery) => CatchUpEvent::DiskRecovered,
            Ok(_) = self.offset.wait_for(has_moved) => CatchUpEvent::OffsetMoved,
        }
    }

    /// Acts on an event. `last_heard` is when the socket was last heard, if it is open.
    pub async fn handle(&mut self, event: CatchUpEvent, last_heard: Option<Time>) {
        match event {
            CatchUpEvent::Tick => {
                // What waited in the socket is read after a freeze, so the socket's own account of it is wrong.
                if self.was_frozen() {
                    self.missed_since(self.last_tick);
                }
                self.last_tick = now();
                self.save_checkpoint(last_heard).await;
            }
            CatchUpEvent::DiskChanged => self.disk_outages.failed(now()),
            CatchUpEvent::DiskRecovered => {
                // Slack gives up on what could not be acknowledged meanwhile.
                if let Some(since) = self.disk_outages.take(now()) {
                    self.missed_since(since);
                }
            }
            CatchUpEvent::OffsetMoved => self.save_checkpoint(last_heard).await,
        }
    }

    pub fn stop_search(&self) {
        self.search.stop();
    }

    /// Saves the offset to Slack's clock, and the moment from which the next start has to search.
    ///
    /// `last_heard` is when the socket was last heard. If none is open, that moment stays as it is stored.
    pub async fn save_checkpoint(&mut self, last_heard: Option<Time>) {
        self.saved_offset = self.clock.offset();
        let Some(first_start) = self.first_start() else { return };
        let Some(heard) = last_heard.map(|heard| self.nothing_missed_until(heard)).or(self.saved_heard) else { return };
        let checkpoint = SlackCheckpoint { first_start, heard, offset: self.saved_offset };
        match self.store.commit(Change::SlackCheckpoint(checkpoint)).await {
            Ok(_) => self.saved_heard = Some(heard),
            Err(error) => warn!("the next start will read further back, since {error}"),
        }
    }

    /// The moment before which no new thread was missed, given when the socket was last heard.
    fn nothing_missed_until(&self, mut heard: Time) -> Ts {
        if let Some(disk_failed) = self.disk_outages.since {
            heard = heard.min(disk_failed);
        }
        if self.was_frozen() {
            heard = heard.min(self.last_tick);
        }
        let heard = self.clock.to_slack(heard);
        self.search.unsearched_since().map_or(heard, |unsearched| heard.min(unsearched))
    }

    fn was_frozen(&self) -> bool {
        now().since(self.last_tick + SAVE_EVERY) > FROZEN_AFTER
    }

    /// Announces a gap that no socket reports. The first socket's gap reaches back to the last run, and so covers any
    /// before it.
    fn missed_since(&self, since: Time) {
        if self.gap.borrow().is_some() {
            self.announce_gap(Some(self.clock.to_slack(since)));
        }
    }

    /// Tells the threads and the search of a gap that ends now. At the very first start it has no `since`, and is
    /// empty.
    fn announce_gap(&self, since: Option<Ts>) {
        let ended = now();
        let mut until = self.clock.to_slack(ended);
        // `until` names the gap, so it has to differ from the last one's.
        if self.gap.borrow().is_some_and(|earlier| earlier.until == until) {
            until.0 += 1;
        }
        let since = since.map(|since| since.min(until.before(Duration::from_millis(1))));
        let unsearched = since.into_iter().chain(self.search.unsearched_since()).min();
        let first_start = self.first_start().unwrap_or(until);
        self.gap.send_replace(Some(Gap { since: unsearched.unwrap_or(until), until, ended, first_start }));
        self.threads.notify_all(&Input::Tick);
        if let Some(since) = since {
            self.search.add_gap(since);
        }
    }

    fn first_start(&self) -> Option<Ts> {
        match self.first_start {
            FirstStart::NotYet => None,
            FirstStart::ThisRun(at) => Some(self.clock.start_to_slack(at)),
            FirstStart::EarlierRun(ts) => Some(ts),
        }
    }
}

/// The failures of the disk that have not been caught up on.
#[derive(Default)]
struct DiskOutages {
    /// When the first of them began.
    since: Option<Time>,
    /// The earliest moment for the next gap.
    not_before: Time,
}

impl DiskOutages {
    fn failed(&mut self, now: Time) {
        self.since.get_or_insert(now);
    }

    /// When to catch up on them, provided that the disk works then.
    fn catch_up_at(&self) -> Option<Time> {
        if self.since.is_some() { Some(self.not_before) } else { None }
    }

    /// Gives when the first of them began, for a catching up that begins now.
    fn take(&mut self, now: Time) -> Option<Time> {
        self.not_before = now + DISK_GAP_EVERY;
        self.since.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_flaps_is_caught_up_on_once_a_minute_and_leaves_no_time_out() {
        let mut outages = DiskOutages::default();
        let mut gaps = Vec::new();
        for second in (0..=120).step_by(2) {
            outages.failed(Time(second * 1000));
            let recovered = Time(second * 1000 + 1000);
            if outages.catch_up_at().is_some_and(|at| at <= recovered) {
                gaps.push((outages.take(recovered).unwrap().0 / 1000, recovered.0 / 1000));
            }
        }
        assert_eq!(gaps, [(0, 1), (2, 61), (62, 121)]);
        assert_eq!(outages.catch_up_at(), None);
    }
}

//! Notices each time in which events may have been missed, and stores what the next start needs to know.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tracing::warn;

use super::Gap;
use super::search::GapSearch;
use crate::clock::{now, until};
use crate::conversation::{ClockOffset, Input, Time, Ts};
use crate::runtime::bot::Bot;
use crate::store::{self, Change, SlackCheckpoint};

/// How often it is saved that the socket is still heard, which bounds what is read after a crash.
const SAVE_EVERY: Duration = Duration::from_mins(5);
/// A timer that is this late shows that the bot was frozen or suspended.
const FROZEN_AFTER: Duration = Duration::from_mins(1);
/// A disk that fails over and over causes one catching up in this time.
const DISK_GAP_EVERY: Duration = Duration::from_mins(1);
/// How far the offset to Slack's clock moves before it is saved again.
const OFFSET_STEP: Duration = Duration::from_secs(1);

/// Catching up, for the bot as a whole.
pub struct CatchUp {
    bot: Arc<Bot>,
    search: GapSearch,
    first_start: FirstStart,
    /// What the last run stored: no new thread from before it was missed.
    heard_before_start: Option<Ts>,
    outages: DiskOutages,
    writable: watch::Receiver<bool>,
    offset: watch::Receiver<ClockOffset>,
    saved_offset: ClockOffset,
    /// When the periodic saving last ran.
    ticked: Time,
}

#[derive(Clone, Copy)]
enum FirstStart {
    /// No socket was ever open.
    NotYet,
    /// It is kept on the bot's clock, so that it gains from what is learned about Slack's.
    ThisRun(Time),
    EarlierRun(Ts),
}

/// Why [`CatchUp::attend`] has to run.
#[derive(Clone, Copy)]
pub enum Due {
    Tick,
    DiskChanged,
    DiskRecovered,
    OffsetMoved,
}

impl CatchUp {
    /// Also restores the offset to Slack's clock, so it comes before any thread runs.
    pub fn new(bot: Arc<Bot>) -> store::Result<Self> {
        let marks = bot.store.read().slack_checkpoint()?;
        let clock = bot.slack.api.clock();
        let saved_offset = marks.map(|marks| marks.offset).unwrap_or_default();
        clock.restore(saved_offset);
        Ok(Self {
            search: GapSearch::start(bot.clone()),
            first_start: marks
                .map_or(FirstStart::NotYet, |marks| FirstStart::EarlierRun(marks.first_start.min(clock.now()))),
            heard_before_start: marks.map(|marks| marks.heard),
            outages: DiskOutages::default(),
            writable: bot.store.writable(),
            offset: clock.subscribe(),
            saved_offset,
            ticked: now(),
            bot,
        })
    }

    /// A socket is open after there was none. `last_heard` is when an earlier one of this run was last heard.
    pub async fn connected(&mut self, last_heard: Option<Time>) {
        if let FirstStart::NotYet = self.first_start {
            self.first_start = FirstStart::ThisRun(now());
            self.announce_gap(None);
            return self.save(Some(now())).await;
        }
        let since = last_heard.map(|heard| self.on_slack(heard)).or(self.heard_before_start);
        self.announce_gap(since.or(self.first_start()));
    }

    /// Waits until there is something to attend to. Cancel safe.
    pub async fn due(&mut self) -> Due {
        let recovery = if *self.writable.borrow() { self.outages.catch_up_at() } else { None };
        let saved_offset = self.saved_offset;
        tokio::select! {
            biased;
            () = until(Some(self.ticked + SAVE_EVERY)) => Due::Tick,
            Ok(()) = self.writable.changed() => Due::DiskChanged,
            () = until(recovery) => Due::DiskRecovered,
            Ok(_) = self.offset.wait_for(|offset| offset.distance(saved_offset) > OFFSET_STEP) => Due::OffsetMoved,
        }
    }

    /// `last_heard` is when the socket was last heard, if it is open.
    pub async fn attend(&mut self, due: Due, last_heard: Option<Time>) {
        match due {
            Due::Tick => {
                // What waited in the socket is read after a freeze, so the socket's own account of it is wrong.
                if self.was_frozen() {
                    self.missed_since(self.ticked);
                }
                self.ticked = now();
                self.save(last_heard).await;
            }
            Due::DiskChanged => self.outages.failed(now()),
            Due::DiskRecovered => {
                // Slack gives up on what could not be acknowledged meanwhile.
                if let Some(since) = self.outages.take(now()) {
                    self.missed_since(since);
                }
            }
            Due::OffsetMoved => self.save(last_heard).await,
        }
    }

    /// Ends the search, and saves how far it came.
    pub async fn close(&mut self, last_heard: Option<Time>) {
        self.search.stop();
        self.save(last_heard).await;
    }

    /// Saves again if the posts that were confirmed after [`Self::close`] showed the offset to be wrong.
    pub async fn save_late_offset(&mut self, last_heard: Option<Time>) {
        if self.bot.slack.api.clock().offset().distance(self.saved_offset) > OFFSET_STEP {
            self.save(last_heard).await;
        }
    }

    fn was_frozen(&self) -> bool {
        now().since(self.ticked + SAVE_EVERY) > FROZEN_AFTER
    }

    /// Before the first socket there is nothing to add, since its gap reaches back to the last run.
    fn missed_since(&self, since: Time) {
        if self.bot.gap.borrow().is_some() {
            self.announce_gap(Some(self.on_slack(since)));
        }
    }

    /// Tells the threads and the search of a gap that ends now. At the very first start it is empty.
    fn announce_gap(&self, since: Option<Ts>) {
        let ended = now();
        let mut until = self.on_slack(ended);
        if self.bot.gap.borrow().is_some_and(|earlier| earlier.until == until) {
            until.0 += 1;
        }
        let since = since.map(|since| since.min(until.before(Duration::from_millis(1))));
        let unsearched = since.into_iter().chain(self.search.unsearched_since()).min();
        let first_start = self.first_start().unwrap_or(until);
        self.bot.gap.send_replace(Some(Gap { since: unsearched.unwrap_or(until), until, ended, first_start }));
        self.bot.threads.notify_all(&Input::Tick);
        if let Some(since) = since {
            self.search.add_gap(since);
        }
    }

    async fn save(&mut self, last_heard: Option<Time>) {
        self.saved_offset = self.bot.slack.api.clock().offset();
        let (Some(first_start), Some(last_heard)) = (self.first_start(), last_heard) else { return };
        let frozen_since = self.was_frozen().then_some(self.ticked);
        let heard = [self.outages.since, frozen_since].into_iter().flatten().fold(last_heard, Time::min);
        let heard = self.search.unsearched_since().into_iter().fold(self.on_slack(heard), Ts::min);
        let marks = SlackCheckpoint { first_start, heard, offset: self.saved_offset };
        if let Err(error) = self.bot.store.commit(Change::SlackCheckpoint(marks)).await {
            warn!("the next start will read further back, since {error}");
        }
    }

    fn first_start(&self) -> Option<Ts> {
        match self.first_start {
            FirstStart::NotYet => None,
            FirstStart::ThisRun(at) => Some(self.on_slack(at)),
            FirstStart::EarlierRun(ts) => Some(ts),
        }
    }

    fn on_slack(&self, time: Time) -> Ts {
        self.bot.slack.api.clock().offset().to_slack(time)
    }
}

/// The failures of the disk that have not been caught up on.
#[derive(Default)]
struct DiskOutages {
    since: Option<Time>,
    not_before: Time,
}

impl DiskOutages {
    fn failed(&mut self, now: Time) {
        self.since.get_or_insert(now);
    }

    /// When to catch up on them, provided that the disk works then.
    fn catch_up_at(&self) -> Option<Time> {
        self.since.map(|_| self.not_before)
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

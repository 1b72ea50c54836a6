//! What time it is on Slack's clock.
//!
//! There are two sources. The `Date` header of each reply keeps the bot's own clock within seconds of Slack's from the
//! first call on. Slack's timestamps then give the offset that remains, and overrule the header, which a gateway may
//! have set.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tracing::warn;

use crate::clock::{self, now};
use crate::conversation::{ClockOffset, Time, Ts};

/// How far the bot's clock may be from a `Date` header and be left alone. The header has only whole seconds.
const TOLERANCE: Duration = Duration::from_secs(2);

/// The bot's estimate of Slack's clock. It moves only as far as a timestamp proves it wrong.
#[derive(Clone, Debug, Default)]
pub struct SlackClock {
    offset: watch::Sender<ClockOffset>,
    /// The offset after the first of Slack's timestamps in this run.
    first_offset: Arc<OnceLock<ClockOffset>>,
}

impl SlackClock {
    /// How far Slack's clock is ahead of the bot's.
    pub fn offset(&self) -> ClockOffset {
        *self.offset.borrow()
    }

    /// The present moment on Slack's clock.
    pub fn now(&self) -> Ts {
        self.to_slack(now())
    }

    /// A moment of the bot's clock as Slack's clock showed it, by the offset that is known now.
    pub fn to_slack(&self, time: Time) -> Ts {
        self.offset().to_slack(time)
    }

    /// The same for a moment at the start of this run. An offset that has grown since may only show a suspend.
    pub fn start_to_slack(&self, time: Time) -> Ts {
        self.first_offset.get().map_or(self.offset(), |first| self.offset().min(*first)).to_slack(time)
    }

    /// Tells of each change of the offset.
    pub fn subscribe(&self) -> watch::Receiver<ClockOffset> {
        self.offset.subscribe()
    }

    /// Starts from the offset that an earlier run measured.
    pub fn restore(&self, offset: ClockOffset) {
        self.set(offset);
    }

    /// Takes in any timestamp that Slack has just sent.
    ///
    /// It proves only that Slack's clock has come that far, so a late or retried event changes nothing.
    pub fn observe(&self, ts: Ts) {
        self.set(self.offset().max(ClockOffset::between(now(), ts)));
        self.first_offset.get_or_init(|| self.offset());
    }

    /// Takes in the timestamp of a post whose call began at `sent` and has just returned.
    pub fn observe_own_post(&self, ts: Ts, sent: Time) {
        self.set(self.offset().min(ClockOffset::between(sent, ts)));
        self.observe(ts);
    }

    /// Moves the bot's clock forward if a reply is dated well after it.
    ///
    /// The machine's time was slow at the start, or the machine was suspended, which the monotonic clock does not
    /// count.
    pub fn observe_reply_date(&self, date: Time) {
        let lag = date.since(now());
        if lag > TOLERANCE {
            warn!(seconds = lag.as_secs(), "the bot's clock is behind Slack's, and is moved forward");
            clock::set(date);
            // An event that came before this reply may have counted the same lag.
            self.set(self.offset().min(ClockOffset::default()));
        }
    }

    /// Moves the bot's clock back if the reply to a call that began at `sent` is dated well before it.
    ///
    /// This is only for signing in, when nothing waits on the clock yet.
    pub fn observe_sign_in_date(&self, date: Time, sent: Time) {
        let lead = sent.since(date);
        if lead > TOLERANCE {
            warn!(seconds = lead.as_secs(), "this machine's clock is ahead of Slack's, so the bot goes by Slack's");
            clock::set(date);
        }
    }

    fn set(&self, offset: ClockOffset) {
        self.offset.send_if_modified(|old| std::mem::replace(old, offset) != offset);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The moment at which every reply is dated, in milliseconds.
    const NOON: i64 = 1_798_286_400_000;

    fn ts(seconds_after_noon: i64) -> Ts {
        Ts(NOON * 1000 + seconds_after_noon * 1_000_000)
    }

    fn started(seconds_after_noon: i64) -> SlackClock {
        clock::start_at(Time(NOON + seconds_after_noon * 1000));
        SlackClock::default()
    }

    #[tokio::test(start_paused = true)]
    async fn signing_in_corrects_a_machine_that_is_fast_or_slow() {
        for wrong_by in [-86_400, -30, 30, 900] {
            let slack = started(wrong_by);
            let sent = now();
            slack.observe_reply_date(Time(NOON));
            slack.observe_sign_in_date(Time(NOON), sent);
            assert_eq!((now(), slack.now()), (Time(NOON), ts(0)), "{wrong_by}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_suspend_does_not_move_the_start() {
        let slack = started(0);
        let start = now();
        slack.observe(ts(0));
        slack.observe(ts(3600));
        assert_eq!((slack.now(), slack.start_to_slack(start)), (ts(3600), ts(0)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reply_never_moves_the_clock_back() {
        let slack = started(0);
        let sent = now();
        sleep(Duration::from_secs(14)).await;
        slack.observe_reply_date(Time(NOON));
        slack.observe_sign_in_date(Time(NOON), sent);
        assert_eq!(slack.now(), ts(14));
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_event_does_not_distort_the_offset() {
        let slack = started(0);
        slack.observe(ts(30));
        slack.observe(ts(-300));
        slack.observe_reply_date(Time(NOON));
        assert_eq!(slack.now(), ts(30));
    }

    #[tokio::test(start_paused = true)]
    async fn a_post_gives_the_offset_in_either_direction() {
        for skew in [-900, 900] {
            let slack = started(0);
            slack.observe_own_post(ts(skew), now());
            assert_eq!(slack.now(), ts(skew));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_post_leaves_a_right_offset_alone() {
        let slack = started(0);
        let sent = now();
        sleep(Duration::from_secs(14)).await;
        slack.observe_own_post(ts(3), sent);
        assert_eq!(slack.offset(), ClockOffset::default());
    }

    #[tokio::test(start_paused = true)]
    async fn a_suspension_is_counted_once_and_as_a_freeze() {
        let slack = started(-8 * 3600);
        let before = now();
        slack.observe(ts(0));
        slack.observe_reply_date(Time(NOON));
        assert_eq!((slack.now(), clock::thawed()), (ts(0), Time(NOON)));
        assert_eq!(slack.offset().to_slack(before), ts(-8 * 3600));
    }
}

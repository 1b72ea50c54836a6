//! Notices when the bot was frozen, by SIGSTOP or in a paused VM, so that the time is not held against an agent.
//!
//! After a freeze every timer fires at once, while what the agent wrote meanwhile still lies unread in its pipe.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::conversation::Time;

/// How often a bot that watches for freezes wakes.
const PULSE: Duration = Duration::from_secs(1);
/// A bot that has not woken for this long was frozen.
const FROZEN_AFTER: Duration = Duration::from_millis(2500);

/// What is known of this bot's freezes.
#[derive(Clone, Copy, Default)]
struct Freezes {
    /// How many [`Watcher`]s exist.
    watchers: usize,
    /// When the bot was last seen running, while that is being watched.
    last_awake: Option<Instant>,
    /// How long all freezes have lasted together.
    total: Duration,
    /// When the latest freeze ended.
    thawed: Time,
}

thread_local! {
    static FREEZES: Cell<Freezes> = Cell::default();
    static SHARED_WATCH: RefCell<Weak<FreezeWatch>> = RefCell::default();
}

/// The freezes up to this moment. Whichever task runs first after a freeze notices it here.
fn current() -> Freezes {
    let mut freezes = FREEZES.get();
    if let Some(last_awake) = freezes.last_awake {
        let absence = last_awake.elapsed();
        if absence > FROZEN_AFTER {
            freezes.total += absence.saturating_sub(PULSE);
            freezes.thawed = super::now();
        }
        freezes.last_awake = Some(Instant::now());
        FREEZES.set(freezes);
    }
    freezes
}

#[cfg(test)]
pub(super) fn forget() {
    FREEZES.set(Freezes::default());
    SHARED_WATCH.take();
}

/// Records the end of a freeze that the monotonic clock did not count, such as a suspended machine.
pub(super) fn thaw() {
    FREEZES.set(Freezes { thawed: super::now(), ..current() });
}

/// Freezes are noticed while any of these exists. Its holder wakes at least once in each [`PULSE`].
struct Watcher;

impl Watcher {
    fn new() -> Self {
        let freezes = current();
        FREEZES.set(Freezes { watchers: freezes.watchers + 1, last_awake: Some(Instant::now()), ..freezes });
        Self
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut freezes = current();
        freezes.watchers = freezes.watchers.saturating_sub(1);
        if freezes.watchers == 0 {
            freezes.last_awake = None;
        }
        FREEZES.set(freezes);
    }
}

/// Notices freezes for as long as it exists. It wakes the bot once a second, so an idle bot holds none.
pub struct FreezeWatch {
    _watcher: Watcher,
    _pulse: AbortOnDropHandle<()>,
}

/// Notices freezes from this very moment, before any other task has run. All callers share one watch.
pub fn watch_for_freezes() -> Arc<FreezeWatch> {
    if let Some(watch) = SHARED_WATCH.with_borrow(Weak::upgrade) {
        return watch;
    }
    let pulse = tokio::spawn(async {
        loop {
            awake_until(awake_now() + PULSE).await;
        }
    });
    let watch = Arc::new(FreezeWatch { _watcher: Watcher::new(), _pulse: AbortOnDropHandle::new(pulse) });
    SHARED_WATCH.set(Arc::downgrade(&watch));
    watch
}

/// When the latest freeze ended, or the epoch if there was none.
pub fn thawed() -> Time {
    current().thawed
}

/// The present moment on a clock that stands still while the bot is frozen.
pub fn awake_now() -> Instant {
    let frozen = current().total;
    Instant::now() - frozen
}

/// Waits until [`awake_now`] reaches `deadline`. Cancel safe.
pub async fn awake_until(deadline: Instant) {
    let _watcher = Watcher::new();
    while awake_now() < deadline {
        sleep(PULSE.min(deadline - awake_now())).await;
    }
}

/// The error of [`awake_timeout`].
#[derive(Debug, PartialEq, Eq)]
pub struct TimedOut;

/// Like tokio's `timeout`, but time for which the bot was frozen does not count.
pub async fn awake_timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, TimedOut> {
    let deadline = awake_now().checked_add(limit);
    tokio::select! {
        biased;
        outcome = work => Ok(outcome),
        () = awake_until(deadline.unwrap_or_else(awake_now)), if deadline.is_some() => Err(TimedOut),
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::task::yield_now;
    use tokio::time::advance;

    use super::*;
    use crate::clock::{now, start_at};

    #[tokio::test(start_paused = true)]
    async fn a_freeze_does_not_use_up_a_time_limit() {
        start_at(Time(0));
        let waiting = tokio::spawn(awake_timeout(Duration::from_secs(5), pending::<()>()));
        yield_now().await;
        advance(Duration::from_secs(62)).await;
        assert_eq!(thawed(), Time(62_000));
        assert_eq!(waiting.await.unwrap(), Err(TimedOut));
        assert_eq!(now(), Time(66_000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_freeze_is_noticed_before_the_first_pulse() {
        start_at(Time(0));
        let _watch = watch_for_freezes();
        advance(Duration::from_secs(8)).await;
        assert_eq!(thawed(), Time(8_000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_no_freeze_whether_or_not_it_is_watched() {
        start_at(Time(0));
        let watch = watch_for_freezes();
        sleep(Duration::from_hours(1)).await;
        drop(watch);
        sleep(Duration::from_hours(1)).await;
        assert_eq!((thawed(), now()), (Time(0), Time(7_200_000)));
    }
}

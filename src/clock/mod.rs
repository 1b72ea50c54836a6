//! The bot's clock, which never goes back while the bot runs.
//!
//! It reads the wall clock once, and from then on adds the time that has passed on tokio's monotonic clock. Setting the
//! machine's time therefore disturbs no wait, and a test that pauses tokio's clock pauses this one too. No other code
//! of the running bot reads the wall clock.

mod freezes;
mod slack;

use std::cell::Cell;

use tokio::time::Instant;

pub use self::freezes::{FreezeWatch, awake_now, awake_timeout, awake_until, thawed, watch_for_freezes};
pub use self::slack::SlackClock;
use crate::conversation::Time;

/// One moment, as the wall clock and the monotonic clock each gave it.
#[derive(Clone, Copy)]
struct Anchor {
    wall: Time,
    instant: Instant,
}

thread_local! {
    /// A bot runs on one OS thread, so each simulated bot in a process can have a clock of its own.
    static ANCHOR: Cell<Option<Anchor>> = const { Cell::new(None) };
}

/// Starts this OS thread's clock afresh, as if the wall clock showed `wall`. Call it inside the runtime that will use
/// it.
#[cfg(test)]
pub fn start_at(wall: Time) {
    ANCHOR.set(Some(Anchor { wall, instant: Instant::now() }));
    freezes::forget();
}

/// Corrects the clock by Slack's. Once the bot has signed in, that is only ever forward, over time in which the machine
/// was suspended.
fn set(wall: Time) {
    ANCHOR.set(Some(Anchor { wall, instant: Instant::now() }));
    freezes::thaw();
}

/// This OS thread's anchor. The first call reads the wall clock.
fn anchor() -> Anchor {
    let anchor = ANCHOR
        .get()
        .unwrap_or_else(|| Anchor { wall: Time(chrono::Utc::now().timestamp_millis()), instant: Instant::now() });
    ANCHOR.set(Some(anchor));
    anchor
}

/// The present moment.
pub fn now() -> Time {
    let anchor = anchor();
    anchor.wall + anchor.instant.elapsed()
}

/// Waits for that moment, or for ever.
pub async fn until(at: Option<Time>) {
    match at {
        Some(at) => tokio::time::sleep(at.since(now())).await,
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_clock_follows_virtual_time() {
        start_at(Time(5000));
        tokio::time::sleep(Duration::from_hours(1)).await;
        assert_eq!(now(), Time(3_605_000));
        until(Some(Time(4_000_000))).await;
        assert_eq!(now(), Time(4_000_000));
    }

    #[tokio::test(start_paused = true)]
    async fn each_os_thread_has_its_own_clock() {
        start_at(Time(5000));
        std::thread::spawn(|| start_at(Time(9000))).join().unwrap();
        assert_eq!(now(), Time(5000));
    }
}

//! Reads from Slack's history what the socket missed.
//!
//! [`CatchUp`] notices each gap. A thread with unfinished work then reads itself, through its
//! [`ThreadCatchUp`]. [`GapSearch`] finds the other threads that have to be read, in the order that its plan gives.
//!
//! A missed `stop` at the top level is applied by one of two parts, never by both. In a direct message, each thread
//! with work finds it in its own [`replay`], before that work goes on. In a channel the [`scan`] applies it, since
//! otherwise every thread there would have to wait for the channel's history.

mod gaps;
mod plan;
mod replay;
mod scan;
mod search;
#[cfg(test)]
mod tests;
mod thread;

use std::time::Duration;

pub use self::gaps::CatchUp;
pub use self::replay::ThreadReader;
pub use self::scan::ChannelScanner;
pub use self::search::GapSearch;
pub use self::thread::ThreadCatchUp;
use crate::clock::SlackClock;
use crate::conversation::{Time, Ts};

/// How far back anything is read. Retention never prunes within it.
const MAX_LOOK_BACK: Duration = Duration::from_hours(7 * 24);
/// Slack retries an event for five minutes, so one from before a gap can be lost in it. The rest is for the clocks.
const MARGIN: Duration = Duration::from_mins(10);

/// A time in which the bot may have missed events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// When it began, or an earlier gap that has not been searched yet.
    pub since: Ts,
    /// When it ended, by the offset that was known then.
    ///
    /// This also names the gap. A thread that has been read for it stores this value, and any other value means that
    /// the thread is behind, so no error of a clock can make a thread skip its read.
    pub until: Ts,
    /// When it ended, on the bot's clock.
    pub ended: Time,
    /// When the bot first had a socket to Slack. Nothing from before that is ever run.
    pub first_start: Ts,
}

impl Gap {
    /// Where a read begins that must find everything since `from`.
    fn read_start(&self, clock: &SlackClock, from: Ts) -> Ts {
        from.before(MARGIN).max(self.first_start).max(clock.now().before(MAX_LOOK_BACK))
    }

    /// When it ended, by the offset that is known now.
    fn end(&self, clock: &SlackClock) -> Ts {
        clock.to_slack(self.ended)
    }
}

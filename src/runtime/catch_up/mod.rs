//! Reads from Slack's history what the socket missed.
//!
//! [`CatchUp`] notices each gap. A thread with unfinished work then reads itself, through its [`ThreadCatchUp`]. The search
//! finds the other threads that have to be read, in the order that its plan gives.

mod gaps;
mod plan;
mod reader;
mod replay;
mod scan;
mod search;
mod stops;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::gaps::CatchUp;
pub use self::reader::ThreadCatchUp;
use super::bot::Bot;
use super::router::LookupError;
use super::threads::Reception;
use crate::conversation::{Time, Ts};
use crate::store;

/// How far back anything is read. Retention never prunes within it.
const WINDOW: Duration = Duration::from_hours(7 * 24);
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
    /// Nothing from before it is ever run.
    pub first_start: Ts,
}

impl Gap {
    /// Where a read begins that must find everything since `from`.
    fn oldest(&self, bot: &Bot, from: Ts) -> Ts {
        let window = bot.slack.api.clock().now().before(WINDOW);
        from.before(MARGIN).max(self.first_start).max(window)
    }

    /// When it ended, by the offset that is known now.
    fn end(&self, bot: &Bot) -> Ts {
        bot.slack.api.clock().offset().to_slack(self.ended)
    }
}

fn saved(reception: Reception) -> Result<(), LookupError> {
    match reception {
        Reception::Unsaved(..) => Err(store::Error::Commit("a missed message can't be saved".into()).into()),
        Reception::Saved(_) | Reception::Repeat => Ok(()),
    }
}

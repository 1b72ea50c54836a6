//! How the bot's clock relates to Slack's.

use std::time::Duration;

use super::{Time, Ts};

/// How far Slack's clock is ahead of the bot's. It is the only way between a [`Time`] and a [`Ts`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClockOffset {
    pub micros: i64,
}

impl ClockOffset {
    /// The offset at which these two are the same moment.
    pub fn between(ours: Time, slacks: Ts) -> Self {
        Self { micros: slacks.0.saturating_sub(ours.0.saturating_mul(1000)) }
    }

    pub fn to_slack(self, time: Time) -> Ts {
        Ts(time.0.saturating_mul(1000).saturating_add(self.micros))
    }

    pub fn to_ours(self, ts: Ts) -> Time {
        Time(ts.0.saturating_sub(self.micros) / 1000)
    }

    /// How far apart two offsets are.
    pub fn distance(self, other: Self) -> Duration {
        Duration::from_micros(self.micros.abs_diff(other.micros))
    }
}

/// What the core is told about the clocks, besides the time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    pub offset: ClockOffset,
    /// When the bot last came back from being frozen or suspended. It is the epoch if the bot never was.
    pub thawed: Time,
}

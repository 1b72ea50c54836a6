//! How the bot's clock relates to Slack's, and to the time in which the bot could hear its agent.

use std::time::Duration;

use super::transition::Transition;
use super::{Time, Ts, Wake};

/// The most time that an agent gets anew after a freeze.
const HEARING: Duration = Duration::from_mins(1);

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
    /// When the bot last came back from being frozen or suspended.
    pub thawed: Time,
}

impl Transition<'_> {
    /// How long ago Slack gave out that timestamp.
    pub(super) fn age(&self, ts: Ts) -> Duration {
        self.now.since(self.policy.clocks.offset.to_ours(ts))
    }

    /// Whether the agent has used up the `patience` that began at `since`. If not, the thread is woken when it has.
    ///
    /// A frozen bot hears nothing, so after a freeze the agent gets its time again, up to [`HEARING`].
    pub(super) fn agent_is_overdue(&mut self, since: Time, patience: Duration, why: Wake) -> bool {
        let heard_out = self.policy.clocks.thawed + patience.min(HEARING);
        self.due((since + patience).max(heard_out), why)
    }
}

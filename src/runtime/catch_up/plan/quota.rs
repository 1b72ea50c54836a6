//! The search's share of Slack's 50 calls a minute for a channel's history.

use std::collections::VecDeque;
use std::time::Duration;

use crate::conversation::Time;

/// A minute, and a little more since calls reach Slack unevenly.
const WINDOW: Duration = Duration::from_secs(61);
/// The most calls that the search makes in a minute. The other ten are left for live work.
const MAX_CALLS: usize = 40;
/// How many calls go at once after a quiet minute, whatever their lane.
const BURST: usize = 25;
/// Beyond the burst, other channels are read this far apart. That keeps room for the favoured ones after another gap.
const PACE: Duration = Duration::from_secs(2);
/// The calls a minute that favoured channels get while others still wait from an earlier gap.
const FAIR_SHARE: usize = 20;

/// Whether a channel is among the most recently used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Favoured,
    Other,
}

/// Counts the search's calls, and says when there is room for another.
#[derive(Debug, Default)]
pub struct CallQuota {
    /// The search's latest calls, oldest first.
    calls: VecDeque<(Time, Lane)>,
}

impl CallQuota {
    pub fn spend(&mut self, lane: Lane, now: Time) {
        if self.calls.back().is_some_and(|(last, _)| *last + WINDOW <= now) {
            self.calls.clear();
        }
        self.calls.push_back((now, lane));
        if self.calls.len() > MAX_CALLS {
            self.calls.pop_front();
        }
    }

    /// When there is room for a call in that lane.
    pub fn free_at(&self, lane: Lane) -> Time {
        let room = fewer_than(MAX_CALLS, self.calls.iter().map(|(at, _)| *at));
        match (lane, self.calls.back()) {
            (Lane::Other, Some((last, _))) if self.calls.len() >= BURST => room.max(*last + PACE),
            _ => room,
        }
    }

    /// When the favoured channels are within their fair share again.
    pub fn fair_at(&self) -> Time {
        let favoured = self.calls.iter().filter(|(_, lane)| *lane == Lane::Favoured);
        fewer_than(FAIR_SHARE, favoured.map(|(at, _)| *at))
    }
}

/// From when on the last minute holds fewer than `limit` of the calls.
fn fewer_than(limit: usize, calls: impl DoubleEndedIterator<Item = Time>) -> Time {
    calls.rev().nth(limit - 1).map_or(Time::default(), |at| at + WINDOW)
}

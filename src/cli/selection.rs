//! Reads the arguments that choose threads and times.

use std::time::Duration;

use crate::calendar::{Day, Zone};
use crate::clock::now;
use crate::conversation::{ThreadId, Time};
use crate::slack::inbound::parse_permalink;

/// Reads a link to a message, or a thread's id.
pub fn parse_thread(text: &str) -> Result<ThreadId, &'static str> {
    parse_permalink(text)
        .or_else(|| text.trim().parse().ok())
        .ok_or("in Slack, choose \"Copy link\" on a message of the thread")
}

/// A day or a moment in the past.
#[derive(Clone, Copy)]
pub enum PastTime {
    Day(Day),
    /// The day that it was this long ago.
    DayAgo(Duration),
    Ago(Duration),
}

impl PastTime {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        // In upper case, humantime would read "5M" as five months.
        match text.trim().to_lowercase().as_str() {
            "today" => Ok(Self::DayAgo(Duration::ZERO)),
            "yesterday" => Ok(Self::DayAgo(Duration::from_hours(24))),
            text => (text.parse().map(Self::Day).ok())
                .or_else(|| humantime::parse_duration(text).map(Self::Ago).ok())
                .ok_or("give a date such as 2027-01-31, a span such as 7d, today or yesterday"),
        }
    }

    pub fn day(self, zone: &Zone) -> Day {
        match self {
            Self::Day(day) => day,
            Self::DayAgo(span) | Self::Ago(span) => zone.day_of(now().before(span).max(Time(0)).into()),
        }
    }

    pub fn start(self, zone: &Zone) -> Time {
        if let Self::Ago(span) = self { now().before(span) } else { zone.start_of(self.day(zone)).into() }
    }

    /// The first moment after it.
    pub fn end(self, zone: &Zone) -> Time {
        if let Self::Ago(span) = self { now().before(span) } else { zone.start_of(self.day(zone).next()).into() }
    }
}

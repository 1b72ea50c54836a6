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
    Today,
    Yesterday,
    /// The moment that was this long ago.
    Ago(Duration),
}

impl PastTime {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        // In upper case, humantime would read "5M" as five months.
        match text.trim().to_lowercase().as_str() {
            "today" => Ok(Self::Today),
            "yesterday" => Ok(Self::Yesterday),
            text => (text.parse().map(Self::Day).ok())
                .or_else(|| humantime::parse_duration(text).map(Self::Ago).ok())
                .ok_or("give a date such as 2027-01-31, a span such as 7d, today or yesterday"),
        }
    }

    /// The day that it is, or that it falls in.
    pub fn day(self, zone: &Zone) -> Day {
        self.day_seen_from(now(), zone)
    }

    fn day_seen_from(self, now: Time, zone: &Zone) -> Day {
        let today = zone.day_of(now.into());
        match self {
            Self::Day(day) => day,
            Self::Today => today,
            // A day on which the clocks change does not have 24 hours.
            Self::Yesterday => zone.day_of(Time::from(zone.start_of(today)).before(Duration::from_secs(1)).into()),
            Self::Ago(span) => zone.day_of(now.before(span).max(Time(0)).into()),
        }
    }

    /// Its first moment.
    pub fn start(self, zone: &Zone) -> Time {
        if let Self::Ago(span) = self { now().before(span) } else { zone.start_of(self.day(zone)).into() }
    }

    /// The first moment after it.
    pub fn end(self, zone: &Zone) -> Time {
        if let Self::Ago(span) = self { now().before(span) } else { zone.start_of(self.day(zone).next()).into() }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn yesterday_is_the_day_before_also_when_the_clocks_change() {
        let zone: Zone = "Europe/Berlin".parse().unwrap();
        for (now, yesterday) in [
            ("2027-01-04T12:00:00+01:00", "2027-01-03"),
            // The day before has 23 hours.
            ("2027-03-29T00:30:00+02:00", "2027-03-28"),
            // This day has 25 hours.
            ("2027-10-31T23:30:00+01:00", "2027-10-30"),
        ] {
            let now = Time::from(now.parse::<Timestamp>().unwrap());
            assert_eq!(PastTime::parse("yesterday").unwrap().day_seen_from(now, &zone).to_string(), yesterday);
        }
    }
}

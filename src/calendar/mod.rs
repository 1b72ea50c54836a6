//! Days, time zones and cron expressions. Nothing here reads a clock.

mod cron;

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde_with::{DeserializeFromStr, SerializeDisplay};

pub use self::cron::{BadCron, Cron};

/// A time zone, by its IANA name. The default is UTC.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Zone(TimeZone);

/// Text that is not the name of a [`Zone`].
#[derive(Debug, thiserror::Error)]
#[error("that is not the name of a time zone, such as Europe/Berlin")]
pub struct BadZone;

impl Zone {
    /// The date that this zone has at that moment.
    pub fn day_of(&self, moment: Timestamp) -> Day {
        Day(self.0.to_datetime(moment).date())
    }

    /// When the clocks of this zone show that time on that day. A time that they skip is moved forward by the gap.
    pub fn moment_on(&self, day: Day, time: Time) -> Timestamp {
        self.0.to_timestamp(day.0.to_datetime(time)).unwrap_or(Timestamp::MAX)
    }

    pub fn start_of(&self, day: Day) -> Timestamp {
        self.moment_on(day, Time::midnight())
    }

    /// A moment as the clocks of this zone show it, such as "Mon 4 Jan 2027, 09:00".
    pub fn format(&self, moment: Timestamp) -> String {
        self.0.to_datetime(moment).strftime("%a %-d %b %Y, %H:%M").to_string()
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = BadZone;

    /// Reads a name in any case.
    fn from_str(name: &str) -> Result<Self, BadZone> {
        TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some()).map(Self).ok_or(BadZone)
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

/// A date, written as `2027-01-04`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Day(Date);

impl Day {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1.day()))
    }

    pub fn first_of_month(self) -> Self {
        Self(self.0.first_of_month())
    }

    pub fn first_of_next_month(self) -> Self {
        Self(self.0.last_of_month()).next()
    }
}

impl FromStr for Day {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        Date::strptime("%Y-%m-%d", text).map(Self)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_read_in_any_case_and_written_in_its_own() {
        assert_eq!("europe/berlin".parse::<Zone>().unwrap().to_string(), "Europe/Berlin");
        assert_eq!("utc".parse::<Zone>().unwrap(), Zone::default());
        for name in ["Berlin", "PST", "+02:00", "", "../etc/passwd", "Etc/Unknown"] {
            assert!(name.parse::<Zone>().is_err(), "{name}");
        }
    }

    #[test]
    fn a_day_begins_at_its_zones_midnight_or_when_the_clocks_have_skipped_that() {
        let start = |zone: &str, day: &str| zone.parse::<Zone>().unwrap().start_of(day.parse().unwrap()).to_string();
        assert_eq!(start("Asia/Kolkata", "2027-01-04"), "2027-01-03T18:30:00Z");
        assert_eq!(start("America/Havana", "2024-03-10"), "2024-03-10T05:00:00Z");
    }
}

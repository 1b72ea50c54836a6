//! Cron expressions of five fields.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::Zone;

/// The most bytes of an expression. One that lists every minute has 180.
const MAX_BYTES: usize = 400;

/// A cron expression that has at least one occurrence.
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Cron {
    text: Arc<str>,
    parsed: Arc<croner::Cron>,
}

/// Why a text is not a [`Cron`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCron {
    #[error(
        "a cron expression has five fields, such as \"0 9 * * 1-5\": \
         minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7)"
    )]
    Malformed,
    #[error("this cron expression names a date that never comes")]
    Never,
}

impl Cron {
    /// The occurrences after that moment, in order.
    ///
    /// A fixed time that the clocks skip occurs when the gap ends, and one that they repeat occurs only the first time.
    /// An expression with `*` or a step in its minutes or hours follows the clocks instead.
    pub fn after(&self, moment: Timestamp, zone: &Zone) -> impl Iterator<Item = Timestamp> {
        let whole_second = Timestamp::from_second(moment.as_second()).unwrap_or(moment);
        self.parsed.iter_after(whole_second.to_zoned_datetime(zone.0.clone())).map(|occurrence| occurrence.timestamp())
    }
}

impl FromStr for Cron {
    type Err = BadCron;

    fn from_str(text: &str) -> Result<Self, BadCron> {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        if text.len() > MAX_BYTES {
            return Err(BadCron::Malformed);
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let parsed = Arc::new(parser.parse(&text).map_err(|_| BadCron::Malformed)?);
        let cron = Self { text: text.into(), parsed };
        let occurs = cron.after(Timestamp::UNIX_EPOCH, &Zone::default()).next().is_some();
        if occurs { Ok(cron) } else { Err(BadCron::Never) }
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Finds each occurrence anew from just after the last, as a bot does that restarts each time.
    fn in_berlin(cron: &str, from: &str, count: usize) -> Vec<String> {
        let (cron, zone): (Cron, Zone) = (cron.parse().unwrap(), "Europe/Berlin".parse().unwrap());
        let next = |last: &Timestamp| cron.after(*last + jiff::SignedDuration::from_millis(1), &zone).next();
        std::iter::successors(from.parse().ok(), next).skip(1).take(count).map(|it| it.to_string()).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_occurs_once_when_the_gap_ends() {
        let around = ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"];
        assert_eq!(in_berlin("30 2 * * *", "2027-03-27T00:00:00Z", 3), around);
    }

    #[test]
    fn a_time_that_the_clocks_repeat_occurs_once() {
        let around = ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"];
        assert_eq!(in_berlin("30 2 * * *", "2027-10-30T12:00:00Z", 2), around);
        assert_eq!(in_berlin("30 2 * * *", "2027-10-31T01:10:00Z", 1), around[1..]);
        assert_eq!(in_berlin("30 2,14 * * *", "2027-10-31T00:00:00Z", 2), [around[0], "2027-10-31T13:30:00Z"]);
    }

    #[test]
    fn an_hourly_one_stays_hourly_while_the_clocks_change() {
        let hours = ["2027-10-31T00:00:00Z", "2027-10-31T01:00:00Z", "2027-10-31T02:00:00Z"];
        assert_eq!(in_berlin("0 * * * *", "2027-10-30T23:30:00Z", 3), hours);
    }

    #[test]
    fn the_usual_spellings_are_read_and_others_refused() {
        for text in ["0 9 * * 1-5", " 0  9 * * MON-fri ", "*/15 * * * *", "0/20 8-18 * * *", "@daily", "0 0 29 2 *"] {
            assert!(text.parse::<Cron>().is_ok(), "{text}");
        }
        for text in ["", "0 9 * *", "0 0 9 * * *", "61 * * * *", "*/0 * * * *", "every day", "０ 9 * * é"] {
            assert_eq!(text.parse::<Cron>(), Err(BadCron::Malformed), "{text}");
        }
        assert_eq!("0 0 30 2 *".parse::<Cron>(), Err(BadCron::Never));
    }
}

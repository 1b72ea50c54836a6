//! Reads when something is to run, as people write it.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::calendar::{BadCron, Cron, Zone};
use crate::conversation::Time;

/// The least time between two runs of a schedule that is made in Slack.
const MIN_INTERVAL: Duration = Duration::from_mins(15);
/// How many occurrences are looked at for that. They cover more than two days of any schedule that passes.
const CHECKED_OCCURRENCES: usize = 200;
/// How far ahead a one-off can be.
const MAX_WAIT: Duration = Duration::from_hours(90 * 24);
/// The most bytes of what is to be done. A card shows that many whole.
const MAX_PROMPT_BYTES: usize = 2500;

const UNIT: &str = "(?:minutes?|mins?|m|hours?|hrs?|h|days?|d|weeks?|w)";
const WEEKDAY: &str = "(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?";
const CLOCK: &str = r"(?:noon|midnight|[0-9]{1,2}(?:[:.][0-9]{2})?(?: ?[ap]\.?m\b\.?)?)";
/// Also matches the abbreviations that stand for more than one zone, so that they are refused and not overlooked.
const ZONE: &str = "(?:(?:africa|america|antarctica|asia|atlantic|australia|europe|indian|pacific|etc|us)/[a-z0-9_/+-]+\
    |utc|gmt|[pmce][sd]?t|[cew]es?t|[bijk]st|ae[sd]t)";

const MONTH: &str = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)";

static AT_START: LazyLock<Regex> = LazyLock::new(|| pattern(r"^", r"(?:[:,.;]?\s+(?:[-–—:]\s+)?(?<prompt>.*))?$"));
static AT_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?<prompt>.*?)[,:]?\s+", r"[.!]?$"));
/// Finds a time of day ahead of its days, at either end of a text.
static CLOCK_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    let parts = format!("(at {CLOCK}),? ({}|today|tomorrow)", days());
    compile(&format!(r"^{parts}\b|\b{parts}[.!]?$"))
});
/// Finds words about time at either end of a prompt. Next to those that were understood, they would change their meaning.
static LEFT_OVER: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let date = format!(r"[0-9]{{1,2}}(?:st|nd|rd|th)|{MONTH}[a-z]* [0-9]{{1,2}}|[0-9]{{1,2}} {MONTH}|[0-9-]{{10}}");
    let words = format!(
        "(?:on |next |this |except )?(?:{WEEKDAY}|weekdays|weekends?)|today|tomorrow|tonight|next (?:week|month)\
         |(?:every|each) (?:day|week|month|weekday|{WEEKDAY})|on (?:the )?(?:{date})|(?:utc|gmt) ?[+-][0-9:]+"
    );
    [format!(r"^(?:{words})(?:[\s,:]|$)"), format!(r"(?:^|\s)(?:{words})$")].map(|pattern| compile(&pattern))
});

/// Compiles a pattern that ignores case, and in which a space stands for any white space.
fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?is){}", pattern.replace(' ', r"(?:\s+)"))).expect("the pattern is valid")
}

fn days() -> String {
    format!("daily|(?:every |each )(?:day|weekday|weekend|{WEEKDAY}(?:(?:,|,? and) {WEEKDAY})*)|(?:on )?weekdays")
}

/// The pattern for the words that say when, between two others.
fn pattern(before: &str, after: &str) -> Regex {
    let number = "[0-9*][0-9*/,-]*";
    let fields = format!("{number} {number} [0-9*/,?lw-]+ (?:[0-9*/,-]|{MONTH})+ (?:[0-9*/,#?l-]|{WEEKDAY})+");
    let cron = format!(r#"[`"'“]?(?<cron>{fields}|@[a-z]+ly)[`"'”]?"#);
    let wait = format!(r"in (?<wait>half an hour|(?:an? |[0-9]+ ?){UNIT}(?:(?: and)? ?[0-9]+ ?{UNIT})?)");
    let interval = "(?<interval>hourly|every (?:(?<step>[0-9]+) ?)?(?<unit>minutes?|mins?|m|hours?|hrs?|h))";
    let on_days = format!("(?<days>{}),? (?:at )?(?<time>{CLOCK})", days());
    let once = format!("(?:(?<day>today|tomorrow) (?:at )?|at )(?<clock>{CLOCK})");
    let when = format!(r"(?<when>{cron}|{wait}|{interval}|{on_days}|{once})(?: (?:in )?\(?(?<zone>{ZONE})\)?)?");
    compile(&format!("{before}{when}{after}"))
}

/// When something is to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    #[serde(rename = "repeating")]
    Repeating {
        /// How it was put.
        #[serde(rename = "words")]
        words: String,
        #[serde(rename = "cron")]
        cron: Cron,
        #[serde(rename = "zone")]
        zone: Zone,
    },
    #[serde(rename = "once")]
    Once {
        #[serde(rename = "due")]
        due: Time,
        #[serde(rename = "zone")]
        zone: Zone,
    },
}

/// Why words make no schedule. Each is a sentence for a person or a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScheduleError {
    #[error(
        "I can't tell when that is. Write it like \"every weekday at 9:00\", \"every 2 hours\", \"in an hour\", \
         \"tomorrow at 9am\", or as the five fields of cron. A zone such as Europe/Berlin may follow."
    )]
    NoTime,
    #[error("It does not say what is to be done.")]
    NoPrompt,
    #[error("What is to be done may take {MAX_PROMPT_BYTES} bytes. Put the rest in a file, and name that.")]
    PromptTooLong,
    #[error("That is no time of day.")]
    BadClock,
    #[error("That time has passed.")]
    Past,
    #[error("That is more than 90 days away.")]
    TooFar,
    #[error("Those times are not right: {0}.")]
    Cron(BadCron),
    #[error("Runs have to be at least 15 minutes apart.")]
    TooOften,
    #[error("That interval does not divide an hour or a day evenly. Choose one that does, or write it as cron.")]
    Uneven,
    #[error("I can't tell which time zone is meant. Put its name after the time, such as Europe/Berlin.")]
    NoZone,
}

/// Reads a text that begins or ends with when, and whose rest says what is to be done.
pub fn parse(text: &str, own_zone: Option<&Zone>, now: Time) -> Result<(Timing, String), ScheduleError> {
    let text = text.trim();
    if text.len() > 2 * MAX_PROMPT_BYTES {
        return Err(ScheduleError::PromptTooLong);
    }
    let text = with_days_first(text);
    let [begins_with_time, ends_with_time] = &*LEFT_OVER;
    let (found, left_over) = match AT_START.captures(&text) {
        Some(found) => (found, begins_with_time),
        None => (AT_END.captures(&text).ok_or(ScheduleError::NoTime)?, ends_with_time),
    };
    let what = group(&found, "prompt").unwrap_or_default();
    if left_over.is_match(what) {
        return Err(ScheduleError::NoTime);
    }
    Ok((timing(&found, own_zone, now)?, prompt(what)?))
}

/// Reads when and what from a text of its own each.
pub fn parse_apart(
    when: &str,
    what: &str,
    own_zone: Option<&Zone>,
    now: Time,
) -> Result<(Timing, String), ScheduleError> {
    let when = with_days_first(when.trim());
    let found = AT_START.captures(&when).filter(|found| group(found, "prompt").is_none());
    Ok((timing(&found.ok_or(ScheduleError::NoTime)?, own_zone, now)?, prompt(what)?))
}

impl Timing {
    /// The first three runs after that moment, or the only one.
    pub fn first_runs(&self, now: Time) -> Vec<Time> {
        match self {
            Self::Repeating { cron, zone, .. } => cron.after(now.into(), zone).take(3).map(Time::from).collect(),
            Self::Once { due, .. } => vec![*due],
        }
    }

    pub fn zone(&self) -> &Zone {
        let (Self::Repeating { zone, .. } | Self::Once { zone, .. }) = self;
        zone
    }
}

/// Turns "at 9 every weekday" into "every weekday at 9".
fn with_days_first(text: &str) -> Cow<'_, str> {
    CLOCK_FIRST.replace(text, "${2}${4} ${1}${3}")
}

fn group<'a>(found: &Captures<'a>, name: &str) -> Option<&'a str> {
    found.name(name).map(|part| part.as_str())
}

fn prompt(text: &str) -> Result<String, ScheduleError> {
    match text.trim() {
        "" => Err(ScheduleError::NoPrompt),
        text if text.len() > MAX_PROMPT_BYTES => Err(ScheduleError::PromptTooLong),
        text => Ok(text.to_owned()),
    }
}

fn timing(found: &Captures, own_zone: Option<&Zone>, now: Time) -> Result<Timing, ScheduleError> {
    let part = |name| group(found, name).map(str::to_lowercase);
    let zone = match part("zone") {
        Some(name) if name.contains('/') || name == "utc" || name == "gmt" => name.parse().ok(),
        Some(_) => None,
        None => own_zone.cloned(),
    };
    if let Some(wait) = part("wait") {
        return once(now + duration(&wait)?, zone.unwrap_or_default(), now);
    }
    let zone: Zone = zone.ok_or(ScheduleError::NoZone)?;
    if let Some(clock) = part("clock") {
        let (today, time) = (zone.day_of(now.into()), time_of_day(&clock)?);
        let on = |day| Time::from(zone.moment_on(day, time));
        let is_today = part("day").map_or(on(today) > now, |day| day == "today");
        let due = on(if is_today { today } else { today.next() });
        return once(due, zone, now);
    }
    let cron: Cron = match (part("cron"), part("days").zip(part("time"))) {
        (Some(cron), _) => cron,
        (None, Some((days, time))) => {
            let time = time_of_day(&time)?;
            format!("{} {} * * {}", time.minute(), time.hour(), weekdays(&days))
        }
        (None, None) => every(part("step").as_deref().unwrap_or("1"), part("unit").as_deref().unwrap_or("h"))?,
    }
    .parse()
    .map_err(ScheduleError::Cron)?;
    // In UTC the clocks never change, which would hide a short interval or make one.
    let runs = Vec::from_iter(cron.after(now.into(), &Zone::default()).take(CHECKED_OCCURRENCES).map(Time::from));
    if runs.windows(2).any(|pair| pair[1].since(pair[0]) < MIN_INTERVAL) {
        return Err(ScheduleError::TooOften);
    }
    let words = group(found, "when").unwrap_or_default().trim_matches(['`', '"', '\'', '“', '”']).to_owned();
    Ok(Timing::Repeating { words, cron, zone })
}

fn once(due: Time, zone: Zone, now: Time) -> Result<Timing, ScheduleError> {
    if due <= now {
        Err(ScheduleError::Past)
    } else if due.since(now) > MAX_WAIT {
        Err(ScheduleError::TooFar)
    } else {
        Ok(Timing::Once { due, zone })
    }
}

fn duration(words: &str) -> Result<Duration, ScheduleError> {
    let words = Vec::from_iter(words.split_whitespace().filter(|word| *word != "and"));
    let text = match words[..] {
        ["half", ..] => "30m".to_owned(),
        ["a" | "an", ..] => format!("1{}", words[1..].concat()),
        _ => words.concat(),
    };
    humantime::parse_duration(&text).map_err(|_| ScheduleError::TooFar)
}

fn time_of_day(clock: &str) -> Result<civil::Time, ScheduleError> {
    let mut numbers = clock.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<i8>().ok());
    let hour = match (clock, numbers.next()) {
        ("noon", _) => 12,
        (_, None) => 0,
        (_, Some(hour @ 1..=12)) if clock.contains('a') => hour % 12,
        (_, Some(hour @ 1..=12)) if clock.contains('p') => hour % 12 + 12,
        (_, Some(_)) if clock.contains('m') => return Err(ScheduleError::BadClock),
        (_, Some(hour)) => hour,
    };
    civil::Time::new(hour, numbers.next().unwrap_or(0), 0, 0).map_err(|_| ScheduleError::BadClock)
}

/// Cron's field for these days of the week.
fn weekdays(words: &str) -> String {
    let named = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"].into_iter().filter(|day| words.contains(day));
    match Vec::from_iter(named).join(",") {
        _ if words.contains("weekday") => "mon-fri".to_owned(),
        _ if words.contains("weekend") => "sat,sun".to_owned(),
        none if none.is_empty() => "*".to_owned(),
        days => days,
    }
}

/// The cron expression for a run every so many minutes or hours.
fn every(step: &str, unit: &str) -> Result<String, ScheduleError> {
    let step: u16 = step.parse().map_err(|_| ScheduleError::Uneven)?;
    match u32::from(step) * if unit.starts_with('h') { 60 } else { 1 } {
        ..15 => Err(ScheduleError::TooOften),
        minutes @ (15 | 20 | 30) => Ok(format!("*/{minutes} * * * *")),
        minutes if minutes % 60 == 0 && (24 * 60) % minutes == 0 => Ok(format!("0 */{} * * *", minutes / 60)),
        _ => Err(ScheduleError::Uneven),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Friday, 15 January 2027, at 09:00 in Berlin.
    const NOW: Time = Time(1_800_000_000_000);

    /// The first run as its zone shows it, that zone, and the prompt.
    fn read(text: &str) -> Result<String, ScheduleError> {
        let (timing, prompt) = parse(text, Some(&"Europe/Berlin".parse().unwrap()), NOW)?;
        Ok(format!("{} {}: {prompt}", timing.zone().format(timing.first_runs(NOW)[0].into()), timing.zone()))
    }

    #[test]
    fn times_are_read_as_people_write_them_before_or_after_the_prompt() {
        for (when, first) in [
            ("every weekday at 9:00", "Mon 18 Jan 2027, 09:00"),
            ("Every  Weekday\u{a0}at 9 AM", "Mon 18 Jan 2027, 09:00"),
            ("daily at 5.30pm", "Fri 15 Jan 2027, 17:30"),
            ("every day at 12am", "Sat 16 Jan 2027, 00:00"),
            ("every Tuesday and thu at noon", "Tue 19 Jan 2027, 12:00"),
            ("every weekend at 10", "Sat 16 Jan 2027, 10:00"),
            ("every 15 minutes", "Fri 15 Jan 2027, 09:15"),
            ("every 2h", "Fri 15 Jan 2027, 10:00"),
            ("every 24 hours", "Sat 16 Jan 2027, 00:00"),
            ("hourly", "Fri 15 Jan 2027, 10:00"),
            ("0 9 1 * *", "Mon 1 Feb 2027, 09:00"),
            ("`30 8 * * MON-FRI`", "Mon 18 Jan 2027, 08:30"),
            ("“0 9 * * 1”", "Mon 18 Jan 2027, 09:00"),
            ("in an hour", "Fri 15 Jan 2027, 10:00"),
            ("in half an hour", "Fri 15 Jan 2027, 09:30"),
            ("in 1h30m", "Fri 15 Jan 2027, 10:30"),
            ("in 2 days and 5 mins", "Sun 17 Jan 2027, 09:05"),
            ("at 17:00", "Fri 15 Jan 2027, 17:00"),
            ("at 9am every weekday", "Mon 18 Jan 2027, 09:00"),
            ("at 5pm tomorrow", "Sat 16 Jan 2027, 17:00"),
            ("at 8", "Sat 16 Jan 2027, 08:00"),
            ("tomorrow 9am", "Sat 16 Jan 2027, 09:00"),
        ] {
            let expected = Ok(format!("{first} Europe/Berlin: check the deploy"));
            for text in [
                format!("{when} check the deploy"),
                format!("{when}: check the deploy"),
                format!("check the deploy {when}."),
            ] {
                assert_eq!(read(&text), expected, "{text}");
            }
        }
    }

    #[test]
    fn numbers_and_days_inside_the_prompt_stay_there() {
        for (text, prompt) in [
            ("check PR 123 again in 20 minutes", "check PR 123 again"),
            ("list the top 10 errors daily at 9", "list the top 10 errors"),
            ("daily at 9 today's alerts, and what is due on Friday", "today's alerts, and what is due on Friday"),
        ] {
            assert!(read(text).unwrap().ends_with(&format!("Europe/Berlin: {prompt}")), "{text}");
        }
    }

    #[test]
    fn a_named_zone_counts_and_an_unclear_one_is_not_guessed() {
        assert_eq!(
            read("daily at 9 america/new_york say\nhi").unwrap(),
            "Fri 15 Jan 2027, 09:00 America/New_York: say\nhi"
        );
        assert_eq!(read("0 9 * * * (UTC) hi").unwrap(), "Fri 15 Jan 2027, 09:00 UTC: hi");
        assert_eq!(
            read("daily at 10 src/main.rs needs a look").unwrap(),
            "Fri 15 Jan 2027, 10:00 Europe/Berlin: src/main.rs needs a look"
        );
        assert_eq!(read("daily at 9 PST hi"), Err(ScheduleError::NoZone));
        assert_eq!(read("daily at 9 Europe/Berln hi"), Err(ScheduleError::NoZone));
        assert_eq!(parse("daily at 9 hi", None, NOW), Err(ScheduleError::NoZone));
        assert!(parse("in an hour hi", None, NOW).is_ok());
    }

    #[test]
    fn what_makes_no_schedule_is_refused_with_its_cause() {
        for (text, error) in [
            ("sometimes check", ScheduleError::NoTime),
            ("check the deploy on Friday at 5pm", ScheduleError::NoTime),
            ("check it on the 5th at 9", ScheduleError::NoTime),
            ("every 2 hours on weekdays check", ScheduleError::NoTime),
            ("daily at 9 UTC+2 check", ScheduleError::NoTime),
            ("in an hour", ScheduleError::NoPrompt),
            ("every 5 minutes hi", ScheduleError::TooOften),
            ("0,50 9,10 * * * hi", ScheduleError::TooOften),
            ("5,55 0,23 * * * hi", ScheduleError::TooOften),
            ("every 45 minutes hi", ScheduleError::Uneven),
            ("at 25:00 hi", ScheduleError::BadClock),
            ("at 13pm hi", ScheduleError::BadClock),
            ("today at 8 hi", ScheduleError::Past),
            ("in 99999999999999999999 weeks hi", ScheduleError::TooFar),
            ("0 0 31 2 * hi", ScheduleError::Cron(BadCron::Never)),
        ] {
            assert_eq!(read(text), Err(error), "{text}");
        }
        assert_eq!(parse_apart("in an hour or so", "hi", None, NOW), Err(ScheduleError::NoTime));
    }
}

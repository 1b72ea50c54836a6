//! The few values that are about the bot as a whole.

use rusqlite::Connection;

use super::columns::run;
use super::{Database, Result};
use crate::conversation::{ClockOffset, Time, Ts};

const FIRST_START: &str = "first_start";
const HEARD: &str = "heard";
const CLOCK_OFFSET: &str = "offset";

/// A condition of the running bot, which the operator's commands read from the database.
#[derive(Clone, Copy, Debug)]
pub enum Flag {
    /// Set until the bot has signed in to Slack. Nothing runs meanwhile, whatever an earlier run left unfinished.
    Starting,
    /// Set while the bot begins no turns.
    Draining,
    /// Set only to see whether the database can be written.
    Probe,
}

impl Flag {
    fn stored_name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Draining => "draining",
            Self::Probe => "probe",
        }
    }

    /// Sets the flag as of that moment, or clears it.
    pub(super) fn write(self, db: &Connection, set_at: Option<Time>) -> rusqlite::Result<()> {
        match set_at {
            Some(at) => write_value(db, self.stored_name(), at.0),
            None => run(db, "DELETE FROM marks WHERE name = ?", [self.stored_name()]),
        }
    }
}

/// What one run of the bot leaves the next about how far it had heard from Slack.
///
/// The moments are on Slack's clock, so that setting the machine's between two runs does not move them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlackCheckpoint {
    /// When the bot first connected. No message from before then is ever run.
    pub first_start: Ts,
    /// No new thread from before this moment was missed.
    pub heard: Ts,
    /// How far Slack's clock was ahead of the bot's.
    pub offset: ClockOffset,
}

impl SlackCheckpoint {
    pub(super) fn write(&self, db: &Connection) -> rusqlite::Result<()> {
        write_value(db, FIRST_START, self.first_start.0 / 1000)?;
        write_value(db, HEARD, self.heard.0 / 1000)?;
        write_value(db, CLOCK_OFFSET, self.offset.micros / 1000)
    }
}

impl Database {
    /// When the flag was set, if it is.
    pub fn flag(&self, flag: Flag) -> Result<Option<Time>> {
        Ok(self.value(flag.stored_name())?.map(Time))
    }

    /// The last checkpoint, or nothing if the bot has never been connected.
    pub fn slack_checkpoint(&self) -> Result<Option<SlackCheckpoint>> {
        let micros = |name| self.value(name).map(|value| value.map(|millis| millis.saturating_mul(1000)));
        let Some(first_start) = micros(FIRST_START)? else { return Ok(None) };
        Ok(Some(SlackCheckpoint {
            first_start: Ts(first_start),
            heard: Ts(micros(HEARD)?.unwrap_or(first_start)),
            offset: ClockOffset { micros: micros(CLOCK_OFFSET)?.unwrap_or(0) },
        }))
    }

    /// A stored value, in milliseconds.
    fn value(&self, name: &str) -> Result<Option<i64>> {
        self.one("SELECT at FROM marks WHERE name = ?", [name], |row| row.get(0))
    }
}

fn write_value(db: &Connection, name: &str, millis: i64) -> rusqlite::Result<()> {
    run(db, "INSERT OR REPLACE INTO marks VALUES (?, ?)", (name, millis))
}

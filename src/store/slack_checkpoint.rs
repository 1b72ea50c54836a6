//! What one run leaves the next about Slack's clock, and about how far it had heard.

use rusqlite::Connection;

use super::columns::Name;
use super::{Database, Flag, Result};
use crate::conversation::{ClockOffset, Ts};

/// The marks that are on Slack's clock, so that setting the machine's between two runs does not move them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlackCheckpoint {
    /// Nothing from before it is ever run.
    pub first_start: Ts,
    /// No new thread from before it was missed.
    pub heard: Ts,
    pub offset: ClockOffset,
}

impl SlackCheckpoint {
    /// Like every mark, they are stored in milliseconds.
    pub(super) fn write(&self, db: &Connection) -> rusqlite::Result<usize> {
        let marks =
            [(Flag::FirstStart, self.first_start.0), (Flag::Heard, self.heard.0), (Flag::Offset, self.offset.micros)];
        let mut insert = db.prepare_cached("INSERT OR REPLACE INTO marks VALUES (?, ?)")?;
        marks.into_iter().map(|(mark, micros)| insert.execute((Name(mark), micros / 1000))).sum()
    }
}

impl Database {
    /// Gives nothing if the bot has never been connected.
    pub fn slack_checkpoint(&self) -> Result<Option<SlackCheckpoint>> {
        let micros = |mark| self.flag(mark).map(|stored| stored.map(|millis| millis.0.saturating_mul(1000)));
        let Some(first_start) = micros(Flag::FirstStart)? else { return Ok(None) };
        Ok(Some(SlackCheckpoint {
            first_start: Ts(first_start),
            heard: Ts(micros(Flag::Heard)?.unwrap_or(first_start)),
            offset: ClockOffset { micros: micros(Flag::Offset)?.unwrap_or(0) },
        }))
    }
}

//! What one run leaves the next about Slack's clock, and about how far it had heard.

use rusqlite::Connection;

use super::columns::Name;
use super::{Database, Mark, Result};
use crate::conversation::{Offset, Ts};

/// The marks that are on Slack's clock, so that setting the machine's between two runs does not move them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlackMarks {
    /// Nothing from before it is ever run.
    pub first_start: Ts,
    /// No new thread from before it was missed.
    pub heard: Ts,
    pub offset: Offset,
}

impl SlackMarks {
    /// Like every mark, they are stored in milliseconds.
    pub(super) fn write(&self, db: &Connection) -> rusqlite::Result<usize> {
        let marks =
            [(Mark::FirstStart, self.first_start.0), (Mark::Heard, self.heard.0), (Mark::Offset, self.offset.micros)];
        let mut insert = db.prepare_cached("INSERT OR REPLACE INTO marks VALUES (?, ?)")?;
        marks.into_iter().map(|(mark, micros)| insert.execute((Name(mark), micros / 1000))).sum()
    }
}

impl Database {
    /// Gives nothing if the bot has never been connected.
    pub fn slack_marks(&self) -> Result<Option<SlackMarks>> {
        let micros = |mark| self.mark(mark).map(|stored| stored.map(|millis| millis.0.saturating_mul(1000)));
        let Some(first_start) = micros(Mark::FirstStart)? else { return Ok(None) };
        Ok(Some(SlackMarks {
            first_start: Ts(first_start),
            heard: Ts(micros(Mark::Heard)?.unwrap_or(first_start)),
            offset: Offset { micros: micros(Mark::Offset)?.unwrap_or(0) },
        }))
    }
}

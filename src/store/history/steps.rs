//! The steps of each turn, of which only the latest are kept.

use rusqlite::Connection;

use crate::conversation::agent::FinishedStep;
use crate::conversation::notice::StepLog;
use crate::conversation::{ThreadId, Time, TurnId};
use crate::store::columns::{Json, run};
use crate::store::{Database, Result};

/// How many steps of one turn are kept.
const MAX_STEPS: u32 = 300;
const OF_TURN: &str = "channel = ?1 AND root = ?2 AND turn = ?3";

/// Adds a step to its turn, and removes those that are too old to keep.
pub(super) fn write_step(
    db: &Connection,
    ThreadId { channel, root }: &ThreadId,
    turn: TurnId,
    step: &FinishedStep,
    at: Time,
) -> rusqlite::Result<()> {
    let latest = format!("(SELECT coalesce(max(number), 0) FROM steps WHERE {OF_TURN})");
    let insert = format!("INSERT INTO steps VALUES (?1, ?2, ?3, {latest} + 1, ?4, ?5)");
    run(db, &insert, (channel, root, turn, Json(step), at))?;
    run(db, &format!("DELETE FROM steps WHERE {OF_TURN} AND number <= {latest} - {MAX_STEPS}"), (channel, root, turn))
}

impl Database {
    /// The steps that are kept of a turn, oldest first.
    pub fn steps(&self, ThreadId { channel, root }: &ThreadId, turn: TurnId) -> Result<StepLog> {
        let sql = format!("SELECT number, step FROM steps WHERE {OF_TURN} ORDER BY number");
        let rows: Vec<(u32, Json<FinishedStep>)> = self.all(&sql, (channel, root, turn), |row| row.try_into())?;
        let earlier = rows.first().map_or(0, |(number, _)| number - 1);
        Ok(StepLog { steps: rows.into_iter().map(|(_, Json(step))| step).collect(), earlier })
    }
}

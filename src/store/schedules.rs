//! The schedules, those of the config too, each with how far it has come.

use rusqlite::Connection;
use tracing::error;

use super::columns::{Json, run};
use super::{Database, Result};
use crate::conversation::RuleName;
use crate::conversation::schedule::Schedule;

pub(super) fn write_schedule(db: &Connection, schedule: &Schedule) -> rusqlite::Result<()> {
    run(db, "INSERT OR REPLACE INTO schedules VALUES (?, ?)", (&schedule.spec().rule.name, Json(schedule)))
}

pub(super) fn delete_schedule(db: &Connection, name: &RuleName) -> rusqlite::Result<()> {
    run(db, "DELETE FROM schedules WHERE name = ?", [name])
}

impl Database {
    /// Every schedule that can be read. One that can't must not keep the bot from starting, and stays as it is.
    pub fn schedules(&self) -> Result<Vec<Schedule>> {
        let rows = self.all("SELECT name, state FROM schedules", [], |row| {
            let name: RuleName = row.get(0)?;
            match row.get(1) {
                Ok(Json(schedule)) => Ok(Some(schedule)),
                Err(_) => {
                    error!(%name, "a saved schedule can't be read");
                    Ok(None)
                }
            }
        })?;
        Ok(rows.into_iter().flatten().collect())
    }
}

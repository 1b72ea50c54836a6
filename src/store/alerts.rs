//! The messages that triggers have matched.

use rusqlite::{Connection, params};

use super::columns::{Json, run};
use super::{Database, Result};
use crate::conversation::alerts::{Alert, Firing, SkipCount, SkipReason, TitleKey};
use crate::conversation::{ChannelId, RuleName, ThreadId, Time, Ts};

/// Notes that a trigger has fired for an alert, or with a `skip` that it has skipped it.
pub(super) fn write_alert(
    db: &Connection,
    ThreadId { channel, root }: &ThreadId,
    Alert { trigger, ts, title }: &Alert,
    skip: Option<&SkipCount>,
    at: Time,
) -> rusqlite::Result<()> {
    let reason = skip.map(|skip| Json(&skip.reason));
    let first = skip.map(|skip| skip.first);
    let count = skip.map(|skip| skip.count);
    let sql = "INSERT OR IGNORE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
    run(db, sql, params![channel, root, ts, trigger, title.0, reason, first, count, at])
}

impl Database {
    /// Whether any trigger has fired for the message, or has skipped it.
    pub fn has_alert(&self, channel: &ChannelId, ts: Ts) -> Result<bool> {
        self.any("SELECT 1 FROM alerts WHERE channel = ? AND ts = ?", (channel, ts))
    }

    /// The alerts between two moments that the trigger has fired for, oldest first.
    pub fn firings(&self, trigger: &RuleName, channel: &ChannelId, from: Ts, until: Ts) -> Result<Vec<Firing>> {
        let sql = "SELECT root, ts, title FROM alerts INDEXED BY fired_alerts
                   WHERE rule = ? AND channel = ? AND skipped IS NULL AND ts BETWEEN ? AND ? ORDER BY ts";
        self.all(sql, (trigger, channel, from, until), |row| {
            Ok(Firing { root: row.get(0)?, ts: row.get(1)?, title: TitleKey(row.get(2)?) })
        })
    }

    /// The trigger's latest count of the alerts that it has skipped for this reason.
    pub fn skip_count(
        &self,
        trigger: &RuleName,
        channel: &ChannelId,
        reason: &SkipReason,
    ) -> Result<Option<SkipCount>> {
        let sql = "SELECT root, first, number FROM alerts WHERE rule = ? AND channel = ? AND skipped = ?
                   ORDER BY rowid DESC LIMIT 1";
        self.one(sql, (trigger, channel, Json(reason)), |row| {
            Ok(SkipCount { reason: reason.clone(), root: row.get(0)?, first: row.get(1)?, count: row.get(2)? })
        })
    }
}

//! What an operator looks up.

use rusqlite::Row;

use super::columns::{Json, Name, thread};
use super::{Database, Result};
use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{CardOutcome, Receipt};
use crate::conversation::{MessageState, PostId, StopCoverage, StopId, StopSource, ThreadId, Time, Ts, TurnId, UserId};

#[derive(Debug)]
pub struct HistoryEntry {
    pub at: Time,
    /// A user's id, or an app's name.
    pub who: Option<String>,
    pub what: HistoryItem,
}

#[derive(Debug)]
pub enum HistoryItem {
    Message { ts: Ts, state: MessageState, text: String },
    Turn { id: TurnId, outcome: Option<MessageState>, seconds: Option<u64> },
    Approval { id: PostId, subject: AskSubject, closing: Option<CardOutcome>, seconds: Option<u64> },
    Stop { id: StopId, way: StopSource, target: StopCoverage, result: Option<Receipt> },
}

/// A message that Slack would not take.
#[derive(Debug)]
pub struct Parked {
    pub thread: ThreadId,
    pub subject: String,
    pub reason: String,
    pub at: Time,
}

/// The table of messages, with the long texts put back.
const MESSAGES: &str = "(SELECT messages.rowid AS rowid, channel, root, ts, author, state, at,
    coalesce(long_texts.text, messages.text) AS text FROM messages LEFT JOIN long_texts USING (channel, ts))";

/// Who did it, and what.
type Read = rusqlite::Result<(Option<String>, HistoryItem)>;

impl Database {
    /// A thread's history, oldest first.
    pub fn history(&self, ThreadId { channel, root }: &ThreadId) -> Result<Vec<HistoryEntry>> {
        let read = |table: &str, entry: fn(&Row) -> Read| {
            let sql = format!("SELECT * FROM {table} WHERE channel = ? AND root = ? ORDER BY rowid");
            self.all(&sql, (channel, root), |row| {
                entry(row).and_then(|(who, what)| Ok(HistoryEntry { at: row.get("at")?, who, what }))
            })
        };
        let mut entries = Vec::from_iter(
            [read(MESSAGES, message)?, read("receipts", receipt)?, read("turns", turn)?, read("approvals", approval)?]
                .into_iter()
                .flatten(),
        );
        entries.sort_by_key(|entry| entry.at);
        Ok(entries)
    }

    pub fn parked(&self) -> Result<Vec<Parked>> {
        self.all(
            "SELECT channel, root, subject, parked, at FROM outbox WHERE parked IS NOT NULL ORDER BY id",
            [],
            |row| {
                Ok(Parked {
                    thread: thread(row)?,
                    subject: row.get("subject")?,
                    reason: row.get("parked")?,
                    at: row.get("at")?,
                })
            },
        )
    }
}

fn message(row: &Row) -> Read {
    let (ts, Name(state)) = (row.get("ts")?, row.get("state")?);
    Ok((row.get("author")?, HistoryItem::Message { ts, state, text: row.get("text")? }))
}

fn turn(row: &Row) -> Read {
    let outcome = row.get::<_, Option<Name<_>>>("outcome")?.map(|Name(outcome)| outcome);
    Ok((row.get("asker")?, HistoryItem::Turn { id: row.get("id")?, outcome, seconds: seconds_until(row, "ended_at")? }))
}

fn approval(row: &Row) -> Read {
    let closing = row.get::<_, Option<Json<_>>>("closing")?.map(|Json(closing)| closing);
    let who =
        if let Some(CardOutcome::Chosen { by: user, .. }) = &closing { Some(UserId::to_string(user)) } else { None };
    let Json(subject) = row.get("subject")?;
    Ok((who, HistoryItem::Approval { id: row.get("id")?, subject, closing, seconds: seconds_until(row, "closed_at")? }))
}

fn receipt(row: &Row) -> Read {
    let (Name(way), Json(target)) = (row.get("way")?, row.get("target")?);
    let result = row.get::<_, Option<Json<_>>>("result")?.map(|Json(result)| result);
    Ok((row.get("user")?, HistoryItem::Stop { id: row.get("id")?, way, target, result }))
}

fn seconds_until(row: &Row, column: &str) -> rusqlite::Result<Option<u64>> {
    let began = row.get("at")?;
    Ok(row.get::<_, Option<Time>>(column)?.map(|ended| ended.since(began).as_secs()))
}

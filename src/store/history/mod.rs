//! A thread's history: its messages, turns, cards and Stops, as an operator looks them up.

mod listing;
mod records;
mod steps;

use rusqlite::Row;

pub use listing::{ThreadFilter, ThreadSummary};
pub(super) use records::{write_idle_stop, write_record};

use super::columns::{Json, VariantName};
use super::{Database, Result, TurnSpending};
use crate::conversation::agent::AskSubject;
use crate::conversation::notice::{CardOutcome, Receipt, StepLog};
use crate::conversation::{MessageState, PostId, StopCoverage, StopId, StopSource, ThreadId, Time, Ts, TurnId};

/// The table of messages, with the long texts put back.
const MESSAGES: &str = "(SELECT messages.rowid AS rowid, channel, root, ts, author, state, at,
    coalesce(long_texts.text, messages.text) AS text FROM messages LEFT JOIN long_texts USING (channel, ts))";

/// One thing that happened in a thread, with when and by whom.
#[derive(Debug)]
pub struct HistoryEntry {
    pub at: Time,
    /// A user's id, or the name of an app or a rule.
    pub who: Option<String>,
    pub what: HistoryItem,
}

/// What happened. An outcome and its `seconds` are missing while the item is under way.
#[derive(Debug)]
pub enum HistoryItem {
    Message {
        ts: Ts,
        state: MessageState,
        text: String,
    },
    Turn {
        id: TurnId,
        outcome: Option<MessageState>,
        seconds: Option<u64>,
        log: StepLog,
        spending: Vec<TurnSpending>,
    },
    Card {
        post: PostId,
        subject: AskSubject,
        outcome: Option<CardOutcome>,
        seconds: Option<u64>,
    },
    Stop {
        /// A Stop that was refused has none.
        id: Option<StopId>,
        source: StopSource,
        coverage: StopCoverage,
        receipt: Option<Receipt>,
    },
}

impl Database {
    /// A thread's history, oldest first.
    pub fn history(&self, thread: &ThreadId) -> Result<Vec<HistoryEntry>> {
        let read = |table: &str, entry: fn(&Row) -> rusqlite::Result<HistoryEntry>| {
            let sql = format!("SELECT * FROM {table} WHERE channel = ? AND root = ? ORDER BY rowid");
            self.all(&sql, (&thread.channel, thread.root), entry)
        };
        // Entries of the same moment stay in this order.
        let mut entries = read(MESSAGES, message)?;
        entries.extend(read("receipts", stop)?);
        entries.extend(read("turns", turn)?);
        entries.extend(read("approvals", card)?);
        entries.sort_by_key(|entry| entry.at);
        for entry in &mut entries {
            if let HistoryItem::Turn { id, log, spending, .. } = &mut entry.what {
                *log = self.steps(thread, *id)?;
                *spending = self.spending_of_turn(thread, *id)?;
            }
        }
        Ok(entries)
    }
}

fn message(row: &Row) -> rusqlite::Result<HistoryEntry> {
    let VariantName(state) = row.get("state")?;
    let what = HistoryItem::Message { ts: row.get("ts")?, state, text: row.get("text")? };
    Ok(HistoryEntry { at: row.get("at")?, who: row.get("author")?, what })
}

fn turn(row: &Row) -> rusqlite::Result<HistoryEntry> {
    let outcome = row.get::<_, Option<VariantName<_>>>("outcome")?.map(|VariantName(outcome)| outcome);
    let seconds = seconds_until(row, "ended_at")?;
    let what =
        HistoryItem::Turn { id: row.get("id")?, outcome, seconds, log: StepLog::default(), spending: Vec::new() };
    Ok(HistoryEntry { at: row.get("at")?, who: row.get("asker")?, what })
}

fn card(row: &Row) -> rusqlite::Result<HistoryEntry> {
    let Json(subject) = row.get("subject")?;
    let outcome = row.get::<_, Option<Json<_>>>("closing")?.map(|Json(outcome)| outcome);
    let who = outcome.as_ref().and_then(CardOutcome::person).map(ToString::to_string);
    let what = HistoryItem::Card { post: row.get("id")?, subject, outcome, seconds: seconds_until(row, "closed_at")? };
    Ok(HistoryEntry { at: row.get("at")?, who, what })
}

fn stop(row: &Row) -> rusqlite::Result<HistoryEntry> {
    let VariantName(source) = row.get("way")?;
    let Json(coverage) = row.get("target")?;
    let receipt = row.get::<_, Option<Json<_>>>("result")?.map(|Json(receipt)| receipt);
    let what = HistoryItem::Stop { id: row.get("id")?, source, coverage, receipt };
    Ok(HistoryEntry { at: row.get("at")?, who: row.get("user")?, what })
}

/// The time from the row's beginning to the moment in that column, if that is set.
fn seconds_until(row: &Row, column: &str) -> rusqlite::Result<Option<u64>> {
    let began = row.get("at")?;
    Ok(row.get::<_, Option<Time>>(column)?.map(|ended| ended.since(began).as_secs()))
}

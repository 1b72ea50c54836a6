//! Writes the core's records into the tables of history.

use rusqlite::{Connection, Result};

use super::steps::write_step;
use crate::conversation::spending::BudgetMark;
use crate::conversation::{
    Author, ChannelId, HistoryRecord, MessageState, Stop, StopCoverage, StopId, ThreadId, Time, Ts,
};
use crate::store::columns::{Json, VariantName, run};
use crate::store::{alerts, schedules, spending};

/// A message's text is stored apart from its state if it is longer than this.
const SHORT_TEXT_BYTES: usize = 1000;

/// Adds a record to a thread's history.
pub fn write_record(db: &Connection, thread: &ThreadId, record: &HistoryRecord, at: Time) -> Result<()> {
    let ThreadId { channel, root } = thread;
    match record {
        HistoryRecord::Message { ts, client_id, author, text, state } => {
            let author = author.as_ref().map(author_name);
            // What the bot refused is not its to keep.
            let text = if *state == MessageState::Refused { "" } else { text };
            let sql = "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
            run(db, sql, (channel, root, ts, client_id, author, text_in_row(text), VariantName(state), at))?;
            if db.changes() > 0 { write_text_if_long(db, channel, *ts, text) } else { Ok(()) }
        }
        HistoryRecord::MessageMoved { ts, state } => {
            run(db, "UPDATE messages SET state = ? WHERE channel = ? AND ts = ?", (VariantName(state), channel, ts))
        }
        HistoryRecord::MessageEdited { ts, text } => {
            run(db, "DELETE FROM long_texts WHERE channel = ? AND ts = ?", (channel, ts))?;
            run(db, "UPDATE messages SET text = ? WHERE channel = ? AND ts = ?", (text_in_row(text), channel, ts))?;
            if db.changes() > 0 { write_text_if_long(db, channel, *ts, text) } else { Ok(()) }
        }
        HistoryRecord::TurnBegan { turn, requester } => {
            let sql = "INSERT INTO turns VALUES (?, ?, ?, ?, NULL, NULL, ?)";
            run(db, sql, (channel, root, turn, requester.to_string(), at))
        }
        HistoryRecord::TurnEnded { turn, outcome } => {
            let sql = "UPDATE turns SET outcome = ?, ended_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (VariantName(outcome), at, channel, root, turn))
        }
        HistoryRecord::StepFinished { turn, step } => write_step(db, thread, *turn, step, at),
        HistoryRecord::CardOpened { post, subject } => {
            let sql = "INSERT INTO approvals VALUES (?, ?, ?, ?, NULL, NULL, ?)";
            run(db, sql, (channel, root, post, Json(subject), at))
        }
        HistoryRecord::CardClosed { post, outcome } => {
            let sql = "UPDATE approvals SET closing = ?, closed_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Json(outcome), at, channel, root, post))
        }
        HistoryRecord::StopSaved { id, stop, coverage } => {
            write_receipt(db, channel, Some(*root), Some(*id), stop, coverage, at)
        }
        HistoryRecord::StopRefused(stop) => {
            write_receipt(db, channel, Some(*root), None, stop, &StopCoverage::default(), at)
        }
        HistoryRecord::Charged { turn, charge } => spending::write_charge(db, thread, *turn, charge, at),
        HistoryRecord::BudgetWarned(budget) => spending::write_budget_mark(db, budget, BudgetMark::Warned, None, at),
        HistoryRecord::AlertSeen { alert, skip } => alerts::write_alert(db, thread, alert, skip.as_ref(), at),
        HistoryRecord::RootPosted(post) => {
            run(db, "INSERT OR IGNORE INTO posts VALUES (?1, ?2, ?3, ?2, ?4)", (channel, root, post, at))
        }
        HistoryRecord::ScheduleMade(schedule) => schedules::write_schedule(db, schedule),
        HistoryRecord::StopSettled { id, receipt } => {
            let sql = "UPDATE receipts SET result = ?, settled_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Json(receipt), at, channel, root, id))
        }
    }
}

/// Saves the receipt of a `/stop` that found no thread to stop.
pub fn write_idle_stop(db: &Connection, channel: &ChannelId, stop: &Stop, at: Time) -> Result<()> {
    write_receipt(db, channel, None, None, stop, &StopCoverage::default(), at)
}

/// Saves a Stop's receipt, unless it has one.
fn write_receipt(
    db: &Connection,
    channel: &ChannelId,
    root: Option<Ts>,
    id: Option<StopId>,
    stop: &Stop,
    coverage: &StopCoverage,
    at: Time,
) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)";
    run(
        db,
        sql,
        (channel, root, id, &stop.key, stop.by.name_unless_system(), VariantName(stop.source), Json(coverage), at),
    )
}

fn author_name(author: &Author) -> &str {
    match author {
        Author::Person(user) => user.as_str(),
        Author::App(name) => name,
        Author::Agent => "agent",
    }
}

/// What a message's own row holds of its text.
fn text_in_row(text: &str) -> &str {
    if text.len() > SHORT_TEXT_BYTES { "" } else { text }
}

/// Stores a text that is too long for its message's row.
fn write_text_if_long(db: &Connection, channel: &ChannelId, ts: Ts, text: &str) -> Result<()> {
    if text.len() <= SHORT_TEXT_BYTES {
        return Ok(());
    }
    run(db, "INSERT INTO long_texts VALUES (?, ?, ?)", (channel, ts, text))
}

//! Everything that is ever written.

use rusqlite::{Connection, Params, Result};

use super::columns::{Json, Name};
use super::outbox::{self, DeliveryProgress, OutboxRow, UnreadableRow};
use super::retention::{QuietThread, RetentionAction};
use super::state::write_parts;
use super::{Flag, SlackCheckpoint};
use crate::conversation::{
    Author, ChannelId, HistoryRecord, MessageState, SavedState, Stop, StopCoverage, StopId, ThreadId, Time, Ts, Write,
};

/// How many rows of each table one pruning removes, so that it holds up no commit for long.
const PRUNE_BATCH: u32 = 200;
/// A message's text is stored apart from its state if it is longer than this.
const SHORT_TEXT_BYTES: usize = 1000;

#[derive(Clone, Debug)]
pub enum Change {
    Thread(Box<ThreadChange>),
    Delivery(DeliveryProgress),
    /// Sets how many crashes count against a row of the outbox if the bot goes down now.
    Crashes {
        row: i64,
        count: u32,
    },
    ParkUnreadable(UnreadableRow),
    /// The receipt of a `/stop` that found nothing to stop.
    IdleStop(ChannelId, Stop, Time),
    CaughtUp(ThreadId, Ts),
    Retention(QuietThread, RetentionAction),
    Flag(Flag, Option<Time>),
    SlackCheckpoint(SlackCheckpoint),
    /// Removes some of the history from before then.
    Prune(Time),
}

/// All that one or more inputs did to a thread.
#[derive(Clone, Debug)]
pub struct ThreadChange {
    pub thread: ThreadId,
    /// The state that is stored, from which only the differences are written.
    pub before: SavedState,
    pub saved: SavedState,
    pub caught_up: Ts,
    pub records: Vec<HistoryRecord>,
    pub writes: Vec<Write>,
    pub at: Time,
    pub durability: Durability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// It survives a crash of the bot, and a power cut only once a later commit has been synced.
    Relaxed,
    Synced,
}

#[derive(Debug, Default)]
pub struct Applied {
    pub outgoing: Vec<OutboxRow>,
    pub pruned: usize,
    /// The files in the spool that no row names any more.
    pub(super) released: Vec<String>,
}

impl Change {
    pub(super) fn durability(&self) -> Durability {
        match self {
            Self::Thread(change) => change.durability,
            Self::IdleStop(..) => Durability::Synced,
            // Losing one of these only makes the bot look again.
            _ => Durability::Relaxed,
        }
    }

    pub(super) fn apply(&self, db: &Connection) -> Result<Applied> {
        match self {
            Self::Thread(change) => return change.apply(db),
            Self::Prune(before) => return prune(db, *before),
            Self::Delivery(delivery) => return delivery.apply(db),
            Self::ParkUnreadable(unreadable) => return unreadable.set_aside(db),
            Self::Crashes { row, count } => run(db, "UPDATE outbox SET crashes = ? WHERE id = ?", (count, row))?,
            Self::IdleStop(channel, stop, at) => {
                let nowhere = ThreadId { channel: channel.clone(), root: Ts(0) };
                write_record(db, &nowhere, &HistoryRecord::StopRefused(stop.clone()), *at)?
            }
            Self::CaughtUp(ThreadId { channel, root }, ts) => {
                run(db, "UPDATE threads SET caught_up = ?3 WHERE channel = ?1 AND root = ?2", (channel, root, ts))?
            }
            Self::Retention(quiet, step) => step.apply(db, quiet)?,
            Self::Flag(flag, set_at) => flag.write(db, *set_at).map(|()| 0)?,
            Self::SlackCheckpoint(checkpoint) => checkpoint.write(db).map(|()| 0)?,
        };
        Ok(Applied::default())
    }
}

impl ThreadChange {
    fn apply(&self, db: &Connection) -> Result<Applied> {
        let Self { thread, before, saved, caught_up, at, .. } = self;
        let (head, parts) = saved.clone().split();
        write_parts(db, thread, &before.clone().split().1, &parts)?;
        run(
            db,
            "INSERT INTO threads (channel, root, state, opened, unfinished, caught_up, at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET state = ?3, opened = ?4, unfinished = ?5, caught_up = ?6, at = ?7, tidied = 0",
            (&thread.channel, thread.root, Json(head), saved.opened().is_some(), saved.is_unfinished(), caught_up, at),
        )?;
        for record in &self.records {
            write_record(db, thread, record, *at)?;
        }
        let mut applied = Applied::default();
        for write in &self.writes {
            outbox::enqueue(db, thread, write, *at, &mut applied)?;
        }
        Ok(applied)
    }
}

fn write_record(
    db: &Connection,
    ThreadId { channel, root }: &ThreadId,
    record: &HistoryRecord,
    at: Time,
) -> Result<usize> {
    let write_receipt = |id: StopId, Stop { key, by, source, .. }: &Stop, coverage: &StopCoverage| {
        let sql = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)";
        run(db, sql, (channel, root, id, key, by.name_unless_system(), Name(source), Json(coverage), at))
    };
    match record {
        HistoryRecord::Message { ts, client_id, author, text, state } => {
            let author = author.as_ref().map(|author| match author {
                Author::Person(user) => user.as_str(),
                Author::App(name) => name,
                Author::Agent => "agent",
            });
            // What the bot refused is not its to keep.
            let text = if *state == MessageState::Refused { "" } else { text };
            let sql = "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
            let inserted = run(db, sql, (channel, root, ts, client_id, author, short(text), Name(state), at))?;
            if inserted > 0 { write_long_text(db, channel, *ts, text) } else { Ok(0) }
        }
        HistoryRecord::MessageMoved { ts, state } => {
            run(db, "UPDATE messages SET state = ? WHERE channel = ? AND ts = ?", (Name(state), channel, ts))
        }
        HistoryRecord::MessageEdited { ts, text } => {
            run(db, "DELETE FROM long_texts WHERE channel = ? AND ts = ?", (channel, ts))?;
            let updated =
                run(db, "UPDATE messages SET text = ? WHERE channel = ? AND ts = ?", (short(text), channel, ts))?;
            if updated > 0 { write_long_text(db, channel, *ts, text) } else { Ok(0) }
        }
        HistoryRecord::TurnBegan { turn: id, requester } => run(
            db,
            "INSERT INTO turns VALUES (?, ?, ?, ?, NULL, NULL, ?)",
            (channel, root, id, requester.to_string(), at),
        ),
        HistoryRecord::TurnEnded { turn: id, outcome } => {
            let sql = "UPDATE turns SET outcome = ?, ended_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Name(outcome), at, channel, root, id))
        }
        HistoryRecord::CardOpened { post: id, subject } => {
            run(db, "INSERT INTO approvals VALUES (?, ?, ?, ?, NULL, NULL, ?)", (channel, root, id, Json(subject), at))
        }
        HistoryRecord::CardClosed { post: id, outcome: closing } => {
            let sql = "UPDATE approvals SET closing = ?, closed_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Json(closing), at, channel, root, id))
        }
        HistoryRecord::StopSaved { id, stop, coverage } => write_receipt(*id, stop, coverage),
        HistoryRecord::StopRefused(stop) => write_receipt(StopId(0), stop, &StopCoverage::default()),
        HistoryRecord::StopSettled { id, receipt: result } => {
            let sql = "UPDATE receipts SET result = ?, settled_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Json(result), at, channel, root, id))
        }
    }
}

/// What a message's own row holds of its text.
fn short(text: &str) -> &str {
    if text.len() > SHORT_TEXT_BYTES { "" } else { text }
}

/// Stores a text that is too long for its message's row.
fn write_long_text(db: &Connection, channel: &ChannelId, ts: Ts, text: &str) -> Result<usize> {
    if text.len() <= SHORT_TEXT_BYTES {
        return Ok(0);
    }
    run(db, "INSERT INTO long_texts VALUES (?, ?, ?)", (channel, ts, text))
}

fn prune(db: &Connection, before: Time) -> Result<Applied> {
    let mut applied = outbox::prune(db, before)?;
    for table in ["messages", "turns", "approvals", "receipts", "posts", "reactions"] {
        let sql = format!(
            "DELETE FROM {table} WHERE rowid IN (
                SELECT rowid FROM {table} AS old
                WHERE rowid < coalesce((SELECT rowid FROM {table} WHERE at >= ?1 ORDER BY rowid LIMIT 1), 1 << 62)
                AND NOT EXISTS (SELECT 1 FROM threads WHERE channel = old.channel AND root = old.root AND unfinished)
                LIMIT {PRUNE_BATCH})"
        );
        applied.pruned += db.execute(&sql, [before])?;
    }
    Ok(applied)
}

pub(super) fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

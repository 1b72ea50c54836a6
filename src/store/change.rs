//! Everything that is ever written.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Result, params};

use super::columns::{Json, Name};
use super::retention::{Aging, QuietThread};
use super::{Mark, SlackMarks};
use crate::conversation::{
    Author, ChannelId, MessageState, Record, Saved, Serial, Stop, Target, ThreadId, Time, Ts, Write,
};

/// How many rows of each table one pruning removes, so that it holds up no commit for long.
const PRUNE_BATCH: u32 = 200;

#[derive(Clone, Debug)]
pub enum Change {
    Thread(Box<ThreadChange>),
    Delivery(Delivery),
    /// The receipt of a `/stop` that found nothing to stop.
    IdleStop(ChannelId, Stop, Time),
    CaughtUp(ThreadId, Ts),
    Aging(QuietThread, Aging),
    Mark(Mark, Option<Time>),
    SlackMarks(SlackMarks),
    /// Removes some of the history from before then.
    Prune(Time),
}

/// All that one or more inputs did to a thread.
#[derive(Clone, Debug)]
pub struct ThreadChange {
    pub thread: ThreadId,
    pub saved: Saved,
    pub caught_up: Ts,
    pub records: Vec<Record>,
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

/// A row of the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    pub id: i64,
    pub thread: ThreadId,
    pub write: Arc<Write>,
    /// How many of its messages are posted.
    pub part: u32,
    /// The first of them that Slack refused. It and the rest go in a plainer form.
    pub plain_from: Option<u32>,
    pub at: Time,
}

/// How far a row of the outbox has come.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub row: Outgoing,
    /// Where its first message is.
    pub posted: Option<Ts>,
    /// Delivered or given up, with the reason if it is to be parked.
    pub end: Option<std::result::Result<(), String>>,
}

#[derive(Debug, Default)]
pub struct Applied {
    pub outgoing: Vec<Outgoing>,
    pub pruned: usize,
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
            Self::Thread(change) => return Ok(Applied { outgoing: change.apply(db)?, pruned: 0 }),
            Self::Prune(before) => return Ok(Applied { outgoing: Vec::new(), pruned: prune(db, *before)? }),
            Self::Delivery(delivery) => delivery.apply(db)?,
            Self::IdleStop(channel, stop, at) => {
                let nowhere = ThreadId { channel: channel.clone(), root: Ts(0) };
                write_record(db, &nowhere, &Record::Receipt(Serial(0), stop.clone(), Target::default()), *at)?
            }
            Self::CaughtUp(ThreadId { channel, root }, ts) => {
                run(db, "UPDATE threads SET caught_up = ?3 WHERE channel = ?1 AND root = ?2", (channel, root, ts))?
            }
            Self::Aging(quiet, step) => step.apply(db, quiet)?,
            Self::Mark(mark, Some(at)) => run(db, "INSERT OR REPLACE INTO marks VALUES (?, ?)", (Name(mark), at))?,
            Self::SlackMarks(marks) => marks.write(db)?,
            Self::Mark(mark, None) => run(db, "DELETE FROM marks WHERE name = ?", [Name(mark)])?,
        };
        Ok(Applied::default())
    }
}

impl ThreadChange {
    fn apply(&self, db: &Connection) -> Result<Vec<Outgoing>> {
        let Self { thread, saved, caught_up, at, .. } = self;
        run(
            db,
            "INSERT INTO threads (channel, root, state, opened, unfinished, caught_up, at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET state = ?3, opened = ?4, unfinished = ?5, caught_up = ?6, at = ?7, tidied = 0",
            (&thread.channel, thread.root, Json(saved), saved.opened().is_some(), saved.is_unfinished(), caught_up, at),
        )?;
        for record in &self.records {
            write_record(db, thread, record, *at)?;
        }
        self.writes.iter().map(|write| enqueue(db, thread, write, *at)).collect()
    }
}

fn write_record(db: &Connection, ThreadId { channel, root }: &ThreadId, record: &Record, at: Time) -> Result<usize> {
    match record {
        Record::Message { ts, client_id, author, text, state } => {
            let author = author.as_ref().map(|author| match author {
                Author::Person(user) => user.as_str(),
                Author::App(name) => name,
                Author::Agent => "agent",
            });
            // What the bot refused is not its to keep.
            let text = if *state == MessageState::Refused { "" } else { text };
            let sql = "INSERT OR IGNORE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
            run(db, sql, (channel, root, ts, client_id, author, text, Name(state), at))
        }
        Record::MessageMoved(ts, state) => {
            run(db, "UPDATE messages SET state = ? WHERE channel = ? AND ts = ?", (Name(state), channel, ts))
        }
        Record::MessageEdited(ts, text) => {
            run(db, "UPDATE messages SET text = ? WHERE channel = ? AND ts = ?", (text, channel, ts))
        }
        Record::TurnBegan(id, asker) => {
            run(db, "INSERT INTO turns VALUES (?, ?, ?, ?, NULL, NULL, ?)", (channel, root, id, asker, at))
        }
        Record::TurnEnded(id, outcome) => {
            let sql = "UPDATE turns SET outcome = ?, ended_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Name(outcome), at, channel, root, id))
        }
        Record::CardOpened(id, subject) => {
            run(db, "INSERT INTO approvals VALUES (?, ?, ?, ?, NULL, NULL, ?)", (channel, root, id, Json(subject), at))
        }
        Record::CardClosed(id, closing) => {
            let sql = "UPDATE approvals SET closing = ?, closed_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Json(closing), at, channel, root, id))
        }
        Record::Receipt(id, Stop { key, by, way, .. }, target) => {
            let sql = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL, ?)";
            run(db, sql, (channel, root, id, key, by, Name(way), Json(target), at))
        }
        Record::StopSettled(id, result) => {
            let sql = "UPDATE receipts SET result = ?, settled_at = ? WHERE channel = ? AND root = ? AND id = ?";
            run(db, sql, (Json(result), at, channel, root, id))
        }
    }
}

fn enqueue(db: &Connection, thread: &ThreadId, write: &Write, at: Time) -> Result<Outgoing> {
    let (channel, root, subject) = (&thread.channel, thread.root, write.subject());
    let mut replace =
        db.prepare_cached("DELETE FROM outbox WHERE channel = ? AND root = ? AND subject = ? RETURNING at")?;
    let at = replace.query_row((channel, root, &subject), |row| row.get(0)).optional()?.unwrap_or(at);
    let file = if let Write::Upload(_, file) = write { Some(&file.bytes[..]) } else { None };
    let sql = "INSERT INTO outbox (channel, root, subject, write, file, at) VALUES (?, ?, ?, ?, ?, ?)";
    run(db, sql, (channel, root, subject, Json(write), file, at))?;
    let (id, thread, write) = (db.last_insert_rowid(), thread.clone(), Arc::new(write.clone()));
    Ok(Outgoing { id, thread, write, part: 0, plain_from: None, at })
}

impl Delivery {
    /// A row that has been replaced meanwhile is left alone, but where its post landed still counts.
    fn apply(&self, db: &Connection) -> Result<usize> {
        let Outgoing { id, thread, write, part, plain_from, at } = &self.row;
        if let (Some(post), Some(ts)) = (write.post(), self.posted) {
            let sql = "INSERT INTO posts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET ts = ?4 WHERE ts != ?4";
            run(db, sql, (&thread.channel, thread.root, post, ts, at))?;
        }
        let parked = match &self.end {
            Some(Ok(())) => return run(db, "DELETE FROM outbox WHERE id = ?", [id]),
            Some(Err(reason)) => Some(reason),
            None => None,
        };
        run(
            db,
            "UPDATE outbox SET part = ?, plain_from = ?, parked = ? WHERE id = ?",
            params![part, plain_from, parked, id],
        )
    }
}

fn prune(db: &Connection, before: Time) -> Result<usize> {
    let mut pruned = db.execute("DELETE FROM outbox WHERE parked IS NOT NULL AND at < ?", [before])?;
    for table in ["messages", "turns", "approvals", "receipts", "posts"] {
        let sql = format!(
            "DELETE FROM {table} WHERE rowid IN (
                SELECT rowid FROM {table} AS old
                WHERE rowid < coalesce((SELECT rowid FROM {table} WHERE at >= ?1 ORDER BY rowid LIMIT 1), 1 << 62)
                AND NOT EXISTS (SELECT 1 FROM threads WHERE channel = old.channel AND root = old.root AND unfinished)
                LIMIT {PRUNE_BATCH})"
        );
        pruned += db.execute(&sql, [before])?;
    }
    Ok(pruned)
}

fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    db.prepare_cached(sql)?.execute(params)
}

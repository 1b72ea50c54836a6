//! The outbox's rows: what Slack should show and may not yet, and how far each has come.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::change::run;
use super::columns::{Json, thread};
use super::{Applied, Database};
use crate::conversation::notice::Notice;
use crate::conversation::{FileContent, PostId, StatusReaction, ThreadId, Time, Ts, Write};

/// Begins the subject of a row that has been set aside, so that no newer write takes its place.
const SET_ASIDE: &str = "unreadable";

/// A row of the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutboxRow {
    pub id: i64,
    pub thread: ThreadId,
    pub write: Arc<Write>,
    /// How many of its messages are posted.
    pub part: u32,
    pub form: Fallbacks,
    /// How often in a row the bot has gone down while it was rendering this.
    pub crashes: u32,
    pub at: Time,
}

/// How a row's messages differ from the usual, because of what has gone wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fallbacks {
    /// The first part that Slack refused. It and the rest go as plain text.
    pub plain_from: Option<u32>,
    /// The part at which it could not be rendered. From there on it goes unformatted, as a file.
    pub raw_from: Option<u32>,
    /// Why Slack refused its file, whose text goes as messages instead.
    pub upload_refusal: Option<String>,
}

/// How far a row of the outbox has come.
#[derive(Clone, Debug)]
pub struct DeliveryProgress {
    pub row: OutboxRow,
    /// Where its first message is, or the message that may carry its reaction.
    pub posted: Option<Ts>,
    /// Delivered or given up, with the reason if it is to be parked.
    pub end: Option<std::result::Result<(), String>>,
}

/// A row that this version can't read.
#[derive(Clone, Debug)]
pub struct UnreadableRow {
    pub id: i64,
    pub cause: String,
}

pub(super) fn enqueue(
    db: &Connection,
    thread: &ThreadId,
    write: &Write,
    at: Time,
    applied: &mut Applied,
) -> Result<()> {
    let ThreadId { channel, root } = thread;
    let subject = write.subject();
    let spooled = write.spooled().map(|spooled| &spooled.key);
    let mut replace =
        db.prepare_cached("DELETE FROM outbox WHERE channel = ? AND root = ? AND subject = ? RETURNING at, spooled")?;
    let replaced = replace.query_row((channel, root, &subject), |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    let (at, earlier_file): (Time, Option<String>) = replaced.unwrap_or((at, None));
    applied.released.extend(earlier_file.filter(|key| Some(key) != spooled));
    let sql = "INSERT INTO outbox (channel, root, subject, write, spooled, at) VALUES (?, ?, ?, ?, ?, ?)";
    run(db, sql, (channel, root, subject, Json(write), spooled, at))?;
    applied.outgoing.push(OutboxRow {
        id: db.last_insert_rowid(),
        thread: thread.clone(),
        write: Arc::new(write.clone()),
        part: 0,
        form: Fallbacks::default(),
        crashes: 0,
        at,
    });
    Ok(())
}

impl DeliveryProgress {
    /// A row that has been replaced meanwhile is left alone, but where its post landed still counts.
    pub(super) fn apply(&self, db: &Connection) -> Result<Applied> {
        self.note_place(db)?;
        let parked = match &self.end {
            Some(Ok(())) => return delete(db, "DELETE FROM outbox WHERE id = ? RETURNING spooled", self.row.id),
            Some(Err(reason)) => Some(reason),
            None => None,
        };
        let Fallbacks { plain_from, raw_from, upload_refusal } = &self.row.form;
        // The crashes of the usual rendering do not count against the raw one.
        let sql = "UPDATE outbox SET part = ?1, plain_from = ?2, raw_from = ?3, upload_refusal = ?4, parked = ?5,
                   crashes = CASE WHEN raw_from IS ?3 THEN crashes ELSE 0 END WHERE id = ?6";
        run(db, sql, params![self.row.part, plain_from, raw_from, upload_refusal, parked, self.row.id])?;
        Ok(Applied::default())
    }

    fn note_place(&self, db: &Connection) -> Result<usize> {
        let OutboxRow { thread: ThreadId { channel, root }, write, at, .. } = &self.row;
        match (write.post(), &**write, self.posted) {
            (Some(post), _, Some(ts)) => {
                let sql =
                    "INSERT INTO posts VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET ts = ?4 WHERE ts != ?4";
                run(db, sql, (channel, root, post, ts, at))
            }
            // Only this reaction is ever taken off again.
            (_, Write::AddReaction { reaction: StatusReaction::Waiting, .. }, Some(_)) => {
                run(db, "INSERT OR IGNORE INTO reactions VALUES (?, ?, ?, ?)", (channel, root, write.subject(), at))
            }
            (_, Write::AddReaction { .. } | Write::RemoveReaction { .. }, None) => {
                let sql = "DELETE FROM reactions WHERE channel = ? AND root = ? AND subject = ?";
                run(db, sql, (channel, root, write.subject()))
            }
            _ => Ok(0),
        }
    }
}

impl UnreadableRow {
    /// Parks the row for good, and tells its thread if it was about a post.
    pub(super) fn set_aside(&self, db: &Connection) -> Result<Applied> {
        let mut applied = Applied::default();
        let read = |row: &Row| Ok((thread(row)?, row.get("subject")?, row.get("part")?, row.get("at")?));
        let found: Result<(ThreadId, String, i64, Time)> =
            db.query_row("SELECT * FROM outbox WHERE id = ?", [self.id], read);
        let sql = "UPDATE outbox SET subject = ?1 || ' ' || id || ': ' || subject, parked = ?2 WHERE id = ?3";
        run(db, sql, (SET_ASIDE, format!("this version of turnwatch can't read it: {:.200}", self.cause), self.id))?;
        if let Ok((thread, subject, parts_posted, at)) = found
            && let Some(Ok(post)) = subject.strip_prefix("post ").map(str::parse)
        {
            // The notice takes the post's place, buttons and all, unless some of that has been delivered. Then it needs
            // a number of its own, and a thread counts its posts from the other end.
            let post = if parts_posted == 0 { post } else { u32::MAX - post };
            enqueue(db, &thread, &Write::Show { post: PostId(post), notice: Notice::Unreadable }, at, &mut applied)?;
        }
        Ok(applied)
    }
}

/// Removes the parked rows from before then.
pub(super) fn prune(db: &Connection, before: Time) -> Result<Applied> {
    let mut applied = delete(db, "DELETE FROM outbox WHERE parked IS NOT NULL AND at < ? RETURNING spooled", before.0)?;
    applied.pruned = db.changes() as usize;
    Ok(applied)
}

fn delete(db: &Connection, sql: &str, parameter: i64) -> Result<Applied> {
    let mut statement = db.prepare_cached(sql)?;
    // A name that is damaged can't be that of a file.
    let keys: Vec<Option<String>> =
        statement.query_map([parameter], |row| Ok(row.get(0).ok()))?.collect::<Result<_>>()?;
    Ok(Applied { released: keys.into_iter().flatten().collect(), ..Applied::default() })
}

impl Database {
    /// Everything that is owed to Slack, parked or not, oldest first. A row that can't be read comes as that, until it
    /// has been set aside.
    pub fn outbox_rows(&self) -> super::Result<Vec<std::result::Result<OutboxRow, UnreadableRow>>> {
        let rows = self.all("SELECT * FROM outbox ORDER BY id", [], |row| {
            let is_set_aside = row.get_ref("subject")?.as_bytes()?.starts_with(SET_ASIDE.as_bytes());
            Ok(match outgoing(row) {
                Ok(outgoing) => Some(Ok(outgoing)),
                Err(_) if is_set_aside => None,
                Err(error) => Some(Err(UnreadableRow { id: row.get("id")?, cause: cause(&error) })),
            })
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The rows that can be read.
    #[cfg(test)]
    pub fn outbox(&self) -> super::Result<Vec<OutboxRow>> {
        Ok(self.outbox_rows()?.into_iter().flatten().collect())
    }

    /// The post's first message, or the message that may carry the reaction, which the write is about.
    pub fn place_of(&self, thread: &ThreadId, write: &Write) -> super::Result<Option<Ts>> {
        match write {
            Write::Show { post, .. } | Write::Remove(post) | Write::Upload { post, .. } => self.posted(thread, *post),
            Write::AddReaction { message: ts, .. } | Write::RemoveReaction { message: ts, .. } => {
                let sql = "SELECT 1 FROM reactions WHERE channel = ? AND root = ? AND subject = ?";
                Ok(self.any(sql, (&thread.channel, thread.root, write.subject()))?.then_some(*ts))
            }
            Write::Status(_) => Ok(None),
        }
    }

    /// The files in the spool that a row names.
    pub(super) fn spooled_files(&self) -> super::Result<Vec<String>> {
        self.all("SELECT spooled FROM outbox WHERE spooled IS NOT NULL", [], |row| Ok(row.get(0).unwrap_or_default()))
    }
}

fn outgoing(row: &Row) -> Result<OutboxRow> {
    let Json(mut write) = row.get("write")?;
    if let Write::Upload { file, .. } = &mut write
        && let FileContent::Blob(bytes) = &mut file.content
    {
        *bytes = row.get::<_, Vec<u8>>("file")?.into();
    }
    Ok(OutboxRow {
        id: row.get("id")?,
        thread: thread(row)?,
        write: Arc::new(write),
        part: row.get("part")?,
        form: Fallbacks {
            plain_from: row.get("plain_from")?,
            raw_from: row.get("raw_from")?,
            upload_refusal: row.get("upload_refusal")?,
        },
        crashes: row.get("crashes")?,
        at: row.get("at")?,
    })
}

/// Where the row went wrong. The parser's own words could quote a secret from it.
fn cause(error: &rusqlite::Error) -> String {
    if let rusqlite::Error::FromSqlConversionFailure(_, _, error) = error
        && let Some(error) = error.downcast_ref::<serde_json::Error>()
    {
        let fault = if error.is_data() { "has something unknown" } else { "is damaged" };
        return format!("its JSON {fault} near byte {}", error.column());
    }
    error.to_string()
}

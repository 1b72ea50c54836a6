//! The outbox's rows: what Slack should show and may not yet, and how far each has come.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::columns::{Json, run, thread};
use super::{Applied, Database};
use crate::conversation::notice::Notice;
use crate::conversation::{FileContent, PostId, StatusReaction, ThreadId, Time, Ts, Write};

/// Begins the subject of a row that was parked as unreadable, so that no newer write takes its place.
const UNREADABLE_PREFIX: &str = "unreadable";

/// A row of the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutboxRow {
    /// The row's id. A newer write about the same subject gets a new one.
    pub id: i64,
    pub thread: ThreadId,
    pub write: Arc<Write>,
    /// How many of its messages are posted.
    pub part: u32,
    pub fallbacks: Fallbacks,
    /// How often in a row the bot has gone down while it was rendering this.
    pub crashes: u32,
    /// When the first write about this subject was made.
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
    pub status: RowStatus,
}

/// What becomes of a row of the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowStatus {
    /// It stays, since more is to be done.
    Pending,
    /// It is removed.
    Finished,
    /// It stays, and is not tried again for this reason.
    Parked(String),
}

/// A row that this version can't read.
#[derive(Clone, Debug)]
pub struct UnreadableRow {
    pub id: i64,
    pub cause: String,
}

/// A write that Slack refuses for good, or that can't be read.
#[derive(Debug)]
pub struct ParkedRow {
    pub thread: ThreadId,
    /// What [`Write::subject`] gave.
    pub subject: String,
    pub reason: String,
    pub at: Time,
}

/// Adds a write to the outbox, in the place of any earlier one about the same subject.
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
        fallbacks: Fallbacks::default(),
        crashes: 0,
        at,
    });
    Ok(())
}

impl DeliveryProgress {
    /// Saves the progress. A row that has been replaced meanwhile is left alone, but where its post landed still
    /// counts.
    pub(super) fn apply(&self, db: &Connection, applied: &mut Applied) -> Result<()> {
        self.save_place(db)?;
        let parked = match &self.status {
            RowStatus::Finished => {
                return delete(db, "DELETE FROM outbox WHERE id = ? RETURNING spooled", self.row.id, applied);
            }
            RowStatus::Parked(reason) => Some(reason),
            RowStatus::Pending => None,
        };
        let Fallbacks { plain_from, raw_from, upload_refusal } = &self.row.fallbacks;
        // The crashes of the usual rendering do not count against the raw one.
        let sql = "UPDATE outbox SET part = ?1, plain_from = ?2, raw_from = ?3, upload_refusal = ?4, parked = ?5,
                   crashes = CASE WHEN raw_from IS ?3 THEN crashes ELSE 0 END WHERE id = ?6";
        run(db, sql, params![self.row.part, plain_from, raw_from, upload_refusal, parked, self.row.id])
    }

    /// Saves where the post is in Slack, or whether the reaction may be there.
    fn save_place(&self, db: &Connection) -> Result<()> {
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
            _ => Ok(()),
        }
    }
}

impl UnreadableRow {
    /// Parks the row for good, and tells its thread if it was about a post.
    pub(super) fn park(&self, db: &Connection, applied: &mut Applied) -> Result<()> {
        let read = |row: &Row| Ok((thread(row)?, row.get("subject")?, row.get("part")?, row.get("at")?));
        let found: Result<(ThreadId, String, i64, Time)> =
            db.query_row("SELECT * FROM outbox WHERE id = ?", [self.id], read);
        let sql = "UPDATE outbox SET subject = ?1 || ' ' || id || ': ' || subject, parked = ?2 WHERE id = ?3";
        run(
            db,
            sql,
            (UNREADABLE_PREFIX, format!("this version of turnwatch can't read it: {:.200}", self.cause), self.id),
        )?;
        if let Ok((thread, subject, parts_posted, at)) = found
            && let Some(PostId(post)) = Write::post_of_subject(&subject)
        {
            // The notice takes the post's place, buttons and all, unless some of that has been delivered. Then it needs
            // a number of its own, and a thread counts its posts from the other end.
            let post = if parts_posted == 0 { post } else { u32::MAX - post };
            enqueue(db, &thread, &Write::Show { post: PostId(post), notice: Notice::Unreadable }, at, applied)?;
        }
        Ok(())
    }
}

/// Removes the parked rows from before then.
pub(super) fn prune(db: &Connection, before: Time, applied: &mut Applied) -> Result<()> {
    delete(db, "DELETE FROM outbox WHERE parked IS NOT NULL AND at < ? RETURNING spooled", before.0, applied)?;
    applied.pruned += db.changes() as usize;
    Ok(())
}

/// Runs a statement that deletes rows and returns their `spooled`, and releases those files.
fn delete(db: &Connection, sql: &str, parameter: i64, applied: &mut Applied) -> Result<()> {
    let mut statement = db.prepare_cached(sql)?;
    let mut deleted = statement.query([parameter])?;
    while let Some(row) = deleted.next()? {
        // NULL names no file, and neither does a damaged text.
        applied.released.extend(row.get::<_, String>(0).ok());
    }
    Ok(())
}

impl Database {
    /// Everything that is owed to Slack, parked or not, oldest first. A row that can't be read is an error, until
    /// it has been parked for that.
    pub fn outbox_rows(&self) -> super::Result<Vec<std::result::Result<OutboxRow, UnreadableRow>>> {
        let rows = self.all("SELECT * FROM outbox ORDER BY id", [], |row| {
            let is_parked_as_unreadable = row.get_ref("subject")?.as_bytes()?.starts_with(UNREADABLE_PREFIX.as_bytes());
            Ok(match read_row(row) {
                Ok(readable) => Some(Ok(readable)),
                Err(_) if is_parked_as_unreadable => None,
                Err(error) => Some(Err(UnreadableRow { id: row.get("id")?, cause: cause(&error) })),
            })
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The parked rows, oldest first.
    pub fn parked(&self) -> super::Result<Vec<ParkedRow>> {
        let sql = "SELECT channel, root, subject, parked, at FROM outbox WHERE parked IS NOT NULL ORDER BY id";
        self.all(sql, [], |row| {
            Ok(ParkedRow {
                thread: thread(row)?,
                subject: row.get("subject")?,
                reason: row.get("parked")?,
                at: row.get("at")?,
            })
        })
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
                let may_be_there = self.any(sql, (&thread.channel, thread.root, write.subject()))?;
                Ok(if may_be_there { Some(*ts) } else { None })
            }
            Write::Status(_) => Ok(None),
        }
    }

    /// The files in the spool that a row names.
    pub(super) fn spooled_files(&self) -> super::Result<Vec<String>> {
        self.all("SELECT spooled FROM outbox WHERE spooled IS NOT NULL", [], |row| Ok(row.get(0).unwrap_or_default()))
    }
}

fn read_row(row: &Row) -> Result<OutboxRow> {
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
        fallbacks: Fallbacks {
            plain_from: row.get("plain_from")?,
            raw_from: row.get("raw_from")?,
            upload_refusal: row.get("upload_refusal")?,
        },
        crashes: row.get("crashes")?,
        at: row.get("at")?,
    })
}

/// Says where a row can't be read. The parser's own words could quote a secret from it.
fn cause(error: &rusqlite::Error) -> String {
    if let rusqlite::Error::FromSqlConversionFailure(_, _, error) = error
        && let Some(error) = error.downcast_ref::<serde_json::Error>()
    {
        let fault = if error.is_data() { "has something unknown" } else { "is damaged" };
        return format!("its JSON {fault} near byte {}", error.column());
    }
    error.to_string()
}

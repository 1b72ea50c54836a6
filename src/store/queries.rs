//! What the running bot looks up. Each is a few reads of an index.

use rusqlite::{OptionalExtension, Params, Row};
use serde::Serialize;

use super::columns::{Name, thread};
use super::{Database, Result};
use crate::conversation::{ChannelId, MessageState, PostId, ReceiptKey, ThreadId, Time, Ts};

/// How far apart the two timestamps of one send can be, in microseconds.
const TWIN_SPAN: i64 = 60_000_000;

/// A moment that the bot remembers.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    /// Nothing from before it is ever run.
    FirstStart,
    /// No new thread from before it was missed.
    Heard,
    /// Set until the bot has signed in to Slack. Nothing runs meanwhile, whatever an earlier run left unfinished.
    Starting,
    /// Not a moment, but how far Slack's clock was ahead of the bot's.
    Offset,
    /// Set while the bot begins no turns.
    Draining,
    /// Written only to see whether it can be.
    Probe,
}

/// A thread, and its place in the order of activity.
#[derive(Debug)]
pub struct RecentThread {
    pub thread: ThreadId,
    place: (Time, i64),
}

impl Database {
    /// Whether the bot was called into the thread.
    pub fn is_opened(&self, ThreadId { channel, root }: &ThreadId) -> Result<bool> {
        self.any("SELECT 1 FROM threads WHERE channel = ? AND root = ? AND opened", (channel, root))
    }

    /// Whether anything is stored for the thread.
    pub fn has_thread(&self, ThreadId { channel, root }: &ThreadId) -> Result<bool> {
        self.any("SELECT 1 FROM threads WHERE channel = ? AND root = ?", (channel, root))
    }

    pub fn unfinished_threads(&self) -> Result<Vec<ThreadId>> {
        self.all("SELECT channel, root FROM threads WHERE unfinished", [], thread)
    }

    /// The next thread with a session that was active since then and has not been read for `gap`, newest first.
    pub fn next_unread(&self, since: Time, gap: Ts, after: Option<&RecentThread>) -> Result<Option<RecentThread>> {
        let (at, row) = after.map_or((Time(i64::MAX), 0), |recent| recent.place);
        let sql = "SELECT channel, root, at, rowid FROM threads
                   WHERE NOT tidied AND at >= ? AND (at, rowid) < (?, ?) AND opened AND caught_up != ?
                   ORDER BY at DESC, rowid DESC LIMIT 1";
        self.one(sql, (since, at, row, gap), |row| {
            Ok(RecentThread { thread: thread(row)?, place: (row.get(2)?, row.get(3)?) })
        })
    }

    /// The channels that have a thread with a session that was active since then, the latest first.
    pub fn used_channels(&self, since: Time) -> Result<Vec<ChannelId>> {
        let sql = "SELECT channel FROM threads WHERE NOT tidied AND at >= ? AND opened
                   GROUP BY channel ORDER BY max(at) DESC, channel";
        self.all(sql, [since], |row| row.get(0))
    }

    /// The thread of a message that the bot has seen.
    pub fn thread_of_message(&self, channel: &ChannelId, ts: Ts) -> Result<Option<ThreadId>> {
        self.one("SELECT channel, root FROM messages WHERE channel = ? AND ts = ?", (channel, ts), thread)
    }

    /// Where a message that the bot has seen stands.
    pub fn message_state(&self, channel: &ChannelId, ts: Ts) -> Result<Option<MessageState>> {
        self.one("SELECT state FROM messages WHERE channel = ? AND ts = ?", (channel, ts), |row| {
            Ok(row.get::<_, Name<_>>(0)?.0)
        })
    }

    pub fn has_duplicate_message(&self, channel: &ChannelId, ts: Ts, client_id: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE channel = ? AND ts BETWEEN ? AND ? AND client_id = ?";
        self.any(sql, (channel, ts.0 - TWIN_SPAN, ts.0 + TWIN_SPAN, client_id))
    }

    /// The thread of a message that the bot has seen or posted, and which of its posts that is.
    pub fn locate(&self, channel: &ChannelId, ts: Ts) -> Result<Option<(ThreadId, Option<PostId>)>> {
        let sql = "SELECT channel, root, id FROM posts WHERE channel = ?1 AND ts = ?2
                   UNION ALL SELECT channel, root, NULL FROM messages WHERE channel = ?1 AND ts = ?2";
        self.one(sql, (channel, ts), |row| Ok((thread(row)?, row.get("id")?)))
    }

    /// The thread that a link leads to. A link to a reply need not name it.
    pub fn linked_thread(&self, link: &ThreadId) -> Result<ThreadId> {
        Ok(self.locate(&link.channel, link.root)?.map_or_else(|| link.clone(), |(thread, _)| thread))
    }

    pub fn posted(&self, ThreadId { channel, root }: &ThreadId, post: PostId) -> Result<Option<Ts>> {
        self.one("SELECT ts FROM posts WHERE channel = ? AND root = ? AND id = ?", (channel, root, post), |row| {
            row.get(0)
        })
    }

    /// Where the newest of the thread's posts with a lower number is.
    pub fn previous_post(&self, ThreadId { channel, root }: &ThreadId, post: PostId) -> Result<Option<Ts>> {
        let sql = "SELECT ts FROM posts WHERE channel = ? AND root = ? AND id < ? ORDER BY id DESC LIMIT 1";
        self.one(sql, (channel, root, post), |row| row.get(0))
    }

    /// Whether a post is, or was, a placeholder.
    pub fn is_turn(&self, ThreadId { channel, root }: &ThreadId, post: PostId) -> Result<bool> {
        self.any("SELECT 1 FROM turns WHERE channel = ? AND root = ? AND id = ?", (channel, root, post))
    }

    pub fn has_receipt(&self, key: &ReceiptKey, ThreadId { channel, root }: &ThreadId) -> Result<bool> {
        self.any("SELECT 1 FROM receipts WHERE key = ? AND channel = ? AND root = ?", (key, channel, root))
    }

    /// When a Stop was first saved, in any thread or in none.
    pub fn first_receipt(&self, key: &ReceiptKey) -> Result<Option<Time>> {
        self.one("SELECT at FROM receipts WHERE key = ? ORDER BY at LIMIT 1", [key], |row| row.get(0))
    }

    pub fn flag(&self, mark: Flag) -> Result<Option<Time>> {
        self.one("SELECT at FROM marks WHERE name = ?", [Name(mark)], |row| row.get(0))
    }

    pub(super) fn any(&self, sql: &str, params: impl Params) -> Result<bool> {
        let found = self.connection.prepare_cached(sql).and_then(|mut statement| statement.exists(params));
        found.map_err(|error| self.read_failed(error))
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let row = self.connection.prepare_cached(sql).and_then(|mut statement| statement.query_row(params, read));
        row.optional().map_err(|error| self.read_failed(error))
    }

    pub(super) fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.connection.prepare(sql).and_then(|mut statement| statement.query_map(params, read)?.collect());
        rows.map_err(|error| self.read_failed(error))
    }
}

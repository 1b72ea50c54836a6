//! What the running bot looks up. Each query is a few reads of an index.

use super::columns::{VariantName, thread};
use super::{Database, Result};
use crate::conversation::{ChannelId, MessageState, PostId, ReceiptKey, StopSource, ThreadId, Time, Ts};

/// How far apart the timestamps of a message that a client sent twice can be.
const DUPLICATE_SPAN_MICROS: i64 = 60_000_000;

/// A thread, and its place in the order of activity.
#[derive(Debug)]
pub struct RecentThread {
    pub thread: ThreadId,
    /// Its last activity.
    at: Time,
    /// SQLite's id of its row, which orders threads with the same `at`.
    row: i64,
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

    /// The threads that a restart must come back to.
    pub fn unfinished_threads(&self) -> Result<Vec<ThreadId>> {
        self.all("SELECT channel, root FROM threads WHERE unfinished", [], thread)
    }

    /// The next opened thread that was active since then and has not been read for `gap`, newest first.
    pub fn next_unread(&self, since: Time, gap: Ts, after: Option<&RecentThread>) -> Result<Option<RecentThread>> {
        let (at, row) = after.map_or((Time(i64::MAX), 0), |recent| (recent.at, recent.row));
        let sql = "SELECT channel, root, at, rowid FROM threads
                   WHERE NOT tidied AND at >= ? AND (at, rowid) < (?, ?) AND opened AND caught_up != ?
                   ORDER BY at DESC, rowid DESC LIMIT 1";
        self.one(sql, (since, at, row, gap), |row| {
            Ok(RecentThread { thread: thread(row)?, at: row.get(2)?, row: row.get(3)? })
        })
    }

    /// The channels that have an opened thread that was active since then, the latest first.
    pub fn used_channels(&self, since: Time) -> Result<Vec<ChannelId>> {
        let sql = "SELECT channel FROM threads WHERE NOT tidied AND at >= ? AND opened
                   GROUP BY channel ORDER BY max(at) DESC, channel";
        self.all(sql, [since], |row| row.get(0))
    }

    /// The thread of a message that the bot has seen.
    pub fn thread_of_message(&self, channel: &ChannelId, ts: Ts) -> Result<Option<ThreadId>> {
        self.one("SELECT channel, root FROM messages WHERE channel = ? AND ts = ?", (channel, ts), thread)
    }

    /// The state of a message that the bot has seen.
    pub fn message_state(&self, channel: &ChannelId, ts: Ts) -> Result<Option<MessageState>> {
        self.one("SELECT state FROM messages WHERE channel = ? AND ts = ?", (channel, ts), |row| {
            Ok(row.get::<_, VariantName<_>>(0)?.0)
        })
    }

    /// How the thread's first Stop was made, if it has had one.
    pub fn first_stop(&self, ThreadId { channel, root }: &ThreadId) -> Result<Option<StopSource>> {
        let sql = "SELECT way FROM receipts WHERE channel = ? AND root = ? AND id IS NOT NULL ORDER BY id LIMIT 1";
        self.one(sql, (channel, root), |row| Ok(row.get::<_, VariantName<_>>(0)?.0))
    }

    /// Whether the bot has seen a message with this `client_id` within a minute of `ts`.
    pub fn has_duplicate_message(&self, channel: &ChannelId, ts: Ts, client_id: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM messages WHERE channel = ? AND ts BETWEEN ? AND ? AND client_id = ?";
        self.any(sql, (channel, ts.0 - DUPLICATE_SPAN_MICROS, ts.0 + DUPLICATE_SPAN_MICROS, client_id))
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

    /// The timestamp of a post's first message, if it has been posted.
    pub fn posted(&self, ThreadId { channel, root }: &ThreadId, post: PostId) -> Result<Option<Ts>> {
        self.one("SELECT ts FROM posts WHERE channel = ? AND root = ? AND id = ?", (channel, root, post), |row| {
            row.get(0)
        })
    }

    /// The timestamp of the thread's newest post with a lower number.
    pub fn previous_post(&self, ThreadId { channel, root }: &ThreadId, post: PostId) -> Result<Option<Ts>> {
        let sql = "SELECT ts FROM posts WHERE channel = ? AND root = ? AND id < ? ORDER BY id DESC LIMIT 1";
        self.one(sql, (channel, root, post), |row| row.get(0))
    }

    /// Whether a post is, or was, a placeholder.
    pub fn is_turn(&self, ThreadId { channel, root }: &ThreadId, post: PostId) -> Result<bool> {
        self.any("SELECT 1 FROM turns WHERE channel = ? AND root = ? AND id = ?", (channel, root, post))
    }

    /// Whether this Stop has been saved in the thread.
    pub fn has_receipt(&self, key: &ReceiptKey, ThreadId { channel, root }: &ThreadId) -> Result<bool> {
        self.any("SELECT 1 FROM receipts WHERE key = ? AND channel = ? AND root = ?", (key, channel, root))
    }

    /// When a Stop was first saved, in any thread or in none.
    pub fn first_receipt(&self, key: &ReceiptKey) -> Result<Option<Time>> {
        self.one("SELECT at FROM receipts WHERE key = ? ORDER BY at LIMIT 1", [key], |row| row.get(0))
    }
}

//! Retention: removing old history, and letting go of threads that have long been quiet.

use rusqlite::Connection;

use super::columns::{Json, run, thread};
use super::state::write_parts;
use super::{Applied, Database, Result, outbox, spending};
use crate::conversation::{SavedState, ThreadId, Time};

/// How many threads one look-up gives.
const THREAD_BATCH: u32 = 100;
/// How many rows of each table one pruning removes, so that it holds up no commit for long.
const PRUNE_BATCH: u32 = 200;

/// A thread with no unfinished work, as it was when it was looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuietThread {
    pub thread: ThreadId,
    /// Its last activity.
    pub at: Time,
    /// Whether its folder has been removed, or kept for the work in it, since then.
    pub tidied: bool,
    /// SQLite's id of its row, after which the next look-up goes on.
    row: i64,
}

/// What retention does to a quiet thread. It does not count as activity, and is skipped if there has been some since.
#[derive(Clone, Debug)]
pub enum RetentionAction {
    /// Replaces its state with one that holds no text.
    Forget(Box<SavedState>),
    /// Notes that its folder has been dealt with.
    Tidied,
    /// Deletes it, unless history or a write for Slack still refers to it by its ids.
    Delete,
}

impl Database {
    /// The next few threads that have been quiet since before then. Tidied ones are left out unless `with_tidied`.
    pub fn quiet_threads(
        &self,
        before: Time,
        with_tidied: bool,
        after: Option<&QuietThread>,
    ) -> Result<Vec<QuietThread>> {
        // Each order is that of an index, so no batch reads the rows of the one before it again.
        let following = if with_tidied {
            "rowid > ?3 ORDER BY rowid"
        } else {
            "NOT tidied AND (at, rowid) > (?2, ?3) ORDER BY at, rowid"
        };
        let sql = format!(
            "SELECT channel, root, at, tidied, rowid FROM threads WHERE at < ?1 AND NOT unfinished AND {following} LIMIT {THREAD_BATCH}"
        );
        let (at, row) = after.map_or((Time(i64::MIN), 0), |last| (last.at, last.row));
        self.all(&sql, (before, at, row), |row| {
            Ok(QuietThread { thread: thread(row)?, at: row.get(2)?, tidied: row.get(3)?, row: row.get(4)? })
        })
    }

    /// Whether the thread has had no activity since it was looked up.
    pub fn is_still_quiet(&self, quiet: &QuietThread) -> Result<bool> {
        let sql = "SELECT 1 FROM threads WHERE channel = ? AND root = ? AND at = ?";
        self.any(sql, (&quiet.thread.channel, quiet.thread.root, quiet.at))
    }
}

impl RetentionAction {
    pub(super) fn apply(&self, db: &Connection, quiet: &QuietThread) -> rusqlite::Result<()> {
        const UNCHANGED: &str = "channel = ?1 AND root = ?2 AND at = ?3";
        let ThreadId { channel, root } = &quiet.thread;
        let key = (channel, root, quiet.at);
        match self {
            Self::Forget(saved) => {
                let sql = format!("UPDATE threads SET state = ?4 WHERE {UNCHANGED}");
                let (head, parts) = SavedState::clone(saved).split();
                run(db, &sql, (channel, root, quiet.at, Json(head)))?;
                if db.changes() > 0 {
                    write_parts(db, &quiet.thread, &[], &parts)?;
                }
                Ok(())
            }
            Self::Tidied => run(db, &format!("UPDATE threads SET tidied = 1 WHERE {UNCHANGED}"), key),
            Self::Delete => {
                // If the bot is called into the thread again, its ids start over, and must not meet the old ones.
                let unreferenced = ["turns", "steps", "spending", "approvals", "receipts", "posts", "outbox"]
                    .map(|table| format!(" AND NOT EXISTS (SELECT 1 FROM {table} WHERE channel = ?1 AND root = ?2)"));
                run(db, &format!("DELETE FROM threads WHERE {UNCHANGED}{}", unreferenced.concat()), key)
            }
        }
    }
}

/// Removes the parked rows from before then, and a batch of the history, except that of unfinished threads.
pub(super) fn prune(db: &Connection, before: Time, applied: &mut Applied) -> rusqlite::Result<()> {
    outbox::prune(db, before, applied)?;
    spending::prune_budget_marks(db, before)?;
    for table in ["messages", "turns", "steps", "spending", "alerts", "approvals", "receipts", "posts", "reactions"] {
        // Row ids follow `at`, so the old rows are those before the first one that is recent.
        let sql = format!(
            "DELETE FROM {table} WHERE rowid IN (
                SELECT rowid FROM {table} AS old
                WHERE rowid < coalesce((SELECT rowid FROM {table} WHERE at >= ?1 ORDER BY rowid LIMIT 1), 1 << 62)
                AND NOT EXISTS (SELECT 1 FROM threads WHERE channel = old.channel AND root = old.root AND unfinished)
                LIMIT {PRUNE_BATCH})"
        );
        applied.pruned += db.execute(&sql, [before])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Change;

    /// Holds this many threads, all last active at the moment 1.
    fn database(threads: i64) -> Database {
        let database = Database::in_memory();
        let sql = "INSERT INTO threads (channel, root, state, opened, unfinished, caught_up, at) VALUES ('C1', ?, '{}', 1, 0, 0, 1)";
        for root in 1..=threads {
            database.connection.execute(sql, [root]).unwrap();
        }
        database
    }

    fn commit(database: &mut Database, quiet: &QuietThread, action: RetentionAction) {
        database.commit([Change::Retention(quiet.clone(), action)].iter()).unwrap();
    }

    #[test]
    fn threads_that_stay_untidied_do_not_hide_those_behind_them() {
        let database = database(130);
        for with_tidied in [false, true] {
            let first = database.quiet_threads(Time(2), with_tidied, None).unwrap();
            let second = database.quiet_threads(Time(2), with_tidied, first.last()).unwrap();
            assert_eq!((first.len(), second.len(), second[0].thread.root.0), (100, 30, 101));
        }
    }

    #[test]
    fn a_thread_that_has_been_active_meanwhile_is_neither_tidied_nor_deleted() {
        let mut database = database(1);
        let quiet = database.quiet_threads(Time(2), false, None).unwrap().remove(0);
        database.connection.execute("UPDATE threads SET at = 5", []).unwrap();
        assert!(!database.is_still_quiet(&quiet).unwrap());
        commit(&mut database, &quiet, RetentionAction::Tidied);
        commit(&mut database, &quiet, RetentionAction::Delete);
        assert_eq!(database.quiet_threads(Time(9), false, None).unwrap(), [QuietThread { at: Time(5), ..quiet }]);
    }

    #[test]
    fn a_thread_is_deleted_only_after_its_history() {
        let mut database = database(1);
        let quiet = database.quiet_threads(Time(2), false, None).unwrap().remove(0);
        database.connection.execute("INSERT INTO posts VALUES ('C1', 1, 1, 7, 1)", []).unwrap();
        commit(&mut database, &quiet, RetentionAction::Delete);
        assert!(database.is_opened(&quiet.thread).unwrap());
        database.commit([Change::Prune(Time(2))].iter()).unwrap();
        commit(&mut database, &quiet, RetentionAction::Delete);
        assert!(!database.is_opened(&quiet.thread).unwrap());
    }
}

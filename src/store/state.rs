//! A thread's saved state in the database: a small head in the thread's row, and a row for each of its parts.
//!
//! A thread from format 1 still has its parts in its head, and gets their rows with its next commit.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;

use super::columns::{Json, run};
use super::{Database, Result, ThreadChange};
use crate::conversation::{SavedState, StatePart, StatePartKey, ThreadId, Ts};

/// A thread as the database has it.
#[derive(Debug)]
pub struct StoredThread {
    pub saved: SavedState,
    /// The thread has missed nothing before this moment.
    pub caught_up: Ts,
}

impl Database {
    /// Loads a thread, if anything is stored for it.
    pub fn thread(&self, ThreadId { channel, root }: &ThreadId) -> Result<Option<StoredThread>> {
        // One statement sees one moment, also while another connection commits.
        let sql = "SELECT '' AS kind, 0 AS number, state, caught_up FROM threads WHERE channel = ?1 AND root = ?2
                   UNION ALL SELECT kind, number, value, NULL FROM thread_parts WHERE channel = ?1 AND root = ?2
                   ORDER BY kind, number";
        let mut head = None;
        let mut parts = Vec::new();
        self.all(sql, (channel, root), |row| {
            match row.get::<_, Option<Ts>>("caught_up")? {
                Some(caught_up) => head = Some((row.get::<_, Json<SavedState>>("state")?.0, caught_up)),
                None => parts.push(row.get::<_, Json<StatePart>>("state")?.0),
            }
            Ok(())
        })?;
        Ok(head.map(|(head, caught_up)| StoredThread { saved: head.join(parts), caught_up }))
    }
}

/// Saves a thread's new state, which counts as activity.
pub(super) fn write_state(db: &Connection, change: &ThreadChange) -> rusqlite::Result<()> {
    let ThreadChange { thread, before, saved, caught_up, at, .. } = change;
    let (_, parts_before) = before.clone().split();
    let (head, parts) = saved.clone().split();
    write_parts(db, thread, &parts_before, &parts)?;
    let sql = "INSERT INTO threads (channel, root, state, opened, unfinished, caught_up, at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
               ON CONFLICT DO UPDATE SET state = ?3, opened = ?4, unfinished = ?5, caught_up = ?6, at = ?7, tidied = 0";
    let is_opened = saved.opened().is_some();
    run(db, sql, (&thread.channel, thread.root, Json(head), is_opened, saved.is_unfinished(), caught_up, at))
}

/// Makes a thread's rows hold `parts`. A part that is stored and is the same as `before` is not written again.
pub(super) fn write_parts(
    db: &Connection,
    thread: &ThreadId,
    before: &[StatePart],
    parts: &[StatePart],
) -> rusqlite::Result<()> {
    let ThreadId { channel, root } = thread;
    let mut keys = db.prepare_cached("SELECT kind, number FROM thread_parts WHERE channel = ? AND root = ?")?;
    let keys = keys.query_map((channel, root), |row| Ok(StatePartKey { kind: row.get(0)?, number: row.get(1)? }))?;
    let mut outdated = keys.collect::<rusqlite::Result<BTreeSet<_>>>()?;
    let before: BTreeMap<_, _> = before.iter().map(|part| (part.key(), part)).collect();
    for part in parts {
        let key = part.key();
        let is_stored = outdated.remove(&key);
        if !is_stored || before.get(&key) != Some(&part) {
            let sql = "INSERT OR REPLACE INTO thread_parts VALUES (?, ?, ?, ?, ?)";
            run(db, sql, (channel, root, key.kind, key.number, Json(part)))?;
        }
    }
    for StatePartKey { kind, number } in outdated {
        let sql = "DELETE FROM thread_parts WHERE channel = ? AND root = ? AND kind = ? AND number = ?";
        run(db, sql, (channel, root, kind, number))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::conversation::{HistoryRecord, MessageState, Time};
    use crate::store::{Change, Durability, HistoryItem, ThreadChange};

    fn thread() -> ThreadId {
        ThreadId { channel: "C1".into(), root: Ts(1) }
    }

    /// A state that still has its parts in it, with a long message waiting at each of these moments.
    fn whole_state(moments: std::ops::Range<i64>) -> Value {
        let body = json!({"text": "x".repeat(40_000), "mentions": [], "files": []});
        let entry = |ts| {
            json!({
                "source": {"message": {"ts": ts, "revised": ts}}, "requester": {"person": "U1"}, "delivery": "waiting",
                "request": {"prompt": {"author": {"person": "U1"}, "body": body, "framing": "plain"}},
                "needs_own_turn": false, "stopped": false, "has_waiting_reaction": false, "drops": 0,
            })
        };
        json!({"queue": Vec::from_iter(moments.map(entry)), "passages": {"unseen": ["findings"]}})
    }

    fn state(moments: std::ops::Range<i64>) -> SavedState {
        serde_json::from_value(whole_state(moments)).unwrap()
    }

    /// Commits a new state, checks that it reads back, and gives how many rows that wrote.
    fn commit(database: &mut Database, saved: SavedState) -> u64 {
        let before = database.thread(&thread()).unwrap().map(|stored| stored.saved).unwrap_or_default();
        let change = ThreadChange {
            thread: thread(),
            before,
            saved: saved.clone(),
            caught_up: Ts(1),
            records: Vec::new(),
            writes: Vec::new(),
            at: Time(1),
            durability: Durability::Relaxed,
        };
        let changes_before = database.connection.total_changes();
        database.commit([Change::Thread(Box::new(change))].iter()).unwrap();
        assert!(database.thread(&thread()).unwrap().unwrap().saved == saved);
        database.connection.total_changes() - changes_before
    }

    #[test]
    fn a_commit_writes_the_head_and_only_the_parts_that_have_changed() {
        let mut database = Database::in_memory();
        commit(&mut database, state(0..50));
        assert_eq!(commit(&mut database, state(0..51)), 2);
        assert_eq!(commit(&mut database, state(1..51)), 2);
        let head: i64 =
            database.connection.query_one("SELECT length(state) FROM threads", [], |row| row.get(0)).unwrap();
        assert!(head < 1500, "{head}");
    }

    #[test]
    fn a_long_text_is_kept_apart_from_its_state_and_goes_with_its_message() {
        let mut database = Database::in_memory();
        let mut text_after = |record| {
            let (before, saved) = Default::default();
            let (records, writes, durability) = (vec![record], Vec::new(), Durability::Relaxed);
            let change = ThreadChange {
                thread: thread(),
                before,
                saved,
                caught_up: Ts(1),
                records,
                writes,
                at: Time(1),
                durability,
            };
            database.commit([Change::Thread(Box::new(change))].iter()).unwrap();
            let HistoryItem::Message { text, .. } = database.history(&thread()).unwrap().remove(0).what else {
                panic!()
            };
            text
        };
        let long = "x".repeat(40_000);
        let state = MessageState::Queued;
        assert!(
            text_after(HistoryRecord::Message { ts: Ts(1), client_id: None, author: None, text: long.clone(), state })
                == long
        );
        assert_eq!(text_after(HistoryRecord::MessageEdited { ts: Ts(1), text: "short".into() }), "short");
        assert!(text_after(HistoryRecord::MessageEdited { ts: Ts(1), text: long.clone() }) == long);

        let count =
            |database: &Database, sql| database.connection.query_one(sql, [], |row| row.get::<_, i64>(0)).unwrap();
        assert_eq!(count(&database, "SELECT length(text) FROM messages"), 0);
        database.commit([Change::Prune(Time(2))].iter()).unwrap();
        assert_eq!(count(&database, "SELECT count(*) FROM long_texts"), 0);
    }

    #[test]
    fn a_state_of_format_1_gets_its_rows_with_its_next_commit() {
        let mut database = Database::in_memory();
        let sql = "INSERT INTO threads (channel, root, state, opened, unfinished, caught_up, at) VALUES ('C1', 1, ?, 1, 1, 0, 0)";
        database.connection.execute(sql, [whole_state(0..3).to_string()]).unwrap();
        assert!(database.thread(&thread()).unwrap().unwrap().saved == state(0..3));
        assert_eq!(commit(&mut database, state(0..4)), 6);
    }
}

//! Finds threads by who has had a turn in them, where and when.

use crate::conversation::{MessageState, ThreadId, Time};
use crate::store::columns::{Json, VariantName, thread};
use crate::store::{Database, Result};

/// The turns by which threads are found. An empty list of ids stands for any.
#[derive(Debug)]
pub struct ThreadFilter {
    pub people: Vec<String>,
    pub channels: Vec<String>,
    pub since: Time,
    pub before: Time,
    /// How many threads to give at most.
    pub limit: u32,
}

/// The turns of one thread that a filter has chosen.
#[derive(Debug)]
pub struct ThreadSummary {
    pub thread: ThreadId,
    /// Who asked for them, as the history names actors.
    pub requesters: Vec<String>,
    pub turns: u32,
    /// When the last of them began, and its outcome if it has one.
    pub latest: Time,
    pub outcome: Option<MessageState>,
}

impl Database {
    /// The threads that have such turns, the latest first.
    pub fn find_threads(&self, filter: &ThreadFilter) -> Result<Vec<ThreadSummary>> {
        // Beside `max`, SQLite takes a bare column from the row that has the maximum.
        let sql = "SELECT channel, root, json_group_array(DISTINCT asker), count(*), max(at), outcome FROM turns
                   WHERE (?1 = '[]' OR asker IN (SELECT value FROM json_each(?1)))
                   AND (?2 = '[]' OR channel IN (SELECT value FROM json_each(?2))) AND at >= ?3 AND at < ?4
                   GROUP BY channel, root ORDER BY 5 DESC LIMIT ?5";
        let ThreadFilter { people, channels, since, before, limit } = filter;
        self.all(sql, (Json(people), Json(channels), since, before, limit), |row| {
            Ok(ThreadSummary {
                thread: thread(row)?,
                requesters: row.get::<_, Json<_>>(2)?.0,
                turns: row.get(3)?,
                latest: row.get(4)?,
                outcome: row.get::<_, Option<VariantName<_>>>(5)?.map(|VariantName(outcome)| outcome),
            })
        })
    }
}

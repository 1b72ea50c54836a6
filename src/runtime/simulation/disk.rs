//! The real database in memory, on a disk that can be slow, fail, or see the bot die on either side of a commit.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::Sabotage;
use super::world::{SharedWorld, World};
use crate::store::{self, Applied, Change, Database, Store};

/// The longest that a slow commit takes.
const SLOW_COMMIT_MILLIS: u64 = 1500;

/// The database, which outlives each run of the bot.
pub struct Disk {
    database: Arc<Mutex<Database>>,
    /// How many failures are going on.
    failures: usize,
}

impl Disk {
    pub fn new() -> Self {
        Self { database: Arc::new(Mutex::new(Database::in_memory())), failures: 0 }
    }

    /// Describes the work that the database still holds, if it holds any.
    pub fn leftovers(&self, may_give_up_formatting: bool) -> Option<String> {
        let database = self.database.lock();
        let threads = database.unfinished_threads().unwrap();
        let mut rows = database.outbox().unwrap();
        // A file has no plainer form, so one that was in hand at two crashes is parked.
        rows.retain(|row| !(may_give_up_formatting && row.crashes >= 2));
        if threads.is_empty() && rows.is_empty() { None } else { Some(format!("{threads:?} and {rows:?}")) }
    }

    fn set_failures(&mut self, failures: usize) {
        self.failures = failures;
        self.database.lock().set_failing(failures > 0);
    }
}

/// Opens the store for one run of the bot. Its writer is a task of that run.
pub fn open(shared: &SharedWorld, disk: &Disk) -> Store {
    let (store, mut writer) = Store::with_writer(disk.database.clone());
    let shared = shared.clone();
    tokio::spawn(async move {
        while let Some(first) = writer.requests.recv().await {
            let delay = shared.lock().commit_delay();
            sleep(delay).await;
            writer.commit_waiting(first, &mut |changes| shared.lock().save(changes));
        }
    });
    store
}

impl World {
    pub fn maybe_fail_disk(&mut self) {
        if self.random.fault_occurs(6) {
            let (begins, ends) = (self.random.millis(0..500), self.random.millis(500..8000));
            self.checker.allow_delays(self.now + ends);
            self.after(begins, |world| {
                world.trace(format_args!("the disk fails"));
                world.disk.set_failures(world.disk.failures + 1);
            });
            self.after(ends, |world| {
                world.trace(format_args!("one failure of the disk is over"));
                world.disk.set_failures(world.disk.failures - 1);
            });
        }
    }

    /// It is never zero, so that the rules have seen what one commit released before they see the next.
    fn commit_delay(&mut self) -> Duration {
        if self.random.fault_occurs(1) {
            self.checker.allow_delays(self.now);
            return self.random.millis(1..SLOW_COMMIT_MILLIS);
        }
        Duration::from_millis(1) + self.random.millis_below(&[1, 1, 1, 10])
    }

    fn save(&mut self, changes: &[&Change]) -> store::Result<Vec<Applied>> {
        let saves_a_thread = changes.iter().any(|change| matches!(change, Change::Thread(_)));
        self.maybe_crash();
        if !self.is_up() {
            return Err(store::Error::Commit("the bot is dead".into()));
        }
        if self.is_sabotaged(Sabotage::PretendToSave) && self.random.one_in(4) {
            return Ok(changes.iter().map(|_| Applied::default()).collect());
        }
        let is_forgotten = |change: &&Change| matches!(change, Change::Schedules { saved, .. } if saved.iter().any(|it| it.jobs().next().is_some() || it.latest_thread().is_some()));
        if self.is_sabotaged(Sabotage::ForgetOccurrences) && changes.iter().all(is_forgotten) {
            return Ok(changes.iter().map(|_| Applied::default()).collect());
        }
        let applied = self.disk.database.lock().commit(changes.iter().copied())?;
        for change in changes {
            if let Change::Crashes { count: 2.., .. } = change {
                self.checker.may_give_up_formatting = true;
            }
            if let Change::Schedules { saved, .. } = change {
                self.trace(format_args!("the scheduler commits {saved:?}"));
            }
            if let Change::Thread(change) = change {
                self.trace(format_args!("{} commits {:?} {:?}", change.thread, change.records, change.writes));
                self.saw_commit(&change.thread, &change.records, &change.writes);
            }
        }
        if saves_a_thread {
            self.last_activity = self.now;
        }
        self.maybe_crash();
        Ok(applied)
    }

    /// Lets the bot die at this very point, now and then.
    pub fn maybe_crash(&mut self) {
        if self.random.fault_occurs(1) && self.random.one_in(3) {
            self.crash();
        }
    }
}

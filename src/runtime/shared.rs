//! The accounts and the timetable, which all threads decide from. No guard on either is held across a wait.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::conversation::RuleName;
use crate::conversation::schedule::Timetable;
use crate::conversation::spending::Accounts;
use crate::store::{self, Database};

/// A handle on what has been spent. Clones share it.
pub type SharedAccounts = Arc<Mutex<Accounts>>;

/// A handle on the schedules, and the way to wake their scheduler. Clones share them.
#[derive(Clone, Default)]
pub struct SharedTimetable(Arc<TimetableParts>);

/// What the clones of a [`SharedTimetable`] share.
#[derive(Default)]
struct TimetableParts {
    timetable: Mutex<Timetable>,
    /// The schedules that the scheduler has to look at.
    touched: Mutex<BTreeSet<RuleName>>,
    scheduler: Notify,
}

impl SharedTimetable {
    pub fn load(database: &Database) -> store::Result<Self> {
        let timetable = Self::default();
        for schedule in database.schedules()? {
            timetable.lock().put(schedule);
        }
        Ok(timetable)
    }

    pub fn lock(&self) -> MutexGuard<'_, Timetable> {
        self.0.timetable.lock()
    }

    /// Has the scheduler look at the config and the clock again, and at this schedule if one is named.
    pub fn wake_scheduler(&self, schedule: Option<&RuleName>) {
        self.0.touched.lock().extend(schedule.cloned());
        self.0.scheduler.notify_one();
    }

    /// Waits for [`Self::wake_scheduler`], and gives the schedules that it has named. Cancel safe.
    pub async fn scheduler_woken(&self) -> BTreeSet<RuleName> {
        self.0.scheduler.notified().await;
        std::mem::take(&mut *self.0.touched.lock())
    }
}

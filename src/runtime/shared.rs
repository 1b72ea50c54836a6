//! The state that decisions about all threads are made from.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::calendar::Day;
use crate::conversation::RuleName;
use crate::conversation::schedule::Timetable;
use crate::conversation::spending::Accounts;
use crate::store::{self, Database};

/// A handle on the accounts and the timetable. Clones share them. No guard is held across a wait.
#[derive(Clone, Default)]
pub struct SharedState(Arc<SharedParts>);

/// What the clones of a [`SharedState`] share.
#[derive(Default)]
struct SharedParts {
    accounts: Mutex<Accounts>,
    timetable: Mutex<Timetable>,
    /// The schedules that the scheduler has to look at.
    touched: Mutex<BTreeSet<RuleName>>,
    scheduler: Notify,
}

impl SharedState {
    pub fn load(database: &Database, today: Day) -> store::Result<Self> {
        let shared = Self::default();
        *shared.accounts() = database.accounts(today)?;
        database.schedules()?.into_iter().for_each(|schedule| shared.timetable().put(schedule));
        Ok(shared)
    }

    pub fn accounts(&self) -> MutexGuard<'_, Accounts> {
        self.0.accounts.lock()
    }

    pub fn timetable(&self) -> MutexGuard<'_, Timetable> {
        self.0.timetable.lock()
    }

    /// Has the scheduler look at the config and the clock again, and at this schedule if one is named.
    pub fn wake_scheduler(&self, schedule: Option<&RuleName>) {
        self.touched().extend(schedule.cloned());
        self.0.scheduler.notify_one();
    }

    /// Waits for [`Self::wake_scheduler`], and gives the schedules that it has named. Cancel safe.
    pub async fn scheduler_woken(&self) -> BTreeSet<RuleName> {
        self.0.scheduler.notified().await;
        std::mem::take(&mut self.touched())
    }

    fn touched(&self) -> MutexGuard<'_, BTreeSet<RuleName>> {
        self.0.touched.lock()
    }
}

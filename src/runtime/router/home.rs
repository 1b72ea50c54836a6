//! Gathers what a person's App Home shows, and lifts budgets from there.

use tracing::info;

use crate::clock::now;
use crate::conversation::UserId;
use crate::conversation::spending::{BudgetHolder, BudgetKey, BudgetMark};
use crate::runtime::access::AccessControl;
use crate::runtime::settings::CurrentSettings;
use crate::runtime::shared::SharedAccounts;
use crate::runtime::threads::Threads;
use crate::slack::{AdminView, Home};
use crate::store::{self, Change, Store};

/// The parts of the bot that an App Home is made from.
#[derive(Clone)]
pub struct Homes {
    pub store: Store,
    pub settings: CurrentSettings,
    pub access: AccessControl,
    pub threads: Threads,
    pub accounts: SharedAccounts,
}

impl Homes {
    /// Gathers the person's App Home. An admin's has that `page` of everyone else's threads and budgets.
    pub async fn gather(self, user: UserId, page: usize) -> Home {
        let is_admin = self.access.is_admin(&user).await.unwrap_or(false);
        let running = self.threads.running(|_| true).await;
        let (threads, others) = running.into_iter().partition(|(_, overview)| overview.people.contains(&user));
        let (settings, accounts, now) = (self.settings.get(), self.accounts.lock(), now());
        let config = &settings.config.spending;
        let today = config.zone.day_of(now.into());
        let admin = is_admin.then(|| AdminView {
            threads: others,
            spent: accounts.totals(&BudgetHolder::All, today),
            used_up: accounts.used_up(config, now),
            page,
        });
        let holder = BudgetHolder::Person(user);
        let budgets = accounts.standings_of(config, &holder, now);
        Home { threads, spent: accounts.totals(&holder, today), budgets, admin, now }
    }

    /// Lifts a budget until it renews. The caller has made sure that an admin asks for this.
    pub async fn lift(&self, budget: BudgetKey, by: &UserId) -> store::Result<()> {
        self.store.commit(Change::Lift(budget.clone(), by.clone(), now())).await?;
        info!(budget = budget.name, holder = ?budget.holder, user = %by, "a budget is lifted");
        self.accounts.lock().mark(budget, BudgetMark::Lifted);
        Ok(())
    }
}

//! The sums that budgets are checked against, for the whole bot.

use std::collections::{BTreeMap, BTreeSet};

use super::{Amount, BudgetHolder, BudgetKey, BudgetMark, BudgetStanding, BudgetTerm, Charge, PeriodTotals};
use crate::calendar::Day;
use crate::config::{Budget, BudgetScope, Period, SpendingConfig};
use crate::conversation::{ChannelId, HistoryRecord, Time, UserId};

/// What each person, each channel and all together have spent in the latest day and month.
///
/// It has each charge as soon as its thread has made it, so the turns that are in flight count.
#[derive(Debug, Default)]
pub struct Accounts {
    /// By the first day of the period.
    totals: BTreeMap<Day, BTreeMap<(Period, BudgetHolder), Amount>>,
    marks: BTreeSet<(BudgetKey, BudgetMark)>,
}

impl Accounts {
    /// Takes in what a record of a thread in this channel says of spending, if anything.
    pub fn book(&mut self, channel: &ChannelId, record: &HistoryRecord) {
        match record {
            HistoryRecord::Charged { charge, .. } => {
                self.add(charge.account.day, channel, charge.account.person.as_ref(), charge.amount);
            }
            HistoryRecord::BudgetWarned(key) => self.mark(key.clone(), BudgetMark::Warned),
            _ => {}
        }
    }

    pub fn add(&mut self, day: Day, channel: &ChannelId, person: Option<&UserId>, amount: Amount) {
        if !self.totals.contains_key(&day) {
            self.totals = self.totals.split_off(&day.first_of_month());
            self.marks.retain(|(key, _)| key.period.renewal(key.first_day) > day);
        }
        for period in [Period::Day, Period::Month] {
            let totals = self.totals.entry(period.first_day(day)).or_default();
            for holder in holders(channel, person) {
                totals.entry((period, holder)).or_default().add(amount);
            }
        }
    }

    pub fn mark(&mut self, key: BudgetKey, mark: BudgetMark) {
        self.marks.insert((key, mark));
    }

    pub fn has_mark(&self, key: &BudgetKey, mark: BudgetMark) -> bool {
        self.marks.contains(&(key.clone(), mark))
    }

    pub fn totals(&self, holder: &BudgetHolder, today: Day) -> PeriodTotals {
        PeriodTotals {
            today: self.total(holder, Period::Day, today),
            this_month: self.total(holder, Period::Month, today),
        }
    }

    /// How each budget stands that this person's work in this channel counts against. `unbooked` are that channel's
    /// charges which have not been [booked](Self::book) yet.
    pub fn standings(
        &self,
        config: &SpendingConfig,
        channel: &ChannelId,
        person: Option<&UserId>,
        unbooked: &[&Charge],
        now: Time,
    ) -> Vec<BudgetStanding> {
        let mut standings = Vec::new();
        for holder in holders(channel, person) {
            for mut standing in self.standings_of(config, &holder, now) {
                let counts =
                    |charge: &&&Charge| holders(channel, charge.account.person.as_ref()).any(|it| it == holder);
                unbooked.iter().filter(counts).for_each(|charge| standing.used.add(charge.amount));
                standings.push(standing);
            }
        }
        standings
    }

    /// How each budget of one holder stands.
    pub fn standings_of(&self, config: &SpendingConfig, holder: &BudgetHolder, now: Time) -> Vec<BudgetStanding> {
        let today = config.zone.day_of(now.into());
        let standing = |budget: &Budget| {
            let period = period_for(budget, holder)?;
            let first_day = period.first_day(today);
            let key = BudgetKey { name: budget.name.clone(), holder: holder.clone(), period, first_day };
            Some(BudgetStanding {
                is_lifted: self.has_mark(&key, BudgetMark::Lifted),
                term: BudgetTerm::Period { key, renews: config.zone.start_of(period.renewal(today)).into() },
                token_limit: budget.tokens,
                cost_limit: budget.cost,
                used: self.total(holder, period, today),
            })
        };
        config.budgets.iter().filter_map(standing).collect()
    }

    /// Every budget of any holder that has been used up, whether or not it has been lifted.
    pub fn used_up(&self, config: &SpendingConfig, now: Time) -> Vec<BudgetStanding> {
        let month = self.totals.get(&config.zone.day_of(now.into()).first_of_month());
        let holders = month.into_iter().flat_map(BTreeMap::keys).filter(|(period, _)| *period == Period::Month);
        let standings = holders.flat_map(|(_, holder)| self.standings_of(config, holder, now));
        standings.filter(|standing| standing.percent_used() >= 100).collect()
    }

    fn total(&self, holder: &BudgetHolder, period: Period, day: Day) -> Amount {
        let totals = self.totals.get(&period.first_day(day));
        totals.and_then(|totals| totals.get(&(period, holder.clone()))).copied().unwrap_or_default()
    }
}

/// Those whose budgets this person's work in this channel counts against.
fn holders(channel: &ChannelId, person: Option<&UserId>) -> impl Iterator<Item = BudgetHolder> + use<> {
    let person = person.cloned().map(BudgetHolder::Person);
    person.into_iter().chain([BudgetHolder::Channel(channel.clone()), BudgetHolder::All])
}

/// The budget's period, if that kind of holder has the budget.
fn period_for(budget: &Budget, holder: &BudgetHolder) -> Option<Period> {
    match (budget.scope, holder) {
        (BudgetScope::Person(period), BudgetHolder::Person(_))
        | (BudgetScope::Channel(period), BudgetHolder::Channel(_))
        | (BudgetScope::All(period), BudgetHolder::All) => Some(period),
        _ => None,
    }
}

//! Charges what the agent uses, and keeps the thread's work within its budgets.

use super::Transition;
use super::stop::OwnStop;
use super::turn::TurnEnding;
use crate::config::{Budget, BudgetScope};
use crate::conversation::agent::{TaskKind, UsageReport};
use crate::conversation::notice::{Notice, Receipt, StopCause, Usage, UsageSummary};
use crate::conversation::spending::{
    Account, Amount, BudgetHolder, BudgetMark, BudgetStanding, BudgetTerm, WARNING_PERCENT,
};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::RequestId;
use crate::conversation::state::tasks::TrackedTask;
use crate::conversation::state::turn::Turn;
use crate::conversation::{Actor, Gate, HistoryRecord, RuntimeCommand, StopSource, UserId};

impl Transition<'_> {
    /// Charges a report to whoever the agent works for, or last worked for.
    pub(super) fn on_usage(&mut self, report: UsageReport) {
        let origin = self.saved.turn.as_ref().map(Turn::origin).or_else(|| self.live.latest_origin.clone());
        let Some(origin) = origin else { return };
        let run = &mut self.live.usage;
        run.model = report.model.or(run.model.take());
        run.is_incomplete |= report.is_incomplete;
        let config = self.policy.spending;
        let account = Account {
            day: config.zone.day_of(self.now.into()),
            person: origin.requester.responsible().cloned(),
            rule: origin.requester.rule().map(|rule| rule.name.clone()),
            agent: self.settings().agent_name().to_owned(),
            model: self.model_of_run(),
        };
        let price = account.model.as_deref().and_then(|model| config.price(model));
        let turn_budgets_before = self.turn_budgets(origin.oldest_request);
        let charges = self.saved.meter.charge(account, report.tokens, report.cost, price);
        if charges.is_empty() {
            return;
        }
        for charge in charges {
            self.saved.meter.count(origin.oldest_request, charge.amount);
            self.live.usage.amount.add(charge.amount);
            self.record(HistoryRecord::Charged { turn: origin.turn, charge });
        }

        let shared = self.shared_budgets(origin.requester.responsible());
        if shared.iter().any(BudgetStanding::is_spent) {
            self.command(RuntimeCommand::CheckBudgets);
        }
        shared.into_iter().for_each(|budget| self.warn_once(budget));
        for (before, after) in turn_budgets_before.iter().zip(self.turn_budgets(origin.oldest_request)) {
            if before.percent_used() < WARNING_PERCENT && calls_for_warning(&after) {
                self.post(Notice::BudgetWarning(after));
            }
        }
        // Between turns only helpers spend. Each Stop of theirs takes a new report, so one that fails is not repeated.
        if self.saved.turn.is_none() {
            self.stop_helpers_over_budget();
        }
    }

    fn warn_once(&mut self, budget: BudgetStanding) {
        if let BudgetTerm::Period { key, .. } = &budget.term
            && calls_for_warning(&budget)
            && !self.policy.accounts.has_mark(key, BudgetMark::Warned)
        {
            self.record(HistoryRecord::BudgetWarned(key.clone()));
            self.post(Notice::BudgetWarning(budget));
        }
    }

    pub(super) fn refuse_requests_over_budget(&mut self) {
        // A missed Stop may yet withdraw them.
        if self.policy.spending.budgets.is_empty() || self.policy.gate == Gate::CatchingUp {
            return;
        }
        let would_spend = |entry: &QueueEntry| entry.is_unsent() && entry.request.starts_work();
        let mut requesters =
            Vec::from_iter(self.saved.queue.iter().filter(|it| would_spend(it)).map(|it| it.requester.clone()));
        requesters.dedup();
        for requester in requesters {
            let Some(budget) = self.spent_budget(&requester) else { continue };
            let refused = self.saved.queue.take(|entry| would_spend(entry) && entry.requester == requester);
            if !refused.is_empty() {
                self.post_outcome(&refused, TurnEnding::OverBudget(budget));
            }
        }
    }

    pub(super) fn stop_turn_over_budget(&mut self) {
        let Some(turn) = self.saved.active_turn() else { return };
        if let Some(budget) = self.turn_budgets(turn.oldest_request).into_iter().find(BudgetStanding::is_spent) {
            if self.saved.turn_works_for(&|_| true) {
                self.stop_for_budget(budget, &|_| true, &|_| false);
            }
            return;
        }
        let payer = turn.requester.clone();
        let shares_budget = |actor: &Actor| actor.responsible() == payer.responsible();
        if let Some(budget) = self.spent_budget(&payer) {
            let is_personal = budget.person().is_some();
            let is_affected = |actor: &Actor| !is_personal || shares_budget(actor);
            if self.saved.turn_works_for(&is_affected) {
                self.stop_for_budget(budget, &is_affected, &|it| is_helper(it) && is_affected(&it.origin.requester));
            }
        }
    }

    fn stop_helpers_over_budget(&mut self) {
        let Some(origin) = self.live.latest_origin.clone() else { return };
        let of_turn = self.turn_budgets(origin.oldest_request).into_iter().find(BudgetStanding::is_spent);
        if let Some(budget) = self.spent_budget(&origin.requester).or(of_turn) {
            self.stop_for_budget(budget, &|_| false, &is_helper);
        }
    }

    fn stop_for_budget(
        &mut self,
        budget: BudgetStanding,
        covers_actor: &dyn Fn(&Actor) -> bool,
        covers_task: &dyn Fn(&TrackedTask) -> bool,
    ) {
        self.stop_unasked(OwnStop {
            source: StopSource::Budget,
            receipt: Receipt::new(StopCause::OverBudget(Box::new(budget))),
            covers_actor,
            covers_task,
            covers_waiting: false,
        });
    }

    /// The spent budget that keeps this actor from working here the longest, if any does.
    pub(super) fn spent_budget(&self, actor: &Actor) -> Option<BudgetStanding> {
        let budgets = self.shared_budgets(actor.responsible());
        budgets.into_iter().filter(BudgetStanding::is_spent).max_by_key(BudgetStanding::renews)
    }

    /// The budgets that this person's work shares with other turns.
    fn shared_budgets(&self, person: Option<&UserId>) -> Vec<BudgetStanding> {
        if self.policy.spending.budgets.is_empty() {
            return Vec::new();
        }
        let charges = self.effects.records.iter().filter_map(|record| match record {
            HistoryRecord::Charged { charge, .. } => Some(charge),
            _ => None,
        });
        let (policy, unbooked) = (self.policy, Vec::from_iter(charges));
        policy.accounts.standings(policy.spending, policy.channel_id, person, &unbooked, self.now)
    }

    /// The budgets of the turn whose oldest request this is.
    fn turn_budgets(&self, request: RequestId) -> Vec<BudgetStanding> {
        let standing = |budget: &Budget| BudgetStanding {
            term: BudgetTerm::Turn(budget.name.clone()),
            token_limit: budget.tokens,
            cost_limit: budget.cost,
            used: self.saved.meter.turn_total(request),
            is_lifted: false,
        };
        self.policy.spending.budgets.iter().filter(|budget| budget.scope == BudgetScope::Turn).map(standing).collect()
    }

    /// Runs `!usage`.
    pub(super) fn post_usage(&mut self, user: &UserId) {
        let today = self.policy.spending.zone.day_of(self.now.into());
        let totals = |holder| self.policy.accounts.totals(&holder, today);
        self.post(Notice::Usage(Box::new(UsageSummary {
            person: user.clone(),
            of_thread: self.saved.meter.thread_total(),
            of_person: totals(BudgetHolder::Person(user.clone())),
            of_channel: totals(BudgetHolder::Channel(self.policy.channel_id.clone())),
            budgets: self.shared_budgets(Some(user)),
        })));
    }

    fn model_of_run(&self) -> Option<String> {
        self.live.usage.model.as_deref().or(self.model_in_use()).map(str::to_owned)
    }

    /// What the open run has used. A figure that would be too low is left out.
    pub(super) fn usage_of_run(&self) -> Usage {
        let Amount { tokens, cost, unpriced } = self.live.usage.amount;
        let tokens = if self.live.usage.is_incomplete { 0 } else { tokens.total() };
        let cost = if unpriced > 0 { 0 } else { cost.max(0).unsigned_abs() };
        Usage { model: self.model_of_run(), tokens: (tokens > 0).then_some(tokens), cost: (cost > 0).then_some(cost) }
    }
}

/// Whether a budget is nearly spent. One that is spent has a Stop or a refusal to tell of it.
fn calls_for_warning(budget: &BudgetStanding) -> bool {
    !budget.is_lifted && (WARNING_PERCENT..100).contains(&budget.percent_used())
}

fn is_helper(tracked: &TrackedTask) -> bool {
    tracked.task.kind == TaskKind::Helper
}

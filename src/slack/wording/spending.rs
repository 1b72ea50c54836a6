//! What people read about spending and budgets.

use super::thread::Post;
use super::{Wording, count, local_time, thousands};
use crate::config::Period;
use crate::conversation::notice::UsageSummary;
use crate::conversation::spending::{Amount, BudgetHolder, BudgetStanding, BudgetTerm, PeriodTotals};
use crate::slack::render::Piece::{self, Line, Note};

/// How many budgets one message lists.
const MAX_BUDGETS: usize = 10;

impl Wording {
    /// What a budget is called at the start of a sentence. `person` is what to call its holder, if that is one.
    pub(super) fn budget(&self, budget: &BudgetStanding, person: &str) -> String {
        let name = self.code(budget.name());
        let BudgetTerm::Period { key, .. } = &budget.term else { return format!("This turn's budget {name}") };
        let period = match key.period {
            Period::Day => "daily",
            Period::Month => "monthly",
        };
        match &key.holder {
            BudgetHolder::Person(_) => format!("{person}'s {period} budget {name}"),
            BudgetHolder::Channel(channel) if channel.is_direct() => {
                format!("The {period} budget {name} of a direct message")
            }
            BudgetHolder::Channel(channel) => format!("The {period} budget {name} of <#{channel}>"),
            BudgetHolder::All => format!("The shared {period} budget {name}"),
        }
    }

    /// A line for each budget, with how much of it is used. The most used come first.
    pub(super) fn budget_lines(&self, budgets: &[BudgetStanding], person: &str) -> Vec<Piece> {
        let mut budgets = Vec::from_iter(budgets);
        budgets.sort_by_key(|budget| std::cmp::Reverse(budget.percent_used()));
        let mut lines = Vec::from_iter(budgets.iter().take(MAX_BUDGETS).map(|it| Line(self.budget_line(it, person))));
        if budgets.len() > MAX_BUDGETS {
            lines.push(Note(format!("And {} more, of which less is used.", budgets.len() - MAX_BUDGETS)));
        }
        lines
    }

    pub(super) fn budget_line(&self, budget: &BudgetStanding, person: &str) -> String {
        let lifted = if budget.is_lifted { " An admin has lifted it until then." } else { "" };
        format!("{}: {} used.{}{lifted}", self.budget(budget, person), used(budget), renewal(budget))
    }
}

impl Post<'_> {
    pub(super) fn usage(&self, usage: &UsageSummary) -> Vec<Piece> {
        let lines = [
            format!("*This thread:* {}", amount(usage.of_thread)),
            format!("*{}:* {}", self.name, totals(usage.of_person)),
            format!("*This channel:* {}", totals(usage.of_channel)),
        ];
        [vec![Line(lines.join("\n"))], self.wording.budget_lines(&usage.budgets, &self.name)].concat()
    }

    pub(super) fn budget_warning(&self, budget: &BudgetStanding) -> String {
        format!(
            "⚠️ {} is {}% used: {}. Work stops when it is spent.{}",
            self.wording.budget(budget, &self.name),
            budget.percent_used(),
            used(budget),
            renewal(budget)
        )
    }

    /// The sentences that say which budget is spent, and how work can go on.
    pub(super) fn budget_spent(&self, budget: &BudgetStanding) -> String {
        let way_on = match budget.term {
            BudgetTerm::Period { .. } => format!("{} An admin can lift it until then.", renewal(budget)),
            BudgetTerm::Turn(_) => " The next turn has a new one.".to_owned(),
        };
        format!("{} is spent: {}.{way_on}", self.wording.budget(budget, &self.name), used(budget))
    }
}

/// Such as "1,700,000 of 2,000,000 tokens and $3.10 of $20.00".
fn used(budget: &BudgetStanding) -> String {
    let tokens = budget
        .token_limit
        .map(|limit| format!("{} of {}", thousands(budget.used.tokens.total()), count(limit, "token")));
    let cost = budget
        .cost_limit
        .map(|limit| format!("{} of {}", dollars(budget.used.known_cost().unwrap_or(0)), dollars(limit)));
    Vec::from_iter(tokens.into_iter().chain(cost)).join(" and ")
}

fn renewal(budget: &BudgetStanding) -> String {
    budget.renews().map(|renews| format!(" It renews on {}.", local_time(renews))).unwrap_or_default()
}

pub(super) fn totals(totals: PeriodTotals) -> String {
    format!("{} today, {} this month", amount(totals.today), amount(totals.this_month))
}

/// Tokens, with their cost as far as that is known.
fn amount(amount: Amount) -> String {
    let tokens = count(amount.tokens.total(), "token");
    match amount.known_cost() {
        None | Some(0) => tokens,
        Some(cost) if amount.unpriced > 0 => format!("{tokens} ({} for those that have a price)", dollars(cost)),
        Some(cost) => format!("{tokens} ({})", dollars(cost)),
    }
}

/// Millionths of a dollar, to the cent.
pub fn dollars(millionths: u64) -> String {
    match millionths {
        1..10_000 => "under $0.01".to_owned(),
        _ => format!("${:.2}", millionths as f64 / 1e6),
    }
}

//! What has been spent, and whether a budget allows more. Money is in millionths of a US dollar.
//!
//! A thread turns each report of its agent into [`Charge`]s. The store adds those to its totals, and [`Accounts`] to the
//! sums that all threads check their budgets against.

mod accounts;

use serde::{Deserialize, Serialize};

pub use self::accounts::Accounts;
use super::agent::Tokens;
use super::{ChannelId, RuleName, Time, UserId};
use crate::calendar::Day;
use crate::config::{Period, Price};

/// The share of a budget, in percent, at which it is warned of.
pub const WARNING_PERCENT: u64 = 80;

/// Tokens and their cost. `cost` and `unpriced` are negative in a charge that takes back an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    #[serde(rename = "tokens")]
    pub tokens: Tokens,
    #[serde(rename = "cost")]
    pub cost: i64,
    /// How many of the tokens have no cost that is known.
    #[serde(rename = "unpriced")]
    pub unpriced: i64,
}

/// Whose spending something is, and what it went to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    #[serde(rename = "day")]
    pub day: Day,
    /// Who asked for the work, or who owns its rule.
    #[serde(rename = "person")]
    pub person: Option<UserId>,
    #[serde(rename = "rule")]
    pub rule: Option<RuleName>,
    #[serde(rename = "agent")]
    pub agent: String,
    #[serde(rename = "model")]
    pub model: Option<String>,
}

/// One addition to an account of the thread's channel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    #[serde(rename = "account")]
    pub account: Account,
    #[serde(rename = "amount")]
    pub amount: Amount,
    /// Whether its cost is only an estimate, or takes one back. The agent's own figure is to replace that.
    #[serde(rename = "is_estimate")]
    pub is_estimate: bool,
}

/// Whose budget something is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BudgetHolder {
    #[serde(rename = "person")]
    Person(UserId),
    #[serde(rename = "channel")]
    Channel(ChannelId),
    #[serde(rename = "all")]
    All,
}

/// Names one holder's budget in one period.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BudgetKey {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "holder")]
    pub holder: BudgetHolder,
    #[serde(rename = "period")]
    pub period: Period,
    #[serde(rename = "first_day")]
    pub first_day: Day,
}

/// What has been done about a budget. It holds until the budget renews.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BudgetMark {
    #[serde(rename = "warned")]
    Warned,
    #[serde(rename = "lifted")]
    Lifted,
}

/// How much of a budget is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetStanding {
    #[serde(rename = "term")]
    pub term: BudgetTerm,
    #[serde(rename = "token_limit")]
    pub token_limit: Option<u64>,
    #[serde(rename = "cost_limit")]
    pub cost_limit: Option<u64>,
    #[serde(rename = "used")]
    pub used: Amount,
    #[serde(rename = "is_lifted")]
    pub is_lifted: bool,
}

/// Which budget a standing is about, and how long that lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BudgetTerm {
    #[serde(rename = "period")]
    Period {
        #[serde(rename = "key")]
        key: BudgetKey,
        #[serde(rename = "renews")]
        renews: Time,
    },
    /// The budget of this name that one turn has to itself.
    #[serde(rename = "turn")]
    Turn(String),
}

/// What one holder has spent in the present periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeriodTotals {
    #[serde(rename = "today")]
    pub today: Amount,
    #[serde(rename = "this_month")]
    pub this_month: Amount,
}

impl Amount {
    /// What the tokens come to at the config's price, if it has one.
    pub fn priced(tokens: Tokens, price: Option<&Price>) -> Self {
        let Some(price) = price else { return Self { tokens, cost: 0, unpriced: signed(tokens.total()) } };
        let kinds = [(tokens.input, price.input), (tokens.output, price.output), (tokens.cached, price.cached)];
        let millionths: u128 = kinds.iter().map(|&(count, price)| u128::from(count) * u128::from(price)).sum();
        Self::costing(tokens, ((millionths + 500_000) / 1_000_000).try_into().unwrap_or(u64::MAX))
    }

    pub fn costing(tokens: Tokens, cost: u64) -> Self {
        Self { tokens, cost: signed(cost.min(super::agent::MAX_REPORTED)), unpriced: 0 }
    }

    pub fn add(&mut self, other: Self) {
        self.tokens = self.tokens.plus(other.tokens);
        self.cost = self.cost.saturating_add(other.cost);
        self.unpriced = self.unpriced.saturating_add(other.unpriced);
    }

    /// The amount that takes back this one's cost, and leaves its tokens.
    pub fn reversal(self) -> Self {
        Self { tokens: Tokens::default(), cost: -self.cost, unpriced: -self.unpriced }
    }

    /// The cost, unless nothing is known of it. It leaves out the unpriced tokens.
    pub fn known_cost(self) -> Option<u64> {
        if self.cost <= 0 && self.unpriced > 0 { None } else { Some(self.cost.max(0).unsigned_abs()) }
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl BudgetStanding {
    pub fn name(&self) -> &str {
        match &self.term {
            BudgetTerm::Period { key, .. } => &key.name,
            BudgetTerm::Turn(name) => name,
        }
    }

    /// How much is used, in whole percent of the limit that is nearer.
    pub fn percent_used(&self) -> u64 {
        let percent = |used: u64, limit: Option<u64>| limit.map_or(0, |limit| used.saturating_mul(100) / limit.max(1));
        let of_cost = percent(self.used.known_cost().unwrap_or(0), self.cost_limit);
        percent(self.used.tokens.total(), self.token_limit).max(of_cost)
    }

    /// Whether the budget allows no more work.
    pub fn is_spent(&self) -> bool {
        !self.is_lifted && self.percent_used() >= 100
    }

    /// Its holder, if that is a person.
    pub fn person(&self) -> Option<&UserId> {
        match &self.term {
            BudgetTerm::Period { key: BudgetKey { holder: BudgetHolder::Person(user), .. }, .. } => Some(user),
            _ => None,
        }
    }

    pub fn renews(&self) -> Option<Time> {
        if let BudgetTerm::Period { renews, .. } = self.term { Some(renews) } else { None }
    }
}

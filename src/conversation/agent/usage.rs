//! What an agent tells of the tokens and the money that it uses.

use serde::{Deserialize, Serialize};

/// The most of a count or a cost that one report can have. No sum of such reports overflows.
pub const MAX_REPORTED: u64 = 1_000_000_000_000;

/// What the agent or one of its helpers has used since the last such report.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct UsageReport {
    /// The last model that is named before a run's end is that run's.
    pub model: Option<String>,
    pub tokens: Tokens,
    pub cost: ReportedCost,
    /// Whether the run has used more tokens than the agent tells of.
    pub is_incomplete: bool,
}

/// A number of tokens of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// What the model has read, other than from its cache.
    #[serde(rename = "input")]
    pub input: u64,
    #[serde(rename = "output")]
    pub output: u64,
    /// What the model has read from its cache.
    #[serde(rename = "cached")]
    pub cached: u64,
}

/// What an agent says of the cost, in millionths of a US dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportedCost {
    #[default]
    Unknown,
    /// A later report is to have it.
    Pending,
    /// The cost of these tokens, and of those whose cost was pending.
    Amount(u64),
    /// What the whole session has cost by now, these tokens included.
    SessionTotal(u64),
}

/// How well a harness can count what its agent uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metering {
    pub tokens: TokenCounting,
    pub reports_cost: bool,
}

/// When a harness learns of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TokenCounting {
    #[default]
    Never,
    /// That depends on a program which the harness does not know.
    Unknown,
    /// Some tokens are never reported.
    Incomplete,
    AfterEachRun,
    AfterEachRequest,
}

#[cfg(test)]
impl UsageReport {
    /// A report of this many tokens of input.
    pub fn of_input(input: u64) -> Self {
        Self { tokens: Tokens { input, ..Tokens::default() }, ..Self::default() }
    }
}

impl Tokens {
    /// The tokens of an agent that gives a total. Whatever is neither output nor cached is input.
    pub fn from_total(total: u64, output: u64, cached: u64) -> Self {
        Self { input: total.saturating_sub(output).saturating_sub(cached), output, cached }
    }

    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output).saturating_add(self.cached)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    /// What is left of each kind, if anything, once `other` is taken away.
    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    /// These tokens, with at most [`MAX_REPORTED`] of each kind.
    pub fn capped(self) -> Self {
        self.combine(Self { input: MAX_REPORTED, output: MAX_REPORTED, cached: MAX_REPORTED }, u64::min)
    }

    fn combine(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self {
            input: how(self.input, other.input),
            output: how(self.output, other.output),
            cached: how(self.cached, other.cached),
        }
    }
}

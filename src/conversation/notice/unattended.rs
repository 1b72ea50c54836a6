//! What a thread is told of spending, of triggers and of schedules.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::conversation::schedule::when::Timing;
use crate::conversation::schedule::{FinishedOccurrence, PauseCause, ScheduleSpec};
use crate::conversation::spending::{Amount, BudgetStanding, PeriodTotals};
use crate::conversation::{PostId, Rule, Time, Ts, UserId};

/// What `!usage` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageSummary {
    #[serde(rename = "person")]
    pub person: UserId,
    #[serde(rename = "of_thread")]
    pub of_thread: Amount,
    #[serde(rename = "of_person")]
    pub of_person: PeriodTotals,
    #[serde(rename = "of_channel")]
    pub of_channel: PeriodTotals,
    #[serde(rename = "budgets")]
    pub budgets: Vec<BudgetStanding>,
}

/// A schedule or a one-off that someone has proposed in a thread, and what has become of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// The post of its card.
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "prompt")]
    pub prompt: String,
    #[serde(rename = "timing")]
    pub timing: Timing,
    /// The rule in whose turn the agent has proposed it. Anyone may have put those words in the agent's mouth, so a
    /// one-off keeps that rule's permissions.
    #[serde(rename = "rule")]
    pub rule: Option<Arc<Rule>>,
    #[serde(rename = "status")]
    pub status: ProposalStatus,
}

/// Where a proposal stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProposalStatus {
    /// Nobody has confirmed it yet.
    #[serde(rename = "open")]
    Open,
    /// This person has made it a schedule of the channel's.
    #[serde(rename = "scheduled")]
    Scheduled(UserId),
    /// This person has confirmed the one-off, which counts as asked for at that moment.
    #[serde(rename = "waiting")]
    Waiting {
        #[serde(rename = "by")]
        by: UserId,
        #[serde(rename = "since")]
        since: Ts,
    },
    /// The one-off has been made a request.
    #[serde(rename = "started")]
    Started,
    #[serde(rename = "nothing_to_say")]
    NothingToSay,
    #[serde(rename = "cancelled")]
    Cancelled(UserId),
    #[serde(rename = "stopped")]
    Stopped,
}

/// What `!schedules` shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScheduleList {
    #[serde(rename = "rows")]
    pub rows: Vec<ScheduleRow>,
    /// How many more there are.
    #[serde(rename = "more")]
    pub more: usize,
    /// The words that the rows were chosen by.
    #[serde(rename = "filter")]
    pub filter: String,
}

/// One schedule of a [`ScheduleList`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScheduleRow {
    #[serde(rename = "spec")]
    pub spec: ScheduleSpec,
    #[serde(rename = "next_due")]
    pub next_due: Option<Time>,
    #[serde(rename = "pause")]
    pub pause: Option<PauseCause>,
    #[serde(rename = "last_run")]
    pub last_run: Option<FinishedOccurrence>,
}

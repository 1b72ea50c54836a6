//! What a thread is told of a Stop.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::StoppedHandover;
use crate::conversation::agent::{PauseOutcome, RemainingTasks, StopReport, Task};
use crate::conversation::spending::BudgetStanding;
use crate::conversation::{AccessLoss, Actor};

/// What a Stop came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(rename = "cause")]
    pub cause: StopCause,
    /// How long the turn had run, if there was one.
    #[serde(rename = "after")]
    pub after: Option<Duration>,
    /// Whether the turn reached its answer before the Stop reached the agent.
    #[serde(rename = "finished_first")]
    pub finished_first: bool,
    /// The task, if the Stop was aimed at one row of the task list.
    #[serde(rename = "task")]
    pub task: Option<Task>,
    /// How many requests were withdrawn.
    #[serde(rename = "withdrawn")]
    pub withdrawn: usize,
    #[serde(rename = "report")]
    pub report: StopReport,
    /// How pausing the goal went.
    #[serde(rename = "pause")]
    pub pause: Option<PauseOutcome>,
    /// Whether the agent failed to confirm the Stop.
    #[serde(rename = "unconfirmed")]
    pub unconfirmed: bool,
    #[serde(rename = "remedy")]
    pub remedy: Option<StopRemedy>,
    /// The handover that the Stop has ended.
    #[serde(rename = "handover", default)]
    pub handover: Option<StoppedHandover>,
    /// The pull request that is no longer followed.
    #[serde(rename = "unfollowed", default)]
    pub unfollowed: Option<u64>,
    /// How many one-offs were cancelled.
    #[serde(rename = "one_offs", default)]
    pub one_offs: usize,
}

impl Receipt {
    /// The receipt of a Stop that has done nothing yet.
    pub fn new(cause: StopCause) -> Self {
        Self {
            cause,
            after: None,
            finished_first: false,
            task: None,
            withdrawn: 0,
            report: StopReport::default(),
            pause: None,
            unconfirmed: false,
            remedy: None,
            handover: None,
            unfollowed: None,
            one_offs: 0,
        }
    }

    /// Whether the thread is told of the Stop. A thread whose first message was deleted is not.
    pub fn is_announced(&self) -> bool {
        self.cause != StopCause::ThreadDeleted
    }

    /// Whether there is anything to tell besides what became of the turn.
    pub fn has_more(&self) -> bool {
        self.withdrawn + self.one_offs > 0
            || self.report.commands + self.report.helpers > 0
            || self.report.remains != RemainingTasks::Nothing
            || self.unconfirmed
            || self.handover.is_some()
            || self.unfollowed.is_some()
            || !matches!(self.pause, None | Some(PauseOutcome::NoActiveGoal | PauseOutcome::Unsupported))
    }
}

/// Why work was stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopCause {
    #[serde(rename = "ordered_by")]
    OrderedBy(Actor),
    #[serde(rename = "access_lost")]
    AccessLost(AccessLoss),
    /// The thread's first message was deleted.
    #[serde(rename = "thread_deleted")]
    ThreadDeleted,
    #[serde(rename = "over_budget")]
    OverBudget(Box<BudgetStanding>),
}

/// What was done when asking the agent to stop was not enough.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopRemedy {
    /// The agent's process was ended.
    #[serde(rename = "agent_ended")]
    AgentEnded,
    /// Why it is not certain that the agent's process has ended.
    #[serde(rename = "agent_unreachable")]
    AgentUnreachable(String),
    /// The agent's host is out of reach, for this cause if one is known. The bot goes on trying.
    #[serde(rename = "still_trying")]
    StillTrying(Option<String>),
    /// The bot went down, which ended the agent.
    #[serde(rename = "restart")]
    Restart,
}

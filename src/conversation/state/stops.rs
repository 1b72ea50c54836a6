//! The Stops that are saved and not carried out yet.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{PauseOutcome, RemainingTasks, StopReport};
use crate::conversation::notice::{Receipt, StopRemedy};
use crate::conversation::{Actor, PostId, RunId, StopId, TaskId, Time, Ts};

/// The moment up to which requests stay stopped, whenever they are delivered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutOff {
    #[serde(rename = "ts")]
    pub ts: Ts,
    #[serde(rename = "by")]
    pub by: Actor,
}

/// The pending Stops. The first is under way, and the others wait for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PendingStops(VecDeque<PendingStop>);

/// A saved Stop that has not been carried out yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingStop {
    #[serde(rename = "id")]
    pub id: StopId,
    #[serde(rename = "resolved")]
    pub resolved: ResolvedStop,
    /// The post that says "Stopping…".
    #[serde(rename = "post")]
    pub post: Option<PostId>,
    #[serde(rename = "stage")]
    stage: StopStage,
    /// What has become known so far.
    #[serde(rename = "receipt")]
    receipt: Receipt,
    /// Whether a request has been closed as stopped, so that the turn has not simply finished first.
    #[serde(rename = "has_stopped_request", default)]
    has_stopped_request: bool,
}

/// The work that a Stop's target turned out to mean.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResolvedStop {
    /// The turn, with the run that was open, and every task but those in `spare`.
    #[serde(rename = "turn")]
    Turn {
        #[serde(rename = "run")]
        run: Option<RunId>,
        #[serde(rename = "spare")]
        spare: Vec<TaskId>,
    },
    /// No turn was running, so whatever is left in the background ends, but for the tasks in `spare`.
    #[serde(rename = "background")]
    Background {
        #[serde(rename = "spare")]
        spare: Vec<TaskId>,
    },
    /// Other work goes on, so these tasks end by their ids and the agent is never killed.
    #[serde(rename = "tasks")]
    Tasks(Vec<TaskId>),
}

/// How far a Stop has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopStage {
    #[serde(rename = "waiting")]
    Waiting,
    /// The agent was told to stop at this time.
    #[serde(rename = "ordered")]
    Ordered(Time),
    /// The agent's process is being ended.
    #[serde(rename = "ending_agent")]
    EndingAgent,
}

impl ResolvedStop {
    pub fn ends_turn(&self) -> bool {
        matches!(self, Self::Turn { .. })
    }

    /// Whether the Stop ends whatever run is open, and keeps a new one from starting.
    pub fn ends_run(&self) -> bool {
        !matches!(self, Self::Tasks(_))
    }

    pub fn covers_task(&self, task: &TaskId) -> bool {
        match self {
            Self::Turn { spare, .. } | Self::Background { spare } => !spare.contains(task),
            Self::Tasks(tasks) => tasks.contains(task),
        }
    }
}

impl PendingStop {
    pub fn new(id: StopId, resolved: ResolvedStop, post: Option<PostId>, receipt: Receipt) -> Self {
        Self { id, resolved, post, stage: StopStage::Waiting, receipt, has_stopped_request: false }
    }

    pub fn stage(&self) -> StopStage {
        self.stage
    }

    pub fn into_receipt(mut self) -> Receipt {
        self.receipt.finished_first &= !self.has_stopped_request;
        self.receipt
    }

    pub fn note_ordered(&mut self, now: Time) {
        self.stage = StopStage::Ordered(now);
    }

    /// Notes that the agent did not confirm the Stop in time.
    pub fn note_unconfirmed(&mut self) {
        self.receipt.unconfirmed = true;
    }

    pub fn note_goal_pause(&mut self, outcome: PauseOutcome) {
        self.receipt.pause = Some(outcome);
    }

    /// Notes that the Stop has not reached the agent's host, and that the bot goes on trying.
    pub fn note_still_trying(&mut self, cause: Option<String>) {
        self.receipt.unconfirmed = true;
        self.receipt.remedy = Some(StopRemedy::StillTrying(cause));
    }

    pub fn note_report(&mut self, report: StopReport) {
        self.receipt.report = report;
    }

    /// Whether the agent's report leaves work running that only the end of its process can stop.
    pub fn must_end_agent(&self) -> bool {
        match &self.resolved {
            ResolvedStop::Turn { spare, .. } | ResolvedStop::Background { spare } => {
                self.goal_may_go_on() || (self.tasks_may_go_on() && spare.is_empty())
            }
            ResolvedStop::Tasks(_) => false,
        }
    }

    pub fn note_ending_agent(&mut self, goal_is_active: bool) {
        self.stage = StopStage::EndingAgent;
        if goal_is_active {
            self.receipt.pause.get_or_insert(PauseOutcome::Unknown);
        }
    }

    /// Notes that the agent's process is gone. An error says why some of what it started may be left.
    pub fn note_agent_gone(&mut self, cleanup: Result<(), String>) {
        self.receipt.unconfirmed |= self.stage != StopStage::EndingAgent || cleanup.is_err();
        let asking_was_enough = !self.receipt.unconfirmed && !self.tasks_may_go_on() && !self.goal_may_go_on();
        self.receipt.remedy = match cleanup {
            _ if asking_was_enough => None,
            Ok(()) => Some(StopRemedy::AgentEnded),
            Err(cause) => Some(StopRemedy::AgentUnreachable(cause)),
        };
    }

    /// Notes that the agent has ended while the bot was down. An error says why that is not certain.
    pub fn note_restart(&mut self, cleanup: Result<(), String>) {
        self.receipt.unconfirmed |= cleanup.is_err();
        self.receipt.remedy = Some(cleanup.map_or_else(StopRemedy::AgentUnreachable, |()| StopRemedy::Restart));
    }

    fn goal_may_go_on(&self) -> bool {
        matches!(self.receipt.pause, Some(PauseOutcome::Failed(_) | PauseOutcome::Unknown))
    }

    fn tasks_may_go_on(&self) -> bool {
        self.receipt.report.remains != RemainingTasks::Nothing
    }
}

impl PendingStops {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of the Stops ends the run.
    pub fn end_run(&self) -> bool {
        self.0.iter().any(|stop| stop.resolved.ends_run())
    }

    /// Whether one of the Stops ends this task.
    pub fn cover_task(&self, task: &TaskId) -> bool {
        self.0.iter().any(|stop| stop.resolved.covers_task(task))
    }

    pub fn add(&mut self, stop: PendingStop) {
        self.0.push_back(stop);
    }

    /// The Stop that is under way.
    pub fn current(&self) -> Option<&PendingStop> {
        self.0.front()
    }

    pub fn current_mut(&mut self) -> Option<&mut PendingStop> {
        self.0.front_mut()
    }

    pub fn take_current(&mut self) -> Option<PendingStop> {
        self.0.pop_front()
    }

    /// Credits requests that were withdrawn after their Stop was saved to the first Stop that ends the run.
    pub fn note_withdrawn(&mut self, requests: usize) {
        if let Some(stop) = self.0.iter_mut().find(|stop| stop.resolved.ends_run()) {
            stop.receipt.withdrawn += requests;
        }
    }

    /// Notes that a run has answered during a Stop, and says whether to post that answer. That is so if the run has
    /// served requests, or if this is the first answer of the stopped run.
    pub fn note_answered(&mut self, run: &RunId, has_requests: bool) -> bool {
        let Some(stop) = self.0.iter_mut().find(|stop| stop.resolved.ends_turn()) else { return false };
        let is_another_run = matches!(&stop.resolved, ResolvedStop::Turn { run: Some(stopped), .. } if stopped != run);
        if !has_requests && (is_another_run || stop.receipt.finished_first) {
            return false;
        }
        stop.receipt.finished_first = true;
        true
    }

    /// Notes that the receipt of the turn's Stop is the outcome of some request.
    pub fn note_request_stopped(&mut self) {
        if let Some(stop) = self.0.iter_mut().find(|stop| stop.resolved.ends_turn()) {
            stop.has_stopped_request = true;
        }
    }
}

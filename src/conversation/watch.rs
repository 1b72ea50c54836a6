//! Tells when to end a turn whose agent hangs, only retries, or went idle without saying so.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Time;
use super::agent::RunEnd;
use super::notice::AgentStage;

/// How long an agent may take to start, or to start on a prompt.
pub const GRACE: Duration = Duration::from_secs(60);

/// One thing that is seen of the agent.
#[derive(Clone, Debug)]
pub enum Observation {
    /// The bot is making something ready, under a time limit of its own. This is the step to show meanwhile.
    Preparing(Option<String>),
    /// This keeps the agent's place from starting. That wait has a time limit of its own too.
    Blocked(String),
    /// The agent should get past this stage.
    Awaiting(AgentStage),
    Busy,
    Progress,
    Step(String),
    Retrying(String),
    /// The agent looks idle, and this is how the run ended if it stays so.
    Idle(RunEnd),
    /// Whether the agent waits for a person.
    WaitsForPerson(bool),
    /// Whether the agent has been sent a prompt that it has not taken.
    PromptInTransit(bool),
}

/// What a turn has come to, if nothing more is seen of the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchVerdict {
    Over(RunEnd),
    /// The agent never got past this stage.
    Hung(AgentStage),
}

/// What the observations of a turn add up to. Silence alone never ends a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnWatch {
    #[serde(rename = "state")]
    state: WatchState,
    /// When something last changed. Every wait is measured from then.
    #[serde(skip)]
    last_change: Time,
    #[serde(rename = "waits_for_person")]
    waits_for_person: bool,
    #[serde(rename = "prompt_in_transit")]
    prompt_in_transit: bool,
    #[serde(skip)]
    step: Option<String>,
    #[serde(rename = "retry")]
    retry: Option<ModelRetry>,
}

/// A stretch in which the agent has done nothing but try its model again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelRetry {
    #[serde(rename = "since")]
    pub since: Time,
    /// The cause of the latest attempt.
    #[serde(rename = "cause")]
    pub cause: String,
}

/// What the agent was last seen to be doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum WatchState {
    #[default]
    #[serde(rename = "preparing")]
    Preparing,
    #[serde(rename = "blocked")]
    Blocked(String),
    #[serde(rename = "awaiting")]
    Awaiting(AgentStage),
    #[serde(rename = "busy")]
    Busy,
    #[serde(rename = "idle")]
    Idle(RunEnd),
}

impl TurnWatch {
    /// Forgets the run so far, and expects nothing of the agent until more is observed.
    pub fn reset(&mut self, now: Time) {
        self.observe(Observation::Preparing(None), now);
    }

    /// The watch as it is saved: without what each token changes, so that a token costs no commit.
    pub fn to_save(&self) -> Self {
        Self { last_change: Time::default(), step: None, ..self.clone() }
    }

    /// Takes up a saved watch, at the step that the placeholder shows.
    pub fn restore(&mut self, step: Option<String>, now: Time) {
        self.step = step;
        self.last_change = now;
    }

    pub fn observe(&mut self, observation: Observation, now: Time) {
        let restarts_wait = self.restarts_wait(&observation);
        match observation {
            Observation::Preparing(step) => {
                *self = Self { step, waits_for_person: self.waits_for_person, ..Self::default() };
            }
            Observation::Blocked(obstacle) => self.state = WatchState::Blocked(obstacle),
            Observation::Awaiting(_) if self.is_in_run() => return,
            Observation::Awaiting(stage) => self.state = WatchState::Awaiting(stage),
            Observation::Busy => self.state = WatchState::Busy,
            // Before a run begins, the signs of an earlier one must not stretch the grace.
            Observation::Progress | Observation::Step(_) | Observation::Idle(_) if !self.is_in_run() => return,
            Observation::Progress => self.retry = None,
            Observation::Step(step) => {
                self.step = Some(step);
                self.retry = None;
            }
            Observation::Retrying(cause) => {
                let since = self.retry.as_ref().map_or(now, |retry| retry.since);
                self.retry = Some(ModelRetry { since, cause });
            }
            Observation::Idle(end) => self.state = WatchState::Idle(end),
            Observation::WaitsForPerson(waits) => self.waits_for_person = waits,
            Observation::PromptInTransit(in_transit) => self.prompt_in_transit = in_transit,
        }
        if restarts_wait {
            self.last_change = now;
        }
    }

    /// Whether an observation is news. One that only repeats the state does not restart the wait for a verdict.
    fn restarts_wait(&self, observation: &Observation) -> bool {
        match observation {
            Observation::Busy => self.state != WatchState::Busy,
            Observation::Idle(_) => !matches!(self.state, WatchState::Idle(_)),
            Observation::WaitsForPerson(waits) => *waits != self.waits_for_person,
            Observation::PromptInTransit(in_transit) => *in_transit != self.prompt_in_transit,
            _ => true,
        }
    }

    fn is_in_run(&self) -> bool {
        matches!(self.state, WatchState::Busy | WatchState::Idle(_))
    }

    /// The verdict and the time at which it holds, if nothing more is observed. Idleness must last for `settle`.
    pub fn verdict(&self, settle: Duration) -> Option<(Time, WatchVerdict)> {
        match &self.state {
            _ if self.waits_for_person => None,
            WatchState::Preparing | WatchState::Blocked(_) | WatchState::Busy => None,
            WatchState::Awaiting(stage) => Some((self.last_change + GRACE, WatchVerdict::Hung(stage.clone()))),
            WatchState::Idle(end) => {
                let wait = if self.prompt_in_transit { GRACE } else { settle };
                Some((self.last_change + wait, WatchVerdict::Over(end.clone())))
            }
        }
    }

    /// When the wait for the verdict began.
    pub fn waits_since(&self) -> Time {
        self.last_change
    }

    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// What keeps the agent's place from starting, if anything.
    pub fn obstacle(&self) -> Option<&str> {
        if let WatchState::Blocked(obstacle) = &self.state { Some(obstacle) } else { None }
    }

    pub fn retry(&self) -> Option<&ModelRetry> {
        self.retry.as_ref()
    }

    /// When the agent was last heard, if it is busy.
    pub fn last_heard_busy(&self) -> Option<Time> {
        if self.state == WatchState::Busy { Some(self.last_change) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::Observation::*;
    use super::*;

    const SETTLE: Duration = Duration::from_secs(2);

    fn verdict_after(observations: impl IntoIterator<Item = (i64, Observation)>) -> Option<(i64, WatchVerdict)> {
        let mut watch = TurnWatch::default();
        for (seconds, observation) in observations {
            watch.observe(observation, Time(seconds * 1000));
        }
        watch.verdict(SETTLE).map(|(at, verdict)| (at.0 / 1000, verdict))
    }

    fn idle() -> Observation {
        Idle(RunEnd::Silent)
    }

    fn over_at(seconds: i64) -> Option<(i64, WatchVerdict)> {
        Some((seconds, WatchVerdict::Over(RunEnd::Silent)))
    }

    #[test]
    fn a_busy_turn_has_no_deadline() {
        assert_eq!(verdict_after([(0, Awaiting(AgentStage::Starting)), (1, Busy)]), None);
    }

    #[test]
    fn idleness_must_last() {
        assert_eq!(verdict_after([(0, Busy), (600, idle())]), over_at(602));
        assert_eq!(verdict_after([(0, Busy), (600, idle()), (601, Busy)]), None);
        assert_eq!(verdict_after([(0, Busy), (600, idle()), (601, Progress)]), over_at(603));
    }

    #[test]
    fn a_redraw_does_not_restart_the_wait() {
        assert_eq!(verdict_after([(0, Busy), (5, idle()), (6, idle()), (6, WaitsForPerson(false))]), over_at(7));
    }

    #[test]
    fn a_turn_that_waits_for_a_person_is_not_over() {
        assert_eq!(verdict_after([(0, Busy), (5, idle()), (6, WaitsForPerson(true))]), None);
        assert_eq!(
            verdict_after([(0, Busy), (5, idle()), (6, WaitsForPerson(true)), (900, WaitsForPerson(false))]),
            over_at(902)
        );
    }

    #[test]
    fn a_prompt_in_transit_holds_a_turn_open_for_the_grace() {
        assert_eq!(verdict_after([(0, Busy), (1, PromptInTransit(true)), (5, idle())]), over_at(65));
    }

    #[test]
    fn a_turn_never_seen_running_hangs_in_its_last_stage() {
        let seen = [
            (0, Awaiting(AgentStage::Starting)),
            (3, Awaiting(AgentStage::Reported("resuming".into()))),
            (4, idle()),
            (50, Progress),
        ];
        assert_eq!(verdict_after(seen), Some((63, WatchVerdict::Hung(AgentStage::Reported("resuming".into())))));
    }
}

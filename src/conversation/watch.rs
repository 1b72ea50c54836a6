//! `TurnWatch`: whether a turn is over, from what can be seen of the agent.

use std::time::Duration;

use super::Time;
use super::agent::RunEnd;

/// How long an agent may take to start, or to start on a message.
pub const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub enum Observation {
    /// The bot is making something ready, under a time limit of its own.
    Preparing(Option<String>),
    /// The agent should get past this stage.
    Awaiting(String),
    Busy,
    Progress,
    Step(String),
    Retrying(String),
    /// It looks idle, and this is how the run ended if it stays so.
    Idle(RunEnd),
    /// Whether it waits for a person.
    Parked(bool),
    /// Whether it has been sent input that it has not taken.
    Queued(bool),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchVerdict {
    Over(RunEnd),
    /// The stage that it never got past.
    Hung(String),
}

/// A fold over observations. Silence alone never ends a turn.
#[derive(Clone, Debug, Default)]
pub struct TurnWatch {
    state: WatchState,
    /// The last sign of life, from which every wait is measured.
    heard: Time,
    parked: bool,
    queued: bool,
    step: Option<String>,
    retry: Option<(Time, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum WatchState {
    #[default]
    Preparing,
    Awaiting(String),
    Busy,
    Idle(RunEnd),
}

impl TurnWatch {
    pub fn observe(&mut self, observation: Observation, now: Time) {
        let running = matches!(self.state, WatchState::Busy | WatchState::Idle(_));
        match observation {
            Observation::Preparing(step) => *self = Self { step, parked: self.parked, ..Self::default() },
            Observation::Awaiting(_) if running => return,
            Observation::Awaiting(stage) => self.state = WatchState::Awaiting(stage),
            Observation::Busy if self.state == WatchState::Busy => return,
            Observation::Busy => self.state = WatchState::Busy,
            // Before a run begins, the signs of an earlier one must not stretch the grace.
            Observation::Progress | Observation::Step(_) | Observation::Idle(_) if !running => return,
            Observation::Progress => self.retry = None,
            Observation::Step(step) => (self.step, self.retry) = (Some(step), None),
            Observation::Retrying(cause) => self.retry = Some((self.retry.take().map_or(now, |(at, _)| at), cause)),
            Observation::Idle(end) => {
                if let WatchState::Idle(_) = std::mem::replace(&mut self.state, WatchState::Idle(end)) {
                    return;
                }
            }
            Observation::Parked(parked) if parked != self.parked => self.parked = parked,
            Observation::Queued(queued) if queued != self.queued => self.queued = queued,
            Observation::Parked(_) | Observation::Queued(_) => return,
        }
        self.heard = now;
    }

    /// What holds at what time, if nothing more is observed until then.
    pub fn verdict(&self, settle: Duration) -> Option<(Time, WatchVerdict)> {
        match &self.state {
            _ if self.parked => None,
            WatchState::Preparing | WatchState::Busy => None,
            WatchState::Awaiting(stage) => Some((self.heard + GRACE, WatchVerdict::Hung(stage.clone()))),
            WatchState::Idle(end) => {
                Some((self.heard + if self.queued { GRACE } else { settle }, WatchVerdict::Over(end.clone())))
            }
        }
    }

    /// When the wait for the verdict began.
    pub fn waits_since(&self) -> Time {
        self.heard
    }

    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// Since when the agent has only been retrying, and why.
    pub fn retry(&self) -> Option<(Time, &str)> {
        self.retry.as_ref().map(|(since, cause)| (*since, cause.as_str()))
    }

    /// When a running agent was last heard.
    pub fn heard(&self) -> Option<Time> {
        (self.state == WatchState::Busy).then_some(self.heard)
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
        assert_eq!(verdict_after([(0, Awaiting("starting".into())), (1, Busy)]), None);
    }

    #[test]
    fn idleness_must_last() {
        assert_eq!(verdict_after([(0, Busy), (600, idle())]), over_at(602));
        assert_eq!(verdict_after([(0, Busy), (600, idle()), (601, Busy)]), None);
        assert_eq!(verdict_after([(0, Busy), (600, idle()), (601, Progress)]), over_at(603));
    }

    #[test]
    fn a_redraw_does_not_restart_the_wait() {
        assert_eq!(verdict_after([(0, Busy), (5, idle()), (6, idle()), (6, Parked(false))]), over_at(7));
    }

    #[test]
    fn a_parked_turn_is_not_over() {
        assert_eq!(verdict_after([(0, Busy), (5, idle()), (6, Parked(true))]), None);
        assert_eq!(verdict_after([(0, Busy), (5, idle()), (6, Parked(true)), (900, Parked(false))]), over_at(902));
    }

    #[test]
    fn queued_input_holds_a_turn_open_for_the_grace() {
        assert_eq!(verdict_after([(0, Busy), (1, Queued(true)), (5, idle())]), over_at(65));
    }

    #[test]
    fn a_turn_never_seen_running_hangs_in_its_last_stage() {
        let seen = [(0, Awaiting("starting".into())), (3, Awaiting("resuming".into())), (4, idle()), (50, Progress)];
        assert_eq!(verdict_after(seen), Some((63, WatchVerdict::Hung("resuming".into()))));
    }
}

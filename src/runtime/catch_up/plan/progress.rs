//! How far one thing that is read after each gap has come: a channel, the list of channels, or the week's threads.

use crate::conversation::{Time, Ts};
use crate::slack::rates::backoff;

/// A read that a gap has made necessary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Debt {
    /// The number of the earliest gap that it covers.
    pub gap: u64,
    pub since: Ts,
}

/// How one step of a pass has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The pass needs another step.
    More,
    /// The pass is over, or can never succeed.
    Done,
    /// The same step is to be tried again.
    Failed,
}

#[derive(Debug, Default)]
pub struct Progress {
    /// The pass that is under way. Another gap never restarts it.
    pass: Option<Pass>,
    /// What the next pass must cover.
    owed: Option<Debt>,
}

#[derive(Debug)]
struct Pass {
    debt: Debt,
    steps: usize,
    failures: u32,
    state: State,
}

#[derive(Clone, Copy, Debug)]
enum State {
    InFlight,
    Paused { until: Time },
}

/// The step that can be taken next.
#[derive(Clone, Copy, Debug)]
pub struct NextStep {
    pub debt: Debt,
    /// How many steps its pass has taken.
    pub steps: usize,
    pub not_before: Time,
}

impl Progress {
    pub fn owe(&mut self, debt: Debt) {
        let owed = self.owed.get_or_insert(debt);
        owed.since = owed.since.min(debt.since);
    }

    /// What has not been read yet, whether or not its pass has begun.
    pub fn debts(&self) -> impl Iterator<Item = Debt> {
        self.pass.as_ref().map(|pass| pass.debt).into_iter().chain(self.owed)
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.pass, Some(Pass { state: State::InFlight, .. }))
    }

    /// Whether a pass is owed, and none is under way.
    pub fn is_untouched(&self) -> bool {
        self.pass.is_none() && self.owed.is_some()
    }

    pub fn next_step(&self) -> Option<NextStep> {
        match self.pass {
            Some(Pass { state: State::InFlight, .. }) => None,
            Some(Pass { debt, steps, state: State::Paused { until }, .. }) => {
                Some(NextStep { debt, steps, not_before: until })
            }
            None => self.owed.map(|debt| NextStep { debt, steps: 0, not_before: Time::default() }),
        }
    }

    /// Begins the step that [`Self::next_step`] gave.
    pub fn begin(&mut self) {
        match &mut self.pass {
            Some(pass) => pass.state = State::InFlight,
            None => {
                self.pass = self.owed.take().map(|debt| Pass { debt, steps: 0, failures: 0, state: State::InFlight })
            }
        }
    }

    pub fn end(&mut self, outcome: Outcome, now: Time) {
        let Some(pass) = &mut self.pass else { return };
        match outcome {
            Outcome::More => {
                pass.steps += 1;
                pass.failures = 0;
                pass.state = State::Paused { until: now };
            }
            Outcome::Done => self.pass = None,
            Outcome::Failed => {
                pass.failures += 1;
                pass.state = State::Paused { until: now + backoff(pass.failures) };
            }
        }
    }
}

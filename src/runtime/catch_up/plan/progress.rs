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
pub enum ReadOutcome {
    /// The pass needs another step.
    More,
    /// The pass is over, or can never succeed.
    Done,
    /// The same step is to be tried again.
    Failed,
}

#[derive(Debug, Default)]
pub struct ReadProgress {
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
    state: PassState,
}

#[derive(Clone, Copy, Debug)]
enum PassState {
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

impl ReadProgress {
    pub fn owe(&mut self, debt: Debt) {
        let owed = self.owed.get_or_insert(debt);
        owed.since = owed.since.min(debt.since);
    }

    /// What has not been read yet, whether or not its pass has begun.
    pub fn debts(&self) -> impl Iterator<Item = Debt> {
        self.pass.as_ref().map(|pass| pass.debt).into_iter().chain(self.owed)
    }

    pub fn is_in_flight(&self) -> bool {
        matches!(self.pass, Some(Pass { state: PassState::InFlight, .. }))
    }

    /// Whether a pass is owed, and none is under way.
    pub fn is_untouched(&self) -> bool {
        self.pass.is_none() && self.owed.is_some()
    }

    pub fn next_step(&self) -> Option<NextStep> {
        match self.pass {
            Some(Pass { state: PassState::InFlight, .. }) => None,
            Some(Pass { debt, steps, state: PassState::Paused { until }, .. }) => {
                Some(NextStep { debt, steps, not_before: until })
            }
            None => self.owed.map(|debt| NextStep { debt, steps: 0, not_before: Time::default() }),
        }
    }

    /// Begins the step that [`Self::next_step`] gave.
    pub fn begin(&mut self) {
        match &mut self.pass {
            Some(pass) => pass.state = PassState::InFlight,
            None => {
                self.pass =
                    self.owed.take().map(|debt| Pass { debt, steps: 0, failures: 0, state: PassState::InFlight })
            }
        }
    }

    pub fn end(&mut self, outcome: ReadOutcome, now: Time) {
        let Some(pass) = &mut self.pass else { return };
        match outcome {
            ReadOutcome::More => {
                pass.steps += 1;
                pass.failures = 0;
                pass.state = PassState::Paused { until: now };
            }
            ReadOutcome::Done => self.pass = None,
            ReadOutcome::Failed => {
                pass.failures += 1;
                pass.state = PassState::Paused { until: now + backoff(pass.failures) };
            }
        }
    }
}

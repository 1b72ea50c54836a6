//! The seeded random choices behind all that happens.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

/// One seed's source of random choices.
pub struct Random {
    rng: Rng,
    /// How often the rarest fault occurs, out of 4,000 chances. It is zero outside the active period.
    pub fault_rate: u32,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), fault_rate: 0 }
    }

    /// Whether a fault occurs that is `weight` times as likely as the rarest.
    pub fn fault_occurs(&mut self, weight: u32) -> bool {
        self.rng.u32(..4000) < self.fault_rate * weight
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.rng.usize(..limit)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of the last three items, if there are any.
    pub fn recent<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        if items.is_empty() { None } else { Some(self.pick(&items[items.len().saturating_sub(3)..])) }
    }

    pub fn millis(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    /// A time below one of these limits in milliseconds, each of which is as likely as the others.
    pub fn millis_below(&mut self, limits: &[u64]) -> Duration {
        let limit = self.pick(limits);
        self.millis(0..limit)
    }

    /// A name that nothing else has.
    pub fn name(&mut self) -> String {
        format!("{:012x}", self.rng.u64(..1 << 48))
    }
}

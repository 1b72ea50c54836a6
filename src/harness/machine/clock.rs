//! The time, for code that owns no timer.

use std::time::Duration;

use tokio::time::Instant;

/// The time of the input that a machine is handling, and the earliest later moment that it waits for.
///
/// The alarm is cleared before each input, so a machine asks anew for whatever it still waits for.
pub struct MachineClock {
    pub now: Instant,
    alarm: Option<Instant>,
}

impl MachineClock {
    pub fn at(now: Instant) -> Self {
        Self { now, alarm: None }
    }

    /// When the machine wants its next tick.
    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// Asks for a tick no later than `moment`.
    pub fn wake_at(&mut self, moment: Instant) {
        self.alarm = Some(self.alarm.map_or(moment, |alarm| alarm.min(moment)));
    }

    /// Asks for a tick no later than `delay` from now.
    pub fn wake_in(&mut self, delay: Duration) {
        self.wake_at(self.now + delay);
    }

    /// Whether `moment` has come. If not, this asks for a tick then.
    pub fn reached(&mut self, moment: Instant) -> bool {
        if self.now < moment {
            self.wake_at(moment);
        }
        self.now >= moment
    }

    /// Whether `span` has passed since `start`. If not, this asks for a tick when it has.
    pub fn passed(&mut self, span: Duration, start: Instant) -> bool {
        self.reached(start + span)
    }
}

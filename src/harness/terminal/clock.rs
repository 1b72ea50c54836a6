//! The time, for code that owns no timer.

use std::time::Duration;

use crate::conversation::Time;

/// Remembers the earliest moment that someone waits for, so that nothing has to poll.
#[derive(Default)]
pub struct Clock {
    pub now: Time,
    pub alarm: Option<Time>,
}

impl Clock {
    /// Whether `span` has passed since `start`. If not, the alarm rings no later than when it has.
    pub fn passed(&mut self, span: Duration, start: Time) -> bool {
        let due = start + span;
        if self.now < due {
            self.alarm = Some(self.alarm.map_or(due, |alarm| alarm.min(due)));
        }
        self.now >= due
    }
}

//! "Working on it…": when it appears, what it says, and that it goes away.

use std::mem::discriminant;
use std::time::Duration;

use super::notice::{Notice, TurnActivity, TurnProgress};
use super::transition::Transition;
use super::turn::{Turn, TurnPhase};
use super::{SessionStatus, Time, Wake, Write};

/// A turn that ends sooner shows nothing but its outcome.
const APPEARS_AFTER: Duration = Duration::from_secs(2);
/// The least time between two refreshes that only change the step or the narration.
const STEP_EVERY: Duration = Duration::from_secs(3);
/// Slack forgets a session's status after an hour.
const STATUS_EVERY_MINUTES: u64 = 30;

#[derive(Clone, Debug)]
pub(super) struct ShownPlaceholder {
    progress: TurnProgress,
    at: Time,
}

impl Transition<'_> {
    pub(super) fn present_placeholder(&mut self) {
        let Some(turn) = self.saved.turn.clone().filter(|turn| turn.phase != TurnPhase::Stopping) else { return };
        if !self.due(turn.began + APPEARS_AFTER, Wake::Placeholder) {
            return;
        }
        let progress = TurnProgress {
            minutes: self.minutes(&turn),
            doing: self.doing(&turn),
            narration: self.live.narration.clone(),
        };
        self.due(turn.began + Duration::from_mins(progress.minutes + 1), Wake::Placeholder);
        if let Some(heard) = self.live.watch.heard() {
            self.due(heard + self.policy.limits.quiet, Wake::Placeholder);
        }
        let before = self.live.shown.clone();
        if let Some(ShownPlaceholder { progress: shown, at }) = &before {
            let only_the_step =
                shown.minutes == progress.minutes && discriminant(&shown.doing) == discriminant(&progress.doing);
            if *shown == progress || (only_the_step && !self.due(*at + STEP_EVERY, Wake::Placeholder)) {
                return;
            }
        }
        let status = |progress: &TurnProgress| match progress.doing {
            TurnActivity::WaitingForPerson => (SessionStatus::WaitingForPerson, 0),
            _ => (SessionStatus::Working, progress.minutes / STATUS_EVERY_MINUTES),
        };
        if before.is_none_or(|before| status(&before.progress) != status(&progress)) {
            self.set_status(status(&progress).0);
        }
        self.show(turn.id, Notice::Placeholder(progress.clone()));
        self.live.shown = Some(ShownPlaceholder { progress, at: self.now });
        self.saved.turn = Some(Turn { has_placeholder: true, ..turn });
    }

    fn minutes(&self, turn: &Turn) -> u64 {
        self.now.since(turn.began).as_secs() / 60
    }

    pub(super) fn doing(&self, turn: &Turn) -> TurnActivity {
        let watch = &self.live.watch;
        let limit = self.policy.limits.quiet;
        if turn.phase == TurnPhase::Stopping {
            TurnActivity::Stopping
        } else if !self.saved.cards.is_empty() {
            TurnActivity::WaitingForPerson
        } else if turn.phase == TurnPhase::Recovering {
            TurnActivity::Recovering
        } else if self.live.process.is_queued() {
            TurnActivity::WaitingForSlot
        } else if let Some((_, cause)) = watch.retry() {
            TurnActivity::Retrying(cause.to_owned())
        } else if let Some(heard) = watch.heard().filter(|heard| self.now.since(*heard) >= limit) {
            // As of the last full minute, so that it costs no refresh of its own.
            TurnActivity::Quiet((turn.began + Duration::from_mins(self.minutes(turn))).since(heard).max(limit))
        } else {
            TurnActivity::Working(watch.step().map(str::to_owned))
        }
    }

    pub(super) fn resolve_placeholder(&mut self, turn: &Turn, receipt_takes_its_place: bool) {
        self.live.shown = None;
        self.live.narration = None;
        if turn.has_placeholder {
            self.set_status(SessionStatus::Idle);
            if !receipt_takes_its_place {
                self.out.writes.push(Write::Remove(turn.id));
            }
        }
    }

    fn set_status(&mut self, status: SessionStatus) {
        if self.policy.session_status {
            self.out.writes.push(Write::Status(status));
        }
    }
}

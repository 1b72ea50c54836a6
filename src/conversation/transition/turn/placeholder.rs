//! "Working on it…": when it appears, what it says, and that it goes away.

use std::mem::discriminant;
use std::time::Duration;

use super::outcome::TurnEnding;
use crate::conversation::agent::{ChecklistItem, ItemStatus};
use crate::conversation::notice::{Notice, ShownChecklist, TurnActivity, TurnProgress};
use crate::conversation::state::turn::{ShownPlaceholder, Turn, TurnPhase};
use crate::conversation::transition::Transition;
use crate::conversation::watch::Observation;
use crate::conversation::{SessionStatus, Write};

/// How long a turn runs before it gets a placeholder. One that ends sooner shows nothing but its outcome.
const APPEARS_AFTER: Duration = Duration::from_secs(2);
/// The least time between two refreshes that only change the step, the narration or the checklist.
const STEP_INTERVAL: Duration = Duration::from_secs(3);
/// How often the status of a working session is set again, since Slack forgets it after an hour.
const STATUS_INTERVAL_MINUTES: u64 = 30;
/// How many items of a checklist are shown, and how many of those are behind the one that is next.
const SHOWN_ITEMS: usize = 12;
const ITEMS_BEHIND: usize = 3;

impl Transition<'_> {
    /// Keeps the part of the agent's checklist around its first open item.
    pub fn on_checklist(&mut self, mut items: Vec<ChecklistItem>) {
        self.observe(Observation::Progress);
        if self.saved.turn.is_none() {
            return;
        }
        let total = items.len();
        let done = items.iter().filter(|item| item.status == ItemStatus::Done).count();
        let first = |status| items.iter().position(|item| item.status == status);
        let next = first(ItemStatus::UnderWay).or(first(ItemStatus::Pending)).unwrap_or(total);
        let skipped = next.saturating_sub(ITEMS_BEHIND).min(total.saturating_sub(SHOWN_ITEMS));
        let items = items.drain(skipped..).take(SHOWN_ITEMS).collect();
        self.live.checklist = (total > 0).then_some(ShownChecklist { done, total, skipped, items });
    }

    pub fn present_placeholder(&mut self) {
        let Some(turn) = self.saved.active_turn().cloned() else { return };
        if !self.is_due(turn.began + APPEARS_AFTER) {
            return;
        }
        let progress = TurnProgress {
            minutes: self.whole_minutes(&turn),
            activity: self.activity(&turn),
            narration: self.live.narration.as_deref().map(|narration| self.unmarked(narration).into_owned()),
            checklist: self.live.checklist.clone(),
        };
        self.wake_at(turn.began + Duration::from_mins(progress.minutes + 1));
        if let Some(heard) = self.live.watch.last_heard_busy() {
            self.wake_at(heard + self.policy.limits.quiet);
        }
        let shown = self.live.placeholder.clone();
        if shown.as_ref().is_some_and(|shown| !self.is_refresh_due(shown, &progress)) {
            return;
        }
        if shown.is_none_or(|shown| needs_new_status(&shown.progress, &progress)) {
            self.set_session_status(session_status(&progress));
        }
        self.show(turn.id.placeholder(), Notice::Placeholder(progress.clone()));
        self.live.placeholder = Some(ShownPlaceholder { progress, at: self.now });
        self.saved.turn = Some(Turn { has_placeholder: true, ..turn });
    }

    /// Whether the placeholder is to show this progress now. If it is to do so later, the thread is woken then.
    fn is_refresh_due(&mut self, shown: &ShownPlaceholder, progress: &TurnProgress) -> bool {
        if shown.progress == *progress {
            return false;
        }
        let only_details_changed = shown.progress.minutes == progress.minutes
            && discriminant(&shown.progress.activity) == discriminant(&progress.activity);
        !only_details_changed || self.is_due(shown.at + STEP_INTERVAL)
    }

    fn whole_minutes(&self, turn: &Turn) -> u64 {
        self.now.since(turn.began).as_secs() / 60
    }

    pub fn activity(&self, turn: &Turn) -> TurnActivity {
        let watch = &self.live.watch;
        let quiet_limit = self.policy.limits.quiet;
        if turn.phase == TurnPhase::Stopping {
            TurnActivity::Stopping
        } else if let Some(cause) = self.live.contact_failure() {
            TurnActivity::OutOfContact(cause.to_owned())
        } else if !self.saved.cards.is_empty() {
            TurnActivity::WaitingForPerson
        } else if turn.phase == TurnPhase::Recovering {
            TurnActivity::Recovering
        } else if self.live.process.is_queued() {
            TurnActivity::WaitingForSlot
        } else if let Some(obstacle) = watch.obstacle() {
            TurnActivity::WaitingForPlace(obstacle.to_owned())
        } else if let Some(retry) = watch.retry() {
            TurnActivity::Retrying(retry.cause.clone())
        } else if let Some(heard) = watch.last_heard_busy()
            && self.now.since(heard) >= quiet_limit
        {
            // The silence is counted up to the turn's last full minute, so that it costs no refresh of its own.
            let last_full_minute = turn.began + Duration::from_mins(self.whole_minutes(turn));
            TurnActivity::Quiet(last_full_minute.since(heard).max(quiet_limit))
        } else {
            TurnActivity::Working(watch.step().map(str::to_owned))
        }
    }

    /// Removes the placeholder of a turn that has ended, unless the receipt of its Stop takes its place.
    pub(super) fn retire_placeholder(&mut self, turn: &Turn, ending: &TurnEnding) {
        self.live.placeholder = None;
        self.live.narration = None;
        self.live.checklist = None;
        if turn.has_placeholder {
            self.set_session_status(SessionStatus::Idle);
            if *ending != TurnEnding::Stopped {
                self.write(Write::Remove(turn.id.placeholder()));
            }
        }
    }

    fn set_session_status(&mut self, status: SessionStatus) {
        if self.policy.session_status {
            self.write(Write::Status(status));
        }
    }
}

fn session_status(progress: &TurnProgress) -> SessionStatus {
    match progress.activity {
        TurnActivity::WaitingForPerson => SessionStatus::WaitingForPerson,
        _ => SessionStatus::Working,
    }
}

/// Whether the session's status has changed, or has to be set again before Slack forgets it.
fn needs_new_status(before: &TurnProgress, now: &TurnProgress) -> bool {
    let status = session_status(now);
    let is_new_interval = before.minutes / STATUS_INTERVAL_MINUTES != now.minutes / STATUS_INTERVAL_MINUTES;
    session_status(before) != status || (status == SessionStatus::Working && is_new_interval)
}

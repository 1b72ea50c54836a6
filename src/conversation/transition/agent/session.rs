//! When the agent's session ends, and what the next one keeps of it.

use crate::conversation::notice::{CardOutcome, Notice};
use crate::conversation::transition::Transition;

impl Transition<'_> {
    /// Ends the session unless it is busy, and says whether it has.
    pub fn try_end_session(&mut self) -> bool {
        if !self.try_end_process() {
            return false;
        }
        self.end_planning(&CardOutcome::Replaced);
        self.replace_session();
        self.saved.grants.clear();
        self.saved.continuation.cancel();
        true
    }

    pub(super) fn lose_session(&mut self) {
        if self.saved.session.used {
            self.post(Notice::SessionLost);
        }
        self.replace_session();
    }

    /// Makes the next process begin a new session. The goal ends with the old one.
    pub fn replace_session(&mut self) {
        self.saved.session = self.saved.session.successor();
        self.saved.goal = None;
    }
}

//! What becomes of the thread of a run that has nothing to say.

use std::borrow::Cow;

use crate::conversation::notice::Notice;
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::RequestSource;
use crate::conversation::state::unattended::ScheduledRoot;
use crate::conversation::transition::Transition;
use crate::conversation::unattended::{concludes_with_marker, without_marker};
use crate::conversation::{Gate, Write};

/// Who may be looking at a thread whose run has had nothing to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Silence {
    /// Nothing in the thread says that anything has run.
    Unnoticed,
    /// A person's message, or the first message of a scheduled run, would look unanswered.
    Noticed,
}

impl Transition<'_> {
    /// Whether an answer to these requests is not to be posted. A person who has asked gets any words that it has.
    pub fn says_nothing(&self, entries: &[QueueEntry], answer: &str) -> bool {
        let nobody_waits = entries.iter().all(QueueEntry::is_unattended);
        self.saved.knows_marker
            && concludes_with_marker(answer)
            && (nobody_waits || !without_marker(answer).contains(char::is_alphanumeric))
    }

    /// The agent's words, less the marker for having nothing to say.
    pub fn unmarked<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.saved.knows_marker { without_marker(text) } else { Cow::Borrowed(text) }
    }

    pub fn end_in_silence(&mut self, entries: &[QueueEntry]) {
        let is_noticed =
            |entry: &QueueEntry| !entry.is_unattended() || matches!(entry.source, RequestSource::Schedule { .. });
        self.silence = Some(if entries.iter().any(is_noticed) { Silence::Noticed } else { Silence::Unnoticed });
    }

    /// Leaves nothing in the channel of a run that had nothing to say. Where something has to stay, it says so instead.
    ///
    /// This comes last, since the end of a run can also post a plan, which must not lose its thread.
    pub fn tidy_after_silence(&mut self) {
        if let Some(silence) = self.silence.take() {
            let is_over = self.saved.turn.is_none()
                && self.saved.queue.is_empty()
                && self.saved.fetches.is_empty()
                && !self.has_background_work();
            if is_over && let ScheduledRoot::Alone(root) = self.saved.scheduled_root {
                self.saved.scheduled_root = ScheduledRoot::ToRemove(root);
                self.end_process();
            } else if silence == Silence::Noticed {
                self.post(Notice::NothingToSay);
            }
        }
        self.settle_root();
    }

    /// Deletes the first message once nothing can need its thread: neither trouble with ending the agent, nor a reply
    /// that the bot has missed.
    fn settle_root(&mut self) {
        let may_be_needed = self.live.process != ProcessState::Absent || self.policy.gate == Gate::CatchingUp;
        match self.saved.scheduled_root {
            ScheduledRoot::ToRemove(root) if !may_be_needed => {
                self.saved.scheduled_root = ScheduledRoot::Removed;
                self.write(Write::Remove(root));
            }
            ScheduledRoot::ToExplain => {
                self.saved.scheduled_root = ScheduledRoot::Stays;
                self.post(Notice::NothingToSay);
            }
            _ => {}
        }
    }
}

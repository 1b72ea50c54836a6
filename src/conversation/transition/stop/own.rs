//! The Stops that the bot makes by itself: of work whose access is lost, or whose budget is spent.

use super::resolve::{StopToSave, can_be_withdrawn};
use crate::conversation::notice::{Receipt, StopCause};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::stops::ResolvedStop;
use crate::conversation::state::tasks::TrackedTask;
use crate::conversation::transition::Transition;
use crate::conversation::{AccessLoss, Actor, MessageState, Stop, StopSource, StopTarget};

/// A Stop that is aimed at whose work something is, and not at when it was asked for.
pub struct OwnStop<'a> {
    pub source: StopSource,
    pub receipt: Receipt,
    pub covers_actor: &'a dyn Fn(&Actor) -> bool,
    /// Which tasks end, besides those of a turn that does.
    pub covers_task: &'a dyn Fn(&TrackedTask) -> bool,
    /// Whether the requests that the agent has not been sent are withdrawn.
    pub covers_waiting: bool,
}

impl Transition<'_> {
    /// Stops what was asked for by those who have lost access.
    pub fn on_access_lost(&mut self, loss: AccessLoss) {
        let mut receipt = Receipt::new(StopCause::AccessLost(loss.clone()));
        self.stop_repo_work(&mut receipt, |requester, _| loss.affects(requester));
        self.stop_unasked(OwnStop {
            source: StopSource::AccessLost,
            receipt,
            covers_actor: &|actor| loss.affects(actor),
            covers_task: &|tracked| loss.affects(&tracked.origin.requester),
            covers_waiting: true,
        });
    }

    /// Saves the Stop if it covers anything. Anyone else's request in the same turn runs again.
    pub fn stop_unasked(&mut self, stop: OwnStop) {
        let OwnStop { source, receipt, covers_actor, covers_task, covers_waiting } = stop;
        let is_covered = |entry: &QueueEntry| covers_actor(&entry.requester) && (covers_waiting || !entry.is_unsent());
        // Pausing or clearing the goal is on the Stop's side.
        self.saved.queue.note_stopped(|entry| entry.request.starts_work() && is_covered(entry));
        let covers_turn = self.saved.turn_works_for(covers_actor);
        let withdrawn = self
            .take_and_close(|entry| is_covered(entry) && can_be_withdrawn(entry, covers_turn), MessageState::Withdrawn);

        let stopped_turn = if covers_turn { self.saved.turn.as_ref() } else { None };
        let covered = self.live.tasks.ids(|tracked| {
            let is_of_stopped_turn = stopped_turn.is_some_and(|turn| turn.id == tracked.origin.turn);
            (is_of_stopped_turn || covers_task(tracked)) && !self.saved.stops.cover_task(&tracked.task.id)
        });
        if !covers_turn && withdrawn.is_empty() && covered.is_empty() && !receipt.has_more() {
            return;
        }
        let spare = self.live.tasks.ids(|tracked| !covered.contains(&tracked.task.id));
        let resolved = match stopped_turn {
            Some(turn) => ResolvedStop::Turn { run: turn.run().cloned(), spare },
            None if self.saved.turn.is_none() && spare.is_empty() && !covered.is_empty() => {
                ResolvedStop::Background { spare }
            }
            None => ResolvedStop::Tasks(covered),
        };
        let key = format!("{}:{}", source.name(), self.saved.ids.last()).into();
        let stop = Stop { key, by: Actor::System, source, target: StopTarget::Newest };
        self.save_stop(StopToSave { stop, resolved, receipt, cut_off: None, withdrawn });
    }
}

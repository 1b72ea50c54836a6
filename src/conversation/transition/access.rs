//! Ends the work of a person or a channel that has lost access since the work was asked for.

use super::Transition;
use super::stop::{StopToSave, can_be_withdrawn};
use crate::conversation::notice::{Receipt, StopCause};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::stops::ResolvedStop;
use crate::conversation::state::turn::TurnPhase;
use crate::conversation::{AccessLoss, Actor, MessageState, Stop, StopSource, StopTarget};

impl Transition<'_> {
    /// Stops what was asked for by those who have lost access. Anyone else's request in the same turn runs again.
    pub(super) fn on_access_lost(&mut self, loss: AccessLoss) {
        let is_affected = |entry: &QueueEntry| loss.affects(&entry.requester);
        // Pausing or clearing the goal is on the Stop's side.
        self.saved.queue.note_stopped(|entry| entry.request.starts_work() && is_affected(entry));
        let covers_turn = self.turn_is_affected(&loss);
        let withdrawn = self.take_and_close(
            |entry| is_affected(entry) && can_be_withdrawn(entry, covers_turn),
            MessageState::Withdrawn,
        );

        let mut receipt = Receipt::new(StopCause::AccessLost(loss.clone()));
        self.stop_repo_work(&mut receipt, |requester, _| loss.affects(requester));

        let stopped_turn = if covers_turn { self.saved.turn.as_ref() } else { None };
        let covered = self.live.tasks.ids(|tracked| {
            let is_of_stopped_turn = stopped_turn.is_some_and(|turn| turn.id == tracked.origin.turn);
            let is_covered = is_of_stopped_turn || loss.affects(&tracked.origin.requester);
            is_covered && !self.saved.stops.cover_task(&tracked.task.id)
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
        let key = format!("access:{}", self.saved.ids.last()).into();
        let stop = Stop { key, by: Actor::System, source: StopSource::AccessLost, target: StopTarget::Newest };
        self.save_stop(StopToSave { stop, resolved, receipt, cut_off: None, withdrawn });
    }

    /// Whether the agent is at work on an affected request, or on a goal or a task that came of one.
    fn turn_is_affected(&self, loss: &AccessLoss) -> bool {
        let Some(turn) = self.saved.active_turn() else { return false };
        let with_agent: Vec<&QueueEntry> = self.saved.queue.iter().filter(|entry| !entry.is_unsent()).collect();
        if with_agent.is_empty() {
            return turn.phase != TurnPhase::Starting && loss.affects(&turn.requester);
        }
        with_agent.iter().any(|entry| entry.request.starts_work() && loss.affects(&entry.requester))
    }
}

//! Ends the work of a person or a channel that has lost access since the work was asked for.

use serde::{Deserialize, Serialize};

use super::notice::Receipt;
use super::queue::QueueEntry;
use super::state::{LiveState, SavedState};
use super::stop::ResolvedStop;
use super::transition::Transition;
use super::turn::TurnPhase;
use super::{MessageState, Stop, StopSource, StopTarget, UserId};

/// Who may no longer use the bot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessLoss {
    /// Nobody may, in this channel.
    Channel,
    Person(UserId),
}

impl AccessLoss {
    fn affects(&self, user: &UserId) -> bool {
        match self {
            Self::Channel => true,
            Self::Person(person) => person == user,
        }
    }
}

/// Everyone for whom work waits or runs in the thread, once each.
pub(super) fn requesters(saved: &SavedState, live: &LiveState) -> Vec<UserId> {
    let mut people: Vec<&UserId> = saved.queue.iter().map(|entry| &entry.user).collect();
    people.extend(saved.turn.as_ref().map(|turn| &turn.asker));
    people.extend(live.tasks.iter().map(|tracked| &tracked.origin.asker));
    people.sort();
    people.dedup();
    people.into_iter().cloned().collect()
}

impl Transition<'_> {
    /// Stops what was asked for by those who have lost access. Anyone else's message in the same turn runs again.
    pub(super) fn stop_for_lost_access(&mut self, loss: AccessLoss) {
        // Pausing or clearing the goal is on the Stop's side.
        for entry in self.saved.queue.iter_mut().filter(|entry| entry.request.starts_work()) {
            entry.stopped |= loss.affects(&entry.user);
        }
        let hits_turn = self.turn_serves(&loss);
        let withdrawn = self.take_entries(|entry| {
            entry.stopped && loss.affects(&entry.user) && (entry.is_unsent() || (entry.is_in_doubt() && !hits_turn))
        });
        self.settle(&withdrawn, MessageState::Withdrawn);

        let turn = if hits_turn { self.saved.turn.clone() } else { None };
        let stopped_turn = turn.as_ref().map(|turn| turn.id);
        let is_being_stopped = |task: &_| self.saved.stops.iter().any(|stopping| stopping.is_aimed_at(task));
        let covered = self.task_ids(|tracked| {
            let is_theirs = loss.affects(&tracked.origin.asker) || Some(tracked.origin.turn) == stopped_turn;
            is_theirs && !is_being_stopped(&tracked.task.id)
        });
        if !hits_turn && withdrawn.is_empty() && covered.is_empty() {
            return;
        }
        let spare = self.task_ids(|tracked| !covered.contains(&tracked.task.id));
        let extent = match turn.as_ref().map(|turn| &turn.phase) {
            Some(TurnPhase::Running(run)) => ResolvedStop::Turn { run: Some(run.clone()), spare },
            Some(_) => ResolvedStop::Turn { run: None, spare },
            None if self.saved.turn.is_none() && spare.is_empty() && !covered.is_empty() => {
                ResolvedStop::Background { spare }
            }
            None => ResolvedStop::Tasks(covered),
        };
        let key = format!("access:{}", self.saved.last_serial).into();
        let stop = Stop { key, by: None, way: StopSource::AccessLost, aim: StopTarget::Newest };
        let receipt = Receipt { access_lost: Some(loss), ..Receipt::default() };
        self.save_stop(stop, extent, receipt, None, withdrawn.iter().map(|entry| entry.ts).collect());
    }

    /// Whether the agent is at work on a request of theirs, or on a goal or a task that came of one.
    fn turn_serves(&self, loss: &AccessLoss) -> bool {
        let Some(turn) = self.saved.turn.as_ref().filter(|turn| turn.phase != TurnPhase::Stopping) else {
            return false;
        };
        let with_agent: Vec<&QueueEntry> = self.saved.queue.iter().filter(|entry| !entry.is_unsent()).collect();
        if with_agent.is_empty() {
            return turn.phase != TurnPhase::Starting && loss.affects(&turn.asker);
        }
        with_agent.iter().any(|entry| entry.request.starts_work() && loss.affects(&entry.user))
    }
}

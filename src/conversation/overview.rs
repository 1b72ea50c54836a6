//! A thread's work as seen from outside it, and what `/stop` means.

use super::queue::Request;
use super::state::SavedState;
use super::turn::TurnPhase;
use super::{Serial, ThreadId, Time, Ts, UserId};

/// More than is shown, so that a secret is still whole when it is redacted.
const TITLE_CHARACTERS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadOverview {
    /// Whoever started the thread, or has a request in it.
    pub people: Vec<UserId>,
    /// The beginning of what was asked for.
    pub title: String,
    pub state: &'static str,
    pub turn: Option<(Serial, Time)>,
    pub unanswered: usize,
    pub tasks: usize,
    pub newest: Ts,
}

impl ThreadOverview {
    /// From the saved state alone, which knows only of the tasks that are listed or have outlived their turn.
    pub fn of_saved(saved: &SavedState) -> Option<Self> {
        Self::of(saved, saved.background_tasks())
    }

    pub(super) fn of(saved: &SavedState, tasks: usize) -> Option<Self> {
        let state = match saved.turn.as_ref().map(|turn| &turn.phase) {
            Some(TurnPhase::Stopping) => "stopping",
            _ if !saved.cards.is_empty() => "waiting for a person",
            _ if saved.turn.as_ref().is_some_and(|turn| turn.waits_for_slot) => "waiting for a free agent",
            Some(TurnPhase::Starting) => "starting",
            Some(TurnPhase::Running(_) | TurnPhase::Between) => "working",
            Some(TurnPhase::Recovering) => "recovering",
            None if !saved.queue.is_empty() => "waiting",
            None if tasks > 0 => "background work",
            None => return None,
        };
        let request = saved.queue.first().map(|entry| &entry.request).or(saved.last_request.as_ref());
        let title = match (&saved.goal, request) {
            (Some(goal), _) if saved.has_active_goal() => &goal.objective,
            (_, Some(Request::Prompt { body, .. })) => &body.text,
            _ => "",
        };
        let askers = saved.queue.iter().map(|entry| &entry.user).chain(saved.turn.as_ref().map(|turn| &turn.asker));
        let mut people: Vec<_> = askers.chain(saved.opening.as_ref().map(|opening| &opening.by)).cloned().collect();
        people.sort();
        people.dedup();
        Some(Self {
            people,
            title: title.lines().next().unwrap_or_default().chars().take(TITLE_CHARACTERS).collect(),
            state,
            turn: saved.turn.as_ref().map(|turn| (turn.id, turn.began)),
            unanswered: saved.queue.len(),
            tasks,
            newest: saved.newest,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlashStopScope {
    /// `/stop`
    One,
    /// `/stop all`
    All,
}

/// Which of a channel's running threads a `/stop` is aimed at. An error holds those that the caller must choose from.
pub fn choose_targets(
    caller: &UserId,
    scope: SlashStopScope,
    mut running: Vec<(ThreadId, ThreadOverview)>,
) -> Result<Vec<ThreadId>, Vec<(ThreadId, ThreadOverview)>> {
    running.retain(|(_, overview)| overview.people.contains(caller));
    if scope == SlashStopScope::One && running.len() > 1 {
        return Err(running);
    }
    Ok(running.into_iter().map(|(thread, _)| thread).collect())
}

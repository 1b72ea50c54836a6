//! A thread's work as seen from outside it, and what `/stop` means.

use super::actor::people_among;
use super::notice::{Proposal, ProposalStatus};
use super::state::SavedState;
use super::state::turn::TurnPhase;
use super::{Actor, ThreadId, Time, Ts, TurnId, UserId};

/// How much of a title is kept. That is more than is shown, so that a secret is still whole when it is redacted.
const TITLE_CHARACTERS: usize = 500;

/// A summary of a thread that has work, for lists of threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadOverview {
    /// Whoever opened the thread, or has a request in it.
    pub people: Vec<UserId>,
    /// The beginning of what was asked for.
    pub title: String,
    pub state: WorkState,
    pub turn: Option<TurnOverview>,
    /// How many requests have no outcome yet.
    pub unanswered: usize,
    pub tasks: usize,
    /// When the newest request was made.
    pub newest: Option<Ts>,
}

/// The running turn of a [`ThreadOverview`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TurnOverview {
    pub id: TurnId,
    pub began: Time,
}

/// Where a thread's work stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkState {
    Stopping,
    WaitingForPerson,
    WaitingForSlot,
    Starting,
    Working,
    Recovering,
    /// Requests wait, and no turn has begun for them.
    Waiting,
    /// The branch is being pushed, or its pull request opened.
    Pushing,
    /// Only tasks are running.
    Background,
    /// Only one-offs wait for their time.
    Scheduled,
}

impl ThreadOverview {
    /// The overview from the saved state alone, which knows only the tasks that are listed or have outlived their turn.
    pub fn of_saved(saved: &SavedState) -> Option<Self> {
        Self::of(saved, saved.background_tasks())
    }

    pub(super) fn of(saved: &SavedState, tasks: usize) -> Option<Self> {
        let state = work_state(saved, tasks)?;
        let confirmer = |one_off: &Proposal| match &one_off.status {
            ProposalStatus::Waiting { by, .. } => Some(Actor::Person(by.clone())),
            _ => None,
        };
        let confirmers = Vec::from_iter(saved.proposals.waiting().filter_map(confirmer));
        let pusher = saved.repo.handover.as_ref().map(|handover| &handover.requester);
        Some(Self {
            people: people_among(saved.requesters().chain(saved.opener()).chain(pusher).chain(&confirmers)),
            title: title(saved),
            state,
            turn: saved.turn.as_ref().map(|turn| TurnOverview { id: turn.id, began: turn.began }),
            unanswered: saved.queue.len(),
            tasks,
            newest: saved.newest_request,
        })
    }
}

fn work_state(saved: &SavedState, tasks: usize) -> Option<WorkState> {
    Some(match saved.turn_phase() {
        Some(TurnPhase::Stopping) => WorkState::Stopping,
        _ if !saved.cards.is_empty() => WorkState::WaitingForPerson,
        _ if saved.turn.as_ref().is_some_and(|turn| turn.waits_for_slot) => WorkState::WaitingForSlot,
        Some(TurnPhase::Starting) => WorkState::Starting,
        Some(TurnPhase::Running(_) | TurnPhase::BetweenRuns) => WorkState::Working,
        Some(TurnPhase::Recovering) => WorkState::Recovering,
        None if !saved.queue.is_empty() => WorkState::Waiting,
        None if saved.repo.handover.is_some() => WorkState::Pushing,
        None if tasks > 0 => WorkState::Background,
        None if saved.proposals.any_waits() => WorkState::Scheduled,
        None => return None,
    })
}

/// The first line of the active goal, or else of the oldest open request or one-off, or else of the last request.
fn title(saved: &SavedState) -> String {
    let request = saved.queue.iter().next().map(|entry| &entry.request).or(saved.last_request.as_ref());
    let one_off = if saved.has_work() { None } else { saved.proposals.waiting().next() };
    let text = match &saved.goal {
        _ if let Some(one_off) = one_off => &one_off.prompt,
        Some(goal) if saved.has_active_goal() => goal.objective.as_str(),
        _ => request.and_then(|request| request.body()).map_or("", |body| &body.text),
    };
    text.lines().next().unwrap_or_default().chars().take(TITLE_CHARACTERS).collect()
}

/// How many of the caller's threads a `/stop` may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlashStopScope {
    /// `/stop`
    One,
    /// `/stop all`
    All,
}

/// Which of a channel's running threads a `/stop` is aimed at.
#[derive(Debug)]
pub enum SlashStopTargets {
    /// The caller has no work running.
    Nothing,
    Threads(Vec<ThreadId>),
    /// The caller has to choose one of these.
    Ambiguous(Vec<(ThreadId, ThreadOverview)>),
}

/// Chooses the targets of a `/stop` among the `running` threads of its channel.
pub fn choose_targets(
    caller: &UserId,
    scope: SlashStopScope,
    mut running: Vec<(ThreadId, ThreadOverview)>,
) -> SlashStopTargets {
    running.retain(|(_, overview)| overview.people.contains(caller));
    // A one-off that waits for days must not stand between a person and the turn that they want stopped.
    let is_at_work = |(_, overview): &(ThreadId, ThreadOverview)| overview.state != WorkState::Scheduled;
    if scope == SlashStopScope::One && running.iter().any(is_at_work) {
        running.retain(is_at_work);
    }
    if running.is_empty() {
        SlashStopTargets::Nothing
    } else if scope == SlashStopScope::One && running.len() > 1 {
        SlashStopTargets::Ambiguous(running)
    } else {
        SlashStopTargets::Threads(running.into_iter().map(|(thread, _)| thread).collect())
    }
}

//! Works out what a Stop covers, and saves that.

use crate::conversation::notice::{CardOutcome, Hint, Notice, Receipt, StopCause};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::stops::{CutOff, PendingStop, ResolvedStop};
use crate::conversation::state::tasks::TrackedTask;
use crate::conversation::state::turn::{TurnOrigin, TurnPhase};
use crate::conversation::transition::Transition;
use crate::conversation::{
    HistoryRecord, MessageState, StatusReaction, Stop, StopCoverage, StopId, StopSource, StopTarget, Ts, Write,
};

/// A Stop whose target has been resolved, and whose unsent requests have been withdrawn.
pub(super) struct StopToSave {
    pub stop: Stop,
    pub resolved: ResolvedStop,
    pub receipt: Receipt,
    pub cut_off: Option<Ts>,
    pub withdrawn: Vec<QueueEntry>,
}

impl Transition<'_> {
    /// Resolves a Stop's target, withdraws what waits and writes the receipt. Only then does anything act.
    pub fn on_stop(&mut self, stop: Stop) {
        let cut_off = self.cut_off_of(stop.target);
        if let Some(ts) = cut_off
            && self.saved.cut_off.as_ref().is_none_or(|earlier| earlier.ts < ts)
        {
            self.saved.cut_off = Some(CutOff { ts, by: stop.by.clone() });
        }
        let covers_turn = self.covers_turn(stop.target);
        let withdrawn = self.stop_requests(stop.target, cut_off, covers_turn);
        let resolved = self.resolve(stop.target, cut_off, covers_turn);
        let cause = match stop.source {
            StopSource::Deletion => StopCause::ThreadDeleted,
            _ => StopCause::OrderedBy(stop.by.clone()),
        };
        let task = self.targeted_task(stop.target).map(|tracked| tracked.task.clone());
        let mut receipt = Receipt { task, ..Receipt::new(cause) };
        // A Stop with no time covers the message that it is on, and nothing that came after its turn's own.
        let covered_until = match &self.saved.turn {
            Some(turn) if covers_turn && cut_off.is_none() => Some(turn.oldest_request.ts().unwrap_or(self.root)),
            _ => cut_off,
        };
        self.stop_repo_work(&mut receipt, |_, asked| {
            Some(asked) <= covered_until || stop.target == StopTarget::Message(asked)
        });
        receipt.one_offs = self.cancel_stopped_one_offs();
        self.save_stop(StopToSave { stop, resolved, receipt, cut_off, withdrawn });
    }

    /// The moment up to which a Stop with this target covers every request, if there is one.
    fn cut_off_of(&self, target: StopTarget) -> Option<Ts> {
        match target {
            StopTarget::Thread(ts) => Some(ts),
            StopTarget::Newest => self.saved.newest_request,
            StopTarget::Turn { turn, at } if self.saved.turn_id() == Some(turn) => at,
            StopTarget::Turn { .. } | StopTarget::Message(_) | StopTarget::Task(_) => None,
        }
    }

    fn covers_turn(&self, target: StopTarget) -> bool {
        let Some(turn) = &self.saved.turn else { return false };
        match target {
            StopTarget::Thread(ts) => turn.oldest_request.is_no_later_than(ts),
            StopTarget::Newest => true,
            StopTarget::Turn { turn: targeted, .. } => targeted == turn.id,
            StopTarget::Message(ts) => {
                turn.oldest_request.ts() == Some(ts)
                    || self.saved.queue.any(|entry| entry.is_at(ts) && !entry.is_unsent())
            }
            StopTarget::Task(_) => false,
        }
    }

    fn targeted_task(&self, target: StopTarget) -> Option<&TrackedTask> {
        match target {
            StopTarget::Task(row) => self.live.tasks.in_row(row),
            _ => None,
        }
    }

    /// Notes the covered requests as stopped, and withdraws and gives those that the agent does not have.
    fn stop_requests(&mut self, target: StopTarget, cut_off: Option<Ts>, covers_turn: bool) -> Vec<QueueEntry> {
        let starting = if covers_turn { self.saved.starting_request().map(QueueEntry::id) } else { None };
        let is_starting = |entry: &QueueEntry| Some(entry.id()) == starting;
        let is_covered = |entry: &QueueEntry| match (cut_off, target) {
            (Some(ts), _) => entry.id().is_no_later_than(ts),
            (None, StopTarget::Message(ts)) if entry.is_at(ts) => true,
            (None, _) => covers_turn && (!entry.is_unsent() || is_starting(entry)),
        };
        // Pausing or clearing the goal is on the Stop's side.
        self.saved.queue.note_stopped(|entry| entry.request.starts_work() && is_covered(entry));
        self.take_and_close(
            |entry| entry.is_stopped() && entry.is_unsent() && is_starting(entry),
            MessageState::Stopped,
        );
        self.take_and_close(|entry| can_be_withdrawn(entry, covers_turn), MessageState::Withdrawn)
    }

    /// Withdraws the requests that a Stop covers and that have come back unreceived.
    pub fn withdraw_stopped(&mut self) {
        let oldest_of_turn = self.saved.turn.as_ref().map(|turn| turn.oldest_request);
        let came_back = |entry: &QueueEntry| entry.is_stopped() && entry.is_unsent();
        self.take_and_close(|entry| came_back(entry) && Some(entry.id()) == oldest_of_turn, MessageState::Stopped);
        let withdrawn = self.take_and_close(came_back, MessageState::Withdrawn);
        self.saved.stops.note_withdrawn(withdrawn.len());
    }

    /// Works out which run and which tasks a Stop ends.
    fn resolve(&self, target: StopTarget, cut_off: Option<Ts>, covers_turn: bool) -> ResolvedStop {
        let thread_wide_cut_off = match target {
            StopTarget::Thread(_) | StopTarget::Newest => cut_off,
            _ => None,
        };
        let covers = |origin: &TurnOrigin| match thread_wide_cut_off {
            Some(ts) => origin.oldest_request.is_no_later_than(ts),
            None => covers_turn && Some(origin.turn) == self.saved.turn_id(),
        };
        let spare = self.live.tasks.ids(|tracked| !covers(&tracked.origin));
        if covers_turn && let Some(turn) = self.saved.active_turn() {
            return ResolvedStop::Turn { run: turn.run().cloned(), spare };
        }
        let covers_latest_run = thread_wide_cut_off.is_some() && self.live.latest_origin.as_ref().is_none_or(covers);
        if self.saved.turn.is_none() && covers_latest_run {
            return ResolvedStop::Background { spare };
        }
        let targeted = self.targeted_task(target).map(|tracked| &tracked.task.id);
        ResolvedStop::Tasks(self.live.tasks.ids(|tracked| {
            let is_covered = covers(&tracked.origin) || Some(&tracked.task.id) == targeted;
            is_covered && !self.saved.stops.cover_task(&tracked.task.id)
        }))
    }

    /// Writes a Stop's receipt, shows that it has begun, and lines it up to be carried out.
    pub(super) fn save_stop(&mut self, StopToSave { stop, resolved, mut receipt, cut_off, withdrawn }: StopToSave) {
        let id: StopId = self.saved.ids.allocate();
        // Whoever stops anything here has not asked for more work. The offer's button stays.
        self.saved.continuation.cancel();
        let mut stopped_turn = None;
        if resolved.ends_turn()
            && let Some(turn) = &mut self.saved.turn
        {
            turn.phase = TurnPhase::Stopping;
            receipt.after = Some(self.now.since(turn.began));
            stopped_turn = Some(turn.id);
        }
        receipt.withdrawn = withdrawn.len();

        let tasks = self.live.tasks.ids(|tracked| resolved.covers_task(&tracked.task.id));
        let pauses_goal = resolved.ends_run() && self.pursues_goal();
        // The task list itself shows a Stop that is aimed at one of its rows.
        let needs_post_for_tasks = !tasks.is_empty() && receipt.task.is_none();
        let post = match stopped_turn {
            Some(turn) => Some(turn.placeholder()),
            None if pauses_goal || needs_post_for_tasks => Some(id.post()),
            None => None,
        };
        if post.is_none() && !receipt.has_more() && tasks.is_empty() {
            self.hint_that_nothing_was_stopped(stop.target);
        } else if let (StopSource::Typed, StopTarget::Thread(message)) = (stop.source, stop.target) {
            self.write(Write::AddReaction { message, reaction: StatusReaction::StopTaken });
        }
        if resolved.ends_run() {
            self.close_all_cards(&CardOutcome::Stopped);
        }
        if let Some(post) = post
            && receipt.is_announced()
        {
            self.show(post, Notice::Stopping);
        }

        let withdrawn = withdrawn.iter().filter_map(|entry| entry.id().ts()).collect();
        let coverage = StopCoverage { cut_off, turn: stopped_turn, tasks, withdrawn };
        self.record(HistoryRecord::StopSaved { id, stop, coverage });
        self.saved.stops.add(PendingStop::new(id, resolved, post, receipt));
    }

    fn hint_that_nothing_was_stopped(&mut self, target: StopTarget) {
        match target {
            _ if self.saved.opening.is_none() => {}
            StopTarget::Task(_) | StopTarget::Message(_) | StopTarget::Turn { at: None, .. } => {}
            _ if self.saved.stops.end_run() => self.hint(Hint::AlreadyStopped),
            _ => self.hint(Hint::NothingToStop),
        }
    }
}

/// Whether a request is stopped and can be withdrawn at once. One in doubt waits for the end of a stopped turn.
pub(super) fn can_be_withdrawn(entry: &QueueEntry, stop_covers_turn: bool) -> bool {
    entry.is_stopped() && (entry.is_unsent() || (entry.is_in_doubt() && !stop_covers_turn))
}

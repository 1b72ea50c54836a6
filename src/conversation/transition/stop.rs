//! Stop: what it covers, how it is carried out, and its receipt.

use std::time::Duration;

use super::Transition;
use super::outcome::TurnEnding;
use crate::conversation::agent::{GoalStatus, Instruction, PauseOutcome, RunEnd, StopOrder, StopReport, StopScope};
use crate::conversation::notice::{CardOutcome, Hint, Notice, Receipt, StopCause};
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::stops::{CutOff, PendingStop, ResolvedStop, StopStage};
use crate::conversation::state::tasks::TrackedTask;
use crate::conversation::state::turn::{TurnOrigin, TurnPhase};
use crate::conversation::{
    HistoryRecord, MessageState, RunId, StatusReaction, Stop, StopCoverage, StopId, StopSource, StopTarget, Ts, Write,
};

/// How long an agent has to confirm a Stop.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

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
    pub(super) fn on_stop(&mut self, stop: Stop) {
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
        let turn_asked = self.saved.turn.as_ref().filter(|_| covers_turn).and_then(|turn| turn.oldest_request.ts());
        let covered_until = cut_off.or(turn_asked).or(covers_turn.then_some(self.root));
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
        let starting = if covers_turn { self.starting_request().map(QueueEntry::id) } else { None };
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
    pub(super) fn withdraw_stopped(&mut self) {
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

    /// Carries out the saved Stops, one after another, until one has to wait for the agent.
    pub(super) fn carry_out_stops(&mut self) {
        while let Some(stop) = self.saved.stops.current().cloned() {
            match stop.stage() {
                StopStage::Waiting => self.begin_stop(&stop),
                StopStage::Ordered(at) => {
                    if !self.agent_is_overdue(at, CONFIRMATION_TIMEOUT) {
                        return;
                    }
                    self.update_stop(PendingStop::note_unconfirmed);
                    if stop.resolved.ends_run() {
                        self.end_agent_for_stop();
                    } else if self.live.is_detached() {
                        // The order stays saved, and goes to the host at the next attach.
                        self.finish_stop_still_trying();
                    } else {
                        self.finish_stop();
                    }
                }
                StopStage::EndingAgent
                    if self.live.link.as_ref().is_some_and(|link| link.unconfirmed_end.is_some()) =>
                {
                    self.finish_stop_still_trying();
                }
                StopStage::EndingAgent => return,
            }
        }
    }

    fn begin_stop(&mut self, stop: &PendingStop) {
        match self.live.process {
            ProcessState::Ready { .. } => match self.scope_of(&stop.resolved) {
                Some(scope) => {
                    let now = self.now;
                    let order = StopOrder { id: stop.id, scope };
                    self.instruct(SavedInstruction::Stop(order.clone()), Instruction::Stop(order));
                    self.update_stop(|stop| stop.note_ordered(now));
                }
                None => self.finish_stop(),
            },
            ProcessState::Starting { .. } | ProcessState::Ending { .. } if stop.resolved.ends_run() => {
                self.end_agent_for_stop();
            }
            _ => self.finish_stop(),
        }
    }

    /// What the agent is told to end, unless all of it has ended already.
    fn scope_of(&self, resolved: &ResolvedStop) -> Option<StopScope> {
        match resolved.clone() {
            ResolvedStop::Turn { spare, .. } | ResolvedStop::Background { spare } => Some(StopScope::Run { spare }),
            ResolvedStop::Tasks(mut tasks) => {
                tasks.retain(|task| self.live.tasks.get(task).is_some());
                if tasks.is_empty() { None } else { Some(StopScope::Tasks(tasks)) }
            }
        }
    }

    /// Changes the Stop that is under way, if one is.
    fn update_stop(&mut self, change: impl FnOnce(&mut PendingStop)) {
        if let Some(stop) = self.saved.stops.current_mut() {
            change(stop);
        }
    }

    fn end_agent_for_stop(&mut self) {
        let goal_is_active = self.pursues_goal();
        self.update_stop(|stop| stop.note_ending_agent(goal_is_active));
        self.end_process();
    }

    pub(super) fn on_goal_pause(&mut self, outcome: PauseOutcome) {
        if outcome == PauseOutcome::Paused
            && let Some(goal) = &mut self.saved.goal
        {
            goal.status = GoalStatus::Paused;
        }
        self.update_stop(|stop| stop.note_goal_pause(outcome));
    }

    /// Posts an answer that was finished before the Stop reached the agent. It is still the outcome of its requests.
    pub(super) fn on_run_ended_while_stopping(&mut self, run: &RunId, end: RunEnd) {
        if let RunEnd::Answered(text) = end
            && self.saved.stops.note_answered(run, self.saved.queue.any(QueueEntry::is_received))
        {
            let text = self.saved.passages.take_text_before(&text);
            self.answer_within_turn(TurnEnding::Answered { text, footer: self.footer() });
        }
    }

    /// Closes what an earlier run has left unanswered, for which this run's answer must not pass. A host that was
    /// detached can report several runs that had ended before the Stop came.
    pub(super) fn on_run_started_while_stopping(&mut self) {
        if !self.take_and_close(|entry| entry.is_received() && entry.is_stopped(), MessageState::Stopped).is_empty() {
            self.saved.stops.note_request_stopped();
        }
    }

    pub(super) fn on_stop_done(&mut self, id: StopId, report: StopReport) {
        let Some(stop) = self.saved.stops.current_mut().filter(|stop| stop.id == id) else { return };
        stop.note_report(report);
        if stop.must_end_agent() {
            self.end_agent_for_stop();
        } else {
            self.finish_stop();
        }
    }

    /// Finishes the Stop that waited for a process which is gone. Without one, a failed `cleanup` gets a warning.
    pub(super) fn finish_stop_without_agent(&mut self, cleanup: Result<(), String>) {
        if let Some(stop) = self.saved.stops.current_mut().filter(|stop| stop.stage() != StopStage::Waiting) {
            stop.note_agent_gone(cleanup);
            self.finish_stop();
        } else if let Err(cause) = cleanup {
            self.post(Notice::Warning(cause));
        }
    }

    /// Finishes the Stop that is under way, with a receipt which says that it has not reached the agent's host yet.
    pub(super) fn finish_stop_still_trying(&mut self) {
        let cause = self.contact_failure().map(str::to_owned);
        self.update_stop(|stop| stop.note_still_trying(cause));
        self.finish_stop();
    }

    /// Finishes every Stop. The agent has ended while the bot was down, which is more than any of them asked for.
    pub(super) fn finish_stops_after_restart(&mut self, cleanup: &Result<(), String>) {
        while let Some(stop) = self.saved.stops.current_mut() {
            stop.note_restart(cleanup.clone());
            self.finish_stop();
        }
    }

    /// Finishes the Stop that is under way: ends its turn, and records and shows its receipt.
    fn finish_stop(&mut self) {
        let Some(stop) = self.saved.stops.take_current() else { return };
        let PendingStop { id, post, .. } = stop;
        let resolved = stop.resolved.clone();
        let mut receipt = stop.into_receipt();
        if resolved.ends_run() {
            // An ask of the stopped run can have crossed the Stop.
            self.close_cards_of_turn();
        }
        if resolved.ends_turn() {
            // The run that answered may not have been the last that the Stop cut short.
            if self.saved.queue.any(QueueEntry::is_stopped) {
                receipt.finished_first = false;
            }
            // A message from after the Stop is answered, even if it had been steered into the stopped turn.
            self.saved.queue.resume_unstopped(&mut self.effects.records);
            self.take_and_close(|entry| entry.is_stopped() && !entry.is_received(), MessageState::Stopped);
            self.end_turn(TurnEnding::Stopped);
        }
        self.record(HistoryRecord::StopSettled { id, receipt: receipt.clone() });
        let is_worth_a_post = receipt.has_more() || (receipt.task.is_some() && receipt.remedy.is_some());
        match post {
            Some(post) if receipt.is_announced() => self.show(post, Notice::Stopped(receipt)),
            Some(post) => self.write(Write::Remove(post)),
            None if receipt.is_announced() && is_worth_a_post => self.show(id.post(), Notice::Stopped(receipt)),
            None => {}
        }
    }
}

/// Whether a request is stopped and can be withdrawn at once. One in doubt waits for the end of a stopped turn.
pub(super) fn can_be_withdrawn(entry: &QueueEntry, stop_covers_turn: bool) -> bool {
    entry.is_stopped() && (entry.is_unsent() || (entry.is_in_doubt() && !stop_covers_turn))
}

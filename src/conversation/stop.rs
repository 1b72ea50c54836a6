//! Stop: what it is aimed at, how it is carried out, and its receipt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{GoalStatus, Instruction, PauseOutcome, RemainingTasks, RunEnd, StopOrder, StopReport, StopScope};
use super::notice::{CardOutcome, Hint, Notice, Receipt, StopRemedy};
use super::queue::{Delivery, ProcessLoss, QueueEntry};
use super::session::AgentProcess;
use super::tasks::TrackedTask;
use super::transition::Transition;
use super::turn::{TurnEnding, TurnPhase};
use super::{
    HistoryRecord, MessageState, RunId, Serial, Stop, StopCoverage, StopTarget, TaskId, Time, Ts, UserId, Wake, Write,
};

/// How long an agent has to confirm.
const PATIENCE: Duration = Duration::from_secs(5);

/// Requests up to this moment stay stopped, whenever they are delivered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CutOff {
    pub ts: Ts,
    pub by: Option<UserId>,
}

/// A saved Stop that has not been carried out yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PendingStop {
    id: Serial,
    extent: ResolvedStop,
    stage: StopStage,
    /// The post that says "Stopping…".
    post: Option<Serial>,
    /// Filled in as things become known.
    receipt: Receipt,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum ResolvedStop {
    /// The turn, with the run that was open, and every task but these.
    Turn { run: Option<RunId>, spare: Vec<TaskId> },
    /// No turn was running, and whatever is left in the background ends, but for these.
    Background { spare: Vec<TaskId> },
    /// Other work goes on, so these end by their ids and the agent is never killed.
    Tasks(Vec<TaskId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum StopStage {
    Waiting,
    Ordered(Time),
    EndingAgent,
}

impl PendingStop {
    fn ends_run(&self) -> bool {
        !matches!(self.extent, ResolvedStop::Tasks(_))
    }

    pub fn is_aimed_at(&self, task: &TaskId) -> bool {
        match &self.extent {
            ResolvedStop::Turn { spare, .. } | ResolvedStop::Background { spare } => !spare.contains(task),
            ResolvedStop::Tasks(tasks) => tasks.contains(task),
        }
    }
}

impl Transition<'_> {
    /// Resolves the target, withdraws what waits and writes the receipt. Only then does anything act.
    pub(super) fn stop(&mut self, stop: Stop) {
        let turn = self.saved.turn.clone();
        let (cut_off, hits_turn) = match stop.aim {
            StopTarget::Thread(ts) => (Some(ts), turn.as_ref().is_some_and(|turn| turn.since <= ts)),
            StopTarget::Newest => (Some(self.saved.newest), turn.is_some()),
            StopTarget::Turn(aimed, at) if self.saved.turn_id() == Some(aimed) => (at, true),
            StopTarget::Message(ts) => (None, self.is_part_of_turn(ts)),
            StopTarget::Turn(..) | StopTarget::Task(_) => (None, false),
        };
        if let Some(ts) = cut_off.filter(|ts| self.saved.cut_off.as_ref().is_none_or(|earlier| earlier.ts < *ts)) {
            self.saved.cut_off = Some(CutOff { ts, by: stop.by.clone() });
        }
        let withdrawn = self.cover_requests(stop.aim, cut_off, hits_turn);
        let extent = self.extent(stop.aim, cut_off, hits_turn);
        let task = self.row(stop.aim).map(|tracked| tracked.task.clone());
        let receipt = Receipt { by: stop.by.clone(), task, ..Receipt::default() };
        self.save_stop(stop, extent, receipt, cut_off, withdrawn);
    }

    /// Writes the receipt of a Stop whose target has been resolved, and lines the Stop up to be carried out.
    pub(super) fn save_stop(
        &mut self,
        stop: Stop,
        extent: ResolvedStop,
        receipt: Receipt,
        cut_off: Option<Ts>,
        withdrawn: Vec<Ts>,
    ) {
        let id = self.serial();
        let ends_turn = matches!(extent, ResolvedStop::Turn { .. });
        let turn = if ends_turn { self.saved.turn.clone() } else { None };
        let after = turn.as_ref().map(|turn| self.now.since(turn.began));
        let receipt = Receipt { after, withdrawn: withdrawn.len(), ..receipt };
        let mut stopping = PendingStop { id, extent, stage: StopStage::Waiting, post: None, receipt };
        let tasks = self.task_ids(|tracked| stopping.is_aimed_at(&tracked.task.id));
        let pauses_goal = stopping.ends_run() && self.pursues_goal();
        if ends_turn || pauses_goal || (!tasks.is_empty() && stopping.receipt.task.is_none()) {
            stopping.post = Some(turn.as_ref().map_or(id, |turn| turn.id));
        } else if withdrawn.is_empty() && tasks.is_empty() && self.saved.opening.is_some() {
            match stop.aim {
                StopTarget::Task(_) | StopTarget::Message(_) | StopTarget::Turn(_, None) => {}
                _ if self.is_stopping_run() => self.hint(Hint::AlreadyStopped),
                _ => self.hint(Hint::NothingToStop),
            }
        }
        if stopping.ends_run() {
            self.close_cards(|_| true, &CardOutcome::Stopped);
        }
        if ends_turn && let Some(turn) = &mut self.saved.turn {
            turn.phase = TurnPhase::Stopping;
        }
        if let Some(post) = stopping.post
            && stopping.receipt.is_announced()
        {
            self.show(post, Notice::Stopping);
        }
        let target = StopCoverage { cut_off, turn: turn.map(|turn| turn.id), tasks, withdrawn };
        self.record(HistoryRecord::Receipt(id, stop, target));
        self.saved.stops.push_back(stopping);
    }

    fn is_part_of_turn(&self, ts: Ts) -> bool {
        let sent = self.saved.queue.iter().any(|entry| entry.ts == ts && !entry.is_unsent());
        self.saved.turn.as_ref().is_some_and(|turn| turn.since == ts || sent)
    }

    /// Withdraws the covered requests that are unsent, and notes the others as stopped.
    fn cover_requests(&mut self, aim: StopTarget, cut_off: Option<Ts>, hits_turn: bool) -> Vec<Ts> {
        let lead = self.lead().filter(|_| hits_turn).map(|lead| lead.ts);
        let covered = |entry: &QueueEntry| match cut_off {
            Some(ts) => entry.ts <= ts,
            None => {
                aim == StopTarget::Message(entry.ts) || (hits_turn && (!entry.is_unsent() || Some(entry.ts) == lead))
            }
        };
        // Pausing or clearing the goal is on the Stop's side.
        for entry in self.saved.queue.iter_mut().filter(|entry| entry.request.starts_work()) {
            entry.stopped |= covered(entry);
        }
        let own = self.take_entries(|entry| entry.stopped && entry.is_unsent() && Some(entry.ts) == lead);
        self.settle(&own, MessageState::Stopped);
        let gone =
            self.take_entries(|entry| entry.stopped && (entry.is_unsent() || (entry.is_in_doubt() && !hits_turn)));
        self.settle(&gone, MessageState::Withdrawn);
        gone.iter().map(|entry| entry.ts).collect()
    }

    /// Withdraws what a Stop covers and has come back unreceived.
    pub(super) fn withdraw_stopped(&mut self) {
        let since = self.saved.turn.as_ref().map(|turn| turn.since);
        let own = self.take_entries(|entry| entry.stopped && entry.is_unsent() && Some(entry.ts) == since);
        self.settle(&own, MessageState::Stopped);
        let gone = self.take_entries(|entry| entry.stopped && entry.is_unsent());
        self.settle(&gone, MessageState::Withdrawn);
        if let Some(stopping) = self.saved.stops.iter_mut().find(|stopping| stopping.ends_run()) {
            stopping.receipt.withdrawn += gone.len();
        }
    }

    fn extent(&self, aim: StopTarget, cut_off: Option<Ts>, hits_turn: bool) -> ResolvedStop {
        let thread_wide = cut_off.filter(|_| matches!(aim, StopTarget::Thread(_) | StopTarget::Newest));
        let covered = |tracked: &TrackedTask| match thread_wide {
            Some(ts) => tracked.origin.since <= ts,
            None => hits_turn && Some(tracked.origin.turn) == self.saved.turn_id(),
        };
        let spare = self.task_ids(|tracked| !covered(tracked));
        let nothing_newer = |ts| self.live.origin.as_ref().is_none_or(|origin| origin.since <= ts);
        match self.saved.turn.as_ref().map(|turn| &turn.phase) {
            Some(TurnPhase::Running(run)) if hits_turn => ResolvedStop::Turn { run: Some(run.clone()), spare },
            Some(phase) if hits_turn && *phase != TurnPhase::Stopping => ResolvedStop::Turn { run: None, spare },
            None if thread_wide.is_some_and(nothing_newer) => ResolvedStop::Background { spare },
            _ => {
                let row = self.row(aim).map(|tracked| &tracked.task.id);
                let taken = |task: &TaskId| self.saved.stops.iter().any(|stopping| stopping.is_aimed_at(task));
                ResolvedStop::Tasks(
                    self.task_ids(|it| (covered(it) || Some(&it.task.id) == row) && !taken(&it.task.id)),
                )
            }
        }
    }

    pub(super) fn is_stopping_run(&self) -> bool {
        self.saved.stops.iter().any(PendingStop::ends_run)
    }

    /// Carries out the saved Stops, one after another.
    pub(super) fn drive_stops(&mut self) {
        while let Some(stopping) = self.saved.stops.front().cloned() {
            let stage = match (stopping.stage, &self.live.process) {
                (StopStage::Waiting, AgentProcess::Ready { .. }) => self.order(&stopping),
                (StopStage::Waiting, AgentProcess::Starting(..) | AgentProcess::Ending(_)) if stopping.ends_run() => {
                    Some(StopStage::EndingAgent)
                }
                (StopStage::Waiting, _) => None,
                (StopStage::Ordered(at), _) => {
                    if !self.agent_is_overdue(at, PATIENCE, Wake::StopDeadline) {
                        return;
                    }
                    self.saved.stops[0].receipt.unconfirmed = true;
                    stopping.ends_run().then_some(StopStage::EndingAgent)
                }
                (StopStage::EndingAgent, _) => return,
            };
            match stage {
                Some(StopStage::EndingAgent) => self.end_agent_for_stop(),
                Some(stage) => self.saved.stops[0].stage = stage,
                None => self.settle_stop(),
            }
        }
    }

    fn order(&mut self, stopping: &PendingStop) -> Option<StopStage> {
        let scope = match stopping.extent.clone() {
            ResolvedStop::Turn { spare, .. } | ResolvedStop::Background { spare } => StopScope::Run { spare },
            ResolvedStop::Tasks(mut tasks) => {
                tasks.retain(|id| self.live.tasks.iter().any(|tracked| tracked.task.id == *id));
                (!tasks.is_empty()).then_some(StopScope::Tasks(tasks))?
            }
        };
        self.instruct(Instruction::Stop(StopOrder { id: stopping.id, scope }));
        Some(StopStage::Ordered(self.now))
    }

    fn end_agent_for_stop(&mut self) {
        let goal_at_large = self.pursues_goal();
        let stopping = &mut self.saved.stops[0];
        stopping.stage = StopStage::EndingAgent;
        if goal_at_large {
            stopping.receipt.pause.get_or_insert(PauseOutcome::Unknown);
        }
        self.end_process();
    }

    pub(super) fn goal_pause_reported(&mut self, outcome: PauseOutcome) {
        if let Some(goal) = self.saved.goal.as_mut().filter(|_| outcome == PauseOutcome::Paused) {
            goal.status = GoalStatus::Paused;
        }
        if let Some(stopping) = self.saved.stops.front_mut() {
            stopping.receipt.pause = Some(outcome);
        }
    }

    /// An answer that was finished before the Stop reached the agent is still the outcome of its messages.
    pub(super) fn run_ended_while_stopping(&mut self, run: &RunId, end: RunEnd) {
        let Some(stopping) = self.saved.stops.iter_mut().find(|it| matches!(it.extent, ResolvedStop::Turn { .. }))
        else {
            return;
        };
        let (ResolvedStop::Turn { run: open, .. }, RunEnd::Answered(text)) = (&stopping.extent, end) else { return };
        if open.as_ref().is_some_and(|open| open != run) || stopping.receipt.finished_first {
            return;
        }
        stopping.receipt.finished_first = true;
        let text = self.after_unseen(&text);
        let footer = self.saved.turn.as_ref().map(|turn| self.footer(turn));
        let entries = self.take_entries(QueueEntry::is_received);
        self.flush_digest();
        self.conclude(&entries, TurnEnding::Answered(text, footer));
    }

    pub(super) fn swept(&mut self, id: Serial, sweep: StopReport) {
        let Some(stopping) = self.saved.stops.front_mut().filter(|stopping| stopping.id == id) else { return };
        stopping.receipt.sweep = sweep;
        let goal_may_go_on = matches!(stopping.receipt.pause, Some(PauseOutcome::Failed(_) | PauseOutcome::Unknown));
        let must_end_agent = match &stopping.extent {
            ResolvedStop::Turn { spare, .. } | ResolvedStop::Background { spare } => {
                goal_may_go_on || (sweep.remains != RemainingTasks::Nothing && spare.is_empty())
            }
            ResolvedStop::Tasks(_) => false,
        };
        if must_end_agent { self.end_agent_for_stop() } else { self.settle_stop() }
    }

    pub(super) fn agent_gone_while_stopping(&mut self, cleared: Result<(), String>) {
        let Some(stopping) = self.saved.stops.front_mut().filter(|stopping| stopping.stage != StopStage::Waiting)
        else {
            if let Err(cause) = cleared {
                self.post(Notice::Warning(cause));
            }
            return;
        };
        let receipt = &mut stopping.receipt;
        receipt.unconfirmed |= stopping.stage != StopStage::EndingAgent || cleared.is_err();
        let was_not_enough = receipt.unconfirmed
            || receipt.sweep.remains != RemainingTasks::Nothing
            || matches!(receipt.pause, Some(PauseOutcome::Failed(_) | PauseOutcome::Unknown));
        receipt.remedy =
            was_not_enough.then(|| cleared.map_or_else(StopRemedy::AgentUnreachable, |()| StopRemedy::AgentEnded));
        self.settle_stop();
    }

    /// A restart has ended every process, which is more than any of the Stops asked for.
    pub(super) fn settle_stops_after_restart(&mut self) {
        while let Some(stopping) = self.saved.stops.front_mut() {
            stopping.receipt.remedy = Some(StopRemedy::Restart);
            self.settle_stop();
        }
    }

    fn settle_stop(&mut self) {
        let Some(PendingStop { id, extent, post, mut receipt, .. }) = self.saved.stops.pop_front() else { return };
        if !matches!(extent, ResolvedStop::Tasks(_)) {
            // A request of the stopped run can have crossed the Stop.
            self.close_cards_of_turn(&CardOutcome::TurnEnded);
        }
        if let ResolvedStop::Turn { .. } = extent {
            // The run that answered may not have been the last that the Stop cut short.
            receipt.finished_first &= !self.saved.queue.iter().any(|entry| entry.stopped);
            self.keep_newer_requests();
            let unreceived = self.take_entries(|entry| entry.stopped && !entry.is_received());
            self.settle(&unreceived, MessageState::Stopped);
            self.end_turn(TurnEnding::Stopped);
        }
        self.record(HistoryRecord::StopSettled(id, receipt.clone()));
        let worth_telling = receipt.has_more() || (receipt.task.is_some() && receipt.remedy.is_some());
        match (post, receipt.is_announced()) {
            (Some(post), false) => self.out.writes.push(Write::Remove(post)),
            (Some(post), true) => self.show(post, Notice::Stopped(receipt)),
            (None, true) if worth_telling => self.show(id, Notice::Stopped(receipt)),
            (None, _) => {}
        }
    }

    /// A message from after the Stop is answered, even if it had been steered into the turn that was stopped.
    fn keep_newer_requests(&mut self) {
        for entry in self.saved.queue.iter_mut().filter(|entry| !entry.stopped) {
            if let Delivery::Received(_) = entry.delivery {
                entry.request = entry.request.clone().resumed();
                self.out.records.push(entry.move_to(Delivery::Waiting));
            } else if let Delivery::InDoubt { loss, .. } = &mut entry.delivery {
                *loss = ProcessLoss::Stop;
            }
        }
    }
}

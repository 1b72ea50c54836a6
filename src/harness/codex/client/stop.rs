//! Carries out a Stop: pause the goal, interrupt each turn, terminate each command, and look again.
//!
//! Codex does none of these as part of another, and no reply of its proves anything. Only a turn's end confirms an
//! interrupt, and only a later listing confirms that a command is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::asks::CodexAsks;
use super::context::{CallFailure, CodexContext, CodexPurpose, CodexResult};
use super::goal::{GoalTracker, PauseReason};
use super::run::CodexRuns;
use super::tasks::{CodexTasks, TaskScope};
use crate::conversation::agent::{Event, PauseOutcome, RemainingTasks, StopReport};
use crate::conversation::{RunId, SessionId, StopId, TaskId};
use crate::harness::codex::wire::TerminateReply;
use crate::harness::json;
use crate::harness::machine::{LeftoverSearch, MachineEffect};
use crate::harness::translate::count;
use crate::process::Leftovers;

/// How long the interrupts wait for the goal's pause.
const PAUSE_HEAD_START: Duration = Duration::from_millis(750);
/// How long after a goal was paused its next turn can still start.
const LATE_GOAL_TURN: Duration = Duration::from_millis(300);
/// How long the commands wait for the helpers to end. Ending a command wakes the turn that waits for it.
const HELPER_TIMEOUT: Duration = Duration::from_secs(3);
/// The time for a whole Stop. The core ends the process when one has taken five seconds.
const BUDGET: Duration = Duration::from_millis(4500);
/// The least time that a call gets, however little of the budget is left.
const MIN_CALL_TIMEOUT: Duration = Duration::from_millis(200);
/// How soon an interrupt that was refused is sent again.
const RETRY_DELAY: Duration = Duration::from_millis(400);
/// How often a Stop lists the commands. This is enough for those that begin while it is under way.
const MAX_LISTINGS: u8 = 4;
/// How much older a command's process can be than Codex's notification of it.
const NOTIFICATION_LAG: Duration = Duration::from_millis(900);

/// Our own number for a Stop. The core's would not do, since the guard begins Stops without an order.
pub type StopKey = StopId;

/// The calls that a Stop makes to end something.
pub enum StopCall {
    Interrupt(TurnToInterrupt),
    Terminate(TaskId),
}

/// A turn that a Stop is to end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TurnToInterrupt {
    thread: SessionId,
    turn: RunId,
    /// Whether `turn/started` has come. Until then, Codex refuses to interrupt a turn by its id.
    has_started: bool,
}

/// What Codex has said to a [`StopCall`].
#[derive(Clone, Copy, PartialEq, Eq)]
enum StopCallStatus {
    Unanswered,
    Accepted,
    /// Codex said no. For a turn or a command that is gone, this means that it had ended by itself.
    Refused {
        at: Instant,
    },
}

impl StopCallStatus {
    fn is_refused(self) -> bool {
        matches!(self, Self::Refused { .. })
    }
}

/// The other parts of the client, which a Stop works on.
pub struct StopContext<'a, 'cx> {
    pub cx: &'a mut CodexContext<'cx>,
    pub runs: &'a CodexRuns,
    pub goals: &'a mut GoalTracker,
    pub tasks: &'a mut CodexTasks,
    pub asks: &'a mut CodexAsks,
}

/// One Stop that is under way.
pub struct CodexStop {
    /// The core's id for it. That is `None` for a Stop that the guard began, of which nobody waits to hear.
    pub order: Option<StopId>,
    key: StopKey,
    pub scope: TaskScope,
    began: Instant,
    pause: GoalPausePhase,
    interrupts: BTreeMap<TurnToInterrupt, StopCallStatus>,
    terminations: BTreeMap<TaskId, StopCallStatus>,
    /// The threads in which a command was terminated.
    terminated_in: BTreeSet<SessionId>,
    /// Something has happened since the last listing.
    needs_listing: bool,
    listings_so_far: u8,
    /// Why the last listing was incomplete.
    listing_failure: Option<CallFailure>,
    leftovers: LeftoverPhase,
}

/// How far a Stop has got with the goal.
enum GoalPausePhase {
    Pending,
    /// A turn of the goal may still start until `quiet_at`.
    Done {
        quiet_at: Instant,
    },
}

/// How far a Stop has got with the processes that Codex has lost track of.
enum LeftoverPhase {
    NotBegun,
    Ending {
        deadline: Instant,
    },
    /// This many process trees were ended.
    Ended(u32),
    /// The leftovers cannot be told from the processes of other work.
    Skipped,
    Failed,
}

impl CodexStop {
    /// Begins a Stop. One that ends the run first has the goal paused.
    pub fn begin(
        cx: &mut CodexContext<'_>,
        goals: &mut GoalTracker,
        key: StopKey,
        order: Option<StopId>,
        scope: TaskScope,
    ) -> Self {
        let pause = match scope {
            TaskScope::AllBut(_) => {
                goals.pause(cx, if order.is_some() { PauseReason::Stop } else { PauseReason::Background });
                GoalPausePhase::Pending
            }
            TaskScope::Only(_) => GoalPausePhase::Done { quiet_at: cx.now() },
        };
        Self {
            order,
            key,
            scope,
            began: cx.now(),
            pause,
            interrupts: BTreeMap::new(),
            terminations: BTreeMap::new(),
            terminated_in: BTreeSet::new(),
            needs_listing: true,
            listings_so_far: 0,
            listing_failure: None,
            leftovers: LeftoverPhase::NotBegun,
        }
    }

    pub fn on_reply(&mut self, call: StopCall, result: CodexResult, now: Instant) {
        let status = match result {
            Err(CallFailure::TimedOut) => StopCallStatus::Unanswered,
            Ok(reply) if json::read::<TerminateReply>(&reply).terminated != Some(false) => StopCallStatus::Accepted,
            _ => StopCallStatus::Refused { at: now },
        };
        match call {
            StopCall::Interrupt(turn) => self.interrupts.insert(turn, status),
            StopCall::Terminate(task) => self.terminations.insert(task, status),
        };
    }

    pub fn on_listing_failed(&mut self, failure: CallFailure) {
        self.listing_failure = Some(failure);
    }

    pub fn on_leftovers_ended(&mut self, count: Option<u32>) {
        self.leftovers = count.map_or(LeftoverPhase::Failed, LeftoverPhase::Ended);
    }

    pub fn ends_the_run(&self) -> bool {
        matches!(self.scope, TaskScope::AllBut(_))
    }

    fn is_pausing(&self) -> bool {
        matches!(self.pause, GoalPausePhase::Pending)
    }

    /// Does what is due. Returns what was ended, once there is no more to do.
    pub fn advance(&mut self, parts: &mut StopContext<'_, '_>, launched: Instant) -> Option<StopReport> {
        self.take_pause_outcome(parts.cx, parts.goals);
        if self.is_pausing() && !parts.cx.reached(self.began + PAUSE_HEAD_START) {
            return None;
        }
        self.interrupt_turns(parts);
        parts.asks.cancel(parts.cx, |thread| parts.tasks.covers(&self.scope, thread));
        let is_done = self.turns_are_over(parts)
            && self.end_commands(parts.cx, parts.tasks)
            && self.end_leftovers(parts.cx, parts.tasks, launched)
            && !self.is_pausing();
        if is_done { Some(self.report(parts)) } else { None }
    }

    fn take_pause_outcome(&mut self, cx: &mut CodexContext<'_>, goals: &mut GoalTracker) {
        if !self.is_pausing() {
            return;
        }
        let Some(outcome) = goals.take_pause_outcome() else { return };
        let had_goal = !matches!(outcome, PauseOutcome::NoActiveGoal | PauseOutcome::Unsupported);
        let quiet_at = if had_goal { (cx.now() + LATE_GOAL_TURN).min(self.began + BUDGET) } else { cx.now() };
        self.pause = GoalPausePhase::Done { quiet_at };
        if self.order.is_some() {
            cx.emit(Event::GoalPause(outcome));
        }
    }

    /// The turns in the Stop's scope that run or are about to.
    fn turns_left(&self, StopContext { cx, runs, tasks, .. }: &StopContext<'_, '_>) -> Vec<TurnToInterrupt> {
        let mut turns = Vec::new();
        for (thread, turn) in tasks.running().filter(|(thread, _)| tasks.covers(&self.scope, thread)) {
            turns.push(TurnToInterrupt { thread: thread.clone(), turn: turn.clone(), has_started: true });
        }
        if self.ends_the_run()
            && runs.live().is_none()
            && let Some(turn) = runs.promised()
        {
            turns.push(TurnToInterrupt { thread: cx.main.clone(), turn: turn.clone(), has_started: false });
        }
        // A parent goes first, or it would act on its helper's end.
        turns.sort_by_key(|turn| tasks.depth(&turn.thread));
        turns
    }

    fn interrupt_turns(&mut self, parts: &mut StopContext<'_, '_>) {
        for target in self.turns_left(parts) {
            let is_due = match self.interrupts.get(&target) {
                None => true,
                Some(&StopCallStatus::Refused { at }) => {
                    let retry_at = at + RETRY_DELAY;
                    retry_at < self.began + HELPER_TIMEOUT && parts.cx.reached(retry_at)
                }
                Some(_) => false,
            };
            if is_due {
                // A blank id means whatever runs, and nothing newer can: no prompt follows a Stop that is under way.
                let turn = if target.has_started { target.turn.as_str() } else { "" };
                let params = json!({"threadId": target.thread, "turnId": turn});
                self.interrupts.insert(target.clone(), StopCallStatus::Unanswered);
                self.needs_listing = true;
                let purpose = CodexPurpose::Stop(self.key, StopCall::Interrupt(target));
                parts.cx.call("turn/interrupt", params, purpose, Some(BUDGET));
            }
        }
    }

    /// Whether the turns have ended, or have been waited for long enough.
    fn turns_are_over(&self, parts: &mut StopContext<'_, '_>) -> bool {
        // The run and its prompts are awaited without limit: if they never end, the core ends the process.
        if self.ends_the_run() && !parts.runs.is_at_rest() {
            return false;
        }
        let helper_deadline = self.began + HELPER_TIMEOUT;
        if !self.turns_left(parts).is_empty() && !parts.cx.reached(helper_deadline) {
            return false;
        }
        if let Some(until) = parts.tasks.starting_until(&self.scope)
            && !parts.cx.reached(until.min(helper_deadline))
        {
            return false;
        }
        // An interrupt of the main thread halts the goal, so that no late turn of it can start.
        let main_was_running = self.interrupts.keys().any(|turn| parts.cx.is_main(&turn.thread));
        match self.pause {
            GoalPausePhase::Done { quiet_at } => main_was_running || parts.cx.reached(quiet_at),
            GoalPausePhase::Pending => true,
        }
    }

    /// Lists and terminates commands in turn. Returns whether there is no more to do about them.
    fn end_commands(&mut self, cx: &mut CodexContext<'_>, tasks: &CodexTasks) -> bool {
        let is_waiting = cx.awaits(|purpose| match purpose {
            CodexPurpose::List(listing) => listing.stop == Some(self.key),
            CodexPurpose::Stop(key, StopCall::Terminate(_)) => *key == self.key,
            _ => false,
        });
        if is_waiting {
            return false;
        }
        if self.cannot_list_commands() {
            return true;
        }
        // Each call gets half of what is left, so that there is time for those after one that is never answered.
        let timeout = (self.time_left(cx) / 2).max(MIN_CALL_TIMEOUT);
        if std::mem::take(&mut self.needs_listing) && self.listings_so_far < MAX_LISTINGS {
            let threads = self.threads_to_list(cx, tasks);
            if !threads.is_empty() {
                self.listings_so_far += 1;
                self.listing_failure = None;
                for thread in threads {
                    CodexTasks::list(cx, thread, Some(self.key), timeout);
                }
                return false;
            }
        }
        for command in tasks.commands_in(&self.scope) {
            if let Some(process) = &command.process
                && !self.terminations.contains_key(&command.id)
            {
                self.terminations.insert(command.id.clone(), StopCallStatus::Unanswered);
                self.terminated_in.insert(command.thread.clone());
                self.needs_listing = true;
                let params = json!({"threadId": command.thread, "processId": process});
                let purpose = CodexPurpose::Stop(self.key, StopCall::Terminate(command.id.clone()));
                cx.call("thread/backgroundTerminals/terminate", params, purpose, Some(timeout));
            }
        }
        !self.needs_listing
    }

    /// The threads that may have commands to end.
    fn threads_to_list(&self, cx: &CodexContext<'_>, tasks: &CodexTasks) -> BTreeSet<SessionId> {
        let mut threads = self.terminated_in.clone();
        threads.extend(self.interrupts.keys().map(|turn| turn.thread.clone()));
        threads.extend(tasks.commands_in(&self.scope).map(|command| command.thread.clone()));
        if self.ends_the_run() {
            threads.insert(cx.main.clone());
        }
        threads
    }

    /// Ends the processes that Codex has lost track of. Returns whether there is no more to do about them.
    ///
    /// Outside its sandbox, Codex loses a command's children that start a process session of their own.
    fn end_leftovers(&mut self, cx: &mut CodexContext<'_>, tasks: &CodexTasks, launched: Instant) -> bool {
        if matches!(self.leftovers, LeftoverPhase::NotBegun) {
            self.leftovers = match self.leftovers_since(cx, tasks, launched) {
                Some(since) => {
                    let which = if self.cannot_list_commands() { Leftovers::Detached } else { Leftovers::Orphans };
                    let search = LeftoverSearch { which, max_age: cx.now() - since + NOTIFICATION_LAG };
                    cx.out.push(MachineEffect::EndLeftovers(self.key, vec![search]));
                    LeftoverPhase::Ending { deadline: cx.now() + self.time_left(cx).max(MIN_CALL_TIMEOUT) }
                }
                None => LeftoverPhase::Skipped,
            };
        }
        match self.leftovers {
            LeftoverPhase::Ending { deadline } => cx.reached(deadline),
            _ => true,
        }
    }

    /// The moment since which every leftover must be this Stop's to end, if there is one.
    ///
    /// Nothing says whose a leftover is, so it is ended only if no other work can have left it.
    fn leftovers_since(&self, cx: &CodexContext<'_>, tasks: &CodexTasks, launched: Instant) -> Option<Instant> {
        if tasks.has_more_than(&self.scope) {
            return None;
        }
        match &self.scope {
            TaskScope::AllBut(spared) if spared.since.is_none() => Some(launched),
            TaskScope::AllBut(_) => None,
            TaskScope::Only(chosen) => {
                chosen.since.filter(|&since| tasks.since(cx.main).is_none_or(|last_run| last_run <= since))
            }
        }
    }

    /// Counts what was ended, and says what remains.
    fn report(&self, parts: &mut StopContext<'_, '_>) -> StopReport {
        let turns_left = self.turns_left(parts);
        let StopContext { cx, tasks, .. } = parts;
        let leftovers = if let LeftoverPhase::Ended(count) = self.leftovers { Some(count) } else { None };
        if self.cannot_list_commands() && leftovers.is_some() {
            tasks.forget_commands(&self.scope);
        }
        let commands_left: Vec<_> = tasks.commands_in(&self.scope).map(|command| &command.id).collect();

        let unanswered = Some(&StopCallStatus::Unanswered);
        let has_unanswered_call = turns_left.iter().any(|turn| self.interrupts.get(turn) == unanswered)
            || commands_left.iter().any(|&id| self.terminations.get(id) == unanswered);
        let has_failed_check = (self.listing_failure.is_some() && !self.cannot_list_commands())
            || matches!(self.leftovers, LeftoverPhase::Failed | LeftoverPhase::Ending { .. });
        let remains = if has_unanswered_call || has_failed_check {
            RemainingTasks::Unknown
        } else if turns_left.is_empty() && commands_left.is_empty() {
            RemainingTasks::Nothing
        } else {
            RemainingTasks::StillRunning
        };

        let helpers = self
            .interrupts
            .iter()
            .filter(|(turn, status)| !cx.is_main(&turn.thread) && !turns_left.contains(turn) && !status.is_refused());
        let terminated =
            self.terminations.iter().filter(|(id, status)| !commands_left.contains(id) && !status.is_refused());
        StopReport {
            // A leftover is most likely what remains of a command that was counted.
            commands: count(terminated).max(leftovers.unwrap_or(0)),
            helpers: count(helpers),
            remains,
            unlisted: self.cannot_list_commands(),
        }
    }

    /// Whether the installed Codex has turned out to have no way to list or terminate commands.
    fn cannot_list_commands(&self) -> bool {
        matches!(self.listing_failure, Some(CallFailure::Unsupported))
    }

    fn time_left(&self, cx: &CodexContext<'_>) -> Duration {
        (self.began + BUDGET).saturating_duration_since(cx.now())
    }
}

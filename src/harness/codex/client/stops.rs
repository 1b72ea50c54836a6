//! Keeps the Stops that are under way, and begins another if stopped work starts again by itself.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::context::{CallFailure, CodexContext, CodexResult};
use super::goal::GoalTracker;
use super::stop::{CodexStop, StopCall, StopContext, StopKey};
use super::tasks::{CodexTasks, TaskScope};
use crate::conversation::StopId;
use crate::conversation::agent::{Event, StopOrder, StopScope};

/// The Stops that are under way.
pub struct CodexStops {
    /// When Codex was started.
    launched: Instant,
    last_key: u32,
    active: BTreeMap<StopKey, CodexStop>,
    guard: Option<StopGuard>,
}

/// Watches over what the last Stop of a run has ended. Until new work is asked for, whatever starts there is ended too.
struct StopGuard {
    scope: TaskScope,
    /// The ids of the turns and commands that were last found there, and so have had their Stop.
    already_stopped: BTreeSet<String>,
}

impl CodexStops {
    pub fn new(launched: Instant) -> Self {
        Self { launched, last_key: 0, active: BTreeMap::new(), guard: None }
    }

    pub fn on_order(
        &mut self,
        cx: &mut CodexContext<'_>,
        goals: &mut GoalTracker,
        tasks: &CodexTasks,
        order: StopOrder,
    ) {
        let scope = match order.scope {
            StopScope::Tasks(chosen) => tasks.only(&chosen),
            StopScope::Run { spare } => {
                self.stop_guarding();
                tasks.all_but(&spare)
            }
        };
        self.begin(cx, goals, Some(order.id), scope);
    }

    /// Drops the guard, and the Stops that it began.
    pub fn stop_guarding(&mut self) {
        self.guard = None;
        self.active.retain(|_, stop| stop.order.is_some());
    }

    pub fn is_ending_the_run(&self) -> bool {
        self.active.values().any(CodexStop::ends_the_run)
    }

    pub fn on_reply(&mut self, key: StopKey, call: StopCall, result: CodexResult, now: Instant) {
        if let Some(stop) = self.active.get_mut(&key) {
            stop.on_reply(call, result, now);
        }
    }

    pub fn on_listing_failed(&mut self, key: StopKey, failure: CallFailure) {
        if let Some(stop) = self.active.get_mut(&key) {
            stop.on_listing_failed(failure);
        }
    }

    pub fn on_leftovers_ended(&mut self, key: StopKey, count: Option<u32>) {
        if let Some(stop) = self.active.get_mut(&key) {
            stop.on_leftovers_ended(count);
        }
    }

    /// Takes each Stop as far as it can go now, and begins one if the guard finds new work.
    pub fn advance(&mut self, parts: &mut StopContext<'_, '_>) {
        let finds_new_work =
            |guard: &mut StopGuard| !running_ids(parts.tasks, &guard.scope).is_subset(&guard.already_stopped);
        if let Some(guard) = self.guard.take_if(finds_new_work) {
            self.begin(parts.cx, parts.goals, None, guard.scope);
        }
        self.active.retain(|_, stop| {
            let Some(report) = stop.advance(parts, self.launched) else { return true };
            parts.tasks.report(parts.cx);
            if let Some(order) = stop.order {
                parts.cx.emit(Event::StopDone(order, report));
            }
            if stop.ends_the_run() {
                let already_stopped = running_ids(parts.tasks, &stop.scope);
                self.guard = Some(StopGuard { scope: stop.scope.clone(), already_stopped });
            }
            false
        });
    }

    fn begin(&mut self, cx: &mut CodexContext<'_>, goals: &mut GoalTracker, order: Option<StopId>, scope: TaskScope) {
        self.last_key += 1;
        let key = StopId(self.last_key);
        self.active.insert(key, CodexStop::begin(cx, goals, key, order, scope));
    }
}

/// The ids of the turns and commands that run in `scope`.
fn running_ids(tasks: &CodexTasks, scope: &TaskScope) -> BTreeSet<String> {
    let turns = tasks.running().filter(|(thread, _)| tasks.covers(scope, thread)).map(|(_, turn)| turn.to_string());
    turns.chain(tasks.commands_in(scope).map(|command| command.id.to_string())).collect()
}

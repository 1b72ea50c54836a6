//! Which helpers and commands a Stop ends, and which it spares.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::{CodexTasks, TrackedCommand, TrackedThread, task_id};
use crate::conversation::{RunId, SessionId, TaskId};

/// How long a helper that was announced is expected to take to start its first turn.
const HELPER_START_TIME: Duration = Duration::from_secs(2);

/// Some tasks, with the descendants and commands of the helpers among them.
#[derive(Clone)]
pub struct TaskSelection {
    /// The thread of each helper, with the turn that was selected.
    helpers: BTreeMap<SessionId, RunId>,
    commands: Vec<TaskId>,
    /// When the oldest of them began.
    pub since: Option<Instant>,
}

/// The work that a Stop is to end.
#[derive(Clone)]
pub enum TaskScope {
    AllBut(TaskSelection),
    Only(TaskSelection),
}

impl CodexTasks {
    /// The scope of a Stop that ends only these tasks. A helper whose turn has ended is not in it.
    pub fn only(&self, tasks: &[TaskId]) -> TaskScope {
        TaskScope::Only(self.select(tasks, |thread| thread.is_running))
    }

    /// The scope of a Stop that spares these tasks. A helper whose turn has ended still spares what it started.
    pub fn all_but(&self, tasks: &[TaskId]) -> TaskScope {
        TaskScope::AllBut(self.select(tasks, |_| true))
    }

    fn select(&self, tasks: &[TaskId], is_eligible: impl Fn(&TrackedThread) -> bool) -> TaskSelection {
        let mut helpers = BTreeMap::new();
        let mut commands = Vec::new();
        let mut starts = Vec::new();
        for (id, thread) in self.threads.iter().filter(|(_, thread)| is_eligible(thread)) {
            if let Some(turn) = &thread.turn
                && tasks.contains(&task_id(id, turn.as_str()))
            {
                helpers.insert(id.clone(), turn.clone());
                starts.push(thread.since);
            }
        }
        for command in self.commands.iter().filter(|command| tasks.contains(&command.id)) {
            commands.push(command.id.clone());
            starts.push(command.since);
        }
        TaskSelection { helpers, commands, since: starts.into_iter().min() }
    }

    /// Whether `scope` takes in what the thread is doing now.
    pub fn covers(&self, scope: &TaskScope, thread: &SessionId) -> bool {
        match scope {
            TaskScope::AllBut(spared) => !self.descends_from(spared, thread),
            TaskScope::Only(chosen) => {
                self.descends_from(chosen, thread) && self.restarted_at(chosen, thread).is_none()
            }
        }
    }

    /// The commands that `scope` takes in.
    pub fn commands_in<'a>(&'a self, scope: &'a TaskScope) -> impl Iterator<Item = &'a TrackedCommand> {
        self.commands.iter().filter(move |command| match scope {
            TaskScope::AllBut(spared) => {
                !spared.commands.contains(&command.id) && !self.descends_from(spared, &command.thread)
            }
            TaskScope::Only(chosen) => {
                let is_newer = self.restarted_at(chosen, &command.thread).is_some_and(|since| command.since >= since);
                chosen.commands.contains(&command.id) || (self.descends_from(chosen, &command.thread) && !is_newer)
            }
        })
    }

    /// Whether anything outside `scope` is alive.
    pub fn has_more_than(&self, scope: &TaskScope) -> bool {
        self.commands_in(scope).count() < self.commands.len() || self.running().any(|(id, _)| !self.covers(scope, id))
    }

    /// Until when a helper in `scope` may still be about to start its first turn.
    pub fn starting_until(&self, scope: &TaskScope) -> Option<Instant> {
        let starting = self.threads.iter().filter(|(_, thread)| thread.turn.is_none() && thread.parent.is_some());
        starting.filter(|(id, _)| self.covers(scope, id)).map(|(_, thread)| thread.since + HELPER_START_TIME).max()
    }

    /// When `thread` was started again after it was selected. What it does from then on is other work.
    fn restarted_at(&self, selection: &TaskSelection, thread: &SessionId) -> Option<Instant> {
        let selected = selection.helpers.get(thread)?;
        self.threads.get(thread).filter(|thread| thread.turn.as_ref() != Some(selected)).map(|thread| thread.since)
    }

    /// Whether `thread` or one of its ancestors is selected.
    fn descends_from(&self, selection: &TaskSelection, thread: &SessionId) -> bool {
        self.lineage(thread).any(|ancestor| selection.helpers.contains_key(ancestor))
    }
}

//! The helpers and commands that are running, in the foreground and the background.

use super::wire::{MessageBlock, TaskReport};
use crate::conversation::TaskId;
use crate::conversation::agent::{StopReport, Task, TaskKind};
use crate::harness::translate::{count, label};

/// The most tasks, and the most shell calls, that are tracked. Claude Code's own limits are far lower.
pub const MAX_TRACKED: usize = 512;

/// What Claude Code has running, as its frames have told.
#[derive(Default)]
pub struct ClaudeTasks {
    tasks: Vec<ClaudeTask>,
    /// The open calls that run commands. A foreground command becomes a task only after three seconds.
    calls: Vec<ShellCall>,
}

/// A task that has started and not ended.
pub struct ClaudeTask {
    /// Claude Code's name for it, which a helper keeps when it starts again.
    pub name: String,
    pub task: Task,
    is_background: bool,
    /// The name of the helper that started it.
    parent: Option<String>,
    /// The id of the [`ShellCall`] that it runs.
    call_id: Option<String>,
}

/// A call of a tool that runs a command.
struct ShellCall {
    id: String,
    /// The name of the helper that made it.
    helper: Option<String>,
    command: String,
    /// The call waits for a person or was denied, so nothing of it runs.
    is_blocked: bool,
}

impl ClaudeTasks {
    /// Takes in a tool call of `helper`, or of the main agent.
    pub fn call_began(&mut self, call: &MessageBlock, helper: Option<&str>) {
        if let (Some(id), Some(command)) = (&call.id, &call.input.command)
            && matches!(call.name.as_deref(), Some("Bash" | "Monitor"))
            && self.calls.len() < MAX_TRACKED
        {
            let helper = helper.map(label);
            self.calls.push(ShellCall { id: label(id), helper, command: label(command), is_blocked: false });
        }
    }

    pub fn set_call_blocked(&mut self, id: &str, is_blocked: bool) {
        for call in self.calls.iter_mut().filter(|call| call.id == id) {
            call.is_blocked = is_blocked;
        }
    }

    pub fn call_ended(&mut self, id: &str) {
        self.calls.retain(|call| call.id != id);
    }

    /// Forgets the main agent's foreground work, which cannot outlast the run, whether or not its end was announced.
    pub fn run_ended(&mut self) {
        self.calls.retain(|call| call.helper.is_some());
        self.tasks.retain(|live| live.is_background || live.parent.is_some());
    }

    /// Takes in the list of all background tasks.
    pub fn background_listed(&mut self, listed: &[TaskReport]) {
        let is_listed = |name: &str| listed.iter().any(|report| report.task_id.as_deref() == Some(name));
        self.tasks.retain(|live| !live.is_background || is_listed(&live.name));
        for report in listed.iter().take(MAX_TRACKED) {
            self.merge(report, true);
        }
    }

    pub fn task_started(&mut self, report: &TaskReport) {
        self.merge(report, report.is_backgrounded);
    }

    /// Forgets a task and its calls, unless the report is about an earlier start of the same helper.
    pub fn task_ended(&mut self, report: &TaskReport) {
        let Some(name) = report.task_id.as_deref() else { return };
        let is_same_start = |live: &ClaudeTask| report.run_id.as_deref().is_none_or(|id| id == live.task.id.as_str());
        self.tasks.retain(|live| live.name != name || !is_same_start(live));
        if self.named(name).is_none() {
            self.calls.retain(|call| call.helper.as_deref() != Some(name));
        }
    }

    pub fn all(&self) -> &[ClaudeTask] {
        &self.tasks
    }

    pub fn background(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|live| live.is_background).map(|live| &live.task)
    }

    pub fn named(&self, name: &str) -> Option<&ClaudeTask> {
        self.tasks.iter().find(|live| live.name == name)
    }

    /// Whether the run waits for this helper, so that its steps are the run's.
    pub fn holds_up_run(&self, helper: &str) -> bool {
        self.named(helper).is_some() && self.lineage(helper).all(|live| !live.is_background)
    }

    /// The names of these tasks and of their descendants.
    pub fn with_descendants(&self, ids: &[TaskId]) -> Vec<String> {
        let chosen = self.tasks.iter().filter(|live| ids.contains(&live.task.id));
        let mut names = chosen.map(|live| live.name.clone()).collect();
        self.add_descendants(&mut names);
        names
    }

    /// Adds to `names` the descendants of the tasks in it, also of those that have ended.
    pub fn add_descendants(&self, names: &mut Vec<String>) {
        while names.len() < MAX_TRACKED {
            let is_new_child = |live: &&ClaudeTask| {
                live.parent.as_ref().is_some_and(|parent| names.contains(parent)) && !names.contains(&live.name)
            };
            let Some(child) = self.tasks.iter().find(is_new_child) else { return };
            names.push(child.name.clone());
        }
    }

    /// Counts the tasks that `is_target` picks by name, and the calls of the helpers that it picks.
    ///
    /// It is given `None` for the main agent's calls.
    pub fn count_running(&self, is_target: impl Fn(Option<&str>) -> bool) -> StopReport {
        let tasks =
            |kind| count(self.tasks.iter().filter(|live| live.task.kind == kind && is_target(Some(&live.name))));
        let is_task = |call: &ShellCall| self.tasks.iter().any(|live| live.call_id.as_ref() == Some(&call.id));
        let calls =
            self.calls.iter().filter(|call| !call.is_blocked && !is_task(call) && is_target(call.helper.as_deref()));
        StopReport {
            commands: tasks(TaskKind::Command) + count(calls),
            helpers: tasks(TaskKind::Helper),
            ..StopReport::default()
        }
    }

    /// A task, its parent and so on.
    fn lineage(&self, name: &str) -> impl Iterator<Item = &ClaudeTask> {
        std::iter::successors(self.named(name), |live| self.named(live.parent.as_ref()?)).take(self.tasks.len())
    }

    /// Adds what a report says of a live task. The list and `task_started` each tell a part, in either order.
    fn merge(&mut self, report: &TaskReport, is_background: bool) {
        let Some(name) = report.task_id.as_deref().map(label) else { return };
        let id = report.run_id.as_deref().map(|id| TaskId::from(label(id)));
        if let Some(id) = &id {
            // A helper that starts again is a new task.
            self.tasks.retain(|live| live.name != name || live.task.id == *id);
        }
        if self.named(&name).is_none() && self.tasks.len() < MAX_TRACKED {
            let task = Task {
                id: id.unwrap_or_else(|| name.as_str().into()),
                kind: if report.is_command() { TaskKind::Command } else { TaskKind::Helper },
                title: report.description.as_deref().map_or_else(|| name.clone(), label),
            };
            self.tasks.push(ClaudeTask { name: name.clone(), task, is_background, parent: None, call_id: None });
        }
        let Some(live) = self.tasks.iter_mut().find(|live| live.name == name) else { return };
        live.is_background |= is_background;
        if let Some(parent) = &report.parent_task_id {
            live.parent = Some(label(parent));
        }
        if let Some(call) = self.calls.iter().find(|call| report.tool_use_id.as_deref() == Some(&call.id)) {
            live.task.title.clone_from(&call.command);
            live.call_id = Some(call.id.clone());
            if live.parent.is_none() {
                live.parent.clone_from(&call.helper);
            }
        }
    }
}

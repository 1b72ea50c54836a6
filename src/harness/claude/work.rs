//! The helpers and commands that are running, in the foreground and the background.

use serde_json::Value;

use crate::conversation::TaskId;
use crate::conversation::agent::{StopReport, Task, TaskKind};
use crate::harness::machine::{count, items, label, words};

/// For tasks, and for shell calls. Claude Code's own limits are far lower.
pub const LIMIT: usize = 512;

#[derive(Default)]
pub struct Work {
    tasks: Vec<Live>,
    /// A foreground command becomes a task only after three seconds, so until then it is known from its call.
    calls: Vec<Call>,
}

pub struct Live {
    /// Claude Code's name for it, which a helper keeps when it starts again.
    pub name: String,
    pub task: Task,
    background: bool,
    parent: Option<String>,
    call: Option<String>,
}

struct Call {
    id: String,
    /// The helper that made it.
    owner: Option<String>,
    command: String,
    /// It waits for a person or was denied, so nothing of it runs.
    asking: bool,
}

impl Work {
    pub fn call_began(&mut self, call: &Value, owner: Option<&str>) {
        if let (Some(id), Some(command)) = (text(&call["id"]), text(&call["input"]["command"]))
            && matches!(call["name"].as_str(), Some("Bash" | "Monitor"))
            && self.calls.len() < LIMIT
        {
            self.calls.push(Call { id, owner: owner.map(label), command, asking: false });
        }
    }

    pub fn call_asks(&mut self, id: &str, asking: bool) {
        self.calls.iter_mut().filter(|call| call.id == id).for_each(|call| call.asking = asking);
    }

    pub fn call_ended(&mut self, id: &Value) {
        self.calls.retain(|call| *id != call.id);
    }

    /// Foreground work cannot outlast the run, whether or not its end was announced.
    pub fn run_ended(&mut self) {
        self.calls.retain(|call| call.owner.is_some());
        self.tasks.retain(|live| live.background || live.parent.is_some());
    }

    /// Takes in a `system` frame, if it is about tasks.
    pub fn observe(&mut self, frame: &Value) {
        match frame["subtype"].as_str().unwrap_or_default() {
            "background_tasks_changed" => {
                let listed = items(&frame["tasks"]);
                self.tasks.retain(|live| !live.background || listed.iter().any(|task| task["task_id"] == live.name));
                listed.iter().take(LIMIT).for_each(|task| self.note(task, true));
            }
            "task_started" => self.note(frame, frame["is_backgrounded"] == true),
            "task_notification" => self.forget(frame),
            "task_updated" if matches!(frame["patch"]["status"].as_str(), Some("completed" | "failed" | "killed")) => {
                self.forget(frame);
            }
            _ => {}
        }
    }

    pub fn background(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|live| live.background).map(|live| &live.task)
    }

    pub fn named(&self, name: &str) -> Option<&Live> {
        self.tasks.iter().find(|live| live.name == name)
    }

    /// Whether the run waits for this helper, so that its steps are the run's.
    pub fn holds_up_run(&self, helper: &str) -> bool {
        self.named(helper).is_some_and(|_| self.lineage(helper).all(|live| !live.background))
    }

    /// The names of these tasks and of their descendants.
    pub fn family(&self, ids: &[TaskId]) -> Vec<String> {
        let named = self.tasks.iter().filter(|live| ids.contains(&live.task.id));
        let mut family = named.map(|live| live.name.clone()).collect();
        self.add_descendants(&mut family);
        family
    }

    /// It finds the children of a member that has ended, too.
    pub fn add_descendants(&self, family: &mut Vec<String>) {
        let joins = |live: &Live, family: &[String]| {
            live.parent.as_ref().is_some_and(|parent| family.contains(parent)) && !family.contains(&live.name)
        };
        while let Some(child) = self.tasks.iter().find(|live| family.len() < LIMIT && joins(live, family)) {
            family.push(child.name.clone());
        }
    }

    pub fn tasks(&self) -> &[Live] {
        &self.tasks
    }

    /// Counts the tasks that `aimed_at` picks by name, and the calls of the helpers that it picks. It is given `None`
    /// for the main agent's calls.
    pub fn tally(&self, aimed_at: impl Fn(Option<&str>) -> bool) -> StopReport {
        let tasks = |kind| count(self.tasks.iter().filter(|live| live.task.kind == kind && aimed_at(Some(&live.name))));
        let is_task = |call: &Call| self.tasks.iter().any(|live| live.call.as_ref() == Some(&call.id));
        let calls = self.calls.iter().filter(|call| !call.asking && !is_task(call) && aimed_at(call.owner.as_deref()));
        StopReport {
            commands: tasks(TaskKind::Command) + count(calls),
            helpers: tasks(TaskKind::Helper),
            ..StopReport::default()
        }
    }

    /// A task, its parent and so on.
    fn lineage(&self, name: &str) -> impl Iterator<Item = &Live> {
        std::iter::successors(self.named(name), |live| self.named(live.parent.as_ref()?)).take(self.tasks.len())
    }

    /// The list and `task_started` each tell a part, in either order.
    fn note(&mut self, told: &Value, background: bool) {
        let Some(name) = text(&told["task_id"]) else { return };
        let run = text(&told["run_id"]).map(TaskId::from);
        self.tasks.retain(|live| live.name != name || run.as_ref().is_none_or(|run| *run == live.task.id));
        if self.named(&name).is_none() && self.tasks.len() < LIMIT {
            let shell = words(&told["task_type"]).is_some_and(|kind| kind.contains("bash") || kind.contains("monitor"));
            let task = Task {
                id: run.unwrap_or_else(|| name.as_str().into()),
                kind: if shell { TaskKind::Command } else { TaskKind::Helper },
                title: text(&told["description"]).unwrap_or_else(|| name.clone()),
            };
            self.tasks.push(Live { name: name.clone(), task, background, parent: None, call: None });
        }
        let Some(live) = self.tasks.iter_mut().find(|live| live.name == name) else { return };
        live.background |= background;
        live.parent = text(&told["parent_task_id"]).or(live.parent.take());
        if let Some(call) = self.calls.iter().find(|call| told["tool_use_id"] == call.id) {
            live.task.title.clone_from(&call.command);
            live.call = Some(call.id.clone());
            live.parent = live.parent.take().or(call.owner.clone());
        }
    }

    fn forget(&mut self, frame: &Value) {
        let same_run = |live: &Live| words(&frame["run_id"]).is_none_or(|run| run == live.task.id.as_str());
        self.tasks.retain(|live| frame["task_id"] != live.name || !same_run(live));
        if words(&frame["task_id"]).is_some_and(|name| self.named(name).is_none()) {
            self.calls.retain(|call| call.owner.as_ref().is_none_or(|owner| frame["task_id"] != *owner));
        }
    }
}

fn text(value: &Value) -> Option<String> {
    words(value).map(label)
}

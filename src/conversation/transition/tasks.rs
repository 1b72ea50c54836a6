//! Shows the tasks that outlive their turn, in the one post that lists them.

use std::time::Duration;

use super::Transition;
use crate::conversation::agent::Task;
use crate::conversation::notice::{Notice, OfferReason, TaskRow};
use crate::conversation::state::process::ProcessState;
use crate::conversation::state::request::Request;
use crate::conversation::state::tasks::{TaskList, TrackedTask};
use crate::conversation::{Outage, TurnId, Write};

/// How long after its turn a task is listed. A command that ends just after its turn is not worth a post.
const LIST_AFTER: Duration = Duration::from_secs(1);

impl Transition<'_> {
    pub(super) fn on_tasks(&mut self, tasks: Vec<Task>) {
        let Some(origin) = &self.live.latest_origin else { return };
        self.live.may_run_unprompted |= !tasks.is_empty();
        let last_has_ended = tasks.is_empty() && !self.live.tasks.is_empty();
        self.live.tasks.update(tasks, origin);
        if last_has_ended {
            // A task's end can wake the agent, so it has not been idle for long yet.
            self.live.process.note_work_ended(self.now);
        }
    }

    /// Says which background work an outage has ended. An empty list alone would read as if the work had finished.
    pub(super) fn report_tasks_cut_off(&mut self, outage: Outage) {
        let mut tasks = std::mem::take(&mut self.saved.unlisted_tasks);
        if let Some(list) = &self.saved.task_list {
            // The receipt of a Stop tells of the tasks that it was ending.
            tasks.extend(list.rows.iter().filter(|row| !row.stopping).map(|row| row.task.clone()));
        }
        if !tasks.is_empty() {
            self.remove_task_list();
            let opener = self.saved.opener().cloned();
            let request = opener.map(|opener| Request::restart_tasks(opener, &tasks));
            let post = self.offer(OfferReason::TasksCutOff { tasks, outage }, request);
            // An agent that has other work coming is not given this too, unless a person asks for it.
            let has_other_work =
                self.saved.turn.is_some() || !self.saved.queue.is_empty() || self.saved.continuation.is_due();
            if outage == Outage::Restart && !has_other_work {
                self.plan_to_continue(post);
            }
        }
    }

    /// Lists every task at the end of the thread, where the person who asked is looking.
    pub(super) fn list_tasks(&mut self) {
        self.remove_task_list();
        if self.saved.proposals.any_waits() {
            self.post(Notice::OneOffs(self.saved.proposals.waiting().cloned().collect()));
        } else if self.live.tasks.is_empty() {
            self.post(Notice::Tasks(Vec::new()));
        }
        if !self.live.tasks.is_empty() {
            let post = self.saved.ids.allocate();
            self.saved.task_list = Some(TaskList { post, rows: Vec::new(), lists_all: true });
        }
    }

    fn remove_task_list(&mut self) {
        if let Some(list) = self.saved.task_list.take() {
            self.write(Write::Remove(list.post));
        }
    }

    pub(super) fn present_tasks(&mut self) {
        self.assign_task_rows();
        self.saved.unlisted_tasks = self.unlisted_tasks();
        let rows = self.task_rows();
        let is_up_to_date = match &self.saved.task_list {
            Some(list) => list.rows == rows && !rows.is_empty(),
            None => rows.is_empty(),
        };
        if is_up_to_date {
            return;
        }
        let list = match self.saved.task_list.take() {
            Some(list) => TaskList { rows, ..list },
            None => TaskList { post: self.saved.ids.allocate(), rows, lists_all: false },
        };
        self.show(list.post, Notice::Tasks(list.rows.clone()));
        if !list.rows.is_empty() {
            self.saved.task_list = Some(list);
        }
    }

    /// Gives a row to each task that is due to be listed.
    fn assign_task_rows(&mut self) {
        let ProcessState::Ready { idle_since, .. } = self.live.process else { return };
        let turn = self.saved.turn_id();
        if self.saved.task_list.as_ref().is_some_and(|list| list.lists_all) {
            self.live.tasks.assign_rows(&mut self.saved.ids, |_| true);
        } else if self.live.tasks.iter().any(|tracked| awaits_row(tracked, turn))
            && self.is_due(idle_since + LIST_AFTER)
        {
            self.live.tasks.assign_rows(&mut self.saved.ids, |tracked| awaits_row(tracked, turn));
        }
    }

    fn task_rows(&self) -> Vec<TaskRow> {
        if !self.live.process.is_ready() {
            return Vec::new();
        }
        let row = |tracked: &TrackedTask| {
            let stopping = self.saved.stops.cover_task(&tracked.task.id);
            Some(TaskRow { id: tracked.row?, task: tracked.task.clone(), stopping })
        };
        self.live.tasks.iter().filter_map(row).collect()
    }

    /// The tasks that wait for their rows, and that no Stop is ending.
    fn unlisted_tasks(&self) -> Vec<Task> {
        let is_unlisted = |tracked: &&TrackedTask| {
            awaits_row(tracked, self.saved.turn_id()) && !self.saved.stops.cover_task(&tracked.task.id)
        };
        self.live.tasks.iter().filter(is_unlisted).map(|tracked| tracked.task.clone()).collect()
    }
}

/// Whether a task has outlived its turn, and is not listed yet.
fn awaits_row(tracked: &TrackedTask, running_turn: Option<TurnId>) -> bool {
    tracked.row.is_none() && Some(tracked.origin.turn) != running_turn
}

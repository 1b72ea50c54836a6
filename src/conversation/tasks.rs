//! Helpers and commands that outlive their turn, and the one message that lists them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::Task;
use super::notice::{Notice, TaskRow};
use super::session::AgentProcess;
use super::state::SavedState;
use super::transition::Transition;
use super::{Outage, Serial, StopTarget, TaskId, Ts, UserId, Wake, Write};

/// A command that ends just after its turn does is not worth a message.
const LIST_AFTER: Duration = Duration::from_secs(1);

/// The turn that something came of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TurnOrigin {
    pub turn: Serial,
    pub since: Ts,
    pub asker: UserId,
}

#[derive(Clone, Debug)]
pub(super) struct TrackedTask {
    pub task: Task,
    pub origin: TurnOrigin,
    /// Once it is listed. Its button is tied to this one run of it.
    row: Option<Serial>,
}

/// The list as it stands in Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TaskList {
    post: Serial,
    pub rows: Vec<TaskRow>,
    /// Someone asked for it, so it has the running turn's tasks too.
    complete: bool,
}

impl SavedState {
    /// How many helpers and commands are known to run beside any turn.
    pub fn background_tasks(&self) -> usize {
        self.board.as_ref().map_or(0, |board| board.rows.len()) + self.unlisted_tasks.len()
    }
}

impl Transition<'_> {
    /// Says which background work an outage has ended. An empty list alone would read as if the work had finished.
    pub(super) fn report_tasks_cut_off(&mut self, outage: Outage) {
        let mut tasks = std::mem::take(&mut self.saved.unlisted_tasks);
        // The receipt of a Stop tells of the tasks that it was ending.
        let rows = self.saved.board.iter().flat_map(|board| &board.rows).filter(|row| !row.stopping);
        tasks.extend(rows.map(|row| row.task.clone()));
        if tasks.is_empty() {
            return;
        }
        if let Some(board) = self.saved.board.take() {
            self.out.writes.push(Write::Remove(board.post));
        }
        self.post(Notice::TasksCutOff { tasks, by_restart: outage == Outage::Restart });
    }

    pub(super) fn tasks_changed(&mut self, tasks: Vec<Task>) {
        let Some(origin) = self.live.origin.clone() else { return };
        self.live.may_run_unprompted |= !tasks.is_empty();
        let before = std::mem::take(&mut self.live.tasks);
        let track = |task: Task| match before.iter().find(|known| known.task.id == task.id) {
            Some(known) => TrackedTask { task, ..known.clone() },
            None => TrackedTask { task, origin: origin.clone(), row: None },
        };
        self.live.tasks = tasks.into_iter().map(track).collect();
    }

    pub(super) fn task_ids(&self, chosen: impl Fn(&TrackedTask) -> bool) -> Vec<TaskId> {
        self.live.tasks.iter().filter(|tracked| chosen(tracked)).map(|tracked| tracked.task.id.clone()).collect()
    }

    pub(super) fn row(&self, aim: StopTarget) -> Option<&TrackedTask> {
        self.live.tasks.iter().find(|tracked| tracked.row.map(StopTarget::Task) == Some(aim))
    }

    /// Moves the list to the end of the thread, where the person who asked is looking.
    pub(super) fn list_tasks(&mut self) {
        if let Some(board) = self.saved.board.take() {
            self.out.writes.push(Write::Remove(board.post));
        }
        if self.live.tasks.is_empty() {
            self.post(Notice::Tasks(Vec::new()));
        } else {
            self.saved.board = Some(TaskList { post: self.serial(), rows: Vec::new(), complete: true });
        }
    }

    pub(super) fn present_tasks(&mut self) {
        let rows = self.rows();
        let is_unlisted = |tracked: &&TrackedTask| {
            let is_stopping = self.saved.stops.iter().any(|stopping| stopping.is_aimed_at(&tracked.task.id));
            tracked.row.is_none() && Some(tracked.origin.turn) != self.saved.turn_id() && !is_stopping
        };
        self.saved.unlisted_tasks =
            self.live.tasks.iter().filter(is_unlisted).map(|tracked| tracked.task.clone()).collect();
        if self.saved.board.as_ref().map_or(rows.is_empty(), |board| board.rows == rows && !rows.is_empty()) {
            return;
        }
        let (post, complete) = match self.saved.board.take() {
            Some(board) => (board.post, board.complete),
            None => (self.serial(), false),
        };
        self.show(post, Notice::Tasks(rows.clone()));
        self.saved.board = (!rows.is_empty()).then_some(TaskList { post, rows, complete });
    }

    fn rows(&mut self) -> Vec<TaskRow> {
        let AgentProcess::Ready { resting_since, .. } = self.live.process else { return Vec::new() };
        let complete = self.saved.board.as_ref().is_some_and(|board| board.complete);
        let mut rows = Vec::new();
        for index in 0..self.live.tasks.len() {
            let TrackedTask { task, origin, row } = self.live.tasks[index].clone();
            let outlived = Some(origin.turn) != self.saved.turn_id();
            let id = match row {
                Some(id) => id,
                None if complete || (outlived && self.due(resting_since + LIST_AFTER, Wake::TaskList)) => self.serial(),
                None => continue,
            };
            self.live.tasks[index].row = Some(id);
            let stopping = self.saved.stops.iter().any(|stopping| stopping.is_aimed_at(&task.id));
            rows.push(TaskRow { id, task, stopping });
        }
        rows
    }
}

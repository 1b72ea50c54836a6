//! The agent's tasks, and the post that lists them.

use serde::{Deserialize, Serialize};

use super::turn::TurnOrigin;
use crate::conversation::agent::Task;
use crate::conversation::notice::TaskRow;
use crate::conversation::{IdCounter, PostId, TaskId, TaskRowId};

/// The list of tasks, as it stands in Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskList {
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "rows")]
    pub rows: Vec<TaskRow>,
    /// Whether someone asked for the list, so that it has the running turn's tasks too.
    #[serde(rename = "lists_all")]
    pub lists_all: bool,
}

/// The tasks that the running agent last reported.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunningTasks(Vec<TrackedTask>);

/// A running task, and what the thread knows of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedTask {
    #[serde(rename = "task")]
    pub task: Task,
    #[serde(rename = "origin")]
    pub origin: TurnOrigin,
    /// Its row, once it is listed. The row's Stop button is tied to this one run of the task.
    #[serde(rename = "row")]
    pub row: Option<TaskRowId>,
}

impl RunningTasks {
    pub fn iter(&self) -> impl Iterator<Item = &TrackedTask> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, id: &TaskId) -> Option<&TrackedTask> {
        self.0.iter().find(|tracked| tracked.task.id == *id)
    }

    pub fn in_row(&self, row: TaskRowId) -> Option<&TrackedTask> {
        self.0.iter().find(|tracked| tracked.row == Some(row))
    }

    /// The ids of the chosen tasks.
    pub fn ids(&self, chosen: impl Fn(&TrackedTask) -> bool) -> Vec<TaskId> {
        self.0.iter().filter(|tracked| chosen(tracked)).map(|tracked| tracked.task.id.clone()).collect()
    }

    /// Takes the agent's new report. A known task keeps its origin and its row, and a new one comes of `origin`.
    pub fn update(&mut self, tasks: Vec<Task>, origin: &TurnOrigin) {
        let track = |task: Task| match self.get(&task.id) {
            Some(known) => TrackedTask { task, origin: known.origin.clone(), row: known.row },
            None => TrackedTask { task, origin: origin.clone(), row: None },
        };
        self.0 = tasks.into_iter().map(track).collect();
    }

    /// Gives a row to each of the chosen tasks that has none.
    pub fn assign_rows(&mut self, ids: &mut IdCounter, chosen: impl Fn(&TrackedTask) -> bool) {
        for tracked in self.0.iter_mut().filter(|tracked| tracked.row.is_none() && chosen(tracked)) {
            tracked.row = Some(ids.allocate());
        }
    }
}

//! What a thread reads about its background commands and helpers.

use super::button;
use super::thread::Post;
use crate::conversation::Outage;
use crate::conversation::agent::{Task, TaskKind};
use crate::conversation::notice::TaskRow;
use crate::slack::button::Action;
use crate::slack::render::Piece::{self, Line, Note, Row};

/// How many tasks one message lists, and how many characters of each title.
const MAX_ROWS: usize = 25;
const LISTED_TITLE_CHARACTERS: usize = 120;

impl Post<'_> {
    /// The task list, with a Stop button for each task.
    pub(super) fn tasks(&self, rows: &[TaskRow]) -> Vec<Piece> {
        if rows.is_empty() {
            return vec![Line("Nothing is running in the background.".into())];
        }
        let mut pieces = vec![Line("Still running in the background:".into())];
        for row in rows.iter().take(MAX_ROWS) {
            let line = self.short_task(&row.task);
            pieces.push(if row.stopping {
                Line(format!("{line} (being stopped)"))
            } else {
                Row(line, button(self.thread, "Stop", Action::StopTask(row.id)))
            });
        }
        if rows.len() > MAX_ROWS {
            pieces.push(Note(format!("And {} more. Reply !stop to end them all.", rows.len() - MAX_ROWS)));
        }
        pieces
    }

    pub(super) fn tasks_cut_off(&self, tasks: &[Task], outage: Outage) -> Vec<Piece> {
        let cause = match outage {
            Outage::Restart => "a restart",
            Outage::Panic => "a fault in the bot",
        };
        let mut pieces = vec![Line(format!("This background work was interrupted by {cause}:"))];
        pieces.extend(tasks.iter().take(MAX_ROWS).map(|task| Line(self.short_task(task))));
        if tasks.len() > MAX_ROWS {
            pieces.push(Note(format!("And {} more.", tasks.len() - MAX_ROWS)));
        }
        pieces
    }

    /// What a task is called in a sentence.
    pub(super) fn task(&self, task: &Task) -> String {
        let kind = if task.kind == TaskKind::Helper { "helper" } else { "command" };
        format!("{kind} {}", self.wording.code(&task.title))
    }

    /// What a task is called in a list.
    fn short_task(&self, task: &Task) -> String {
        let title = self.wording.redactor.text(&task.title).chars().take(LISTED_TITLE_CHARACTERS).collect();
        self.task(&Task { title, ..task.clone() })
    }
}

//! Work that goes on in the background, as far as the program lets it be seen.

use super::Session;
use crate::conversation::agent::{Event, Task, TaskKind};
use crate::harness::terminal::patterns::Look;

#[derive(Default)]
pub struct Tasks {
    pub listed: Vec<Task>,
    /// How many commands the screen says there are. They are listed as one task.
    pub counted: u32,
    /// A helper has started, and nothing tells whether it has ended.
    pub delegated: bool,
    /// The listed tasks that the program's status has named, and whose end it will therefore report.
    reported: Vec<String>,
}

impl Session {
    pub(super) fn list_tasks(&mut self, tasks: Vec<Task>) {
        if tasks != self.process.tasks.listed {
            self.process.tasks.listed = tasks.clone();
            self.emit(Event::Tasks(tasks));
        }
    }

    pub(super) fn watch_tasks(&mut self) {
        let (sight, tasks) = (&self.process.sight, &mut self.process.tasks);
        let live = &self.process.screen.status().tasks;
        let before = std::mem::replace(&mut tasks.reported, live.clone());
        let has_ended = |task: &Task| {
            let names = |ids: &[String]| ids.iter().any(|id| id == task.id.as_str());
            names(&before) && !names(live)
        };
        let mut listed = tasks.listed.clone();
        listed.retain(|task| !has_ended(task));

        // While a run is open, the count includes the command that it waits for.
        if let Some(background) = &self.profile.patterns().background
            && sight.look == Look::Ready
        {
            let count = background.captures(sight.status_lines()).and_then(|found| found[1].parse().ok()).unwrap_or(0);
            if std::mem::replace(&mut tasks.counted, count) != count {
                let title = format!("{count} background {}", if count == 1 { "terminal" } else { "terminals" });
                listed = Vec::from_iter((count > 0).then(|| Task {
                    id: self.next_id().into(),
                    kind: TaskKind::Command,
                    title,
                }));
            }
        }
        self.list_tasks(listed);
    }
}

//! Work that goes on in the background, as far as the program lets it be seen.

use super::{TerminalClient, TerminalOut};
use crate::conversation::agent::{Event, Task, TaskKind};
use crate::harness::terminal::patterns::Appearance;

/// What is known of a program's tasks.
#[derive(Default)]
pub struct TerminalTasks {
    /// The tasks that the thread was last told of.
    pub listed: Vec<Task>,
    /// How many commands the screen says there are. They are listed as one task.
    pub commands_on_screen: u32,
    /// A helper has started, and nothing tells whether it has ended.
    pub has_started_helper: bool,
    /// The ids that the program's status named at the last look. It reports the end of each.
    in_status: Vec<String>,
}

impl TerminalClient {
    /// Tells the thread of the tasks, if they have changed.
    pub(super) fn list_tasks(&mut self, tasks: Vec<Task>, out: &mut TerminalOut) {
        if tasks != self.program.tasks.listed {
            self.program.tasks.listed = tasks.clone();
            out.emit(Event::Tasks(tasks));
        }
    }

    pub(super) fn watch_tasks(&mut self, out: &mut TerminalOut) {
        let mut listed = self.tasks_not_reported_ended();
        if let Some(count) = self.count_commands_on_screen()
            && count != self.program.tasks.commands_on_screen
        {
            self.program.tasks.commands_on_screen = count;
            listed.clear();
            if count > 0 {
                let title = format!("{count} background {}", if count == 1 { "terminal" } else { "terminals" });
                listed.push(Task { id: self.next_id().into(), kind: TaskKind::Command, title });
            }
        }
        self.list_tasks(listed, out);
    }

    /// The listed tasks, without those that the program's status has stopped naming since the last look.
    fn tasks_not_reported_ended(&mut self) -> Vec<Task> {
        let tasks = &mut self.program.tasks;
        let now = &self.program.screen.status().tasks;
        let before = std::mem::replace(&mut tasks.in_status, now.clone());
        let is_among = |task: &Task, ids: &[String]| ids.iter().any(|id| id == task.id.as_str());
        tasks.listed.iter().filter(|task| is_among(task, now) || !is_among(task, &before)).cloned().collect()
    }

    /// How many background commands the screen shows, if it can tell now.
    fn count_commands_on_screen(&self) -> Option<u32> {
        let background = self.profile.patterns().background.as_ref()?;
        let reading = &self.program.reading;
        // While a run is open, the count includes the command that it waits for.
        if reading.appearance != Appearance::Ready {
            return None;
        }
        Some(background.captures(reading.status_lines()).and_then(|found| found[1].parse().ok()).unwrap_or(0))
    }
}

//! What a program says of its own state, as `ESC ] 7501 ; state=working:app=codex ESC \`.

/// The most background tasks that are followed at once.
const TASK_LIMIT: usize = 256;

/// What a program says that it is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportedState {
    Idle,
    Working,
    /// The program waits for a person.
    Blocked,
    /// The run completed, with or without an answer.
    Done,
    Error,
}

/// All that a program has reported of itself so far.
#[derive(Debug, Default)]
pub struct ReportedStatus {
    /// The newest state. It is `None` until the program first reports one.
    pub state: Option<ReportedState>,
    /// How often it has set to work. A quick run can begin and end between two looks at the state.
    pub starts: u64,
    /// The ids of the things that it reports on apart from itself, such as background tasks.
    pub tasks: Vec<String>,
}

impl ReportedStatus {
    /// Takes in one report, such as `state=working:app=codex`.
    pub fn update(&mut self, report: &str) {
        let field = |name| report.split(':').find_map(|field| field.strip_prefix(name));
        let state = match field("state=") {
            Some("idle") => Some(ReportedState::Idle),
            Some("working") => Some(ReportedState::Working),
            Some("blocked") => Some(ReportedState::Blocked),
            Some("done") => Some(ReportedState::Done),
            Some("error") => Some(ReportedState::Error),
            Some("clear") => None,
            _ => return,
        };
        let at_work = |state| matches!(state, Some(ReportedState::Working | ReportedState::Blocked));
        match field("id=") {
            Some(id) => {
                self.tasks.retain(|task| task != id);
                if at_work(state) && self.tasks.len() < TASK_LIMIT {
                    self.tasks.push(id.to_owned());
                }
            }
            None => {
                self.starts += u64::from(at_work(state) && !at_work(self.state));
                self.state = state;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(reports: &[&str]) -> ReportedStatus {
        let mut status = ReportedStatus::default();
        reports.iter().for_each(|report| status.update(report));
        status
    }

    #[test]
    fn an_approval_within_a_turn_is_not_a_second_start() {
        let status = after(&["state=working", "state=blocked:kind=permission", "state=working", "state=done:app=x"]);
        assert_eq!((status.state, status.starts), (Some(ReportedState::Done), 1));
    }

    #[test]
    fn a_report_about_a_task_or_an_unknown_state_leaves_the_state_alone() {
        let status = after(&["state=idle", "state=working:id=a", "state=working:id=b", "state=clear:id=a", "state=x"]);
        assert_eq!((status.state, status.tasks), (Some(ReportedState::Idle), vec!["b".to_owned()]));
    }
}

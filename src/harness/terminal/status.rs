//! What a program says of its own state, as `ESC ] 7501 ; state=working:app=codex ESC \`.

/// The most background tasks that are followed at once.
const TASK_LIMIT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Idle,
    Working,
    Blocked,
    /// The turn completed, with or without an answer.
    Done,
    Error,
}

#[derive(Debug, Default)]
pub struct Status {
    /// `None` until the program first reports one.
    pub state: Option<State>,
    /// How often it has set to work. A quick turn can begin and end between two looks at the state.
    pub starts: u64,
    /// The ids of the things that it reports on apart from itself, such as background tasks.
    pub tasks: Vec<String>,
}

impl Status {
    pub fn update(&mut self, report: &str) {
        let field = |name| report.split(':').find_map(|field| field.strip_prefix(name));
        let state = match field("state=") {
            Some("idle") => Some(State::Idle),
            Some("working") => Some(State::Working),
            Some("blocked") => Some(State::Blocked),
            Some("done") => Some(State::Done),
            Some("error") => Some(State::Error),
            Some("clear") => None,
            _ => return,
        };
        let at_work = |state| matches!(state, Some(State::Working | State::Blocked));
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

    fn after(reports: &[&str]) -> Status {
        let mut status = Status::default();
        reports.iter().for_each(|report| status.update(report));
        status
    }

    #[test]
    fn an_approval_within_a_turn_is_not_a_second_start() {
        let status = after(&["state=working", "state=blocked:kind=permission", "state=working", "state=done:app=x"]);
        assert_eq!((status.state, status.starts), (Some(State::Done), 1));
    }

    #[test]
    fn a_report_about_a_task_or_an_unknown_state_leaves_the_state_alone() {
        let status = after(&["state=idle", "state=working:id=a", "state=working:id=b", "state=clear:id=a", "state=x"]);
        assert_eq!((status.state, status.tasks), (Some(State::Idle), vec!["b".to_owned()]));
    }
}

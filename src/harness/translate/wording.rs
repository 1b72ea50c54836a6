//! The sentences that several harnesses say.

use crate::conversation::agent::Event;

/// The answer to a command about the goal, from an agent that has no goals.
pub fn no_goals(title: &str) -> Event {
    Event::GoalAnswer(Err(format!("{title} has no goals.")))
}

/// The answer to a request for the screen, from an agent that has no screen.
pub fn no_screen(title: &str) -> Event {
    Event::Screen(format!("{title} has no screen."))
}

/// Why a prompt that names an unknown skill is refused.
pub fn no_such_skill(title: &str, name: &str) -> String {
    format!("{title} has no skill named {name}. `!skills` lists those that it has.")
}

/// Why a prompt never reached the model, given what the hook has said.
pub fn blocked_by_hook(said: &str) -> String {
    match said.trim() {
        "" => "A hook blocked the message, and gave no reason.".to_owned(),
        said => format!("A hook blocked the message: {said}"),
    }
}

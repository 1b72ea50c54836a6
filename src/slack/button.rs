//! The value of a button: the thread that it is about, and what a click asks for.

use serde::{Deserialize, Serialize};

use crate::conversation::{Choice, PostId, TaskRowId, ThreadId, Ts, TurnId};

/// What a button carries, since a click says little about where it was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Button {
    pub thread: ThreadId,
    pub action: Action,
}

/// What a click on a button asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Stop this turn.
    StopTurn(TurnId),
    /// Stop all work up to this message. It is for a thread that was listed with no turn running.
    StopUpTo(Ts),
    /// Stop the task in this row of the task list.
    StopTask(TaskRowId),
    /// Answer the card or the offer in this post.
    Choose(PostId, Choice),
}

impl Button {
    /// The text that Slack keeps with the button, and sends back with each click.
    pub fn value(&self) -> String {
        let thread = WireThread { channel: self.thread.channel.to_string(), root: self.thread.root.0 };
        serde_json::to_string(&WireButton { thread, action: self.action.into() }).expect("a button is plain data")
    }

    /// Reads the value of a button that any release has posted.
    pub fn parse(value: &str) -> serde_json::Result<Self> {
        let WireButton { thread, action } = serde_json::from_str(value)?;
        let thread = ThreadId { channel: thread.channel.into(), root: Ts(thread.root) };
        Ok(Self { thread, action: action.into() })
    }
}

/// A button's value as JSON. Buttons stay in Slack for years, so these types can gain variants, and never change.
#[derive(Serialize, Deserialize)]
struct WireButton {
    thread: WireThread,
    action: WireAction,
}

/// A [`ThreadId`] in a button's value.
#[derive(Serialize, Deserialize)]
struct WireThread {
    channel: String,
    root: i64,
}

/// An [`Action`] in a button's value.
#[derive(Serialize, Deserialize)]
enum WireAction {
    StopTurn(u32),
    StopUpTo(i64),
    StopTask(u32),
    Choose(u32, WireChoice),
}

/// A [`Choice`] in a button's value.
#[derive(Serialize, Deserialize)]
enum WireChoice {
    Allow,
    AllowForThread,
    Deny,
    Option { question: usize, option: usize },
    Accept,
    AllowClass,
    AskOption(usize),
    AllowInsteadOf(i64),
    DenyAndSend(i64),
}

impl From<Action> for WireAction {
    fn from(action: Action) -> Self {
        match action {
            Action::StopTurn(turn) => Self::StopTurn(turn.0),
            Action::StopUpTo(ts) => Self::StopUpTo(ts.0),
            Action::StopTask(row) => Self::StopTask(row.0),
            Action::Choose(post, choice) => Self::Choose(post.0, choice.into()),
        }
    }
}

impl From<WireAction> for Action {
    fn from(action: WireAction) -> Self {
        match action {
            WireAction::StopTurn(turn) => Self::StopTurn(TurnId(turn)),
            WireAction::StopUpTo(ts) => Self::StopUpTo(Ts(ts)),
            WireAction::StopTask(row) => Self::StopTask(TaskRowId(row)),
            WireAction::Choose(post, choice) => Self::Choose(PostId(post), choice.into()),
        }
    }
}

impl From<Choice> for WireChoice {
    fn from(choice: Choice) -> Self {
        match choice {
            Choice::Allow => Self::Allow,
            Choice::AllowForThread => Self::AllowForThread,
            Choice::Deny => Self::Deny,
            Choice::Option { question, option } => Self::Option { question, option },
            Choice::Accept => Self::Accept,
            Choice::AllowInsteadOf(ts) => Self::AllowInsteadOf(ts.0),
            Choice::DenyAndSend(ts) => Self::DenyAndSend(ts.0),
            Choice::AllowClass => Self::AllowClass,
            Choice::AskOption(index) => Self::AskOption(index),
        }
    }
}

impl From<WireChoice> for Choice {
    fn from(choice: WireChoice) -> Self {
        match choice {
            WireChoice::Allow => Self::Allow,
            WireChoice::AllowForThread => Self::AllowForThread,
            WireChoice::Deny => Self::Deny,
            WireChoice::Option { question, option } => Self::Option { question, option },
            WireChoice::Accept => Self::Accept,
            WireChoice::AllowInsteadOf(ts) => Self::AllowInsteadOf(Ts(ts)),
            WireChoice::DenyAndSend(ts) => Self::DenyAndSend(Ts(ts)),
            WireChoice::AllowClass => Self::AllowClass,
            WireChoice::AskOption(index) => Self::AskOption(index),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_that_the_first_release_posted_are_read_and_written_the_same() {
        let choose = |choice| Action::Choose(PostId(7), choice);
        for (action, json) in [
            (Action::StopTurn(TurnId(7)), r#"{"StopTurn":7}"#),
            (Action::StopUpTo(Ts(1_748_779_200_000_002)), r#"{"StopUpTo":1748779200000002}"#),
            (Action::StopTask(TaskRowId(7)), r#"{"StopTask":7}"#),
            (choose(Choice::Allow), r#"{"Choose":[7,"Allow"]}"#),
            (choose(Choice::AllowForThread), r#"{"Choose":[7,"AllowForThread"]}"#),
            (choose(Choice::Deny), r#"{"Choose":[7,"Deny"]}"#),
            (
                choose(Choice::Option { question: 1, option: 2 }),
                r#"{"Choose":[7,{"Option":{"question":1,"option":2}}]}"#,
            ),
            (choose(Choice::Accept), r#"{"Choose":[7,"Accept"]}"#),
        ] {
            let button = Button { thread: ThreadId { channel: "C1".into(), root: Ts(1_748_779_200_000_001) }, action };
            let value = format!(r#"{{"thread":{{"channel":"C1","root":1748779200000001}},"action":{json}}}"#);
            assert_eq!(button.value(), value);
            assert_eq!(Button::parse(&value).unwrap(), button);
        }
    }
}

//! The value of a button: what it is about, and what a click asks for.

use serde::{Deserialize, Serialize};

use crate::calendar::Day;
use crate::config::Period;
use crate::conversation::schedule::ScheduleAction;
use crate::conversation::spending::{BudgetHolder, BudgetKey};
use crate::conversation::{Choice, PostId, RuleName, TaskRowId, ThreadId, Ts, TurnId};

/// What a button carries, since a click says little about where it was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Button {
    Thread(ThreadId, Action),
    Schedule(Box<ScheduleButton>),
    /// Lift this budget until it renews.
    Lift(BudgetKey),
    /// Show this page of an admin's App Home. The first is 0.
    HomePage(usize),
}

/// A button in a list of schedules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScheduleButton {
    pub schedule: RuleName,
    pub action: ScheduleAction,
    /// Where the list is, and the words that its rows were chosen by.
    pub thread: ThreadId,
    pub list: PostId,
    pub filter: String,
}

/// What a click on a button asks of its thread.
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
        serde_json::to_string(&WireButton::from(self.clone())).expect("a button is plain data")
    }

    /// Reads the value of a button that any release has posted.
    pub fn parse(value: &str) -> serde_json::Result<Self> {
        serde_json::from_str::<WireButton>(value).map(Self::from)
    }
}

/// A button's value as JSON. Buttons stay in Slack for years, so these types can gain variants, and never change.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum WireButton {
    Thread {
        thread: WireThread,
        action: WireAction,
    },
    Schedule {
        schedule: String,
        action: WireScheduleAction,
        thread: WireThread,
        list: u32,
        filter: String,
    },
    /// The holder is the person or the channel, and without either all.
    Lift {
        lift: String,
        person: Option<String>,
        channel: Option<String>,
        period: Period,
        first_day: Day,
    },
    HomePage {
        home_page: usize,
    },
}

/// A [`ScheduleAction`] in a button's value.
#[derive(Serialize, Deserialize)]
enum WireScheduleAction {
    RunNow,
    Pause,
    Resume,
    Delete,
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
    Confirm,
    Cancel,
}

impl From<Button> for WireButton {
    fn from(button: Button) -> Self {
        let wire = |thread: ThreadId| WireThread { channel: thread.channel.to_string(), root: thread.root.0 };
        match button {
            Button::Thread(thread, action) => Self::Thread { thread: wire(thread), action: action.into() },
            Button::Schedule(button) => {
                let ScheduleButton { schedule, action, thread, list, filter } = *button;
                let action = match action {
                    ScheduleAction::RunNow => WireScheduleAction::RunNow,
                    ScheduleAction::Pause => WireScheduleAction::Pause,
                    ScheduleAction::Resume => WireScheduleAction::Resume,
                    ScheduleAction::Delete => WireScheduleAction::Delete,
                };
                Self::Schedule { schedule: schedule.to_string(), action, thread: wire(thread), list: list.0, filter }
            }
            Button::Lift(BudgetKey { name, holder, period, first_day }) => {
                let (person, channel) = match holder {
                    BudgetHolder::Person(person) => (Some(person.to_string()), None),
                    BudgetHolder::Channel(channel) => (None, Some(channel.to_string())),
                    BudgetHolder::All => (None, None),
                };
                Self::Lift { lift: name, person, channel, period, first_day }
            }
            Button::HomePage(home_page) => Self::HomePage { home_page },
        }
    }
}

impl From<WireButton> for Button {
    fn from(button: WireButton) -> Self {
        let id = |thread: WireThread| ThreadId { channel: thread.channel.into(), root: Ts(thread.root) };
        match button {
            WireButton::Thread { thread, action } => Self::Thread(id(thread), action.into()),
            WireButton::Schedule { schedule, action, thread, list, filter } => {
                let action = match action {
                    WireScheduleAction::RunNow => ScheduleAction::RunNow,
                    WireScheduleAction::Pause => ScheduleAction::Pause,
                    WireScheduleAction::Resume => ScheduleAction::Resume,
                    WireScheduleAction::Delete => ScheduleAction::Delete,
                };
                let (schedule, thread, list) = (schedule.into(), id(thread), PostId(list));
                Self::Schedule(Box::new(ScheduleButton { schedule, action, thread, list, filter }))
            }
            WireButton::Lift { lift, person, channel, period, first_day } => {
                let holder = match (person, channel) {
                    (Some(person), _) => BudgetHolder::Person(person.into()),
                    (None, Some(channel)) => BudgetHolder::Channel(channel.into()),
                    (None, None) => BudgetHolder::All,
                };
                Self::Lift(BudgetKey { name: lift, holder, period, first_day })
            }
            WireButton::HomePage { home_page } => Self::HomePage(home_page),
        }
    }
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
            Choice::Confirm => Self::Confirm,
            Choice::Cancel => Self::Cancel,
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
            WireChoice::Confirm => Self::Confirm,
            WireChoice::Cancel => Self::Cancel,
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
            let button = Button::Thread(ThreadId { channel: "C1".into(), root: Ts(1_748_779_200_000_001) }, action);
            let value = format!(r#"{{"thread":{{"channel":"C1","root":1748779200000001}},"action":{json}}}"#);
            assert_eq!(button.value(), value);
            assert_eq!(Button::parse(&value).unwrap(), button);
        }
    }

    #[test]
    fn the_values_of_buttons_that_are_about_no_thread_keep_their_form() {
        for value in [
            r#"{"schedule":"nightly","action":"Pause","thread":{"channel":"C1","root":1},"list":7,"filter":""}"#,
            r#"{"lift":"cap","person":"U1","channel":null,"period":"day","first_day":"2027-01-15"}"#,
            r#"{"lift":"cap","person":null,"channel":"C1","period":"month","first_day":"2027-01-01"}"#,
            r#"{"lift":"cap","person":null,"channel":null,"period":"day","first_day":"2027-01-15"}"#,
            r#"{"home_page":2}"#,
        ] {
            assert_eq!(Button::parse(value).unwrap().value(), value);
        }
    }
}

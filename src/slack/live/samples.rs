//! One message of each shape that the bot sends.

use std::path::PathBuf;

use super::Outcome;
use crate::conversation::agent::{AskSubject, ChecklistItem, ItemStatus, Task, TaskKind};
use crate::conversation::notice::{
    Card, Footer, Notice, OfferReason, ShownChecklist, TaskRow, TurnActivity, TurnFailure, TurnProgress, Usage,
};
use crate::conversation::{Actor, PostId, TaskRowId, ThreadId, TurnId};
use crate::offload::Offload;
use crate::slack::Slack;
use crate::slack::api::PostContent;
use crate::slack::button::{Action, Button};
use crate::slack::parts::{PostPart, PostSplitter};
use crate::slack::render::{self, Piece, PlainStyle};
use crate::store::Fallbacks;
use crate::store::spool::Spool;

const POST: PostId = PostId(1);

/// A notice, and the words that it has to be read back with.
pub struct Sample {
    pub assumption: &'static str,
    notice: Notice,
    words: &'static [&'static str],
    /// Whether it goes as the bot sends it after Slack has refused its blocks.
    is_plain: bool,
}

impl Sample {
    fn new(assumption: &'static str, notice: Notice, words: &'static [&'static str]) -> Self {
        Self { assumption, notice, words, is_plain: false }
    }

    pub fn render(&self, slack: &Slack, thread: &ThreadId) -> Vec<PostContent> {
        let wording = slack.wording();
        let fallbacks = Fallbacks { plain_from: self.is_plain.then_some(0), ..Fallbacks::default() };
        // No sample is large enough to be spooled.
        let spool = Spool::new(PathBuf::new(), Offload::Inline);
        let plain_style = PlainStyle::WithButtons;
        let splitter =
            PostSplitter { wording: &wording, spool: &spool, fallbacks: &fallbacks, plain_style, posted_parts: 0 };
        let parts = splitter.split(wording.notice(thread, POST, &self.notice, &[]));
        let message =
            |part: &PostPart| if let PostPart::Message(content) = part { Some(content.clone()) } else { None };
        (0..).map_while(|number| parts.get(number)).filter_map(message).collect()
    }

    pub fn check(&self, read_back: &str) -> Outcome {
        match self.words.iter().find(|words| !read_back.contains(**words)) {
            Some(missing) => Err(format!("it is read back without {missing:?}")),
            None => Ok(()),
        }
    }
}

pub fn introduction(slack: &Slack) -> PostContent {
    line(slack, "This is `turnwatch doctor`, trying out what the bot sends. It deletes this thread when it is done.")
}

pub fn private_reply(slack: &Slack) -> PostContent {
    line(slack, "That has reached `turnwatch doctor`.")
}

fn line(slack: &Slack, text: &str) -> PostContent {
    render::message(&[Piece::Line(text.to_owned())], &slack.redactor())
}

pub fn placeholder() -> Sample {
    let progress = TurnProgress { minutes: 0, activity: TurnActivity::Working(None), narration: None, checklist: None };
    Sample::new("a placeholder is posted in the thread", Notice::Placeholder(progress), &["Working on it"])
}

pub fn stop_button(thread: &ThreadId) -> Button {
    Button::Thread(thread.clone(), Action::StopTurn(TurnId::of_placeholder(POST)))
}

pub fn checklist() -> Sample {
    let items = [("Post a placeholder", ItemStatus::Done), ("Edit it", ItemStatus::UnderWay)];
    let items = items.map(|(text, status)| ChecklistItem { text: text.into(), status }).into();
    let progress = TurnProgress {
        minutes: 4,
        activity: TurnActivity::Working(Some("cargo test".into())),
        narration: None,
        checklist: Some(ShownChecklist { done: 1, total: 2, skipped: 0, items }),
    };
    Sample::new("it is edited to show a checklist", Notice::Placeholder(progress), &["(4m)", "Edit it", "cargo test"])
}

/// The samples that are posted once, and stay as they are.
pub fn posts() -> Vec<Sample> {
    let card = Card {
        requester: Actor::System,
        approvers: Vec::new(),
        helper: None,
        reason: None,
        subject: AskSubject::Command("echo 'nothing runs'".into()),
        files: Vec::new(),
        class: None,
        options: Vec::new(),
        answers: Vec::new(),
    };
    let reason = OfferReason::Failure(TurnFailure::Error("A made-up error.".into()));
    let task = Task { id: "sample".into(), kind: TaskKind::Command, title: "a made-up server".into() };
    let tasks = Notice::Tasks(vec![TaskRow { id: TaskRowId(1), task, stopping: false }]);
    let plain = Notice::Answer { text: "A **plain** answer, for when blocks are refused.".into(), footer: None };
    vec![
        Sample::new("a card shows its code", Notice::Card { card, outcome: None }, &["nothing runs"]),
        Sample::new("a failure shows its quotation", Notice::Offer { reason, acceptance: None }, &["A made-up error"]),
        Sample::new("a list has a button beside its row", tasks, &["a made-up server"]),
        Sample::new("a long answer keeps its tables and code", long_answer(), &["cell-2-40", "print", "The last line"]),
        Sample { is_plain: true, ..Sample::new("an answer can go without blocks", plain, &["blocks are refused"]) },
    ]
}

/// An answer that fills one message and goes on in a second.
fn long_answer() -> Notice {
    let table = |table: u32| {
        let rows = String::from_iter((1..=40).map(|row| format!("| {row} | cell-{table}-{row} | `a < b` |\n")));
        format!("## Table {table}\n\n| Row | Name | Code |\n| --: | --- | --- |\n{rows}\n")
    };
    let prose = format!("{}\n\n", "This **sentence** is here only to make the answer _long_. ".repeat(20)).repeat(10);
    let text = format!("{}{}- One\n- Two\n\n```python\nprint(1)\n```\n\n{prose}The last line.", table(1), table(2));
    let usage = Usage { model: Some("no model".into()), tokens: Some(1234), cost: None };
    Notice::Answer { text, footer: Some(Footer { usage, ..Footer::default() }) }
}

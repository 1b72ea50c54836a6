//! What a thread reads when the agent asks for an approval or an answer.

use super::thread::Post;
use super::{button, span};
use crate::conversation::Choice;
use crate::conversation::agent::{AskSubject, Question, Reply};
use crate::conversation::notice::{Card, CardOutcome};
use crate::slack::button::Action;
use crate::slack::render::Piece::{self, Buttons, Code, Line, Note, Quote};
use crate::slack::render::{LabelledButton, PostLayout, visible};

/// How many of a question's options get a button, and the longest that a button shows whole, in bytes.
const MAX_OPTIONS: usize = 20;
const MAX_OPTION_BYTES: usize = 70;

impl Post<'_> {
    /// A card, which is open until it has an outcome.
    pub(super) fn card(&self, card: &Card, outcome: Option<&CardOutcome>) -> PostLayout {
        let (asks, file_name, code) = match &card.subject {
            AskSubject::Command(command) => ("asks to run:".to_owned(), "command.txt", command),
            AskSubject::Diff(diff) => ("asks to change:".to_owned(), "change.diff", diff),
            AskSubject::Tool { name, input } => {
                (format!("asks to use {}:", self.wording.code(name)), "input.txt", input)
            }
            AskSubject::Screen(screen) => ("asks:".to_owned(), "screen.txt", screen),
            AskSubject::Questions(questions) => return PostLayout::Short(self.question_card(card, questions, outcome)),
        };
        let mut pieces = self.card_lead(card, &asks, outcome);
        if let Some(outcome) = outcome {
            pieces.extend([Code(visible(&self.wording.redactor.text(code))), self.card_outcome(outcome)]);
            return PostLayout::Short(pieces);
        }
        let mut buttons = vec![self.choice("Allow", Choice::Allow)];
        if card.grant().is_some() {
            buttons.push(self.choice("Allow for this thread", Choice::AllowForThread));
        }
        buttons.push(self.choice("Deny", Choice::Deny));
        self.wording.code_or_file(pieces, file_name, code, vec![Buttons(buttons)])
    }

    /// The beginning of a card: who asks, and while the card is open, whom and why.
    fn card_lead(&self, card: &Card, asks: &str, outcome: Option<&CardOutcome>) -> Vec<Piece> {
        let who = match &card.helper {
            Some(helper) => format!("The helper {}", self.wording.code(helper)),
            None => "The agent".to_owned(),
        };
        if outcome.is_some() {
            return vec![Line(format!("{who} {asks}"))];
        }
        let mention = card.requester.person().map(|user| format!("<@{user}> ")).unwrap_or_default();
        vec![Line(format!("{mention}{who} {asks}")), Quote(card.reason.clone().unwrap_or_default())]
    }

    /// A card that shows its next question while it is open, and all of them once it is closed.
    fn question_card(&self, card: &Card, questions: &[Question], outcome: Option<&CardOutcome>) -> Vec<Piece> {
        let index = card.answers.len();
        let asks = if questions.len() > 1 && outcome.is_none() {
            format!("asks ({} of {}):", index + 1, questions.len())
        } else {
            "asks:".to_owned()
        };
        let mut pieces = self.card_lead(card, &asks, outcome);
        if let (None, Some(question)) = (outcome, questions.get(index)) {
            pieces.extend(self.question(question, index));
        } else {
            let asked: Vec<_> = questions.iter().map(|question| question.text.as_str()).collect();
            pieces.push(Quote(asked.join("\n")));
            pieces.extend(outcome.map(|outcome| self.card_outcome(outcome)));
        }
        pieces
    }

    /// A question with its buttons. Its options are also listed if the buttons can't show them all whole.
    pub(super) fn question(&self, question: &Question, index: usize) -> Vec<Piece> {
        let options = &question.options;
        let mut text = question.text.clone();
        if options.len() > MAX_OPTIONS || options.iter().any(|option| option.len() > MAX_OPTION_BYTES) {
            text.extend(options.iter().map(|option| format!("\n• {option}")));
        }
        let shown = options.iter().take(MAX_OPTIONS).enumerate();
        let buttons = shown.map(|(option, label)| self.choice(label, Choice::Option { question: index, option }));
        vec![Quote(text), Buttons(buttons.collect()), Note("You can also type your answer.".into())]
    }

    pub(super) fn answered(&self, answers: &[String]) -> Piece {
        Line(format!("{} answered: {}", self.name, self.wording.inline(&answers.join("; "))))
    }

    fn card_outcome(&self, outcome: &CardOutcome) -> Piece {
        let name = &self.name;
        Line(match outcome {
            CardOutcome::Chosen { reply: Reply::Allow, .. } => format!("✅ Allowed by {name}."),
            CardOutcome::Chosen { reply: Reply::AllowForThread, .. } => {
                format!("✅ Allowed for this thread by {name}.")
            }
            CardOutcome::Chosen { reply: Reply::Deny, .. } => format!("🚫 Denied by {name}."),
            CardOutcome::Chosen { reply: Reply::Answers(answers), .. } => return self.answered(answers),
            CardOutcome::Expired(limit) => format!("🚫 Denied, since nobody answered in {}.", span(*limit)),
            CardOutcome::Stopped => "Closed by a Stop.".into(),
            CardOutcome::TurnEnded => "Closed, since the turn has ended.".into(),
            CardOutcome::Restart => "Closed, since the bot went down.".into(),
            CardOutcome::Dropped => "Closed, since the agent no longer asks.".into(),
        })
    }

    /// A button on this post.
    pub(super) fn choice(&self, label: &str, choice: Choice) -> LabelledButton {
        button(self.thread, label, Action::Choose(self.id, choice))
    }
}

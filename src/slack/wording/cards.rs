//! What a thread reads when the agent asks for an approval or an answer.

use super::thread::Post;
use super::{button, one_line, short_duration};
use crate::config::is_group_id;
use crate::conversation::Choice;
use crate::conversation::agent::{AskClass, AskOption, AskSubject, Question, Reply};
use crate::conversation::notice::{AnsweredCard, Card, CardOutcome};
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
            AskSubject::Confirmation { server, message } => {
                (format!("needs a confirmation for the MCP server {}:", self.wording.code(server)), "ask.txt", message)
            }
            AskSubject::Plan(_) => return PostLayout::Short(self.plan_card(card, outcome)),
            AskSubject::Questions(questions) => return PostLayout::Short(self.question_card(card, questions, outcome)),
        };
        let mut pieces = self.card_lead(card, &asks, outcome);
        if let Some(outcome) = outcome {
            pieces.extend([Code(visible(&self.wording.redactor.text(code))), self.card_outcome(card, outcome)]);
            return PostLayout::Short(pieces);
        }
        let answers = if card.options.is_empty() { self.approval_buttons(card) } else { self.option_buttons(card) };
        self.wording.code_or_file(pieces, file_name, code, answers)
    }

    fn approval_buttons(&self, card: &Card) -> Vec<Piece> {
        let mut buttons = vec![self.choice("Allow", Choice::Allow)];
        if card.grant().is_some() {
            buttons.push(self.choice("Allow for this thread", Choice::AllowForThread));
        }
        if let Some(class) = &card.class {
            let label = format!("Allow any {} here", class_name(class));
            // A grant is offered only if its button shows all of it.
            if label.len() <= MAX_OPTION_BYTES {
                buttons.push(self.choice(&label, Choice::AllowClass));
            }
        }
        buttons.push(self.choice("Deny", Choice::Deny));
        vec![Buttons(buttons)]
    }

    /// The agent's own options. They are also listed if the buttons can't show them whole.
    fn option_buttons(&self, Card { options, .. }: &Card) -> Vec<Piece> {
        let mut choices = option_choices(options);
        let mut list = String::new();
        if choices.iter().any(|(label, _)| label.len() > MAX_OPTION_BYTES) {
            list.extend(choices.iter().map(|(label, _)| format!("• {label}\n")));
        }
        if options.iter().take(MAX_OPTIONS).all(|option| option.allows) {
            choices.push(("Deny", Choice::Deny));
        }
        vec![Quote(list), Buttons(choices.into_iter().map(|(label, choice)| self.choice(label, choice)).collect())]
    }

    /// The card that follows the post with a plan.
    pub(super) fn plan_card(&self, card: &Card, outcome: Option<&CardOutcome>) -> Vec<Piece> {
        let mut pieces = self.card_lead(card, "asks to carry out the plan above.", outcome);
        match outcome {
            Some(outcome) => pieces.push(self.card_outcome(card, outcome)),
            None => pieces.extend([
                Buttons(vec![self.choice("Allow", Choice::Allow), self.choice("Deny", Choice::Deny)]),
                Note("Or reply with what to change, and the agent revises it.".into()),
            ]),
        }
        pieces
    }

    /// A line for each card. `names` are those of the people who answered them.
    pub(super) fn answered_cards(&self, cards: &[AnsweredCard], names: &[String]) -> Vec<Piece> {
        let line = |(AnsweredCard { summary, outcome }, name): (&AnsweredCard, &String)| {
            let summary = self.wording.code(&visible(&one_line(&self.wording.redactor.text(summary))));
            Line(format!("{} {summary}", self.outcome_words(outcome, &self.wording.inline(name), &[])))
        };
        cards.iter().zip(names).map(line).collect()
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
        let mention = match card.requester.responsible() {
            Some(user) if card.approvers.is_empty() => mention(user.as_str()),
            _ => card.approvers.iter().map(|id| mention(id)).collect(),
        };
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
            pieces.extend(outcome.map(|outcome| self.card_outcome(card, outcome)));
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
        Line(self.answer_words(&self.name, &answers.join("; ")))
    }

    fn answer_words(&self, name: &str, answer: &str) -> String {
        format!("{name} answered: {}", self.wording.inline(answer))
    }

    fn card_outcome(&self, card: &Card, outcome: &CardOutcome) -> Piece {
        Line(self.outcome_words(outcome, &self.name, &card.options))
    }

    /// How a card was closed. `name` is that of the person who closed it, escaped.
    fn outcome_words(&self, outcome: &CardOutcome, name: &str, options: &[AskOption]) -> String {
        match outcome {
            CardOutcome::Chosen { reply: Reply::Allow, .. } => format!("✅ Allowed by {name}."),
            CardOutcome::Chosen { reply: Reply::AllowForThread, .. } => {
                format!("✅ Allowed for this thread by {name}.")
            }
            CardOutcome::Chosen { reply: Reply::Deny, .. } => format!("🚫 Denied by {name}."),
            CardOutcome::Chosen { reply: Reply::Answers(answers), .. } => self.answer_words(name, &answers.join("; ")),
            CardOutcome::Chosen { reply: Reply::Option(index), .. } => {
                self.answer_words(name, options.get(*index).map_or("", |option| &option.label))
            }
            CardOutcome::ClassAllowed { class, .. } => {
                format!("✅ Allowed by {name}, as is any {} in this thread.", self.wording.inline(&class_name(class)))
            }
            CardOutcome::Revised(_) => format!("{name} has asked for changes."),
            CardOutcome::Replaced => "Closed, since the thread has gone on without it.".into(),
            CardOutcome::SlotGivenUp => "Closed, since another thread needed the agent.".into(),
            CardOutcome::Expired(limit) => format!("🚫 Denied, since nobody answered in {}.", short_duration(*limit)),
            CardOutcome::Stopped => "Closed by a Stop.".into(),
            CardOutcome::TurnEnded => "Closed, since the turn has ended.".into(),
            CardOutcome::Restart => "Closed, since the bot went down.".into(),
            CardOutcome::Dropped => "Closed, since the agent no longer asks.".into(),
        }
    }

    /// A button on this post.
    pub(super) fn choice(&self, label: &str, choice: Choice) -> LabelledButton {
        button(self.thread, label, Action::Choose(self.id, choice))
    }
}

/// The label and the choice of each of an agent's options that gets a button.
pub(super) fn option_choices(options: &[AskOption]) -> Vec<(&str, Choice)> {
    options.iter().take(MAX_OPTIONS).enumerate().map(|(index, it)| (&*it.label, Choice::AskOption(index))).collect()
}

fn class_name(class: &AskClass) -> String {
    match class {
        AskClass::CommandPrefix(prefix) => format!("“{prefix} …”"),
        AskClass::Tool(tool) => format!("use of {tool}"),
    }
}

/// Notifies the person or the user group with this id.
fn mention(id: &str) -> String {
    if is_group_id(id) { format!("<!subteam^{id}> ") } else { format!("<@{id}> ") }
}

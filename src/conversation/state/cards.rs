//! The asks that wait for a reply.

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{AskSubject, Question};
use crate::conversation::notice::{AnsweredCard, Card};
use crate::conversation::{AskId, PostId, Time, Ts, UserId, shorten};

/// How much of its subject stands for a card, in characters. Less is shown, so that no secret is cut before it is redacted.
const MAX_SUMMARY: usize = 600;

/// The open cards, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cards(Vec<OpenCard>);

/// An ask that waits for a reply, and its card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenCard {
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "ask")]
    pub ask: AskId,
    #[serde(rename = "card")]
    pub card: Card,
    /// When the card was posted. An ask that comes during a Stop is posted only if it outlasts the Stop.
    #[serde(rename = "shown_at")]
    pub shown_at: Option<Time>,
    /// The card is to be denied. It stays open until the agent has this message, if the agent can take it now.
    #[serde(rename = "objection", default)]
    pub objection: Option<Objection>,
}

/// A person's message that the agent is to get in place of what it asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    #[serde(rename = "by")]
    pub by: UserId,
    #[serde(rename = "message")]
    pub message: Ts,
}

/// The post that the running turn's answered cards are folded into.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoldedCards {
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "cards")]
    pub cards: Vec<AnsweredCard>,
}

impl Card {
    pub fn is_plan(&self) -> bool {
        matches!(self.subject, AskSubject::Plan(_))
    }

    /// Whether it only asks for leave to act. A question, a plan, a confirmation or a choice is for a person each time.
    pub fn is_plain_approval(&self) -> bool {
        use AskSubject::{Command, Diff, Screen, Tool};
        self.options.is_empty() && matches!(self.subject, Command(_) | Diff(_) | Tool { .. } | Screen(_))
    }

    /// Whether the card notifies this person.
    pub fn names(&self, user: &UserId) -> bool {
        self.requester.responsible() == Some(user) || self.approvers.iter().any(|id| id == user.as_str())
    }

    /// A short text by which people know which card is meant.
    pub fn summary(&self) -> String {
        let names = || Vec::from_iter(self.files.iter().filter_map(|file| file.file_name()?.to_str())).join(", ");
        let mut summary = match &self.subject {
            _ if !self.files.is_empty() => format!("edit {}", names()),
            AskSubject::Questions(questions) => questions.first().map(|first| first.text.clone()).unwrap_or_default(),
            AskSubject::Tool { name: text, .. }
            | AskSubject::Confirmation { message: text, .. }
            | AskSubject::Command(text)
            | AskSubject::Diff(text)
            | AskSubject::Screen(text)
            | AskSubject::Plan(text) => text.chars().take(MAX_SUMMARY + 1).collect(),
        };
        shorten(&mut summary, MAX_SUMMARY);
        summary
    }
}

impl OpenCard {
    /// The question that the card shows and that has no answer yet.
    pub fn question(&self) -> Option<&Question> {
        match &self.card.subject {
            AskSubject::Questions(questions) if self.shown_at.is_some() => questions.get(self.card.answers.len()),
            _ => None,
        }
    }
}

impl Cards {
    pub fn iter(&self) -> impl Iterator<Item = &OpenCard> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, post: PostId) -> Option<&OpenCard> {
        self.0.iter().find(|open| open.post == post)
    }

    /// The card that has been shown for longest, and since when.
    pub fn longest_shown(&self) -> Option<(Time, PostId)> {
        self.0.iter().filter_map(|open| Some((open.shown_at?, open.post))).min()
    }

    /// The newest card for an approval that had been shown by then.
    pub fn approval_shown_by(&self, time: Time) -> Option<&OpenCard> {
        self.shown_by(time).filter(|open| open.question().is_none()).last()
    }

    /// The oldest card with a question that had been shown by then.
    pub fn question_shown_by(&self, time: Time) -> Option<&OpenCard> {
        self.shown_by(time).find(|open| open.question().is_some())
    }

    fn shown_by(&self, time: Time) -> impl Iterator<Item = &OpenCard> {
        self.0.iter().filter(move |open| open.shown_at.is_some_and(|at| at <= time))
    }

    pub fn add(&mut self, open: OpenCard) {
        self.0.push(open);
    }

    /// Notes that every card is shown, and gives those that were not.
    pub fn show_all(&mut self, now: Time) -> Vec<OpenCard> {
        let mut newly_shown = Vec::new();
        for open in self.0.iter_mut().filter(|open| open.shown_at.is_none()) {
            open.shown_at = Some(now);
            newly_shown.push(open.clone());
        }
        newly_shown
    }

    pub fn note_objection(&mut self, post: PostId, objection: Objection) {
        if let Some(open) = self.0.iter_mut().find(|open| open.post == post) {
            open.objection = Some(objection);
        }
    }

    /// Answers the current question of a card, and gives the card as it then is.
    pub fn add_answer(&mut self, post: PostId, answer: String) -> Option<OpenCard> {
        let open = self.0.iter_mut().find(|open| open.post == post)?;
        open.card.answers.push(answer);
        Some(open.clone())
    }

    /// Takes out the chosen cards. The caller owes each of them an outcome.
    pub fn take(&mut self, chosen: impl Fn(&OpenCard) -> bool) -> Vec<OpenCard> {
        self.0.extract_if(.., |open| chosen(open)).collect()
    }
}

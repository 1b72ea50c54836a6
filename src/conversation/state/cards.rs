//! The asks that wait for a reply.

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{AskSubject, Question};
use crate::conversation::notice::Card;
use crate::conversation::{AskId, PostId, Time};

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

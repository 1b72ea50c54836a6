//! Which offer the bot accepts by itself after a restart.

use serde::{Deserialize, Serialize};

use super::request::RequestId;
use super::turn::TurnOrigin;
use crate::conversation::PostId;

/// What it takes to press Continue once for each turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Continuation {
    /// The latest turn that has ended.
    #[serde(rename = "last_turn")]
    pub last_turn: Option<TurnOrigin>,
    #[serde(rename = "due")]
    due: Option<DueOffer>,
    /// The request of the turn that the bot continued last. The turn that goes on with it has the same one.
    #[serde(rename = "continued")]
    continued: Option<RequestId>,
}

/// An offer that the bot is to accept, and the turn whose work it goes on with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DueOffer {
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "origin")]
    pub origin: TurnOrigin,
}

impl Continuation {
    pub fn is_due(&self) -> bool {
        self.due.is_some()
    }

    /// The turn whose work the bot is about to go on with, if any.
    pub fn due_origin(&self) -> Option<&TurnOrigin> {
        self.due.as_ref().map(|due| &due.origin)
    }

    /// Plans to accept the offer, unless the bot has continued this turn before. That work may be what ends the bot.
    pub fn plan(&mut self, offer: DueOffer) {
        if self.continued != Some(offer.origin.oldest_request) {
            self.due = Some(offer);
        }
    }

    pub fn cancel(&mut self) {
        self.due = None;
    }

    /// Takes the offer that is due, and counts its turn as continued.
    pub fn take_due(&mut self) -> Option<DueOffer> {
        let due = self.due.take()?;
        self.continued = Some(due.origin.oldest_request);
        Some(due)
    }
}

//! Splits a thread's saved state into parts that are stored one by one.
//!
//! Whatever can hold much text is a part, so that a commit writes what has changed and not the whole queue again.

use std::mem::take;

use serde::{Deserialize, Serialize};

use super::SavedState;
use super::cards::OpenCard;
use super::context::Remark;
use super::goal::GoalDigest;
use super::grant::Grant;
use super::offers::Offer;
use super::queue::{QueueEntry, Request};

/// One part of a thread's saved state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StatePart(PartContent);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PartContent {
    Request(QueueEntry),
    Remark(Remark),
    Offer(Offer),
    Card(OpenCard),
    LastRequest(Request),
    Grants(Vec<Grant>),
    Digest(GoalDigest),
    Unseen(Vec<String>),
}

/// Names a part within its thread. Parts of one kind are in the order of their numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StatePartKey {
    pub kind: String,
    pub number: i64,
}

impl StatePart {
    pub fn key(&self) -> StatePartKey {
        let (kind, number) = match &self.0 {
            PartContent::Request(entry) => ("request", entry.ts.0),
            PartContent::Remark(remark) => ("remark", remark.ts.0),
            PartContent::Offer(offer) => ("offer", offer.post.0.into()),
            PartContent::Card(card) => ("card", card.post.0.into()),
            PartContent::LastRequest(_) => ("last_request", 0),
            PartContent::Grants(_) => ("grants", 0),
            PartContent::Digest(_) => ("digest", 0),
            PartContent::Unseen(_) => ("unseen", 0),
        };
        StatePartKey { kind: kind.to_owned(), number }
    }
}

impl SavedState {
    /// The state without its parts, and the parts.
    pub fn split(mut self) -> (Self, Vec<StatePart>) {
        let mut parts = Vec::new();
        parts.extend(take(&mut self.queue).into_iter().map(PartContent::Request));
        parts.extend(take(&mut self.asides).into_iter().map(PartContent::Remark));
        parts.extend(take(&mut self.offers).into_iter().map(PartContent::Offer));
        parts.extend(take(&mut self.cards).into_iter().map(PartContent::Card));
        parts.extend(self.last_request.take().map(PartContent::LastRequest));
        if !self.allowed.is_empty() {
            parts.push(PartContent::Grants(take(&mut self.allowed)));
        }
        if self.digest != GoalDigest::default() {
            parts.push(PartContent::Digest(take(&mut self.digest)));
        }
        if !self.unseen.is_empty() {
            parts.push(PartContent::Unseen(take(&mut self.unseen)));
        }
        (self, parts.into_iter().map(StatePart).collect())
    }

    /// Puts back the parts that [`SavedState::split`] took out, given in the order of their keys.
    pub fn join(mut self, parts: Vec<StatePart>) -> Self {
        for StatePart(content) in parts {
            match content {
                PartContent::Request(entry) => self.queue.push(entry),
                PartContent::Remark(remark) => self.asides.push(remark),
                PartContent::Offer(offer) => self.offers.push(offer),
                PartContent::Card(card) => self.cards.push(card),
                PartContent::LastRequest(request) => self.last_request = Some(request),
                PartContent::Grants(grants) => self.allowed = grants,
                PartContent::Digest(digest) => self.digest = digest,
                PartContent::Unseen(passages) => self.unseen = passages,
            }
        }
        self
    }
}

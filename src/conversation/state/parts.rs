//! Splits a thread's saved state into parts that are stored one by one.
//!
//! Whatever can hold much text is a part, so that a commit writes what has changed and not the whole queue again.

use std::mem::take;

use serde::{Deserialize, Serialize};

use super::SavedState;
use super::cards::OpenCard;
use super::digest::GoalDigest;
use super::grants::Grants;
use super::offers::Offer;
use super::queue::QueueEntry;
use super::request::{Request, RequestId};
use crate::conversation::context::Remark;
use crate::conversation::notice::Proposal;

/// One part of a thread's saved state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StatePart(PartContent);

/// What a part holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum PartContent {
    #[serde(rename = "request")]
    Request(QueueEntry),
    #[serde(rename = "remark")]
    Remark(Remark),
    #[serde(rename = "offer")]
    Offer(Offer),
    #[serde(rename = "card")]
    Card(OpenCard),
    #[serde(rename = "last_request")]
    LastRequest(Request),
    #[serde(rename = "grants")]
    Grants(Grants),
    #[serde(rename = "digest")]
    Digest(GoalDigest),
    #[serde(rename = "unseen")]
    Unseen(Vec<String>),
    #[serde(rename = "proposal")]
    Proposal(Proposal),
}

/// Names a part within its thread. Parts of one kind are in the order of their numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StatePartKey {
    pub kind: String,
    /// Tells the part from others of its kind. It is 0 for a kind of which a thread has only one.
    pub number: i64,
}

impl StatePart {
    pub fn key(&self) -> StatePartKey {
        let key = |kind: &str, number| StatePartKey { kind: kind.to_owned(), number };
        match &self.0 {
            PartContent::Request(entry) => match entry.id() {
                RequestId::OwedPause => key("owed_pause", 0),
                RequestId::At(ts) => key("request", ts.0),
            },
            PartContent::Remark(remark) => key("remark", remark.ts.0),
            PartContent::Offer(offer) => key("offer", offer.post.0.into()),
            PartContent::Card(card) => key("card", card.post.0.into()),
            PartContent::LastRequest(_) => key("last_request", 0),
            PartContent::Grants(_) => key("grants", 0),
            PartContent::Digest(_) => key("digest", 0),
            PartContent::Unseen(_) => key("unseen", 0),
            PartContent::Proposal(proposal) => key("proposal", proposal.post.0.into()),
        }
    }
}

impl SavedState {
    /// The state without its parts, and the parts.
    pub fn split(mut self) -> (Self, Vec<StatePart>) {
        let mut parts = Vec::new();
        parts.extend(self.queue.take(|_| true).into_iter().map(PartContent::Request));
        parts.extend(self.remarks.take_all().into_iter().map(PartContent::Remark));
        parts.extend(self.offers.take_all().into_iter().map(PartContent::Offer));
        parts.extend(self.cards.take(|_| true).into_iter().map(PartContent::Card));
        parts.extend(self.proposals.take_all().into_iter().map(PartContent::Proposal));
        parts.extend(self.last_request.take().map(PartContent::LastRequest));
        if self.grants != Grants::default() {
            parts.push(PartContent::Grants(take(&mut self.grants)));
        }
        if self.digest != GoalDigest::default() {
            parts.push(PartContent::Digest(take(&mut self.digest)));
        }
        if self.passages.has_unseen() {
            parts.push(PartContent::Unseen(self.passages.take_unseen()));
        }
        (self, parts.into_iter().map(StatePart).collect())
    }

    /// Puts back the parts that [`SavedState::split`] took out, given in the order of their keys.
    pub fn join(mut self, parts: Vec<StatePart>) -> Self {
        for StatePart(content) in parts {
            match content {
                PartContent::Request(entry) => self.queue.add(entry),
                PartContent::Remark(remark) => self.remarks.add(remark),
                PartContent::Offer(offer) => self.offers.add(offer),
                PartContent::Card(card) => self.cards.add(card),
                PartContent::LastRequest(request) => self.last_request = Some(request),
                PartContent::Grants(grants) => self.grants = grants,
                PartContent::Digest(digest) => self.digest = digest,
                PartContent::Unseen(unseen) => self.passages.restore_unseen(unseen),
                PartContent::Proposal(proposal) => self.proposals.put(proposal),
            }
        }
        self
    }
}

//! Splits a thread's saved state into parts that are stored one by one.
//!
//! Whatever can hold much text is a part, so that a commit writes what has changed and not the whole queue again.

use std::mem::take;

use serde::{Deserialize, Serialize};

use super::Saved;
use super::cards::OpenCard;
use super::context::Remark;
use super::goal::Digest;
use super::grant::Grant;
use super::offers::Offer;
use super::queue::{Entry, Request};

/// One part of a thread's saved state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Part(Content);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Request(Entry),
    Remark(Remark),
    Offer(Offer),
    Card(OpenCard),
    LastRequest(Request),
    Grants(Vec<Grant>),
    Digest(Digest),
    Unseen(Vec<String>),
}

/// Names a part within its thread. Parts of one kind are in the order of their numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartKey {
    pub kind: String,
    pub number: i64,
}

impl Part {
    pub fn key(&self) -> PartKey {
        let (kind, number) = match &self.0 {
            Content::Request(entry) => ("request", entry.ts.0),
            Content::Remark(remark) => ("remark", remark.ts.0),
            Content::Offer(offer) => ("offer", offer.post.0.into()),
            Content::Card(card) => ("card", card.post.0.into()),
            Content::LastRequest(_) => ("last_request", 0),
            Content::Grants(_) => ("grants", 0),
            Content::Digest(_) => ("digest", 0),
            Content::Unseen(_) => ("unseen", 0),
        };
        PartKey { kind: kind.to_owned(), number }
    }
}

impl Saved {
    /// The state without its parts, and the parts.
    pub fn split(mut self) -> (Self, Vec<Part>) {
        let mut parts = Vec::new();
        parts.extend(take(&mut self.queue).into_iter().map(Content::Request));
        parts.extend(take(&mut self.asides).into_iter().map(Content::Remark));
        parts.extend(take(&mut self.offers).into_iter().map(Content::Offer));
        parts.extend(take(&mut self.cards).into_iter().map(Content::Card));
        parts.extend(self.last_request.take().map(Content::LastRequest));
        if !self.allowed.is_empty() {
            parts.push(Content::Grants(take(&mut self.allowed)));
        }
        if self.digest != Digest::default() {
            parts.push(Content::Digest(take(&mut self.digest)));
        }
        if !self.unseen.is_empty() {
            parts.push(Content::Unseen(take(&mut self.unseen)));
        }
        (self, parts.into_iter().map(Part).collect())
    }

    /// Puts back the parts that [`Saved::split`] took out, given in the order of their keys.
    pub fn join(mut self, parts: Vec<Part>) -> Self {
        for Part(content) in parts {
            match content {
                Content::Request(entry) => self.queue.push(entry),
                Content::Remark(remark) => self.asides.push(remark),
                Content::Offer(offer) => self.offers.push(offer),
                Content::Card(card) => self.cards.push(card),
                Content::LastRequest(request) => self.last_request = Some(request),
                Content::Grants(grants) => self.allowed = grants,
                Content::Digest(digest) => self.digest = digest,
                Content::Unseen(passages) => self.unseen = passages,
            }
        }
        self
    }
}

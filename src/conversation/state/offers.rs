//! The posts whose buttons can still start work.

use serde::{Deserialize, Serialize};

use super::push_bounded;
use super::request::Request;
use crate::conversation::PostId;
use crate::conversation::notice::{Acceptance, Card, Notice, OfferReason, TurnFailure};

/// How many offers a thread remembers. The button of an older one says that it has expired.
const MAX_OFFERS: usize = 50;

/// The offers that nobody has accepted, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Offers(Vec<Offer>);

/// A post with a button that starts work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "reason")]
    pub reason: OfferReason,
    /// What the button runs. A question has none, since the chosen option makes its request.
    #[serde(rename = "request")]
    pub request: Option<Request>,
}

/// An offer that someone has accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptedOffer {
    #[serde(rename = "post")]
    pub post: PostId,
    #[serde(rename = "reason")]
    pub reason: OfferReason,
    #[serde(rename = "acceptance")]
    pub acceptance: Acceptance,
}

impl Offer {
    pub fn starts_new_session(&self) -> bool {
        matches!(self.reason, OfferReason::Failure(TurnFailure::Overflow(_)))
    }
}

impl AcceptedOffer {
    /// What its post shows.
    pub fn into_notice(self) -> Notice {
        Notice::Offer { reason: self.reason, acceptance: Some(self.acceptance) }
    }
}

impl Offers {
    pub fn get(&self, post: PostId) -> Option<&Offer> {
        self.0.iter().find(|offer| offer.post == post)
    }

    /// The newest offer that would run this request in the same session.
    pub fn newest_for(&self, request: &Request) -> Option<&Offer> {
        let is_plain = |offer: &&Offer| !offer.starts_new_session() && !matches!(offer.reason, OfferReason::Plan(_));
        self.0.iter().filter(is_plain).rfind(|offer| offer.request.as_ref() == Some(request))
    }

    /// The card of the plan that is on offer, if one is.
    pub fn plan(&self) -> Option<&Card> {
        self.0.iter().find_map(|offer| if let OfferReason::Plan(card) = &offer.reason { Some(&**card) } else { None })
    }

    /// Takes out the offer of a plan. There is at most one, since each closes the one before it.
    pub fn take_plan(&mut self) -> Option<Offer> {
        self.0.extract_if(.., |offer| matches!(offer.reason, OfferReason::Plan(_))).next()
    }

    pub fn add(&mut self, offer: Offer) {
        push_bounded(&mut self.0, offer, MAX_OFFERS);
    }

    pub fn remove(&mut self, post: PostId) {
        self.0.retain(|offer| offer.post != post);
    }

    pub(super) fn take_all(&mut self) -> Vec<Offer> {
        std::mem::take(&mut self.0)
    }
}

//! What waits for a person: cards, plans and offers.

mod cards;
mod offers;
mod plans;
mod under_cards;

pub(super) use self::cards::STALLED_AFTER;

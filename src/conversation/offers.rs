//! Buttons that start work: Retry, Continue, Run it now, and the options of a question that holds nothing up.

use serde::{Deserialize, Serialize};

use super::agent::Question;
use super::notice::{Hint, Notice, Occasion, Taken};
use super::queue::{Delivery, Entry, Request, Source};
use super::step::{Step, push_bounded};
use super::{Body, Choice, Click, Gate, MessageState, Serial, UserId};

/// How many unused buttons a thread remembers. An older one says that it has expired.
const MAX_OFFERS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Offer {
    post: Serial,
    occasion: Occasion,
    request: Option<Request>,
}

impl Step<'_> {
    pub(super) fn offer(&mut self, occasion: Occasion, request: Option<Request>) {
        let post = self.post(Notice::Offer(occasion.clone(), None));
        push_bounded(&mut self.saved.offers, Offer { post, occasion, request }, MAX_OFFERS);
    }

    pub(super) fn offer_questions(&mut self, questions: Vec<Question>) {
        if let Some(turn) = &mut self.saved.turn {
            turn.has_responded = true;
        }
        for question in questions {
            self.offer(Occasion::Question(question), None);
        }
    }

    pub(super) fn offer_late_requests(&mut self) {
        if self.policy.gate == Gate::CatchingUp {
            return;
        }
        for entry in self.take_entries(|entry| entry.delivery == Delivery::Late) {
            self.offer(Occasion::Late(entry.ts, self.age(entry.ts)), Some(entry.request.clone()));
            self.settle(&[entry], MessageState::Offered);
        }
    }

    pub(super) fn take_offer(&mut self, Click { by, at, post, choice }: Click) {
        let offer = self.saved.offers.iter().find(|offer| offer.post == post);
        let (request, option) = match (offer, choice) {
            (Some(Offer { request: Some(request), .. }), Choice::Accept) => (request.clone(), None),
            (Some(Offer { occasion: Occasion::Question(question), .. }), Choice::Option { option, .. })
                if option < question.options.len() =>
            {
                let option = question.options[option].clone();
                let text = format!("You asked: {}\nMy answer: {option}", question.text);
                (Request::prompt(by.clone(), Body { text, ..Body::default() }), Some(option))
            }
            (_, Choice::Accept) => return self.hint(Hint::OfferGone),
            _ => return self.hint(Hint::CardClosed),
        };
        let entry = Entry { own_turn: option.is_none(), ..Entry::new(at, Source::Button, by.clone(), request) };
        if self.enqueue(entry) == MessageState::Queued {
            self.close_offers(|offer| offer.post == post, &Taken { by, option });
        }
    }

    /// What `!retry` runs. A button that would run the same is used up with it.
    pub(super) fn retry(&mut self, by: &UserId) -> Option<Request> {
        let request = self.saved.last_request.clone()?;
        self.close_offers(|offer| offer.request.as_ref() == Some(&request), &Taken { by: by.clone(), option: None });
        Some(request)
    }

    fn close_offers(&mut self, chosen: impl Fn(&Offer) -> bool, taken: &Taken) {
        let closed: Vec<_> = self.saved.offers.extract_if(.., |offer| chosen(offer)).collect();
        for offer in closed {
            self.show(offer.post, Notice::Offer(offer.occasion, Some(taken.clone())));
        }
    }
}

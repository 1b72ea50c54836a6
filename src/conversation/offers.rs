//! Buttons that start work: Retry, Continue, Run it now, New session, and the options of a question that holds nothing up.

use serde::{Deserialize, Serialize};

use super::agent::{GoalCommand, Question};
use super::notice::{Acceptance, Hint, Notice, OfferReason, TurnFailure};
use super::queue::{Delivery, QueueEntry, Request, RequestSource};
use super::transition::{Transition, push_bounded};
use super::{Body, Choice, Click, Gate, MessageState, Serial};

/// How many unused buttons a thread remembers. An older one says that it has expired.
const MAX_OFFERS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub post: Serial,
    occasion: OfferReason,
    request: Option<Request>,
}

/// An offer that someone has taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AcceptedOffer {
    post: Serial,
    occasion: OfferReason,
    taken: Acceptance,
}

impl Offer {
    fn starts_new_session(&self) -> bool {
        matches!(self.occasion, OfferReason::Failure(TurnFailure::Overflow(_)))
    }
}

impl Transition<'_> {
    pub(super) fn offer(&mut self, occasion: OfferReason, request: Option<Request>) {
        let post = self.post(Notice::Offer(occasion.clone(), None));
        push_bounded(&mut self.saved.offers, Offer { post, occasion, request }, MAX_OFFERS);
    }

    pub(super) fn offer_questions(&mut self, questions: Vec<Question>) {
        if let Some(turn) = &mut self.saved.turn {
            turn.has_responded = true;
        }
        for question in questions {
            self.offer(OfferReason::Question(question), None);
        }
    }

    pub(super) fn offer_late_requests(&mut self) {
        if self.policy.gate == Gate::CatchingUp {
            return;
        }
        for entry in self.take_entries(|entry| entry.delivery == Delivery::Late) {
            self.offer(OfferReason::Late(entry.ts, self.age(entry.ts)), Some(entry.request.clone()));
            self.settle(&[entry], MessageState::Offered);
        }
    }

    pub(super) fn take_offer(&mut self, Click { by, at, post, choice }: Click) {
        let offer = self.saved.offers.iter().find(|offer| offer.post == post);
        let (request, option) = match (offer, choice) {
            (Some(Offer { request: Some(request), .. }), Choice::Accept) => (request.clone(), None),
            (Some(Offer { occasion: OfferReason::Question(question), .. }), Choice::Option { option, .. })
                if option < question.options.len() =>
            {
                let option = question.options[option].clone();
                let text = format!("You asked: {}\nMy answer: {option}", question.text);
                (Request::prompt(by.clone(), Body { text, ..Body::default() }), Some(option))
            }
            (_, Choice::Accept) => return self.hint(Hint::OfferGone),
            _ => return self.hint(Hint::CardClosed),
        };
        let is_overflow = offer.is_some_and(Offer::starts_new_session);
        let mut entry =
            QueueEntry { own_turn: option.is_none(), ..QueueEntry::new(at, RequestSource::Button, by, request) };
        if is_overflow {
            // The goal is lost with the session, so it is set again.
            if let (Request::Goal(command @ GoalCommand::Resume), Some(goal)) = (&mut entry.request, &self.saved.goal) {
                *command = GoalCommand::Set { objective: goal.objective.clone(), token_budget: goal.token_budget };
            }
            if !self.start_afresh() {
                return;
            }
        }
        self.enqueue_for_offer(entry, Some(post), option);
    }

    /// Runs the last request again. A button that would run the same is used up with it.
    pub(super) fn retry(&mut self, entry: QueueEntry) -> MessageState {
        let runs_the_same =
            |offer: &&Offer| offer.request.as_ref() == Some(&entry.request) && !offer.starts_new_session();
        let post = self.saved.offers.iter().rfind(runs_the_same).map(|offer| offer.post);
        self.enqueue_for_offer(QueueEntry { own_turn: true, ..entry }, post, None)
    }

    /// Queues a request. Only if that works does the offer at `post` say that it was taken.
    fn enqueue_for_offer(
        &mut self,
        mut entry: QueueEntry,
        post: Option<Serial>,
        option: Option<String>,
    ) -> MessageState {
        let Some(index) = self.saved.offers.iter().position(|offer| Some(offer.post) == post) else {
            return self.enqueue(entry);
        };
        let Offer { post, occasion, .. } = self.saved.offers[index].clone();
        let taken = Acceptance { by: entry.user.clone(), option, withdrawn: false };
        entry.offer = Some(AcceptedOffer { post, occasion: occasion.clone(), taken: taken.clone() });
        let state = self.enqueue(entry);
        if state == MessageState::Queued {
            self.saved.offers.remove(index);
            self.show(post, Notice::Offer(occasion, Some(taken)));
        }
        state
    }

    /// Corrects the offer that asked for a request which will now never run.
    pub(super) fn withdraw_offer(&mut self, entry: &QueueEntry) {
        if let Some(AcceptedOffer { post, occasion, taken }) = entry.offer.clone() {
            self.show(post, Notice::Offer(occasion, Some(Acceptance { withdrawn: true, ..taken })));
        }
    }
}

//! Buttons that start work: Retry, Continue, Run it now, New session, and the options of a question.

use crate::config::AfterRestart;
use crate::conversation::agent::{GoalCommand, Question};
use crate::conversation::notice::{Acceptance, Hint, Notice, OfferReason};
use crate::conversation::prompt::answer_to_question;
use crate::conversation::state::continuation::DueOffer;
use crate::conversation::state::offers::{AcceptedOffer, Offer};
use crate::conversation::state::queue::{Delivery, QueueEntry};
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::turn::Turn;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, Choice, Click, Gate, MessageState, PostId, UserId};

impl Transition<'_> {
    /// Posts an offer whose button runs `request`.
    pub fn offer(&mut self, reason: OfferReason, request: Option<Request>) -> PostId {
        let post = self.saved.ids.allocate();
        self.show(post, Notice::Offer { reason: reason.clone(), acceptance: None });
        self.saved.offers.add(Offer { post, reason, request });
        post
    }

    /// Plans to accept the offer for the latest turn's work, if the channel's config asks for that.
    pub fn plan_to_continue(&mut self, post: PostId) {
        let origin = self.saved.turn.as_ref().map(Turn::origin).or_else(|| self.saved.continuation.last_turn.clone());
        if self.policy.channel.after_restart == AfterRestart::Continue
            && let Some(origin) = origin
        {
            self.saved.continuation.plan(DueOffer { post, origin });
        }
    }

    /// Accepts the offer that is due, once the bot is back and no missed Stop can cover its work.
    pub fn continue_after_restart(&mut self) {
        if self.policy.gate != Gate::Open {
            return;
        }
        let Some(DueOffer { post, origin }) = self.saved.continuation.take_due() else { return };
        let Some(offer) = self.saved.offers.get(post).cloned() else { return };
        // The request keeps the turn's date, so that every Stop since then covers it, however late that arrives.
        let (Some(at), Some(request)) = (origin.oldest_request.ts(), offer.request.clone()) else { return };
        if self.saved.stopped_by(at).is_none() && self.saved.queue.at(at).is_none() {
            let entry = QueueEntry::new(RequestSource::Button { at }, origin.authority, request).in_own_turn();
            self.enqueue_accepted(entry, &offer, None, None);
        }
    }

    pub fn offer_questions(&mut self, questions: Vec<Question>) {
        self.note_responded();
        for question in questions {
            self.offer(OfferReason::Question(question), None);
        }
    }

    /// Offers the requests that came too late to run unasked, once no missed Stop can cover them.
    pub fn offer_late_requests(&mut self) {
        if self.policy.gate == Gate::CatchingUp {
            return;
        }
        for entry in self.saved.queue.take(|entry| *entry.delivery() == Delivery::Late) {
            let message = self.ts_of(&entry);
            self.offer(OfferReason::Late { message, age: self.age(message) }, Some(entry.request.clone()));
            self.close_requests(&[entry], MessageState::Offered);
        }
    }

    pub(super) fn accept_offer(&mut self, Click { by, at, post, choice }: Click) {
        let requester = Actor::Person(by.clone());
        let source = RequestSource::Button { at };
        let offer = self.saved.offers.get(post).cloned();
        match (&offer, choice) {
            (Some(offer @ Offer { reason: OfferReason::Plan(card), .. }), _) => {
                self.decide_offered_plan(offer, card, &Click { by, at, post, choice });
            }
            (Some(offer @ Offer { request: Some(request), .. }), Choice::Accept) => {
                let mut request = request.clone();
                if offer.starts_new_session() {
                    request = self.for_new_session(request);
                    if !self.try_end_session() {
                        return;
                    }
                }
                self.enqueue_accepted(QueueEntry::new(source, requester, request).in_own_turn(), offer, Some(by), None);
            }
            (Some(offer @ Offer { reason: OfferReason::Question(question), .. }), Choice::Option { option, .. })
                if option < question.options.len() =>
            {
                let option = question.options[option].clone();
                let request = Request::prompt(requester.clone(), answer_to_question(&question.text, &option));
                self.enqueue_accepted(QueueEntry::new(source, requester, request), offer, Some(by), Some(option));
            }
            (_, Choice::Accept) => self.hint(Hint::OfferGone),
            _ => self.hint(Hint::CardClosed),
        }
    }

    /// The same request for a new session. The goal is lost with the old one, so it is set again instead of resumed.
    fn for_new_session(&self, request: Request) -> Request {
        match (request, &self.saved.goal) {
            (Request::Goal(GoalCommand::Resume), Some(goal)) => {
                Request::Goal(GoalCommand::Set { objective: goal.objective.clone(), token_budget: goal.token_budget })
            }
            (request, _) => request,
        }
    }

    /// Runs the last request again. An offer that would run the same counts as accepted with it.
    pub fn retry(&mut self, entry: QueueEntry, by: &UserId) -> MessageState {
        let entry = entry.in_own_turn();
        match self.saved.offers.newest_for(&entry.request).cloned() {
            Some(offer) => self.enqueue_accepted(entry, &offer, Some(by.clone()), None),
            None => self.enqueue(entry),
        }
    }

    /// Queues the request of an offer. Only if that works does the offer say that it was accepted.
    pub(super) fn enqueue_accepted(
        &mut self,
        mut entry: QueueEntry,
        offer: &Offer,
        by: Option<UserId>,
        option: Option<String>,
    ) -> MessageState {
        let acceptance = Acceptance { by, option, withdrawn: false };
        let accepted = AcceptedOffer { post: offer.post, reason: offer.reason.clone(), acceptance };
        entry.offer = Some(accepted.clone());
        let state = self.enqueue(entry);
        if state == MessageState::Queued {
            self.saved.offers.remove(offer.post);
            self.show(offer.post, accepted.into_notice());
        }
        state
    }

    /// Corrects the offer that made a request which will never run.
    pub fn withdraw_acceptance(&mut self, entry: &QueueEntry) {
        if let Some(mut accepted) = entry.offer.clone() {
            accepted.acceptance.withdrawn = true;
            self.show(accepted.post, accepted.into_notice());
        }
    }
}

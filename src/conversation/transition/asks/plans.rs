//! Plans. While the session is planning, every prompt tells the agent to write nothing.
//!
//! An agent either waits for the decision, so that its plan has an open card, or ends its run, so that it has an offer.
//! People see the same in both cases.

use crate::conversation::agent::{Ask, AskSubject, Reply};
use crate::conversation::intent::unstyled;
use crate::conversation::notice::{Card, CardOutcome, CommandArgument, Hint, Notice, OfferReason, SettingChange};
use crate::conversation::prompt::{Framing, plan_allowed};
use crate::conversation::state::offers::Offer;
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, Body, Choice, Click, HistoryRecord, Message, MessageState, UserId};

const STILL_PLANNING: &str = "The agent is to write nothing until its plan is allowed.";

impl Transition<'_> {
    /// Runs `!plan`, whose words are a task or `off`.
    pub fn ask_for_plan(&mut self, message: &Message, user: &UserId, body: Body) -> MessageState {
        let turns_it_off = unstyled(&body.text).trim_end_matches('.').eq_ignore_ascii_case("off");
        if body.is_empty() {
            self.hint(Hint::Usage(CommandArgument::PlanTask));
        } else if self.pursues_goal() || (turns_it_off && self.saved.is_working()) {
            self.hint(Hint::Busy);
        } else if turns_it_off {
            self.end_planning(&CardOutcome::Replaced);
            self.post(Notice::Setting(SettingChange::PlanningOff));
        } else {
            return self.enqueue_framed(message, user, body, Framing::Plan);
        }
        MessageState::Handled
    }

    /// Lets the agent write again, and closes the offer of a plan with this outcome if there is one.
    pub fn end_planning(&mut self, outcome: &CardOutcome) {
        self.saved.session.is_planning = false;
        self.close_offered_plan(outcome);
    }

    /// Posts the plan of a card that is about to be shown. The agent may have begun to plan by itself.
    pub(super) fn post_plan(&mut self, plan: String) {
        self.saved.session.is_planning = self.settings().abilities().plans;
        self.post(Notice::Answer { text: plan, footer: None });
    }

    /// Posts a plan with which the agent has ended its run, and the buttons that decide it.
    pub fn offer_plan(&mut self, plan: String, requester: Actor) {
        self.close_offered_plan(&CardOutcome::Replaced);
        self.post_plan(plan);
        let request = Request::prompt(requester.clone(), plan_allowed());
        // The plan's text is in the thread already, and the offer is saved for long.
        let card = self.card_for(Ask::new("".into(), AskSubject::Plan(String::new())), requester);
        let subject = card.subject.clone();
        let post = self.offer(OfferReason::Plan(Box::new(card)), Some(request));
        self.record(HistoryRecord::CardOpened { post, subject });
    }

    pub(super) fn decide_offered_plan(&mut self, offer: &Offer, card: &Card, click: &Click) {
        let chosen = |reply| CardOutcome::Chosen { by: click.by.clone(), reply };
        match (click.choice, offer.request.clone()) {
            (Choice::Allow, Some(request)) => {
                // The work stays that of whoever asked for the plan, since an approver need not be a user.
                let source = RequestSource::Button { at: click.at };
                let entry = QueueEntry::new(source, card.requester.clone(), request).in_own_turn();
                if self.enqueue_accepted(entry, offer, Some(click.by.clone()), None) == MessageState::Queued {
                    self.saved.session.is_planning = false;
                    self.record(HistoryRecord::CardClosed { post: offer.post, outcome: chosen(Reply::Allow) });
                }
            }
            (Choice::Deny, _) => {
                self.close_offered_plan(&chosen(Reply::Deny));
                self.hint(Hint::Planning);
            }
            _ => self.hint(Hint::CardClosed),
        }
    }

    fn close_offered_plan(&mut self, outcome: &CardOutcome) {
        if let Some(Offer { post, reason: OfferReason::Plan(card), .. }) = self.saved.offers.take_plan() {
            self.record(HistoryRecord::CardClosed { post, outcome: outcome.clone() });
            self.show(post, Notice::Card { card: *card, outcome: Some(outcome.clone()) });
        }
    }

    /// Refuses the goal commands that would let the agent write while it plans.
    pub fn refuse_goals_while_planning(&mut self) {
        let is_planning = self.saved.session.is_planning;
        let would_write = |it: &QueueEntry| it.is_unsent() && it.request.is_goal_command() && it.request.starts_work();
        if !self.take_and_close(|entry| is_planning && would_write(entry), MessageState::Handled).is_empty() {
            self.post(Notice::GoalRefused(STILL_PLANNING.to_owned()));
        }
    }
}

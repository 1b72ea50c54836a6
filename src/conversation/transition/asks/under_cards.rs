//! What people type under an open card. Words answer a question, and never approve by guess.

use std::time::Duration;

use crate::config::is_group_id;
use crate::conversation::agent::Reply;
use crate::conversation::notice::{Advice, CardOutcome, CommandArgument, Hint, Notice};
use crate::conversation::state::cards::{Objection, OpenCard};
use crate::conversation::transition::Transition;
use crate::conversation::{Audience, Message, RuntimeCommand, Time, Ts, UserId};

/// How far the offset to Slack's clock may be wrong.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

impl Transition<'_> {
    /// Runs `!allow`, which allows what the running turn asks now and later.
    pub fn allow_turn(&mut self, message: &Message, user: &UserId, scope: &str) {
        let scope = scope.trim_end_matches(['.', '!']).to_lowercase();
        let written = self.written_at(message.ts);
        let turn = self.saved.active_turn();
        let is_its_turn =
            turn.is_some_and(|turn| turn.oldest_request.is_no_later_than(message.ts) && turn.began <= written);
        if !message.by_approver {
            self.hint(Hint::NotAnApprover);
        } else if !matches!(scope.as_str(), "turn" | "this turn") {
            self.hint(Hint::Usage(CommandArgument::AllowScope));
        } else if !is_its_turn {
            self.hint(Hint::NoTurnToAllow);
        } else if self.saved.session.is_planning {
            self.hint(Hint::Planning);
        } else {
            self.saved.turn.iter_mut().for_each(|turn| turn.is_allowed = true);
            let outcome = CardOutcome::Chosen { by: user.clone(), reply: Reply::Allow };
            let covered =
                Vec::from_iter(self.saved.cards.iter().filter(|it| self.turn_can_cover(&it.card)).map(|it| it.post));
            self.close_cards(|open| covered.contains(&open.post), &outcome);
            self.post(Notice::TurnAllowed(user.clone()));
        }
    }

    /// Whether an open card is addressed to this person, whose reply then needs no mention.
    pub fn is_asked(&self, user: &UserId) -> bool {
        let is_on_card = |open: &OpenCard| open.card.names(user) && (open.question().is_some() || !self.saved.muted);
        let is_on_plan = self.saved.offers.plan().is_some_and(|card| card.names(user)) && !self.saved.muted;
        is_on_plan || self.saved.cards.iter().any(is_on_card)
    }

    /// The latest moment at which a message may have been written.
    fn written_at(&self, ts: Ts) -> Time {
        self.policy.clocks.offset.to_ours(ts) + CLOCK_SKEW
    }

    /// Takes note of a request that was written under an open card. It revises a plan, and approves nothing.
    pub fn on_request_under_card(&mut self, user: &UserId, message: Ts) {
        let Some(open) = self.saved.cards.approval_shown_by(self.written_at(message)) else { return };
        if open.card.is_plan() {
            return self.saved.cards.note_objection(open.post, Objection { by: user.clone(), message });
        }
        let advice =
            if self.may_be_approver(user, true) { advice_for(open, Some(message)) } else { Advice::AwaitsApprover };
        self.command(RuntimeCommand::Advise(user.clone(), advice));
    }

    /// Offers a card's buttons to someone who may have meant to answer it with words that are no request.
    pub fn on_remark_under_card(&mut self, user: &UserId, message: &Message) {
        let may_be_an_answer = message.audience != Audience::SomeoneElse && !message.through_tool && !self.saved.muted;
        if let Some(open) = self.saved.cards.approval_shown_by(self.written_at(message.ts))
            && may_be_an_answer
            && self.may_be_approver(user, message.allowed)
        {
            self.command(RuntimeCommand::Advise(user.clone(), advice_for(open, None)));
        }
    }

    /// Who is in a group is found out when they press a button, so any user may be.
    fn may_be_approver(&self, person: &UserId, is_user: bool) -> bool {
        let may_be_theirs = |id: &String| id == person.as_str() || (is_user && is_group_id(id));
        self.policy.channel.access.approvers.as_ref().map_or(is_user, |ids| ids.iter().any(may_be_theirs))
    }

    /// Denies each card that someone has objected to. Where the agent can take their message now, it gets that first.
    pub fn deny_objected_cards(&mut self) {
        let objected = |open: &OpenCard| Some((open.post, open.card.is_plan(), open.objection.clone()?));
        for (post, is_plan, Objection { by, message }) in Vec::from_iter(self.saved.cards.iter().filter_map(objected)) {
            if !self.saved.queue.unsent_at(message).is_some_and(|entry| self.turn_accepts(entry)) {
                let outcome =
                    if is_plan { CardOutcome::Revised(by) } else { CardOutcome::Chosen { by, reply: Reply::Deny } };
                self.close_cards(|open| open.post == post, &outcome);
            }
        }
    }

    /// Takes a message as the answer to a question that was shown before it was written, and says whether it was one.
    pub fn answer_by_typing(&mut self, user: &UserId, message: &Message) -> bool {
        if message.body.has_material() || message.body.text.trim().is_empty() {
            return false;
        }
        let written = self.written_at(message.ts);
        let Some(post) = self.saved.cards.question_shown_by(written).map(|open| open.post) else { return false };
        self.answer_question(post, user.clone(), message.body.text.clone());
        true
    }
}

fn advice_for(OpenCard { post, card, .. }: &OpenCard, request: Option<Ts>) -> Advice {
    let summary = if card.is_plan() { None } else { Some(card.summary()) };
    Advice::AnswerCard { post: *post, summary, options: card.options.clone(), request }
}

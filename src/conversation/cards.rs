//! Approvals and questions that hold up the agent.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{Ask, AskSubject, Instruction, Question, Reply};
use super::notice::{Card, CardOutcome, Hint, Notice};
use super::transition::{Transition, push_bounded};
use super::{AskId, Choice, Click, HistoryRecord, Message, Serial, Time, UserId, Wake};

/// How many things a thread remembers as allowed. The oldest are asked again.
const MAX_ALLOWED: usize = 100;
/// How far the offset to Slack's clock may be wrong.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OpenCard {
    pub post: Serial,
    pub ask: AskId,
    card: Card,
    /// A request that comes during a Stop is shown only if it outlasts the Stop.
    shown: Option<Time>,
}

impl OpenCard {
    fn question(&self) -> Option<&Question> {
        match &self.card.subject {
            AskSubject::Questions(questions) if self.shown.is_some() => questions.get(self.card.answers.len()),
            _ => None,
        }
    }
}

impl Transition<'_> {
    pub(super) fn asked(&mut self, Ask { id, helper, reason, subject, files }: Ask) {
        if self.saved.cards.iter().any(|open| open.ask == id) {
            return;
        }
        let asker = self.saved.turn.as_ref().map(|turn| &turn.asker);
        let asker = asker.or(self.live.origin.as_ref().map(|origin| &origin.asker));
        let Some(asker) = asker.or(self.saved.opening.as_ref().map(|opening| &opening.by)).cloned() else { return };
        let card = Card { asker, helper, reason, subject, files, answers: Vec::new() };
        if self.saved.stops.is_empty() && card.grant().is_some_and(|grant| self.saved.allowed.contains(&grant)) {
            return self.instruct(Instruction::Reply(id, Reply::Allow));
        }
        let post = self.serial();
        self.saved.cards.push(OpenCard { post, ask: id, card, shown: None });
    }

    pub(super) fn present_cards(&mut self) {
        if self.is_stopping_run() {
            return;
        }
        while let Some(open) = self.saved.cards.iter_mut().find(|open| open.shown.is_none()) {
            open.shown = Some(self.now);
            let OpenCard { post, card, .. } = open.clone();
            self.record(HistoryRecord::CardOpened(post, card.subject.clone()));
            self.show(post, Notice::Card(card, None));
            self.due(self.now + self.policy.limits.approval, Wake::CardDeadline);
        }
    }

    pub(super) fn click(&mut self, click: Click) {
        let Some(open) = self.saved.cards.iter().find(|open| open.post == click.post) else {
            return self.take_offer(click);
        };
        let reply = match (click.choice, open.question()) {
            (Choice::Allow, None) => Reply::Allow,
            (Choice::AllowForThread, None) => Reply::AllowForThread,
            (Choice::Deny, _) => Reply::Deny,
            (Choice::Option { question, option }, Some(asked))
                if question == open.card.answers.len() && option < asked.options.len() =>
            {
                return self.answer(click.post, click.by, asked.options[option].clone());
            }
            _ => return self.hint(Hint::CardClosed),
        };
        if let Some(grant) = open.card.grant().filter(|_| reply == Reply::AllowForThread) {
            push_bounded(&mut self.saved.allowed, grant, MAX_ALLOWED);
        }
        self.close_cards(|open| open.post == click.post, &CardOutcome::Chosen(click.by, reply));
    }

    pub(super) fn is_asked_a_question(&self, user: &UserId) -> bool {
        self.saved.cards.iter().any(|open| open.question().is_some() && open.card.asker == *user)
    }

    /// Says whether the message was the answer to an open question.
    pub(super) fn answer_by_typing(&mut self, user: &UserId, message: &Message) -> bool {
        let written = self.policy.clocks.offset.to_ours(message.ts) + CLOCK_SKEW;
        let asked_before = |open: &&OpenCard| open.question().is_some() && open.shown.is_some_and(|at| at <= written);
        let only_words = !message.body.has_material() && !message.body.text.trim().is_empty();
        let Some(open) = self.saved.cards.iter().find(asked_before).filter(|_| only_words) else { return false };
        self.answer(open.post, user.clone(), message.body.text.clone());
        true
    }

    fn answer(&mut self, post: Serial, by: UserId, answer: String) {
        let Some(open) = self.saved.cards.iter_mut().find(|open| open.post == post) else { return };
        open.card.answers.push(answer);
        let card = open.card.clone();
        if open.question().is_some() {
            self.show(post, Notice::Card(card, None));
        } else {
            self.close_cards(|open| open.post == post, &CardOutcome::Chosen(by, Reply::Answers(card.answers)));
        }
    }

    pub(super) fn expire_cards(&mut self) {
        let limit = self.policy.limits.approval;
        while let Some((shown, post)) = self.saved.cards.iter().filter_map(|open| Some((open.shown?, open.post))).min()
            && self.due(shown + limit, Wake::CardDeadline)
        {
            self.close_cards(|open| open.post == post, &CardOutcome::Expired(limit));
        }
    }

    /// A helper that outlives the turn keeps its card.
    pub(super) fn close_cards_of_turn(&mut self, closing: &CardOutcome) {
        self.close_cards(|open| open.card.helper.is_none(), closing);
    }

    pub(super) fn close_cards(&mut self, chosen: impl Fn(&OpenCard) -> bool, closing: &CardOutcome) {
        let closed: Vec<_> = self.saved.cards.extract_if(.., |open| chosen(open)).collect();
        for OpenCard { post, ask, card, shown } in closed {
            let reply = match closing {
                CardOutcome::Chosen(_, reply) => Some(reply.clone()),
                CardOutcome::Expired(_) | CardOutcome::TurnEnded => Some(Reply::Deny),
                CardOutcome::Stopped | CardOutcome::Restart | CardOutcome::Dropped => None,
            };
            if let Some(reply) = reply.filter(|_| self.live.process.is_ready()) {
                self.live.denied = reply == Reply::Deny;
                self.instruct(Instruction::Reply(ask, reply));
            }
            if shown.is_some() {
                self.record(HistoryRecord::CardClosed(post, closing.clone()));
                self.show(post, Notice::Card(card, Some(closing.clone())));
            }
        }
    }
}

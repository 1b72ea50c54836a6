//! Approvals and questions that hold up the agent.

use std::time::Duration;

use super::Transition;
use crate::conversation::agent::{Ask, Instruction, Reply};
use crate::conversation::notice::{Card, CardOutcome, Hint, Notice};
use crate::conversation::state::cards::OpenCard;
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::{Actor, AskId, Choice, Click, HistoryRecord, Message, PostId, UserId};

/// How far the offset to Slack's clock may be wrong.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

impl Transition<'_> {
    /// Opens a card for an ask, unless the thread has allowed the same before.
    pub(super) fn on_ask(&mut self, Ask { id, helper, reason, subject, files }: Ask) {
        if self.saved.cards.iter().any(|open| open.ask == id) {
            return;
        }
        let Some(requester) = self.latest_requester().cloned() else { return };
        let card = Card { requester, helper, reason, subject, files, answers: Vec::new() };
        if self.saved.stops.is_empty() && self.saved.grants.cover(&card) {
            return self.reply(id, Reply::Allow);
        }
        let post = self.saved.ids.allocate();
        self.saved.cards.add(OpenCard { post, ask: id, card, shown_at: None });
    }

    fn reply(&mut self, ask: AskId, reply: Reply) {
        let saved = SavedInstruction::Reply { ask: ask.clone(), reply: reply.clone() };
        self.instruct(saved, Instruction::Reply(ask, reply));
    }

    /// For whom the agent works, or last worked.
    fn latest_requester(&self) -> Option<&Actor> {
        let of_turn = self.saved.turn.as_ref().map(|turn| &turn.requester);
        let of_latest_run = self.live.latest_origin.as_ref().map(|origin| &origin.requester);
        let opener = self.saved.opening.as_ref().map(|opening| &opening.by);
        of_turn.or(of_latest_run).or(opener)
    }

    pub(super) fn present_cards(&mut self) {
        if self.saved.stops.end_run() {
            return;
        }
        for OpenCard { post, card, .. } in self.saved.cards.show_all(self.now) {
            self.record(HistoryRecord::CardOpened { post, subject: card.subject.clone() });
            self.show(post, Notice::Card { card, outcome: None });
            self.wake_at(self.now + self.policy.limits.approval);
        }
    }

    pub(super) fn on_click(&mut self, click: Click) {
        let Some(open) = self.saved.cards.get(click.post) else {
            return self.accept_offer(click);
        };
        let reply = match (click.choice, open.question()) {
            (Choice::Allow, None) => Reply::Allow,
            (Choice::AllowForThread, None) => {
                self.saved.grants.allow(&open.card);
                Reply::AllowForThread
            }
            (Choice::Deny, _) => Reply::Deny,
            (Choice::Option { question, option }, Some(asked))
                if question == open.card.answers.len() && option < asked.options.len() =>
            {
                return self.answer_question(click.post, click.by, asked.options[option].clone());
            }
            _ => return self.hint(Hint::CardClosed),
        };
        self.close_cards(|open| open.post == click.post, &CardOutcome::Chosen { by: click.by, reply });
    }

    pub(super) fn is_asked_a_question(&self, user: &UserId) -> bool {
        self.saved.cards.iter().any(|open| open.question().is_some() && open.card.requester.is_person(user))
    }

    /// Takes a message as the answer to a question that was shown before it was written, and says whether it was one.
    pub(super) fn answer_by_typing(&mut self, user: &UserId, message: &Message) -> bool {
        if message.body.has_material() || message.body.text.trim().is_empty() {
            return false;
        }
        let written = self.policy.clocks.offset.to_ours(message.ts) + CLOCK_SKEW;
        let asked_before =
            |open: &&OpenCard| open.question().is_some() && open.shown_at.is_some_and(|at| at <= written);
        let Some(post) = self.saved.cards.iter().find(asked_before).map(|open| open.post) else { return false };
        self.answer_question(post, user.clone(), message.body.text.clone());
        true
    }

    /// Answers a card's current question. The card then shows its next question, or closes.
    fn answer_question(&mut self, post: PostId, by: UserId, answer: String) {
        let Some(open) = self.saved.cards.add_answer(post, answer) else { return };
        if open.question().is_some() {
            self.show(post, Notice::Card { card: open.card, outcome: None });
        } else {
            let reply = Reply::Answers(open.card.answers);
            self.close_cards(|open| open.post == post, &CardOutcome::Chosen { by, reply });
        }
    }

    pub(super) fn expire_cards(&mut self) {
        let limit = self.policy.limits.approval;
        while let Some((shown_at, post)) = self.saved.cards.longest_shown()
            && self.is_due(shown_at + limit)
        {
            self.close_cards(|open| open.post == post, &CardOutcome::Expired(limit));
        }
    }

    /// Closes the main agent's cards. A helper that outlives the turn keeps its card.
    pub(super) fn close_cards_of_turn(&mut self) {
        self.close_cards(|open| open.card.helper.is_none(), &CardOutcome::TurnEnded);
    }

    pub(super) fn close_all_cards(&mut self, outcome: &CardOutcome) {
        self.close_cards(|_| true, outcome);
    }

    /// Closes the chosen cards, and replies to the agent if it still waits.
    pub(super) fn close_cards(&mut self, chosen: impl Fn(&OpenCard) -> bool, outcome: &CardOutcome) {
        for OpenCard { post, ask, card, shown_at } in self.saved.cards.take(chosen) {
            if self.live.process.is_ready()
                && let Some(reply) = reply_for(outcome)
            {
                self.live.last_ask_denied = reply == Reply::Deny;
                self.reply(ask, reply);
            }
            if shown_at.is_some() {
                self.record(HistoryRecord::CardClosed { post, outcome: outcome.clone() });
                self.show(post, Notice::Card { card, outcome: Some(outcome.clone()) });
            }
        }
    }
}

/// What the agent is told of a card that closes this way, if it has to be told.
fn reply_for(outcome: &CardOutcome) -> Option<Reply> {
    match outcome {
        CardOutcome::Chosen { reply, .. } => Some(reply.clone()),
        CardOutcome::Expired(_) | CardOutcome::TurnEnded => Some(Reply::Deny),
        CardOutcome::Stopped | CardOutcome::Restart | CardOutcome::Dropped => None,
    }
}

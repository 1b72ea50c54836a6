//! Approvals and questions that hold up the agent.

use std::time::Duration;

use crate::conversation::agent::{Ask, AskSubject, Instruction, Reply, TaskKind};
use crate::conversation::notice::{AnsweredCard, Card, CardOutcome, Hint, Notice};
use crate::conversation::state::cards::{FoldedCards, Objection, OpenCard};
use crate::conversation::state::host::SavedInstruction;
use crate::conversation::state::tasks::TrackedTask;
use crate::conversation::transition::Transition;
use crate::conversation::{Actor, AskId, Choice, Click, HistoryRecord, MessageState, PostId, UserId, Write};

/// How long a card is open before its agent makes room for a thread that waits.
pub const STALLED_AFTER: Duration = Duration::from_mins(10);
/// How many approvers one card notifies.
const MAX_NOTIFIED: usize = 10;
/// How many answered cards one message holds.
const MAX_FOLDED: usize = 10;

impl Transition<'_> {
    /// Opens a card for an ask, unless people have allowed it beforehand.
    pub fn on_ask(&mut self, ask: Ask) {
        let id = ask.id.clone();
        if self.saved.cards.iter().any(|open| open.ask == id) {
            return;
        }
        let Some(requester) = self.latest_requester().cloned() else { return };
        let card = self.card_for(ask, requester);
        let is_turn_allowed =
            self.saved.turn.as_ref().is_some_and(|turn| turn.is_allowed) && self.turn_can_cover(&card);
        let is_allowed = is_turn_allowed || self.saved.grants.cover(&card);
        if is_allowed && self.saved.stops.is_empty() && !self.saved.session.is_planning {
            return self.reply(id, Reply::Allow);
        }
        if let AskSubject::Plan(plan) = &card.subject
            && !self.saved.stops.end_run()
        {
            self.post_unseen_passages();
            self.post_plan(plan.clone());
        }
        let post = self.saved.ids.allocate();
        self.saved.cards.add(OpenCard { post, ask: id, card, shown_at: None, objection: None });
    }

    /// Whether `!allow turn` is about this card. A helper's ask does not say from which turn that helper is.
    pub(super) fn turn_can_cover(&self, card: &Card) -> bool {
        let is_from_earlier_turn =
            |it: &TrackedTask| it.task.kind == TaskKind::Helper && Some(it.origin.turn) != self.saved.turn_id();
        card.is_plain_approval() && (card.helper.is_none() || !self.live.tasks.iter().any(is_from_earlier_turn))
    }

    /// The card for an ask. It notifies the requester if they may answer it, and otherwise the approvers. A rule's
    /// owner stands in for it where there are none.
    pub(super) fn card_for(&self, ask: Ask, requester: Actor) -> Card {
        let Ask { helper, reason, subject, files, class, options, .. } = ask;
        let listed = self.policy.channel.access.approvers.as_deref().unwrap_or_default();
        let requester_may_answer = matches!(subject, AskSubject::Questions(_))
            || requester.person().is_some_and(|user| listed.iter().any(|id| id == user.as_str()));
        let approvers = if requester_may_answer { &[] } else { &listed[..listed.len().min(MAX_NOTIFIED)] }.to_vec();
        Card { requester, approvers, helper, reason, subject, files, class, options, answers: Vec::new() }
    }

    fn reply(&mut self, ask: AskId, reply: Reply) {
        if self.decide_pull_request_call(&ask, &reply) {
            return;
        }
        let saved = SavedInstruction::Reply { ask: ask.clone(), reply: reply.clone() };
        self.instruct(saved, Instruction::Reply(ask, reply));
    }

    /// For whom the agent works, or last worked.
    fn latest_requester(&self) -> Option<&Actor> {
        let of_turn = self.saved.turn.as_ref().map(|turn| &turn.requester);
        let of_latest_run = self.live.latest_origin.as_ref().map(|origin| &origin.requester);
        let opener = self.saved.opener();
        of_turn.or(of_latest_run).or(opener)
    }

    pub fn present_cards(&mut self) {
        if self.saved.stops.end_run() {
            return;
        }
        for OpenCard { post, card, .. } in self.saved.cards.show_all(self.now) {
            self.record(HistoryRecord::CardOpened { post, subject: card.subject.clone() });
            self.show(post, Notice::Card { card, outcome: None });
            self.wake_at(self.now + self.policy.limits.approval);
        }
    }

    pub fn on_click(&mut self, click: Click) {
        if matches!(click.choice, Choice::Confirm | Choice::Cancel) {
            return self.decide_proposal(click);
        }
        if self.saved.repo.offer == Some(click.post) {
            self.ask_for_handover(&click.by, click.at);
            return;
        }
        let Some(open) = self.saved.cards.get(click.post) else {
            return self.accept_offer(click);
        };
        let reply = match (click.choice, open.question()) {
            (Choice::Allow, None) if open.card.options.is_empty() => Reply::Allow,
            (Choice::AllowForThread, None) if open.card.is_plain_approval() => {
                self.saved.grants.allow(&open.card);
                Reply::AllowForThread
            }
            (Choice::AllowClass, None)
                if open.card.is_plain_approval()
                    && let Some(class) = open.card.class.clone() =>
            {
                self.saved.grants.allow_class(class.clone());
                let outcome = CardOutcome::ClassAllowed { by: click.by, class: class.clone() };
                let is_covered = |card: &Card| card.is_plain_approval() && card.class.as_ref() == Some(&class);
                return self.close_cards(|open| is_covered(&open.card), &outcome);
            }
            (Choice::AskOption(index), None) if index < open.card.options.len() => Reply::Option(index),
            (Choice::AllowInsteadOf(message), None) if open.card.options.is_empty() => {
                self.take_and_close(|entry| entry.is_at(message) && entry.is_unsent(), MessageState::Handled);
                Reply::Allow
            }
            (Choice::DenyAndSend(message), None) => {
                return self.saved.cards.note_objection(click.post, Objection { by: click.by, message });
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

    /// Answers a card's current question. The card then shows its next question, or closes.
    pub(super) fn answer_question(&mut self, post: PostId, by: UserId, answer: String) {
        let Some(open) = self.saved.cards.add_answer(post, answer) else { return };
        if open.question().is_some() {
            self.show(post, Notice::Card { card: open.card, outcome: None });
        } else {
            let reply = Reply::Answers(open.card.answers);
            self.close_cards(|open| open.post == post, &CardOutcome::Chosen { by, reply });
        }
    }

    pub fn expire_cards(&mut self) {
        let limit = self.policy.limits.approval;
        while let Some((shown_at, post)) = self.saved.cards.longest_shown()
            && self.is_due(shown_at + limit)
        {
            self.close_cards(|open| open.post == post, &CardOutcome::Expired(limit));
        }
    }

    /// Notes whether the turn has long done nothing but wait for a person, so that ending its agent would lose no work.
    pub fn note_stalling(&mut self) {
        let only_waits = self.saved.active_turn().is_some()
            && self.saved.stops.is_empty()
            && self.live.tasks.is_empty()
            && !self.saved.is_fetching()
            && !self.live.is_detached();
        let since = if only_waits { self.saved.cards.longest_shown() } else { None };
        self.live.is_stalled = since.is_some_and(|(shown_at, _)| self.is_due(shown_at + STALLED_AFTER));
    }

    /// Closes the main agent's cards. A helper that outlives the turn keeps its card.
    pub fn close_cards_of_turn(&mut self) {
        self.close_cards(|open| open.card.helper.is_none(), &CardOutcome::TurnEnded);
    }

    pub fn close_all_cards(&mut self, outcome: &CardOutcome) {
        self.close_cards(|_| true, outcome);
    }

    /// Closes the chosen cards, and replies to the agent if it still waits.
    pub fn close_cards(&mut self, chosen: impl Fn(&OpenCard) -> bool, outcome: &CardOutcome) {
        for OpenCard { post, ask, card, shown_at, .. } in self.saved.cards.take(chosen) {
            let reply = reply_for(outcome);
            let allows = reply.as_ref().is_some_and(|reply| allows(reply, &card));
            if card.is_plan() && allows {
                self.saved.session.is_planning = false;
                self.saved.queue.note_plan_allowed();
            } else if card.is_plan() && self.saved.session.is_planning && matches!(outcome, CardOutcome::Chosen { .. })
            {
                self.hint(Hint::Planning);
            }
            if self.live.process.is_ready()
                && let Some(reply) = reply
            {
                self.live.last_ask_denied = !allows;
                self.reply(ask, reply);
            }
            if shown_at.is_some() {
                self.record(HistoryRecord::CardClosed { post, outcome: outcome.clone() });
                self.show_closed_card(post, card, outcome.clone());
            }
        }
    }

    /// Shows a card's outcome. From a turn's second answered approval on, they share the first one's message.
    fn show_closed_card(&mut self, post: PostId, card: Card, outcome: CardOutcome) {
        let is_answered = matches!(outcome, CardOutcome::Chosen { .. } | CardOutcome::ClassAllowed { .. });
        if is_answered && card.is_plain_approval() && self.saved.turn.is_some() {
            let answered = AnsweredCard { summary: card.summary(), outcome: outcome.clone() };
            match &mut self.live.folded_cards {
                Some(folded) if folded.cards.len() < MAX_FOLDED => {
                    folded.cards.push(answered);
                    let FoldedCards { post: shared, cards } = folded.clone();
                    self.show(shared, Notice::AnsweredCards(cards));
                    return self.write(Write::Remove(post));
                }
                unusable => *unusable = Some(FoldedCards { post, cards: vec![answered] }),
            }
        }
        self.show(post, Notice::Card { card, outcome: Some(outcome) });
    }
}

/// What the agent is told of a card that closes this way, if it has to be told.
fn reply_for(outcome: &CardOutcome) -> Option<Reply> {
    match outcome {
        CardOutcome::Chosen { reply, .. } => Some(reply.clone()),
        CardOutcome::ClassAllowed { .. } => Some(Reply::Allow),
        CardOutcome::Expired(_) | CardOutcome::TurnEnded | CardOutcome::Revised(_) => Some(Reply::Deny),
        CardOutcome::Stopped
        | CardOutcome::Restart
        | CardOutcome::Dropped
        | CardOutcome::Replaced
        | CardOutcome::SlotGivenUp => None,
    }
}

/// Whether the agent goes ahead after this reply to the card.
fn allows(reply: &Reply, card: &Card) -> bool {
    match reply {
        Reply::Allow | Reply::AllowForThread | Reply::Answers(_) => true,
        Reply::Option(index) => card.options.get(*index).is_some_and(|option| option.allows),
        Reply::Deny => false,
    }
}

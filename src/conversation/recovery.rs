//! What becomes of unfinished work when the bot or the agent goes away.

use super::agent::{Fate, GoalCommand, RunEnd, Usage};
use super::notice::{Closing, Failure, Footer, Occasion};
use super::queue::{Delivery, Entry, Loss, Request, Source};
use super::state::Saved;
use super::step::Step;
use super::turn::{Ending, Phase};
use super::{Command, Gate, MessageState, Outage, PromptId, Ts};

impl Step<'_> {
    pub(super) fn revive(&mut self, outage: Outage) {
        if let Some(turn) = &mut self.saved.turn {
            // The clock of the earlier run may have been ahead of this one's.
            turn.began = turn.began.min(self.now);
        }
        for (id, wanted) in self.saved.errands.clone() {
            self.out.commands.push(Command::Fetch(id, wanted));
        }
        if outage == Outage::Panic {
            // Running it again could only bring the same panic.
            self.fail_turn(Failure::Panic);
        }
        let pause_owed = self.is_stopping_run() && self.saved.has_active_goal();
        self.report_tasks_cut_off(outage);
        self.let_go(Loss::Restart);
        self.settle_stops_after_restart();
        if pause_owed && let Some(opening) = self.saved.opening.clone() {
            // Dated before every message, so that it goes first and passes for none of them.
            let pause = Entry::new(Ts(self.root.0 - 1), Source::Button, opening.by, Request::Goal(GoalCommand::Pause));
            self.saved.queue.retain(|entry| entry.ts != pause.ts);
            self.enqueue(pause);
        }
        let in_doubt = self.saved.queue.iter().any(Entry::is_in_doubt);
        match &mut self.saved.turn {
            Some(turn) if in_doubt => turn.phase = Phase::Recovering,
            Some(turn) if turn.phase != Phase::Starting => self.end_turn(Ending::Interrupted { unconfirmed: false }),
            _ => {}
        }
    }

    /// Leaves no placeholder standing while the bot is down. What has not been sent runs after the restart.
    pub(super) fn shut_down(&mut self) {
        match self.saved.turn.as_ref().map(|turn| &turn.phase) {
            Some(Phase::Running(_) | Phase::Between) => {
                self.close_cards(|_| true, &Closing::Restart);
                self.end_turn(Ending::Interrupted { unconfirmed: false });
            }
            Some(Phase::Starting | Phase::Recovering) => self.end_turn(Ending::Quiet(MessageState::Queued)),
            Some(Phase::Stopping) | None => {}
        }
        self.report_tasks_cut_off(Outage::Restart);
        if !self.is_stopping_run() {
            self.let_go(Loss::Restart);
        }
        self.end_process();
    }

    /// No agent need start to say what no history can tell.
    pub(super) fn settle_unanswerable_doubts(&mut self) {
        let can_tell = self.abilities().history && self.saved.session.id.is_some();
        let in_doubt = self.saved.queue.iter().any(Entry::is_in_doubt);
        if in_doubt && !can_tell && self.saved.stops.is_empty() && self.policy.gate != Gate::CatchingUp {
            self.settle_doubts(&[]);
        }
    }

    /// Sends again only what never arrived, and gives everything else its outcome.
    pub(super) fn settle_doubts(&mut self, fates: &[(PromptId, Fate)]) {
        // Requests that shared a run share its one outcome.
        let mut groups: Vec<(Option<&Fate>, Ending, Vec<Entry>)> = Vec::new();
        for mut entry in self.take_entries(Entry::is_in_doubt) {
            let Delivery::InDoubt { id, received, loss } = entry.delivery.clone() else { continue };
            let fate = fates.iter().find(|(prompt, _)| *prompt == id).map(|(_, fate)| fate);
            let ending = match (fate, loss) {
                (Some(Fate::Ran(_, RunEnd::Answered(text))), _) => {
                    Ending::Answered(text.clone(), Some(Footer { took: None, usage: Usage::default() }))
                }
                (Some(Fate::NeverReceived), _) if !received => {
                    self.requeue(entry);
                    continue;
                }
                (_, Loss::Stop) => {
                    entry.request = entry.request.resumed();
                    self.requeue(entry);
                    continue;
                }
                // The thread has been told of that turn's failure.
                (Some(Fate::Ran(..)), Loss::Exit) => Ending::Quiet(MessageState::Failed),
                (_, Loss::Exit) => {
                    self.offer(Occasion::Unconfirmed(entry.ts), Some(entry.request.clone()));
                    Ending::Quiet(MessageState::Unconfirmed)
                }
                (Some(Fate::Ran(_, RunEnd::Failed(error))), _) => Ending::Failed(Failure::Error(error.clone())),
                (Some(Fate::Ran(_, RunEnd::Overflowed(error))), _) => Ending::Failed(Failure::Overflow(error.clone())),
                (Some(Fate::Ran(_, RunEnd::Silent)), _) if !self.saved.unseen.is_empty() => {
                    Ending::Quiet(MessageState::Answered)
                }
                (Some(Fate::Ran(_, RunEnd::Silent)), _) => Ending::Failed(Failure::Empty),
                (_, Loss::Restart) => Ending::Interrupted { unconfirmed: fate.is_none() && !received },
            };
            match (groups.last_mut(), &ending) {
                (Some((_, Ending::Interrupted { unconfirmed: any }, entries)), Ending::Interrupted { unconfirmed }) => {
                    *any |= unconfirmed;
                    entries.push(entry);
                }
                (Some((last, same, entries)), _) if *last == fate && *same == ending => entries.push(entry),
                _ => groups.push((fate, ending, vec![entry])),
            }
        }
        if !groups.is_empty() {
            self.post_unseen();
        }
        let outcomes = groups.into_iter().map(|(_, ending, entries)| self.conclude(&entries, ending));
        let outcome = outcomes.reduce(|_, last| last);
        match (self.saved.turn.as_mut().filter(|turn| turn.phase == Phase::Recovering), outcome) {
            (Some(_), Some(outcome)) => self.end_turn(Ending::Quiet(outcome)),
            (Some(turn), None) => turn.phase = Phase::Starting,
            (None, _) => {}
        }
    }

    fn requeue(&mut self, mut entry: Entry) {
        self.out.records.push(entry.move_to(Delivery::Waiting));
        self.saved.queue.push(entry);
        self.saved.queue.sort_by_key(|entry| entry.ts);
        self.withdraw_stopped();
    }
}

impl Saved {
    /// Lets go of people's text. The session stays, so the thread can still go on.
    pub fn forget(&mut self) {
        self.asides.clear();
        self.seen_material.clear();
        self.offers.clear();
        self.allowed.clear();
        self.last_request = None;
        self.goal = None;
    }
}

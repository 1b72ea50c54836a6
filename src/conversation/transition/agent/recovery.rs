//! What becomes of unfinished work when the bot or the agent goes away.

use crate::conversation::agent::{GoalCommand, PromptFate, RunEnd};
use crate::conversation::notice::{CardOutcome, Footer, OfferReason, TurnFailure};
use crate::conversation::state::queue::{Delivery, ProcessLoss, QueueEntry};
use crate::conversation::state::request::{Request, RequestId, RequestSource};
use crate::conversation::state::turn::TurnPhase;
use crate::conversation::transition::Transition;
use crate::conversation::transition::turn::TurnEnding;
use crate::conversation::{Gate, MessageState, Outage, PromptId, RuntimeCommand, ShutdownKind};

/// What to do about a request whose prompt was lost with its process.
enum Resolution {
    /// The agent never got the prompt.
    SendAgain,
    /// A Stop that does not cover the request ended the process, so the agent is asked to go on with it.
    Resume,
    /// Nobody can tell whether the agent got the prompt, so a person decides.
    OfferAsUnconfirmed,
    End(TurnEnding),
}

/// Requests that shared a run, and so share one outcome.
struct OutcomeGroup<'a> {
    fate: Option<&'a PromptFate>,
    ending: TurnEnding,
    entries: Vec<QueueEntry>,
}

impl Transition<'_> {
    pub fn on_restored(&mut self, outage: Outage) {
        if let Some(turn) = &mut self.saved.turn {
            // The clock may have been set back since the turn began.
            turn.began = turn.began.min(self.now);
        }
        for fetch in self.saved.fetches.iter() {
            self.effects.commands.push(RuntimeCommand::Fetch(fetch.post, fetch.request.clone()));
        }
        if outage == Outage::Panic {
            // Running the turn again could only bring the same panic.
            self.fail_turn(TurnFailure::Panic);
        }
        if outage == Outage::Panic || !self.reattach() {
            self.recover_without_agent(outage, &Ok(()));
        }
    }

    /// Accounts for the work of an agent that has not outlived an outage. An error says why its end is not certain.
    pub(super) fn recover_without_agent(&mut self, outage: Outage, cleanup: &Result<(), String>) {
        let owes_pause = self.saved.stops.end_run() && self.saved.has_active_goal();
        self.report_tasks_cut_off(outage);
        self.account_for_lost_process(ProcessLoss::Restart);
        self.finish_stops_after_restart(cleanup);
        if owes_pause {
            self.enqueue_owed_pause();
        }
        let has_doubts = self.saved.queue.any(QueueEntry::is_in_doubt);
        match &mut self.saved.turn {
            Some(turn) if has_doubts => turn.phase = TurnPhase::Recovering,
            Some(turn) if turn.phase != TurnPhase::Starting => {
                self.end_turn(TurnEnding::Interrupted { unconfirmed: false });
            }
            _ => {}
        }
    }

    /// Asks for the pause of the goal that a Stop did not get to.
    fn enqueue_owed_pause(&mut self) {
        let Some(opener) = self.saved.opener().cloned() else { return };
        self.saved.queue.take(|entry| entry.id() == RequestId::OwedPause);
        self.enqueue(QueueEntry::new(RequestSource::OwedPause, opener, Request::Goal(GoalCommand::Pause)));
    }

    /// Leaves no placeholder standing, unless its work goes on. What has not been sent runs after the restart.
    pub fn on_shutdown(&mut self, kind: ShutdownKind) {
        if kind == ShutdownKind::LeaveWorkingAgents && self.saved.outlives_bot() {
            return self.detach();
        }
        match self.saved.turn_phase() {
            Some(TurnPhase::Running(_) | TurnPhase::BetweenRuns) => {
                self.close_all_cards(&CardOutcome::Restart);
                self.end_turn(TurnEnding::Interrupted { unconfirmed: false });
            }
            Some(TurnPhase::Starting | TurnPhase::Recovering) => self.end_turn(TurnEnding::Quiet(MessageState::Queued)),
            Some(TurnPhase::Stopping) | None => {}
        }
        self.report_tasks_cut_off(Outage::Restart);
        if !self.saved.stops.end_run() {
            self.account_for_lost_process(ProcessLoss::Restart);
        }
        self.end_process();
        if self.live.is_end_unconfirmed() {
            // The next run goes on trying.
            self.detach();
        }
    }

    /// Resolves the requests in doubt at once if the agent has no history that could tell what became of them.
    pub fn resolve_doubts_without_history(&mut self) {
        let history_can_tell = self.settings().abilities().history && self.saved.session.id.is_some();
        let stop_may_cover_them = !self.saved.stops.is_empty() || self.policy.gate == Gate::CatchingUp;
        if self.saved.queue.any(QueueEntry::is_in_doubt) && !history_can_tell && !stop_may_cover_them {
            self.resolve_doubts(&[]);
        }
    }

    /// Resolves every request in doubt. It sends again only what never arrived, and gives the rest their outcomes.
    pub fn resolve_doubts(&mut self, fates: &[(PromptId, PromptFate)]) {
        let mut groups = Vec::new();
        for mut entry in self.saved.queue.take(QueueEntry::is_in_doubt) {
            let Delivery::InDoubt { prompt, received, loss } = entry.delivery() else { continue };
            let fate = fates.iter().find(|(id, _)| id == prompt).map(|(_, fate)| fate);
            match self.resolution(fate, *received, *loss) {
                Resolution::SendAgain => self.send_again(entry),
                Resolution::Resume => {
                    entry.request = entry.request.resumed();
                    self.send_again(entry);
                }
                Resolution::OfferAsUnconfirmed => {
                    self.offer(OfferReason::Unconfirmed(self.ts_of(&entry)), Some(entry.request.clone()));
                    add_to_group(&mut groups, fate, TurnEnding::Quiet(MessageState::Unconfirmed), entry);
                }
                Resolution::End(ending) => add_to_group(&mut groups, fate, ending, entry),
            }
        }
        if !groups.is_empty() {
            self.post_unseen_passages();
        }
        let mut last_outcome = None;
        for group in groups {
            last_outcome = Some(self.post_outcome(&group.entries, group.ending));
        }
        if let Some(turn) = &mut self.saved.turn
            && turn.phase == TurnPhase::Recovering
        {
            match last_outcome {
                Some(outcome) => self.end_turn(TurnEnding::Quiet(outcome)),
                None => turn.phase = TurnPhase::Starting,
            }
        }
    }

    /// Decides about one request, from what history says of it, whether it was seen to arrive, and how it was lost.
    fn resolution(&self, fate: Option<&PromptFate>, received: bool, loss: ProcessLoss) -> Resolution {
        let run_end = match fate {
            Some(PromptFate::NeverReceived) if !received => return Resolution::SendAgain,
            Some(PromptFate::Ran(_, end)) => Some(end.clone()),
            Some(PromptFate::NeverReceived) | None => None,
        };
        let was_in_lost_run =
            matches!(fate, Some(PromptFate::Ran(run, _)) if self.saved.lost_run.as_ref() == Some(run));
        let ending = match (run_end, loss) {
            (Some(RunEnd::Answered(text)), _) => TurnEnding::Answered { text, footer: Some(Footer::default()) },
            (_, ProcessLoss::Stop) => return Resolution::Resume,
            (None, ProcessLoss::Exit) => return Resolution::OfferAsUnconfirmed,
            // The thread has been told of that run's failure.
            (Some(_), ProcessLoss::Exit) if was_in_lost_run => TurnEnding::Quiet(MessageState::Failed),
            (Some(RunEnd::Failed(error) | RunEnd::FailedToBegin(error)), _) => {
                TurnEnding::Failed(TurnFailure::Error(error))
            }
            (Some(RunEnd::Overflowed(error)), _) => TurnEnding::Failed(TurnFailure::Overflow(error)),
            (Some(RunEnd::Silent), _) if self.saved.passages.has_unseen() => TurnEnding::Quiet(MessageState::Answered),
            (Some(RunEnd::Silent), _) => TurnEnding::Failed(TurnFailure::Empty),
            (Some(RunEnd::Interrupted), ProcessLoss::Exit) => TurnEnding::Failed(TurnFailure::AgentExited),
            (Some(RunEnd::Interrupted) | None, ProcessLoss::Restart) => {
                TurnEnding::Interrupted { unconfirmed: fate.is_none() && !received }
            }
        };
        Resolution::End(ending)
    }

    fn send_again(&mut self, entry: QueueEntry) {
        self.saved.queue.put_back(entry, &mut self.effects.records);
        self.withdraw_stopped();
    }
}

/// Adds a request to the last group if it ended the same way, and else begins a new group with it.
fn add_to_group<'a>(
    groups: &mut Vec<OutcomeGroup<'a>>,
    fate: Option<&'a PromptFate>,
    ending: TurnEnding,
    entry: QueueEntry,
) {
    if let Some(last) = groups.last_mut() {
        if let TurnEnding::Interrupted { unconfirmed: any_unconfirmed } = &mut last.ending
            && let TurnEnding::Interrupted { unconfirmed } = ending
        {
            *any_unconfirmed |= unconfirmed;
            return last.entries.push(entry);
        }
        if last.fate == fate && last.ending == ending {
            return last.entries.push(entry);
        }
    }
    groups.push(OutcomeGroup { fate, ending, entries: vec![entry] });
}

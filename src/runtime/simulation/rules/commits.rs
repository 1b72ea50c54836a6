//! The rules that are checked as each commit is made and each instruction reaches an agent.

use std::time::Duration;

use super::{Expectation, ObservedOutcome, Rule, origin};
use crate::conversation::agent::{Instruction, Prompt, StopScope};
use crate::conversation::notice::{Notice, OfferReason, StopRemedy, TurnFailure};
use crate::conversation::{
    AgentStart, Author, HistoryRecord, MessageState, PostId, PromptId, Stop, StopCoverage, StopId, StopSource,
    StopTarget, ThreadId, Ts, Write,
};
use crate::runtime::simulation::Sabotage;
use crate::runtime::simulation::people::{ANA, BEN};
use crate::runtime::simulation::world::World;

/// The words of a prompt that takes up an interrupted request again.
const GO_ON: &str = "You were interrupted";
/// How long a commit that began before a reload, or before a budget was spent, can take to release its prompt.
pub(super) const COMMIT_UNDER_WAY: Duration = Duration::from_secs(4);

fn is_with_agent(state: MessageState) -> bool {
    matches!(state, MessageState::Sent | MessageState::Received | MessageState::InDoubt)
}

fn is_outcome(state: MessageState) -> bool {
    state != MessageState::Queued && !is_with_agent(state)
}

impl World {
    pub fn saw_commit(&mut self, thread: &ThreadId, records: &[HistoryRecord], writes: &[Write]) {
        for write in writes {
            match write {
                Write::Show { post, notice } => {
                    self.check_failure_notice(thread, *post, notice);
                    if let Notice::Offer { reason: OfferReason::SlotGivenUp(_), acceptance: None } = notice {
                        let known = self.checker.thread(thread);
                        let is_new = !known.written.contains_key(post) || known.open_turn.is_some();
                        known.is_being_ended |= is_new;
                    }
                    self.checker.saw_notice(thread, *post, notice);
                    self.checker.thread(thread).written.insert(*post, Some(notice.clone()));
                }
                Write::Remove(post) => _ = self.checker.thread(thread).written.insert(*post, None),
                _ => {}
            }
        }
        // A Stop's receipt comes after the outcomes that it gives, and explains them.
        for record in records {
            if let HistoryRecord::StopSaved { stop, .. } | HistoryRecord::StopRefused(stop) = record
                && stop.source != StopSource::AccessLost
                && matches!(
                    stop.target,
                    StopTarget::Newest | StopTarget::Message(_) | StopTarget::Turn { at: None, .. }
                )
            {
                // A Stop with no timestamp reaches as far as the moment at which it is saved.
                self.checker.saw_stop(thread, self.slack.latest_ts());
            }
        }
        for record in records {
            self.saw_unattended_record(thread, record);
            match record {
                // These stand for a message that was deleted, or a Stop that was refused.
                HistoryRecord::Message { author: None, state: MessageState::Withdrawn, .. }
                | HistoryRecord::StopRefused(_) => {}
                // A rule's request gets its state from the record after this one.
                HistoryRecord::Message { author: Some(Author::App(_) | Author::Agent), .. } => {}
                HistoryRecord::Message { ts, state, .. } | HistoryRecord::MessageMoved { ts, state } => {
                    self.saw_state(thread, *ts, *state, writes);
                }
                HistoryRecord::TurnBegan { turn, .. } => {
                    let known = self.checker.thread(thread);
                    known.turns.insert(*turn);
                    known.open_turn = Some(*turn);
                }
                HistoryRecord::TurnEnded { outcome, .. } => {
                    let is_given_up = match outcome {
                        MessageState::Queued => self.may_end_agents(),
                        outcome => *outcome == MessageState::Interrupted,
                    };
                    let known = self.checker.thread(thread);
                    known.open_turn = None;
                    // If the order to end does not reach the host, the next run of the bot carries it out.
                    known.is_being_ended |= is_given_up;
                }
                HistoryRecord::StopSaved { id, stop, coverage: target } => self.saw_receipt(thread, *id, stop, target),
                HistoryRecord::StopSettled { id, receipt } => {
                    let known = self.checker.thread(thread);
                    known.unsettled_stops.remove(id);
                    known.is_being_ended |= matches!(receipt.remedy, Some(StopRemedy::StillTrying(Some(_))));
                }
                _ => {}
            }
        }
    }

    /// A new notice that says that the agent hung, or only retried, must be right.
    fn check_failure_notice(&mut self, thread: &ThreadId, post: PostId, notice: &Notice) {
        let Notice::Offer { reason: OfferReason::Failure(failure), acceptance: None } = notice else { return };
        let agent = self.agents.get(thread);
        let link_was_dead = self.now < self.checker.thread(thread).dead_link_until;
        let is_right = match failure {
            TurnFailure::Hung(_) | TurnFailure::OnlyRetried { .. } if link_was_dead => true,
            TurnFailure::Hung(_) => agent.is_some_and(|agent| agent.has_frozen()),
            TurnFailure::OnlyRetried { .. } => agent.is_some_and(|agent| agent.has_retried_too_long(self.now)),
            _ => true,
        };
        self.checker.require(Rule::NeverCutShort, is_right, || format!("post {post} of {thread} says {failure:?}"));
    }

    fn saw_state(&mut self, thread: &ThreadId, ts: Ts, state: MessageState, writes: &[Write]) {
        let known = self.checker.threads.entry(thread.clone()).or_default();
        let request = self.checker.requests.entry(ts).or_default();
        let before = request.state.replace((thread.clone(), state)).map(|(_, state)| state);
        if state == MessageState::Sent {
            request.sent_in = known.open_turn;
        }
        if !is_outcome(state) {
            return;
        }
        let mut posts = Vec::from_iter(writes.iter().filter_map(Write::post));
        if state == MessageState::Failed {
            posts.retain(|post| known.open_turn.is_none() || known.turn_of(*post) == known.open_turn);
            if before == Some(MessageState::InDoubt) {
                // A turn may have failed since it was sent, before it was known to be part of that turn.
                posts.extend(known.written.keys().filter(|post| known.turn_of(**post) >= request.sent_in));
            }
        }
        request.outcomes.push(ObservedOutcome { state, posts });

        if matches!(state, MessageState::Stopped | MessageState::Withdrawn) {
            // Whatever is stopped while a Stop is under way shares that one's receipt.
            request.stops.extend(&known.unsettled_stops);
            let may_lack_access = self.checker.access_was_lost && !request.is_by(ANA);
            let is_covered = request.is_deleted || may_lack_access || ts <= known.reach;
            self.checker
                .require(Rule::SparesNewerWork, is_covered, || format!("{ts} is {state:?}, and no Stop is as new"));
        } else if self.healthy_run(thread).is_some_and(|requests| requests.contains(&ts)) {
            self.checker.broke(Rule::NeverCutShort, format!("{ts} is {state:?} while its run goes on"));
        }
    }

    fn saw_receipt(&mut self, thread: &ThreadId, id: StopId, stop: &Stop, target: &StopCoverage) {
        let known = self.checker.threads.entry(thread.clone()).or_default();
        known.cut_off = known.cut_off.max(target.cut_off.unwrap_or_default());
        known.stops.insert(id, target.clone());
        known.unsettled_stops.insert(id);
        for (ts, request) in &mut self.checker.requests {
            let Some((_, state)) = request.state.as_ref().filter(|(own, _)| own == thread) else { continue };
            let is_covered = match target.cut_off {
                _ if stop.source == StopSource::AccessLost => !request.is_by(ANA),
                Some(cut_off) => *ts <= cut_off,
                None => target.turn.is_some() || stop.target == StopTarget::Message(*ts),
            };
            // The outcome of a request that was still waiting is recorded just before the receipt.
            let is_just_stopped =
                target.withdrawn.contains(ts) || (*state == MessageState::Stopped && target.turn.is_some());
            if is_covered && (!is_outcome(*state) || is_just_stopped) {
                // A Stop that comes while another is under way shares that one's receipt.
                request.stops.extend(&known.unsettled_stops);
            }
            // The rules don't know whose a click or a `!retry` is.
            let may_be_spared = match stop.source {
                StopSource::AccessLost => !request.is_by(BEN),
                StopSource::Budget => true,
                _ => !is_covered,
            };
            if may_be_spared && is_with_agent(*state) && target.turn.is_some() {
                request.may_go_on = true;
            }
        }
    }

    fn may_end_agents(&self) -> bool {
        self.bot.as_ref().is_some_and(|bot| bot.may_end_agents)
    }

    /// The requests of the thread's run, if nothing gives the bot a reason to end that run.
    pub(super) fn healthy_run(&self, thread: &ThreadId) -> Option<Vec<Ts>> {
        let is_stopping = self
            .checker
            .threads
            .get(thread)
            .is_some_and(|known| known.is_being_ended || !known.unsettled_stops.is_empty());
        if is_stopping || self.may_end_agents() {
            return None;
        }
        self.known_healthy_run(thread)
    }

    /// The requests of the thread's run, if the run is healthy and the bot must know of it.
    pub(super) fn known_healthy_run(&self, thread: &ThreadId) -> Option<Vec<Ts>> {
        self.agents.get(thread)?.healthy_run(self.now, self.hosts.get(thread)?.heard_since())
    }

    pub fn saw_start(&mut self, thread: &ThreadId, start: &AgentStart) {
        self.trace(format_args!("{thread} starts an agent: {start:?}"));
        let running = self.agents.values().filter(|agent| agent.is_alive()).count();
        self.checker.thread(thread).is_being_ended = false;
        let has_agent = self.agents.get(thread).is_some_and(|agent| agent.is_alive());
        self.checker.require(Rule::WithinLimits, !has_agent, || format!("{thread} starts a second agent"));
        let has_room = self.bot.as_ref().is_none_or(|bot| running < bot.agent_limit);
        self.checker.require(Rule::WithinLimits, has_room, || format!("{thread} starts one agent too many"));
    }

    /// The bot has ended the thread's agent.
    pub fn saw_agent_ended(&mut self, thread: &ThreadId) {
        if self.healthy_run(thread).is_some() {
            self.checker.broke(Rule::NeverCutShort, format!("the agent of {thread} is ended in a healthy run"));
        }
    }

    pub fn saw_instruction(&mut self, thread: &ThreadId, instruction: &Instruction) {
        match instruction {
            Instruction::Stop(order) => {
                let known = self.checker.thread(thread);
                let (target, last_prompt) = (known.stops.get(&order.id).cloned(), known.last_prompt.clone());
                let id = order.id;
                self.checker.require(Rule::SavedFirst, target.is_some(), || format!("Stop {id} has no receipt"));
                if let (Some(target), StopScope::Tasks(tasks)) = (target, &order.scope) {
                    let as_saved = tasks.iter().all(|task| target.tasks.contains(task));
                    self.checker.require(Rule::SparesNewerWork, as_saved, || format!("Stop {id} has new targets"));
                }
                if let (true, Some(prompt)) = (self.is_sabotaged(Sabotage::PromptAfterStop), last_prompt) {
                    self.saw_prompt(thread, &prompt);
                }
            }
            Instruction::Prompt(prompt) => self.saw_prompt(thread, prompt),
            Instruction::Goal(_)
            | Instruction::Reply(..)
            | Instruction::ShowScreen
            | Instruction::ListCatalog
            | Instruction::ToolResult(..) => {}
        }
    }

    fn saw_prompt(&mut self, thread: &ThreadId, prompt: &Prompt) {
        let (checker, id, ts) = (&mut self.checker, &prompt.id, origin(&prompt.id));
        let known = checker.thread(thread);
        known.last_prompt = Some(prompt.clone());
        let is_free = ts > known.cut_off && known.unsettled_stops.is_empty();
        checker.require(Rule::StaysStopped, is_free, || format!("{id} is sent despite a Stop"));

        let is_loss_in_force = checker.loss_known_since.is_some_and(|since| self.now.since(since) > COMMIT_UNDER_WAY);
        let request = checker.request(ts);
        request.may_go_on &= prompt.text.contains(GO_ON);
        let is_saved = request.state.as_ref().is_some_and(|(_, state)| *state != MessageState::Queued);
        let is_forbidden = matches!(request.expectation, Some((_, Expectation::Forbidden)))
            || (is_loss_in_force && request.is_by(BEN));
        checker.require(Rule::SavedFirst, is_saved, || format!("{id} is sent before that is saved"));
        checker.require(Rule::ClosedToStrangers, !is_forbidden, || format!("{id} is from someone without access"));
    }

    /// An agent has taken the prompt into a run.
    pub fn saw_prompt_taken(&mut self, prompt: &Prompt) {
        self.count_run(&prompt.id, &prompt.text);
        if self.is_sabotaged(Sabotage::ResumeUnasked) && self.checker.threads.values().any(|it| !it.stops.is_empty()) {
            self.count_run(&prompt.id, GO_ON);
        }
    }

    fn count_run(&mut self, id: &PromptId, text: &str) {
        let request = self.checker.request(origin(id));
        let is_right = request.runs.is_empty() || (text.contains(GO_ON) && std::mem::take(&mut request.may_go_on));
        request.runs.push(text.to_owned());
        self.checker.require(Rule::RunsOnce, is_right, || format!("{id} runs again, and no Stop explains that"));
    }
}

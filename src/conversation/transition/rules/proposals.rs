//! Schedules and one-offs that are proposed in a thread. Nothing runs until a person has confirmed the card.

use std::sync::Arc;

use crate::calendar::Zone;
use crate::config::Permissions;
use crate::conversation::fingerprint::short_fingerprint;
use crate::conversation::notice::{Hint, Notice, OfferReason, Proposal, ProposalStatus};
use crate::conversation::prompt::Framing;
use crate::conversation::schedule::when::{self, Timing};
use crate::conversation::schedule::{MAX_LATENESS, Schedule, ScheduleSpec};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::request::{Request, RequestSource};
use crate::conversation::state::tool_calls::PendingCall;
use crate::conversation::state::unattended::MAX_ONE_OFFS;
use crate::conversation::transition::Transition;
use crate::conversation::{
    Actor, Body, Choice, Click, Gate, HistoryRecord, Message, MessageState, PostId, Rule, RuleName, ToolCallId, Ts,
};

const PROPOSED: &str = "A card with the times is posted. Nothing is scheduled until a person confirms it there.";

impl Transition<'_> {
    /// Runs `!schedule`.
    pub fn propose(&mut self, words: &str, message: &Message) {
        match when::parse(words, message.zone.as_ref(), self.now) {
            Ok((timing, prompt)) => self.open_proposal(timing, prompt, None),
            Err(error) => self.hint(Hint::NoSchedule(error)),
        }
    }

    /// Goes on with the agent's call of its tool, now that the person's zone has been looked up.
    pub fn on_zone_found(&mut self, call: &ToolCallId, zone: Option<&Zone>) {
        let Some(PendingCall::Schedule { when, prompt }) = self.live.tool_calls.get(call) else { return };
        let result = when::parse_apart(when, prompt, zone, self.now).map(|(timing, prompt)| {
            self.note_responded();
            let rule = self.live.link.as_ref().and_then(|link| link.requester.rule()).cloned();
            self.open_proposal(timing, prompt, rule.map(Arc::new));
            PROPOSED.to_owned()
        });
        self.finish_tool_call(call, result.map_err(|error| error.to_string()));
    }

    fn open_proposal(&mut self, timing: Timing, prompt: String, rule: Option<Arc<Rule>>) {
        let post = self.saved.ids.allocate();
        self.set_status(Proposal { post, prompt, timing, rule, status: ProposalStatus::Open }, ProposalStatus::Open);
    }

    /// Takes a press of Confirm or Cancel.
    pub fn decide_proposal(&mut self, Click { by, at, post, choice }: Click) {
        let Some(proposal) = self.saved.proposals.get(post).cloned() else { return self.hint(Hint::OfferGone) };
        match (choice, &proposal.status, proposal.timing.clone()) {
            (Choice::Cancel, ProposalStatus::Open | ProposalStatus::Waiting { .. }, _) => {
                self.set_status(proposal, ProposalStatus::Cancelled(by));
            }
            (Choice::Confirm, ProposalStatus::Open, Timing::Once { .. }) => {
                if self.saved.proposals.waiting().count() >= MAX_ONE_OFFS {
                    return self.hint(Hint::TooManyOneOffs(MAX_ONE_OFFS));
                }
                self.saved.note_request(at);
                self.set_status(proposal, ProposalStatus::Waiting { by, since: at });
                self.cancel_stopped_one_offs();
            }
            (Choice::Confirm, ProposalStatus::Open, Timing::Repeating { cron, zone, .. }) => {
                let channel = self.policy.channel_id.clone();
                if let Err(limit) = self.policy.timetable.check_room(&channel, self.policy.limits) {
                    return self.hint(Hint::TooManySchedules(limit));
                }
                let name = schedule_name(&proposal.prompt, at);
                let rule = Rule { name, owner: by.clone(), permissions: Permissions::Ask };
                let spec =
                    ScheduleSpec { rule, channel, prompt: proposal.prompt.clone(), cron, zone, is_configured: false };
                self.record(HistoryRecord::ScheduleMade(Box::new(Schedule::new(spec, self.now))));
                self.set_status(proposal, ProposalStatus::Scheduled(by));
            }
            _ => self.hint(Hint::OfferGone),
        }
    }

    /// Cancels the one-offs from before the latest Stop, and says how many there were.
    pub fn cancel_stopped_one_offs(&mut self) -> usize {
        let cut_off = self.saved.cut_off.as_ref().map(|cut_off| cut_off.ts);
        let stopped = Vec::from_iter(self.saved.proposals.waiting().filter(|it| it.waits_since() <= cut_off).cloned());
        stopped.iter().for_each(|proposal| self.set_status(proposal.clone(), ProposalStatus::Stopped));
        stopped.len()
    }

    /// Makes a request of each one-off whose time has come. One that is too late for that is offered.
    pub fn start_one_offs(&mut self) {
        if self.policy.gate != Gate::Open {
            return;
        }
        for proposal in Vec::from_iter(self.saved.proposals.waiting().cloned()) {
            let (Some(due), ProposalStatus::Waiting { by, since }) = (proposal.due(), proposal.status.clone()) else {
                continue;
            };
            if !self.is_due(due) {
                continue;
            }
            let (post, person, lateness) = (proposal.post, Actor::Person(by), self.now.since(due));
            let body = Body { text: proposal.prompt.clone(), ..Body::default() };
            let author = proposal.rule.clone().map_or(person.clone(), Actor::Rule);
            self.set_status(proposal, ProposalStatus::Started);
            if lateness >= MAX_LATENESS {
                self.saved.proposals.take(post);
                self.offer(OfferReason::MissedOneOff(lateness), Some(Request::prompt(author, body)));
                continue;
            }
            // The request keeps the date of its confirmation, so that every Stop since covers it, however late that arrives.
            let request = Request::framed(author, body, Framing::Unattended);
            let entry = QueueEntry::new(RequestSource::OneOff { at: since, post }, person, request);
            if self.enqueue(entry.in_own_turn()) != MessageState::Queued {
                self.saved.proposals.take(post);
            }
        }
    }

    /// Lets go of a one-off whose request has its outcome. Its card tells of one that nothing else does.
    pub fn finish_one_off(&mut self, post: PostId, outcome: MessageState) {
        let Some(proposal) = self.saved.proposals.take(post) else { return };
        match outcome {
            MessageState::NothingToSay => self.set_status(proposal, ProposalStatus::NothingToSay),
            MessageState::Withdrawn => self.set_status(proposal, ProposalStatus::Stopped),
            _ => {}
        }
    }

    /// Makes that post list the channel's schedules.
    pub fn show_schedules(&mut self, post: PostId, filter: &str) {
        self.show(post, Notice::Schedules(self.policy.timetable.list(self.policy.channel_id, filter)));
    }

    /// Shows the new status on the proposal's card, and keeps the proposal if more can come of it.
    fn set_status(&mut self, proposal: Proposal, status: ProposalStatus) {
        let proposal = Proposal { status, ..proposal };
        if matches!(proposal.status, ProposalStatus::Open | ProposalStatus::Waiting { .. } | ProposalStatus::Started) {
            self.saved.proposals.put(proposal.clone());
        } else {
            self.saved.proposals.take(proposal.post);
        }
        self.show(proposal.post, Notice::Proposal { runs: proposal.timing.first_runs(self.now), proposal });
    }
}

/// A name of a few of the prompt's words, which the moment of its confirmation makes unique.
fn schedule_name(prompt: &str, confirmed: Ts) -> RuleName {
    // No part of a secret passes for such a word.
    let is_plain = |word: &&str| word.chars().count() <= 12 && word.chars().all(char::is_alphabetic);
    let mut parts = Vec::from_iter(prompt.split_whitespace().filter(is_plain).take(3).map(str::to_lowercase));
    parts.push(format!("{:08x}", short_fingerprint(&confirmed.0.to_be_bytes())));
    parts.join("-").into()
}

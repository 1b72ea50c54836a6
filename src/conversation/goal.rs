//! Goals: one turn that spans as many runs as the agent takes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{Goal, GoalCommand, GoalStatus};
use super::notice::{Feature, Hint, Notice};
use super::queue::Request;
use super::state::SavedState;
use super::transition::Transition;
use super::turn::TurnPhase;
use super::watch::Observation;
use super::{MessageState, Time, Wake};

/// A goal's answers are posted together, at most this often.
const DIGEST_EVERY: Duration = Duration::from_secs(60);
/// They are posted sooner if they grow to this many bytes.
const MAX_DIGEST: usize = 256 << 10;

/// A goal's answers that are waiting to be posted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct GoalDigest {
    answers: Vec<String>,
    posted: Time,
}

impl GoalDigest {
    pub fn add(&mut self, answer: String) {
        if self.answers.last() != Some(&answer) {
            self.answers.push(answer);
        }
    }
}

impl SavedState {
    pub(super) fn has_active_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.status == GoalStatus::Active)
    }
}

impl Transition<'_> {
    pub(super) fn pursues_goal(&self) -> bool {
        self.saved.has_active_goal() && self.live.process.is_ready()
    }

    pub(super) fn has_unfinished_goal(&self) -> bool {
        let unfinished = |goal: &Goal| matches!(goal.status, GoalStatus::Active | GoalStatus::Blocked);
        self.saved.goal.as_ref().is_some_and(unfinished)
    }

    /// An active goal with no agent to pursue it is paused before that agent resumes.
    pub(super) fn known_goal(&self) -> Option<Goal> {
        let halted = self.saved.has_active_goal() && !self.pursues_goal();
        self.saved.goal.clone().map(|goal| if halted { Goal { status: GoalStatus::Paused, ..goal } } else { goal })
    }

    /// What `!goal` asks of the agent, unless it has been answered here.
    pub(super) fn goal_command(&mut self, words: &str) -> Option<GoalCommand> {
        if !self.abilities().goals {
            self.hint(Hint::Unable(Feature::Goals));
            return None;
        }
        let token_budget = Some(self.policy.limits.goal_tokens).filter(|tokens| *tokens > 0);
        let command = match words.trim_end_matches('.').to_lowercase().as_str() {
            "" => GoalCommand::Read,
            "pause" => GoalCommand::Pause,
            "resume" => GoalCommand::Resume,
            "clear" => GoalCommand::Clear,
            _ => return Some(GoalCommand::Set { objective: words.to_owned(), token_budget }),
        };
        let none_can_exist = self.saved.session.id.is_none() && self.saved.queue.is_empty();
        if none_can_exist || (command == GoalCommand::Read && !self.live.process.is_ready()) {
            self.post(Notice::Goal(self.known_goal()));
            return None;
        }
        Some(command)
    }

    pub(super) fn goal_answered(&mut self, answer: Result<Option<Goal>, String>) {
        let Some(ts) = self.live.goal_calls.pop_front() else { return };
        let entries = self.take_entries(|entry| entry.ts == ts);
        if let Ok(goal) = &answer {
            self.saved.goal.clone_from(goal);
        }
        if entries.iter().all(|entry| entry.stopped) {
            return self.settle(&entries, MessageState::Stopped);
        }
        self.settle(&entries, if answer.is_ok() { MessageState::Handled } else { MessageState::Failed });
        self.post(answer.map_or_else(Notice::GoalRefused, Notice::Goal));
        if self.saved.turn.as_ref().is_some_and(|turn| turn.phase == TurnPhase::Starting) {
            if self.pursues_goal() && entries.iter().any(|entry| entry.request.starts_work()) {
                self.await_goal_run();
            } else {
                self.live.watch.observe(Observation::Preparing(None), self.now);
            }
        }
    }

    pub(super) fn goal_changed(&mut self, goal: Option<Goal>) {
        let status = |goal: &Option<Goal>| goal.as_ref().map(|goal| goal.status);
        // A command's answer, or a Stop's receipt, tells of the change that it asked for.
        let asked_for = matches!(status(&goal), None | Some(GoalStatus::Active | GoalStatus::Paused))
            && (!self.live.goal_calls.is_empty() || self.is_stopping_run() || self.goal_command_waits());
        if status(&goal) != status(&self.saved.goal) && !asked_for {
            self.flush_digest();
            self.post(Notice::Goal(goal.clone()));
        }
        self.saved.goal = goal;
    }

    fn goal_command_waits(&self) -> bool {
        self.lead().is_some_and(|lead| matches!(lead.request, Request::Goal(_)))
    }

    /// The gap before a goal's next run is not the end of its turn.
    pub(super) fn await_goal_run(&mut self) {
        if let Some(turn) = &mut self.saved.turn {
            turn.phase = TurnPhase::Between;
        }
        self.live.watch.observe(Observation::Preparing(None), self.now);
        self.live.watch.observe(Observation::Awaiting("going on with the goal".into()), self.now);
    }

    pub(super) fn present_digest(&mut self) {
        let GoalDigest { answers, posted } = &self.saved.digest;
        let size: usize = answers.iter().map(String::len).sum();
        if size > MAX_DIGEST || (size > 0 && self.due(*posted + DIGEST_EVERY, Wake::GoalAnswers)) {
            self.flush_digest();
        }
    }

    pub(super) fn flush_digest(&mut self) {
        if !self.saved.digest.answers.is_empty() {
            let digest =
                std::mem::replace(&mut self.saved.digest, GoalDigest { answers: Vec::new(), posted: self.now });
            self.post_answer(&digest.answers.join("\n\n---\n\n"), None);
        }
    }
}

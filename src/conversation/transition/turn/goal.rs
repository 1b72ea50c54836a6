//! Goals: one turn that spans as many runs as the agent takes.

use crate::conversation::MessageState;
use crate::conversation::agent::{Goal, GoalCommand, GoalStatus};
use crate::conversation::notice::{AgentStage, Hint, Notice};
use crate::conversation::state::queue::QueueEntry;
use crate::conversation::state::turn::TurnPhase;
use crate::conversation::transition::Transition;
use crate::conversation::watch::Observation;

impl Transition<'_> {
    /// Whether the goal is active and an agent is there to work on it.
    pub fn pursues_goal(&self) -> bool {
        self.saved.has_active_goal() && self.live.process.is_ready()
    }

    /// The goal as people are told of it. An active goal with no agent shows as paused, which the next start makes it.
    pub fn goal_to_show(&self) -> Option<Goal> {
        let mut goal = self.saved.goal.clone()?;
        if goal.status == GoalStatus::Active && !self.pursues_goal() {
            goal.status = GoalStatus::Paused;
        }
        Some(goal)
    }

    /// What `!goal` with these words asks of the agent. If the thread can answer by itself, it does so instead.
    pub fn goal_command(&mut self, words: &str) -> Option<GoalCommand> {
        let token_budget = Some(self.policy.limits.goal_tokens).filter(|tokens| *tokens > 0);
        let command = match words.trim_end_matches('.').to_lowercase().as_str() {
            "" => GoalCommand::Read,
            "pause" => GoalCommand::Pause,
            "resume" => GoalCommand::Resume,
            "clear" => GoalCommand::Clear,
            _ => GoalCommand::Set { objective: words.to_owned(), token_budget },
        };
        if self.saved.session.is_planning && matches!(command, GoalCommand::Set { .. } | GoalCommand::Resume) {
            self.hint(Hint::Planning);
            return None;
        }
        if let GoalCommand::Set { .. } = command {
            return Some(command);
        }
        let no_goal_can_exist = self.saved.session.id.is_none() && self.saved.queue.is_empty();
        if no_goal_can_exist || (command == GoalCommand::Read && !self.live.process.is_ready()) {
            self.post(Notice::Goal(self.goal_to_show()));
            return None;
        }
        Some(command)
    }

    pub fn on_goal_answer(&mut self, answer: Result<Option<Goal>, String>) {
        let Some(id) = self.live.unanswered_goal_commands.pop_front() else { return };
        let entries = self.saved.queue.take(|entry| entry.id() == id);
        if let Ok(goal) = &answer {
            self.saved.goal.clone_from(goal);
        }
        if entries.iter().all(QueueEntry::is_stopped) {
            return self.close_requests(&entries, MessageState::Stopped);
        }
        self.close_requests(&entries, if answer.is_ok() { MessageState::Handled } else { MessageState::Failed });
        self.post(answer.map_or_else(Notice::GoalRefused, Notice::Goal));
        if self.saved.turn_phase() == Some(&TurnPhase::Starting) {
            if self.pursues_goal() && entries.iter().any(|entry| entry.request.starts_work()) {
                self.await_goal_run();
            } else {
                self.live.watch.reset(self.now);
            }
        }
    }

    pub fn on_goal_changed(&mut self, goal: Option<Goal>) {
        let status = goal.as_ref().map(|goal| goal.status);
        let status_changed = status != self.saved.goal.as_ref().map(|goal| goal.status);
        // A command's answer, or a Stop's receipt, tells of the change that it asked for.
        let was_asked_for =
            matches!(status, None | Some(GoalStatus::Active | GoalStatus::Paused)) && self.expects_goal_change();
        if status_changed && !was_asked_for {
            self.post_digest();
            self.post(Notice::Goal(goal.clone()));
        }
        self.saved.goal = goal;
    }

    /// Whether a goal command or a Stop is under way, either of which may change the goal.
    fn expects_goal_change(&self) -> bool {
        !self.live.unanswered_goal_commands.is_empty()
            || self.saved.stops.end_run()
            || self.saved.starting_request().is_some_and(|entry| entry.request.is_goal_command())
    }

    /// Keeps the turn open until the goal's next run begins.
    pub(super) fn await_goal_run(&mut self) {
        if let Some(turn) = &mut self.saved.turn {
            turn.phase = TurnPhase::BetweenRuns;
        }
        self.live.watch.reset(self.now);
        self.observe(Observation::Awaiting(AgentStage::ContinuingGoal));
    }

    pub fn present_digest(&mut self) {
        if let Some(at) = self.saved.digest.due_at(self.now)
            && self.is_due(at)
        {
            self.post_digest();
        }
    }

    /// Posts the goal's answers that wait, if any do.
    pub(super) fn post_digest(&mut self) {
        if let Some(answers) = self.saved.digest.take(self.now) {
            self.post_answer(&answers, None);
        }
    }
}

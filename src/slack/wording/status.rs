//! What a thread reads about how it stands: its placeholder, `!status`, its goal and its settings.

use super::thread::Post;
use super::{button, count, short_duration, thousands};
use crate::conversation::agent::{Goal, GoalStatus};
use crate::conversation::notice::{RunningTurnStatus, SettingChange, ThreadStatus, TurnActivity, TurnProgress};
use crate::conversation::{TurnId, WorkState};
use crate::slack::button::Action;
use crate::slack::render::Piece::{self, Buttons, Line, Note, Quote};

impl Post<'_> {
    pub(super) fn placeholder(&self, progress: &TurnProgress) -> Vec<Piece> {
        let TurnProgress { minutes, activity, narration, checklist } = progress;
        let lead = match activity {
            TurnActivity::Working(_) | TurnActivity::Retrying(_) | TurnActivity::Quiet(_) => "Working on it…",
            TurnActivity::WaitingForPerson => "Waiting for an approval or an answer…",
            TurnActivity::WaitingForSlot => "Waiting for a free agent…",
            TurnActivity::WaitingForPlace(_) => "Waiting for the cluster…",
            TurnActivity::OutOfContact(_) => "Trying to reach the agent…",
            TurnActivity::Recovering => "Checking how far this turn got…",
            TurnActivity::Stopping => "Stopping…",
        };
        let time = if *minutes > 0 { format!(" ({minutes}m)") } else { String::new() };
        let stop = button(self.thread, "Stop", Action::StopTurn(TurnId::of_placeholder(self.id)));
        let mut pieces = vec![Line(format!("{lead}{time}"))];
        pieces.extend(checklist.as_ref().map(|checklist| self.wording.checklist(checklist)));
        pieces.extend([
            Note(activity_detail(activity).unwrap_or_default()),
            Note(narration.clone().unwrap_or_default()),
            Buttons(vec![stop]),
        ]);
        pieces
    }

    pub(super) fn status(&self, status: &ThreadStatus) -> Vec<Piece> {
        let turn = match &status.turn {
            None if status.draining => {
                "No turn is running, and none begins until the bot is back from a deploy.".into()
            }
            None => "Idle: no turn is running.".into(),
            Some(turn) => self.running_turn(turn),
        };
        let model =
            status.model.as_ref().map(|model| format!(" with {}", self.wording.code(model))).unwrap_or_default();
        let process = if status.agent_running { "its process is up" } else { "its process starts with the next turn" };
        let mut lines = vec![turn];
        if status.waiting > 0 {
            lines.push(format!("{} waiting.", count(status.waiting as u64, "message")));
        }
        if status.tasks > 0 {
            lines.push(format!("{} running: see `!tasks`.", count(status.tasks as u64, "task")));
        }
        let effort = status.effort.as_ref().map(|level| format!(" at effort {}", self.wording.code(level)));
        let agent = self.wording.code(&status.agent);
        lines.push(format!("Agent {agent}{model}{}; {process}.", effort.unwrap_or_default()));
        if status.planning {
            lines.push("Planning: the agent writes nothing until a plan is allowed, or `!plan off`.".into());
        }
        if status.muted {
            lines.push("Muted: I answer mentions only.".into());
        }
        let mut pieces = vec![Line(lines.join("\n"))];
        pieces.extend(status.repo.iter().flat_map(|repo| self.wording.repo_status(repo)));
        pieces.extend(status.goal.iter().flat_map(goal_pieces));
        pieces
    }

    /// The sentences of `!status` about the running turn.
    fn running_turn(&self, RunningTurnStatus { age, activity }: &RunningTurnStatus) -> String {
        let state = match activity {
            TurnActivity::Working(_) | TurnActivity::Retrying(_) | TurnActivity::Quiet(_) => "is running",
            TurnActivity::WaitingForPerson => "is waiting for an approval or an answer",
            TurnActivity::WaitingForSlot => "is waiting for a free agent",
            TurnActivity::WaitingForPlace(_) => "is waiting for the cluster",
            TurnActivity::OutOfContact(_) => "has an agent that can't be reached",
            TurnActivity::Recovering => "was cut off, and the agent's history is being read",
            TurnActivity::Stopping => "is being stopped",
        };
        let detail = activity_detail(activity).map(|detail| format!(" {}", self.wording.inline(&detail)));
        format!("A turn that began {} ago {state}.{}", short_duration(*age), detail.unwrap_or_default())
    }

    pub(super) fn setting(&self, setting: &SettingChange) -> String {
        match setting {
            SettingChange::NewSession => {
                "The next message starts a new session. The working folder stays as it is.".into()
            }
            SettingChange::Agent(name) => format!(
                "The next message starts a new session with {}, which is given the thread so far.",
                self.wording.code(name)
            ),
            SettingChange::Model(Some(name)) => {
                format!("The model is {} from the next turn on.", self.wording.code(name))
            }
            SettingChange::Model(None) => "The model is the agent's own choice from the next turn on.".into(),
            SettingChange::Effort(None) => {
                "I no longer set the effort. An agent that remembers its last level keeps that until `!new`.".into()
            }
            SettingChange::Effort(Some(level)) => {
                format!("The effort is {} from the next turn on.", self.wording.code(level))
            }
            SettingChange::PlanningOff => "Planning is off: the agent may write again.".into(),
            SettingChange::Muted(true) => "Muted: I answer mentions only. `!unmute` undoes that.".into(),
            SettingChange::Muted(false) => "Unmuted: whoever started this thread needs no mention.".into(),
        }
    }
}

/// What more there is to say of an activity, if anything.
fn activity_detail(activity: &TurnActivity) -> Option<String> {
    match activity {
        TurnActivity::Working(step) => step.clone(),
        TurnActivity::WaitingForPlace(cause) | TurnActivity::OutOfContact(cause) => Some(cause.clone()),
        TurnActivity::Retrying(cause) => Some(format!("Retrying: {cause}")),
        TurnActivity::Quiet(silence) => Some(format!("Nothing heard from the agent for {}.", short_duration(*silence))),
        TurnActivity::WaitingForSlot => {
            Some("As many agents are at work as are allowed. This thread is in line.".into())
        }
        TurnActivity::WaitingForPerson | TurnActivity::Recovering | TurnActivity::Stopping => None,
    }
}

pub(super) fn goal_pieces(goal: &Goal) -> Vec<Piece> {
    let lead = match goal.status {
        GoalStatus::Active => "Goal active:",
        GoalStatus::Paused => "Goal paused. `!goal resume` goes on with it:",
        GoalStatus::Complete => "Goal complete:",
        GoalStatus::Blocked => "Goal blocked. `!goal resume` tries again:",
        GoalStatus::BudgetLimited => "The goal has reached its token budget:",
        GoalStatus::UsageLimited => "The goal has run into the account's usage limit. `!goal resume` tries again:",
    };
    let budget = goal.token_budget.map(|budget| format!(" of {}", thousands(budget))).unwrap_or_default();
    vec![
        Line(lead.into()),
        Quote(goal.objective.clone()),
        Note(format!("{}{budget} tokens used", thousands(goal.tokens_used))),
    ]
}

/// Where a thread's work stands. `turnwatch status` prints these words too, and scripts read them there.
pub fn work_state(state: WorkState) -> &'static str {
    match state {
        WorkState::Stopping => "stopping",
        WorkState::WaitingForPerson => "waiting for a person",
        WorkState::WaitingForSlot => "waiting for a free agent",
        WorkState::Starting => "starting",
        WorkState::Working => "working",
        WorkState::Recovering => "recovering",
        WorkState::Waiting => "waiting",
        WorkState::Pushing => "pushing",
        WorkState::Background => "background work",
        WorkState::Scheduled => "scheduled",
    }
}

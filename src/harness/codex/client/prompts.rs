//! Accounts for each prompt until Codex echoes its id.
//!
//! Codex drops a prompt without a word if its turn is interrupted first, and runs a prompt twice if it is sent twice.
//! So one whose turn ended with no echo is looked up in the history before anything is said of it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::catalog;
use super::context::{CodexContext, CodexPurpose, CodexResult};
use super::history::HistorySearch;
use crate::conversation::agent::{AgentCommand, Event};
use crate::conversation::{PromptId, RunId};
use crate::harness::codex::TITLE;
use crate::harness::codex::settings::CodexSettings;
use crate::harness::codex::wire::CodexSkill;
use crate::harness::machine::PreparedPrompt;
use crate::harness::translate::wording::no_such_skill;

/// How long after its turn's end an echo may still come.
const LATE_ECHO: Duration = Duration::from_millis(2500);
/// How long Codex has to acknowledge a prompt that joins a running turn.
const STEER_TIMEOUT: Duration = Duration::from_secs(30);

const UNCONFIRMED: &str = "Delivery is unconfirmed: Codex did not echo this message, and its history does not tell \
                           whether it arrived. It was not sent again.";

/// The prompts that have been sent and not accounted for, oldest first.
#[derive(Default)]
pub struct SentPrompts(Vec<SentPrompt>);

/// One of [`SentPrompts`].
struct SentPrompt {
    id: PromptId,
    state: SentState,
}

/// What is known of a prompt that has had no echo.
enum SentState {
    /// It runs a skill, and is sent once Codex has said where that is.
    FindingSkill(Box<PreparedPrompt>),
    /// It is a compaction, which gets a turn of its own and no echo.
    Compacting,
    /// Codex has not answered the call. This has the turn that was running when it was sent.
    Unacknowledged(Option<RunId>),
    /// It waits for its echo in this turn.
    ///
    /// Without an acknowledgement, the call may still be on its way, so absence from the history proves nothing.
    InTurn { turn: RunId, acknowledged: bool },
    /// Its turn is over, and an echo may come `until` then.
    Overdue { until: Instant, acknowledged: bool, closure: TurnClosure },
    /// The history lacks it, but Codex may yet start a turn for it.
    Absent { until: Instant },
}

/// How a turn ended, as far as it bears on prompts that had no echo.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TurnClosure {
    /// The turn was interrupted, and every echo in it had an id.
    Interrupted,
    Other,
}

/// How sure it is that the history lacks a prompt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    Certain,
    /// The history could not be read, or has a prompt with no id.
    Uncertain,
}

impl SentPrompts {
    pub fn send(
        &mut self,
        cx: &mut CodexContext<'_>,
        settings: &mut CodexSettings,
        prompt: PreparedPrompt,
        running: Option<RunId>,
    ) {
        let id = prompt.id.clone();
        let state = match prompt.mode.command {
            None => return self.start_turn(cx, settings, prompt, Vec::new(), running),
            Some(AgentCommand::Compact) => {
                if !prompt.text.trim().is_empty() {
                    cx.emit(Event::Warning("Codex can't be told what a compaction is to keep.".to_owned()));
                }
                cx.call("thread/compact/start", json!({"threadId": cx.main}), CodexPurpose::Prompt(id.clone()), None);
                SentState::Compacting
            }
            Some(AgentCommand::Skill { .. }) => {
                catalog::list_skills(cx, settings, CodexPurpose::FindSkill(id.clone()));
                SentState::FindingSkill(Box::new(prompt))
            }
        };
        self.0.push(SentPrompt { id, state });
    }

    /// Sends or refuses the prompt that has waited for this list, unless a Stop has dropped it.
    pub fn on_skills(
        &mut self,
        cx: &mut CodexContext<'_>,
        settings: &mut CodexSettings,
        id: &PromptId,
        listed: CodexResult<Vec<CodexSkill>>,
        running: Option<RunId>,
    ) {
        let waiting = self.0.extract_if(.., |sent| sent.id == *id).next();
        let Some(SentPrompt { state: SentState::FindingSkill(mut prompt), .. }) = waiting else { return };
        let Some(AgentCommand::Skill { name, arguments }) = prompt.mode.command.take() else { return };
        let found = listed.map(|skills| skills.into_iter().find(|skill| skill.name == name));
        let refusal = match found {
            Ok(Some(skill)) => {
                prompt.text = format!("{}\n\n${name} {arguments}", prompt.text);
                let input = vec![json!({"type": "skill", "name": skill.name, "path": skill.path})];
                return self.start_turn(cx, settings, *prompt, input, running);
            }
            Ok(None) => no_such_skill(TITLE, &name),
            Err(failure) => catalog::skills_not_listed(&failure),
        };
        cx.emit(Event::Refused(prompt.id, refusal));
    }

    /// Drops the prompts that Codex has not been sent yet.
    pub fn drop_unsent(&mut self, cx: &mut CodexContext<'_>) {
        for unsent in self.0.extract_if(.., |sent| matches!(sent.state, SentState::FindingSkill(_))) {
            cx.emit(Event::Dropped(unsent.id));
        }
    }

    /// The compaction that waits for its turn.
    pub fn compaction(&self) -> Option<PromptId> {
        self.0.iter().find(|sent| matches!(sent.state, SentState::Compacting)).map(|sent| sent.id.clone())
    }

    /// The prompt that Codex looks at next in this turn. It takes them in order.
    pub fn next_in(&self, turn: Option<&RunId>) -> Option<PromptId> {
        let is_due = |sent: &&SentPrompt| match &sent.state {
            SentState::Unacknowledged(_) => true,
            SentState::InTurn { turn: promised, .. } => turn.is_none_or(|turn| turn == promised),
            _ => false,
        };
        self.0.iter().find(is_due).map(|sent| sent.id.clone())
    }

    /// Sends a prompt, after the items that are in `input` already.
    fn start_turn(
        &mut self,
        cx: &mut CodexContext<'_>,
        settings: &mut CodexSettings,
        prompt: PreparedPrompt,
        mut input: Vec<Value>,
        running: Option<RunId>,
    ) {
        if !prompt.text.is_empty() {
            input.push(json!({"type": "text", "text": prompt.text}));
        }
        for image in &prompt.images {
            input.push(json!({"type": "localImage", "path": image.file.path.to_string_lossy()}));
        }
        let mut params = settings.for_turn(prompt.mode.is_planning);
        params["threadId"] = json!(cx.main);
        params["clientUserMessageId"] = json!(prompt.id);
        params["input"] = json!(input);
        let timeout = if running.is_some() { Some(STEER_TIMEOUT) } else { None };
        // Unlike `turn/steer`, this joins the running turn or starts one, so it cannot lose a race with a turn's end.
        cx.call("turn/start", params, CodexPurpose::Prompt(prompt.id.clone()), timeout);
        self.0.push(SentPrompt { id: prompt.id, state: SentState::Unacknowledged(running) });
    }

    /// Forgets the prompt, and says whether it was still to be accounted for.
    pub fn settle(&mut self, id: &PromptId) -> bool {
        self.0.extract_if(.., |sent| sent.id == *id).count() > 0
    }

    /// Takes the reply to a prompt. `turn` is the one that Codex named, or `None` if it did not answer.
    pub fn on_acknowledged(&mut self, id: &PromptId, turn: Option<RunId>) {
        if let Some(state) = self.state(id)
            && let SentState::Unacknowledged(running) = state
        {
            let acknowledged = turn.is_some();
            if let Some(turn) = turn.or_else(|| running.clone()) {
                *state = SentState::InTurn { turn, acknowledged };
            }
        }
    }

    /// Takes the result of looking a prompt up that the history has not shown.
    pub fn on_not_found(&mut self, cx: &mut CodexContext<'_>, id: &PromptId, absence: Absence) {
        if let Some(state) = self.state(id)
            && let SentState::Overdue { until, acknowledged: true, closure } = *state
        {
            if closure == TurnClosure::Interrupted {
                self.settle(id);
                cx.emit(Event::Dropped(id.clone()));
            } else if absence == Absence::Certain {
                *state = SentState::Absent { until };
            }
        }
    }

    /// Looks up the prompts whose turn is over, and gives up on those whose time is.
    ///
    /// `closure_of` says how a turn ended, if it has.
    pub fn advance(
        &mut self,
        cx: &mut CodexContext<'_>,
        running: Option<&RunId>,
        closure_of: impl Fn(&RunId) -> Option<TurnClosure>,
    ) {
        self.0.retain_mut(|SentPrompt { id, state }| {
            if let SentState::InTurn { turn, acknowledged } = state
                && let Some(closure) = closure_of(turn)
            {
                HistorySearch::within(cx, turn.clone(), vec![id.clone()]);
                *state = SentState::Overdue { until: cx.now() + LATE_ECHO, acknowledged: *acknowledged, closure };
            }
            if let (SentState::Absent { .. }, Some(turn)) = (&*state, running) {
                *state = SentState::InTurn { turn: turn.clone(), acknowledged: true };
            }
            let fate = match *state {
                SentState::Absent { until } if cx.reached(until) => Event::Dropped(id.clone()),
                SentState::Overdue { until, .. } if cx.reached(until) => Event::Refused(id.clone(), UNCONFIRMED.into()),
                _ => return true,
            };
            cx.emit(fate);
            false
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a prompt may yet turn out to belong to a turn that is over.
    pub fn any_overdue(&self) -> bool {
        self.0.iter().any(|sent| matches!(sent.state, SentState::Overdue { .. }))
    }

    /// The turn that Codex has promised a prompt to.
    pub fn promised_turn(&self) -> Option<&RunId> {
        self.0.iter().rev().find_map(|sent| match &sent.state {
            SentState::InTurn { turn, .. } => Some(turn),
            _ => None,
        })
    }

    fn state(&mut self, id: &PromptId) -> Option<&mut SentState> {
        self.0.iter_mut().find(|sent| sent.id == *id).map(|sent| &mut sent.state)
    }
}

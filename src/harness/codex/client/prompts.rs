//! Accounts for each prompt until Codex echoes its id.
//!
//! Codex drops a prompt without a word if its turn is interrupted first, and runs a prompt twice if it is sent twice.
//! So one whose turn ended with no echo is looked up in the history before anything is said of it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::history::Search;
use super::port::{Port, Purpose};
use crate::conversation::agent::Event;
use crate::conversation::{PromptId, RunId};
use crate::harness::codex::settings::Settings;
use crate::harness::machine::Message;

/// How long after its turn's end an echo may still come.
const LATE_ECHO: Duration = Duration::from_millis(2500);
/// How long Codex has to acknowledge a prompt that joins a running turn.
const STEER_PATIENCE: Duration = Duration::from_secs(30);

const UNCONFIRMED: &str = "Delivery is unconfirmed: Codex did not echo this message, and its history does not tell \
                           whether it arrived. It was not sent again.";

#[derive(Default)]
pub struct Prompts(Vec<Sent>);

struct Sent {
    id: PromptId,
    state: State,
}

enum State {
    /// With the turn that was running when it was sent.
    Unacknowledged(Option<RunId>),
    /// Without an acknowledgement, the call may still be on its way, so absence from the history proves nothing.
    InTurn { turn: RunId, acknowledged: bool },
    /// Its turn is over.
    Overdue { until: Instant, acknowledged: bool, interrupted: bool },
    /// The history lacks it, but Codex may yet start a turn for it.
    Absent { until: Instant },
}

/// How a turn ended, as far as it bears on prompts that had no echo.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closure {
    /// It was interrupted, and every echo in it had an id.
    Cut,
    Other,
}

impl Prompts {
    pub fn send(&mut self, port: &mut Port, settings: &Settings, prompt: Message, running: Option<RunId>) {
        let text = (!prompt.text.is_empty()).then(|| json!({"type": "text", "text": prompt.text}));
        let images =
            prompt.pictures.iter().map(|image| json!({"type": "localImage", "path": image.path.to_string_lossy()}));
        let mut params = settings.for_turn();
        params["threadId"] = json!(port.main);
        params["clientUserMessageId"] = json!(prompt.id);
        params["input"] = text.into_iter().chain(images).collect::<Value>();
        // Unlike `turn/steer`, this joins the running turn or starts one, so it cannot lose a race with a turn's end.
        port.call(
            "turn/start",
            params,
            Purpose::Prompt(prompt.id.clone()),
            running.is_some().then_some(STEER_PATIENCE),
        );
        self.0.push(Sent { id: prompt.id, state: State::Unacknowledged(running) });
    }

    /// Forgets the prompt, and says whether it was still to be accounted for.
    pub fn settle(&mut self, id: &PromptId) -> bool {
        self.0.extract_if(.., |sent| sent.id == *id).count() > 0
    }

    /// `turn` is the one that Codex named, or `None` if it did not answer.
    pub fn acknowledged(&mut self, id: &PromptId, turn: Option<RunId>) {
        if let Some(state) = self.state(id)
            && let State::Unacknowledged(running) = state
        {
            let acknowledged = turn.is_some();
            if let Some(turn) = turn.or_else(|| running.clone()) {
                *state = State::InTurn { turn, acknowledged };
            }
        }
    }

    /// The history lacks this prompt or, if not `certain`, could not tell.
    pub fn not_found(&mut self, port: &mut Port, id: &PromptId, certain: bool) {
        if let Some(state) = self.state(id)
            && let State::Overdue { until, acknowledged: true, interrupted } = *state
        {
            if interrupted {
                self.settle(id);
                port.emit(Event::Dropped(id.clone()));
            } else if certain {
                *state = State::Absent { until };
            }
        }
    }

    /// `closure` tells of a turn that is over.
    pub fn advance(&mut self, port: &mut Port, running: Option<&RunId>, closure: impl Fn(&RunId) -> Option<Closure>) {
        self.0.retain_mut(|Sent { id, state }| {
            if let State::InTurn { turn, acknowledged } = state
                && let Some(closure) = closure(turn)
            {
                Search::within(port, turn.clone(), vec![id.clone()]);
                let (acknowledged, interrupted) = (*acknowledged, closure == Closure::Cut);
                *state = State::Overdue { until: port.now + LATE_ECHO, acknowledged, interrupted };
            }
            let verdict = match (&*state, running) {
                (State::Absent { .. }, Some(turn)) => {
                    *state = State::InTurn { turn: turn.clone(), acknowledged: true };
                    return true;
                }
                (&State::Absent { until }, None) if port.reached(until) => Event::Dropped(id.clone()),
                (&State::Overdue { until, .. }, _) if port.reached(until) => {
                    Event::Refused(id.clone(), UNCONFIRMED.into())
                }
                _ => return true,
            };
            port.emit(verdict);
            false
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a prompt may yet turn out to belong to a turn that is over.
    pub fn any_overdue(&self) -> bool {
        self.0.iter().any(|sent| matches!(sent.state, State::Overdue { .. }))
    }

    /// The turn that Codex has promised a prompt to.
    pub fn promised_turn(&self) -> Option<&RunId> {
        self.0.iter().rev().find_map(|sent| match &sent.state {
            State::InTurn { turn, .. } => Some(turn),
            _ => None,
        })
    }

    fn state(&mut self, id: &PromptId) -> Option<&mut State> {
        self.0.iter_mut().find(|sent| sent.id == *id).map(|sent| &mut sent.state)
    }
}

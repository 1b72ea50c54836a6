//! What every part of the client works through: calls to Codex, events for the thread, and the clock.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::catalog::CatalogCall;
use super::goal::GoalCall;
use super::history::HistorySearch;
use super::startup::StartupCall;
use super::stop::{StopCall, StopKey};
use super::tasks::CommandListing;
use crate::conversation::agent::Event;
use crate::conversation::{PromptId, SessionId};
use crate::harness::machine::Out;
use crate::harness::rpc::{Rpc, RpcError};

/// How Codex says, in lower case, that it lacks a method or a feature.
const UNSUPPORTED: [&str; 5] = [
    "unknown variant `thread/",
    "unknown method",
    "method not found",
    "requires experimentalapi",
    "feature is disabled",
];

/// Why a call was made, and so which part gets its reply.
pub enum CodexPurpose {
    Startup(StartupCall),
    Prompt(PromptId),
    /// Lists the skills, to find the one that a prompt runs.
    FindSkill(PromptId),
    Catalog(CatalogCall),
    /// Takes the session out of plan mode.
    LeavePlanning,
    History(HistorySearch),
    Goal(GoalCall),
    /// Asks for a helper's parent and name.
    Describe(SessionId),
    List(CommandListing),
    Stop(StopKey, StopCall),
}

/// Why a call has no result. Codex gives every refusal the same code, so only the words tell them apart.
#[derive(Debug, thiserror::Error)]
pub enum CallFailure {
    #[error("{0}")]
    Refused(String),
    #[error("this version of Codex does not have that feature")]
    Unsupported,
    /// The call may still take effect.
    #[error("Codex did not answer")]
    TimedOut,
    #[error("Codex's answer could not be understood")]
    Unreadable,
}

/// What came of a call.
pub type CodexResult<T = Value> = Result<T, CallFailure>;

impl CallFailure {
    /// Whether this is a refusal with these words in it.
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(words))
    }
}

impl From<RpcError> for CallFailure {
    fn from(error: RpcError) -> Self {
        let words = error.message.to_lowercase();
        if error.is_unknown_method() || UNSUPPORTED.iter().any(|sign| words.contains(sign)) {
            Self::Unsupported
        } else {
            Self::Refused(error.message)
        }
    }
}

/// Reads a call's result as a `T`.
pub fn parse<T: DeserializeOwned>(result: CodexResult) -> CodexResult<T> {
    serde_json::from_value(result?).map_err(|_| CallFailure::Unreadable)
}

/// What the parts of the client share while it handles one input.
pub struct CodexContext<'a> {
    pub rpc: &'a mut Rpc<CodexPurpose>,
    /// The id of Codex's main thread. It is empty until a new one has been started, and nothing is sent about it
    /// before then.
    pub main: &'a mut SessionId,
    pub out: &'a mut Out,
}

impl CodexContext<'_> {
    pub fn now(&self) -> Instant {
        self.out.now()
    }

    /// Whether `moment` has come. If not, this asks for a tick then.
    pub fn reached(&mut self, moment: Instant) -> bool {
        self.out.clock.reached(moment)
    }

    pub fn emit(&mut self, event: Event) {
        self.out.emit(event);
    }

    pub fn is_main(&self, thread: &SessionId) -> bool {
        thread == self.main
    }

    /// Makes a call that ends as [`CallFailure::TimedOut`] after `timeout`. Without one, the core's watch is the limit.
    pub fn call(&mut self, method: &str, params: Value, purpose: CodexPurpose, timeout: Option<Duration>) {
        let deadline = timeout.map(|timeout| self.now() + timeout);
        self.rpc.call_until(method, params, purpose, deadline);
    }

    /// Whether a call with such a purpose waits for its reply.
    pub fn awaits(&self, which: impl Fn(&CodexPurpose) -> bool) -> bool {
        self.rpc.calls.any(which)
    }
}

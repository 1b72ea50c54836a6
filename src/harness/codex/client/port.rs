//! The client's only way out: calls, events and timers.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::{goal, history, opening, stop};
use crate::conversation::agent::{Event, Passage};
use crate::conversation::{PromptId, SessionId};
use crate::harness::codex::wire::Terminal;
use crate::harness::machine::{Effect, Out};
use crate::harness::rpc::{Refusal, Rpc};

/// Why a call was made, and so who gets its reply.
pub enum Purpose {
    Opening(opening::Call),
    Prompt(PromptId),
    History(history::Search),
    Goal(goal::Call),
    Describe(SessionId),
    List(Listing),
    Stop(stop::Key, stop::Call),
}

/// A listing of one thread's commands, with the pages so far.
pub struct Listing {
    pub stop: Option<stop::Key>,
    pub thread: SessionId,
    pub began: Instant,
    pub found: Vec<Terminal>,
}

pub struct Call {
    pub purpose: Purpose,
    deadline: Option<Instant>,
}

/// Codex gives every refusal the same code, so only the words tell them apart.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("this version of Codex does not have that feature")]
    Unsupported,
    /// The call may still take effect.
    #[error("Codex did not answer")]
    Silence,
    #[error("Codex's answer could not be understood")]
    Garbled,
}

pub type Outcome<T = Value> = Result<T, Failure>;

impl Failure {
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(message) if message.contains(words))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        const MISSING: [&str; 5] = [
            "unknown variant `thread/",
            "unknown method",
            "method not found",
            "requires experimentalapi",
            "feature is disabled",
        ];
        let words = refusal.message.to_lowercase();
        if refusal.is_unknown_method() || MISSING.iter().any(|sign| words.contains(sign)) {
            Self::Unsupported
        } else {
            Self::Refused(refusal.message)
        }
    }
}

pub fn parse<T: DeserializeOwned>(outcome: Outcome) -> Outcome<T> {
    serde_json::from_value(outcome?).map_err(|_| Failure::Garbled)
}

pub struct Port {
    pub rpc: Rpc<Call>,
    pub effects: Vec<Effect>,
    pub now: Instant,
    /// The main thread. It is blank until a new one has been started.
    pub main: SessionId,
    wake: Option<Instant>,
}

impl Port {
    pub fn new(main: Option<SessionId>, now: Instant) -> Self {
        Self { rpc: Rpc::bare(), effects: Vec::new(), now, main: main.unwrap_or_else(|| "".into()), wake: None }
    }

    pub fn emit(&mut self, event: Event) {
        self.effects.push(Effect::Emit(event));
    }

    /// Reports the text that turned out not to be the run's last message, if there is any.
    pub fn passage(&mut self, passage: Option<Passage>) {
        self.effects.extend(passage.map(Event::Passage).map(Effect::Emit));
    }

    /// After `patience`, the outcome is [`Failure::Silence`]. Without any, the core's own watch is the limit.
    pub fn call(&mut self, method: &str, params: Value, purpose: Purpose, patience: impl Into<Option<Duration>>) {
        let deadline = patience.into().map(|patience| self.now + patience);
        self.rpc.call(method, params, Call { purpose, deadline });
    }

    pub fn awaits(&self, which: impl Fn(&Purpose) -> bool) -> bool {
        self.rpc.pending().any(|call| which(&call.purpose))
    }

    /// Whether `moment` has come. If not, the client wakes for it, so whoever waits need only ask each time.
    pub fn reached(&mut self, moment: Instant) -> bool {
        if self.now < moment {
            self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
        }
        self.now >= moment
    }

    /// Moves the clock on, and returns the calls whose patience ran out.
    pub fn advance(&mut self, now: Instant) -> Vec<Call> {
        self.now = now;
        self.wake = None;
        self.rpc.abandon(|call| call.deadline.is_some_and(|deadline| deadline <= now))
    }

    /// Hands over what the last input led to.
    pub fn flush(&mut self, out: &mut Out) {
        self.rpc.take_outgoing().into_iter().for_each(|frame| out.send(frame));
        std::mem::take(&mut self.effects).into_iter().for_each(|effect| out.push(effect));
    }

    pub fn wake(&self) -> Option<Instant> {
        self.rpc.pending().filter_map(|call| call.deadline).chain(self.wake).min()
    }
}

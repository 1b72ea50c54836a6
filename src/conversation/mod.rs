//! Every decision about a thread, with no I/O and no clock.
//!
//! [`Conversation::handle`] takes one [`Input`] and the time, and gives [`Effects`]. The caller saves them with the
//! new [`SavedState`] state in one transaction, and only then acts on them.

mod access;
pub mod agent;
mod body;
mod cards;
mod clocks;
mod commands;
pub(crate) mod context;
mod copies;
mod effects;
mod files;
mod goal;
mod grant;
mod ids;
mod input;
mod intake;
mod intent;
mod limit_notices;
pub(crate) mod notice;
mod offers;
mod overview;
mod parts;
mod passages;
mod placeholder;
mod placement;
pub(crate) mod pool;
pub(crate) mod prompt;
mod queue;
mod recovery;
mod session;
mod state;
mod stop;
mod tasks;
#[cfg(test)]
mod tests;
mod transition;
mod turn;
pub(crate) mod watch;

pub(crate) use access::AccessLoss;
pub(crate) use body::*;
pub(crate) use clocks::{ClockOffset, Clocks};
pub(crate) use effects::*;
pub use ids::*;
pub(crate) use input::*;
pub(crate) use intent::{CommandName, Intent};
pub(crate) use overview::{SlashStopScope, ThreadOverview, choose_targets};
pub(crate) use parts::{StatePart, StatePartKey};
pub(crate) use placement::{AgentLocation, AgentSetup, ConfigSummary};
pub use prompt::FILE_LINE_PREFIX;
pub(crate) use state::SavedState;

use queue::Delivery;
use state::LiveState;
use transition::Transition;

/// One thread.
#[derive(Clone, Debug)]
pub(crate) struct Conversation {
    root: Ts,
    saved: SavedState,
    live: LiveState,
}

impl Conversation {
    /// If `saved` is unfinished, the first input must be [`Input::Restored`].
    pub fn new(root: Ts, saved: SavedState) -> Self {
        Self { root, saved, live: LiveState::default() }
    }

    pub fn handle(&mut self, input: Input, policy: &Policy, now: Time) -> Effects {
        let Self { root, saved, live } = self;
        Transition { root: *root, saved, live, policy, now, out: Effects::default() }.run(input)
    }

    pub fn saved(&self) -> &SavedState {
        &self.saved
    }

    /// What the thread needs of the [`pool::Pool`].
    pub fn demand(&self) -> pool::SlotDemand {
        session::demand(&self.saved, &self.live)
    }

    /// Whether the thread still wants the prompt that it asked to have composed.
    pub fn is_composing(&self, prompt: &PromptId) -> bool {
        self.saved.queue.iter().any(|entry| matches!(&entry.delivery, Delivery::Composing(id) if id == prompt))
    }

    /// Everyone for whom work waits or runs in the thread.
    pub fn requesters(&self) -> Vec<UserId> {
        access::requesters(&self.saved, &self.live)
    }

    /// Whether only a person can make anything happen here, so that the thread need not stay in memory.
    pub fn is_dormant(&self) -> bool {
        !self.saved.is_unfinished() && self.demand() == pool::SlotDemand::Nothing
    }

    /// The work that a Stop would end, if there is any.
    pub fn overview(&self) -> Option<ThreadOverview> {
        ThreadOverview::of(&self.saved, self.live.tasks.len())
    }
}

//! Every decision about a thread, with no I/O and no clock.
//!
//! [`Conversation::handle`] takes one [`Input`] and the time, and gives [`Effects`]. The caller saves them with the
//! new [`Saved`] state in one transaction, and only then acts on them.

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
mod home;
mod ids;
mod input;
mod intake;
pub(crate) mod notice;
mod offers;
mod overflow;
mod overview;
mod parts;
mod passages;
mod placeholder;
pub(crate) mod pool;
pub(crate) mod prompt;
mod queue;
mod recovery;
mod session;
mod state;
mod step;
mod stop;
mod tasks;
#[cfg(test)]
mod tests;
mod turn;
mod typed;
pub(crate) mod watch;

pub(crate) use access::AccessLoss;
pub(crate) use body::*;
pub(crate) use clocks::{Clocks, Offset};
pub(crate) use effects::*;
pub(crate) use home::{AgentSetup, Configured, Location};
pub use ids::*;
pub(crate) use input::*;
pub(crate) use overview::{Overview, Scope, choose_targets};
pub(crate) use parts::{Part, PartKey};
pub use prompt::HAND_BACK;
pub(crate) use state::Saved;
pub(crate) use typed::{CommandName, Typed};

use queue::Delivery;
use state::Live;
use step::Step;

/// One thread.
#[derive(Clone, Debug)]
pub(crate) struct Conversation {
    root: Ts,
    saved: Saved,
    live: Live,
}

impl Conversation {
    /// If `saved` is unfinished, the first input must be [`Input::Revived`].
    pub fn new(root: Ts, saved: Saved) -> Self {
        Self { root, saved, live: Live::default() }
    }

    pub fn handle(&mut self, input: Input, policy: &Policy, now: Time) -> Effects {
        let Self { root, saved, live } = self;
        Step { root: *root, saved, live, policy, now, out: Effects::default() }.run(input)
    }

    pub fn saved(&self) -> &Saved {
        &self.saved
    }

    /// What the thread needs of the [`pool::Pool`].
    pub fn demand(&self) -> pool::Demand {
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
        !self.saved.is_unfinished() && self.demand() == pool::Demand::Nothing
    }

    /// The work that a Stop would end, if there is any.
    pub fn overview(&self) -> Option<Overview> {
        Overview::of(&self.saved, self.live.tasks.len())
    }
}

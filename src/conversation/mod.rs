//! Every decision about a thread, with no I/O and no clock.
//!
//! [`Conversation::handle`] takes one [`Input`] and the time, and gives [`Effects`]. The caller saves them with the
//! new [`SavedState`] in one transaction, and only then acts on them.
//!
//! `state` holds what a thread remembers, in parts that each guard their own rules. `transition` holds the decisions,
//! which span those parts. The other files are the vocabulary that the core shares with the rest of the bot.

mod actor;
pub mod agent;
pub(crate) mod alerts;
mod body;
mod clocks;
pub(crate) mod context;
mod effects;
mod fingerprint;
mod ids;
mod input;
mod intent;
mod link;
pub(crate) mod notice;
mod overview;
mod placement;
pub(crate) mod pool;
pub(crate) mod prompt;
pub(crate) mod reading;
pub mod repo;
pub(crate) mod schedule;
mod settings;
pub(crate) mod spending;
mod state;
#[cfg(test)]
pub(crate) mod tests;
mod transition;
mod unattended;
pub(crate) mod watch;

pub(crate) use actor::{AccessLoss, Actor, Rule};
pub(crate) use body::*;
pub(crate) use clocks::{ClockOffset, Clocks};
pub(crate) use effects::*;
pub use ids::*;
pub(crate) use input::*;
pub(crate) use intent::{CommandName, Intent};
pub(crate) use link::{HostPlace, InstructionNumber, LinkPosition, Reattachment, ReportNumber};
pub(crate) use overview::*;
pub(crate) use placement::{AgentLocation, AgentSetup, ConfigSummary, HostRoute};
pub use prompt::FILE_LINE_PREFIX;
pub(crate) use state::SavedState;
pub(crate) use state::parts::{StatePart, StatePartKey};

use state::LiveState;
use state::host::HostLink;
use transition::Transition;

/// One thread's state, and the way to change it.
#[derive(Clone, Debug)]
pub(crate) struct Conversation {
    /// The thread's first message.
    root: Ts,
    saved: SavedState,
    live: LiveState,
}

impl Conversation {
    /// Takes up a thread. If `saved` is unfinished, the first input must be [`Input::Restored`].
    pub fn new(root: Ts, saved: SavedState) -> Self {
        Self { root, saved, live: LiveState::default() }
    }

    /// Applies one input, and says what is to be saved and done.
    pub fn handle(&mut self, input: Input, policy: &Policy, now: Time) -> Effects {
        Transition::new(self, policy, now).run(input)
    }

    pub fn saved(&self) -> &SavedState {
        &self.saved
    }

    /// What the thread needs of the [`pool::Pool`].
    pub fn demand(&self) -> pool::SlotDemand {
        state::slot_demand(&self.saved, &self.live)
    }

    /// Whether the thread still wants the prompt that it asked to have composed.
    pub fn is_composing(&self, prompt: &PromptId) -> bool {
        self.saved.queue.composing(prompt).is_some()
    }

    /// Whether the agent still waits for the read that it has asked for.
    pub fn is_reading(&self, call: &ToolCallId) -> bool {
        self.live.tool_calls.get(call).is_some()
    }

    /// Whether the thread still wants the outcome of that job.
    pub fn is_waiting_for(&self, job: RepoJobId) -> bool {
        self.live.repo_jobs.has(job)
    }

    /// Whether anything that the thread waits for needs its place.
    pub fn needs_place(&self) -> bool {
        state::needs_place(&self.saved, &self.live)
    }

    /// Whether the thread has no work for its place, and none that waits. It may still follow a pull request.
    pub fn is_place_unused(&self) -> bool {
        !self.saved.has_work() && !self.needs_place() && self.demand() == pool::SlotDemand::Nothing
    }

    /// The thread's agent process, and the last of its host's reports that has been applied.
    pub fn applied_report(&self) -> Option<(Generation, ReportNumber)> {
        self.live.process.generation().zip(self.live.link.as_ref().map(HostLink::applied))
    }

    /// Whether the thread is ending whatever its agent does, so that no missed Stop could add to that.
    pub fn is_ending_run(&self) -> bool {
        self.saved.stops.end_run() || self.live.process.is_ending()
    }

    /// The people for whom work waits or runs in the thread, once each.
    pub fn requesters(&self) -> Vec<UserId> {
        let of_tasks = self.live.tasks.iter().map(|tracked| &tracked.origin.requester);
        actor::people_among(self.saved.requesters().chain(of_tasks))
    }

    /// Whether only a person can make anything happen here, so that the thread need not stay in memory.
    pub fn is_dormant(&self) -> bool {
        !self.saved.is_unfinished() && !self.needs_place() && self.demand() == pool::SlotDemand::Nothing
    }

    /// The work that a Stop would end, if there is any.
    pub fn overview(&self) -> Option<ThreadOverview> {
        ThreadOverview::of(&self.saved, self.live.tasks.len())
    }
}

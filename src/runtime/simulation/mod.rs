//! The real bot on virtual time, among seeded people, agents and faults.
//!
//! Each seed runs [`super::lifecycle::run_on`], which is all that `turnwatch run` does but for I/O. Only its edges are
//! filled differently: the network leads to the stand-in for Slack, the database is in memory, and agents are models.
//! A crash drops the bot's whole runtime, and the hosts live on. The [rules](rules::Rule) watch what crosses those edges.
//!
//! `cargo test` tries a few seeds. `scripts/simulate` tries many, or replays one.

mod agent;
mod calls;
mod disk;
mod hosts;
mod people;
mod places;
mod process;
mod random;
mod rules;
mod sockets;
mod tests;
mod unattended;
mod world;

/// A mistake made on purpose at one of the bot's edges, to show that a rule notices it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sabotage {
    /// Slack takes some events for delivered that never were.
    LoseEvents,
    /// The rules are shown only the first failure notice of each thread.
    HideLaterFailures,
    /// Slack's history leaves out the metadata by which the bot finds its posts.
    HideMetadata,
    /// An agent says that it has dropped the prompts that it takes.
    DenyPrompts,
    /// The rules are shown each prompt a second time, as if it went on after an interruption.
    ResumeUnasked,
    /// The disk reports commits that it has not made.
    PretendToSave,
    /// Slack dates a Stop a minute after it was made.
    PostdateStops,
    /// The rules are shown the last prompt again after each Stop.
    PromptAfterStop,
    /// Slack reports deletions that it has not made.
    KeepPlaceholders,
    /// An agent says that it is idle whenever it is quiet for long.
    IdleWhenQuiet,
    /// The bot's config allows more agents than the rules know of.
    RaiseAgentLimit,
    /// The bot's config has a larger budget than the rules know of.
    RaiseBudget,
    /// The disk reports that it has saved how far a schedule has come, and has not.
    ForgetOccurrences,
    /// The bot's config lets the stranger in.
    AdmitStranger,
    /// Slack's events and the folder each lose a message's files.
    LoseFiles,
    /// A host reports its agent's warnings again at each attach.
    RepeatReports,
    /// A host takes its lease for a hundred times as long.
    StretchLease,
    /// Slack refuses the bot's token when it first deletes a message.
    RevokeToken,
}

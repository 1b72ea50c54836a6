//! A harness as a pure state machine, and the one driver that runs it.
//!
//! A [`Machine`] makes every decision, and owns no process and no timer. [`drive`] feeds it inputs and carries out its
//! effects. An [`AgentConnection`] is how the driver reaches the agent's program: over pipes, or through a terminal.

pub mod asks;
mod clock;
mod connection;
mod driver;
mod images;
mod pictures;
mod pipes;
#[cfg(test)]
pub mod testing;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

pub use self::clock::MachineClock;
pub use self::connection::{AgentConnection, Received};
pub use self::driver::drive;
pub use self::images::PreparedPrompt;
pub use self::pictures::{InlinePicture, MAX_INLINE_PICTURES};
pub use self::pipes::{ImageDelivery, drive_over_pipes};
use crate::conversation::agent::{AgentExit, Event, GoalCommand, Passage, RemainingTasks, Reply, StopOrder};
use crate::conversation::{AskId, StopId, ToolCallId};
use crate::process::Leftovers;

/// The least time between two reports of progress. Tokens come by the hundred each second.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Our end of one agent's protocol, as a state machine.
pub trait Machine: Send {
    /// What comes from the agent's program.
    type Incoming: Send;
    /// What goes to the agent's program.
    type Outgoing: Send;

    /// Takes one input, and puts its effects in `out`.
    fn handle(&mut self, input: MachineInput<Self::Incoming>, out: &mut Out<Self::Outgoing>);
}

/// Something that has happened, for a [`Machine`] to handle.
#[derive(Debug)]
pub enum MachineInput<Incoming = Value> {
    /// The first input.
    Start,
    FromAgent(Incoming),
    Prompt(PreparedPrompt),
    Goal(GoalCommand),
    Reply(AskId, Reply),
    Stop(StopOrder),
    ShowScreen,
    ListCatalog,
    ToolResult(ToolCallId, Result<String, String>),
    /// The time that the machine asked its clock for has come.
    Tick,
    /// How many process trees [`MachineEffect::EndLeftovers`] ended, if that is known.
    LeftoversEnded(StopId, Option<u32>),
    /// What remains of the processes of a [`MachineEffect::EndWriters`].
    WritersEnded(StopId, RemainingTasks),
    /// The result of a [`MachineEffect::CheckSymlinks`]. A check that failed counts as having found one.
    SymlinksChecked {
        ask: AskId,
        found_any: bool,
    },
    /// The result of a [`MachineEffect::ReadFile`].
    FileRead(AskId, FileToEdit),
    /// The result of a [`MachineEffect::ReadStderr`].
    Stderr(String),
}

/// What is in a file that an ask would change.
#[derive(Clone, Debug)]
pub enum FileToEdit {
    Text(String),
    Absent,
    /// The file can't be read, is not text, or is larger than
    /// [`MAX_DIFFED_BYTES`](super::translate::subjects::MAX_DIFFED_BYTES).
    Unreadable,
}

/// Something that a [`Machine`] wants done.
#[derive(Debug)]
pub enum MachineEffect<Outgoing = Value> {
    Send(Outgoing),
    Emit(Event),
    /// Ends the processes that any of these searches finds.
    EndLeftovers(StopId, Vec<LeftoverSearch>),
    /// Waits for the processes whose output goes to a path with one of these in it, and kills those that stay.
    EndWriters(StopId, Vec<String>),
    /// Finds out whether any of these paths is a symbolic link, where the agent runs.
    CheckSymlinks(AskId, Vec<String>),
    /// Reads the file that an ask would change.
    ReadFile(AskId, PathBuf),
    /// Reads what the program has written to stderr since the run started.
    ReadStderr,
    /// Leads to an [`Event::Picture`] or a warning, before the next frame is read.
    SavePicture(InlinePicture),
    /// Ends the program and the machine.
    Exit(AgentExit),
}

/// Which of the processes that an agent has left running a Stop is to end.
#[derive(Debug)]
pub struct LeftoverSearch {
    pub which: Leftovers,
    /// Older processes are spared.
    pub max_age: Duration,
}

/// What a [`Machine`] gets with each input: the clock, and the place for its effects.
pub struct Out<Outgoing = Value> {
    pub clock: MachineClock,
    effects: Vec<MachineEffect<Outgoing>>,
    /// When [`Self::progress`] last reported.
    last_progress: Option<Instant>,
}

impl<Outgoing> Out<Outgoing> {
    pub fn new(now: Instant) -> Self {
        Self { clock: MachineClock::at(now), effects: Vec::new(), last_progress: None }
    }

    /// Has `machine` handle an input at the time `now`, and returns the effects.
    pub fn feed<M: Machine<Outgoing = Outgoing>>(
        &mut self,
        machine: &mut M,
        input: MachineInput<M::Incoming>,
        now: Instant,
    ) -> Vec<MachineEffect<Outgoing>> {
        self.clock = MachineClock::at(now);
        machine.handle(input, self);
        std::mem::take(&mut self.effects)
    }

    pub fn now(&self) -> Instant {
        self.clock.now
    }

    pub fn push(&mut self, effect: MachineEffect<Outgoing>) {
        self.effects.push(effect);
    }

    pub fn send(&mut self, outgoing: Outgoing) {
        self.push(MachineEffect::Send(outgoing));
    }

    pub fn emit(&mut self, event: Event) {
        // The progress that ends a retry, or begins a run, is reported however soon it comes.
        if matches!(event, Event::Retrying(_) | Event::RunStarted(_)) {
            self.last_progress = None;
        }
        self.push(MachineEffect::Emit(event));
    }

    /// Reports the text that turned out not to be the run's last message, if there is any.
    pub fn passage(&mut self, passage: Option<Passage>) {
        if let Some(passage) = passage {
            self.emit(Event::Passage(passage));
        }
    }

    /// Emits [`Event::Progress`], unless this did so a moment ago.
    pub fn progress(&mut self) {
        if self.last_progress.is_none_or(|last| self.now() >= last + PROGRESS_INTERVAL) {
            self.last_progress = Some(self.now());
            self.emit(Event::Progress);
        }
    }

    /// Gives up on the agent. `cause` is a sentence for the thread.
    pub fn fail(&mut self, cause: String) {
        self.push(MachineEffect::Exit(AgentExit::Failed(cause)));
    }
}

//! What the driver needs of an agent's program, whether that runs on pipes or in a terminal.

use std::convert::Infallible;
use std::time::Duration;

use super::PreparedPrompt;
use crate::conversation::agent::{AgentExit, Prompt};
use crate::harness::Link;
use crate::process::Handle;

/// The I/O with an agent's program. Dropping it ends the program and everything that it started.
///
/// An error means that the program is of no further use.
pub trait AgentConnection: Send {
    type Incoming: Send;
    type Outgoing: Send;

    /// How much older a process can be than the machine's first news of it.
    const PROCESS_AGE_SLACK: Duration;

    /// The program's process, while there is one.
    fn process(&self) -> Option<&Handle>;

    /// Gets a prompt's images ready to be sent. Problems are reported through `link`.
    fn prepare(&mut self, prompt: Prompt, link: &Link) -> impl Future<Output = PreparedPrompt> + Send;

    /// Queues or does what the machine asks, and never waits for the agent to read.
    ///
    /// A result goes to the machine before any other input.
    fn send(
        &mut self,
        outgoing: Self::Outgoing,
    ) -> impl Future<Output = Result<Option<Self::Incoming>, AgentExit>> + Send;

    /// Writes what is queued while it waits for the agent. Cancel safe.
    fn receive(&mut self) -> impl Future<Output = Result<Received<Self::Incoming>, AgentExit>> + Send;

    /// Writes what is queued, and reads nothing. Cancel safe.
    fn write_only(&mut self) -> impl Future<Output = Infallible> + Send;

    /// Ends the program, and waits until everything that it started is gone.
    fn close(self) -> impl Future<Output = ()> + Send;
}

/// What [`AgentConnection::receive`] gives.
pub enum Received<Incoming> {
    /// Something for the machine.
    Incoming(Incoming),
    /// A warning for the thread.
    Warning(String),
}

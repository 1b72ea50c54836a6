//! What an operator can ask of the running bot.

use futures_util::future::BoxFuture;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

use crate::conversation::ShutdownKind;

pub const DRAIN_SIGNAL: Signal = Signal::USR1;
pub const RESUME_SIGNAL: Signal = Signal::USR2;

/// What an operator tells the bot to do.
#[derive(Clone, Copy, Debug)]
pub enum OperatorCommand {
    /// Let the running turns finish, and exit. A second one does not wait for them.
    ShutDown(ShutdownKind),
    /// Read the config again.
    Reload,
    /// Begin no more turns.
    Drain,
    /// Begin turns again.
    Resume,
}

/// Where an operator's commands come from. Both methods are cancel safe.
pub trait OperatorCommands: Send {
    fn next(&mut self) -> BoxFuture<'_, OperatorCommand>;

    /// Waits for [`OperatorCommand::ShutDown`]. Other commands are left for [`Self::next`].
    fn next_shutdown(&mut self) -> BoxFuture<'_, ShutdownKind>;
}

/// The commands that reach this process as signals.
pub struct OsSignals {
    terminate: unix::Signal,
    interrupt: unix::Signal,
    hang_up: unix::Signal,
    drain: unix::Signal,
    resume: unix::Signal,
}

impl OsSignals {
    pub fn new() -> std::io::Result<Self> {
        let listen = |signal: Signal| unix::signal(SignalKind::from_raw(signal.as_raw()));
        // By default, a limit on file sizes ends the process. With a handler, the write fails as on a full disk.
        drop(listen(Signal::XFSZ)?);
        Ok(Self {
            terminate: listen(Signal::TERM)?,
            interrupt: listen(Signal::INT)?,
            hang_up: listen(Signal::HUP)?,
            drain: listen(DRAIN_SIGNAL)?,
            resume: listen(RESUME_SIGNAL)?,
        })
    }
}

impl OperatorCommands for OsSignals {
    fn next(&mut self) -> BoxFuture<'_, OperatorCommand> {
        Box::pin(async {
            tokio::select! {
                _ = self.terminate.recv() => OperatorCommand::ShutDown(ShutdownKind::LeaveWorkingAgents),
                _ = self.interrupt.recv() => OperatorCommand::ShutDown(ShutdownKind::EndEverything),
                _ = self.hang_up.recv() => OperatorCommand::Reload,
                _ = self.drain.recv() => OperatorCommand::Drain,
                _ = self.resume.recv() => OperatorCommand::Resume,
            }
        })
    }

    fn next_shutdown(&mut self) -> BoxFuture<'_, ShutdownKind> {
        Box::pin(async {
            tokio::select! {
                _ = self.terminate.recv() => ShutdownKind::LeaveWorkingAgents,
                _ = self.interrupt.recv() => ShutdownKind::EndEverything,
            }
        })
    }
}

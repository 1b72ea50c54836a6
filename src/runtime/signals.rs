//! What an operator can ask of the running bot.

use futures_util::future::BoxFuture;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub const DRAIN_SIGNAL: Signal = Signal::USR1;
pub const RESUME_SIGNAL: Signal = Signal::USR2;

#[derive(Clone, Copy, Debug)]
pub enum OperatorCommand {
    ShutDown,
    Reload,
    Drain,
    Resume,
}

/// Where an operator's wishes come from. Both methods are cancel safe.
pub trait OperatorCommands: Send {
    fn next(&mut self) -> BoxFuture<'_, OperatorCommand>;

    /// Waits for [`OperatorCommand::ShutDown`]. Other wishes are left to be heard later.
    fn next_shutdown(&mut self) -> BoxFuture<'_, ()>;
}

/// The wishes that reach this process as signals.
pub struct OsSignals([unix::Signal; 5]);

impl OsSignals {
    pub fn new() -> std::io::Result<Self> {
        let listen = |signal: Signal| unix::signal(SignalKind::from_raw(signal.as_raw()));
        // Unheard, this ends the bot at a limit on file sizes. Heard, the write fails as on a full disk.
        drop(listen(Signal::XFSZ)?);
        Ok(Self([
            listen(Signal::TERM)?,
            listen(Signal::INT)?,
            listen(Signal::HUP)?,
            listen(DRAIN_SIGNAL)?,
            listen(RESUME_SIGNAL)?,
        ]))
    }
}

impl OperatorCommands for OsSignals {
    fn next(&mut self) -> BoxFuture<'_, OperatorCommand> {
        let [terminate, interrupt, hang_up, drain, resume] = &mut self.0;
        Box::pin(async {
            tokio::select! {
                _ = terminate.recv() => OperatorCommand::ShutDown,
                _ = interrupt.recv() => OperatorCommand::ShutDown,
                _ = hang_up.recv() => OperatorCommand::Reload,
                _ = drain.recv() => OperatorCommand::Drain,
                _ = resume.recv() => OperatorCommand::Resume,
            }
        })
    }

    fn next_shutdown(&mut self) -> BoxFuture<'_, ()> {
        let [terminate, interrupt, ..] = &mut self.0;
        Box::pin(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
}

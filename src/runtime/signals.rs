//! What an operator can ask of the running bot.

use futures_util::future::BoxFuture;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub const DRAIN_SIGNAL: Signal = Signal::USR1;
pub const RESUME_SIGNAL: Signal = Signal::USR2;

#[derive(Clone, Copy, Debug)]
pub enum Wish {
    End,
    Reload,
    Drain,
    Resume,
}

/// Where an operator's wishes come from. Both methods are cancel safe.
pub trait Wishes: Send {
    fn next(&mut self) -> BoxFuture<'_, Wish>;

    /// Waits for [`Wish::End`]. Other wishes are left to be heard later.
    fn ending(&mut self) -> BoxFuture<'_, ()>;
}

/// The wishes that reach this process as signals.
pub struct Signals([unix::Signal; 5]);

impl Signals {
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

impl Wishes for Signals {
    fn next(&mut self) -> BoxFuture<'_, Wish> {
        let [terminate, interrupt, hang_up, drain, resume] = &mut self.0;
        Box::pin(async {
            tokio::select! {
                _ = terminate.recv() => Wish::End,
                _ = interrupt.recv() => Wish::End,
                _ = hang_up.recv() => Wish::Reload,
                _ = drain.recv() => Wish::Drain,
                _ = resume.recv() => Wish::Resume,
            }
        })
    }

    fn ending(&mut self) -> BoxFuture<'_, ()> {
        let [terminate, interrupt, ..] = &mut self.0;
        Box::pin(async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
}

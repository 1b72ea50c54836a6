//! Waits for a child's exit or an order to end, with no async runtime.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

#[cfg(target_os = "linux")]
const HANG_UP: PollFlags = PollFlags::HUP.union(PollFlags::RDHUP);
#[cfg(not(target_os = "linux"))]
const HANG_UP: PollFlags = PollFlags::HUP;

/// Sockets that become readable when a signal arrives.
pub struct SignalPipes {
    child_changed: UnixStream,
    must_end: UnixStream,
}

/// Why a wait is over.
#[derive(PartialEq)]
pub enum Wakeup {
    /// A child may have exited.
    ChildChanged,
    /// This process is to end.
    MustEnd,
}

impl SignalPipes {
    pub fn register() -> io::Result<Self> {
        Ok(Self { child_changed: pipe_for(&[SIGCHLD])?, must_end: pipe_for(&[SIGTERM, SIGINT, SIGHUP])? })
    }

    /// Waits for a signal.
    pub fn wait(&self) -> Wakeup {
        self.wait_on(None)
    }

    /// Waits for a signal, or for the writer of stdin to hang up, which counts as an order to end.
    pub fn wait_watching_stdin(&self) -> Wakeup {
        self.wait_on(Some(PollFd::new(&io::stdin(), HANG_UP)))
    }

    fn wait_on(&self, other_end: Option<PollFd<'_>>) -> Wakeup {
        let mut sources =
            vec![PollFd::new(&self.child_changed, PollFlags::IN), PollFd::new(&self.must_end, PollFlags::IN)];
        sources.extend(other_end);
        let polled = rustix::io::retry_on_intr(|| poll(&mut sources, None));
        let must_end = sources[1..].iter().any(|source| !source.revents().is_empty());
        if polled.is_err() || must_end || (&self.child_changed).read(&mut [0; 64]).is_err() {
            Wakeup::MustEnd
        } else {
            Wakeup::ChildChanged
        }
    }
}

fn pipe_for(signals: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for &signal in signals {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

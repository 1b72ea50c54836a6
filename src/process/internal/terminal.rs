//! Runs a program in a pseudo-terminal at the site, so that plain pipes carry it through `sudo` or a container engine.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use serde::{Deserialize, Serialize};

/// How long the host has to take the last of the output.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The size of a terminal, in characters. It is sent to a supervisor as `[rows, columns]`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "[u16; 2]", into = "[u16; 2]")]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

impl From<[u16; 2]> for TerminalSize {
    fn from([rows, columns]: [u16; 2]) -> Self {
        Self { rows, columns }
    }
}

impl From<TerminalSize> for [u16; 2] {
    fn from(size: TerminalSize) -> Self {
        [size.rows, size.columns]
    }
}

/// Starts `command` as the leader of a new terminal's session, and connects that terminal to this process's streams.
pub fn spawn(command: Command, size: TerminalSize) -> io::Result<(std::process::Child, TerminalBridge)> {
    let (terminal, program_end) = pty_process::blocking::open().map_err(io::Error::other)?;
    terminal.resize(Size::new(size.rows, size.columns)).map_err(io::Error::other)?;
    // The bridge comes first, so that no program is left running if it fails.
    let bridge = TerminalBridge::start(terminal)?;
    Ok((command.spawn(program_end).map_err(io::Error::other)?, bridge))
}

/// Copies stdin to a terminal and the terminal to stdout, each on an OS thread of its own.
pub struct TerminalBridge {
    /// Disconnects once all of the terminal's output has been copied.
    output_copied: mpsc::Receiver<()>,
}

impl TerminalBridge {
    fn start(terminal: Pty) -> io::Result<Self> {
        let screen = Arc::new(terminal);
        let keyboard = screen.clone();
        // Rust's own stdout would hold back a line that has no end yet.
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (copying, output_copied) = mpsc::channel();
        std::thread::Builder::new().spawn(move || copy(io::stdin(), &*keyboard))?;
        std::thread::Builder::new().spawn(move || {
            copy(&*screen, stdout);
            drop(copying);
        })?;
        Ok(Self { output_copied })
    }

    /// Waits for the last of the output to be passed on.
    pub fn finish(self) {
        self.output_copied.recv_timeout(FLUSH_TIMEOUT).ok();
    }
}

/// Copies until either end closes, which a terminal reports as an error.
///
/// `io::copy` would splice, and hold the pipe's lock while it waits.
fn copy(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 8192];
    loop {
        let count = match from.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return,
            Ok(count) => count,
        };
        if to.write_all(&buffer[..count]).is_err() {
            return;
        }
    }
}

//! A pseudo-terminal on the far side, so that plain pipes carry it through `sudo` or a container engine.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::process::own_binary;

/// For the bot to take the last of the output.
const FLUSH: Duration = Duration::from_secs(2);
/// What a shell exits with when it cannot run a command.
const NOT_RUN: u8 = 127;

/// Copies between the terminal and the supervisor's own streams.
pub struct Relay {
    drained: mpsc::Receiver<()>,
}

impl Relay {
    pub fn finish(self) {
        self.drained.recv_timeout(FLUSH).ok();
    }
}

/// The command that runs `words` in a new terminal.
pub fn command(words: &[String], (rows, columns): (u16, u16)) -> io::Result<(Command, Relay)> {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&slave, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?;

    let mut command = Command::new(own_binary()?);
    command.arg0("turnwatch").args(["in-terminal", "--"]).args(words).stdin(slave.try_clone()?).stdout(slave);

    let (keyboard, screen) = (File::from(master.try_clone()?), File::from(master));
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (done, drained) = mpsc::channel();
    std::thread::Builder::new().spawn(move || copy(io::stdin(), keyboard))?;
    std::thread::Builder::new().spawn(move || {
        copy(screen, stdout);
        drop(done);
    })?;
    Ok((command, Relay { drained }))
}

/// Until either end closes, which a terminal reports as an error. `io::copy` would splice, and hold the pipe's lock
/// while it waits.
fn copy(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 8192];
    loop {
        match from.read(&mut buffer) {
            Ok(count @ 1..) if to.write_all(&buffer[..count]).is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// These steps belong between fork and exec, where safe Rust cannot run. So they get a process of their own.
pub fn become_program(words: &[String]) -> io::Result<ExitCode> {
    rustix::process::setsid()?;
    rustix::process::ioctl_tiocsctty(io::stdin())?;
    let mut stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let error = Command::new(&words[0]).args(&words[1..]).stderr(io::stdout()).exec();
    writeln!(stderr, "{}: {error}", words[0])?;
    Ok(NOT_RUN.into())
}

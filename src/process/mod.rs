//! Runs a program where a thread's agent runs, and ends every process that it made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use tokio::process::{ChildStdin, ChildStdout};

use crate::config::RunsIn;

/// What the binary does for the bot where an agent runs. Each is a hidden subcommand.
#[derive(clap::Subcommand)]
pub enum Errand {}

impl Errand {
    pub fn run(self) -> ExitCode {
        match self {}
    }
}

/// Its text is fit to quote in a thread.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Other(String),
}

/// How to make a [`Site`].
pub struct Plan {
    /// Names this bot among others on the machine, the same after a restart.
    pub bot: String,
    /// Names the thread, the same after a restart. Safe as a file name.
    pub name: String,
    /// The `turnwatch` binary, which supervises every program.
    pub binary: PathBuf,
    pub runs_in: RunsIn,
    /// Where the threads' own folders go, for a local site.
    pub workspaces: PathBuf,
    /// The working folder, if it is not the thread's own.
    pub shared_folder: Option<PathBuf>,
    /// The whole environment of every program.
    pub environment: BTreeMap<String, String>,
}

/// The place where one thread's programs run. It may share no file system with the bot.
#[derive(Clone)]
pub struct Site {}

pub struct Program {
    pub command: Vec<String>,
    /// Added to the site's environment.
    pub environment: Vec<(String, String)>,
    /// Rows and columns of a pseudo-terminal to run it in. Without one, it gets pipes.
    pub terminal: Option<(u16, u16)>,
}

/// A running program. Closing `input`, which dropping it does, ends the program and everything that it started.
pub struct Child {
    pub input: ChildStdin,
    /// Ends when the program exits, even if something that it started held the pipe.
    pub output: ChildStdout,
    pub handle: Handle,
}

/// Drains the program's stderr all along, and keeps the end of it.
pub struct Handle {}

pub struct Ending {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    pub stderr: String,
}

/// "exited with status 1", "was killed by SIGKILL" or that it could not be started, then the end of its stderr.
impl std::fmt::Display for Ending {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        unimplemented!()
    }
}

pub struct Output {
    pub stdout: Vec<u8>,
    pub ending: Ending,
}

/// Which of a program's descendants count as left behind.
#[derive(Clone, Copy, Debug)]
pub enum Strays {
    /// Those whose parent has gone, with their descendants.
    Orphans,
    /// Those too, and those in a session other than the program's, which is how agents run commands.
    Detached,
    /// Every descendant.
    All,
}

#[allow(unused_variables)]
impl Handle {
    /// Waits until the program and everything that it started are gone. Cancel safe.
    pub async fn wait(&mut self) -> Ending {
        unimplemented!()
    }

    /// The end of its stderr so far, without escape sequences.
    pub fn stderr(&self) -> String {
        unimplemented!()
    }

    /// Kills the strays that started within the last `age`, checks that they are gone, and says how many process
    /// trees that was. An error means that nothing is known.
    pub fn end_strays(
        &self,
        which: Strays,
        age: Duration,
    ) -> futures_util::future::BoxFuture<'static, Result<u32, Error>> {
        unimplemented!()
    }
}

#[allow(unused_variables)]
impl Site {
    pub fn new(plan: Plan) -> Self {
        unimplemented!()
    }

    /// Makes the folders, and starts the container if there is one. It is cheap when the site is open already.
    pub async fn open(&self) -> Result<(), Error> {
        unimplemented!()
    }

    /// The working folder of every program, as programs see it.
    pub fn folder(&self) -> &Path {
        unimplemented!()
    }

    /// A folder for this thread alone, outside the working folder, that lasts across restarts.
    pub fn state_folder(&self) -> &Path {
        unimplemented!()
    }

    /// The value that programs see.
    pub fn variable(&self, name: &str) -> Option<&str> {
        unimplemented!()
    }

    pub fn spawn(&self, program: Program) -> Result<Child, Error> {
        unimplemented!()
    }

    /// Runs a program to its end, with no input. More than `limit` bytes of output is an error.
    pub async fn run(&self, program: Program, limit: u64) -> Result<Output, Error> {
        unimplemented!()
    }

    /// A whole file, or `None` if there is none. More than `limit` bytes is an error.
    pub async fn read(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        unimplemented!()
    }

    /// Writes a file, with the folders above it.
    pub async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), Error> {
        unimplemented!()
    }

    /// Ends every process of this site, and its container, and confirms it. Its files stay.
    pub async fn close(&self) -> Result<(), Error> {
        unimplemented!()
    }
}

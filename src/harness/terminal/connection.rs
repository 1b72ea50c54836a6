//! The I/O with a program in a pseudo-terminal, and with the programs that follow its records.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;

use super::screen::{COLUMNS, ROWS};
use crate::conversation::agent::{AgentExit, Prompt};
use crate::harness::Link;
use crate::harness::lines::{JsonLines, Line};
use crate::harness::machine::{AgentConnection, PreparedPrompt, Received};
use crate::process::{self, Child, Handle, Program, ProgramExit, Site, TerminalSize};

/// The most that may wait for the program to read it, in MiB.
const UNSENT_LIMIT_MIB: usize = 4;
const READ_BUFFER_BYTES: usize = 8 << 10;

/// What the client has the connection do.
pub enum ToTerminal {
    /// Makes a file empty, where the program runs.
    EmptyFile(PathBuf),
    Start(Program),
    Type(String),
    /// Runs a program that prints a file of records as it grows. Its lines come as [`FromTerminal::Record`].
    Follow(RecordFile, Program),
    /// Ends the program and its followers. Leads to [`FromTerminal::Ended`].
    End,
}

/// What the connection tells the client.
pub enum FromTerminal {
    Output(Vec<u8>),
    /// A line of either [`RecordFile`].
    Record(Value),
    /// A file can't be followed any longer, for the reason in this sentence.
    FollowerLost(RecordFile, String),
    /// The program has closed its terminal.
    Closed,
    /// The program is gone.
    Ended {
        /// How it ended, to follow its name in a sentence.
        description: String,
        /// All that it started is known to be gone too.
        is_confirmed: bool,
    },
}

/// A file of JSON lines in which a program records its work.
#[derive(Clone, Copy, Debug)]
pub enum RecordFile {
    /// The file that says when runs begin and end.
    Journal,
    /// A second file with the agent's text, if the journal lacks that.
    Transcript,
}

/// A program in a terminal, which can be ended and started again.
pub struct TerminalConnection {
    /// What the thread calls the program.
    title: String,
    site: Site,
    child: Option<Child>,
    /// The keys that the program has not read yet.
    unsent: VecDeque<u8>,
    read_buffer: Vec<u8>,
    /// Output has just been read, so the other tokio tasks go first. A flood must not hold them up.
    must_yield: bool,
    journal: Option<JsonLines>,
    transcript: Option<JsonLines>,
}

impl TerminalConnection {
    /// Makes a connection in which nothing runs until [`ToTerminal::Start`].
    pub fn new(title: &str, site: Site) -> Self {
        Self {
            title: title.to_owned(),
            site,
            child: None,
            unsent: VecDeque::new(),
            read_buffer: vec![0; READ_BUFFER_BYTES],
            must_yield: false,
            journal: None,
            transcript: None,
        }
    }

    fn start(&mut self, mut program: Program) -> Result<(), AgentExit> {
        program.terminal = Some(TerminalSize { rows: ROWS, columns: COLUMNS });
        program.environment.push(("TERM".into(), "xterm-256color".into()));
        self.unsent.clear();
        self.child = Some(self.site.spawn(program).map_err(|error| self.not_started(&error))?);
        Ok(())
    }

    fn not_started(&self, error: &process::Error) -> AgentExit {
        AgentExit::Failed(format!("{} could not be started: {error}", self.title))
    }

    fn queue_keys(&mut self, keys: &str) -> Result<(), AgentExit> {
        self.unsent.extend(keys.as_bytes());
        if self.unsent.len() > UNSENT_LIMIT_MIB << 20 {
            let cause = format!("More than {UNSENT_LIMIT_MIB} MiB was waiting for {} to read it.", self.title);
            return Err(AgentExit::Failed(cause));
        }
        Ok(())
    }

    /// Starts the follower of a file. The error is a sentence.
    fn follow(&mut self, file: RecordFile, program: Program) -> Result<(), String> {
        let (follower, title) = match file {
            RecordFile::Journal => (&mut self.journal, "The reader of its records"),
            RecordFile::Transcript => (&mut self.transcript, "The reader of its transcript"),
        };
        *follower = Some(JsonLines::spawn(title, &self.site, program)?);
        Ok(())
    }

    /// Ends the program and its followers. Returns how the program ended, if one was running.
    async fn end(&mut self) -> Option<ProgramExit> {
        // Closing its input and output is what ends the program.
        let mut handle = self.child.take().map(|child| child.handle);
        let program = OptionFuture::from(handle.as_mut().map(Handle::wait));
        let journal = OptionFuture::from(self.journal.take().map(JsonLines::close));
        let transcript = OptionFuture::from(self.transcript.take().map(JsonLines::close));
        let (exit, _, _) = tokio::join!(program, journal, transcript);
        exit
    }
}

impl AgentConnection for TerminalConnection {
    type Incoming = FromTerminal;
    type Outgoing = ToTerminal;

    // The program's own processes can be only a moment older than its first prompt.
    const PROCESS_AGE_SLACK: Duration = Duration::ZERO;

    fn process(&self) -> Option<&Handle> {
        self.child.as_ref().map(|child| &child.handle)
    }

    async fn prepare(&mut self, prompt: Prompt, _: &Link) -> PreparedPrompt {
        PreparedPrompt::with_paths(prompt)
    }

    async fn send(&mut self, command: ToTerminal) -> Result<Option<FromTerminal>, AgentExit> {
        match command {
            ToTerminal::EmptyFile(file) => {
                self.site.write(&file, Vec::new()).await.map_err(|error| self.not_started(&error))?;
            }
            ToTerminal::Start(program) => self.start(program)?,
            ToTerminal::Type(keys) => self.queue_keys(&keys)?,
            ToTerminal::Follow(file, program) => {
                if let Err(cause) = self.follow(file, program) {
                    return Ok(Some(FromTerminal::FollowerLost(file, cause)));
                }
            }
            ToTerminal::End => {
                let ended = |exit: ProgramExit| FromTerminal::Ended {
                    description: exit.to_string(),
                    is_confirmed: exit.confirmed,
                };
                return Ok(self.end().await.map(ended));
            }
        }
        Ok(None)
    }

    async fn receive(&mut self) -> Result<Received<FromTerminal>, AgentExit> {
        if std::mem::take(&mut self.must_yield) {
            tokio::task::yield_now().await;
        }
        let Some(child) = &mut self.child else { return std::future::pending().await };
        // This is not biased, so that a flood of output cannot hold back the keys or the records.
        let incoming = tokio::select! {
            read = child.output.read(&mut self.read_buffer) => match read {
                Ok(0) | Err(_) => FromTerminal::Closed,
                Ok(count) => {
                    self.must_yield = true;
                    FromTerminal::Output(self.read_buffer[..count].to_vec())
                }
            },
            never = write_keys(&mut child.input, &mut self.unsent) => match never {},
            record = next_record(RecordFile::Journal, &mut self.journal) => record,
            record = next_record(RecordFile::Transcript, &mut self.transcript) => record,
        };
        Ok(Received::Incoming(incoming))
    }

    async fn write_only(&mut self) -> Infallible {
        match &mut self.child {
            Some(child) => write_keys(&mut child.input, &mut self.unsent).await,
            None => std::future::pending().await,
        }
    }

    async fn close(mut self) {
        self.end().await;
    }
}

/// Writes `unsent` as fast as the program reads it, and then waits for ever. Cancel safe.
async fn write_keys(stdin: &mut ChildStdin, unsent: &mut VecDeque<u8>) -> Infallible {
    while !unsent.is_empty() {
        match stdin.write(unsent.as_slices().0).await {
            Ok(count) => drop(unsent.drain(..count)),
            Err(error) => {
                // The program is exiting, and its exit will say why.
                tracing::debug!(%error, "a terminal's input is closed");
                unsent.clear();
            }
        }
    }
    std::future::pending().await
}

/// Waits for the next record of a file, or for ever if that is not followed. Cancel safe.
async fn next_record(file: RecordFile, follower: &mut Option<JsonLines>) -> FromTerminal {
    let Some(lines) = follower else { return std::future::pending().await };
    loop {
        match lines.next().await {
            Ok(Line::Frame(record)) => return FromTerminal::Record(record),
            Ok(Line::Warning(_)) => tracing::warn!(?file, "skipped a terminal program's record that is not JSON"),
            Err(cause) => {
                *follower = None;
                return FromTerminal::FollowerLost(file, cause);
            }
        }
    }
}

//! Runs a short command of the bot's own, such as `turnwatch` at a site or a container engine, with no supervisor.

use std::os::fd::OwnedFd;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::process::internal::SiteOp;
use crate::process::message::split_last_message;
use crate::process::stderr::StderrTail;
use crate::process::transfer::{REPLY_BYTES, copy_at_most, copy_file};
use crate::process::{Error, FileSource, Sink};

/// The exit status with which `turnwatch` refuses a command line.
const USAGE_STATUS: i32 = 2;

/// What a command is given.
pub struct CommandInput {
    pub arguments: Vec<String>,
    /// What comes first on its stdin.
    pub message: Vec<u8>,
    /// The rest of its stdin. Without this, stdin stays open, so that the command can tell when the bot has let go.
    pub content: Option<FileSource>,
    pub timeout: Duration,
}

impl CommandInput {
    /// Only arguments, and a stdin that ends at once.
    pub fn new(arguments: impl IntoIterator<Item = impl Into<String>>, timeout: Duration) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self { arguments, message: Vec::new(), content: Some(FileSource::NONE), timeout }
    }
}

/// How a command ended.
pub struct CommandExit {
    pub(super) status: ExitStatus,
    pub(super) stderr: Vec<u8>,
}

impl CommandExit {
    /// Turns a failure into an error with the command's own explanation.
    pub fn check(&self) -> Result<(), Error> {
        if self.status.success() { Ok(()) } else { Err(self.explanation()) }
    }

    /// The message that the command wrote last on stderr, or else its own explanation.
    pub fn last_message<T: DeserializeOwned>(&self) -> Result<T, Error> {
        split_last_message(&self.stderr).1.ok_or_else(|| self.explanation())
    }

    /// Fails if the command line was refused, which is how an earlier version of `turnwatch` answers a new subcommand.
    pub fn refuse_older_version(self) -> Result<Self, Error> {
        if self.status.code() == Some(USAGE_STATUS) {
            return Err(Error::Other("the turnwatch where the agent runs is older than the bot".to_owned()));
        }
        Ok(self)
    }

    /// Whether `turnwatch attach` has found no host.
    pub(super) fn found_no_host(&self) -> bool {
        self.status.code() == Some(super::NO_HOST_STATUS.into())
    }

    /// Why the command failed: the end of its stderr, or else its status.
    pub(super) fn explanation(&self) -> Error {
        let mut tail = StderrTail::default();
        tail.push(&self.stderr);
        let text = tail.text();
        if text.is_empty() { Error::because("contact was lost", self.status) } else { Error::Other(text) }
    }
}

/// Runs a command to its end, and passes up to `limit` bytes of its output to `sink`.
pub(super) async fn run_command(
    mut command: Command,
    input: CommandInput,
    sink: Sink<'_>,
    limit: u64,
) -> Result<CommandExit, Error> {
    let name = command.as_std().get_program().display().to_string();
    let cannot_run = |error| Error::because(format_args!("cannot run {name}"), error);
    // Unlike a pipe, a socket can't be opened through `/proc` by another process of the command's user.
    let (stdin, theirs) = UnixStream::pair().map_err(cannot_run)?;
    let theirs = theirs.into_std().map_err(cannot_run)?;
    theirs.set_nonblocking(false).map_err(cannot_run)?;
    command.args(&input.arguments).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().map_err(cannot_run)?;
    // The command still holds the other end of stdin, which would keep a write from failing once the child has gone.
    drop(command);
    let stdout = child.stdout.take().expect("stdout is piped");
    let stderr = child.stderr.take().expect("stderr is piped");
    let exit = async { child.wait().await.map_err(|error| Error::because("cannot wait for it", error)) };
    CommandStreams { stdin, stdout, stderr, exit }.exchange(&name, input, sink, limit).await
}

/// Has `command`, which runs `turnwatch` somewhere, perform an operation there, and reads its JSON reply.
pub(super) async fn run_operation<T: DeserializeOwned>(
    command: Command,
    operation: SiteOp,
    timeout: Duration,
) -> Result<T, Error> {
    let json = serde_json::to_string(&operation).map_err(|error| Error::because("a path is not usable", error))?;
    let mut reply = Vec::new();
    let input = CommandInput::new([SiteOp::SUBCOMMAND, &json], timeout);
    run_command(command, input, &mut reply, REPLY_BYTES).await?.check()?;
    serde_json::from_slice(&reply).map_err(|error| Error::because("turnwatch's reply was not understood", error))
}

/// The streams of a command that has been started, and the wait for its end.
pub(super) struct CommandStreams<I, O, E, X> {
    pub stdin: I,
    pub stdout: O,
    pub stderr: E,
    pub exit: X,
}

impl<I, O, E, X> CommandStreams<I, O, E, X>
where
    I: AsyncWrite + Send + Unpin,
    O: AsyncRead + Unpin,
    E: AsyncRead + Unpin,
    X: Future<Output = Result<ExitStatus, Error>>,
{
    /// Sends the input, and passes up to `limit` bytes of output to `sink`. A time-out's error begins with `name`.
    pub async fn exchange(
        self,
        name: &str,
        input: CommandInput,
        sink: Sink<'_>,
        limit: u64,
    ) -> Result<CommandExit, Error> {
        let Self { mut stdin, stdout, stderr, exit } = self;
        let CommandInput { message, content, timeout, .. } = input;
        let mut stderr_bytes = Vec::new();
        let mut sent = Err(Error::Other("it ended before it had all of its input".to_owned()));
        let sending = async {
            sent = send_input(&mut stdin, &message, content).await;
            std::future::pending().await
        };
        let receiving = async {
            tokio::try_join!(
                copy_at_most(stdout, sink, limit),
                copy_at_most(stderr, &mut stderr_bytes, REPLY_BYTES),
                exit
            )
        };
        // A write to an exec that has ended never returns, so the command's end does not wait for its input.
        let all = async {
            tokio::select! {
                biased;
                never = sending => never,
                received = receiving => received,
            }
        };
        let too_late =
            |_| Error::Other(format!("{name} did not answer within {}", humantime::format_duration(timeout)));
        let (.., status) = crate::clock::awake_timeout(timeout, all).await.map_err(too_late)??;
        let exit = CommandExit { status, stderr: stderr_bytes };
        // A command that has failed stops reading, and its stderr says why.
        let has_failed = !status.success() || matches!(exit.last_message(), Ok(Err::<IgnoredAny, String>(_)));
        if has_failed { Ok(exit) } else { sent.map(|()| exit) }
    }
}

/// Writes the input, and ends it if there is content.
async fn send_input(stdin: Sink<'_>, message: &[u8], content: Option<FileSource>) -> Result<(), Error> {
    let unsent = |error| Error::because("cannot send its input", error);
    stdin.write_all(message).await.map_err(unsent)?;
    let copied = match content {
        None => return Ok(()),
        Some(FileSource::Bytes(bytes)) => stdin.write_all(&bytes).await.map_err(unsent),
        Some(FileSource::File(file)) => copy_file(file, stdin, u64::MAX).await,
    };
    // A command that needs no input may have ended already.
    stdin.shutdown().await.ok();
    copied
}

//! Runs a short command of the bot's own, such as `turnwatch` at a site or a container engine, with no supervisor.

use std::io::ErrorKind;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};

use super::Error;
use super::stderr::StderrTail;
use super::transfer::{FileSource, REPLY_BYTES, Sink, copy_at_most};

/// How a command ended.
pub(super) struct CommandExit {
    pub status: ExitStatus,
    stderr: String,
}

impl CommandExit {
    /// Turns a failure into an error with the command's own explanation.
    pub fn check(self) -> Result<(), Error> {
        if self.status.success() {
            Ok(())
        } else if self.stderr.is_empty() {
            Err(Error::because("contact was lost", self.status))
        } else {
            Err(Error::Other(self.stderr))
        }
    }
}

/// Runs a command to its end, and passes up to `limit` bytes of its output to `sink`.
pub(super) async fn run_command(
    mut command: Command,
    input: FileSource,
    sink: Sink<'_>,
    limit: u64,
    timeout: Duration,
) -> Result<CommandExit, Error> {
    let name = command.as_std().get_program().display().to_string();
    let (stdin, input) = match input {
        FileSource::Bytes(bytes) => (Stdio::piped(), bytes),
        FileSource::File(file) => (file.into(), Vec::new()),
    };
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| Error::because(format_args!("cannot run {name}"), error))?;
    let stdin = child.stdin.take();
    let stdout = child.stdout.take().expect("stdout is piped");
    let stderr = child.stderr.take().expect("stderr is piped");

    let mut explanation = Vec::new();
    let all = async {
        tokio::try_join!(
            send_input(stdin, &input),
            copy_at_most(stdout, sink, limit),
            copy_at_most(stderr, &mut explanation, REPLY_BYTES),
            async { child.wait().await.map_err(|error| Error::because("cannot wait for it", error)) },
        )
    };
    let too_late = |_| Error::Other(format!("{name} did not answer within {}", humantime::format_duration(timeout)));
    let (.., status) = crate::clock::awake_timeout(timeout, all).await.map_err(too_late)??;
    let mut tail = StderrTail::default();
    tail.push(&explanation);
    Ok(CommandExit { status, stderr: tail.text() })
}

/// Writes the input and closes the pipe, if stdin is one.
async fn send_input(stdin: Option<ChildStdin>, input: &[u8]) -> Result<(), Error> {
    let Some(mut stdin) = stdin else { return Ok(()) };
    match stdin.write_all(input).await {
        // The command has failed, and its stderr says why.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| Error::because("cannot send its input", error)),
    }
}

//! The ways to reach a site's far side.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::Error;
use super::container::Container;
use super::exit::Tail;
use super::internal::{Answer, NOTHING, SiteOp, TOO_LARGE};

const CHORE_TIME: Duration = Duration::from_mins(2);
/// Ending processes has a bound of its own, and someone is waiting to hear.
const KILL_TIME: Duration = Duration::from_secs(20);
/// For anything but a file's content.
pub(super) const REPLY_BYTES: u64 = 1 << 20;
/// How much of a file or of a program's output is in memory at once.
const PIECE_BYTES: usize = 128 << 10;

/// Takes a file or a program's output as it comes.
pub type Sink<'a> = &'a mut (dyn AsyncWrite + Send + Unpin);

/// What is to be written to a file at a site.
pub enum FileSource {
    Bytes(Vec<u8>),
    /// The rest of a file of the bot's, which is copied away from the async thread.
    File(File),
}

impl FileSource {
    pub(super) const NONE: Self = Self::Bytes(Vec::new());
}

impl From<Vec<u8>> for FileSource {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

pub(super) enum Launcher {
    Direct { binary: PathBuf },
    Sudo { binary: PathBuf, user: String },
    Container(Container),
}

impl Launcher {
    pub fn local(binary: &Path, user: Option<&str>) -> Self {
        match user {
            None => Self::Direct { binary: binary.to_owned() },
            Some(user) => Self::Sudo { binary: installed_path(binary), user: user.to_owned() },
        }
    }

    /// The command that runs `turnwatch` on the far side.
    pub fn turnwatch(&self) -> Command {
        match self {
            Self::Direct { binary } => {
                let mut command = Command::new(binary);
                command.arg0("turnwatch").env_clear();
                command
            }
            Self::Sudo { binary, user } => {
                let mut command = Command::new("sudo");
                command.args(["--non-interactive", "--set-home", "--user", user, "--"]).arg(binary);
                command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
                // A Ctrl-C in the bot's terminal is for the bot, which lets running turns finish.
                command.process_group(0).current_dir("/");
                command
            }
            Self::Container(container) => container.turnwatch(),
        }
    }

    /// Does a operation whose result is JSON.
    pub async fn ask<T: DeserializeOwned>(&self, operation: SiteOp) -> Result<T, Error> {
        let reply = self.perform(operation, FileSource::NONE).await?.unwrap_or_default();
        serde_json::from_slice(&reply).map_err(|error| Error::because("turnwatch's reply was not understood", error))
    }

    /// Does a operation, and gives its reply, or nothing for a file that does not exist.
    pub async fn perform(&self, operation: SiteOp, input: FileSource) -> Result<Option<Vec<u8>>, Error> {
        let mut reply = Vec::new();
        let exists = self.perform_into(operation, input, &mut reply).await?;
        Ok(exists.then_some(reply))
    }

    /// Does a operation, and passes its reply on as it comes. Says whether there was one.
    pub async fn perform_into(&self, operation: SiteOp, input: FileSource, sink: Sink<'_>) -> Result<bool, Error> {
        let limit = operation.reply_limit().unwrap_or(REPLY_BYTES);
        if matches!(self, Self::Direct { .. }) && !operation.ends_processes() {
            let perform = move || match input {
                FileSource::Bytes(bytes) => operation.perform(&mut bytes.as_slice()),
                FileSource::File(mut file) => operation.perform(&mut file),
            };
            match blocking(perform).await? {
                Some(Answer::Json(reply)) => copy_at_most(reply.as_slice(), sink, limit).await?,
                Some(Answer::Content(file)) => copy_file(file, sink, limit).await?,
                None => return Ok(false),
            }
            return Ok(true);
        }
        let json = serde_json::to_string(&operation).map_err(|error| Error::because("a path is not usable", error))?;
        let mut command = self.turnwatch();
        command.args(["chore", &json]);
        let time = if operation.ends_processes() { KILL_TIME } else { CHORE_TIME };
        let reply = Box::pin(exchange(command, input, sink, limit, time)).await?;
        match reply.status.code().map(u8::try_from) {
            Some(Ok(NOTHING)) => Ok(false),
            Some(Ok(TOO_LARGE)) => Err(Error::TooLarge(limit)),
            _ => reply.checked().map(|()| true),
        }
    }
}

/// `sudo` needs the name that its rules know, which a link in `/proc` is not.
fn installed_path(binary: &Path) -> PathBuf {
    let target = binary.starts_with("/proc").then(|| binary.read_link().ok()).flatten();
    let target = target.unwrap_or_else(|| binary.to_owned());
    target.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(target.clone(), PathBuf::from)
}

pub(super) struct Reply {
    status: std::process::ExitStatus,
    stderr: String,
}

impl Reply {
    /// A failure comes with the command's own words on why.
    pub fn checked(self) -> Result<(), Error> {
        match self.status.success() {
            true => Ok(()),
            false if self.stderr.is_empty() => Err(Error::because("contact was lost", self.status)),
            false => Err(Error::Other(self.stderr)),
        }
    }
}

/// Runs a short command of the bot's own to its end.
pub(super) async fn exchange(
    mut command: Command,
    input: FileSource,
    sink: Sink<'_>,
    limit: u64,
    time: Duration,
) -> Result<Reply, Error> {
    let name = command.as_std().get_program().display().to_string();
    let (stdin, input) = match input {
        FileSource::Bytes(bytes) => (Stdio::piped(), bytes),
        FileSource::File(file) => (file.into(), Vec::new()),
    };
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| Error::because(format_args!("cannot run {name}"), error))?;
    let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
        unreachable!("both are piped")
    };
    let stdin = child.stdin.take();
    let feed = async move {
        let Some(mut stdin) = stdin else { return Ok(()) };
        match stdin.write_all(&input).await {
            // It has failed, and its stderr says why.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(|error| Error::because("cannot send its input", error)),
        }
    };
    let status = async { child.wait().await.map_err(|error| Error::because("cannot wait for it", error)) };
    let mut words = Vec::new();
    let all = async {
        tokio::try_join!(feed, copy_at_most(stdout, sink, limit), copy_at_most(stderr, &mut words, REPLY_BYTES), status)
    };
    let late = |_| Error::Other(format!("{name} did not answer within {}", humantime::format_duration(time)));
    let ((), (), (), status) = crate::clock::awake_timeout(time, all).await.map_err(late)??;
    let mut tail = Tail::default();
    tail.push(&words);
    Ok(Reply { status, stderr: tail.text() })
}

/// Passes a stream on to its end. More than `limit` bytes is an error.
pub(super) async fn copy_at_most(stream: impl AsyncRead + Unpin, sink: Sink<'_>, limit: u64) -> Result<(), Error> {
    let capacity = if limit > REPLY_BYTES { PIECE_BYTES } else { 4096 };
    let mut stream = BufReader::with_capacity(capacity, stream.take(limit.saturating_add(1)));
    let copied = tokio::io::copy_buf(&mut stream, sink)
        .await
        .map_err(|error| Error::because("cannot read its output", error))?;
    if copied > limit { Err(Error::TooLarge(limit)) } else { Ok(()) }
}

async fn copy_file(mut file: File, sink: Sink<'_>, limit: u64) -> Result<(), Error> {
    let unreadable = |error| Error::because("cannot read the file", error);
    let mut copied = 0;
    loop {
        let piece;
        (file, piece) = blocking(move || {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece).map_err(unreadable)?;
            Ok((file, piece))
        })
        .await?;
        copied += piece.len() as u64;
        if copied > limit {
            return Err(Error::TooLarge(limit));
        }
        sink.write_all(&piece).await.map_err(unreadable)?;
        if piece.len() < PIECE_BYTES {
            return Ok(());
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::because("a file operation was cut short", error))?
}

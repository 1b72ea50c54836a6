//! The ways to reach a site's far side.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Error;
use super::container::Container;
use super::ending::Tail;
use super::errand::{Chore, NOTHING, TOO_LARGE};

const CHORE_TIME: Duration = Duration::from_mins(2);
/// Ending processes has a bound of its own, and someone is waiting to hear.
const KILL_TIME: Duration = Duration::from_secs(20);
/// For anything but a file's content.
pub(super) const REPLY_BYTES: u64 = 1 << 20;

pub(super) enum Route {
    Direct { binary: PathBuf },
    Sudo { binary: PathBuf, user: String },
    Container(Container),
}

impl Route {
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

    /// Does a chore whose result is JSON.
    pub async fn ask<T: DeserializeOwned>(&self, chore: Chore) -> Result<T, Error> {
        let reply = self.perform(chore, Vec::new()).await?.unwrap_or_default();
        serde_json::from_slice(&reply).map_err(|error| Error::because("turnwatch's reply was not understood", error))
    }

    pub async fn perform(&self, chore: Chore, input: Vec<u8>) -> Result<Option<Vec<u8>>, Error> {
        if matches!(self, Self::Direct { .. }) && !chore.ends_processes() {
            let done = tokio::task::spawn_blocking(move || chore.perform(&mut input.as_slice())).await;
            return done.map_err(|error| Error::because("a file operation was cut short", error))?;
        }
        let json = serde_json::to_string(&chore).map_err(|error| Error::because("a path is not usable", error))?;
        let mut command = self.turnwatch();
        command.args(["chore", &json]);
        let time = if chore.ends_processes() { KILL_TIME } else { CHORE_TIME };
        let limit = chore.reply_limit().unwrap_or(REPLY_BYTES);
        let reply = Box::pin(exchange(command, &input, limit, time)).await?;
        match reply.status.code().map(u8::try_from) {
            Some(Ok(NOTHING)) => Ok(None),
            Some(Ok(TOO_LARGE)) => Err(Error::TooLarge(limit)),
            _ => reply.checked().map(Some),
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
    stdout: Vec<u8>,
    stderr: String,
}

impl Reply {
    /// Its output, or its own words on why it failed.
    pub fn checked(self) -> Result<Vec<u8>, Error> {
        match self.status.success() {
            true => Ok(self.stdout),
            false if self.stderr.is_empty() => Err(Error::because("contact was lost", self.status)),
            false => Err(Error::Other(self.stderr)),
        }
    }
}

/// Runs a short command of the bot's own to its end.
pub(super) async fn exchange(mut command: Command, input: &[u8], limit: u64, time: Duration) -> Result<Reply, Error> {
    let name = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| Error::because(format_args!("cannot run {name}"), error))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };
    let feed = async move {
        match stdin.write_all(input).await {
            // It has failed, and its stderr says why.
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(|error| Error::because("cannot send its input", error)),
        }
    };
    let status = async { child.wait().await.map_err(|error| Error::because("cannot wait for it", error)) };
    let all = async { tokio::try_join!(feed, read_all(stdout, limit), read_all(stderr, REPLY_BYTES), status) };
    let late = |_| Error::Other(format!("{name} did not answer within {}", humantime::format_duration(time)));
    let ((), stdout, stderr, status) = crate::clock::awake_timeout(time, all).await.map_err(late)??;
    let mut tail = Tail::default();
    tail.push(&stderr);
    Ok(Reply { status, stdout, stderr: tail.text() })
}

pub(super) async fn read_all(stream: impl AsyncRead + Unpin, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = stream.take(limit.saturating_add(1)).read_to_end(&mut bytes).await;
    read.map_err(|error| Error::because("cannot read its output", error))?;
    if bytes.len() as u64 > limit { Err(Error::TooLarge(limit)) } else { Ok(bytes) }
}

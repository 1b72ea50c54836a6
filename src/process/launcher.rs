//! The ways to start `turnwatch` at a site.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::process::Command;

use super::Error;
use super::command::run_command;
use super::container::ThreadContainer;
use super::internal::{NO_FILE_STATUS, OpReply, SiteOp, TOO_LARGE_STATUS};
use super::transfer::{FileSource, REPLY_BYTES, Sink, blocking, copy_at_most, copy_file};

const OPERATION_TIMEOUT: Duration = Duration::from_mins(2);
/// The timeout for an operation that ends processes. It is short because someone is waiting to hear.
const KILL_TIMEOUT: Duration = Duration::from_secs(20);

/// Starts `turnwatch` at a site.
pub(super) enum Launcher {
    /// As the bot's own user.
    Direct { binary: PathBuf },
    /// As another user of the bot's machine.
    Sudo { binary: PathBuf, user: String },
    /// In the thread's container.
    Container(ThreadContainer),
}

impl Launcher {
    /// The launcher for the bot's own machine, through `sudo` if a user is named.
    pub fn local(binary: &Path, user: Option<&str>) -> Self {
        match user {
            None => Self::Direct { binary: binary.to_owned() },
            Some(user) => Self::Sudo { binary: installed_path(binary), user: user.to_owned() },
        }
    }

    /// The command that runs `turnwatch` at the site.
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

    /// Performs an operation whose reply is JSON.
    pub async fn call<T: DeserializeOwned>(&self, operation: SiteOp) -> Result<T, Error> {
        let reply = self.perform(operation, FileSource::NONE).await?.unwrap_or_default();
        serde_json::from_slice(&reply).map_err(|error| Error::because("turnwatch's reply was not understood", error))
    }

    /// Performs an operation, and gives its reply, or `None` for a file that does not exist.
    pub async fn perform(&self, operation: SiteOp, input: FileSource) -> Result<Option<Vec<u8>>, Error> {
        let mut reply = Vec::new();
        let exists = self.perform_into(operation, input, &mut reply).await?;
        Ok(exists.then_some(reply))
    }

    /// Performs an operation, and passes its reply on as it comes. Gives false for a file that does not exist.
    pub async fn perform_into(&self, operation: SiteOp, input: FileSource, sink: Sink<'_>) -> Result<bool, Error> {
        let limit = operation.reply_limit().unwrap_or(REPLY_BYTES);
        if matches!(self, Self::Direct { .. }) && !operation.ends_processes() {
            return perform_in_this_process(operation, input, sink, limit).await;
        }
        let json = serde_json::to_string(&operation).map_err(|error| Error::because("a path is not usable", error))?;
        let mut command = self.turnwatch();
        command.args([SiteOp::SUBCOMMAND, &json]);
        let timeout = if operation.ends_processes() { KILL_TIMEOUT } else { OPERATION_TIMEOUT };
        let exit = Box::pin(run_command(command, input, sink, limit, timeout)).await?;
        match exit.status.code().map(u8::try_from) {
            Some(Ok(NO_FILE_STATUS)) => Ok(false),
            Some(Ok(TOO_LARGE_STATUS)) => Err(Error::TooLarge(limit)),
            _ => exit.check().map(|()| true),
        }
    }
}

/// Does what [`Launcher::perform_into`] does, without the cost of starting a process.
async fn perform_in_this_process(
    operation: SiteOp,
    input: FileSource,
    sink: Sink<'_>,
    limit: u64,
) -> Result<bool, Error> {
    let perform = move || match input {
        FileSource::Bytes(bytes) => operation.perform(&mut bytes.as_slice()),
        FileSource::File(mut file) => operation.perform(&mut file),
    };
    match blocking(perform).await? {
        OpReply::Json(reply) => copy_at_most(reply.as_slice(), sink, limit).await?,
        OpReply::File(file) => copy_file(file, sink, limit).await?,
        OpReply::NoFile => return Ok(false),
    }
    Ok(true)
}

/// The binary's path as `sudo`'s rules know it, which a link in `/proc` is not.
fn installed_path(binary: &Path) -> PathBuf {
    let mut path = binary.to_owned();
    if binary.starts_with("/proc")
        && let Ok(target) = binary.read_link()
    {
        path = target;
    }
    // Linux adds this to the link once an upgrade has replaced the file.
    match path.to_str().and_then(|path| path.strip_suffix(" (deleted)")) {
        Some(replaced) => PathBuf::from(replaced),
        None => path,
    }
}

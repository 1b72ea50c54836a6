//! The socket through which `turnwatch stop` reaches the running bot. Each connection has one line of JSON each way.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};
use tokio_util::codec::{Framed, LinesCodec};
use tracing::warn;

use super::monitor::{Monitor, MonitorSlot};
use crate::conversation::{Actor, Input, Stop, StopSource, StopTarget, ThreadId};
use crate::runtime::threads::Reception;

/// The socket's name in `storage.dir`.
const FILE: &str = "control.sock";
const MAX_LINE_BYTES: usize = 4096;
/// How long a request and its reply may take.
const TIMEOUT: Duration = Duration::from_secs(30);

/// What an operator asks of the running bot.
#[serde_as]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperatorRequest {
    /// Stop the thread that this link or id leads to.
    Stop(#[serde_as(as = "DisplayFromStr")] ThreadId),
    StopAll,
}

/// What has come of a [`OperatorRequest`].
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperatorReply {
    /// The Stop is saved in `stopped` threads that had work. In `unsaved` threads nothing has happened.
    Stops {
        stopped: usize,
        unsaved: usize,
    },
    UnknownThread,
    /// The bot has not signed in to Slack yet.
    Starting,
}

/// The bot's end. Dropping it removes the socket.
pub(in crate::runtime) struct ControlSocket {
    listener: UnixListener,
    path: PathBuf,
}

impl ControlSocket {
    /// Listens in the folder, whose lock the caller holds.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        let path = dir.join(FILE);
        if path.symlink_metadata().is_ok() {
            fs::remove_file(&path)?;
        }
        let listener = UnixListener::bind(short_path(&File::open(dir)?))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path })
    }

    pub async fn serve(self, monitor: MonitorSlot) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => _ = tokio::spawn(timeout(TIMEOUT, answer(stream, monitor.clone()))),
                Err(error) => {
                    warn!("an operator's command did not get through: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// The socket's path by way of its open folder, since a socket's address has only about 100 bytes.
fn short_path(dir: &File) -> PathBuf {
    format!("/proc/self/fd/{}/{FILE}", dir.as_raw_fd()).into()
}

async fn answer(stream: UnixStream, monitor: MonitorSlot) -> anyhow::Result<()> {
    // The file's mode is set only after it has begun to take connections.
    let user = stream.peer_cred()?.uid();
    anyhow::ensure!(user == 0 || user == rustix::process::geteuid().as_raw(), "another user has connected");
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let Some(line) = lines.next().await else { return Ok(()) };
    let reply = match monitor.get() {
        Some(monitor) => stop(serde_json::from_str(&line?)?, monitor).await?,
        None => OperatorReply::Starting,
    };
    Ok(lines.send(serde_json::to_string(&reply)?).await?)
}

async fn stop(request: OperatorRequest, Monitor { store, threads, .. }: &Monitor) -> anyhow::Result<OperatorReply> {
    let targets = match request {
        OperatorRequest::StopAll => threads.running(|_| true).await.into_iter().map(|(thread, _)| thread).collect(),
        OperatorRequest::Stop(link) => {
            let thread = store.read().linked_thread(&link)?;
            if !threads.is_known(&thread)? {
                return Ok(OperatorReply::UnknownThread);
            }
            vec![thread]
        }
    };
    let key = format!("command_line:{}", uuid::Uuid::new_v4()).into();
    let stop = Stop { key, by: Actor::Operator, source: StopSource::CommandLine, target: StopTarget::Newest };
    let receptions = join_all(targets.iter().map(|thread| threads.submit(thread, Input::Stop(stop.clone())))).await;
    Ok(OperatorReply::Stops {
        stopped: receptions.iter().filter(|it| matches!(it, Reception::Saved(None))).count(),
        unsaved: receptions.iter().filter(|it| matches!(it, Reception::Unsaved { .. })).count(),
    })
}

/// Asks the bot whose `storage.dir` this is.
pub async fn ask(dir: &Path, request: &OperatorRequest) -> anyhow::Result<OperatorReply> {
    let asking = async {
        let folder = File::open(dir)?;
        let stream = UnixStream::connect(short_path(&folder)).await?;
        let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        lines.send(serde_json::to_string(request)?).await?;
        let reply = lines.next().await.ok_or_else(|| anyhow::anyhow!("it has closed the connection"))?;
        Ok(serde_json::from_str(&reply?)?)
    };
    timeout(TIMEOUT, asking).await?
}

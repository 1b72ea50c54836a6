//! Runs `turnwatch` in a pod.
//!
//! An exec's streams can stay open after its pod has gone, so each one ends when the watch says that the pod has.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::task::AbortOnDropHandle;

use super::api::{ClusterApi, ClusterError};
use super::status::PodState;
use super::watch::PodSubscription;
use crate::config::AGENT_CONTAINER;
use crate::process::backend::command::{CommandExit, CommandInput, CommandStreams};
use crate::process::backend::connection::READ_BUFFER_BYTES;
use crate::process::backend::{ATTACH, Connection, NO_HOST_STATUS};
use crate::process::{Error, Sink};

/// How much can wait in each direction of a command.
const COMMAND_BUFFER_BYTES: usize = 128 << 10;
/// How much of a host's output can wait to be read. Beyond that the exec stops sending too, even a Stop. A host keeps
/// far less than this unacknowledged, its signs of life are few and small, and the buffer only grows as it fills.
const LINK_BUFFER_BYTES: usize = 64 << 20;

/// A command that has been started in a pod, and that has been sent nothing yet.
pub(super) struct Exec {
    pod: PodSubscription,
    process: AttachedProcess,
}

impl Exec {
    pub async fn open(api: &ClusterApi, pod: PodSubscription, arguments: &[String]) -> Result<Self, ClusterError> {
        let streams = AttachParams::default().stderr(true).max_stdout_buf_size(COMMAND_BUFFER_BYTES);
        let process = start(api, &pod.name, arguments, streams).await?;
        Ok(Self { pod, process })
    }

    /// Runs the command to its end, and passes up to `limit` bytes of its output to `sink`.
    pub async fn run(mut self, input: CommandInput, sink: Sink<'_>, limit: u64) -> Result<CommandExit, Error> {
        let status = self.process.take_status().expect("the status has not been taken");
        let streams = CommandStreams {
            stdin: self.process.stdin().expect("stdin was asked for"),
            stdout: self.process.stdout().expect("stdout was asked for"),
            stderr: self.process.stderr().expect("stderr was asked for"),
            exit: async { Ok(exit_status(status.await)?) },
        };
        tokio::select! {
            biased;
            exit = streams.exchange("its pod", input, sink, limit) => exit,
            state = self.pod.stops_running() => Err(Error::Other(match state {
                PodState::Ended(Some(cause)) => format!("its pod has ended: {cause}"),
                _ => "its pod has ended".to_owned(),
            })),
        }
    }
}

/// Runs `turnwatch attach`, and waits for the host to speak. Gives nothing if the pod has no such host.
pub(super) async fn attach(
    api: &ClusterApi,
    mut pod: PodSubscription,
    socket: &str,
) -> Result<Option<Connection>, ClusterError> {
    let streams = AttachParams::default().stderr(false).max_stdout_buf_size(LINK_BUFFER_BYTES);
    let mut process = start(api, &pod.name, &[ATTACH.to_owned(), socket.to_owned()], streams).await?;
    let status = process.take_status().expect("the status has not been taken");
    let writer = Box::new(process.stdin().expect("stdin was asked for"));
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, process.stdout().expect("stdout was asked for"));
    let carrier = AbortOnDropHandle::new(tokio::spawn(async move {
        pod.stops_running().await;
        drop(process);
    }));
    if reader.fill_buf().await.is_ok_and(|greeting| !greeting.is_empty()) {
        return Ok(Some(Connection { reader: Box::new(reader), writer, carrier: Some(Box::new(carrier)) }));
    }
    match exit_status(status.await)? {
        exit if exit.code() == Some(NO_HOST_STATUS.into()) => Ok(None),
        exit => Err(ClusterError::Temporary(format!("the link's process in the pod ended with {exit}"))),
    }
}

/// Starts `turnwatch` in the agent's container, with stdin and stdout added to `streams`.
///
/// The arguments go in the exec's URL, which the cluster logs, so they must hold no secret.
async fn start(
    api: &ClusterApi,
    pod: &str,
    arguments: &[String],
    streams: AttachParams,
) -> Result<AttachedProcess, ClusterError> {
    let streams = streams.container(AGENT_CONTAINER).stdin(true).stdout(true).max_stdin_buf_size(COMMAND_BUFFER_BYTES);
    api.exec(pod, [&["turnwatch".to_owned()], arguments].concat(), &streams).await
}

/// How an exec's process has ended. A lost connection looks like any other end, except that it brings no status.
fn exit_status(status: Option<Status>) -> Result<ExitStatus, ClusterError> {
    let status = status.ok_or_else(|| ClusterError::Temporary("the connection to its pod was lost".to_owned()))?;
    if status.status.as_deref() == Some("Success") {
        return Ok(ExitStatus::default());
    }
    let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode")).and_then(|cause| cause.message);
    match code.and_then(|code| code.parse::<u8>().ok()) {
        Some(code) => Ok(ExitStatus::from_raw(i32::from(code) << 8)),
        None => Err(ClusterError::Temporary(status.message.unwrap_or_else(|| "the exec has failed".to_owned()))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_status_proves_that_a_process_has_ended() {
        let code = |status: Value| exit_status(serde_json::from_value(status).unwrap()).map(|exit| exit.code());
        assert_eq!(code(json!({ "status": "Success" })), Ok(Some(0)));
        let causes = json!([{ "reason": "ExitCode", "message": "46" }]);
        assert_eq!(code(json!({ "status": "Failure", "details": { "causes": causes } })), Ok(Some(46)));
        let missing = code(json!({ "status": "Failure", "reason": "InternalError", "message": "not found in $PATH" }));
        assert_eq!(missing, Err(ClusterError::Temporary("not found in $PATH".into())));
        assert!(code(Value::Null).is_err());
    }
}

//! A host as the main process of a pod.
//!
//! The cluster starts it before the bot has said what to run, since a launch holds secrets and a pod's spec is no place
//! for those. So it waits for its launch on a socket. When it exits, all else in the pod ends with it.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::spec::{HostSpec, HostTask, LaunchSpec, ThreadSpec};
use crate::process::{LAUNCH_SOCKET, socket_address};

/// How long a pod stays that is given no launch. Meanwhile it serves for work on the thread's folder.
const LAUNCH_TIMEOUT: Duration = Duration::from_mins(30);
/// The limit on a launch's size. Nearly all of one is the agent's environment, which has to fit in 64 KiB.
const MAX_LAUNCH_BYTES: u64 = 1 << 20;
/// The status of a process that SIGTERM has ended.
const TERMINATED_STATUS: u8 = 143;
/// Where cgroup v2 and cgroup v1 count the processes that were killed for memory.
const OOM_COUNTERS: [&str; 2] = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

/// What the bot has asked for, with the socket on which it will attach.
struct AcceptedLaunch {
    thread: ThreadSpec,
    spec: LaunchSpec,
    listener: UnixListener,
}

/// Waits for a launch, and runs its agent until that is done or the pod is told to end.
pub async fn run() -> io::Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate())?;
    // This stays bound to the end, so that nothing else in the pod can ever be handed a launch.
    let launches = UnixListener::bind(socket_address(LAUNCH_SOCKET))?;
    let AcceptedLaunch { thread, spec, listener } = tokio::select! {
        launch = accept_launch(&launches) => launch?,
        () = tokio::time::sleep(LAUNCH_TIMEOUT) => return Ok(ExitCode::SUCCESS),
        _ = terminate.recv() => return Ok(TERMINATED_STATUS.into()),
    };
    let site = thread.site()?;
    // The link closes before the agent is ended, so that the thread hears the cluster's reason and not the agent's.
    let status = tokio::select! {
        () = super::command::serve_agent(&thread, &site, spec, listener, explain_memory_kills) => ExitCode::SUCCESS,
        _ = terminate.recv() => TERMINATED_STATUS.into(),
    };
    // This lets the agent save its session. The pod's end takes care of whatever stays.
    _ = site.close().await;
    Ok(status)
}

/// Takes the first launch that can be read, and answers each connection.
async fn accept_launch(launches: &UnixListener) -> io::Result<AcceptedLaunch> {
    loop {
        let (mut stream, _) = launches.accept().await?;
        let launch = read_launch(&mut stream).await;
        let reply: Result<(), String> = launch.as_ref().map(drop).map_err(io::Error::to_string);
        // A bot that has missed the reply deletes the pod.
        _ = stream.write_all(&serde_json::to_vec(&reply)?).await;
        if let Ok(launch) = launch {
            return Ok(launch);
        }
    }
}

async fn read_launch(stream: &mut UnixStream) -> io::Result<AcceptedLaunch> {
    let length = stream.read_u64().await?;
    let mut json = Vec::new();
    stream.take(length.min(MAX_LAUNCH_BYTES)).read_to_end(&mut json).await?;
    let HostSpec { thread, task } = serde_json::from_slice(&json).map_err(super::command::other_version)?;
    let HostTask::Start(spec) = task else { return Err(io::Error::other("a pod's host takes only a launch")) };
    let listener = UnixListener::bind(socket_address(&spec.address.socket))?;
    Ok(AcceptedLaunch { thread, spec, listener })
}

/// Says so if the kernel has killed a process of the pod for memory. On cgroup v1 the pod lives on, and shows nothing.
fn explain_memory_kills() -> Option<String> {
    let counters = OOM_COUNTERS.iter().find_map(|path| std::fs::read_to_string(path).ok())?;
    let kills: u64 = counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())?;
    (kills > 0).then(|| format!("OOMKilled: the pod went over its memory limit, and lost {kills} of its processes."))
}

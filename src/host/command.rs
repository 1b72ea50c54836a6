//! `turnwatch host` and `turnwatch attach`, which the bot runs where a thread's agent runs.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::listener::attachments;
use super::request;
use super::serve::{AgentJob, serve};
use super::spec::{HostSpec, HostTask, LaunchSpec, ThreadSpec};
use crate::config::Folder;
use crate::harness::{self, Launch};
use crate::process::{self, ATTACH, HOST, NO_HOST_STATUS, POD_HOST, Site, socket_address};

/// The hidden subcommands for hosts.
#[derive(clap::Subcommand)]
pub enum HostCommand {
    /// Run a thread's agent, or work on its folder, as stdin says.
    #[command(hide = true, name = HOST)]
    Host {
        /// Says whose process this is, to a sweep.
        marker: String,
    },
    /// Be a pod's main process, and run the agent that the bot asks for.
    #[command(hide = true, name = POD_HOST)]
    PodHost,
    /// Pipe stdin and stdout to a host's socket.
    #[command(hide = true, name = ATTACH)]
    Attach { socket: String },
}

impl HostCommand {
    pub fn run(self) -> ExitCode {
        process::name_self();
        self.run_protected().unwrap_or_else(|error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        })
    }

    fn run_protected(self) -> io::Result<ExitCode> {
        // The agent runs as the same user, and must not read a host's key or reach into its streams.
        process::protect_self()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = match self {
            Self::Host { marker } => runtime.block_on(host(&marker)).map(|()| ExitCode::SUCCESS),
            Self::PodHost => runtime.block_on(super::pod::run()),
            Self::Attach { socket } => runtime.block_on(attach(&socket)),
        };
        // A read of stdin can't be cancelled.
        runtime.shutdown_background();
        outcome
    }
}

async fn host(marker: &str) -> io::Result<()> {
    let HostSpec { thread, task } = process::read_first_message().map_err(other_version)?;
    match task {
        HostTask::Start(launch) => start(marker, thread, launch),
        HostTask::Serve(launch) => run_agent(thread, launch).await,
        HostTask::Request(request) if request.has_content() => request::serve(&thread, request).await,
        HostTask::Request(request) => tokio::select! {
            served = request::serve(&thread, request) => served,
            // The bot has let go of the request.
            _ = async { tokio::io::stdin().read_u8().await } => Ok(()),
        },
    }
}

/// Explains a message from the bot that can't be read.
pub(super) fn other_version(error: impl Display) -> io::Error {
    io::Error::other(format!("the turnwatch where the agent runs is not of the bot's version: {error}"))
}

/// Starts the host that runs the agent. It is no child of `sudo`, of an exec or of the bot, and holds no stream of theirs.
fn start(marker: &str, thread: ThreadSpec, launch: LaunchSpec) -> io::Result<()> {
    // The socket listens before this process exits, so the bot need not wait for the new one.
    let listener = UnixListener::bind(socket_address(&launch.address.socket))?.into_std()?;
    let (mut stdin, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut command = Command::new(process::own_binary()?);
    command.arg0("turnwatch").args([HOST, marker]).current_dir("/");
    command.stdin(OwnedFd::from(theirs)).stdout(OwnedFd::from(listener)).stderr(Stdio::null()).spawn()?;
    drop(command);
    stdin.write_all(&process::first_message(&HostSpec { thread, task: HostTask::Serve(launch) })?)
}

async fn run_agent(thread: ThreadSpec, launch: LaunchSpec) -> io::Result<()> {
    // Signals from the bot's terminal are for the bot.
    rustix::process::setsid()?;
    let listener = UnixListener::from_std(io::stdout().as_fd().try_clone_to_owned()?.into())?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    let site = thread.site()?;
    let socket = socket_address(&launch.address.socket);
    serve_agent(&thread, &site, launch, listener, || None).await;
    if cfg!(not(target_os = "linux")) {
        std::fs::remove_file(socket)?;
    }
    // The supervisor ends what the agent started. This catches whatever has escaped it, also if no bot is there to look.
    site.close().await.map_err(io::Error::other)
}

/// Runs the launch's agent for whichever bot attaches. See [`AgentJob`] for `explain_failure`.
pub(super) async fn serve_agent(
    thread: &ThreadSpec,
    site: &Site,
    launch: LaunchSpec,
    listener: UnixListener,
    explain_failure: fn() -> Option<String>,
) {
    let LaunchSpec { address, lease, setup_limit, is_verbose, session, prompts_in_doubt, model, settings, thread_link } =
        launch;
    let log = super::log::start(is_verbose);
    let own_clone = matches!(thread.folder, Folder::Clone(_));
    let job = AgentJob {
        harness: harness::for_agent(&thread.agent.config()),
        workspace: thread.workspace(site),
        launch: Launch { site: site.clone(), session, prompts_in_doubt, model, settings, own_clone },
        thread_link,
        setup_limit,
        explain_failure,
    };
    serve(job, lease, Box::pin(attachments(listener, &address)), log).await;
}

/// Carries bytes between the standard streams and the socket, until either side hangs up.
async fn attach(socket: &str) -> io::Result<ExitCode> {
    let (mut from_host, mut to_host) = match UnixStream::connect(socket_address(socket)).await {
        Ok(stream) => stream.into_split(),
        Err(error) if matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => {
            return Ok(NO_HOST_STATUS.into());
        }
        Err(error) => return Err(error),
    };
    let mut stdin = tokio::io::stdin();
    let mut stdout = tokio::io::stdout();
    let to_host = async {
        // The host closes its side in turn, after which what it has sent is still passed on.
        _ = tokio::io::copy(&mut stdin, &mut to_host).await;
        _ = to_host.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        copied = tokio::io::copy(&mut from_host, &mut stdout) => copied.map(|_| ExitCode::SUCCESS),
        never = to_host => never,
    }
}

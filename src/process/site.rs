//! The place where one thread's programs run.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use tokio::process::ChildStdin;

use super::container::{self, ThreadContainer};
use super::internal::{Marker, SUPERVISE, SiteOp, SpawnSpec};
use super::launcher::Launcher;
use super::own_process::{MACHINE_VARIABLES, USER_VARIABLES};
use super::transfer::{FileSource, Sink, copy_at_most};
use super::{Child, Error, Handle, ProgramExit, TerminalSize};
use crate::config::RunsIn;

/// The name of a thread's own working folder, inside its root.
const OWN_FOLDER: &str = "work";
/// Follows a site's name in the marker of the programs that run beside its agent.
pub(super) const SIDE_SUFFIX: &str = "+side";

/// How to make a [`Site`].
pub struct SiteSpec {
    /// Names this bot among others on the machine, the same after a restart.
    pub bot: String,
    /// Stands for `bot` in the name of the site's container and volume, if those were named by another id.
    pub volume_bot: Option<String>,
    /// Names the thread, the same after a restart. Safe as a file name.
    pub name: String,
    /// The `turnwatch` binary, which supervises every program.
    pub binary: PathBuf,
    pub runs_in: RunsIn,
    /// Where the threads' own folders go, for a local site.
    pub workspaces: PathBuf,
    /// The working folder, if it is not the thread's own.
    pub shared_folder: Option<PathBuf>,
    /// The whole environment of every program. Under another user or in a container, variables such as `HOME` that
    /// only repeat the bot's own give way to that place's.
    pub environment: BTreeMap<String, String>,
}

/// The place where one thread's programs run. It may share no file system with the bot.
#[derive(Clone)]
pub struct Site(Arc<SiteInner>);

/// What the clones of a [`Site`] share.
#[derive(Clone)]
struct SiteInner {
    launcher: Arc<Launcher>,
    /// Marks the programs that this site starts.
    marker: Marker,
    /// The marker for programs that a sweep of `marker` must leave alone.
    side_marker: Marker,
    /// The folder that holds everything that is this thread's alone.
    root: PathBuf,
    /// The working folder.
    folder: PathBuf,
    state_folder: PathBuf,
    environment: BTreeMap<String, String>,
    /// What `sudo` or the image adds to the environment. It is known once the site has been opened.
    native_environment: OnceLock<BTreeMap<String, String>>,
}

/// A program to run at a site.
pub struct Program {
    /// The program's name and its arguments.
    pub command: Vec<String>,
    /// Variables to add to the site's environment.
    pub environment: Vec<(String, String)>,
    /// The pseudo-terminal to run the program in. Without one, it gets pipes.
    pub terminal: Option<TerminalSize>,
}

impl Program {
    /// A program with pipes, and the site's environment as it is.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), environment: Vec::new(), terminal: None }
    }
}

/// What a program wrote, and how it ended.
pub struct ProgramOutput {
    pub stdout: Vec<u8>,
    pub ending: ProgramExit,
}

impl Site {
    pub fn new(spec: SiteSpec) -> Self {
        let SiteSpec { bot, volume_bot, name, binary, runs_in, workspaces, shared_folder, mut environment } = spec;
        let (launcher, root) = match runs_in {
            RunsIn::Local { user } => (Launcher::local(&binary, user.as_deref()), workspaces.join(&name)),
            RunsIn::Container(settings) => {
                let container_name = container::name(volume_bot.as_ref().unwrap_or(&bot), &name);
                let container = ThreadContainer::new(settings, &bot, container_name, shared_folder.as_deref());
                (Launcher::Container(container), PathBuf::from(container::VOLUME))
            }
        };
        // Where these only repeat the bot's own values, the site has better ones.
        let misleading = match launcher {
            Launcher::Direct { .. } => Vec::new(),
            Launcher::Sudo { .. } => USER_VARIABLES.to_vec(),
            Launcher::Container(_) => [USER_VARIABLES, MACHINE_VARIABLES].concat(),
        };
        environment
            .retain(|name, value| !misleading.contains(&name.as_str()) || std::env::var(name).as_ref() != Ok(value));
        if let Launcher::Container(_) = launcher {
            // An agent keeps its sessions in its home, which must outlive the container.
            environment.entry("HOME".to_owned()).or_insert_with(|| format!("{}/home", container::VOLUME));
        }
        Self(Arc::new(SiteInner {
            launcher: Arc::new(launcher),
            marker: Marker::of_bot(&bot).join(&name),
            side_marker: Marker::of_bot(&bot).join(&format!("{name}{SIDE_SUFFIX}")),
            folder: shared_folder.unwrap_or_else(|| root.join(OWN_FOLDER)),
            state_folder: root.join("state"),
            root,
            environment,
            native_environment: OnceLock::new(),
        }))
    }

    /// The same site, for the bot's own short programs. Closing this site does not end them, except in a container.
    pub fn beside_the_agent(&self) -> Self {
        Self(Arc::new(SiteInner { marker: self.0.side_marker.clone(), ..SiteInner::clone(&self.0) }))
    }

    /// Makes the folders, and starts the container if there is one. This is cheap when the site is open already.
    pub async fn open(&self) -> Result<(), Error> {
        let SiteInner { launcher, root, folder, state_folder, native_environment, .. } = &*self.0;
        let mut make = vec![state_folder.clone()];
        if folder.starts_with(root) {
            make.push(folder.clone());
        }
        if let Some(home) = self.variable("HOME").map(PathBuf::from)
            && home.starts_with(root)
        {
            make.push(home);
        }
        let operation = SiteOp::Open { make, folder: folder.clone() };
        if let Launcher::Container(container) = &**launcher {
            Box::pin(container.start()).await?;
        }
        launcher.call::<()>(operation).await?;
        if native_environment.get().is_none() && !matches!(**launcher, Launcher::Direct { .. }) {
            let found = launcher.call(SiteOp::Environment).await?;
            native_environment.get_or_init(|| found);
        }
        Ok(())
    }

    /// The working folder of every program, as programs see it.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The working folder that the thread has when it shares none.
    pub fn own_folder(&self) -> PathBuf {
        self.0.root.join(OWN_FOLDER)
    }

    /// A folder for this thread alone, outside the working folder, that lasts across restarts.
    pub fn state_folder(&self) -> &Path {
        &self.0.state_folder
    }

    /// A folder that other threads' sites reach too. A container has none.
    pub fn common_folder(&self) -> Option<PathBuf> {
        let name = match &*self.0.launcher {
            Launcher::Direct { .. } => "common".to_owned(),
            Launcher::Sudo { user, .. } => format!("common-{user}"),
            Launcher::Container(_) => return None,
        };
        Some(self.0.root.with_file_name(name))
    }

    /// The value of a variable, as programs see it.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.environment.get(name).or_else(|| self.0.native_environment.get()?.get(name)).map(String::as_str)
    }

    /// Starts a program, whose input and output the caller then holds.
    pub fn spawn(&self, program: Program) -> Result<Child, Error> {
        self.start(program, true)
    }

    /// Runs a program to its end, with no input. More than `limit` bytes of output is an error.
    pub async fn run(&self, program: Program, limit: u64) -> Result<ProgramOutput, Error> {
        let mut stdout = Vec::new();
        let ending = self.run_into(program, &mut stdout, limit).await?;
        Ok(ProgramOutput { stdout, ending })
    }

    /// Like [`Site::run`], but passes the output on as it comes.
    pub async fn run_into(&self, program: Program, sink: Sink<'_>, limit: u64) -> Result<ProgramExit, Error> {
        // The input stays open to the end, since closing it would end the program.
        let Child { input: _input, output, mut handle } = self.start(program, false)?;
        copy_at_most(output, sink, limit).await?;
        Ok(handle.wait().await)
    }

    fn start(&self, program: Program, takes_input: bool) -> Result<Child, Error> {
        let Program { command, environment, terminal } = program;
        let name = command.first().ok_or_else(|| Error::Other("the command is empty".to_owned()))?;
        let failed = |error| Error::because(format_args!("cannot start {name}"), error);
        let environment = self.0.environment.clone().into_iter().chain(environment).collect();
        let spec = SpawnSpec {
            folder: self.0.folder.clone(),
            environment,
            terminal,
            takes_input,
            open_files: super::file_limit::for_programs(),
        };
        let (stdin, input) = pipe_holding(&spec).map_err(failed)?;
        let marker = self.0.marker.join(&format!("{:016x}", fastrand::u64(..)));

        let mut supervisor = self.0.launcher.turnwatch();
        supervisor.args([SUPERVISE, marker.as_str(), "--"]).args(&command);
        let mut supervisor =
            supervisor.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
        let output = supervisor.stdout.take().expect("stdout is piped");
        Ok(Child { input, output, handle: Handle::new(supervisor, self.0.launcher.clone(), marker) })
    }

    /// Reads a whole file, or gives `None` if there is none. More than `limit` bytes is an error.
    pub async fn read(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        self.0.launcher.perform(SiteOp::Read { path: self.folder().join(path), limit }, FileSource::NONE).await
    }

    /// Like [`Site::read`], but passes the file on as it comes. Says whether it exists.
    pub async fn read_into(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<bool, Error> {
        let operation = SiteOp::Read { path: self.folder().join(path), limit };
        self.0.launcher.perform_into(operation, FileSource::NONE, sink).await
    }

    /// Like [`Site::read_into`], for a path that must not lead out of the working folder.
    pub async fn read_inside(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<bool, Error> {
        let operation = SiteOp::ReadInside { folder: self.0.folder.clone(), path: path.to_owned(), limit };
        self.0.launcher.perform_into(operation, FileSource::NONE, sink).await
    }

    /// Writes a file, with the folders above it.
    pub async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), Error> {
        self.0.launcher.perform(SiteOp::Write { path: self.folder().join(path) }, bytes.into()).await.map(drop)
    }

    /// Like [`Site::write`], for a path relative to the working folder. It follows no link.
    pub async fn write_inside(&self, path: &Path, content: FileSource) -> Result<(), Error> {
        let operation = SiteOp::WriteInside { folder: self.0.folder.clone(), path: path.to_owned() };
        self.0.launcher.perform(operation, content).await.map(drop)
    }

    /// Waits for the processes whose output goes to a path that has one of `path_parts` in it, and kills those that
    /// stay. Returns whether they are gone.
    pub async fn end_writers(&self, path_parts: Vec<String>) -> Result<bool, Error> {
        self.0.launcher.call(SiteOp::EndWriters { path_parts }).await
    }

    /// Ends every process of this site, and its container, and confirms it. Its files stay.
    pub async fn close(&self) -> Result<(), Error> {
        let swept = self.0.launcher.call(SiteOp::Sweep { marker: self.0.marker.clone() }).await;
        match &*self.0.launcher {
            // There the sweep only lets the agent save its session. Removal is what confirms the end.
            Launcher::Container(container) => Box::pin(container.remove()).await,
            _ => swept,
        }
    }

    /// Closes the site, and deletes the thread's own files. A shared folder stays.
    pub async fn erase(&self) -> Result<(), Error> {
        self.close().await?;
        match &*self.0.launcher {
            Launcher::Container(container) => container.remove_volume().await,
            launcher => launcher.call(SiteOp::Erase { folder: self.0.root.clone() }).await,
        }
    }
}

/// Makes the pipe for a supervisor's stdin, with `spec` in it. A command line would show its secrets to every user.
fn pipe_holding(spec: &SpawnSpec) -> std::io::Result<(std::io::PipeReader, ChildStdin)> {
    let (reader, mut writer) = std::io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    writer.write_all(&spec.to_bytes()?).map_err(|error| match error.kind() {
        std::io::ErrorKind::WouldBlock => std::io::Error::other("its environment is larger than a pipe holds (64 KiB)"),
        _ => error,
    })?;
    Ok((reader, ChildStdin::from_std(OwnedFd::from(writer).into())?))
}

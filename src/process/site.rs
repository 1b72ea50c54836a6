//! The place where one thread's programs run.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use tokio::process::ChildStdin;

use super::container::{self, Container};
use super::internal::{Marker, SiteOp, SpawnSpec};
use super::launcher::{FileSource, Launcher, Sink, copy_at_most};
use super::own_process::{OF_THE_MACHINE, OF_THE_USER};
use super::{Child, Error, Handle, ProgramExit};
use crate::config::RunsIn;

const OWN_FOLDER: &str = "work";
/// Follows a site's name in the marker of the programs that run beside its agent.
const SIDE_SUFFIX: &str = "+side";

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
pub struct Site(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    launcher: Arc<Launcher>,
    marker: Marker,
    /// For programs that a sweep of `marker` must leave alone.
    side_marker: Marker,
    /// Holds everything that is this thread's alone.
    root: PathBuf,
    folder: PathBuf,
    state_folder: PathBuf,
    environment: BTreeMap<String, String>,
    /// What `sudo` or the image adds to the environment.
    native: OnceLock<BTreeMap<String, String>>,
}

pub struct Program {
    pub command: Vec<String>,
    /// Added to the site's environment.
    pub environment: Vec<(String, String)>,
    /// Rows and columns of a pseudo-terminal to run it in. Without one, it gets pipes.
    pub terminal: Option<(u16, u16)>,
}

impl Program {
    /// With pipes, and the site's environment as it is.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), environment: Vec::new(), terminal: None }
    }
}

pub struct ProgramOutput {
    pub stdout: Vec<u8>,
    pub ending: ProgramExit,
}

impl Site {
    pub fn new(plan: SiteSpec) -> Self {
        let SiteSpec { bot, volume_bot, name, binary, runs_in, workspaces, shared_folder, mut environment } = plan;
        let (launcher, root) = match runs_in {
            RunsIn::Local { user } => (Launcher::local(&binary, user.as_deref()), workspaces.join(&name)),
            RunsIn::Container(settings) => {
                let container_name = container::name(volume_bot.as_ref().unwrap_or(&bot), &name);
                let container = Container::new(settings, &bot, container_name, shared_folder.as_deref());
                (Launcher::Container(container), PathBuf::from(container::VOLUME))
            }
        };
        let foreign = match launcher {
            Launcher::Direct { .. } => Vec::new(),
            Launcher::Sudo { .. } => OF_THE_USER.to_vec(),
            Launcher::Container(_) => [OF_THE_USER, OF_THE_MACHINE].concat(),
        };
        environment.retain(|name, value| !foreign.contains(&&**name) || std::env::var(name).as_ref() != Ok(value));
        if let Launcher::Container(_) = launcher {
            // An agent keeps its sessions in its home, which must outlive the container.
            environment.entry("HOME".to_owned()).or_insert_with(|| format!("{}/home", container::VOLUME));
        }
        Self(Arc::new(Inner {
            launcher: Arc::new(launcher),
            marker: Marker::of_bot(&bot).narrowed(&name),
            side_marker: Marker::of_bot(&bot).narrowed(&format!("{name}{SIDE_SUFFIX}")),
            folder: shared_folder.unwrap_or_else(|| root.join(OWN_FOLDER)),
            state_folder: root.join("state"),
            root,
            environment,
            native: OnceLock::new(),
        }))
    }

    /// The same place, for the bot's own short programs. Closing this site does not end them, except in a container.
    pub fn beside_the_agent(&self) -> Self {
        Self(Arc::new(Inner { marker: self.0.side_marker.clone(), ..Inner::clone(&self.0) }))
    }

    /// Makes the folders, and starts the container if there is one. It is cheap when the site is open already.
    pub async fn open(&self) -> Result<(), Error> {
        let Inner { launcher, root, folder, state_folder, native, .. } = &*self.0;
        let mut make = vec![state_folder.clone()];
        make.extend(folder.starts_with(root).then(|| folder.clone()));
        make.extend(self.variable("HOME").map(PathBuf::from).filter(|home| home.starts_with(root)));
        let operation = SiteOp::Open { make, folder: folder.clone() };
        if let Launcher::Container(container) = &**launcher {
            Box::pin(container.start()).await?;
        }
        launcher.ask::<()>(operation).await?;
        if native.get().is_none() && !matches!(**launcher, Launcher::Direct { .. }) {
            let found = launcher.ask(SiteOp::Environment).await?;
            native.get_or_init(|| found);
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

    /// The value that programs see.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.environment.get(name).or_else(|| self.0.native.get()?.get(name)).map(String::as_str)
    }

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
        let Child { input: _lifeline, output, mut handle } = self.start(program, false)?;
        copy_at_most(output, sink, limit).await?;
        Ok(handle.wait().await)
    }

    fn start(&self, program: Program, takes_input: bool) -> Result<Child, Error> {
        let Program { command, environment, terminal } = program;
        let name = command.first().ok_or_else(|| Error::Other("the command is empty".to_owned()))?;
        let failed = |error| Error::because(format_args!("cannot start {name}"), error);
        let environment = self.0.environment.clone().into_iter().chain(environment).collect();
        let order = SpawnSpec {
            folder: self.0.folder.clone(),
            environment,
            terminal,
            takes_input,
            open_files: super::file_limit::for_programs(),
        };
        let (far_end, input) = pipe_holding(&order).map_err(failed)?;
        let marker = self.0.marker.narrowed(&format!("{:016x}", fastrand::u64(..)));

        let mut supervisor = self.0.launcher.turnwatch();
        supervisor.args(["supervise", marker.as_str(), "--"]).args(&command);
        let mut supervisor =
            supervisor.stdin(far_end).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
        let output = supervisor.stdout.take().expect("stdout is piped");
        Ok(Child { input, output, handle: Handle::new(supervisor, self.0.launcher.clone(), marker) })
    }

    /// A whole file, or `None` if there is none. More than `limit` bytes is an error.
    pub async fn read(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        self.0.launcher.perform(SiteOp::Read { path: self.folder().join(path), limit }, FileSource::NONE).await
    }

    /// Like [`Site::read`], but passes the file on as it comes. Says whether it exists.
    pub async fn read_into(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<bool, Error> {
        self.0
            .launcher
            .perform_into(SiteOp::Read { path: self.folder().join(path), limit }, FileSource::NONE, sink)
            .await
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

    /// Ends every process of this site, and its container, and confirms it. Its files stay.
    pub async fn close(&self) -> Result<(), Error> {
        let swept = self.0.launcher.ask(SiteOp::Sweep { marker: self.0.marker.clone() }).await;
        match &*self.0.launcher {
            // There the sweep only lets the agent save its session. Removal is what confirms the end.
            Launcher::Container(container) => Box::pin(container.remove()).await,
            _ => swept,
        }
    }

    /// Closes the site and deletes the thread's own files. A shared folder stays.
    pub async fn erase(&self) -> Result<(), Error> {
        self.close().await?;
        match &*self.0.launcher {
            Launcher::Container(container) => container.remove_volume().await,
            launcher => launcher.ask(SiteOp::Erase { folder: self.0.root.clone() }).await,
        }
    }
}

/// The order travels ahead of the program's input, since a command line would show its secrets to every user.
fn pipe_holding(order: &SpawnSpec) -> std::io::Result<(std::io::PipeReader, ChildStdin)> {
    let (reader, mut writer) = std::io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    writer.write_all(&order.to_bytes()?).map_err(|error| match error.kind() {
        std::io::ErrorKind::WouldBlock => std::io::Error::other("its environment is larger than a pipe holds (64 KiB)"),
        _ => error,
    })?;
    Ok((reader, ChildStdin::from_std(OwnedFd::from(writer).into())?))
}

/// Ends the processes and containers that an earlier run of this bot left. Call it before starting any.
///
/// It tries every place, and gives the first error.
pub async fn sweep<'a>(bot: &str, binary: &Path, places: impl IntoIterator<Item = &'a RunsIn>) -> Result<(), Error> {
    let sweeps = distinct(places).into_iter().map(|place| sweep_one(bot, binary, place));
    futures_util::future::join_all(sweeps).await.into_iter().collect()
}

/// Like [`sweep`], but only for the sites whose names `is_wanted` accepts.
pub async fn sweep_sites<'a>(
    bot: &str,
    binary: &Path,
    places: impl IntoIterator<Item = &'a RunsIn>,
    is_wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(), Error> {
    let sweeps = distinct(places).into_iter().map(|place| sweep_sites_in(bot, binary, place, is_wanted));
    futures_util::future::join_all(sweeps).await.into_iter().collect()
}

fn distinct<'a>(places: impl IntoIterator<Item = &'a RunsIn>) -> Vec<&'a RunsIn> {
    let mut distinct = Vec::new();
    for place in places {
        if !distinct.contains(&place) {
            distinct.push(place);
        }
    }
    distinct
}

async fn sweep_sites_in(
    bot: &str,
    binary: &Path,
    place: &RunsIn,
    is_wanted: &(dyn Fn(&str) -> bool + Sync),
) -> Result<(), Error> {
    let launcher = match place {
        RunsIn::Container(settings) => return container::sweep_sites(settings, bot, is_wanted).await,
        RunsIn::Local { user } => Launcher::local(binary, user.as_deref()),
    };
    let marker = Marker::of_bot(bot);
    let mut names: Vec<String> = launcher.ask(SiteOp::ListMarked { marker: marker.clone() }).await?;
    names.retain(|name| is_wanted(name.trim_end_matches(SIDE_SUFFIX)));
    let sweeps = names.iter().map(|name| launcher.ask::<()>(SiteOp::Sweep { marker: marker.narrowed(name) }));
    futures_util::future::join_all(sweeps).await.into_iter().collect()
}

async fn sweep_one(bot: &str, binary: &Path, place: &RunsIn) -> Result<(), Error> {
    match place {
        RunsIn::Container(settings) => container::sweep(settings, bot).await,
        RunsIn::Local { user } => {
            Launcher::local(binary, user.as_deref()).ask(SiteOp::Sweep { marker: Marker::of_bot(bot) }).await
        }
    }
}

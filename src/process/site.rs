//! One thread's folders and environment, for a process that runs where the thread's agent does.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::process::{ChildStdin, Command};

use super::child::StderrView;
use super::internal::{Marker, SUPERVISE, SiteOp, SpawnSpec};
use super::own_process::installed_path;
use super::transfer::{FileSource, Sink, copy_at_most};
use super::{Child, Error, Handle, ProgramExit, TerminalSize, first_message};

/// The name of a thread's own working folder, inside its root.
const OWN_FOLDER: &str = "work";

/// How to make a [`Site`]. A [`Backend`](super::Backend) describes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SiteSpec {
    /// Marks the programs that the site starts.
    pub marker: Marker,
    /// The folder that holds everything that is this thread's alone.
    pub root: PathBuf,
    /// The working folder, if it is not the thread's own.
    pub shared_folder: Option<PathBuf>,
    /// A folder that other threads' sites reach too, if there is one.
    pub common_folder: Option<PathBuf>,
    /// The whole environment of every program. A host adds what `sudo` or the image has given it.
    pub environment: BTreeMap<String, String>,
    /// The most that a program's soft limit on open files may be.
    pub open_files: Option<u64>,
}

/// One thread's folders and environment. Its programs run as this process's user.
#[derive(Clone)]
pub struct Site(Arc<SiteInner>);

/// What the clones of a [`Site`] share.
struct SiteInner {
    spec: SiteSpec,
    /// The `turnwatch` binary, which supervises every program.
    binary: PathBuf,
    /// The working folder.
    folder: PathBuf,
    state_folder: PathBuf,
    /// The stderr of the program that was last run to its end, or that is on its way there.
    latest_stderr: Mutex<Option<StderrView>>,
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

    /// Sets a variable, unless the operator has set it for the site.
    pub fn set_default(&mut self, site: &Site, name: &str, value: &str) {
        if site.variable(name).is_none() {
            self.environment.push((name.to_owned(), value.to_owned()));
        }
    }
}

/// What a program wrote, and how it ended.
pub struct ProgramOutput {
    pub stdout: Vec<u8>,
    pub ending: ProgramExit,
}

impl Site {
    pub fn new(spec: SiteSpec, binary: PathBuf) -> Self {
        let folder = spec.shared_folder.clone().unwrap_or_else(|| spec.root.join(OWN_FOLDER));
        let state_folder = spec.root.join("state");
        Self(Arc::new(SiteInner { spec, binary, folder, state_folder, latest_stderr: Mutex::default() }))
    }

    /// The same site, with these changes to its programs' environment.
    pub fn with_environment(&self, change: impl FnOnce(&mut BTreeMap<String, String>)) -> Self {
        let mut spec = self.0.spec.clone();
        change(&mut spec.environment);
        Self::new(spec, self.0.binary.clone())
    }

    /// Makes the folders. This is cheap when they exist.
    pub async fn open(&self) -> Result<(), Error> {
        let SiteInner { spec, folder, state_folder, .. } = &*self.0;
        let home = self.variable("HOME").map(PathBuf::from);
        let mut make = Vec::from_iter([state_folder.clone(), folder.clone()].into_iter().chain(home));
        make.retain(|folder| folder.starts_with(&spec.root));
        SiteOp::Open { make, folder: folder.clone() }.call().await
    }

    /// The working folder of every program, as programs see it.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The working folder that the thread has when it shares none.
    pub fn own_folder(&self) -> PathBuf {
        self.0.spec.root.join(OWN_FOLDER)
    }

    /// A folder for this thread alone, outside the working folder, that lasts across restarts.
    pub fn state_folder(&self) -> &Path {
        &self.0.state_folder
    }

    /// A folder that other threads' sites reach too. A container has none.
    pub fn common_folder(&self) -> Option<&Path> {
        self.0.spec.common_folder.as_deref()
    }

    /// The path by which a program can start `turnwatch`.
    pub fn installed_binary(&self) -> PathBuf {
        installed_path(&self.0.binary)
    }

    /// The value of a variable, as programs see it.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.0.spec.environment.get(name).map(String::as_str)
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
        *self.0.latest_stderr.lock() = Some(handle.stderr_view());
        copy_at_most(output, sink, limit).await?;
        Ok(handle.wait().await)
    }

    /// The end of what the latest program has written to stderr, to show where work that ran out of time had got to.
    pub fn latest_output(&self) -> String {
        let latest = self.0.latest_stderr.lock();
        latest.as_ref().map(StderrView::text).unwrap_or_default()
    }

    fn start(&self, program: Program, takes_input: bool) -> Result<Child, Error> {
        let Program { command, environment, terminal } = program;
        let name = command.first().ok_or_else(|| Error::Other("the command is empty".to_owned()))?;
        let failed = |error| Error::because(format_args!("cannot start {name}"), error);
        let environment = self.0.spec.environment.clone().into_iter().chain(environment).collect();
        let spec = SpawnSpec {
            folder: self.0.folder.clone(),
            environment,
            terminal,
            takes_input,
            open_files: self.0.spec.open_files,
        };
        let (stdin, input) = pipe_holding(&spec).map_err(failed)?;
        let marker = self.0.spec.marker.join(&format!("{:016x}", fastrand::u64(..)));

        let mut supervisor = Command::new(&self.0.binary);
        supervisor.arg0("turnwatch").env_clear().args([SUPERVISE, marker.as_str(), "--"]).args(&command);
        let mut supervisor =
            supervisor.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(failed)?;
        let output = supervisor.stdout.take().expect("stdout is piped");
        Ok(Child { input, output, handle: Handle::new(supervisor, marker) })
    }

    /// Reads a whole file, or gives `None` if there is none. More than `limit` bytes is an error.
    pub async fn read(&self, path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Error> {
        let mut bytes = Vec::new();
        let exists = self.read_into(path, &mut bytes, limit).await?;
        Ok(exists.then_some(bytes))
    }

    /// Like [`Site::read`], but passes the file on as it comes. Says whether it exists.
    pub async fn read_into(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<bool, Error> {
        SiteOp::Read { path: self.folder().join(path), limit }.perform_into(FileSource::NONE, sink).await
    }

    /// Like [`Site::read_into`], for a path that must not lead out of the working folder.
    pub async fn read_inside(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<bool, Error> {
        let operation = SiteOp::ReadInside { folder: self.0.folder.clone(), path: path.to_owned(), limit };
        operation.perform_into(FileSource::NONE, sink).await
    }

    /// Writes a file, with the folders above it.
    pub async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), Error> {
        let operation = SiteOp::Write { path: self.folder().join(path) };
        operation.perform_into(bytes.into(), &mut tokio::io::sink()).await.map(drop)
    }

    /// Like [`Site::write`], for a path relative to the working folder. It follows no link.
    pub async fn write_inside(&self, path: &Path, content: FileSource) -> Result<(), Error> {
        let operation = SiteOp::WriteInside { folder: self.0.folder.clone(), path: path.to_owned() };
        operation.perform_into(content, &mut tokio::io::sink()).await.map(drop)
    }

    /// Waits for the processes whose output goes to a path that has one of `path_parts` in it, and kills those that
    /// stay. Returns whether they are gone.
    pub async fn end_writers(&self, path_parts: Vec<String>) -> Result<bool, Error> {
        SiteOp::EndWriters { path_parts }.call().await
    }

    /// Ends every program of this site and all that they started, and confirms it. Its files stay.
    pub async fn close(&self) -> Result<(), Error> {
        SiteOp::Sweep { marker: self.0.spec.marker.clone() }.call().await
    }
}

/// Makes the pipe for a supervisor's stdin, with `spec` in it.
fn pipe_holding(spec: &SpawnSpec) -> std::io::Result<(std::io::PipeReader, ChildStdin)> {
    let (reader, mut writer) = std::io::pipe()?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    writer.write_all(&first_message(spec)?).map_err(|error| match error.kind() {
        std::io::ErrorKind::WouldBlock => std::io::Error::other("its environment is larger than a pipe holds (64 KiB)"),
        _ => error,
    })?;
    Ok((reader, ChildStdin::from_std(OwnedFd::from(writer).into())?))
}

//! The bot's way to one thread's hosts.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::channel::{Channel, LinkError};
use super::handshake::{Greeting, HostAddress, LinkEnd};
use super::request::{FolderRequest, RepositoryProblem};
use super::spec::{AgentSpec, HostSpec, HostTask, LaunchSpec, ThreadSpec};
use super::wire::{BotFrame, HostFrame};
use crate::config::{AgentConfig, Config, Folder, GitIdentity, Repository, ThreadBranch};
use crate::conversation::notice::Handoff;
use crate::conversation::repo::LocalWork;
use crate::conversation::{AgentStart, SessionId};
use crate::harness::{self, CheckUp};
use crate::process::{
    self, Backend, Backends, CommandInput, ConnectError, Error, FileSource, HOST, Marker, RemoveError, Sink, Site,
    SiteId, StartReporter, shell_words,
};
use crate::workspace::{self, FolderDiff, Holdings, SyncRequest, Synced, Unsaved};

const START_TIMEOUT: Duration = Duration::from_mins(1);
/// The longest that any request may take. Most callers allow less.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(10);
/// How many frames can wait for a host that reads none. That is more than a full queue and its cards make.
const MAX_UNSENT_FRAMES: usize = 4096;
/// The variables that say where agents keep their sessions.
const SESSION_HOMES: [&str; 5] = ["HOME", "XDG_DATA_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME"];

/// The bot's end of a connection.
pub type HostChannel = Channel<BotFrame, HostFrame>;

/// What a clean-up did with a thread's files.
#[derive(Debug, PartialEq, Eq)]
pub enum CleanUp {
    Removed,
    /// They were kept, since they hold this work.
    Kept(Unsaved),
}

/// One thread's place, as the bot reaches it. The text of each error is fit to quote in the thread.
pub struct HostClient {
    backend: Arc<dyn Backend>,
    site: SiteId,
    thread: ThreadSpec,
    /// The time for making the folder ready.
    setup_limit: Duration,
}

impl HostClient {
    /// Describes a thread's place, without touching it.
    pub fn new(config: &Config, agent: &AgentConfig, folder: &Folder, mut site: SiteId, backends: &Backends) -> Self {
        let passed = harness::own_variables(agent, &config.environment).into_iter();
        let passed = passed.chain(agent.pass_env.iter().map(String::as_str));
        let mut environment = process::base_environment(&config.environment, passed);
        environment.extend(workspace::git_environment(&config.git, &config.environment));
        environment.extend(agent.env.clone());
        if let Folder::Shared(path) = folder {
            site.shared_folder = Some(path.clone());
        }
        let backend = backends.get(&agent.runs_in);
        let thread = ThreadSpec {
            site: backend.describe(&site, environment),
            name: site.name.clone(),
            folder: folder.clone(),
            branch_prefix: config.git.branch_prefix.clone(),
            agent: AgentSpec::of(agent),
        };
        Self { backend, site, thread, setup_limit: config.limits.setup }
    }

    /// Starts a host at that address. It starts its agent when it is first attached to.
    pub(crate) async fn start(
        &self,
        address: HostAddress,
        start: &AgentStart,
        report: StartReporter<'_>,
    ) -> Result<(), Error> {
        let AgentStart { lease, session, prompts_in_doubt, model, settings, thread_link, .. } = start.clone();
        let is_verbose = tracing::enabled!(tracing::Level::DEBUG);
        let launch = LaunchSpec {
            address,
            lease,
            setup_limit: self.setup_limit,
            is_verbose,
            session,
            prompts_in_doubt,
            model,
            settings,
            thread_link,
        };
        // When it ends, a host sweeps its own marker. That must spare any later host of the thread.
        let marker = self.site.marker().join(&start.generation.to_string());
        let input = self.input(marker, HostTask::Start(launch))?;
        self.backend.launch(&self.site, CommandInput { timeout: START_TIMEOUT, ..input }, report).await
    }

    /// Connects to the host at that address. Its first frame shows whether it holds the key.
    pub(crate) async fn connect(&self, address: &HostAddress) -> Result<HostChannel, ConnectError> {
        let connection = self.backend.connect(&self.site, &address.socket).await?;
        Ok(Channel::open(connection, address, LinkEnd::Bot, Greeting::new(), MAX_UNSENT_FRAMES).await?)
    }

    /// What a person needs to take up a session at a terminal.
    pub fn handoff(&self, session: SessionId) -> Handoff {
        let site = Site::new(self.thread.site.clone(), PathBuf::new());
        let resume = harness::for_agent(&self.thread.agent.config()).resume_command();
        let mut script = format!("cd {} &&", shell_words([&*site.folder().to_string_lossy()]));
        for (name, value) in SESSION_HOMES.iter().filter_map(|name| Some((name, site.variable(name)?))) {
            script += &format!(" {name}={}", shell_words([value]));
        }
        script += &resume.map_or(" bash".to_owned(), |resume| format!(" {resume} {}", shell_words([session.as_str()])));
        Handoff {
            branch: self.thread.workspace(&site).branch(),
            session,
            command: self.backend.command_for_person(&self.site, &script),
            resumes: resume.is_some(),
        }
    }

    /// Ends the host, its agent and all that they started, and confirms it.
    pub async fn remove(&self) -> Result<(), RemoveError> {
        self.backend.remove(&self.site).await
    }

    /// Removes the host, and deletes the thread's own files.
    pub async fn erase(&self) -> Result<(), Error> {
        self.remove().await?;
        self.backend.erase(&self.site).await
    }

    /// Removes the host, and deletes the thread's files unless they hold work that exists nowhere else.
    pub async fn clean_up(&self) -> Result<CleanUp, Error> {
        if !self.backend.has_files(&self.site).await? {
            self.remove().await?;
            return Ok(CleanUp::Removed);
        }
        // With the host's own marker, removing the host also ends a look that takes too long.
        let input = self.input(self.site.marker(), HostTask::Request(FolderRequest::FindUnsaved))?;
        let unsaved: Result<Option<Unsaved>, _> = self.run_host(input, &mut tokio::io::sink(), u64::MAX).await;
        if let Ok(None) = unsaved {
            self.erase().await?;
        } else {
            self.remove().await?;
        }
        Ok(unsaved?.map_or(CleanUp::Removed, CleanUp::Kept))
    }

    /// Saves a file from Slack where the agent may read it. `unique` tells it from others of the same name.
    pub async fn save_attachment(&self, unique: &str, name: &str, content: FileSource) -> Result<PathBuf, Error> {
        let request = FolderRequest::SaveAttachment { unique: unique.to_owned(), name: name.to_owned() };
        self.ask_with_content(request, Some(content)).await
    }

    /// Passes on a file inside the working folder, and gives its name.
    pub async fn fetch(&self, path: &str, sink: Sink<'_>, limit: u64) -> Result<String, Error> {
        self.ask_for_content(FolderRequest::Fetch { path: path.to_owned(), limit }, sink, limit).await
    }

    /// Passes on what the agent calls an image, wherever it is, and gives its name.
    pub async fn fetch_picture(&self, path: &Path, sink: Sink<'_>, limit: u64) -> Result<String, Error> {
        self.ask_for_content(FolderRequest::FetchPicture { path: path.to_owned(), limit }, sink, limit).await
    }

    /// Sums up the changes in the working folder, and passes on their patch.
    pub async fn diff(&self, patch: Sink<'_>, limit: u64) -> Result<FolderDiff, Error> {
        self.ask_for_content(FolderRequest::Diff { limit }, patch, limit).await
    }

    /// Makes sure that requests can be served before a launch, and reports meanwhile as that would.
    pub async fn open_for_launch(&self, report: StartReporter<'_>) -> Result<(), Error> {
        self.backend.ensure_for_launch(&self.site, report).await
    }

    /// The name of one of the thread's branches.
    pub fn branch_name(&self, branch: &ThreadBranch) -> String {
        branch.name(&format!("{}{}", self.thread.branch_prefix, self.thread.name))
    }

    /// Empties the thread's own folder, unless it holds work that exists nowhere else.
    pub async fn clear(&self) -> Result<Option<Unsaved>, Error> {
        if self.backend.has_files(&self.site).await? { self.ask(FolderRequest::Clear).await } else { Ok(None) }
    }

    /// Makes this person the author of the agent's commits, or else the bot.
    pub async fn credit(&self, author: Option<GitIdentity>) -> Result<(), Error> {
        self.ask(FolderRequest::Credit(author)).await
    }

    /// What the thread has of its repository.
    pub async fn holdings(&self) -> Result<Holdings, Error> {
        self.ask(FolderRequest::ListHoldings).await
    }

    /// Hands over the parcel from which the thread's clone is to be made.
    pub async fn deliver(&self, parcel: File) -> Result<(), Error> {
        self.ask_with_content(FolderRequest::Receive, Some(FileSource::File(parcel))).await
    }

    /// Brings the clone up to date, and says how it stands if there is one.
    pub async fn sync(&self, request: SyncRequest, parcel: Option<File>) -> Result<Option<Synced>, Error> {
        self.ask_with_content(FolderRequest::Sync(request), parcel.map(FileSource::File)).await
    }

    pub async fn local_work(&self) -> Result<Option<LocalWork>, Error> {
        self.ask(FolderRequest::FindLocalWork).await
    }

    /// Passes on a parcel of the clone's new commits.
    pub async fn pack(&self, sink: Sink<'_>) -> Result<(), Error> {
        self.ask_for_content(FolderRequest::Pack, sink, workspace::MAX_PUSH_BYTES).await
    }

    /// Checks that a host can be run in the place, and can make its folders.
    pub async fn open(&self) -> Result<(), Error> {
        self.ask(FolderRequest::Open).await
    }

    /// Looks at the installed agent without spending a token.
    pub async fn check_agent(&self) -> Result<CheckUp, Error> {
        self.ask(FolderRequest::CheckAgent).await
    }

    /// Those of the files that the agent can read.
    pub async fn find_readable(&self, files: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
        self.ask(FolderRequest::FindReadable(files.to_vec())).await
    }

    /// Whether the agent can write to its working folder.
    pub async fn check_writable(&self) -> Result<bool, Error> {
        self.ask(FolderRequest::CheckWritable).await
    }

    /// Checks that the agent can reach the repository, and names what its threads would start from.
    pub async fn check_repository(&self, repository: &Repository) -> Result<String, RepositoryProblem> {
        let checked = self.ask(FolderRequest::CheckRepository(repository.clone())).await;
        checked.map_err(|error| RepositoryProblem::Unreachable(error.to_string()))?
    }

    /// Makes a request with no content either way, and gives its reply.
    async fn ask<T: DeserializeOwned>(&self, request: FolderRequest) -> Result<T, Error> {
        self.ask_for_content(request, &mut tokio::io::sink(), 0).await
    }

    /// Makes a request that brings content, and gives its reply.
    async fn ask_with_content<T: DeserializeOwned>(
        &self,
        request: FolderRequest,
        content: Option<FileSource>,
    ) -> Result<T, Error> {
        let input = self.input(self.site.side_marker(), HostTask::Request(request))?;
        self.run_host(CommandInput { content, ..input }, &mut tokio::io::sink(), u64::MAX).await
    }

    /// Makes a request whose content goes to `sink`, and gives its reply.
    async fn ask_for_content<T: DeserializeOwned>(
        &self,
        request: FolderRequest,
        sink: Sink<'_>,
        limit: u64,
    ) -> Result<T, Error> {
        let input = self.input(self.site.side_marker(), HostTask::Request(request))?;
        // The host passes on one byte more than the limit, before it says in its own words what is too large.
        self.run_host(input, sink, limit.saturating_add(1)).await
    }

    /// Runs a short-lived host in the place, and reads its reply.
    async fn run_host<T: DeserializeOwned>(&self, input: CommandInput, sink: Sink<'_>, limit: u64) -> Result<T, Error> {
        self.backend.ensure(&self.site).await?;
        let exit = self.backend.run(&self.site, input, sink, limit).await?;
        let reply: Result<T, String> = exit.refuse_older_version()?.last_message()?;
        reply.map_err(Error::Other)
    }

    /// What `turnwatch host` is given for this task. The marker is on the host and on all that it starts.
    fn input(&self, marker: Marker, task: HostTask) -> Result<CommandInput, Error> {
        let arguments = vec![HOST.to_owned(), marker.as_str().to_owned()];
        let mut thread = self.thread.clone();
        thread.site.marker = marker;
        let message = process::first_message(&HostSpec { thread, task })
            .map_err(|error| Error::Other(format!("a path is not usable: {error}")))?;
        Ok(CommandInput { arguments, message, content: None, timeout: REQUEST_TIMEOUT })
    }
}

impl From<LinkError> for ConnectError {
    fn from(error: LinkError) -> Self {
        match error {
            // Whether the host has ended shows at the next attempt.
            LinkError::Closed => Self::Unreachable(error.to_string()),
            LinkError::NotSigned | LinkError::Version(_) | LinkError::NotUnderstood(_) => {
                Self::Unusable(error.to_string())
            }
        }
    }
}

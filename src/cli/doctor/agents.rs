//! Checks that are made where an agent runs, as that agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use super::{Finding, FindingPrinter};
use crate::cli::progress;
use crate::config::{self, AgentConfig, Config, Folder, Repository, RunsIn};
use crate::harness::{CheckUp, ModeProblem, SandboxProblem, SignIn};
use crate::host::{HostClient, RepositoryProblem};
use crate::process::{self, Backends, SiteId};
use crate::store::Database;

/// How long the checks at one site may take.
const CHECK_TIMEOUT: Duration = Duration::from_mins(2);

/// The checks of one agent.
pub struct AgentCheck<'a> {
    pub config: &'a Config,
    pub agent: &'a AgentConfig,
    /// Files that no agent should be able to read.
    pub secrets: &'a [PathBuf],
}

impl AgentCheck<'_> {
    /// Checks the agent, then each folder that a channel gives it.
    pub async fn run(&self, printer: &mut FindingPrinter) -> Result<()> {
        let subject = format!("agent {}", self.agent.name);
        let check = async |host: &HostClient| self.check_agent(host).await;
        let is_open = self.at_site(printer, &subject, &Folder::Scratch, check).await?;
        if !is_open {
            return Ok(());
        }
        for folder in &self.folders() {
            match folder {
                // The bot itself fetches from a forge.
                Folder::Scratch | Folder::Clone(Repository { forge: Some(_), .. }) => {}
                Folder::Shared(path) => {
                    let check = async |host: &HostClient| vec![self.check_shared_folder(host, path).await];
                    self.at_site(printer, &format!("{subject}, folder {}", path.display()), folder, check).await?;
                }
                Folder::Clone(repository) => {
                    let check = async |host: &HostClient| vec![check_repository(host, repository).await];
                    self.at_site(printer, &format!("{subject}, repository {}", repository.source), folder, check)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Checks that the agent starts, asks as it should, and can't read the bot's secrets.
    async fn check_agent(&self, host: &HostClient) -> Vec<Finding> {
        let mut check_up = match host.check_agent().await {
            Ok(check_up) => check_up,
            Err(error) => return vec![Finding::failure(error, self.how_to_open(&Folder::Scratch))],
        };
        let mode_problem = check_up.mode_problem.take();
        let sandbox_problem = check_up.sandbox_problem.take();
        let mut findings = vec![self.describe_program(check_up)];
        findings.extend(mode_problem.map(|problem| self.explain_mode(problem)));
        findings.extend(sandbox_problem.map(|problem| self.explain_sandbox(problem)));
        findings.push(self.check_isolation(host).await);
        findings
    }

    /// The distinct folders of the channels that offer this agent.
    fn folders(&self) -> Vec<Folder> {
        let mut folders = Vec::new();
        let channels = [&self.config.defaults].into_iter().chain(self.config.channels.values());
        for channel in channels.filter(|channel| channel.agents.contains(&self.agent.name)) {
            let listed = channel.repos.iter().map(|listed| Folder::Clone(listed.repository.clone()));
            for folder in std::iter::once(channel.folder.clone()).chain(listed) {
                if !folders.contains(&folder) {
                    folders.push(folder);
                }
            }
        }
        folders
    }

    /// Runs `check` at a site like a thread's, which is gone afterwards. Says whether the site could be opened.
    async fn at_site(
        &self,
        printer: &mut FindingPrinter,
        subject: &str,
        folder: &Folder,
        check: impl AsyncFnOnce(&HostClient) -> Vec<Finding>,
    ) -> Result<bool> {
        // With the bot's id, its next start ends whatever an interrupted check has left.
        let identity = Database::read_only(&self.config.storage.dir).and_then(|database| database.bot_identity());
        let bot = identity.map_or_else(|_| "doctor".to_owned(), |identity| identity.id);
        // With a dash, the name would read as a thread's.
        let name = format!("doctor{}", std::process::id());
        let backends = Backends::new(process::own_binary()?, self.config);
        let host = HostClient::new(self.config, self.agent, folder, SiteId::new(&bot, &name), &backends);
        let work = timeout(CHECK_TIMEOUT, async {
            host.open().await?;
            Ok::<_, process::Error>(check(&host).await)
        });
        let outcome = progress::showing(&printer.sanitize(&format!("Checking {subject}")), work).await;
        let opened = !matches!(outcome, Ok(Err(_)));
        let mut findings = match outcome {
            Ok(Ok(findings)) => findings,
            Ok(Err(error)) => vec![Finding::failure(error, self.how_to_open(folder))],
            Err(_) => vec![Finding::failure("no answer in 2 minutes", "try it by hand, to see what it waits for")],
        };
        if let Err(error) = host.erase().await
            && opened
        {
            findings.push(Finding::warning(format!("can't clean up after this check: {error}"), "remove that by hand"));
        }
        findings.into_iter().try_for_each(|finding| printer.add(subject, finding))?;
        Ok(opened)
    }

    /// The fix for a site that can't be opened.
    fn how_to_open(&self, folder: &Folder) -> String {
        let workspaces = self.config.storage.workspaces.display();
        match (folder, &self.agent.runs_in) {
            (Folder::Shared(_), _) => "create this folder, or correct workdir".to_owned(),
            (_, RunsIn::Local { user: None }) => format!("make {workspaces} writable, or set storage.workspaces"),
            (_, RunsIn::Local { user: Some(user) }) => format!(
                "let the bot run turnwatch as {user} through sudo with no password, and let {user} write to \
                 {workspaces} (docs/deploy.md)"
            ),
            (_, RunsIn::Kubernetes(_)) => {
                format!("correct [agents.{}.kubernetes], or make room in the cluster (docs/deploy.md)", self.agent.name)
            }
            (_, RunsIn::Container(container)) => {
                format!(
                    "check that `{} run {}` works for this user (docs/deploy.md)",
                    container.engine.join(" "),
                    container.image
                )
            }
        }
    }

    /// Says whether the agent is installed and signed in.
    fn describe_program(&self, CheckUp { version, sign_in, .. }: CheckUp) -> Finding {
        let AgentConfig { name, command, .. } = self.agent;
        match (version, sign_in) {
            (Err(error), _) => {
                Finding::failure(error, format!("install {}, or give its path in agents.{name}.command", command[0]))
            }
            (Ok(version), SignIn::Yes) => Finding::fine(format!("{version}, signed in")),
            (Ok(version), SignIn::No(how)) => Finding::failure(format!("{version}, not signed in"), how),
            (Ok(version), SignIn::Unknown) => Finding::fine(format!("{version}, which can't tell if it is signed in")),
        }
    }

    /// Says why the agent won't ask as `permissions` wants.
    fn explain_mode(&self, problem: ModeProblem) -> Finding {
        let name = &self.agent.name;
        match problem {
            ModeProblem::NoneAsks(observed) => Finding::warning(
                observed,
                format!("make it ask in its own settings, or run agents.{name} in a container (docs/deploy.md)"),
            ),
            ModeProblem::Refused(observed) => Finding::failure(
                observed,
                format!("allow that mode in its own settings, or set agents.{name}.permissions = \"full\""),
            ),
        }
    }

    /// Says why the agent's commands may fail in its own sandbox.
    fn explain_sandbox(&self, problem: SandboxProblem) -> Finding {
        match problem {
            SandboxProblem::Fails(cause) => Finding::failure(
                format!("its sandbox can't start, so its commands would fail: {cause}"),
                format!(
                    "let it make user namespaces (docs/deploy.md).\n\
                     Docker: add --security-opt seccomp=unconfined --security-opt apparmor=unconfined.\n\
                     Kubernetes: give the pod a Localhost seccomp profile that allows them.\n\
                     A plain machine: raise the sysctl user.max_user_namespaces, or allow bwrap in AppArmor.\n\
                     Or, if a container is confinement enough, set agents.{}.permissions = \"full\", which never asks.",
                    self.agent.name
                ),
            ),
            SandboxProblem::Untried(cause) => Finding::warning(
                format!("can't tell if its sandbox starts: {cause}"),
                "check that it starts by hand, and that its version is a tested one (docs/agents.md)",
            ),
        }
    }

    /// Checks that the agent can read neither the tokens nor the database.
    async fn check_isolation(&self, host: &HostClient) -> Finding {
        let mut exposed = Vec::new();
        let fix = if self.agent.runs_in == (RunsIn::Local { user: None }) {
            // The bot's own user can read even a database that is still to be made.
            exposed.push("the database".to_owned());
            format!("give agents.{} a `user` of its own, or runs_in = \"container\" (docs/deploy.md)", self.agent.name)
        } else {
            "make those readable by the bot's user alone".to_owned()
        };
        match host.find_readable(self.secrets).await {
            Ok(files) => exposed.extend(files.iter().map(|file| file.display().to_string())),
            Err(error) => return Finding::warning(format!("can't tell what it may read: {error}"), "run doctor again"),
        }
        match &exposed[..] {
            [] => Finding::fine("can read neither the tokens nor the database"),
            _ => Finding::warning(format!("can read the bot's secrets: {}", exposed.join(", ")), fix),
        }
    }

    /// Checks that the agent can write to a shared folder, and that no secret is in it.
    async fn check_shared_folder(&self, host: &HostClient, folder: &Path) -> Finding {
        let writable = host.check_writable().await;
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let inside =
            self.secrets.iter().chain([&self.config.storage.dir]).find(|path| real(path).starts_with(real(folder)));
        match (writable, inside) {
            (Err(error), _) => Finding::failure(error, "check the folder's owner and mode"),
            (Ok(false), _) => Finding::failure("the agent can't write to it", "change the folder's owner or mode"),
            (Ok(true), Some(path)) => Finding::warning(
                format!("it holds the bot's secrets in {}, which !get could fetch", path.display()),
                "keep them outside every working folder",
            ),
            (Ok(true), None) => Finding::fine("writable"),
        }
    }
}

/// Checks that the agent can fetch the repository, and that its base exists.
async fn check_repository(host: &HostClient, repository: &Repository) -> Finding {
    match host.check_repository(repository).await {
        Ok(base) => Finding::fine(format!("threads start from {base}")),
        Err(RepositoryProblem::NoBase(error)) => Finding::failure(error, "set base to one of its branches"),
        Err(RepositoryProblem::Unreachable(error)) if !config::is_remote(&repository.source) => {
            Finding::failure(error, "check repo, and that git is installed and may read that path where the agent runs")
        }
        Err(RepositoryProblem::Unreachable(error)) => Finding::failure(
            error,
            "check repo, and that git is installed. Git runs as the agent does, so name the variables that hold its \
             credentials in git.pass_env, such as SSH_AUTH_SOCK.",
        ),
    }
}

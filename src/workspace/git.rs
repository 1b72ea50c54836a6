//! Git and a few POSIX tools, run at a site.

use std::path::{Path, PathBuf};

use super::{Error, OURS};
use crate::process::{Program, ProgramOutput, Sink, Site};

/// Enough for the branches of a very large repository.
pub const OUTPUT_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub struct Git<'a> {
    site: &'a Site,
    settings: Vec<(String, String)>,
    environment: Vec<(String, String)>,
    folder: PathBuf,
}

impl<'a> Git<'a> {
    /// In the working folder.
    pub fn new(site: &'a Site) -> Self {
        let git = Self { site, settings: Vec::new(), environment: Vec::new(), folder: site.folder().to_owned() };
        git.with("GIT_TERMINAL_PROMPT", "0").setting("core.hooksPath", "/dev/null").setting("core.fsmonitor", "false")
    }

    pub fn inside(self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self }
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.environment.push((variable.to_owned(), value.to_owned()));
        self
    }

    pub fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    pub async fn bytes(&self, arguments: &[&str], limit: u64) -> Result<Vec<u8>, Error> {
        let mut output = Vec::new();
        self.run_into(arguments, &mut output, limit).await?;
        Ok(output)
    }

    /// Passes the output on as it comes.
    pub async fn run_into(&self, arguments: &[&str], sink: Sink<'_>, limit: u64) -> Result<(), Error> {
        let mut program = Program::new(["git", "-C", &text(&self.folder)].iter().chain(arguments).copied());
        // These come after any settings that the agent's environment passes in the same way, such as credentials.
        let first = self.site.variable("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        for (index, (key, value)) in (first..).zip(&self.settings) {
            program.environment.push((format!("GIT_CONFIG_KEY_{index}"), key.clone()));
            program.environment.push((format!("GIT_CONFIG_VALUE_{index}"), value.clone()));
        }
        program.environment.push(("GIT_CONFIG_COUNT".to_owned(), (first + self.settings.len()).to_string()));
        program.environment.extend(self.environment.iter().cloned());
        let ending = self.site.run_into(program, sink, limit).await?;
        if ending.success() { Ok(()) } else { Err(Error::Failed { what: format!("git {}", arguments[0]), ending }) }
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String, Error> {
        self.bytes(arguments, OUTPUT_BYTES).await.map(trimmed)
    }

    /// Runs a command that exits with status 1 to say no.
    pub async fn ask(&self, arguments: &[&str]) -> Result<Option<String>, Error> {
        match self.run(arguments).await {
            Err(Error::Failed { ending, .. }) if ending.code == Some(1) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The commit that a revision names, if any.
    pub async fn commit(&self, revision: &str) -> Result<Option<String>, Error> {
        self.ask(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]).await
    }
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn trimmed(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end().to_owned()
}

pub fn checked(what: &str, ProgramOutput { stdout, ending }: ProgramOutput) -> Result<Vec<u8>, Error> {
    if ending.success() { Ok(stdout) } else { Err(Error::Failed { what: what.to_owned(), ending }) }
}

pub async fn tool(site: &Site, command: &[&str]) -> Result<String, Error> {
    checked(command[0], site.run(Program::new(command.iter().copied()), OUTPUT_BYTES).await?).map(trimmed)
}

pub async fn remove(site: &Site, paths: &[PathBuf]) -> Result<(), Error> {
    let paths: Vec<_> = paths.iter().map(|path| text(path)).collect();
    let command: Vec<_> = ["rm", "-rf", "--"].into_iter().chain(paths.iter().map(String::as_str)).collect();
    tool(site, &command).await.map(drop)
}

/// Whether a folder is missing, or holds nothing but attachments.
pub async fn is_empty(site: &Site, folder: &Path) -> Result<bool, Error> {
    let names = tool(site, &["sh", "-c", r#"[ ! -e "$0" ] || ls -A "$0""#, &text(folder)]).await?;
    Ok(names.lines().all(|name| name == OURS))
}

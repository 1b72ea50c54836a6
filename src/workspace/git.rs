//! Git, run at a site.

use std::path::{Path, PathBuf};

use super::Error;
use super::tools::{OUTPUT_BYTES, path_argument, trimmed};
use crate::process::{Program, Sink, Site};

/// Runs git commands in one folder, with the same settings and variables each time.
#[derive(Clone)]
pub struct Git<'a> {
    site: &'a Site,
    /// Keys and values that overrule git's config files.
    settings: Vec<(String, String)>,
    environment: Vec<(String, String)>,
    folder: PathBuf,
    /// The files that take the place of stdin and of stdout.
    input: Option<PathBuf>,
    output: Option<PathBuf>,
}

impl<'a> Git<'a> {
    /// Git in the working folder, with no prompts and no hooks.
    pub fn new(site: &'a Site) -> Self {
        let folder = site.folder().to_owned();
        let git = Self { site, settings: Vec::new(), environment: Vec::new(), folder, input: None, output: None };
        git.env("GIT_TERMINAL_PROMPT", "0").config("core.hooksPath", "/dev/null").config("core.fsmonitor", "false")
    }

    pub fn in_folder(self, folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..self }
    }

    pub fn site(&self) -> &'a Site {
        self.site
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The same git, whose commands read this file.
    pub fn reading(&self, file: &Path) -> Self {
        Self { input: Some(file.to_owned()), ..self.clone() }
    }

    /// The same git, whose commands write to this file.
    pub fn writing(&self, file: &Path) -> Self {
        Self { output: Some(file.to_owned()), ..self.clone() }
    }

    /// Sets a variable for each command.
    pub fn env(mut self, variable: &str, value: &str) -> Self {
        self.environment.push((variable.to_owned(), value.to_owned()));
        self
    }

    /// Overrules a key of git's config for each command.
    pub fn config(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Runs a command that must succeed, and gives its output as it is.
    pub async fn run_for_bytes(&self, arguments: &[&str]) -> Result<Vec<u8>, Error> {
        let mut output = Vec::new();
        self.run_into(arguments, &mut output, OUTPUT_BYTES).await?;
        Ok(output)
    }

    /// Runs a command that must succeed, and passes its output on as it comes.
    pub async fn run_into(&self, arguments: &[&str], sink: Sink<'_>, limit: u64) -> Result<(), Error> {
        let mut program = Program::new(["git", "-C", &path_argument(&self.folder)].iter().chain(arguments).copied());
        for (script, file) in [(r#"exec "$@" <"$0""#, &self.input), (r#"exec "$@" >"$0""#, &self.output)] {
            if let Some(file) = file {
                program.command.splice(..0, ["sh", "-c", script, &path_argument(file)].map(String::from));
            }
        }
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

    /// Runs a command that must succeed, and gives its output as text.
    pub async fn run(&self, arguments: &[&str]) -> Result<String, Error> {
        self.run_for_bytes(arguments).await.map(trimmed)
    }

    /// Like [`Git::run`], for a command that reads these lines.
    pub async fn run_with_input(&self, arguments: &[&str], lines: &[String]) -> Result<String, Error> {
        let file = tempfile::Builder::new().prefix("input-").tempfile_in(self.site.state_folder())?.into_temp_path();
        self.site.write(&file, lines.iter().flat_map(|line| line.bytes().chain([b'\n'])).collect()).await?;
        self.reading(&file).run(arguments).await
    }

    /// Gives these fields of each commit. Unlike `git log`, this runs no program to check their signatures.
    pub async fn list_commits<const FIELDS: usize>(
        &self,
        format: [&str; FIELDS],
        revisions: &[&str],
    ) -> Result<Vec<[String; FIELDS]>, Error> {
        let format = format!("--format=%x00{}%x00", format.join("%x00"));
        let output = self.run(&[&["rev-list", &format], revisions, &["--"]].concat()).await?;
        // Each commit's fields follow a line of git's own.
        let pieces = Vec::from_iter(output.split('\0'));
        let fields = |commit: &[&str]| std::array::from_fn(|index| commit[index + 1].to_owned());
        Ok(pieces.chunks_exact(FIELDS + 1).map(fields).collect())
    }

    /// How many commits these revisions select.
    pub async fn count(&self, revisions: &[&str]) -> Result<u32, Error> {
        let count = self.run(&[&["rev-list", "--count"], revisions, &["--"]].concat()).await?;
        Ok(count.parse().unwrap_or(u32::MAX))
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool, Error> {
        Ok(self.try_run(&["merge-base", "--is-ancestor", older, newer]).await?.is_some())
    }

    /// Runs a command that exits with status 1 to say no, and gives `None` if it does.
    pub async fn try_run(&self, arguments: &[&str]) -> Result<Option<String>, Error> {
        match self.run(arguments).await {
            Err(Error::Failed { ending, .. }) if ending.code == Some(1) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The name of the branch that is checked out, unless `HEAD` is detached.
    pub async fn current_branch(&self) -> Result<Option<String>, Error> {
        self.try_run(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await
    }

    /// The commit that a revision names, if any.
    pub async fn resolve_commit(&self, revision: &str) -> Result<Option<String>, Error> {
        self.try_run(&["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]).await
    }
}

/// Whether the text is the full id of an object, and so can't be taken for an option or a range.
pub fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

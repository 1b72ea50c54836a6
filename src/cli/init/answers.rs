//! The answers that become a config file.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use crate::config;

/// What the config file is to say, from the command line or from prompts.
#[derive(Clone, Default, clap::Args)]
pub struct Answers {
    /// Ids of the members or user groups that may use the bot
    #[arg(long, visible_alias = "user", value_name = "ID,…")]
    pub users: Vec<String>,
    /// Ids of user groups that may use it
    #[arg(long, value_name = "ID,…")]
    pub groups: Vec<String>,
    /// codex, claude, opencode or gemini [default: the first of these that is installed]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// What the agent may do without asking
    #[arg(long, value_parser = ["ask", "edits", "full"], default_value = "edits")]
    permissions: String,
    /// A repository of which each thread gets a clone
    #[arg(long, value_name = "URL|PATH", value_parser = repository)]
    pub repo: Option<String>,
    /// The branch that threads start from
    #[arg(long, value_name = "BRANCH", requires = "repo")]
    base: Option<String>,
    /// In place of a repository, one folder that all threads share
    #[arg(long, value_name = "FOLDER", value_parser = existing_folder, conflicts_with = "repo")]
    pub workdir: Option<PathBuf>,
    /// Where to keep the database [default: the platform's data folder]
    #[arg(long, value_name = "FOLDER", value_parser = |text: &str| config::absolute(Path::new(text)))]
    storage_dir: Option<PathBuf>,
    /// Slack's Web API [default: https://slack.com/api]
    #[arg(long, value_name = "URL")]
    api_url: Option<String>,
}

fn existing_folder(text: &str) -> anyhow::Result<PathBuf> {
    let path = config::absolute(Path::new(text))?;
    ensure!(path.is_dir(), "there is no folder {}", path.display());
    Ok(path)
}

/// Reads a repository's URL, or the path of one that exists.
fn repository(text: &str) -> anyhow::Result<String> {
    if config::is_remote(text) {
        return Ok(text.to_owned());
    }
    let path = existing_folder(text)?;
    ensure!(is_repository(&path), "this folder is not a git repository");
    Ok(path.display().to_string())
}

/// Whether the folder is a git repository, which may be bare.
fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists() || folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// The ids in lists that are separated by commas or spaces.
fn split_ids(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split([',', ' '])).filter(|id| !id.is_empty())
}

impl Answers {
    /// Moves the ids of user groups from `users` to `groups`.
    pub fn separate_groups(&mut self) {
        let (groups, users): (Vec<_>, Vec<_>) =
            split_ids(&self.users).map(str::to_owned).partition(|id| config::is_group_id(id));
        self.users = users;
        self.groups.extend(groups);
    }

    /// Takes a repository to clone, or else a folder to share.
    pub fn set_folder(&mut self, place: &str) -> anyhow::Result<()> {
        match repository(place) {
            Ok(source) => self.repo = Some(source),
            Err(_) => self.workdir = Some(existing_folder(place)?),
        }
        Ok(())
    }

    /// The text of the config file.
    pub fn to_toml(&self) -> String {
        let text = |text: &str| toml::Value::from(text);
        let path = |path: &Path| text(&path.to_string_lossy());
        let ids = |lists: &[String]| {
            let ids: Vec<_> = split_ids(lists).collect();
            if ids.is_empty() { None } else { Some(toml::Value::from(ids)) }
        };
        let mut file = "# docs/configuration.md has every key. `turnwatch doctor` checks this file.\n".to_owned();
        let mut section = |header: &str, entries: &[(&str, Option<toml::Value>)], notes: &str| {
            let lines = entries.iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value.as_ref()?)));
            let body = lines.collect::<String>() + notes;
            if !body.is_empty() {
                write!(file, "\n[{header}]\n{body}").expect("a string takes any text");
            }
        };

        section("slack", &[("api_url", self.api_url.as_deref().map(text))], "");
        section("access", &[("users", ids(&self.users)), ("groups", ids(&self.groups))], "");
        section("storage", &[("dir", self.storage_dir.as_deref().map(path))], "");
        let defaults = [
            ("agent", self.agent.as_deref().map(text)),
            ("repo", self.repo.as_deref().map(text)),
            ("base", self.base.as_deref().map(text)),
            ("workdir", self.workdir.as_deref().map(path)),
        ];
        section("defaults", &defaults, "");
        if let Some(agent) = &self.agent {
            let network =
                "# network = true  # lets commands in the agent's sandbox use the network, as git push does\n";
            section(&format!("agents.{agent}"), &[("permissions", Some(text(&self.permissions)))], network);
        }
        section("limits", &[], "reattach = \"10m\"  # how long a working agent outlives the bot, as during a deploy\n");
        if self.repo.is_some() {
            let notes = "# name = \"turnwatch\"  # the committer, and the author when the person is unknown\n\
                         # email = \"turnwatch@example.com\"\n\
                         # pass_env = [\"SSH_AUTH_SOCK\"]  # what git needs to fetch and push\n";
            section("git", &[], notes);
        }
        file
    }
}

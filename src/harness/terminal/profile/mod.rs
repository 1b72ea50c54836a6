//! What is particular to one program.

mod claude;
mod codex;
mod generic;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::journal::{Note, Request};
use super::keyboard::Press;
use super::patterns::Patterns;
use crate::config::{self, AgentConfig};
use crate::conversation::SessionId;
use crate::conversation::agent::{Abilities, RunEnd};
use crate::harness::CheckUp;
use crate::harness::machine::words;
use crate::process::{Program, Site};

/// Of Codex and Claude Code. They take no prompt in mid-run, because Esc would submit it and go on working.
const SIGNALLING: Abilities = Abilities {
    steer: false,
    history: false,
    goals: false,
    images: true,
    screen: true,
    choose_model: true,
    prose: true,
    settle: Duration::from_secs(2),
};

/// What a program is started with, beyond its settings.
#[derive(Clone, Default)]
pub struct Start {
    /// Tells the ids of this launch from those of any other.
    pub name: String,
    pub folder: PathBuf,
    pub state_folder: PathBuf,
    /// The working folder was made for this thread, so nobody can have told the program to trust it.
    pub own_folder: bool,
    pub own_clone: bool,
    pub session: Option<SessionId>,
    pub model: Option<String>,
}

pub trait Profile: Send + Sync {
    fn agent(&self) -> &AgentConfig;

    fn title(&self) -> &str;

    fn abilities(&self) -> Abilities;

    fn variables(&self) -> &'static [&'static str];

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp>;

    fn patterns(&self) -> &Patterns;

    /// `None` if the program cannot resume the session.
    fn program(&self, start: &Start) -> Option<Program>;

    /// Whether its last screen says that it does not have the session.
    fn lost_session(&self, _screen: &str) -> bool {
        false
    }

    /// A file to empty before the program starts.
    fn scratch_file(&self, _: &Start) -> Option<PathBuf> {
        None
    }

    /// A program that prints the journal as it grows, once it can be known where that is. This is asked before the
    /// start, with no title, and then as each run opens.
    fn follower(&self, _: &Start, _title: &str) -> Option<Program> {
        None
    }

    fn notes(&self, _entry: &Value) -> Vec<Note> {
        Vec::new()
    }

    /// Whether `@path` in a message makes the program read that file.
    fn reads_mentions(&self) -> bool {
        true
    }

    /// Whether an interrupt can put the prompt back in the composer.
    fn restores_prompt(&self) -> bool {
        false
    }

    /// Whether a background task that ends, or is killed, starts a run.
    fn wakes(&self) -> bool {
        false
    }

    /// The presses that answer the questions of one of its [`Note::Wants`].
    fn answer(&self, _: &Request, _answers: &[String]) -> Vec<Press> {
        Vec::new()
    }
}

pub fn new(agent: &AgentConfig, profile: &config::ProfileConfig) -> Arc<dyn Profile> {
    match profile {
        config::ProfileConfig::Codex => Arc::new(codex::Codex(agent.clone())),
        config::ProfileConfig::Claude => Arc::new(claude::Claude(agent.clone())),
        config::ProfileConfig::Generic(settings) => Arc::new(generic::Generic::new(agent, settings)),
    }
}

pub fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).multi_line(true).build().expect("the pattern is valid")
}

/// `codex`, `claude`, or a generic profile from the example file.
#[cfg(test)]
pub fn example(name: &str) -> Arc<dyn Profile> {
    let agents = include_str!("../../../../config/terminal-agents.example.toml");
    let others = "[agents.codex]\nkind = 'terminal'\nprofile = 'codex'\ncommand = ['codex']\n\
                  [agents.claude]\nkind = 'terminal'\nprofile = 'claude'\ncommand = ['claude']";
    let file = format!("access.users = ['U0123456789']\ndefaults.agent = '{name}'\n{agents}\n{others}");
    let environment = config::Environment([("HOME".to_owned(), "/home/bot".to_owned())].into());
    let config = config::Config::from_toml(&file, "/".as_ref(), environment).unwrap();
    let agent = &config.agents[name];
    let config::AgentKind::Terminal(profile) = &agent.kind else { panic!("{name} is not a terminal program") };
    new(agent, profile)
}

fn text(value: &Value) -> Option<String> {
    words(value).map(str::to_owned)
}

fn answered(message: &Value) -> RunEnd {
    text(message).map_or(RunEnd::Silent, RunEnd::Answered)
}

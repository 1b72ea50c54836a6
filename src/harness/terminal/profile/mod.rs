//! What is particular to one program.

mod claude;
mod claude_hooks;
mod codex;
mod codex_rollout;
mod generic;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::journal::{DialogDetails, JournalNote};
use super::keyboard::KeyPress;
use super::patterns::ScreenPatterns;
use crate::config::{self, AgentConfig};
use crate::conversation::SessionId;
use crate::conversation::agent::{Abilities, Metering, RunEnd, TokenCounting};
use crate::harness::CheckUp;
use crate::harness::json::Text;
use crate::process::{Program, Site};

/// The abilities of Codex and Claude Code. They take no prompt in mid-run, since Esc would submit it and go on working.
const KNOWN_AGENT_ABILITIES: Abilities = Abilities {
    steer: false,
    history: false,
    goals: false,
    images: true,
    screen: true,
    choose_model: true,
    lists_models: false,
    effort: false,
    skills: false,
    compact: false,
    plans: false,
    steps: false,
    system_prompt: false,
    prose: true,
    metering: Metering { tokens: TokenCounting::Never, reports_cost: false },
    settle: Duration::from_secs(2),
};

/// What a program is started with, beyond its settings.
#[derive(Clone, Default)]
pub struct TerminalLaunch {
    /// Tells the ids of this launch from those of any other.
    pub name: String,
    pub folder: PathBuf,
    pub state_folder: PathBuf,
    /// The working folder was made for this thread, so nobody can have told the program to trust it.
    pub own_folder: bool,
    /// The working folder is this thread's own clone, so the agent may write to its `.git`.
    pub own_clone: bool,
    /// The session to resume.
    pub session: Option<SessionId>,
    pub model: Option<String>,
    /// Text for the system prompt.
    pub briefing: Option<String>,
}

/// How to start, read and answer one program.
///
/// The methods from `title` to `check_up` are those of [`crate::harness::Harness`].
pub trait Profile: Send + Sync {
    fn agent(&self) -> &AgentConfig;

    fn title(&self) -> &str;

    fn abilities(&self) -> Abilities;

    fn variables(&self) -> &'static [&'static str];

    fn resume_command(&self) -> Option<&'static str> {
        None
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp>;

    /// The program's well-known slash commands.
    fn commands(&self) -> &'static [&'static str] {
        &[]
    }

    fn patterns(&self) -> &ScreenPatterns;

    /// The command that starts the program. Returns `None` if it cannot resume the session.
    fn program(&self, launch: &TerminalLaunch) -> Option<Program>;

    /// Whether its last screen says that it does not have the session.
    fn shows_lost_session(&self, _screen: &str) -> bool {
        false
    }

    /// A file to empty before the program starts.
    fn scratch_file(&self, _: &TerminalLaunch) -> Option<PathBuf> {
        None
    }

    /// A program that prints the journal as it grows, once it can be known where that is. This is asked before the
    /// start, with no title, and then as each run opens.
    fn journal_follower(&self, _: &TerminalLaunch, _title: &str) -> Option<Program> {
        None
    }

    /// What a line of the journal or the transcript says.
    fn notes(&self, _record: &Value) -> Vec<JournalNote> {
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
    fn wakes_when_task_ends(&self) -> bool {
        false
    }

    /// The presses that answer the questions of a dialog.
    fn answer_presses(&self, _: &DialogDetails, _answers: &[String]) -> Vec<KeyPress> {
        Vec::new()
    }
}

/// The profile that an agent is configured with.
pub fn new(agent: &AgentConfig, profile: &config::ProfileConfig) -> Arc<dyn Profile> {
    match profile {
        config::ProfileConfig::Codex => Arc::new(codex::CodexProfile(agent.clone())),
        config::ProfileConfig::Claude => Arc::new(claude::ClaudeProfile(agent.clone())),
        config::ProfileConfig::Generic(settings) => Arc::new(generic::GenericProfile::new(agent, settings)),
    }
}

/// Compiles a built-in pattern, in which `^` and `$` match at each line.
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

/// The end of a run that went well, given its last message.
fn answer_or_silence(message: Option<Text>) -> RunEnd {
    message.map_or(RunEnd::Silent, |text| RunEnd::Answered(text.into()))
}

//! Claude Code, in stream-json over stdio.

pub(super) mod activity;
mod history;
mod report;
mod request;
mod session;
#[cfg(test)]
mod tests;
mod work;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use self::session::Session;
use super::machine::drive;
use super::{CheckUp, Harness, Launch, Link, SignIn, probe};
use crate::config::{AgentConfig, Permissions};
use crate::conversation::agent::{Abilities, AgentExit, Event};
use crate::process::{Program, Site};

pub const TITLE: &str = "Claude Code";
/// The variables of the bot's environment that it needs.
pub const VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_MODEL",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CONFIG_DIR",
];
const HOW_TO_SIGN_IN: &str = "Run `claude auth login` as the user that the agent runs as, or set ANTHROPIC_API_KEY.";

pub fn harness(agent: &AgentConfig) -> Arc<dyn Harness> {
    Arc::new(Claude { command: agent.command.clone(), permissions: agent.permissions })
}

struct Claude {
    command: Vec<String>,
    permissions: Permissions,
}

impl Claude {
    fn program(&self, launch: &Launch) -> Program {
        let mode = match self.permissions {
            Permissions::Ask => "default",
            // Claude Code refuses `bypassPermissions` as root, so under `full` we allow each request ourselves.
            Permissions::Edits | Permissions::Full => "acceptEdits",
        };
        let arguments = [
            ["-p", "--verbose"],
            ["--input-format", "stream-json"],
            ["--output-format", "stream-json"],
            ["--permission-prompt-tool", "stdio"],
            ["--permission-mode", mode],
            // A wake-up for later is work that can be neither listed nor stopped.
            ["--disallowedTools", "CronCreate,ScheduleWakeup"],
        ];
        let mut program = probe::program(&self.command, arguments.as_flattened());
        program.command.push("--include-partial-messages".into());
        // Joined to their flags, so that no value can be read as a flag of its own.
        program.command.extend(launch.session.iter().map(|session| format!("--resume={session}")));
        program.command.extend(launch.model.iter().map(|model| format!("--model={model}")));
        // The second writes a prompt to the transcript before the model sees it, which `history` relies on.
        let switches = ["CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "CLAUDE_CODE_EAGER_FLUSH"];
        program.environment.extend(switches.map(|name| (name.to_owned(), "1".to_owned())));
        program
    }
}

impl Harness for Claude {
    fn title(&self) -> &str {
        TITLE
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            steer: true,
            history: true,
            images: true,
            choose_model: true,
            prose: true,
            settle: Duration::from_secs(2),
            ..Abilities::default()
        }
    }

    fn variables(&self) -> &'static [&'static str] {
        VARIABLES
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let (program, permissions) = (self.program(&launch), self.permissions);
        let Launch { site, session, inquire, .. } = launch;
        Box::pin(async move {
            let mut fates = Vec::new();
            // Before the agent starts, because a resume adds to the transcript.
            if let Some(session) = session.as_ref().filter(|_| !inquire.is_empty()) {
                link.emit(Event::Stage("reading the session's history".into())).await;
                let history = Box::pin(history::inquire(&site, session, inquire)).await;
                fates = history.fates;
                link.emit(Event::PassagesFromHistory(history.passages)).await;
            }
            drive(TITLE, program, site, link, Session::new(session, fates, permissions)).await
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        let command = self.command.clone();
        Box::pin(async move {
            let version = probe::version(&site, &command).await;
            let sign_in = if version.is_ok() { sign_in(&site, &command).await } else { SignIn::Unknown };
            CheckUp { version, sign_in, mode_problem: None }
        })
    }
}

async fn sign_in(site: &Site, command: &[String]) -> SignIn {
    // With the flag, a version that lacks the subcommand fails instead of taking it for a prompt.
    let status = probe::run(site, command, &["auth", "status", "--json"]).await.ok();
    let status = status.and_then(|output| serde_json::from_slice::<Value>(&output.stdout).ok());
    match status.and_then(|status| status["loggedIn"].as_bool()) {
        Some(true) => SignIn::Yes,
        Some(false) => SignIn::No(HOW_TO_SIGN_IN.into()),
        None => SignIn::Unknown,
    }
}

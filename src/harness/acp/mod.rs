//! Any agent that speaks the Agent Client Protocol over stdio.

mod check_up;
mod client;
mod content;
mod failure;
mod message;
mod mode;
mod permission;
mod start;
#[cfg(test)]
mod tests;
mod turn;

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::client::Client;
use self::start::Start;
use super::machine::drive;
use super::{CheckUp, Harness, Launch, Link, claude, codex, probe};
use crate::config::{AgentConfig, Permissions};
use crate::conversation::agent::{Abilities, AgentExit};
use crate::process::{Program, Site};

pub fn harness(agent: &AgentConfig) -> Arc<dyn Harness> {
    let known = agent.command.iter().find_map(|argument| known(argument));
    let (title, variables) = known.unwrap_or((&agent.name, &[]));
    Arc::new(Acp { title: title.into(), variables, command: agent.command.clone(), permissions: agent.permissions })
}

/// The title and own variables of a program that we know by its file or package name. Others name theirs in `pass_env`.
fn known(argument: &str) -> Option<(&'static str, &'static [&'static str])> {
    match Path::new(argument).file_name()?.to_str()?.split(['@', '.']).next()? {
        "gemini" | "gemini-cli" => Some((
            "Gemini CLI",
            &[
                "GEMINI_API_KEY",
                "GEMINI_CLI_HOME",
                "GOOGLE_API_KEY",
                "GOOGLE_CLOUD_LOCATION",
                "GOOGLE_CLOUD_PROJECT",
                "GOOGLE_GEMINI_BASE_URL",
                "GOOGLE_GENAI_USE_VERTEXAI",
            ],
        )),
        "claude-agent-acp" => Some((claude::TITLE, claude::VARIABLES)),
        "codex-acp" => Some((codex::TITLE, codex::VARIABLES)),
        "qwen" | "qwen-code" => {
            Some(("Qwen Code", &["DASHSCOPE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"]))
        }
        "opencode" | "opencode-ai" => Some((
            "opencode",
            &["OPENCODE_API_KEY", "OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_CONFIG_DIR"],
        )),
        _ => None,
    }
}

struct Acp {
    title: Arc<str>,
    variables: &'static [&'static str],
    command: Vec<String>,
    permissions: Permissions,
}

impl Acp {
    /// The protocol has no way to make an agent ask, and opencode asks for next to nothing unless it is told to.
    fn program(&self, site: &Site) -> Program {
        const VARIABLE: &str = "OPENCODE_PERMISSION";
        // Each is merged into the operator's own rules, whose narrower patterns stay.
        let rules = match self.permissions {
            Permissions::Ask => r#"{"bash":{"*":"ask"},"edit":{"*":"ask"}}"#,
            Permissions::Edits => r#"{"bash":{"*":"ask"}}"#,
            Permissions::Full => r#"{"external_directory":{"*":"allow"}}"#,
        };
        let mut program = probe::program(&self.command, &[]);
        if site.variable(VARIABLE).is_none() {
            program.environment.push((VARIABLE.to_owned(), rules.to_owned()));
        }
        program
    }
}

impl Harness for Acp {
    fn title(&self) -> &str {
        &self.title
    }

    // No steering: a second prompt joins the first in one agent, and cancels it in another. No history: a replayed
    // session names no prompt, and does not say whether its last turn finished.
    fn abilities(&self) -> Abilities {
        Abilities { images: true, choose_model: true, prose: true, ..Abilities::default() }
    }

    fn variables(&self) -> &'static [&'static str] {
        self.variables
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let Launch { site, session, model, .. } = launch;
        let (title, permissions, program) = (self.title.clone(), self.permissions, self.program(&site));
        Box::pin(async move {
            let start = Start::new(title.clone(), site.folder().to_owned(), session, model, permissions);
            drive(&title, program, site, link, Client::new(start)).await
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        Box::pin(check_up::check_up(self.title.clone(), self.permissions, self.program(&site), site))
    }
}

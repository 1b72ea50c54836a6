//! Any agent that speaks the Agent Client Protocol over stdio.

mod check_up;
mod client;
mod content;
mod failure;
mod message;
mod mode;
mod permission;
mod run;
mod session;
#[cfg(test)]
mod tests;
mod tool_call;
mod wire;

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::client::AcpClient;
use self::session::AcpSession;
use super::machine::{ImageDelivery, drive_over_pipes};
use super::{CheckUp, Harness, Launch, Link, claude, codex};
use crate::config::{AgentConfig, Permissions};
use crate::conversation::agent::{Abilities, AgentExit};
use crate::process::{Program, Site};

pub fn harness(agent: &AgentConfig) -> Arc<dyn Harness> {
    let known = agent.command.iter().find_map(|argument| known_agent(argument));
    let title = known.as_ref().map_or(agent.name.as_str(), |known| known.title);
    let variables = known.map(|known| known.variables).unwrap_or_default();
    Arc::new(AcpHarness {
        title: title.into(),
        variables,
        command: agent.command.clone(),
        permissions: agent.permissions,
    })
}

/// An agent that we know by name. Others name their variables in `pass_env`.
struct KnownAgent {
    title: &'static str,
    /// The variables of the bot's environment that it needs.
    variables: &'static [&'static str],
}

/// The agent whose file or package an argument of `command` names.
fn known_agent(argument: &str) -> Option<KnownAgent> {
    Some(match Path::new(argument).file_name()?.to_str()?.split(['@', '.']).next()? {
        "gemini" | "gemini-cli" => KnownAgent {
            title: "Gemini CLI",
            variables: &[
                "GEMINI_API_KEY",
                "GEMINI_CLI_HOME",
                "GOOGLE_API_KEY",
                "GOOGLE_CLOUD_LOCATION",
                "GOOGLE_CLOUD_PROJECT",
                "GOOGLE_GEMINI_BASE_URL",
                "GOOGLE_GENAI_USE_VERTEXAI",
            ],
        },
        "claude-agent-acp" => KnownAgent { title: claude::TITLE, variables: claude::VARIABLES },
        "codex-acp" => KnownAgent { title: codex::TITLE, variables: codex::VARIABLES },
        "qwen" | "qwen-code" => KnownAgent {
            title: "Qwen Code",
            variables: &["DASHSCOPE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"],
        },
        "opencode" | "opencode-ai" => KnownAgent {
            title: "opencode",
            variables: &["OPENCODE_API_KEY", "OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_CONFIG_DIR"],
        },
        _ => return None,
    })
}

/// The harness for one configured ACP agent.
struct AcpHarness {
    title: Arc<str>,
    variables: &'static [&'static str],
    command: Vec<String>,
    permissions: Permissions,
}

impl AcpHarness {
    /// The agent's command, with the rules for opencode in its environment.
    ///
    /// The protocol has no way to make an agent ask, and opencode asks for next to nothing unless it is told to.
    fn program(&self, site: &Site) -> Program {
        const VARIABLE: &str = "OPENCODE_PERMISSION";
        // Each is merged into the operator's own rules, whose narrower patterns stay.
        let rules = match self.permissions {
            Permissions::Ask => r#"{"bash":{"*":"ask"},"edit":{"*":"ask"}}"#,
            Permissions::Edits => r#"{"bash":{"*":"ask"}}"#,
            Permissions::Full => r#"{"external_directory":{"*":"allow"}}"#,
        };
        let mut program = Program::new(&self.command);
        if site.variable(VARIABLE).is_none() {
            program.environment.push((VARIABLE.to_owned(), rules.to_owned()));
        }
        program
    }
}

impl Harness for AcpHarness {
    fn title(&self) -> &str {
        &self.title
    }

    // No steering: a second prompt joins the first in one agent, and cancels it in another. No history: a replayed
    // session names no prompt, and does not say whether its last run finished.
    fn abilities(&self) -> Abilities {
        Abilities { images: true, choose_model: true, prose: true, ..Abilities::default() }
    }

    fn variables(&self) -> &'static [&'static str] {
        self.variables
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let Launch { site, session, model, .. } = launch;
        let title = self.title.clone();
        let program = self.program(&site);
        let session = AcpSession::new(title.clone(), site.folder().to_owned(), session, model, self.permissions);
        let client = AcpClient::new(session);
        Box::pin(async move { drive_over_pipes(&title, program, ImageDelivery::Inline, site, link, client).await })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        Box::pin(check_up::check_up(self.title.clone(), self.permissions, self.program(&site), site))
    }
}

//! Any agent that speaks the Agent Client Protocol over stdio.

mod catalog;
mod check_up;
mod client;
mod content;
mod failure;
mod known;
mod message;
mod mode;
mod permission;
mod run;
mod session;
#[cfg(test)]
mod tests;
mod tool_call;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use self::client::AcpClient;
use self::known::{KnownAgent, known_agent};
use self::session::AcpSession;
use super::machine::{ImageDelivery, drive_over_pipes};
use super::slack_tools::socket::ToolSocket;
use super::{CheckUp, Harness, Launch, Link, claude};
use crate::config::{AgentConfig, Permissions};
use crate::conversation::agent::{Abilities, AgentExit, Event, Metering, TokenCounting};
use crate::process::{Program, Site};

pub fn harness(agent: &AgentConfig) -> Arc<dyn Harness> {
    let known = agent.command.iter().find_map(|argument| known_agent(argument));
    Arc::new(AcpHarness {
        title: known.as_ref().map_or(agent.name.as_str(), |known| known.title).into(),
        known: known.unwrap_or_default(),
        command: agent.command.clone(),
        permissions: agent.permissions,
    })
}

/// The harness for one configured ACP agent.
struct AcpHarness {
    title: Arc<str>,
    known: KnownAgent,
    command: Vec<String>,
    permissions: Permissions,
}

impl AcpHarness {
    /// The agent's command, with the rules for opencode in its environment.
    ///
    /// The protocol has no way to make an agent ask, and opencode asks for next to nothing unless it is told to.
    fn program(&self, site: &Site) -> Program {
        // Each is merged into the operator's own rules, whose narrower patterns stay.
        let rules = match self.permissions {
            Permissions::Ask => r#"{"bash":{"*":"ask"},"edit":{"*":"ask"}}"#,
            Permissions::Edits => r#"{"bash":{"*":"ask"}}"#,
            Permissions::Full => r#"{"external_directory":{"*":"allow"}}"#,
        };
        let mut program = Program::new(&self.command);
        program.set_default(site, "OPENCODE_PERMISSION", rules);
        // opencode also serves its whole API on loopback, which without a password is open to every user of the machine.
        program.set_default(site, "OPENCODE_SERVER_PASSWORD", &uuid::Uuid::new_v4().to_string());
        if self.is_claude() {
            program.set_default(site, claude::CHECKLIST_SWITCH, "1");
        }
        program
    }

    /// Whether this is claude-agent-acp, which takes Claude Code's options in an extension.
    fn is_claude(&self) -> bool {
        self.known.title == claude::TITLE
    }
}

impl Harness for AcpHarness {
    fn title(&self) -> &str {
        &self.title
    }

    // No steering: a second prompt joins the first in one agent, and cancels it in another. No history: a replayed
    // session names no prompt, and does not say whether its last run finished. No plans on request: an agent's plan
    // mode need not keep it from writing.
    fn abilities(&self) -> Abilities {
        Abilities {
            images: true,
            choose_model: true,
            lists_models: true,
            effort: true,
            skills: true,
            compact: true,
            steps: true,
            system_prompt: self.is_claude(),
            prose: true,
            metering: self.known.metering.unwrap_or(Metering { tokens: TokenCounting::Unknown, reports_cost: false }),
            ..Abilities::default()
        }
    }

    fn variables(&self) -> &'static [&'static str] {
        self.known.variables
    }

    fn resume_command(&self) -> Option<&'static str> {
        self.known.resume_command
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let Launch { site, session, model, settings, .. } = launch;
        let title = self.title.clone();
        let program = self.program(&site);
        let mut session = AcpSession::new(title.clone(), site.folder().to_owned(), session, model, self.permissions);
        session.wanted_effort = settings.effort;
        if self.is_claude() {
            let options = json!({"disallowedTools": [claude::WORKTREE_TOOL]});
            let briefing = settings.briefing.map(|text| json!({"append": text}));
            session.extension = Some(json!({"systemPrompt": briefing, "claudeCode": {"options": options}}));
        }
        Box::pin(async move {
            let tools = ToolSocket::open();
            session.mcp_servers.extend(tools.iter().map(|tools| tools.description(&site)));
            let drive =
                |link| drive_over_pipes(&title, program, ImageDelivery::Inline, site, link, AcpClient::new(session));
            match tools {
                Ok(tools) => tools.serve_beside(link, drive).await,
                Err(error) => {
                    link.emit(Event::Warning(format!("The agent works without its tools for Slack: {error}"))).await;
                    drive(link).await
                }
            }
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        Box::pin(check_up::check_up(self.title.clone(), self.permissions, self.program(&site), site))
    }
}

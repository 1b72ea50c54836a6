//! Codex, through `codex app-server`.

mod ask_request;
mod check_up;
mod client;
pub(super) mod settings;
mod sign_in;
pub(super) mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::client::CodexClient;
use self::settings::CodexSettings;
use super::machine::{ImageDelivery, drive_over_pipes};
use super::{CheckUp, Harness, Launch, Link, probe};
use crate::clock::awake_now;
use crate::config::AgentConfig;
use crate::conversation::agent::{Abilities, AgentExit, Metering, TokenCounting};
use crate::process::{Program, Site};

pub const TITLE: &str = "Codex";
/// The variables of the bot's environment that Codex needs.
pub const VARIABLES: &[&str] =
    &["CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "OPENAI_API_KEY", "OPENAI_BASE_URL"];
pub const RESUME_COMMAND: &str = "codex resume";
/// The well-known slash commands of Codex's terminal. The app-server has none.
pub const COMMANDS: [&str; 16] = [
    "approvals",
    "clear",
    "compact",
    "diff",
    "fork",
    "goal",
    "init",
    "mcp",
    "model",
    "new",
    "permissions",
    "plan",
    "resume",
    "review",
    "skills",
    "status",
];

pub fn harness(agent: &AgentConfig) -> Arc<dyn Harness> {
    Arc::new(CodexHarness { agent: Arc::new(agent.clone()) })
}

/// The harness for one configured Codex.
struct CodexHarness {
    agent: Arc<AgentConfig>,
}

impl Harness for CodexHarness {
    fn title(&self) -> &str {
        TITLE
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            steer: true,
            history: true,
            goals: true,
            images: true,
            screen: false,
            choose_model: true,
            lists_models: true,
            effort: true,
            skills: true,
            compact: true,
            plans: true,
            steps: true,
            system_prompt: true,
            prose: true,
            metering: Metering { tokens: TokenCounting::AfterEachRequest, reports_cost: false },
            settle: client::SETTLE,
        }
    }

    fn variables(&self) -> &'static [&'static str] {
        VARIABLES
    }

    fn resume_command(&self) -> Option<&'static str> {
        Some(RESUME_COMMAND)
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let Launch { site, session, prompts_in_doubt, model, settings, own_clone } = launch;
        let agent = self.agent.clone();
        Box::pin(async move {
            let api_key = sign_in::api_key(&site).await;
            let mut overrides = if api_key.is_some() { sign_in::settings_for_key(&site) } else { Vec::new() };
            if settings.trusts_repo {
                overrides.push(settings::trust(site.folder()));
            }
            let mut program = program(&agent);
            program.command.extend(settings::as_arguments(overrides));
            let AgentConfig { permissions, network, .. } = *agent;
            let folder = site.folder().to_owned();
            let settings = CodexSettings {
                folder,
                permissions,
                network,
                own_clone,
                model,
                session: settings,
                api_key,
                ..CodexSettings::default()
            };
            let client = CodexClient::new(settings, session, prompts_in_doubt, awake_now());
            drive_over_pipes(TITLE, program, ImageDelivery::ByPath, site, link, client).await
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        Box::pin(check_up::check_up(self.agent.clone(), site))
    }
}

fn program(agent: &AgentConfig) -> Program {
    probe::program(&agent.command, &["app-server"])
}

//! Codex, through `codex app-server`.

mod ask_request;
mod check_up;
mod client;
pub(super) mod settings;
pub(super) mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::client::CodexClient;
use self::settings::CodexSettings;
use super::machine::{ImageDelivery, drive_over_pipes};
use super::{CheckUp, Harness, Launch, Link, probe};
use crate::clock::awake_now;
use crate::config::AgentConfig;
use crate::conversation::agent::{Abilities, AgentExit};
use crate::process::{Program, Site};

pub const TITLE: &str = "Codex";
/// The variables of the bot's environment that Codex needs.
pub const VARIABLES: &[&str] =
    &["CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "OPENAI_API_KEY", "OPENAI_BASE_URL"];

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
            prose: true,
            settle: client::SETTLE,
        }
    }

    fn variables(&self) -> &'static [&'static str] {
        VARIABLES
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let Launch { site, session, inquire, model, own_clone } = launch;
        let AgentConfig { permissions, network, .. } = *self.agent;
        let settings = CodexSettings { folder: site.folder().to_owned(), permissions, network, own_clone, model };
        let client = CodexClient::new(settings, session, inquire, awake_now());
        Box::pin(drive_over_pipes(TITLE, program(&self.agent), ImageDelivery::ByPath, site, link, client))
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        Box::pin(check_up::check_up(self.agent.clone(), site))
    }
}

fn program(agent: &AgentConfig) -> Program {
    probe::program(&agent.command, &["app-server"])
}

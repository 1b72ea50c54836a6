//! Codex, through `codex app-server`.

mod ask_request;
mod client;
pub(super) mod settings;
pub(super) mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::time::timeout;

use self::client::CodexClient;
use self::settings::CodexSettings;
use self::wire::AccountReply;
use super::lines::JsonLines;
use super::machine::{ImageDelivery, drive_over_pipes};
use super::rpc::Rpc;
use super::{CheckUp, Harness, Launch, Link, SignIn, json, probe};
use crate::clock::awake_now;
use crate::config::AgentConfig;
use crate::conversation::agent::{Abilities, AgentExit};
use crate::process::{Program, Site};

pub const TITLE: &str = "Codex";
/// The variables of the bot's environment that Codex needs.
pub const VARIABLES: &[&str] =
    &["CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "OPENAI_API_KEY", "OPENAI_BASE_URL"];
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(20);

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
        let agent = self.agent.clone();
        Box::pin(async move {
            let version = probe::version(&site, &agent.command).await;
            let account = match version {
                Ok(_) => timeout(SIGN_IN_TIMEOUT, read_account(&agent, &site)).await.ok().flatten(),
                Err(_) => None,
            };
            CheckUp { version, sign_in: account.as_ref().map_or(SignIn::Unknown, sign_in), mode_problem: None }
        })
    }
}

fn program(agent: &AgentConfig) -> Program {
    probe::program(&agent.command, &["app-server"])
}

/// Asks Codex who is signed in. Returns `None` if it does not tell.
async fn read_account(agent: &AgentConfig, site: &Site) -> Option<AccountReply> {
    let mut lines = JsonLines::spawn(TITLE, site, program(agent)).ok()?;
    let mut rpc = Rpc::unversioned();
    probe::call(&mut rpc, &mut lines, "initialize", wire::initialize_params()).await.ok()?.ok()?;
    rpc.notify("initialized", json!({}));
    let account = probe::call(&mut rpc, &mut lines, "account/read", json!({})).await;
    lines.close().await;
    Some(json::read(&account.ok()?.ok()?))
}

fn sign_in(reply: &AccountReply) -> SignIn {
    match reply.requires_openai_auth {
        Some(true) if reply.account.is_null() => SignIn::No(
            "Run `codex login` (or pipe a key to `codex login --with-api-key`) as the agent's user, with its CODEX_HOME."
                .to_owned(),
        ),
        Some(_) => SignIn::Yes,
        None => SignIn::Unknown,
    }
}

//! Greets an agent and opens a session, which is the protocol's only way to learn a version or a sign-in.

use std::sync::Arc;
use std::time::Duration;

use super::failure::{SIGN_IN_NEEDED, how_to_sign_in, quote};
use super::mode::{self, ModePlan};
use super::session::{AcpSession, check_version, initialize_params};
use super::wire::{InitializeResponse, SessionConfig};
use crate::config::Permissions;
use crate::conversation::SessionId;
use crate::harness::lines::JsonLines;
use crate::harness::rpc::Rpc;
use crate::harness::{CheckUp, ModeProblem, SignIn, json, probe};
use crate::process::{Program, Site};

const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn check_up(title: Arc<str>, permissions: Permissions, program: Program, site: Site) -> CheckUp {
    let session = AcpSession::new(title, site.folder().to_owned(), None, None, permissions);
    match start_and_examine(&session, program, &site).await {
        Ok(check_up) => check_up,
        Err(cause) => {
            CheckUp { version: Err(cause), sign_in: SignIn::Unknown, mode_problem: None, sandbox_problem: None }
        }
    }
}

async fn start_and_examine(session: &AcpSession, program: Program, site: &Site) -> Result<CheckUp, String> {
    let title = &session.title;
    let mut lines = JsonLines::spawn(title, site, program)?;
    let found = tokio::time::timeout(TIMEOUT, examine(session, &mut lines)).await;
    lines.close().await;
    found.map_err(|_| format!("{title} did not answer in {} s. Does `command` turn on ACP?", TIMEOUT.as_secs()))?
}

async fn examine(session: &AcpSession, lines: &mut JsonLines) -> Result<CheckUp, String> {
    let title = &session.title;
    let mut rpc = Rpc::standard();
    let greeting: InitializeResponse = match probe::call(&mut rpc, lines, "initialize", initialize_params()).await? {
        Ok(reply) => json::read(&reply),
        Err(error) => return Err(format!("{title} refused to start: {}", quote(&error))),
    };
    check_version(title, &greeting)?;
    let agent = &greeting.agent_info;
    let name = agent.title.as_deref().or(agent.name.as_deref()).unwrap_or(title);
    let version = format!("{name} {}", agent.version.as_deref().unwrap_or("(it gives no version)"));

    let mut mode_problem = None;
    let sign_in = match probe::call(&mut rpc, lines, "session/new", session.new_params()).await? {
        // Some agents open a session with no key, and fail at the first prompt.
        Ok(opened) => {
            if !agent.is_opencode() {
                mode_problem = try_mode(session, &json::read(&opened), &mut rpc, lines).await?;
            }
            SignIn::Unknown
        }
        Err(error) if error.code == SIGN_IN_NEEDED => {
            SignIn::No(format!("{} {}", quote(&error), how_to_sign_in(title)))
        }
        Err(error) => return Err(format!("{version} could not open a session: {}", quote(&error))),
    };
    Ok(CheckUp { version: Ok(version), sign_in, mode_problem, sandbox_problem: None })
}

/// Sets the mode as a real start would, and says what went wrong.
async fn try_mode(
    session: &AcpSession,
    opened: &SessionConfig,
    rpc: &mut Rpc<()>,
    lines: &mut JsonLines,
) -> Result<Option<ModeProblem>, String> {
    match mode::plan(&session.title, opened, session.permissions) {
        ModePlan::Warn(warning) => Ok(Some(ModeProblem::NoneAsks(warning))),
        ModePlan::Set(mode) if session.permissions != Permissions::Full => {
            let call = mode.set_call(opened.session_id.as_deref().map(SessionId::from).as_ref());
            let reply = probe::call(rpc, lines, call.method, call.params).await?;
            Ok(mode.confirm(&session.title, &reply).err().map(ModeProblem::Refused))
        }
        ModePlan::Leave | ModePlan::Keep(_) | ModePlan::Set(_) => Ok(None),
    }
}

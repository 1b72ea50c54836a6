//! Looks at an installed Codex: its version, its sign-in, and whether its sandbox starts.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::wire::{self, AccountReply, CommandReply};
use super::{TITLE, program, sign_in};
use crate::config::{AgentConfig, Permissions};
use crate::harness::lines::JsonLines;
use crate::harness::rpc::{Rpc, RpcResult};
use crate::harness::{CheckUp, SandboxProblem, SignIn, json, probe};
use crate::process::Site;

const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// The code of a call that Codex understood and could not carry out.
const INTERNAL_ERROR: i64 = -32603;

pub async fn check_up(agent: Arc<AgentConfig>, site: Site) -> CheckUp {
    let version = probe::version(&site, &agent.command).await;
    let (sign_in, sandbox_problem) = match version {
        Ok(_) => (read_sign_in(&agent, &site).await, try_sandbox(&agent, &site).await),
        Err(_) => (SignIn::Unknown, None),
    };
    CheckUp { version, sign_in, mode_problem: None, sandbox_problem }
}

async fn read_sign_in(agent: &AgentConfig, site: &Site) -> SignIn {
    if sign_in::api_key(site).await.is_some() {
        return SignIn::Yes;
    }
    let Ok(Ok(reply)) = call_once(agent, site, "account/read", json!({})).await else { return SignIn::Unknown };
    let AccountReply { requires_openai_auth, account } = json::read(&reply);
    match requires_openai_auth {
        Some(true) if account.is_null() => {
            SignIn::No("Run `codex login` as the agent's user, with its CODEX_HOME, or set CODEX_API_KEY.".to_owned())
        }
        Some(_) => SignIn::Yes,
        None => SignIn::Unknown,
    }
}

/// Has Codex run `true` in the sandbox that a turn's commands get. No model takes part.
async fn try_sandbox(agent: &AgentConfig, site: &Site) -> Option<SandboxProblem> {
    let sandbox = match agent.permissions {
        Permissions::Ask => "readOnly",
        Permissions::Edits => "workspaceWrite",
        Permissions::Full => return None,
    };
    let params = json!({
        "command": ["true"],
        "sandboxPolicy": {"type": sandbox, "networkAccess": agent.network},
        // Codex's own time-out would make a slow machine look like a failed command.
        "timeoutMs": 2 * CALL_TIMEOUT.as_millis(),
    });
    match call_once(agent, site, "command/exec", params).await {
        Ok(reply) => sandbox_problem(reply),
        Err(cause) => Some(SandboxProblem::Untried(cause)),
    }
}

fn sandbox_problem(reply: RpcResult) -> Option<SandboxProblem> {
    let CommandReply { exit_code, stderr } = match reply {
        Ok(reply) => json::read(&reply),
        Err(error) if error.code == INTERNAL_ERROR => return Some(SandboxProblem::Fails(error.message)),
        Err(error) => return Some(SandboxProblem::Untried(error.message)),
    };
    match (exit_code, stderr) {
        (Some(0), _) => None,
        (Some(_), Some(stderr)) => Some(SandboxProblem::Fails(stderr.into())),
        (Some(code), None) => Some(SandboxProblem::Fails(format!("a command exited with status {code}"))),
        (None, _) => Some(SandboxProblem::Untried(format!("{TITLE} gave no exit status"))),
    }
}

/// Starts Codex for one call. The outer error says why there is no reply.
async fn call_once(agent: &AgentConfig, site: &Site, method: &str, params: Value) -> Result<RpcResult, String> {
    let call = async {
        let mut lines = JsonLines::spawn(TITLE, site, program(agent)).map_err(|error| error.to_string())?;
        let mut rpc = Rpc::unversioned();
        probe::call(&mut rpc, &mut lines, "initialize", wire::initialize_params())
            .await?
            .map_err(|error| error.message)?;
        rpc.notify("initialized", json!({}));
        let reply = probe::call(&mut rpc, &mut lines, method, params).await;
        lines.close().await;
        reply
    };
    let too_late = |_| format!("{TITLE} gave no answer within {} s", CALL_TIMEOUT.as_secs());
    timeout(CALL_TIMEOUT, call).await.map_err(too_late)?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::rpc::RpcError;

    #[test]
    fn only_a_command_that_was_tried_says_anything_of_the_sandbox() {
        let error = |code| Err(RpcError { code, message: "no".into(), data: Value::Null });
        let fails = |words: &str| Some(SandboxProblem::Fails(words.into()));
        let untried = |words: &str| Some(SandboxProblem::Untried(words.into()));
        for (reply, problem) in [
            (Ok(json!({"exitCode": 0, "stderr": "a warning"})), None),
            (Ok(json!({"exitCode": 1, "stderr": "bwrap: no"})), fails("bwrap: no")),
            (Ok(json!({"exitCode": 159, "stderr": ""})), fails("a command exited with status 159")),
            (error(INTERNAL_ERROR), fails("no")),
            (error(-32601), untried("no")),
            (Ok(json!({})), untried("Codex gave no exit status")),
        ] {
            assert_eq!(sandbox_problem(reply), problem);
        }
    }
}

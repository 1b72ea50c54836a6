//! Greets an agent and opens a session, which is the protocol's only way to learn a version or a sign-in.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::failure::{SIGN_IN_NEEDED, how_to_sign_in, quote};
use super::mode::{self, Plan};
use super::start::{Start, greeting, is_opencode, mismatch};
use crate::config::Permissions;
use crate::harness::lines::Lines;
use crate::harness::machine::words;
use crate::harness::rpc::Rpc;
use crate::harness::{CheckUp, ModeProblem, SignIn, probe};
use crate::process::{Program, Site};

const PATIENCE: Duration = Duration::from_secs(60);

pub async fn check_up(title: Arc<str>, permissions: Permissions, program: Program, site: Site) -> CheckUp {
    let found = match Lines::spawn(&title, &site, program) {
        Ok(mut lines) => {
            let start = Start::new(title.clone(), site.folder().to_owned(), None, None, permissions);
            let found = tokio::time::timeout(PATIENCE, examine(&start, &mut lines)).await;
            lines.close().await;
            let late = || format!("{title} did not answer in {} s. Does `command` turn on ACP?", PATIENCE.as_secs());
            found.unwrap_or_else(|_| Err(late()))
        }
        Err(cause) => Err(cause),
    };
    found.unwrap_or_else(|cause| CheckUp { version: Err(cause), sign_in: SignIn::Unknown, mode_problem: None })
}

async fn examine(start: &Start, lines: &mut Lines) -> Result<CheckUp, String> {
    let title = &start.title;
    let mut rpc = Rpc::standard();
    let hello = probe::call(&mut rpc, lines, "initialize", greeting()).await?;
    let hello = hello.map_err(|refusal| format!("{title} refused to start: {}", quote(&refusal)))?;
    mismatch(title, &hello).map_or(Ok(()), Err)?;
    let about = &hello["agentInfo"];
    let name = words(&about["title"]).or(words(&about["name"])).unwrap_or(title);
    let version = format!("{name} {}", words(&about["version"]).unwrap_or("(it gives no version)"));

    let mut mode_problem = None;
    let sign_in = match probe::call(&mut rpc, lines, "session/new", start.place()).await? {
        // Some agents open a session with no key, and fail at the first prompt.
        Ok(opened) => {
            if !is_opencode(&hello) {
                mode_problem = try_mode(start, &opened, &mut rpc, lines).await?;
            }
            SignIn::Unknown
        }
        Err(refusal) if refusal.code == SIGN_IN_NEEDED => {
            SignIn::No(format!("{} {}", quote(&refusal), how_to_sign_in(title)))
        }
        Err(refusal) => return Err(format!("{version} could not open a session: {}", quote(&refusal))),
    };
    Ok(CheckUp { version: Ok(version), sign_in, mode_problem })
}

async fn try_mode(
    start: &Start,
    opened: &Value,
    rpc: &mut Rpc<()>,
    lines: &mut Lines,
) -> Result<Option<ModeProblem>, String> {
    match mode::plan(&start.title, opened, start.permissions) {
        Plan::Warn(warning) => Ok(Some(ModeProblem::NoneAsks(warning))),
        Plan::Set(mode) if start.permissions != Permissions::Full => {
            let (method, params) = mode.request(words(&opened["sessionId"]).map(Into::into).as_ref());
            let reply = probe::call(rpc, lines, method, params).await?;
            Ok(mode.confirm(&start.title, &reply).err().map(ModeProblem::Refused))
        }
        Plan::Leave | Plan::Keep(_) | Plan::Set(_) => Ok(None),
    }
}

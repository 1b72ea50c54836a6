//! Short questions to an agent's program, for a check-up.

use std::time::Duration;

use serde_json::Value;

use super::lines::{Line, Lines};
use super::rpc::{Incoming, Refusal, Rpc};
use crate::process::{Program, ProgramOutput, Site};

const PATIENCE: Duration = Duration::from_secs(30);
const OUTPUT_LIMIT: u64 = 1 << 20;

/// `command` with `arguments` after it, on pipes.
pub fn program(command: &[String], arguments: &[&str]) -> Program {
    let arguments = arguments.iter().map(|&argument| argument.to_owned());
    Program { command: command.iter().cloned().chain(arguments).collect(), environment: Vec::new(), terminal: None }
}

/// Runs `command` with `arguments` to its end, whatever its exit status.
pub async fn run(site: &Site, command: &[String], arguments: &[&str]) -> Result<ProgramOutput, String> {
    match tokio::time::timeout(PATIENCE, site.run(program(command, arguments), OUTPUT_LIMIT)).await {
        Ok(output) => output.map_err(|error| error.to_string()),
        Err(_) => Err(format!("`{}` got no answer within {} s", arguments.join(" "), PATIENCE.as_secs())),
    }
}

/// The first line that `command --version` prints, or why there is none.
pub async fn version(site: &Site, command: &[String]) -> Result<String, String> {
    let ProgramOutput { stdout, ending } = run(site, command, &["--version"]).await?;
    let name = command.first().map_or("", String::as_str);
    if ending.code != Some(0) {
        return Err(format!("{name} {ending}"));
    }
    let stdout = String::from_utf8_lossy(&stdout);
    let first = stdout.lines().chain(ending.stderr.lines()).map(str::trim).find(|line| !line.is_empty());
    first.map(str::to_owned).ok_or_else(|| format!("{name} printed no version"))
}

/// Makes one call and waits for its reply. The outer error is why the agent is of no further use.
pub async fn call(
    rpc: &mut Rpc<()>,
    lines: &mut Lines,
    method: &str,
    params: Value,
) -> Result<Result<Value, Refusal>, String> {
    rpc.call(method, params, ());
    loop {
        rpc.take_outgoing().iter().for_each(|frame| lines.send(frame));
        let Line::Frame(frame) = lines.next().await? else { continue };
        match rpc.receive(frame) {
            Some(Incoming::Reply((), reply)) => return Ok(reply),
            Some(Incoming::Request { id, method, .. }) => rpc.refuse(id, &method),
            Some(Incoming::Notification { .. }) | None => {}
        }
    }
}

//! Short commands and calls where an agent runs, as for a check-up.

use std::time::Duration;

use serde_json::Value;

use super::lines::{JsonLines, Line};
use super::rpc::{Rpc, RpcMessage, RpcResult};
use crate::process::{Program, ProgramOutput, Site};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// The program that runs `command` with `arguments` after it, on pipes.
pub fn program(command: &[String], arguments: &[&str]) -> Program {
    Program::new(command.iter().map(String::as_str).chain(arguments.iter().copied()))
}

/// Runs `command` with `arguments` to its end, whatever its exit status.
pub async fn run(site: &Site, command: &[String], arguments: &[&str]) -> Result<ProgramOutput, String> {
    match tokio::time::timeout(TIMEOUT, site.run(program(command, arguments), MAX_OUTPUT_BYTES)).await {
        Ok(output) => output.map_err(|error| error.to_string()),
        Err(_) => Err(timed_out(arguments)),
    }
}

/// The error for a run that took too long. Only [`run_script`] has no `arguments` to name it by.
fn timed_out(arguments: &[&str]) -> String {
    match arguments {
        [] => format!("a shell script did not end within {} s", TIMEOUT.as_secs()),
        _ => format!("`{}` got no answer within {} s", arguments.join(" "), TIMEOUT.as_secs()),
    }
}

/// Runs a shell script with `arguments` to its end, whatever its exit status.
pub async fn run_script(site: &Site, script: &str, arguments: Vec<String>) -> Result<ProgramOutput, String> {
    let mut command = Vec::from(["sh", "-c", script, "sh"].map(String::from));
    command.extend(arguments);
    run(site, &command, &[]).await
}

/// The first line that `command --version` prints, or why there is none.
pub async fn version(site: &Site, command: &[String]) -> Result<String, String> {
    let ProgramOutput { stdout, ending } = run(site, command, &["--version"]).await?;
    let name = command.first().map_or("", String::as_str);
    if !ending.success() {
        return Err(format!("{name} {ending}"));
    }
    let stdout = String::from_utf8_lossy(&stdout);
    let first = stdout.lines().chain(ending.stderr.lines()).map(str::trim).find(|line| !line.is_empty());
    first.map(str::to_owned).ok_or_else(|| format!("{name} printed no version"))
}

/// Makes one call and waits for its reply. The outer error says why the agent is of no further use.
pub async fn call(rpc: &mut Rpc<()>, lines: &mut JsonLines, method: &str, params: Value) -> Result<RpcResult, String> {
    rpc.call(method, params, ());
    loop {
        for frame in rpc.take_outgoing() {
            lines.send(&frame);
        }
        let Line::Frame(frame) = lines.next().await? else { continue };
        match rpc.receive(frame) {
            Some(RpcMessage::Reply((), reply)) => return Ok(reply),
            Some(RpcMessage::Request(request)) => rpc.refuse(request.id, &request.method),
            Some(RpcMessage::Notification { .. }) | None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_out_says_what_took_too_long() {
        assert_eq!(timed_out(&["--version"]), "`--version` got no answer within 30 s");
        assert_eq!(timed_out(&[]), "a shell script did not end within 30 s");
    }
}

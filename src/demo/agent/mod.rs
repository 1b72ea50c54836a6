//! An agent that speaks ACP and follows a script instead of a model. The demo, the tests and the benchmarks use it.
//!
//! [`ScriptAction`] lists the words that it knows. A process holds one session, and needs no async runtime.

mod journal;
mod script;
mod turn;

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use journal::Journal;
pub use journal::{JournalEntry, JournalItem, history};
pub use script::ScriptAction;

/// The hidden subcommand that runs it.
pub const SUBCOMMAND: &str = "scripted-agent";

/// The error codes of JSON-RPC and ACP.
const NO_SUCH_METHOD: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;
const NOT_FOUND: i32 = -32002;

/// The `result` or the `error` with which a request is answered.
type RpcReply = Result<Value, Value>;

/// Run the scripted agent
#[derive(clap::Args)]
pub struct ScriptedAgent {
    /// The folder that holds its sessions.
    sessions: PathBuf,
}

impl ScriptedAgent {
    /// Serves ACP on stdin and stdout until stdin closes.
    pub fn run(self) -> ExitCode {
        match self.serve(&mut ClientFrames::on_stdio()) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("scripted agent: {error}");
                ExitCode::FAILURE
            }
        }
    }

    fn serve(&self, client: &mut ClientFrames) -> io::Result<()> {
        let mut session = None;
        while let Some(frame) = client.next()? {
            let params = &frame["params"];
            let outcome = match (frame["method"].as_str(), &mut session) {
                (Some("initialize"), _) => Ok(json!({
                    "protocolVersion": 1,
                    "agentCapabilities": {"loadSession": true, "promptCapabilities": {"image": true}},
                    "agentInfo": {"name": SUBCOMMAND, "title": "Scripted agent", "version": env!("CARGO_PKG_VERSION")},
                })),
                (Some("session/new"), _) => {
                    Ok(json!({"sessionId": session.insert(Journal::create(&self.sessions)?).session}))
                }
                (Some("session/load"), _) => {
                    let resumed = Journal::resume(&self.sessions, params["sessionId"].as_str().unwrap_or_default());
                    match resumed {
                        Ok(journal) => {
                            session = Some(journal);
                            Ok(json!({}))
                        }
                        Err(error) => Err(rpc_error(NOT_FOUND, &format!("Session not found: {error}"))),
                    }
                }
                (Some("session/prompt"), Some(journal)) => turn::play(client, journal, &prompt_text(params))?,
                (Some("session/cancel"), Some(journal)) => {
                    journal.record(JournalItem::Cancel)?;
                    continue;
                }
                (Some(method), _) => Err(rpc_error(NO_SUCH_METHOD, &format!("The scripted agent can't {method} now"))),
                (None, _) => continue,
            };
            match (frame.get("id"), outcome) {
                (Some(id), Ok(result)) => send(json!({"id": id, "result": result}))?,
                (Some(id), Err(error)) => send(json!({"id": id, "error": error}))?,
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// The frames that the client sends.
struct ClientFrames {
    lines: Receiver<io::Result<String>>,
    /// Requests that came during a turn, and wait for its end.
    postponed: VecDeque<Value>,
}

impl ClientFrames {
    /// Reads stdin on an OS thread, so that a turn can wait for a frame with a timeout.
    fn on_stdio() -> Self {
        let (sender, lines) = mpsc::sync_channel(1);
        std::thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.send(line)));
        Self { lines, postponed: VecDeque::new() }
    }

    /// The next frame, or nothing once stdin has closed.
    fn next(&mut self) -> io::Result<Option<Value>> {
        match self.postponed.pop_front() {
            Some(frame) => Ok(Some(frame)),
            None => self.lines.recv().ok().map(parse).transpose(),
        }
    }
}

fn parse(line: io::Result<String>) -> io::Result<Value> {
    Ok(serde_json::from_str(&line?)?)
}

fn send(mut frame: Value) -> io::Result<()> {
    frame["jsonrpc"] = "2.0".into();
    io::stdout().write_all(format!("{frame}\n").as_bytes())
}

fn rpc_error(code: i32, message: &str) -> Value {
    json!({"code": code, "message": message})
}

/// The text of a prompt. Any other block is named on a line of its own, ahead of the text.
fn prompt_text(params: &Value) -> String {
    let blocks = || params["prompt"].as_array().into_iter().flatten();
    let others = blocks().filter_map(|block| block["type"].as_str().filter(|kind| *kind != "text"));
    let texts = blocks().filter_map(|block| block["text"].as_str());
    others.map(|kind| format!("[{kind}]")).chain(texts.map(Into::into)).collect::<Vec<_>>().join("\n")
}

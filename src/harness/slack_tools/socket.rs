//! Serves the tools on a socket of their own, for an agent that can only be given an MCP server to start.
//!
//! That server is `turnwatch attach`, a plain pipe. This socket speaks nothing but MCP, so it can give no instruction.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{Framed, LinesCodec};

use super::mcp::{self, McpAction};
use super::{OpenToolCalls, SERVER};
use crate::conversation::agent::{AgentExit, Event, Instruction};
use crate::harness::Link;
use crate::process::{ATTACH, Site, TOOL_SOCKET_PREFIX, socket_address};

/// How many connections are served at once. An agent makes one, and perhaps another for each helper.
const MAX_CONNECTIONS: usize = 32;
/// The pause after a connection could not be accepted, as when too many files are open.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How many calls of one connection wait for their results. Further ones are not read meanwhile.
const MAX_OPEN_CALLS: usize = 32;
const MAX_LINE_BYTES: usize = 1 << 20;

/// The open calls of all connections.
type SharedCalls = Arc<Mutex<OpenToolCalls<oneshot::Sender<Result<String, String>>>>>;

/// A socket that listens, and that nobody serves yet.
pub struct ToolSocket {
    name: String,
    listener: UnixListener,
}

impl ToolSocket {
    pub fn open() -> io::Result<Self> {
        let name = format!("{TOOL_SOCKET_PREFIX}{}", uuid::Uuid::new_v4().simple());
        Ok(Self { listener: UnixListener::bind(socket_address(&name))?, name })
    }

    /// The server as ACP's `mcpServers` describes it.
    pub fn description(&self, site: &Site) -> Value {
        let binary = site.installed_binary();
        json!({"name": SERVER, "command": binary.to_string_lossy(), "args": [ATTACH, self.name], "env": []})
    }

    /// Serves the tools for as long as the agent runs. `run` gets the link without their results.
    pub async fn serve_beside<F: Future<Output = AgentExit>>(
        self,
        link: Link,
        run: impl FnOnce(Link) -> F,
    ) -> AgentExit {
        let Link { instructions, events } = link;
        let (to_agent, for_agent) = mpsc::unbounded_channel();
        let calls = SharedCalls::default();
        tokio::select! {
            exit = run(Link { instructions: for_agent, events: events.clone() }) => exit,
            never = sort_instructions(instructions, to_agent, &calls) => match never {},
            never = self.accept(&events, &calls) => match never {},
        }
    }

    async fn accept(&self, events: &mpsc::Sender<Event>, calls: &SharedCalls) -> Infallible {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(_) = connections.next() => {}
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    // An abstract socket has no permissions, so any user of the machine could connect.
                    Ok((stream, _)) if is_own_user(&stream) => connections.push(serve(stream, events, calls)),
                    Ok(_) => {}
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                },
            }
        }
    }
}

impl Drop for ToolSocket {
    fn drop(&mut self) {
        if cfg!(not(target_os = "linux")) {
            std::fs::remove_file(socket_address(&self.name)).ok();
        }
    }
}

fn is_own_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw())
}

/// Gives each result to its caller, and every other instruction to the agent. Their end is passed on too.
async fn sort_instructions(
    mut instructions: mpsc::UnboundedReceiver<Instruction>,
    to_agent: mpsc::UnboundedSender<Instruction>,
    calls: &SharedCalls,
) -> Infallible {
    while let Some(instruction) = instructions.recv().await {
        match instruction {
            Instruction::ToolResult(id, result) => {
                let caller = calls.lock().close(&id);
                caller.and_then(|caller| caller.send(result).ok());
            }
            other => _ = to_agent.send(other),
        }
    }
    drop(to_agent);
    std::future::pending().await
}

/// Answers one client's messages until either side is gone. A call that waits for its result holds up no other.
///
/// It only ever returns `None`. The `Option` lets `?` end the connection.
async fn serve(stream: UnixStream, events: &mpsc::Sender<Event>, calls: &SharedCalls) -> Option<Infallible> {
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let mut replies = FuturesUnordered::new();
    loop {
        let reply: Value = tokio::select! {
            Some(reply) = replies.next() => reply?,
            line = lines.next(), if replies.len() < MAX_OPEN_CALLS => {
                match mcp::handle(&serde_json::from_str(&line?.ok()?).unwrap_or_default()) {
                    McpAction::Nothing => continue,
                    McpAction::Reply(reply) => reply,
                    McpAction::Call(id, call) => {
                        let (caller, result) = oneshot::channel();
                        let event = calls.lock().open(call, caller);
                        events.send(event).await.ok()?;
                        replies.push(async move { Some(mcp::tool_result(&id, result.await.ok()?)) });
                        continue;
                    }
                }
            }
        };
        lines.send(reply.to_string()).await.ok()?;
    }
}

//! Codex, through `codex app-server`.
//!
//! [`client::Client`] makes every decision and does no I/O. This file carries its frames, events and timers.

mod client;
mod settings;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use self::client::{Client, Effect, Input};
use self::settings::Settings;
use super::lines::{Line, Lines};
use super::rpc::{Incoming, Rpc};
use super::{CheckUp, Harness, Launch, Link, SignIn, probe};
use crate::config::Agent;
use crate::conversation::agent::{Abilities, Event, Exit};
use crate::process::Site;

const TITLE: &str = "Codex";
const SIGN_IN_PATIENCE: Duration = Duration::from_secs(20);

pub fn harness(agent: &Agent) -> Arc<dyn Harness> {
    Arc::new(Codex(Arc::new(agent.clone())))
}

struct Codex(Arc<Agent>);

impl Harness for Codex {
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
        &["CODEX_HOME", "CODEX_API_KEY", "CODEX_CA_CERTIFICATE", "OPENAI_API_KEY", "OPENAI_BASE_URL"]
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, Exit> {
        let agent = self.0.clone();
        Box::pin(async move {
            let mut lines = match spawn(&agent, &launch.site) {
                Ok(lines) => lines,
                Err(cause) => return Exit::Failed(cause),
            };
            let settings = Settings {
                folder: launch.site.folder().to_owned(),
                permissions: agent.permissions,
                network: agent.network,
                own_clone: launch.own_clone,
                model: launch.model,
            };
            let client = Client::new(settings, launch.session, launch.inquire, Instant::now().into_std());
            let exit = drive(client, &mut lines, link).await;
            lines.close().await;
            exit
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        let agent = self.0.clone();
        Box::pin(async move {
            let version = probe::version(&site, &agent.command).await;
            let account = match version {
                Ok(_) => timeout(SIGN_IN_PATIENCE, read_account(&agent, &site)).await.ok().flatten(),
                Err(_) => None,
            };
            CheckUp { version, sign_in: account.as_ref().map_or(SignIn::Unknown, sign_in) }
        })
    }
}

fn spawn(agent: &Agent, site: &Site) -> Result<Lines, String> {
    Lines::spawn(TITLE, site, probe::program(&agent.command, &["app-server"]))
}

async fn drive(mut client: Client, lines: &mut Lines, mut link: Link) -> Exit {
    let mut hunts = FuturesUnordered::new();
    loop {
        for frame in client.take_frames() {
            lines.send(&frame);
        }
        for effect in client.take_effects() {
            match effect {
                Effect::Emit(event) => link.emit(event).await,
                Effect::EndStrays { stop, which, age } => {
                    hunts.push(lines.handle().end_strays(which, age).map(move |ended| (stop, ended)));
                }
                Effect::Exit(exit) => return exit,
            }
        }
        let wake = client.wake().map(Instant::from_std);
        // In this order, so that a flood of output cannot hold up a Stop.
        let input = tokio::select! {
            biased;
            instruction = link.instructions.recv() => match instruction {
                Some(instruction) => Input::Instruction(instruction),
                None => return Exit::Ended,
            },
            Some((stop, ended)) = hunts.next() => {
                let ended = ended.inspect_err(|error| tracing::warn!(%error, "could not look for stray processes"));
                Input::StraysEnded(stop, ended.ok())
            }
            line = lines.next() => match line {
                Ok(Line::Frame(frame)) => Input::Frame(frame),
                Ok(Line::Noise(warning)) => {
                    link.emit(Event::Warning(warning)).await;
                    continue;
                }
                Err(cause) => return Exit::Failed(cause),
            },
            () = async { sleep_until(wake.unwrap_or_else(Instant::now)).await }, if wake.is_some() => Input::Tick,
        };
        client.handle(input, Instant::now().into_std());
    }
}

/// `None` if Codex does not tell.
async fn read_account(agent: &Agent, site: &Site) -> Option<Value> {
    let mut lines = spawn(agent, site).ok()?;
    let mut rpc = Rpc::bare();
    rpc.call("initialize", wire::initialize(), ());
    next_reply(&mut rpc, &mut lines).await?;
    rpc.notify("initialized", json!({}));
    rpc.call("account/read", json!({}), ());
    let account = next_reply(&mut rpc, &mut lines).await;
    lines.close().await;
    account
}

async fn next_reply(rpc: &mut Rpc<()>, lines: &mut Lines) -> Option<Value> {
    for frame in rpc.take_outgoing() {
        lines.send(&frame);
    }
    loop {
        if let Line::Frame(frame) = lines.next().await.ok()?
            && let Some(Incoming::Reply((), result)) = rpc.receive(frame)
        {
            return result.ok();
        }
    }
}

fn sign_in(account: &Value) -> SignIn {
    match account["requiresOpenaiAuth"].as_bool() {
        Some(true) if account["account"].is_null() => SignIn::No(
            "Run `codex login` (or pipe a key to `codex login --with-api-key`) as the agent's user, with its CODEX_HOME."
                .to_owned(),
        ),
        Some(_) => SignIn::Yes,
        None => SignIn::Unknown,
    }
}

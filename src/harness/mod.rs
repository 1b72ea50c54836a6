//! Drives an agent's program, and translates between it and [`crate::conversation::agent`].
//!
//! Each kind of agent has a folder, in which a `client` is its protocol as a state machine. They share `machine`,
//! which has the driver, the clock and the open asks, and `translate`, which puts what they read in the thread's terms.

mod acp;
mod claude;
mod codex;
mod draft;
mod errors;
mod json;
pub(crate) mod lines;
mod machine;
mod open_calls;
mod probe;
mod readable;
mod recent;
mod rpc;
mod slack_tools;
pub(crate) mod terminal;
mod translate;
mod variables;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use self::readable::Readable;
use crate::config::{AgentConfig, AgentKind, Environment};
use crate::conversation::agent::{Abilities, AgentExit, Event, Instruction, SessionSettings};
use crate::conversation::{PromptId, SessionId};
use crate::process::Site;

/// One way of talking to an agent.
pub trait Harness: Send + Sync {
    /// What people call the agent, as in "Couldn't stop Codex."
    fn title(&self) -> &str;

    /// What the core may ask of this harness.
    fn abilities(&self) -> Abilities;

    /// The variables of the bot's environment that this agent needs, such as its own key. See [`own_variables`].
    fn variables(&self) -> &'static [&'static str];

    /// The words that resume a session at a terminal when its id follows them, if they are known.
    fn resume_command(&self) -> Option<&'static str> {
        None
    }

    /// Runs one agent process until it exits or the instructions end.
    ///
    /// Dropping the future, at any point, ends the process and everything that it started.
    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit>;

    /// Looks at the installed agent without spending a token.
    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp>;
}

/// What one agent process starts with.
pub struct Launch {
    /// Where the agent runs. It is open already, and has the agent's whole environment.
    pub site: Site,
    /// The session to resume.
    pub session: Option<SessionId>,
    /// Prompts that an earlier process was given, whose fate is wanted in [`Event::Ready`].
    pub prompts_in_doubt: Vec<PromptId>,
    pub model: Option<String>,
    pub settings: SessionSettings,
    /// The folder is this thread's own clone, so the agent may write to its `.git`.
    pub own_clone: bool,
}

/// The channels between a harness and its thread.
pub struct Link {
    pub instructions: mpsc::UnboundedReceiver<Instruction>,
    pub events: mpsc::Sender<Event>,
}

impl Link {
    /// Sends an event. This waits while the thread is behind, which holds back a flooding agent.
    async fn emit(&self, event: Event) {
        if self.events.send(event).await.is_err() {
            tracing::debug!("an agent's event came after its thread had let go of it");
        }
    }
}

/// What `turnwatch doctor` learns of an agent.
#[derive(Serialize, Deserialize)]
pub struct CheckUp {
    /// The version, or why it could not be run.
    pub version: Result<String, String>,
    pub sign_in: SignIn,
    pub mode_problem: Option<ModeProblem>,
    /// A host of an earlier version leaves this out.
    #[serde(default)]
    pub sandbox_problem: Option<SandboxProblem>,
}

/// Why the agent's own sandbox, which `permissions` needs, is not known to work.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SandboxProblem {
    /// A command failed in it, with these words.
    Fails(String),
    /// No command could be tried, for this reason.
    Untried(String),
}

/// Why an agent may not ask as `permissions` wants it to, as a sentence.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ModeProblem {
    /// The agent has modes, and none is known to ask. It runs, with a warning in the thread.
    NoneAsks(String),
    /// The agent did not take the mode that asks, so it is given no work.
    Refused(String),
}

/// Whether an agent is signed in.
#[derive(Serialize, Deserialize)]
pub enum SignIn {
    Yes,
    /// It is not, and this says how to sign in.
    No(String),
    /// The agent has no way to tell.
    Unknown,
}

/// The harness for a configured agent.
pub fn for_agent(agent: &AgentConfig) -> Arc<dyn Harness> {
    let harness = match &agent.kind {
        AgentKind::Codex => codex::harness(agent),
        AgentKind::Claude => claude::harness(agent),
        AgentKind::Acp => acp::harness(agent),
        AgentKind::Terminal(profile) => terminal::harness(agent, profile),
    };
    Arc::new(Readable(harness))
}

/// The names of the variables in the bot's `environment` that this agent needs.
pub fn own_variables<'a>(agent: &AgentConfig, environment: &'a Environment) -> Vec<&'a str> {
    variables::matching(for_agent(agent).variables(), agent, environment)
}

/// Runs slow work away from the async OS thread, and passes its panic on.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

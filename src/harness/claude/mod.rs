//! Claude Code, in stream-json over stdio.

pub(super) mod activity;
mod catalog;
mod checklist;
mod client;
mod history;
mod report;
mod steps;
mod tasks;
#[cfg(test)]
mod tests;
mod tool_request;
mod trust;
mod usage;
pub(super) mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use self::client::{ClaudeClient, ClaudeSettings};
use self::wire::AuthStatus;
use super::machine::{ImageDelivery, drive_over_pipes};
use super::{CheckUp, Harness, Launch, Link, SignIn, json, probe};
use crate::config::{AgentConfig, Permissions};
use crate::conversation::agent::{Abilities, AgentExit, Event, Metering, TokenCounting};
use crate::process::{Program, Site};

pub const TITLE: &str = "Claude Code";
/// The variables of the bot's environment that Claude Code needs.
pub const VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_*",
    "ANTHROPIC_BETAS",
    "ANTHROPIC_CUSTOM_*",
    "ANTHROPIC_DEFAULT_*",
    "ANTHROPIC_FOUNDRY_*",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_SMALL_FAST_*",
    "ANTHROPIC_VERTEX_*",
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_CLIENT_*",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_SKIP_BEDROCK_AUTH",
    "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
    "CLAUDE_CODE_SKIP_VERTEX_AUTH",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CONFIG_DIR",
];
pub const RESUME_COMMAND: &str = "claude --resume";
/// Claude Code's well-known slash commands, for where it lists none.
pub const COMMANDS: [&str; 12] =
    ["clear", "compact", "config", "context", "effort", "goal", "init", "mcp", "model", "plan", "resume", "usage"];
/// The variable that gives the model its tools for a checklist, which most models lack otherwise.
pub const CHECKLIST_SWITCH: &str = "CLAUDE_CODE_ENABLE_TODO_TOOLS";
/// The variable that has each message written to the transcript at once.
pub const EAGER_FLUSH_SWITCH: &str = "CLAUDE_CODE_EAGER_FLUSH";
/// The tool that would take the work off the thread's folder and branch.
pub const WORKTREE_TOOL: &str = "EnterWorktree";
const HOW_TO_SIGN_IN: &str = "Run `claude auth login` as the user that the agent runs as, or set ANTHROPIC_API_KEY.";

pub fn harness(agent: &AgentConfig) -> Arc<dyn Harness> {
    Arc::new(ClaudeHarness { command: agent.command.clone(), permissions: agent.permissions })
}

/// The harness for one configured Claude Code.
struct ClaudeHarness {
    command: Vec<String>,
    permissions: Permissions,
}

impl ClaudeHarness {
    fn program(&self, launch: &Launch) -> Program {
        let arguments = [
            ["-p", "--verbose"],
            ["--input-format", "stream-json"],
            ["--output-format", "stream-json"],
            ["--permission-prompt-tool", "stdio"],
            ["--permission-mode", permission_mode(self.permissions)],
            // A wake-up for later is work that can be neither listed nor stopped.
            ["--disallowedTools", "CronCreate,ScheduleWakeup"],
            ["--disallowedTools", WORKTREE_TOOL],
        ];
        let mut program = probe::program(&self.command, arguments.as_flattened());
        program.command.push("--include-partial-messages".into());
        // Each value is joined to its flag, so that none can be read as a flag of its own.
        program.command.extend(launch.session.iter().map(|session| format!("--resume={session}")));
        program.command.extend(launch.model.iter().map(|model| format!("--model={model}")));
        program.command.extend(launch.settings.effort.iter().map(|effort| format!("--effort={effort}")));
        program.set_default(&launch.site, CHECKLIST_SWITCH, "1");
        program.environment.push(("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS".into(), "1".into()));
        // `history` relies on a prompt being in the transcript before the model sees it.
        program.environment.push((EAGER_FLUSH_SWITCH.into(), "1".into()));
        program
    }
}

/// The mode that Claude Code works in when it is not planning.
pub fn permission_mode(permissions: Permissions) -> &'static str {
    match permissions {
        Permissions::Ask => "default",
        // Claude Code refuses `bypassPermissions` as root, so under `full` we allow each ask ourselves.
        Permissions::Edits | Permissions::Full => "acceptEdits",
    }
}

impl Harness for ClaudeHarness {
    fn title(&self) -> &str {
        TITLE
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            steer: true,
            history: true,
            images: true,
            choose_model: true,
            lists_models: true,
            effort: true,
            skills: true,
            compact: true,
            plans: true,
            steps: true,
            system_prompt: true,
            prose: true,
            settle: Duration::from_secs(2),
            metering: Metering { tokens: TokenCounting::AfterEachRequest, reports_cost: true },
            ..Abilities::default()
        }
    }

    fn variables(&self) -> &'static [&'static str] {
        VARIABLES
    }

    fn resume_command(&self) -> Option<&'static str> {
        Some(RESUME_COMMAND)
    }

    fn run(&self, launch: Launch, link: Link) -> BoxFuture<'static, AgentExit> {
        let mut program = self.program(&launch);
        let permissions = self.permissions;
        let Launch { site, session, prompts_in_doubt, model, settings, .. } = launch;
        Box::pin(async move {
            if settings.trusts_repo {
                match trust::arguments(&site).await {
                    Ok(arguments) => program.command.extend(arguments),
                    Err(warning) => link.emit(Event::Warning(warning)).await,
                }
            }
            let mut fates = Vec::new();
            // The transcript is read before the agent starts, because a resume adds to it.
            if let Some(session) = &session
                && !prompts_in_doubt.is_empty()
            {
                link.emit(Event::Stage("reading the session's history".into())).await;
                let findings = Box::pin(history::look_up(&site, session, prompts_in_doubt)).await;
                fates = findings.fates;
                link.emit(Event::PassagesFromHistory(findings.passages)).await;
            }
            let client =
                ClaudeClient::new(session, fates, ClaudeSettings { permissions, model, briefing: settings.briefing });
            drive_over_pipes(TITLE, program, ImageDelivery::Inline, site, link, client).await
        })
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        let command = self.command.clone();
        Box::pin(async move {
            let version = probe::version(&site, &command).await;
            let sign_in = if version.is_ok() { sign_in(&site, &command).await } else { SignIn::Unknown };
            CheckUp { version, sign_in, mode_problem: None, sandbox_problem: None }
        })
    }
}

async fn sign_in(site: &Site, command: &[String]) -> SignIn {
    // With the flag, a version that lacks the subcommand fails instead of taking it for a prompt.
    let Ok(output) = probe::run(site, command, &["auth", "status", "--json"]).await else { return SignIn::Unknown };
    let status: AuthStatus = json::parse(&output.stdout);
    match status.logged_in {
        Some(true) => SignIn::Yes,
        Some(false) => SignIn::No(HOW_TO_SIGN_IN.into()),
        None => SignIn::Unknown,
    }
}

//! `turnwatch demo`: the real bot against the stand-in for Slack, with a page to talk to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, Environment, SlackTokens, Variables};
use crate::demo::agent::SUBCOMMAND;
use crate::demo::page::{DemoPage, Introduction};
use crate::demo::slack::{Options, Person, Role, StandIn};
use crate::runtime;

const EXAMPLES: &str = "\
Examples:
  turnwatch demo                              Codex or Claude Code if one is installed, or else a scripted agent
  turnwatch demo --agent scripted             No model, no account and no cost
  turnwatch demo --agent claude --workdir .   Claude Code in this folder, asking before it writes";

/// The arguments of `turnwatch demo`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DemoArgs {
    /// The agent behind the bot [default: the first of these that is installed]
    #[arg(long)]
    agent: Option<DemoAgent>,
    /// Where the agent works [default: an empty folder for each thread, removed at the end]
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<PathBuf>,
    /// The page's port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

/// An agent that the demo can run.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum DemoAgent {
    Codex,
    Claude,
    Scripted,
}

impl DemoAgent {
    /// The program to look for, whose name is also that of its kind. The scripted agent needs none.
    fn program(self) -> Option<&'static str> {
        match self {
            Self::Codex => Some("codex"),
            Self::Claude => Some("claude"),
            Self::Scripted => None,
        }
    }

    /// What the page says about the agent.
    fn introduction(self) -> Introduction {
        let real = |name| Introduction {
            name,
            note: "The one installed here, with your own sign-in. It asks before it writes.",
            prompts: &["What is in your working folder?", "Write a haiku to haiku.txt", "Run `sleep 120`, then say so"],
        };
        match self {
            Self::Codex => real("Codex"),
            Self::Claude => real("Claude Code"),
            Self::Scripted => Introduction {
                name: "Scripted agent",
                note: "Built in, with no model: it follows a script that a word of your message picks.",
                prompts: &["Hello", "Run a long job", "Push, with my approval", "Show me a turn that will fail"],
            },
        }
    }
}

pub fn run(args: &DemoArgs) -> anyhow::Result<()> {
    let mut environment = Environment::current();
    // Settings that are meant for a real bot must not reach this one.
    environment.0.retain(|name, _| !name.starts_with("TURNWATCH_") && !name.starts_with("SLACK_"));
    let agent = choose(args.agent, &Variables::new(environment.clone(), Path::new(".")))?;
    let folder =
        tempfile::Builder::new().prefix("turnwatch-demo-").tempdir().context("can't make a temporary folder")?;
    super::runtime()?.block_on(async {
        let slack = StandIn::start(Options::default()).await.context("can't start the stand-in for Slack")?;
        let visitor = slack.add_person("U0VISITOR01", "Visitor", Role::Member);
        let settings = settings(args, agent, &slack, &visitor, folder.path())?;
        let config = Config::from_toml(&settings, folder.path(), environment)?;
        super::run::start_logging(&config);
        let tokens = SlackTokens { bot: slack.bot_token().into(), app: slack.app_token().into() };
        let port = args.port.unwrap_or(0);
        let page = DemoPage::serve(port, slack.clone(), visitor, agent.introduction()).await;
        let page = page.with_context(|| format!("can't serve the page on port {port}; choose another with --port"))?;
        tokio::select! {
            ended = runtime::run(config, tokens, None) => ended,
            failed = end_on_hang_up() => failed,
            failed = invite(&slack, &page, agent) => failed,
        }
    })?;
    folder.close().context("can't remove the demo's temporary folder")
}

/// The agent that was asked for, or else the first that is installed.
fn choose(asked: Option<DemoAgent>, variables: &Variables) -> anyhow::Result<DemoAgent> {
    let installed = |agent: &DemoAgent| agent.program().is_none_or(|program| variables.find_program(program).is_some());
    let agent =
        asked.or_else(|| DemoAgent::value_variants().iter().copied().find(installed)).unwrap_or(DemoAgent::Scripted);
    ensure!(installed(&agent), "{} is not on PATH; install it, or use --agent scripted", agent.introduction().name);
    Ok(agent)
}

/// The text of the demo's config file, with all of its data in `folder`.
fn settings(
    args: &DemoArgs,
    agent: DemoAgent,
    slack: &StandIn,
    visitor: &Person,
    folder: &Path,
) -> anyhow::Result<String> {
    let text = |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"));
    let name = agent.program().unwrap_or("scripted");
    let kind = agent.program().unwrap_or("acp");
    let command = match agent.program() {
        Some(program) => vec![program.into()],
        None => {
            let binary = std::env::current_exe().context("can't find this program")?;
            vec![text(&binary)?, SUBCOMMAND.into(), text(&folder.join("sessions"))?]
        }
    };
    let mut settings = serde_json::json!({
        "slack": {"api_url": slack.api_url()},
        "access": {"users": [visitor.id]},
        "storage": {"dir": text(&folder.join("state"))?, "workspaces": text(&folder.join("threads"))?},
        "limits": {"shutdown": "0s"},
        "log": {"level": "warn"},
        "defaults": {"agent": name},
        "agents": {name: {"kind": kind, "command": command, "permissions": "ask"}},
    });
    if let Some(workdir) = &args.workdir {
        ensure!(workdir.is_dir(), "--workdir {} is not a folder", workdir.display());
        settings["defaults"]["workdir"] = text(&std::path::absolute(workdir)?)?.into();
    }
    Ok(toml::to_string(&settings)?)
}

/// Shuts the bot down on SIGHUP. A real bot would reload, but the demo must not outlive its terminal.
async fn end_on_hang_up() -> anyhow::Result<()> {
    signal(SignalKind::hangup())?.recv().await;
    kill_process(getpid(), Signal::TERM)?;
    std::future::pending().await
}

/// Prints a link once the bot listens, and a new one whenever a link has been used. This ends only on an error.
async fn invite(slack: &StandIn, page: &DemoPage, agent: DemoAgent) -> anyhow::Result<()> {
    slack.until(|slack| (slack.sockets_listening() > 0).then_some(())).await;
    let Introduction { name, note, .. } = agent.introduction();
    let instead = if agent == DemoAgent::Scripted { "" } else { " To use no model, add --agent scripted." };
    super::print(format!(
        "The bot is running against a stand-in for Slack. Ctrl-C ends it.\n{name}. {note}{instead}\n"
    ))?;
    super::print(format!("\nOpen this link, which works once:\n\n  {}\n\n", page.link()))?;
    loop {
        page.entered().await;
        super::print(format!("That link is used up. For another browser: {}\n", page.link()))?;
    }
}

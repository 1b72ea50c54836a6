//! `turnwatch demo`: the real bot against the stand-in for Slack, with a page to talk to it.

mod bot;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use tokio::signal::unix::{SignalKind, signal};

use self::bot::DemoBot;
use crate::config::{Environment, Variables};
use crate::demo::agent::SUBCOMMAND;
use crate::demo::page::{CHANNEL, DemoPage, DemoUsers, Introduction};
use crate::demo::project;
use crate::demo::slack::{Options, StandIn};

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
    /// Where the agent works [default: a clone of a small repository for each thread, removed at the end]
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<PathBuf>,
    /// The page's port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Be the demo's bot, with this config
    #[arg(long, hide = true)]
    bot: Option<PathBuf>,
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
            long_prompt: "Run `sleep 30`, then say so",
        };
        match self {
            Self::Codex => real("Codex"),
            Self::Claude => real("Claude Code"),
            Self::Scripted => Introduction {
                name: "Scripted agent",
                note: "Built in, with no model: it follows a script that a word of your message picks.",
                prompts: &["Hello", "Run a long job", "Push, with my approval", "Show me a turn that will fail"],
                long_prompt: "Run a long job",
            },
        }
    }
}

pub fn run(args: &DemoArgs) -> anyhow::Result<()> {
    let mut environment = Environment::current();
    // Settings that are meant for a real bot must not reach this one.
    environment.0.retain(|name, _| !name.starts_with("TURNWATCH_") && !name.starts_with("SLACK_"));
    if let Some(config_file) = &args.bot {
        return bot::run(config_file, environment);
    }
    let variables = Variables::new(environment, Path::new("."));
    let agent = choose_agent(args.agent, &variables)?;
    let folder =
        tempfile::Builder::new().prefix("turnwatch-demo-").tempdir().context("can't make a temporary folder")?;
    super::async_runtime()?.block_on(async {
        let slack = StandIn::start(Options::default()).await.context("can't start the stand-in for Slack")?;
        let users = DemoUsers::new(&slack);
        let mut settings = settings(agent, &slack, &users, folder.path())?;
        if let Some(workdir) = &args.workdir {
            ensure!(workdir.is_dir(), "--workdir {} is not a folder", workdir.display());
            settings["defaults"]["workdir"] = path_text(&std::path::absolute(workdir)?)?.into();
        } else if variables.find_program("git").is_some() {
            let repository = folder.path().join("shop");
            project::create(&repository).context("can't make the demo's repository")?;
            settings["defaults"]["repo"] = path_text(&repository)?.into();
        }
        let config_file = folder.path().join("turnwatch.toml");
        std::fs::write(&config_file, toml::to_string(&settings)?)?;
        let port = args.port.unwrap_or(0);
        let page = DemoPage::serve(port, slack.clone(), users, agent.introduction()).await;
        let page = page.with_context(|| format!("can't serve the page on port {port}; choose another with --port"))?;
        run_until_signal(&config_file, &slack, &page, agent).await
    })?;
    folder.close().context("can't remove the demo's temporary folder")
}

/// Runs the bot and prints links to the page, until a signal ends the demo or its terminal closes.
async fn run_until_signal(
    config_file: &Path,
    slack: &StandIn,
    page: &DemoPage,
    agent: DemoAgent,
) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let mut bot = DemoBot::start(config_file, slack).await?;
    let mut printing_links = std::pin::pin!(print_links(page, agent));
    let outcome = loop {
        tokio::select! {
            _ = interrupt.recv() => break Ok(()),
            _ = terminate.recv() => break Ok(()),
            _ = hang_up.recv() => break Ok(()),
            failed = &mut printing_links => break failed,
            failure = bot.failure() => return Err(failure),
            () = page.kill_wanted() => bot = bot.kill_and_restart(page).await?,
        }
    };
    bot.end().await.and(outcome)
}

/// The agent that was asked for, or else the first that is installed.
fn choose_agent(asked: Option<DemoAgent>, variables: &Variables) -> anyhow::Result<DemoAgent> {
    let installed = |agent: &DemoAgent| agent.program().is_none_or(|program| variables.find_program(program).is_some());
    let agent =
        asked.or_else(|| DemoAgent::value_variants().iter().copied().find(installed)).unwrap_or(DemoAgent::Scripted);
    ensure!(installed(&agent), "{} is not on PATH; install it, or use --agent scripted", agent.introduction().name);
    Ok(agent)
}

/// A path as a value of the config.
fn path_text(path: &Path) -> anyhow::Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"))
}

/// The demo's config, with all of its data in `folder`.
fn settings(agent: DemoAgent, slack: &StandIn, users: &DemoUsers, folder: &Path) -> anyhow::Result<serde_json::Value> {
    let name = agent.program().unwrap_or("scripted");
    let kind = agent.program().unwrap_or("acp");
    let command = match agent.program() {
        Some(program) => vec![program.into()],
        None => {
            let binary = std::env::current_exe().context("can't find this program")?;
            vec![path_text(&binary)?, SUBCOMMAND.into(), path_text(&folder.join("sessions"))?]
        }
    };
    Ok(serde_json::json!({
        "slack": {"api_url": slack.api_url()},
        "access": {"users": [users.visitor.id]},
        "storage": {"dir": path_text(&folder.join("state"))?, "workspaces": path_text(&folder.join("threads"))?},
        "limits": {"shutdown": "0s", "reattach": "1m"},
        "log": {"level": "warn"},
        "defaults": {"agent": name},
        "agents": {name: {"kind": kind, "command": command, "permissions": "ask"}},
        "triggers": {"alerts": {
            "channel": CHANNEL, "from": [users.monitor.bot_id()], "owner": users.visitor.id,
            "prompt": project::TRIAGE_PROMPT, "cooldown": "0s", "per_hour": 100,
        }},
    }))
}

/// Prints a link, and a new one whenever a link has been used. This ends only on an error.
async fn print_links(page: &DemoPage, agent: DemoAgent) -> anyhow::Result<()> {
    let Introduction { name, note, .. } = agent.introduction();
    let instead = if agent == DemoAgent::Scripted { "" } else { " To use no model, add --agent scripted." };
    super::print(format!(
        "The bot is running against a stand-in for Slack. Ctrl-C ends it.\n{name}. {note}{instead}\n"
    ))?;
    super::print(format!("\nOpen this link, which works once:\n\n  {}\n\n", page.link()))?;
    loop {
        page.link_used().await;
        super::print(format!("That link is used up. For another browser: {}\n", page.link()))?;
    }
}

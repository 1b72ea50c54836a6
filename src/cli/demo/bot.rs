//! The demo's bot, which is a process of its own so that the visitor can kill it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::{Signal, getpid, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::config::{Config, Environment, SlackTokens};
use crate::demo::page::{BotState, DemoPage};
use crate::demo::slack::StandIn;

/// How long a killed bot stays down, so that the visitor can see it.
const DOWNTIME: Duration = Duration::from_secs(3);
/// How often a bot that has no socket open is checked for having ended.
const EXIT_POLL: Duration = Duration::from_secs(3);

/// A running bot, which ends when its input does.
pub struct DemoBot<'a> {
    config_file: &'a Path,
    slack: &'a StandIn,
    process: Child,
}

impl<'a> DemoBot<'a> {
    /// Starts the bot, and waits until it listens to Slack.
    pub async fn start(config_file: &'a Path, slack: &'a StandIn) -> anyhow::Result<Self> {
        let sockets_before = slack.read(|slack| slack.sockets_opened());
        let mut command = Command::new(std::env::current_exe().context("can't find this program")?);
        // In a group of its own it hears nothing from the terminal, and so ends only once.
        command.args(["demo", "--bot"]).arg(config_file).stdin(Stdio::piped()).process_group(0);
        let mut process = command.spawn().context("can't start the bot")?;
        let mut input = process.stdin.take().expect("it is piped");
        input.write_all(format!("{} {}\n", slack.bot_token(), slack.app_token()).as_bytes()).await?;
        tokio::select! {
            () = slack.until(|slack| (slack.sockets_opened() > sockets_before).then_some(())) => {}
            status = process.wait() => bail!("the bot did not start: {}", status?),
        }
        process.stdin = Some(input);
        slack.retry_now();
        Ok(Self { config_file, slack, process })
    }

    /// Kills the bot with no warning, and starts another.
    pub async fn kill_and_restart(mut self, page: &DemoPage) -> anyhow::Result<Self> {
        self.process.kill().await?;
        page.show_bot(BotState::Killed);
        tokio::time::sleep(DOWNTIME).await;
        let next = Self::start(self.config_file, self.slack).await?;
        page.show_bot(BotState::Restarted);
        Ok(next)
    }

    /// Waits for a bot that ends by itself. Cancel safe.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            // Waiting for the process would close its input.
            self.slack.until(|slack| (slack.sockets_listening() == 0).then_some(())).await;
            if let Ok(Some(status)) = self.process.try_wait() {
                return anyhow::anyhow!("the bot has ended: {status}");
            }
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    /// Ends the bot and its agents.
    pub async fn end(mut self) -> anyhow::Result<()> {
        drop(self.process.stdin.take());
        let status = self.process.wait().await?;
        anyhow::ensure!(status.success(), "the bot has ended: {status}");
        Ok(())
    }
}

/// Runs the bot itself, in the process that [`DemoBot::start`] makes.
pub fn run(config_file: &Path, environment: Environment) -> anyhow::Result<()> {
    let folder = config_file.parent().context("the config has no folder")?;
    let config = Config::from_toml(&std::fs::read_to_string(config_file)?, folder, environment)?;
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let (bot, app) = line.trim().split_once(' ').context("the tokens are missing")?;
    let tokens = SlackTokens { bot: bot.into(), app: app.into() };
    crate::cli::run::start_logging(&config);
    let runtime = crate::cli::async_runtime()?;
    // The input closes when the demo ends, however it ends.
    runtime.spawn(async {
        _ = tokio::io::stdin().read_to_end(&mut Vec::new()).await;
        kill_process(getpid(), Signal::INT)
    });
    let outcome = runtime.block_on(crate::runtime::run(config, tokens, None));
    runtime.shutdown_background();
    outcome
}

//! `turnwatch doctor --live`: has a real workspace check what the bot assumes of Slack.

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use super::finding::FindingPrinter;
use super::{Finding, slack as checks};
use crate::cli::print;
use crate::config::{Config, Inputs};
use crate::conversation::ChannelId;
use crate::redact::Redactor;
use crate::slack::api::Api;
use crate::slack::inbound::parse_channel;
use crate::slack::live::{LiveCheck, LiveReport};
use crate::slack::{Slack, socket};
use crate::store::Lock;

const STOP_THE_BOT: &str = "this check would take events from it. Stop the bot first. Nothing was posted";

pub async fn run(inputs: &Inputs, config: &Config, channel: &str, is_interactive: bool) -> Result<()> {
    if Lock::holder(&config.storage.dir)?.is_some() {
        bail!("the bot is running, and {STOP_THE_BOT}");
    }
    let redactor = Redactor::new(&config.secrets);
    let mut printer = FindingPrinter::new(redactor.clone());
    let api = Api::new(&config.slack.api_url, &inputs.tokens()?, &config.environment)?;
    let identity = checks::identity(&api).await.map_err(|finding| anyhow::anyhow!("{finding}"))?;
    if socket::probe(&api).await.is_ok_and(|probe| probe.others > 0) {
        bail!("a bot is connected with this app somewhere, and {STOP_THE_BOT}");
    }
    let slack = Slack::sign_in(api, redactor).await?;
    let channel = find_channel(&slack, channel).await?;

    print(format!(
        "turnwatch {} posts one thread in {channel}, and then deletes it. It has a placeholder with a checklist, a card,\n\
         a failure, a list, a long answer with tables, a reaction and a small file, and it mentions nobody.\n\
         The report holds no secret, and can be pasted into a bug.\n\n",
        env!("CARGO_PKG_VERSION")
    ))?;
    printer.add("scopes", checks::check_scopes(&identity, &inputs.app_needs()?))?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // An output that has been closed must not keep the thread from being deleted.
    let mut report = |report| {
        _ = match report {
            LiveReport::Checked(assumption, Ok(())) => printer.add(assumption, Finding::fine("yes")),
            LiveReport::Checked(assumption, Err(problem)) => printer.add(assumption, Finding::bare_failure(problem)),
            LiveReport::Instruction(instruction) => print(format!("\n{instruction}\n")),
        };
    };
    let mut check = LiveCheck::new(&slack, &config.slack, channel, &mut report);
    let has_finished = tokio::select! {
        () = check.run(is_interactive) => true,
        _ = interrupt.recv() => false,
        _ = terminate.recv() => false,
        _ = hangup.recv() => false,
    };
    check.clean_up().await;
    anyhow::ensure!(has_finished, "the check was interrupted");
    printer.finish()
}

/// The channel with this id, link or name.
async fn find_channel(slack: &Slack, text: &str) -> Result<ChannelId> {
    if let Some(channel) = parse_channel(text) {
        return Ok(channel);
    }
    let name = text.trim().trim_start_matches('#').to_lowercase();
    let mut channels = Vec::new();
    slack.list_channels(&mut channels).await.context("can't list the bot's channels")?;
    let found = channels.into_iter().find(|channel| channel.name.as_ref() == Some(&name));
    found.map(|channel| channel.id).with_context(|| format!("the bot is in no channel called #{name}. Invite it there"))
}

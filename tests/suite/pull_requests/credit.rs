//! Whom the commits of real agents name, in a repository with no forge.

use turnwatch::demo::slack::Options;

use super::work;
use crate::conversations::tools::{printed, use_repository};
use crate::support::agents::{RealAgent, RealAgentSetup};
use crate::support::bot::Bot;
use crate::support::model::{ModelStep, ScriptedModel};

const HOOK: &str = "printf '#!/bin/sh\\necho Checked: yes >>\"$1\"' >.git/hooks/commit-msg; chmod +x .git/hooks/*";

async fn each_turns_commits_name_whoever_asked_and_run_the_repositorys_hooks(real_agent: RealAgent) {
    let mut options = Options::default();
    options.scopes.push("users:read.email");
    let (mut bot, model) = (Bot::new(options).await, ScriptedModel::start());
    bot.configure(&RealAgentSetup::new(real_agent, &bot.path("home"), &bot.workdir(), model.url()).toml());
    use_repository(&mut bot);
    bot.configure(&format!(
        "people.U0ANA000001 = {{ name = 'Ana \"Al\" Alves', email = 'ana@example.com' }}\n\
         git.slack_profiles = true\ndefaults.setup = {HOOK:?}\nagents.main.env.IS_SANDBOX = '1'\n\
         agents.main.permissions = 'full'"
    ));
    bot.start().await;
    let commit = |answer| {
        let script = model.script([ModelStep::run("git commit -q --allow-empty -m Work"), ModelStep::answer(answer)]);
        format!("@turnwatch {}", script.prompt())
    };
    let thread = bot.ana.post(&bot.channel, &commit("For Ana.")).thread();
    bot.says(&thread, "For Ana.").await;
    bot.ben.reply(&thread, &commit("For Ben."));
    bot.says(&thread, "For Ben.").await;

    let log = work(&bot, &thread, "git log -2 --format='%an <%ae>, %cn, %(trailers:keyonly,separator=%x20)'");
    let rest = "turnwatch, Slack-Thread Checked";
    assert_eq!(log, format!("Ben <ben@slack.example>, {rest}\nAna \"Al\" Alves <ana@example.com>, {rest}\n"));
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn with_codex() {
    each_turns_commits_name_whoever_asked_and_run_the_repositorys_hooks(RealAgent::Codex).await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn with_claude() {
    each_turns_commits_name_whoever_asked_and_run_the_repositorys_hooks(RealAgent::Claude).await;
}

#[tokio::test]
async fn doctor_warns_of_the_default_address() {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    assert!(printed(&bot, &["doctor"]).await.contains("turnwatch@localhost"));
    bot.configure("git.email = 'bot@example.com'");
    assert!(!printed(&bot, &["doctor"]).await.contains("turnwatch@localhost"));
    bot.finish().await;
}

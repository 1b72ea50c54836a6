//! The bot on this machine, with real Codex in a container for each thread.

use turnwatch::demo::slack::Options;

use super::{AGENT_IMAGE, ContainerCleanup, codex_settings, podman};
use crate::support::bot::{Bot, button};
use crate::support::model::{ModelStep, ScriptedModel};

#[tokio::test]
#[ignore = "needs Podman"]
async fn a_thread_works_stops_and_recovers_in_its_container() {
    let mut bot = Bot::new(Options::default()).await;
    let model = ScriptedModel::start();
    let cleanup = ContainerCleanup::new();
    let options = [cleanup.label(), "--network=host".to_owned(), codex_settings(&bot, &model)];
    bot.unset("defaults", "workdir");
    bot.environment.extend(std::env::vars().filter(|(name, _)| name == "CONTAINERS_CONF"));
    bot.configure(&format!(
        "[agents.main]\nkind = 'codex'\ncommand = ['codex']\npermissions = 'full'\nruns_in = 'container'\n\
         container = {{ image = '{AGENT_IMAGE}', engine = 'podman', options = {options:?} }}"
    ));
    bot.start().await;

    let first = model.script([ModelStep::run("git init -q; echo hello >made.txt"), ModelStep::answer("First.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", first.prompt())).thread();
    bot.says(&thread, "First.").await;
    let container = cleanup.containers().pop().unwrap();
    assert!(!podman(&["inspect", &container]).contains(&bot.slack.bot_token()));
    for (command, reply) in [("!get made.txt", "made.txt"), ("!diff", "1 file changed")] {
        bot.ana.reply(&thread, command);
        bot.says(&thread, reply).await;
    }

    bot.ana.reply(&thread, &model.script([ModelStep::run("setsid sleep 601 & sleep 602")]).prompt());
    bot.poll("the commands", || (cleanup.runs("sleep 601") && cleanup.runs("sleep 602")).then_some(())).await;
    bot.ana.click(&button(&bot.placeholder(&thread).await, "Stop"));
    bot.says(&thread, "Stopped by Ana").await;
    assert!(!cleanup.runs("sleep 601") && !cleanup.runs("sleep 602"));

    let before = podman(&["inspect", "--format={{.Id}}", &container]);
    bot.kill().await;
    bot.start().await;
    let second = model.answer("Second.");
    bot.ana.reply(&thread, &second.prompt());
    bot.says(&thread, "Second.").await;
    assert!(second.asked().await.mentions("First."), "the session was lost");
    assert_ne!(podman(&["inspect", "--format={{.Id}}", &container]), before);

    bot.finish().await;
    assert!(cleanup.containers().is_empty(), "a container outlived the bot");
    podman(&["volume", "rm", &container]);
}

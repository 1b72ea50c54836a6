//! The bot on this machine, with real Codex in a container for each thread.

use turnwatch::demo::slack::Options;

use super::{AGENT_IMAGE, ContainerCleanup, Engine, codex_settings, engine};
use crate::support::bot::{Bot, button};
use crate::support::model::{ModelStep, ScriptedModel};

/// The options that let a thread's container reach the model.
fn container_options(bot: &Bot, model: &ScriptedModel, cleanup: &ContainerCleanup) -> Vec<String> {
    vec![cleanup.label(), "--network=host".to_owned(), format!("--volume={}", codex_settings(bot, model))]
}

/// A bot whose threads each get a container, not yet started.
async fn in_containers() -> (Bot, ScriptedModel, ContainerCleanup) {
    let mut bot = Bot::new(Options::default()).await;
    let model = ScriptedModel::start();
    let cleanup = ContainerCleanup::new();
    let options = container_options(&bot, &model, &cleanup);
    let program = Engine::chosen().program();
    bot.unset("defaults", "workdir");
    bot.environment.extend(std::env::vars().filter(|(name, _)| name == "CONTAINERS_CONF"));
    bot.configure(&format!(
        "[agents.main]\nkind = 'codex'\ncommand = ['codex']\npermissions = 'full'\nruns_in = 'container'\n\
         container = {{ image = '{AGENT_IMAGE}', engine = '{program}', options = {options:?} }}"
    ));
    (bot, model, cleanup)
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn a_thread_works_stops_and_recovers_in_its_container() {
    let (mut bot, model, cleanup) = in_containers().await;
    bot.start().await;

    let first = model.script([ModelStep::run("git init -q; echo hello >made.txt"), ModelStep::answer("First.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", first.prompt())).thread();
    bot.says(&thread, "First.").await;
    let container = cleanup.containers().pop().unwrap();
    assert!(!engine(&["inspect", &container]).contains(&bot.slack.bot_token()));
    for (command, reply) in [("!get made.txt", "made.txt"), ("!diff", "1 file changed")] {
        bot.ana.reply(&thread, command);
        bot.says(&thread, reply).await;
    }

    bot.ana.reply(&thread, &model.script([ModelStep::run("setsid sleep 601 & sleep 602")]).prompt());
    bot.poll("the commands", || (cleanup.runs("sleep 601") && cleanup.runs("sleep 602")).then_some(())).await;
    bot.ana.click(&button(&bot.placeholder(&thread).await, "Stop"));
    bot.says(&thread, "Stopped by Ana").await;
    assert!(!cleanup.runs("sleep 601") && !cleanup.runs("sleep 602"));

    let before = engine(&["inspect", "--format={{.Id}}", &container]);
    bot.kill().await;
    bot.start().await;
    let second = model.answer("Second.");
    bot.ana.reply(&thread, &second.prompt());
    bot.says(&thread, "Second.").await;
    assert!(second.asked().await.mentions("First."), "the session was lost");
    assert_ne!(engine(&["inspect", "--format={{.Id}}", &container]), before);

    bot.finish().await;
    assert!(cleanup.containers().is_empty(), "a container outlived the bot");
    engine(&["volume", "rm", &container]);
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn a_turn_in_a_container_outlives_a_killed_bot_and_a_stop_outlasts_an_engine_that_is_down() {
    let (mut bot, model, cleanup) = in_containers().await;
    // An engine that is out of reach while a file exists.
    let down = bot.path("down");
    let unless_down = r#"[ ! -e "$0" ] || { echo no daemon >&2; exit 125; }; exec "$@""#;
    let command = ["sh", "-c", unless_down, down.to_str().unwrap(), Engine::chosen().program()];
    bot.configure(&format!("limits.reattach = '5m'\nagents.main.container.engine = {command:?}"));
    bot.start().await;
    let script =
        model.script([ModelStep::Pause, ModelStep::Background("sleep 603".into()), ModelStep::answer("Came through.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    script.asked().await;
    let placeholder = bot.placeholder(&thread).await;
    let container = cleanup.containers().pop().unwrap();
    let id = || engine(&["inspect", "--format={{.Id}}", &container]);
    let before = id();

    bot.kill().await;
    bot.start().await;
    assert_eq!(bot.placeholder(&thread).await.id, placeholder.id);
    script.release();
    bot.says(&thread, "Came through.").await;
    bot.says(&thread, "Still running").await;
    assert_eq!(id(), before);

    // The agent runs as the host's user, and can still read nothing of it.
    let look = "for pid in $(pgrep -f '^turnwatch (host|attach)'); do cat /proc/$pid/environ; ls /proc/$pid/fd; done 2>&1 || :";
    assert_eq!(engine(&["exec", &container, "sh", "-c", look]).matches("Permission denied").count(), 4);

    bot.kill().await;
    std::fs::write(&down, "").unwrap();
    bot.start().await;
    bot.ana.reply(&thread, "stop");
    let receipt = bot.says(&thread, "Stopped by Ana").await.text();
    assert!(receipt.contains("keep trying") && receipt.contains("no daemon"), "{receipt}");
    assert!(cleanup.runs("sleep 603"));
    std::fs::remove_file(down).unwrap();
    bot.says(&thread, "have now ended").await;
    assert!(cleanup.containers().is_empty());
    bot.finish().await;
    engine(&["volume", "rm", &container]);
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn doctor_tries_codexs_sandbox_in_the_container() {
    let (mut bot, model, cleanup) = in_containers().await;
    bot.configure("agents.main.permissions = 'edits'");
    if Engine::chosen() == Engine::Docker {
        let refused = bot.cli(&["doctor"]).await;
        let said = String::from_utf8_lossy(&refused.stdout);
        assert_eq!(refused.status.code(), Some(1), "{said}");
        assert!(said.contains("FAIL  agent main: its sandbox can't start") && said.contains("bwrap: No permissions"));
    }

    let mut options = container_options(&bot, &model, &cleanup);
    options.extend(Engine::chosen().sandbox_options().iter().map(ToString::to_string));
    bot.configure(&format!("agents.main.container.options = {options:?}"));
    let allowed = bot.cli(&["doctor"]).await;
    let said = String::from_utf8_lossy(&allowed.stdout);
    assert!(allowed.status.success() && !said.contains("sandbox"), "{said}");
    assert_eq!(model.served(), 0);
    assert!(cleanup.containers().is_empty());
    bot.finish().await;
}

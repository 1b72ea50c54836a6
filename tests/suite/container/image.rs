//! The bot's image with real Codex, set up by variables alone.

use turnwatch::demo::slack::Options;

use super::{BOT_IMAGE, ContainerCleanup, Engine, bot_variables, codex_settings, engine};
use crate::support::bot::{Bot, button};
use crate::support::model::{ModelStep, ScriptedModel};

/// The bot's image, with the Slack stand-in and the model that it talks to.
struct Deployment {
    bot: Bot,
    model: ScriptedModel,
    cleanup: ContainerCleanup,
    permissions: &'static str,
}

impl Deployment {
    async fn new(permissions: &'static str) -> Self {
        let deployment = Self::unstarted(permissions).await;
        deployment.start().await;
        deployment
    }

    async fn unstarted(permissions: &'static str) -> Self {
        let bot = Bot::new(Options::default()).await;
        Self { bot, model: ScriptedModel::start(), cleanup: ContainerCleanup::new(), permissions }
    }

    /// A new container on the same volume.
    async fn start(&self) {
        self.start_as(&[BOT_IMAGE]).await;
    }

    /// The same, with these last arguments for the engine's `run`.
    async fn start_as(&self, image_and_command: &[&str]) {
        let Self { bot, model, cleanup, permissions } = self;
        let mut options = vec![
            cleanup.label(),
            format!("--name={}", cleanup.0),
            format!("--volume={}:/var/lib/turnwatch", cleanup.0),
            format!("--volume={}", codex_settings(bot, model)),
        ];
        options.extend(bot_variables(bot, permissions).map(|variable| format!("--env={variable}")));
        let options = Vec::from_iter(options.iter().map(String::as_str));
        cleanup.remove_containers();
        let before = bot.slack.read(|workspace| workspace.sockets_opened());
        let run = ["run", "--detach", "--network=host", "--cap-drop=ALL", "--cap-add=SETUID", "--cap-add=SETGID"];
        engine(&[&run[..], &options, image_and_command].concat());
        bot.until("the bot to connect", |workspace| (workspace.sockets_opened() > before).then_some(())).await;
    }

    async fn finish(self) {
        engine(&["stop", "--time=60", &self.cleanup.0]);
        assert_eq!(engine(&["inspect", "--format={{.State.ExitCode}}", &self.cleanup.0]), "0");
        self.bot.finish().await;
    }

    /// Has the agent run a command, and gives the request that carried its output to the model.
    async fn output_of(&self, command: &str) -> crate::support::model::ModelRequest {
        let script = self.model.script([ModelStep::run(command), ModelStep::answer("Ran it.")]);
        let thread = self.bot.ana.post(&self.bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
        self.bot.says(&thread, "Ran it.").await;
        script.requests().pop().unwrap()
    }
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn a_session_outlasts_a_stop_and_its_container() {
    let deployment = Deployment::new("full").await;
    let Deployment { bot, model, cleanup, .. } = &deployment;
    // Docker runs the health check by itself, and Podman only under systemd.
    if Engine::chosen() == Engine::Podman {
        engine(&["healthcheck", "run", &cleanup.0]);
    }
    let health = || engine(&["inspect", "--format={{.State.Health.Status}}", &cleanup.0]);
    bot.poll("a healthy container", || (health() == "healthy").then_some(())).await;
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", model.answer("First.").prompt())).thread();
    bot.says(&thread, "First.").await;

    bot.ana.reply(&thread, &model.script([ModelStep::run("setsid sleep 601 & sleep 602")]).prompt());
    bot.poll("the commands", || (cleanup.runs("sleep 601") && cleanup.runs("sleep 602")).then_some(())).await;
    bot.ana.click(&button(&bot.placeholder(&thread).await, "Stop"));
    bot.says(&thread, "Stopped by Ana").await;
    assert!(!cleanup.runs("sleep 601") && !cleanup.runs("sleep 602"));

    engine(&["stop", "--time=60", &cleanup.0]);
    deployment.start().await;
    let second = model.answer("Second.");
    bot.ana.reply(&thread, &second.prompt());
    bot.says(&thread, "Second.").await;
    assert!(second.asked().await.mentions("First."), "the session was lost");
    deployment.finish().await;
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn an_unconfined_command_can_read_neither_token_nor_database() {
    let deployment = Deployment::new("full").await;
    let database = "/var/lib/turnwatch/bot/turnwatch.db";
    engine(&["exec", &deployment.cleanup.0, "test", "-s", database]);
    let command = format!(
        "echo user=$(id -un); cat {database};
         cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -E '^(SLACK|HOME)' | sort -u"
    );
    let output = deployment.output_of(&command).await;
    assert!(output.mentions("user=agent") && output.mentions("HOME=/var/lib/turnwatch/agent"));
    assert!(output.mentions(&format!("{database}: Permission denied")));
    assert!(!output.mentions(&deployment.bot.slack.bot_token()) && !output.mentions(&deployment.bot.slack.app_token()));
    deployment.finish().await;
}

#[test]
#[ignore = "needs a container engine"]
fn a_release_has_its_code_in_the_order_that_saves_memory() {
    let is_release = std::env::var("CARGO_PROFILE").ok().is_none_or(|profile| profile == "release");
    let has_section = "grep -qF .text.hot /usr/local/bin/turnwatch; echo $?";

    let status = engine(&["run", "--rm", "--network=none", "--entrypoint=sh", BOT_IMAGE, "-c", has_section]);

    assert_eq!(status, if is_release { "0" } else { "1" });
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn codexs_own_sandbox_works_inside() {
    let deployment = Deployment::unstarted("edits").await;
    deployment.start_as(&[Engine::chosen().sandbox_options(), &[BOT_IMAGE]].concat()).await;
    let output = deployment.output_of("touch inside && echo made-$((1 + 1)); touch ~/outside").await;
    assert!(output.mentions("made-2") && output.mentions("Read-only file system"));
    deployment.finish().await;
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn an_agent_of_another_user_outlives_a_killed_bot_that_a_service_manager_restarts() {
    let deployment = Deployment::unstarted("full").await;
    let Deployment { bot, model, cleanup, .. } = &deployment;
    let survives = ["--env=TURNWATCH_REATTACH=5m", "--env=TURNWATCH_SINGLE_CONTAINER=false", "--entrypoint=tini"];
    deployment
        .start_as(&[&survives[..], &[BOT_IMAGE, "--", "sh", "-c", "turnwatch run; exec turnwatch run"]].concat())
        .await;
    let script =
        model.script([ModelStep::Pause, ModelStep::run("echo user=$(id -un)"), ModelStep::answer("Came through.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    script.asked().await;
    let placeholder = bot.placeholder(&thread).await;

    let sockets = bot.slack.read(|workspace| workspace.sockets_opened());
    engine(&["exec", &cleanup.0, "pkill", "-KILL", "-fx", "turnwatch run"]);
    bot.until("the next bot", |workspace| (workspace.sockets_opened() > sockets).then_some(())).await;
    assert_eq!(bot.placeholder(&thread).await.id, placeholder.id);
    script.release();
    bot.says(&thread, "Came through.").await;
    assert!(script.requests().pop().unwrap().mentions("user=agent"));
    deployment.finish().await;
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn the_image_reports_a_turn_that_it_cuts_off_even_if_reattaching_is_on() {
    let deployment = Deployment::unstarted("full").await;
    let Deployment { bot, model, cleanup, .. } = &deployment;
    deployment.start_as(&["--env=TURNWATCH_REATTACH=5m", BOT_IMAGE]).await;
    let script = model.script([ModelStep::Pause, ModelStep::answer("Never.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    script.asked().await;
    // The engine's `stop` would block the stand-in for Slack, which has to answer meanwhile.
    engine(&["kill", "--signal=TERM", &cleanup.0]);
    bot.says(&thread, "Interrupted by a restart").await;
    deployment.finish().await;
}

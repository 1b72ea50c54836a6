//! `config/compose.yaml` under Docker, and the commands that docs/deploy.md gives for it.

use std::fs;
use std::process::{Output, Stdio};

use serde_json::json;
use tokio::process::Command;
use turnwatch::demo::slack::Options;

use super::{BOT_IMAGE, ContainerCleanup, bot_variables, codex_settings, engine};
use crate::support::bot::Bot;
use crate::support::model::{ModelStep, ScriptedModel};

const MANUAL: &str = include_str!("../../../docs/deploy.md");
/// How the manual begins each command of Compose.
const COMPOSE: &str = "docker compose -f config/compose.yaml";

/// The shipped Compose file, with the Slack stand-in and the model that its bot talks to.
struct Project {
    bot: Bot,
    model: ScriptedModel,
    cleanup: ContainerCleanup,
}

impl Project {
    /// A project whose container is healthy.
    async fn up(permissions: &str) -> Self {
        let bot = Bot::new(Options::default()).await;
        let project = Self { bot, model: ScriptedModel::start(), cleanup: ContainerCleanup::new() };
        let Self { bot, model, cleanup: ContainerCleanup(name) } = &project;
        // The stand-in and the model are on loopback, so the container shares the test's network.
        let changes = json!({
            "name": name,
            "services": {"turnwatch": {
                "image": BOT_IMAGE,
                "container_name": name,
                "labels": [name],
                "network_mode": "host",
                "volumes": [codex_settings(bot, model)],
            }},
            "volumes": {"state": {"name": name}},
        });
        fs::write(bot.path("compose.yaml"), include_str!("../../../config/compose.yaml")).unwrap();
        fs::write(bot.path("compose.override.yaml"), changes.to_string()).unwrap();
        fs::write(bot.path(".env"), bot_variables(bot, permissions).join("\n")).unwrap();
        project.run(&format!("{COMPOSE} up --detach --no-build --wait")).await;
        assert_eq!(project.state("Health.Status"), "healthy");
        project
    }

    /// Runs a line of shell in which [`COMPOSE`] stands for this project. The stand-in goes on answering meanwhile.
    async fn output(&self, line: &str) -> Output {
        let mut command = Command::new("sh");
        command.args(["-c", &line.replace(COMPOSE, "docker-compose")]).current_dir(self.bot.path(""));
        command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", self.bot.path("home"));
        command.env("OPENAI_API_KEY", "dummy-key").stdin(Stdio::null()).kill_on_drop(true);
        self.bot.within(line, command.output()).await.unwrap()
    }

    /// Like [`Project::output`], for a line that must succeed.
    async fn run(&self, line: &str) -> String {
        let output = self.output(line).await;
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn state(&self, field: &str) -> String {
        engine(&["inspect", &format!("--format={{{{.State.{field}}}}}"), &self.cleanup.0])
    }

    async fn stop(&self) {
        self.run(&format!("{COMPOSE} stop")).await;
        assert_eq!(self.state("ExitCode"), "0");
    }

    async fn finish(self) {
        self.stop().await;
        self.bot.finish().await;
    }
}

/// The manual's command that has all of these words, as one line.
fn documented(words: &[&str]) -> String {
    let manual = MANUAL.replace("\\\n", "");
    let line = manual.lines().find(|line| words.iter().all(|word| line.contains(word)));
    line.unwrap_or_else(|| panic!("docs/deploy.md has no command with {words:?}")).to_owned()
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn a_drain_waits_for_the_turn_and_the_session_outlasts_a_stop_and_start() {
    let project = Project::up("full").await;
    let Project { bot, model, .. } = &project;
    let first = model.script([ModelStep::Pause, ModelStep::run("echo user=$(id -un)"), ModelStep::answer("First.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", first.prompt())).thread();
    first.asked().await;

    let drain = format!("{COMPOSE} exec turnwatch turnwatch drain");
    let too_early = project.output(&format!("{drain} --timeout=1s")).await;
    assert!(String::from_utf8_lossy(&too_early.stderr).contains("running turns: 1"), "{too_early:?}");
    first.release();
    assert!(project.run(&drain).await.starts_with("Drained."));
    bot.says(&thread, "First.").await;
    assert!(first.requests().pop().unwrap().mentions("user=agent"));

    project.stop().await;
    let sockets = bot.slack.read(|workspace| workspace.sockets_opened());
    project.run(&format!("{COMPOSE} start")).await;
    bot.until("the next bot", |workspace| (workspace.sockets_opened() > sockets).then_some(())).await;
    let second = model.answer("Second.");
    bot.ana.reply(&thread, &second.prompt());
    bot.says(&thread, "Second.").await;
    assert!(second.asked().await.mentions("First."), "the session was lost");
    project.finish().await;
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn the_manuals_commands_sign_codex_in_and_find_that_its_sandbox_is_refused() {
    let project = Project::up("edits").await;
    let as_agent = format!("{COMPOSE} exec turnwatch sudo -Hu agent turnwatch exec");
    let under_compose = documented(&[COMPOSE, "--with-api-key"]);
    // What `kubectl exec` runs in the pod, it runs as the image's user, as Compose does.
    let in_pod = documented(&["kubectl exec", "--with-api-key"])
        .replace("kubectl exec --stdin deploy/turnwatch --", &format!("{COMPOSE} exec -T turnwatch"));
    for sign_in in [under_compose, in_pod] {
        project.run(&sign_in).await;
        let file = "/var/lib/turnwatch/agent/.codex/auth.json";
        assert!(project.run(&format!("{as_agent} cat {file}")).await.contains("dummy-key"));
        project.run(&format!("{as_agent} rm {file}")).await;
    }
    let environment = project.run(&format!("{as_agent} env")).await;
    assert!(environment.contains("USER=agent") && !environment.contains("SLACK"), "{environment}");

    let doctor = project.output(&documented(&[COMPOSE, "doctor"])).await;
    assert!(String::from_utf8_lossy(&doctor.stdout).contains("FAIL  agent codex: its sandbox can't"), "{doctor:?}");
    project.finish().await;
}

//! The two images of the Dockerfile under real Podman and Docker. `scripts/container-test` builds them and runs these.
#![cfg(target_os = "linux")]

mod compose;
mod image;
mod site;
mod threads;

use std::process::Command;

use crate::support::bot::Bot;
use crate::support::model::ScriptedModel;

const AGENT_IMAGE: &str = "localhost/turnwatch-test-agent";
const BOT_IMAGE: &str = "localhost/turnwatch-test-bot";

/// A container engine.
#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Podman,
    Docker,
}

impl Engine {
    /// The engine under test: Podman, unless `TEST_ENGINE` is `docker`.
    fn chosen() -> Self {
        match std::env::var("TEST_ENGINE").as_deref() {
            Ok("podman") | Err(_) => Self::Podman,
            Ok("docker") => Self::Docker,
            Ok(other) => panic!("TEST_ENGINE is {other}, which is neither podman nor docker"),
        }
    }

    fn program(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
        }
    }

    /// The options that docs/deploy.md gives for Codex's sandbox.
    fn sandbox_options(self) -> &'static [&'static str] {
        match self {
            Self::Podman => &[],
            Self::Docker => &["--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"],
        }
    }
}

/// Runs a command of the engine that must succeed, and gives its output.
#[track_caller]
fn engine(arguments: &[&str]) -> String {
    let output = Command::new(Engine::chosen().program()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Labels one test's containers. Dropping it removes them, and their volumes.
struct ContainerCleanup(String);

impl ContainerCleanup {
    fn new() -> Self {
        Self(format!("test{}", uuid::Uuid::new_v4().simple()))
    }

    fn label(&self) -> String {
        format!("--label={}", self.0)
    }

    fn containers(&self) -> Vec<String> {
        let names = engine(&["ps", "--all", "--format={{.Names}}", &format!("--filter=label={}", self.0)]);
        names.lines().map(str::to_owned).collect()
    }

    /// Removes the containers at once, and gives their names. Their volumes stay.
    fn remove_containers(&self) -> Vec<String> {
        let names = self.containers();
        for name in &names {
            match Engine::chosen() {
                Engine::Podman => engine(&["rm", "--force", "--time=0", name]),
                Engine::Docker => engine(&["rm", "--force", name]),
            };
        }
        names
    }

    /// Whether one of the containers has a process with exactly this command line.
    fn runs(&self, command: &str) -> bool {
        let runs = |name: &String| {
            Command::new(Engine::chosen().program())
                .args(["exec", name, "pgrep", "-fx", command])
                .output()
                .unwrap()
                .status
                .success()
        };
        self.containers().iter().any(runs)
    }
}

impl Drop for ContainerCleanup {
    fn drop(&mut self) {
        for name in self.remove_containers() {
            engine(&["volume", "rm", "--force", &name]);
        }
    }
}

/// The variables that set up the bot's image, as `NAME=value`.
fn bot_variables(bot: &Bot, permissions: &str) -> [String; 7] {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    [
        format!("SLACK_BOT_TOKEN={}", bot.slack.bot_token()),
        format!("SLACK_APP_TOKEN={}", bot.slack.app_token()),
        format!("TURNWATCH_SLACK_API_URL={}", bot.slack.api_url()),
        format!("TURNWATCH_USERS={}", bot.ana.id),
        "TURNWATCH_AGENT=codex".to_owned(),
        format!("TURNWATCH_PERMISSIONS={permissions}"),
        format!("TURNWATCH_LISTEN={port}"),
    ]
}

/// The mount of Codex's system-wide settings, which point it at the scripted model.
fn codex_settings(bot: &Bot, model: &ScriptedModel) -> String {
    let settings = format!(
        "model = 'scripted'\nmodel_provider = 'scripted'\nanalytics.enabled = false\nfeatures.plugins = false\n\
         check_for_update_on_startup = false\n\
         model_providers.scripted = {{ name = 'scripted', base_url = '{}/v1', wire_api = 'responses' }}",
        model.url()
    );
    std::fs::write(bot.path("codex.toml"), settings).unwrap();
    format!("{}:/etc/codex/config.toml:ro", bot.path("codex.toml").display())
}

//! The two images of the Dockerfile under real Podman. `scripts/container-test` builds them and runs these.
#![cfg(target_os = "linux")]

mod image;
mod site;
mod threads;

use std::process::Command;

use crate::support::bot::Bot;
use crate::support::model::ScriptedModel;

const AGENT_IMAGE: &str = "localhost/turnwatch-test-agent";
const BOT_IMAGE: &str = "localhost/turnwatch-test-bot";

#[track_caller]
fn podman(arguments: &[&str]) -> String {
    let output = Command::new("podman").args(arguments).output().unwrap();
    assert!(output.status.success(), "podman {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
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
        let names = podman(&["ps", "--all", "--format={{.Names}}", &format!("--filter=label={}", self.0)]);
        names.lines().map(str::to_owned).collect()
    }

    /// Whether one of the containers has a process with exactly this command line.
    fn runs(&self, command: &str) -> bool {
        let runs = |name: &String| {
            Command::new("podman").args(["exec", name, "pgrep", "-fx", command]).output().unwrap().status.success()
        };
        self.containers().iter().any(runs)
    }
}

impl Drop for ContainerCleanup {
    fn drop(&mut self) {
        for name in self.containers() {
            podman(&["rm", "--force", "--time=0", &name]);
            podman(&["volume", "rm", "--force", &name]);
        }
    }
}

/// The option that mounts Codex's system-wide settings, which point it at the scripted model.
fn codex_settings(bot: &Bot, model: &ScriptedModel) -> String {
    let settings = format!(
        "model = 'scripted'\nmodel_provider = 'scripted'\nanalytics.enabled = false\nfeatures.plugins = false\n\
         check_for_update_on_startup = false\n\
         model_providers.scripted = {{ name = 'scripted', base_url = '{}/v1', wire_api = 'responses' }}",
        model.url()
    );
    std::fs::write(bot.path("codex.toml"), settings).unwrap();
    format!("--volume={}:/etc/codex/config.toml:ro", bot.path("codex.toml").display())
}

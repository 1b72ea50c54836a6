//! Codex's terminal interface. Its journal is the session's rollout file.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{JournalNote, KNOWN_AGENT_ABILITIES, Profile, ScreenPatterns, TerminalLaunch, codex_rollout, pattern};
use crate::config::{AgentConfig, GenericConfig, Permissions};
use crate::conversation::agent::{Abilities, Metering, TokenCounting};
use crate::harness::codex::settings::CodexPolicy;
use crate::harness::{CheckUp, codex};
use crate::process::{Program, Site};

/// Follows the rollout whose id begins with `$1`, from line `$2`. Codex makes the file with the first run.
const FOLLOW_ROLLOUT: &str = r#"
for _ in $(seq 200); do
    for file in "${CODEX_HOME:-$HOME/.codex}"/sessions/*/*/*/rollout-*-"$1"*.jsonl; do
        [ -f "$file" ] && exec tail -n "$2" -f "$file"
    done
    sleep 0.05
done
exit 1
"#;

static PATTERNS: LazyLock<ScreenPatterns> = LazyLock::new(|| ScreenPatterns {
    basic: GenericConfig {
        // Earlier prompts and the options of a dialog begin with the same sign.
        ready: pattern(r"^─{20}.*\n›|^› Ask Codex"),
        busy: Some(pattern(r"esc to interrupt\)")),
        approval: Some(pattern(r"^  (Would you like|Do you want) to ")),
        error: Some(pattern("^■ ")),
        ignore: Some(pattern(r"^─+$|^\W*Worked for |^  └ |^ +\d+ background terminals? running")),
        interrupt_keys: vec!["\x1b".into()],
        allow_keys: vec!["y".into()],
        deny_keys: vec!["\x1b".into()],
        prose: true,
    },
    reports_status: true,
    retry: Some(pattern(r"^\W*(Reconnecting.*) \(.*esc to interrupt\).*(?:\n +└ (.*))?")),
    interrupted: Some(pattern("^■ Conversation interrupted")),
    background: Some(pattern(r"(\d+) background terminals? running · /ps")),
});

/// The profile of Codex's terminal interface.
pub struct CodexProfile(pub AgentConfig);

impl Profile for CodexProfile {
    fn agent(&self) -> &AgentConfig {
        &self.0
    }

    fn title(&self) -> &str {
        codex::TITLE
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            metering: Metering { tokens: TokenCounting::Incomplete, reports_cost: false },
            ..KNOWN_AGENT_ABILITIES
        }
    }

    fn variables(&self) -> &'static [&'static str] {
        codex::VARIABLES
    }

    fn resume_command(&self) -> Option<&'static str> {
        Some(codex::RESUME_COMMAND)
    }

    fn commands(&self) -> &'static [&'static str] {
        &codex::COMMANDS
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        codex::harness(&self.0).check_up(site)
    }

    fn patterns(&self) -> &ScreenPatterns {
        &PATTERNS
    }

    fn program(&self, launch: &TerminalLaunch) -> Option<Program> {
        let mut command = self.0.command.clone();
        if let Some(session) = &launch.session {
            command.extend(["resume".to_owned(), session.to_string()]);
        }
        let CodexPolicy { approval, sandbox } = CodexPolicy::for_permissions(self.0.permissions);
        // A shared background server would keep commands running after this process has ended.
        command.extend(["--no-daemon", "--ask-for-approval", approval, "--sandbox", sandbox].map(String::from));
        // Codex notes what it has shown in the topmost settings file, which without a profile is the user's own.
        if !self.0.command.iter().any(|word| word == "-p" || word.starts_with("--profile")) {
            command.push("--profile=turnwatch".to_owned());
        }
        command.extend(launch.model.iter().map(|model| format!("--model={model}")));
        if launch.own_clone && self.0.permissions == Permissions::Edits {
            command.push(format!("--add-dir={}", launch.folder.join(".git").display()));
        }
        let mut settings = vec![
            // Nothing else says which of the rollouts in a shared home is this session's.
            r#"tui.terminal_title=["thread-id"]"#.to_owned(),
            "tui.animations=false".to_owned(),
            "check_for_update_on_startup=false".to_owned(),
            format!("sandbox_workspace_write.network_access={}", self.0.network),
        ];
        if launch.own_folder {
            settings.push(codex::settings::trust(&launch.folder));
        }
        command.extend(codex::settings::as_arguments(settings));
        Some(Program::new(command))
    }

    fn shows_lost_session(&self, screen: &str) -> bool {
        screen.contains("No saved session found")
    }

    fn journal_follower(&self, launch: &TerminalLaunch, title: &str) -> Option<Program> {
        let (id, first_line) = match &launch.session {
            Some(session) => (session.as_str(), "0"),
            // The title cuts the id short.
            None => (pattern("[0-9a-f]{8}-[0-9a-f-]{18,}").find(title)?.as_str(), "+1"),
        };
        Some(Program::new(["sh", "-c", FOLLOW_ROLLOUT, "sh", id, first_line]))
    }

    fn notes(&self, record: &Value) -> Vec<JournalNote> {
        codex_rollout::notes(record)
    }

    fn reads_mentions(&self) -> bool {
        false
    }
}

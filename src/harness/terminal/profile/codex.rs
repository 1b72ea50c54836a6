//! Codex's terminal interface. Its journal is the session's rollout file.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Note, Patterns, Profile, Request, SIGNALLING, Start, answered, pattern, text};
use crate::config::{AgentConfig, GenericConfig, Permissions};
use crate::conversation::agent::{Abilities, AskSubject, RunEnd};
use crate::harness::codex::wire::message_activities;
use crate::harness::draft::Activity;
use crate::harness::machine::items;
use crate::harness::{CheckUp, codex};
use crate::process::{Program, Site};

/// Follows the rollout whose id begins with `$1`, from line `$2`. Codex makes the file with the first turn.
const FOLLOW: &str = r#"
for _ in $(seq 200); do
    for file in "${CODEX_HOME:-$HOME/.codex}"/sessions/*/*/*/rollout-*-"$1"*.jsonl; do
        [ -f "$file" ] && exec tail -n "$2" -f "$file"
    done
    sleep 0.05
done
exit 1
"#;
/// How many characters of a command a dialog is sure to show.
const SHOWN: usize = 1000;

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns {
    basic: GenericConfig {
        // Earlier prompts and the options of a dialog begin with the same mark.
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
    signals: true,
    retry: Some(pattern(r"^\W*(Reconnecting.*) \(.*esc to interrupt\).*(?:\n +└ (.*))?")),
    interrupted: Some(pattern("^■ Conversation interrupted")),
    background: Some(pattern(r"(\d+) background terminals? running · /ps")),
});

pub struct Codex(pub AgentConfig);

impl Profile for Codex {
    fn agent(&self) -> &AgentConfig {
        &self.0
    }

    fn title(&self) -> &str {
        codex::TITLE
    }

    fn abilities(&self) -> Abilities {
        SIGNALLING
    }

    fn variables(&self) -> &'static [&'static str] {
        codex::harness(&self.0).variables()
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        codex::harness(&self.0).check_up(site)
    }

    fn patterns(&self) -> &Patterns {
        &PATTERNS
    }

    fn program(&self, start: &Start) -> Option<Program> {
        let mut command = self.0.command.clone();
        if let Some(session) = &start.session {
            command.extend(["resume".to_owned(), session.to_string()]);
        }
        let (approval, sandbox) = match self.0.permissions {
            Permissions::Ask => ("on-request", "read-only"),
            Permissions::Edits => ("on-request", "workspace-write"),
            Permissions::Full => ("never", "danger-full-access"),
        };
        // A shared background server would keep commands running after this process has ended.
        command.extend(["--no-daemon", "--ask-for-approval", approval, "--sandbox", sandbox].map(String::from));
        // Codex notes what it has shown in the topmost settings file, which without a profile is the user's own.
        if !self.0.command.iter().any(|word| word == "-p" || word.starts_with("--profile")) {
            command.push("--profile=turnwatch".to_owned());
        }
        command.extend(start.model.iter().map(|model| format!("--model={model}")));
        if start.own_clone && self.0.permissions == Permissions::Edits {
            command.push(format!("--add-dir={}", start.folder.join(".git").display()));
        }
        let mut settings = vec![
            // Nothing else says which of the rollouts in a shared home is this session's.
            r#"tui.terminal_title=["thread-id"]"#.to_owned(),
            "tui.animations=false".to_owned(),
            "check_for_update_on_startup=false".to_owned(),
            format!("sandbox_workspace_write.network_access={}", self.0.network),
        ];
        if start.own_folder {
            let folder = toml::Value::from(&*start.folder.to_string_lossy());
            settings.push(format!(r#"projects={{{folder}={{trust_level="trusted"}}}}"#));
        }
        command.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
        Some(Program::new(command))
    }

    fn lost_session(&self, screen: &str) -> bool {
        screen.contains("No saved session found")
    }

    fn follower(&self, start: &Start, title: &str) -> Option<Program> {
        let (id, from) = match &start.session {
            Some(session) => (session.as_str(), "0"),
            // The title cuts the id short.
            None => (pattern("[0-9a-f]{8}-[0-9a-f-]{18,}").find(title)?.as_str(), "+1"),
        };
        Some(Program::new(["sh", "-c", FOLLOW, "sh", id, from]))
    }

    fn notes(&self, entry: &Value) -> Vec<Note> {
        let payload = &entry["payload"];
        let note = match (entry["type"].as_str(), payload["type"].as_str()) {
            (Some("session_meta"), _) => text(&payload["id"]).map(|id| Note::Session(id.into())),
            (Some("turn_context"), _) => text(&payload["model"]).map(Note::Model),
            (_, Some("task_started")) => Some(Note::Began),
            (_, Some("task_complete")) => Some(Note::Ended(match text(&payload["error"]["message"]) {
                Some(error) => RunEnd::Failed(error),
                None => answered(&payload["last_agent_message"]),
            })),
            (_, Some("turn_aborted")) => Some(Note::Ended(RunEnd::Interrupted)),
            (Some("token_usage_record"), _) => payload["usage"]["total_tokens"].as_u64().map(Note::Tokens),
            (_, Some("function_call" | "custom_tool_call")) => {
                return [vec![Note::Did(Activity::WentOn)], call(payload)].concat();
            }
            (_, Some("function_call_output" | "custom_tool_call_output")) => {
                text(&payload["call_id"]).map(Note::Settled)
            }
            (_, Some("item_completed")) => return completed(&payload["item"]),
            _ => None,
        };
        Vec::from_iter(note)
    }

    fn reads_mentions(&self) -> bool {
        false
    }
}

fn completed(item: &Value) -> Vec<Note> {
    let mut notes = vec![Note::Progress];
    match item["type"].as_str().unwrap_or_default() {
        "CollabAgentToolCall" | "SubAgentActivity" => return vec![Note::Delegated],
        "AgentMessage" => {
            let message: String = items(&item["content"]).iter().filter_map(|part| part["text"].as_str()).collect();
            if item["delivery"] != "async" {
                notes.extend(message_activities(&message, item["phase"].as_str()).into_iter().map(Note::Did));
            } else if !message.trim().is_empty() {
                notes.push(Note::Said(message));
            }
        }
        "HookPrompt" => notes.push(Note::Did(Activity::SentBack)),
        // Only a generated image has such a path.
        _ => {
            let saved = text(&item["saved_path"]).or_else(|| text(&item["savedPath"]));
            notes.extend(saved.map(|path| Note::Picture(path.into())));
        }
    }
    notes
}

fn call(payload: &Value) -> Vec<Note> {
    let arguments: Value = payload["arguments"].as_str().and_then(|json| json.parse().ok()).unwrap_or_default();
    let patch = text(&payload["input"]).filter(|_| payload["name"] == "apply_patch");
    let Some(command) = patch.or_else(|| text(&arguments["cmd"])) else {
        return vec![if payload["name"] == "spawn_agent" { Note::Delegated } else { Note::Progress }];
    };
    let key = text(&payload["call_id"]).unwrap_or_default();
    let reason = text(&arguments["justification"]);
    let wants = |shown, subject| {
        Note::Wants(Request { key: key.clone(), shown, reason: reason.clone(), ..Request::new(subject) })
    };
    // The first option follows a whole command, so a longer command that begins alike is not mistaken for it.
    let shown = match command.char_indices().nth(SHOWN) {
        Some((cut, _)) => format!("$ {}", &command[..cut]),
        None => format!("$ {command} › 1."),
    };
    let mut notes = vec![wants(shown, AskSubject::Command(command.clone()))];
    match command.find("*** Begin Patch") {
        Some(start) => notes.extend([
            wants("make the following edits?".to_owned(), AskSubject::Diff(command[start..].to_owned())),
            Note::Step("Editing files".to_owned()),
        ]),
        None => notes.push(Note::Step(command)),
    }
    notes
}

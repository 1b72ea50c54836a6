//! Claude Code's terminal interface. Its journal is a file that our hooks append their payloads to.
//! Hooks name only a run's last message, so the text before that is read from the session's transcript.

use std::path::PathBuf;
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Note, Patterns, Press, Profile, Request, SIGNALLING, Start, answered, pattern, text};
use crate::config::{AgentConfig, GenericConfig, Permissions};
use crate::conversation::agent::{Abilities, AskSubject, Question, RunEnd, Task, TaskKind};
use crate::harness::claude::activity::{activities, is_api_error};
use crate::harness::machine::items;
use crate::harness::terminal::typing::paste;
use crate::harness::{CheckUp, claude};
use crate::process::{Program, Site};

const HOOKS: [&str; 8] = [
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
    "Interrupt",
];

/// Follows the transcript `$1` from the first row of the prompt `$2`, which is written just after the prompt's hook.
const FOLLOW_TRANSCRIPT: &str = r#"
for _ in $(seq 100); do
    hit=$(grep -a -s -n -o -F -m 1 -e "$2" "$1") && exec tail -n "+${hit%%:*}" -f "$1"
    sleep 0.1
done
exit 1
"#;

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns {
    basic: GenericConfig {
        ready: pattern(r"^─{20}.*\n❯"),
        busy: Some(pattern(r"· esc to interrupt|^[·✢✳✶✻✽*] \S+…( \(|$)")),
        approval: Some(pattern(r"^─{20}.*\n(?:[^─\n].*\n|\n)* +❯ 1\. ")),
        error: Some(pattern(r"^(∷|  ⎿ ) ?(API Error|Invalid API key|Not logged in|Prompt is too long)|^∷ ")),
        ignore: Some(pattern(r"^[·✢✳✶✻✽*] |^ {40}|^ +⎿ +Tip: |\(ctrl\+b to run in background\)")),
        interrupt_keys: vec!["\x1b".into()],
        allow_keys: vec!["1".into()],
        deny_keys: vec!["\x1b".into()],
        prose: true,
    },
    signals: true,
    retry: Some(pattern(r"^\W+(.*) · [Rr]etrying in .*(attempt \d+/\d+)")),
    interrupted: Some(pattern("Interrupted · What should Claude do")),
    background: None,
});

pub struct Claude(pub AgentConfig);

impl Profile for Claude {
    fn agent(&self) -> &AgentConfig {
        &self.0
    }

    fn title(&self) -> &str {
        claude::TITLE
    }

    fn abilities(&self) -> Abilities {
        SIGNALLING
    }

    fn variables(&self) -> &'static [&'static str] {
        claude::harness(&self.0).variables()
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        claude::harness(&self.0).check_up(site)
    }

    fn patterns(&self) -> &Patterns {
        &PATTERNS
    }

    fn program(&self, start: &Start) -> Option<Program> {
        let hook = json!([{"hooks": [{"type": "command", "command": r#"cat >> "$TURNWATCH_HOOKS""#}]}]);
        let hooks: serde_json::Map<_, _> = HOOKS.iter().map(|&name| (name.to_owned(), hook.clone())).collect();
        // Claude Code refuses to bypass permissions as root. What `full` does not allow here is allowed by key.
        let (mode, allow): (_, &[_]) = match self.0.permissions {
            Permissions::Ask => ("default", &[]),
            Permissions::Edits => ("acceptEdits", &[]),
            Permissions::Full => ("acceptEdits", &["Bash", "Edit", "Read", "WebFetch", "WebSearch"]),
        };
        // Accepting a plan would change the permission mode.
        let settings = json!({"hooks": hooks, "permissions": {"allow": allow, "deny": ["EnterPlanMode"]}});
        let mut program = Program::new(&self.0.command);
        program.command.extend(["--permission-mode", mode, "--settings", &settings.to_string()].map(String::from));
        program.command.extend(start.session.iter().map(|session| format!("--resume={session}")));
        program.command.extend(start.model.iter().map(|model| format!("--model={model}")));
        program.environment.push(("TURNWATCH_HOOKS".into(), journal(start).to_string_lossy().into()));
        // A Stop may end it just after an answer, which the resumed session must still have.
        program.environment.push(("CLAUDE_CODE_EAGER_FLUSH".into(), "1".into()));
        if start.own_folder {
            // It then does not ask whether to trust the folder.
            program.environment.push(("CLAUDE_CODE_SANDBOXED".into(), "1".into()));
        }
        Some(program)
    }

    fn lost_session(&self, screen: &str) -> bool {
        screen.contains("No conversation found")
    }

    fn scratch_file(&self, start: &Start) -> Option<PathBuf> {
        Some(journal(start))
    }

    fn follower(&self, start: &Start, _: &str) -> Option<Program> {
        Some(Program::new(["tail", "-n", "+1", "-f", &journal(start).to_string_lossy()]))
    }

    fn notes(&self, hook: &Value) -> Vec<Note> {
        let message = &hook["last_assistant_message"];
        let from_helper = hook["agent_id"].is_string();
        match hook["hook_event_name"].as_str().unwrap_or_default() {
            "" => transcript_notes(hook),
            "PermissionRequest" => vec![Note::Wants(request(hook))],
            "PostToolUse" | "PostToolUseFailure" => vec![Note::Settled(key(hook))],
            "PreToolUse" => {
                let step = text(&hook["tool_input"]["command"]).or_else(|| text(&hook["tool_name"]));
                step.map(Note::Step).into_iter().chain(text(&hook["model"]).map(Note::Model)).collect()
            }
            _ if from_helper => Vec::new(),
            "UserPromptSubmit" => {
                let session = text(&hook["session_id"]).map(|id| Note::Session(id.into()));
                session.into_iter().chain([Note::Began]).chain(transcript(hook)).collect()
            }
            "Stop" => {
                let tasks = items(&hook["background_tasks"]).iter().filter_map(task).collect();
                let model = text(&hook["model"]).map(Note::Model);
                // A Stop hook of the user's has sent it back to work since the last Stop.
                let resumed = (hook["stop_hook_active"] == true).then_some(Note::Began);
                resumed.into_iter().chain(model).chain([Note::Tasks(tasks), Note::Ended(answered(message))]).collect()
            }
            "StopFailure" => {
                let error = text(message).or_else(|| text(&hook["error"]));
                vec![Note::Ended(error.map_or(RunEnd::Silent, RunEnd::Failed))]
            }
            "Interrupt" => vec![Note::Ended(RunEnd::Interrupted)],
            _ => Vec::new(),
        }
    }

    fn restores_prompt(&self) -> bool {
        true
    }

    fn wakes(&self) -> bool {
        true
    }

    fn answer(&self, request: &Request, answers: &[String]) -> Vec<Press> {
        let AskSubject::Questions(questions) = &request.subject else { return Vec::new() };
        let mut presses = Vec::new();
        for (index, (question, answer)) in questions.iter().zip(answers).enumerate() {
            let (typed, ticks) = (question.options.len(), request.ticked.contains(&index));
            let chosen = question.options.iter().position(|option| option == answer);
            let number = |index: usize| Press::key((index + 1).to_string());
            let text = Press::key(paste(&answer.replace('\n', " ")));
            match (chosen, ticks) {
                (Some(chosen), false) => presses.push(number(chosen)),
                (Some(chosen), true) => presses.extend([number(chosen), Press::key("\t")]),
                (None, false) => presses.extend([number(typed), text, Press::key("\r")]),
                (None, true) => {
                    presses.extend(std::iter::repeat_n(Press::key("\x1b[B"), typed));
                    presses.extend([text, Press::key("\x1b[B"), Press::key("\r")]);
                }
            }
        }
        // Anything but one single choice ends in a page to confirm.
        if questions.len() > 1 || !request.ticked.is_empty() {
            presses.push(Press::key("\r"));
        }
        presses
    }
}

fn journal(start: &Start) -> PathBuf {
    start.state_folder.join("hooks.jsonl")
}

fn transcript(hook: &Value) -> Option<Note> {
    let script = ["sh", "-c", FOLLOW_TRANSCRIPT, "sh"].map(String::from);
    let arguments = [text(&hook["transcript_path"])?, text(&hook["prompt_id"])?];
    Some(Note::Transcript(script.into_iter().chain(arguments).collect()))
}

fn transcript_notes(row: &Value) -> Vec<Note> {
    if row["isSidechain"] == true {
        Vec::new()
    } else if row["promptSource"].is_string() {
        vec![Note::TranscriptBegan]
    } else if is_api_error(row) || row["subtype"] == "turn_duration" {
        vec![Note::TranscriptEnded]
    } else {
        activities(row).into_iter().map(Note::Did).collect()
    }
}

/// A request carries no id of its own. The answers are added to a question's input once it is answered.
fn key(hook: &Value) -> String {
    let input = hook["tool_input"].get("questions").unwrap_or(&hook["tool_input"]);
    format!("{} {input}", hook["agent_id"])
}

fn request(hook: &Value) -> Request {
    let (name, input) = (hook["tool_name"].as_str().unwrap_or_default(), &hook["tool_input"]);
    let field = |name: &str| input[name].as_str().unwrap_or_default();
    let marked = |mark: char, name| field(name).lines().map(|line| format!("{mark}{line}\n")).collect::<String>();
    let asked = items(&input["questions"]);
    let subject = match name {
        "Bash" => AskSubject::Command(field("command").to_owned()),
        "Write" => AskSubject::Diff(format!("+++ {}\n{}", field("file_path"), marked('+', "content"))),
        "Edit" if input["replace_all"] != true => {
            let (path, old, new) = (field("file_path"), marked('-', "old_string"), marked('+', "new_string"));
            AskSubject::Diff(format!("--- {path}\n+++ {path}\n{old}{new}"))
        }
        "AskUserQuestion" if !asked.is_empty() => AskSubject::Questions(asked.iter().map(question).collect()),
        _ => AskSubject::Tool { name: name.to_owned(), input: format!("{input:#}") },
    };
    Request {
        key: key(hook),
        // Every dialog has its hook.
        shown: String::new(),
        subject,
        files: Vec::from_iter(matches!(name, "Write" | "Edit").then(|| field("file_path").into())),
        helper: text(&hook["agent_id"]).map(|id| text(&hook["agent_type"]).unwrap_or(id)),
        reason: text(&input["description"]),
        ticked: (0..asked.len()).filter(|&index| asked[index]["multiSelect"] == true).collect(),
    }
}

fn question(asked: &Value) -> Question {
    let options = items(&asked["options"]).iter();
    Question {
        text: text(&asked["question"]).unwrap_or_default(),
        options: options.map(|option| text(&option["label"]).unwrap_or_default()).collect(),
    }
}

fn task(listed: &Value) -> Option<Task> {
    Some(Task {
        id: text(&listed["id"])?.into(),
        kind: if listed["type"] == "subagent" { TaskKind::Helper } else { TaskKind::Command },
        title: text(&listed["command"]).or_else(|| text(&listed["description"]))?,
    })
}

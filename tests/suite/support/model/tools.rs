//! Turns a step into a call of whichever tool the agent offers for it.

use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};

use super::request::ModelApi;
use super::{ModelRequest, ModelStep};

/// Longer than any test, so that no tool gives up by itself.
const LONG_MS: u64 = 300_000;

/// The model's call of one of the agent's tools.
#[derive(Clone, Debug)]
pub(super) struct ToolCall {
    pub name: String,
    pub namespace: Option<String>,
    /// An object, or a string of JavaScript for the `exec` tool of Codex's catalog models.
    pub input: Value,
}

pub(super) fn call(step: &ModelStep, request: &ModelRequest) -> Option<ToolCall> {
    let choices = match step {
        ModelStep::Run(command) => shell(command, json!({"yield_time_ms": 30_000}), false),
        ModelStep::Background(command) => shell(command, json!({"yield_time_ms": 500}), true),
        ModelStep::RunWithApproval(command) => {
            shell(command, json!({"sandbox_permissions": "require_escalated", "justification": "May I?"}), false)
        }
        ModelStep::Write(path, text) => write(path, text),
        ModelStep::Question(text, options) => question(text, options),
        ModelStep::Helper(prompt) => helper(prompt, false, request),
        ModelStep::BackgroundHelper(prompt) => helper(prompt, true, request),
        ModelStep::WritePlan(text) => {
            let plan_file = Regex::new(r"/\S+/plans/[\w-]+\.md").unwrap();
            write(Path::new(request.prompts.iter().find_map(|prompt| plan_file.find(prompt))?.as_str()), text)
        }
        ModelStep::ToDo(text) => to_do(text),
        ModelStep::SlackTool(name, input) => {
            let prefixed = request.tools.iter().find(|tool| tool.name.ends_with(name));
            vec![(prefixed.map_or(*name, |tool| &tool.name), input.clone())]
        }
        ModelStep::Tool(name, input) => vec![(name.as_str(), input.clone())],
        _ => Vec::new(),
    };
    choices.into_iter().find_map(|(name, input)| offered(name, input, request))
}

/// The next call that waits for a step's command or helper. Codex's tools return while those still run.
pub(super) fn keep_waiting(step: &ModelStep, calls: usize, request: &ModelRequest) -> Option<ToolCall> {
    if request.api != ModelApi::Responses {
        return None;
    }
    let result = request.results.last()?;
    let find = |pattern| Some(Regex::new(pattern).unwrap().captures(result)?[1].to_owned());
    match step {
        ModelStep::Run(_) | ModelStep::RunWithApproval(_) | ModelStep::Write(..) => {
            if let Some(cell) = find(r"cell ID (\w+)") {
                return offered("wait", json!({"cell_id": cell, "yield_time_ms": LONG_MS}), request);
            }
            let session: u64 = find(r#"(?:session ID |"session_id":\s*)(\d+)"#)?.parse().ok()?;
            offered("write_stdin", json!({"session_id": session, "chars": "", "yield_time_ms": LONG_MS}), request)
        }
        ModelStep::Helper(_) if calls == 1 => {
            let input = match find(r#""agent_id":\s*"([^"]+)""#) {
                Some(helper) => json!({"timeout_ms": LONG_MS, "targets": [helper]}),
                None => json!({"timeout_ms": LONG_MS}),
            };
            offered("wait_agent", input, request)
        }
        _ => None,
    }
}

fn offered(name: &str, input: Value, request: &ModelRequest) -> Option<ToolCall> {
    // Claude Code lists these only once the model has searched for them, and runs them all the same.
    if ["ExitPlanMode", "TaskCreate"].contains(&name) && request.tool("ToolSearch").is_some() {
        return Some(ToolCall { name: name.into(), namespace: None, input });
    }
    // Codex gives its catalog models these tools only inside a script.
    let in_script = match name {
        "exec_command" | "write_stdin" | "update_plan" => Some(name),
        _ if name.starts_with("slack_") => Some(name),
        "update_goal" => Some("goals__update_goal"),
        _ => None,
    };
    let (tool, input) = match (request.tool(name), in_script) {
        (Some(tool), _) => (tool, input),
        (None, name) => (request.tool("exec")?, format!("text(await tools.{}({input}));", name?).into()),
    };
    Some(ToolCall { name: tool.name.clone(), namespace: tool.namespace.clone(), input })
}

/// The tool and the input with which each agent would do the same thing.
type ToolChoices = Vec<(&'static str, Value)>;

fn shell(command: &str, mut codex: Value, background: bool) -> ToolChoices {
    codex["cmd"] = command.into();
    let description = "A scripted command";
    let in_shell = if background { format!("{command} >/dev/null 2>&1 &") } else { command.into() };
    vec![
        ("exec_command", codex),
        ("Bash", json!({"command": command, "timeout": LONG_MS, "run_in_background": background})),
        ("bash", json!({"command": in_shell, "timeout": LONG_MS, "description": description})),
        ("run_shell_command", json!({"command": command, "is_background": background, "description": description})),
    ]
}

fn write(path: &Path, text: &str) -> ToolChoices {
    let added: String = text.lines().map(|line| format!("+{line}\n")).collect();
    let patch = format!("*** Begin Patch\n*** Add File: {}\n{added}*** End Patch", path.display());
    vec![
        ("exec_command", json!({"cmd": format!("apply_patch <<'EOF'\n{patch}\nEOF")})),
        ("Write", json!({"file_path": path, "content": text})),
        ("write", json!({"filePath": path, "content": text})),
        ("write_file", json!({"file_path": path, "content": text})),
    ]
}

fn to_do(text: &str) -> ToolChoices {
    vec![
        ("update_plan", json!({"plan": [{"step": text, "status": "pending"}]})),
        ("TaskCreate", json!({"subject": text, "description": text})),
        ("todowrite", json!({"todos": [{"content": text, "status": "pending", "priority": "high"}]})),
    ]
}

fn question(text: &str, options: &[String]) -> ToolChoices {
    let described: Vec<_> = options.iter().map(|label| json!({"label": label, "description": label})).collect();
    let with = |key: &str, value: Value| json!({"questions": [{"question": text, "header": "Choice", "options": described, key: value}]});
    vec![
        ("request_user_input_async", json!({"questions": [{"title": text, "options": options}]})),
        ("request_user_input", with("id", "choice".into())),
        ("AskUserQuestion", with("multiSelect", false.into())),
        ("question", with("multiple", false.into())),
        ("ask_user", with("type", "choice".into())),
    ]
}

fn helper(prompt: &str, background: bool, request: &ModelRequest) -> ToolChoices {
    // Codex's second generation of helpers comes with the catalog models, as `exec` does. Their names must differ.
    let codex = match request.tool("exec") {
        Some(_) => {
            json!({"message": prompt, "task_name": format!("helper_{}", request.results.len()), "fork_turns": "none"})
        }
        None => json!({"message": prompt}),
    };
    let description = "A scripted helper";
    let claude = json!({
        "prompt": prompt, "description": description, "subagent_type": "general-purpose", "run_in_background": background
    });
    vec![
        ("spawn_agent", codex),
        ("Agent", claude.clone()),
        ("agent", claude),
        ("task", json!({"prompt": prompt, "description": description, "subagent_type": "general"})),
        ("invoke_agent", json!({"prompt": prompt, "agent_name": "generalist"})),
    ]
}

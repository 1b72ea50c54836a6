//! Reads a `can_use_tool` request, and builds its answer.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::wire::{ControlRequest, ToolInput, ToolQuestion};
use crate::conversation::agent::{AskClass, AskSubject, Question, Reply};
use crate::harness::json;
use crate::harness::slack_tools::is_own_tool;
use crate::harness::translate::command_class::command_class;
use crate::harness::translate::subjects::{self, MAX_DIFFED_BYTES};

/// The tools that change nothing.
const READING_TOOLS: [&str; 5] = ["Glob", "Grep", "Read", "WebFetch", "WebSearch"];
/// The tools that change files or run commands.
const WRITING_TOOLS: [&str; 5] = ["Bash", "Edit", "Monitor", "NotebookEdit", "Write"];
/// What the model is told of a plan that was denied.
const PLAN_DENIED: &str = "The user did not allow this plan. If a message from them follows, revise the plan as it \
                           says. Otherwise end your turn, and wait for their word.";

/// Claude Code's request to use a tool. A question to a person is one too.
pub struct ToolRequest {
    tool: String,
    /// The tool's input as it came, which an approval sends back.
    raw_input: Value,
    input: ToolInput,
    /// Why Claude Code's rules call for an approval.
    decision_reason: Option<String>,
    /// Whether a hook or a rule has picked out this very call.
    is_singled_out: bool,
    blocked_path: Option<String>,
}

impl ToolRequest {
    pub fn new(request: ControlRequest) -> Self {
        Self {
            tool: request.tool_name.as_deref().unwrap_or("a tool").to_owned(),
            input: json::read(&request.input),
            raw_input: request.input,
            decision_reason: request.decision_reason.map(String::from),
            is_singled_out: matches!(request.decision_reason_type.as_str(), "hook" | "rule" | "safetyCheck"),
            blocked_path: request.blocked_path.map(String::from),
        }
    }

    /// Whether this asks questions, which only a person can answer, whatever is permitted.
    pub fn is_question(&self) -> bool {
        !self.questions().is_empty()
    }

    pub fn is_plan(&self) -> bool {
        self.tool == "ExitPlanMode"
    }

    /// Whether it calls one of the tools that give the agent Slack, about which the bot decides.
    pub fn is_own_tool(&self) -> bool {
        is_own_tool(&self.tool) && !self.is_singled_out
    }

    pub fn only_reads(&self) -> bool {
        READING_TOOLS.contains(&self.tool.as_str())
    }

    /// Whether it is an edit or a command. Claude Code does not ask about a command that it knows only to read.
    pub fn may_write(&self) -> bool {
        WRITING_TOOLS.contains(&self.tool.as_str())
    }

    /// The class of what is asked for, unless there is more to this call than its class says.
    pub fn class(&self) -> Option<AskClass> {
        match self.input.command.as_deref() {
            _ if self.is_singled_out || self.input.leaves_sandbox => None,
            Some(command) if self.tool == "Bash" => command_class(command),
            _ if self.tool.starts_with("mcp__") => Some(AskClass::Tool(self.tool.clone())),
            _ => None,
        }
    }

    /// The file that the tool would change.
    pub fn file(&self) -> Option<PathBuf> {
        match self.tool.as_str() {
            "Edit" | "Write" => self.input.file_path.as_deref().map(PathBuf::from),
            _ => None,
        }
    }

    /// What is asked for, as far as the request alone tells.
    pub fn subject(&self) -> AskSubject {
        match self.input.command.as_deref() {
            Some(command) if self.tool == "Bash" => AskSubject::Command(command.to_owned()),
            _ if self.is_plan() => AskSubject::Plan(
                self.input.plan.as_deref().unwrap_or("The agent has not written its plan down.").into(),
            ),
            _ if self.is_question() => AskSubject::Questions(self.questions().iter().map(question).collect()),
            _ => subjects::tool(&self.tool, &self.raw_input),
        }
    }

    /// The change to [`Self::file`], which holds `old` or does not exist. Returns `None` if that would be a guess.
    pub fn diff(&self, old: Option<&str>) -> Option<AskSubject> {
        let new =
            if self.tool == "Write" { self.input.content.clone()? } else { self.edited(old.unwrap_or_default())? };
        Some(AskSubject::Diff(subjects::diff(&self.file()?, old, &new)))
    }

    /// What the `Edit` tool makes of `old`. Returns `None` if the edit is ambiguous, or too large to show.
    fn edited(&self, old: &str) -> Option<String> {
        let from = self.input.old_string.as_deref()?;
        let to = self.input.new_string.as_deref()?;
        if from.is_empty() && !old.is_empty() {
            return None;
        }
        let matches = old.matches(from).count();
        let is_unambiguous = matches == 1 || (matches > 1 && self.input.replace_all);
        let is_small = matches.saturating_mul(to.len()) as u64 <= MAX_DIFFED_BYTES;
        if is_unambiguous && is_small { Some(old.replace(from, to)) } else { None }
    }

    /// The explanation for the card. For a question it says what the options mean, since a button has only a label.
    pub fn reason(&self) -> Option<String> {
        let mut lines = Vec::new();
        for option in self.questions().iter().flat_map(|question| question.options.iter()) {
            if let (Some(label), Some(description)) = (option.label.as_deref(), option.description.as_deref()) {
                lines.push(format!("{label}: {description}"));
            }
        }
        if self.questions().iter().any(|question| question.multi_select) {
            lines.push("To choose several, type them with commas between.".into());
        }
        lines.extend(self.decision_reason.clone());
        if self.input.leaves_sandbox {
            lines.push("It runs outside the sandbox.".into());
        }
        if let Some(path) = &self.blocked_path {
            lines.push(format!("It touches {path}."));
        }
        // The model's own words come last, so that they can't push the others out of the card.
        lines.extend(self.input.description.clone().map(String::from));
        if lines.is_empty() { None } else { Some(lines.join("\n")) }
    }

    /// The answer to send for a person's reply.
    ///
    /// It never takes up the request's `permission_suggestions`, which write to a settings file or allow more than
    /// the card showed.
    pub fn answer(&self, reply: &Reply) -> Value {
        let mut input = self.raw_input.clone();
        match reply {
            Reply::Allow | Reply::AllowForThread => {}
            Reply::Answers(answers) if self.is_question() => {
                let questions = self.questions().iter().map(|asked| asked.question.clone());
                input["answers"] = questions.zip(answers.iter().cloned()).collect();
            }
            Reply::Deny if self.is_question() => return deny("The user gave no answer."),
            Reply::Deny if self.is_plan() => return deny(PLAN_DENIED),
            Reply::Answers(_) | Reply::Option(_) | Reply::Deny => return deny("The user denied this."),
        }
        json!({"behavior": "allow", "updatedInput": input})
    }

    fn questions(&self) -> &[ToolQuestion] {
        if self.tool == "AskUserQuestion" { &self.input.questions } else { &[] }
    }
}

/// The answer that denies a tool. The model reads `message`.
pub fn deny(message: &str) -> Value {
    json!({"behavior": "deny", "message": message})
}

fn question(asked: &ToolQuestion) -> Question {
    let labels = asked.options.iter().filter_map(|option| option.label.clone());
    Question { text: asked.question.clone(), options: labels.map(String::from).collect() }
}

//! The items of a turn: its messages and its tool calls.

use std::path::PathBuf;

use serde::Deserialize;

use crate::conversation::agent::{FinishedStep, Question, StepKind, StepOutcome};
use crate::conversation::{PromptId, SessionId};
use crate::harness::draft::Activity;
use crate::harness::translate::steps::finished_step;

/// One part of a turn: a message or a tool call.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum CodexItem {
    UserMessage {
        client_id: Option<PromptId>,
    },
    AgentMessage(CodexMessage),
    CommandExecution {
        id: String,
        command: String,
        process_id: Option<String>,
        #[serde(default)]
        status: CallStatus,
        exit_code: Option<i32>,
    },
    FileChange {
        id: String,
        changes: Vec<CodexFileChange>,
        #[serde(default)]
        status: CallStatus,
    },
    McpToolCall {
        server: String,
        tool: String,
        #[serde(default)]
        status: CallStatus,
    },
    /// What the model has proposed in plan mode. It is cut out of the answer.
    Plan {
        #[serde(default)]
        text: String,
    },
    /// What the first generation of helpers is started and awaited with.
    CollabAgentToolCall {
        tool: String,
        #[serde(default)]
        receiver_thread_ids: Vec<SessionId>,
    },
    /// How the second generation is announced.
    SubAgentActivity {
        kind: String,
        agent_thread_id: SessionId,
        agent_path: Option<String>,
    },
    WebSearch,
    ContextCompaction,
    /// What a `Stop` hook told the model as it sent it back to work.
    HookPrompt,
    ImageGeneration {
        saved_path: Option<PathBuf>,
        /// The image in base64. It may be empty.
        result: Option<String>,
    },
    DynamicToolCall {
        #[serde(default)]
        tool: String,
        #[serde(default)]
        status: CallStatus,
    },
    ImageView,
    Sleep,
    #[serde(other)]
    Other,
}

impl CodexItem {
    /// The steps that this item was, once it is complete.
    pub fn finished_steps(&self) -> Vec<FinishedStep> {
        let tool = |outcome| Vec::from_iter(self.step().map(|title| finished_step(StepKind::Tool, &title, outcome)));
        match self {
            Self::CommandExecution { command, status, exit_code, .. } => {
                let outcome = exit_code.map_or((*status).into(), StepOutcome::Exited);
                vec![finished_step(StepKind::Command, &without_shell(command), outcome)]
            }
            Self::FileChange { changes, status, .. } => {
                changes.iter().map(|change| finished_step(StepKind::Edit, &change.path, (*status).into())).collect()
            }
            Self::McpToolCall { status, .. } | Self::DynamicToolCall { status, .. } => tool((*status).into()),
            Self::WebSearch | Self::ImageGeneration { .. } => tool(StepOutcome::Done),
            _ => Vec::new(),
        }
    }

    /// What this item means for the text before it.
    pub fn activities(&self) -> Vec<Activity> {
        match self {
            Self::AgentMessage(message) if message.is_async() => Vec::new(),
            Self::AgentMessage(message) => message_activities(&message.text, message.phase.as_deref()),
            Self::UserMessage { .. } | Self::HookPrompt => vec![Activity::SentBack],
            // These can follow a run's last message.
            Self::SubAgentActivity { .. } | Self::ContextCompaction | Self::Plan { .. } | Self::Other => Vec::new(),
            _ => vec![Activity::WentOn],
        }
    }

    /// What the agent is doing while this item is under way.
    pub fn step(&self) -> Option<String> {
        Some(match self {
            Self::CommandExecution { command, .. } => without_shell(command),
            Self::FileChange { changes, .. } => {
                let names = changes.iter().filter_map(|change| change.path.rsplit('/').next());
                format!("Editing {}", names.collect::<Vec<_>>().join(", "))
            }
            Self::McpToolCall { server, tool, .. } => format!("{server}: {tool}"),
            Self::DynamicToolCall { tool, .. } => tool.clone(),
            Self::CollabAgentToolCall { tool, .. } if tool == "wait" => "Waiting for a helper".to_owned(),
            Self::ImageGeneration { .. } => "Generating an image".to_owned(),
            Self::WebSearch => "Searching the web".to_owned(),
            Self::ContextCompaction => "Compacting the conversation".to_owned(),
            _ => return None,
        })
    }
}

/// How a tool call has ended.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallStatus {
    Failed,
    Declined,
    #[default]
    #[serde(other)]
    Completed,
}

impl From<CallStatus> for StepOutcome {
    fn from(status: CallStatus) -> Self {
        match status {
            CallStatus::Failed => Self::Failed,
            CallStatus::Declined => Self::Denied,
            CallStatus::Completed => Self::Done,
        }
    }
}

/// A message of the agent.
#[derive(Deserialize)]
pub struct CodexMessage {
    #[serde(default)]
    pub text: String,
    /// Missing when the model does not tell narration from answers.
    pub phase: Option<String>,
    delivery: Option<String>,
    questions: Option<Vec<AsyncQuestion>>,
}

impl CodexMessage {
    /// Whether the message was sent in the middle of a turn, whatever its phase says.
    pub fn is_async(&self) -> bool {
        self.delivery.as_deref() == Some("async")
    }

    pub fn is_answer(&self) -> bool {
        !self.is_async() && self.phase.as_deref() != Some("commentary") && !self.text.trim().is_empty()
    }

    pub fn questions(&self) -> Vec<Question> {
        let question = |asked: &AsyncQuestion| Question {
            text: asked.title.clone(),
            options: asked.options.clone().unwrap_or_default(),
        };
        self.questions.iter().flatten().map(question).collect()
    }
}

/// A question that the agent asks without waiting for the answer.
#[derive(Deserialize)]
struct AsyncQuestion {
    title: String,
    options: Option<Vec<String>>,
}

/// The change to one file.
#[derive(Deserialize)]
pub struct CodexFileChange {
    pub path: String,
    pub kind: ChangeKind,
    /// Hunks for an update, and otherwise the whole file.
    pub diff: String,
}

/// What a change does to its file.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ChangeKind {
    Add,
    Delete,
    Update {
        move_path: Option<String>,
    },
    #[serde(other)]
    Other,
}

/// What a message means for the run's text.
///
/// Commentary is never the answer. A message with no phase is narration if a tool call follows it.
pub fn message_activities(text: &str, phase: Option<&str>) -> Vec<Activity> {
    if text.trim().is_empty() {
        return Vec::new();
    }
    let wrote = Activity::Wrote { message_id: None, text: text.to_owned() };
    match phase {
        None => vec![wrote],
        Some("commentary") => vec![wrote, Activity::WentOn],
        Some(_) => vec![wrote, Activity::Finished],
    }
}

/// Takes off the shell that Codex wraps a command in: `/bin/bash -lc 'sleep 1'` becomes `sleep 1`.
pub fn without_shell(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([shell, flag, script]) if shell.ends_with("sh") && matches!(flag.as_str(), "-c" | "-lc") => script.clone(),
        _ => command.to_owned(),
    }
}

//! The agent's own controls, and what it lists to choose from.

use serde::{Deserialize, Serialize};

use crate::conversation::repo::PullRequestText;

/// The name of the tool that makes a [`SlackToolCall::OpenPullRequest`].
pub const PULL_REQUEST_TOOL: &str = "open_pull_request";

/// What an agent process starts with, besides its model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct SessionSettings {
    /// How hard the model is to think, in the agent's word for it.
    pub effort: Option<String>,
    /// Text for the system prompt. Only a harness with [`super::Abilities::system_prompt`] is given any.
    pub briefing: Option<String>,
    /// Whether the agent settings in the working folder apply in full.
    pub trusts_repo: bool,
}

/// How the agent is to take a prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct PromptMode {
    /// One of the agent's own commands to run. Without one, the prompt is only ever text.
    pub command: Option<AgentCommand>,
    /// The agent is to propose a plan, and to write nothing until a person has allowed it.
    pub is_planning: bool,
}

/// A command of the agent's own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentCommand {
    /// Shorten the session's history. The prompt's text says what to keep, and success is [`super::RunEnd::Silent`].
    Compact,
    /// Run a skill, or a command that the repository defines. The prompt's text is its context.
    Skill { name: String, arguments: String },
}

/// What a running agent has to choose from. A list is empty where the agent has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Catalog {
    pub models: Vec<String>,
    /// The levels of effort of the model in use.
    pub efforts: Vec<String>,
    pub skills: Vec<Skill>,
    /// The slash commands that are no skills, without their slashes.
    pub commands: Vec<String>,
}

/// A skill, or a command that the repository or the operator has defined.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "description")]
    pub description: String,
}

/// A call of one of the tools that give the agent Slack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SlackToolCall {
    Read(ReadTarget),
    /// Post this Markdown in the thread, and go on working.
    PostNote(String),
    /// Post the file at this path in the working folder.
    SendFile(String),
    /// Push the thread's branch, and open or update its pull request.
    OpenPullRequest(Option<PullRequestText>),
    /// Ask the thread to confirm that `prompt` is to run at those times.
    Schedule {
        when: String,
        prompt: String,
    },
}

/// What the agent wants to read, in its own words. Without any, it means its own thread or channel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReadTarget {
    /// The thread at this link.
    Thread(Option<String>),
    /// The recent messages of the channel with this name, id or link.
    Channel(Option<String>),
}

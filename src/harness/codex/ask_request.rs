//! Reads Codex's requests for an approval or an answer, and builds the replies.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use serde_with::apply;

use super::wire::without_shell;
use crate::conversation::agent::{AskClass, AskSubject, Question, Reply};
use crate::harness::json::{self, List, Text, or_default};
use crate::harness::translate::command_class::command_class;
use crate::harness::translate::mcp_servers::{Confirmation, ElicitationForm, cancelled, declined};

/// The method with which an MCP server asks something, or Codex asks about one of its tools.
pub const ELICITATION: &str = "mcpServer/elicitation/request";

/// The parameters of any such request. Each method has only some of the fields.
///
/// A field that is a [`Value`] is shown or sent back as it came.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AskParams {
    pub thread_id: Option<Text>,
    pub turn_id: Option<Text>,
    pub item_id: String,
    reason: Option<Text>,
    command: Option<Text>,
    cwd: Option<Text>,
    network_approval_context: Value,
    additional_permissions: Value,
    /// A folder under which an approval would allow any write.
    pub grant_root: Value,
    permissions: Value,
    questions: List<UserInputQuestion>,
    /// What an MCP server asks.
    message: Value,
    server_name: Option<String>,
    requested_schema: Option<ElicitationForm>,
    #[serde(rename = "_meta")]
    meta: ElicitationMeta,
}

/// The connection that a command wants to make.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct NetworkContext {
    host: Option<Text>,
}

/// A question of the `requestUserInput` tool.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UserInputQuestion {
    id: Option<Text>,
    question: Option<Text>,
    options: List<UserInputOption>,
    is_secret: bool,
}

/// One of the answers that a [`UserInputQuestion`] offers.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct UserInputOption {
    label: Option<Text>,
}

/// The MCP tool that Codex asks about.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct ElicitationMeta {
    codex_approval_kind: Option<Text>,
    tool_name: Option<Text>,
    tool_title: Option<Text>,
    tool_params: Option<Value>,
}

/// The shape of the reply that a request wants.
pub enum ReplyShape {
    Decision,
    /// A grant of these permissions, which were asked for.
    Grant(Value),
    Action,
    Confirmation(Confirmation),
    /// An answer to each of the questions with these ids.
    Answers(Vec<String>),
}

/// What a request asks, and how it is to be answered.
pub struct AskRequest {
    /// `None` if the request can't be put to a person in Slack.
    pub subject: Option<AskSubject>,
    pub shape: ReplyShape,
}

impl AskRequest {
    /// Reads a request. Returns `None` for a method that we don't serve.
    ///
    /// `diff` is the change that the request's item makes to files.
    pub fn read(method: &str, params: &AskParams, diff: Option<&str>) -> Option<Self> {
        Some(match method {
            "item/commandExecution/requestApproval" => Self { subject: params.command(), shape: ReplyShape::Decision },
            "item/fileChange/requestApproval" => {
                Self { subject: diff.map(|diff| AskSubject::Diff(diff.to_owned())), shape: ReplyShape::Decision }
            }
            "item/permissions/requestApproval" => Self {
                subject: Some(tool("more permissions", &params.permissions)),
                shape: ReplyShape::Grant(params.permissions.clone()),
            },
            ELICITATION => match (params.mcp_tool(), params.confirmation()) {
                (None, Some(it)) => Self { subject: Some(it.subject.clone()), shape: ReplyShape::Confirmation(it) },
                (subject, _) => Self { subject, shape: ReplyShape::Action },
            },
            "item/tool/requestUserInput" => Self::questions(&params.questions)
                .unwrap_or(Self { subject: None, shape: ReplyShape::Answers(Vec::new()) }),
            _ => return None,
        })
    }

    /// Reads questions. Returns `None` unless every one can be asked. A secret is never asked for in Slack.
    fn questions(asked: &[UserInputQuestion]) -> Option<Self> {
        if asked.is_empty() || asked.iter().any(|asked| asked.is_secret) {
            return None;
        }
        let mut ids = Vec::new();
        let mut questions = Vec::new();
        for asked in asked {
            let options = asked.options.iter().filter_map(|option| option.label.clone()).map(String::from).collect();
            questions.push(Question { text: asked.question.clone()?.into(), options });
            ids.push(asked.id.clone()?.into());
        }
        Some(Self { subject: Some(AskSubject::Questions(questions)), shape: ReplyShape::Answers(ids) })
    }
}

impl AskParams {
    /// Codex's explanation, then whatever else an approval would grant. `folder` is the working folder.
    pub fn reason(&self, folder: &Path) -> Option<String> {
        let mut lines = Vec::new();
        let about_tool: Option<Text> = if self.mcp_tool().is_some() { json::read(&self.message) } else { None };
        lines.extend(self.reason.clone().or(about_tool).map(String::from));
        if self.command.is_some() && !self.asks_for_more() {
            lines.push("If allowed, it may run outside the sandbox.".to_owned());
        }
        if let Some(cwd) = self.cwd.as_deref()
            && Path::new(cwd) != folder
        {
            lines.push(format!("It runs in {cwd}."));
        }
        if let Some(host) = json::read::<NetworkContext>(&self.network_approval_context).host.as_deref() {
            lines.push(format!("It connects to {host}."));
        }
        if let Some(root) = json::read::<Option<Text>>(&self.grant_root).as_deref() {
            lines.push(format!("It also asks to write anywhere under {root}."));
        }
        if self.additional_permissions.is_object() {
            lines.push(format!("It also asks for {}.", self.additional_permissions));
        }
        if lines.is_empty() { None } else { Some(lines.join("\n")) }
    }

    /// Whether a command asks for a connection or for permissions, which it then gets inside the sandbox.
    fn asks_for_more(&self) -> bool {
        self.network_approval_context.is_object() || self.additional_permissions.is_object()
    }

    /// The class of what is asked for. A command has one only in the working `folder`, and with nothing on top.
    pub fn class(&self, folder: &Path) -> Option<AskClass> {
        if let Some(AskSubject::Tool { name, .. }) = self.mcp_tool() {
            let names_tool = self.meta.tool_name.is_some() || self.meta.tool_title.is_some();
            return if names_tool { Some(AskClass::Tool(name)) } else { None };
        }
        let is_in_folder = self.cwd.as_deref().is_none_or(|cwd| Path::new(cwd) == folder);
        if !is_in_folder || self.asks_for_more() {
            return None;
        }
        command_class(&without_shell(self.command.as_deref()?))
    }

    /// The MCP server that asks, and its words.
    pub fn server_and_message(&self) -> (&str, &str) {
        (self.server_name.as_deref().unwrap_or("MCP"), self.message.as_str().unwrap_or_default())
    }

    fn confirmation(&self) -> Option<Confirmation> {
        let (server, message) = self.server_and_message();
        Confirmation::read(server, message, self.requested_schema.as_ref()?)
    }

    fn command(&self) -> Option<AskSubject> {
        let network = &self.network_approval_context;
        match self.command.as_deref() {
            Some(command) => Some(AskSubject::Command(command.to_owned())),
            None if network.is_object() => Some(tool("network access", network)),
            None => None,
        }
    }

    /// The MCP tool that Codex asks about, unless it is the server that asks.
    fn mcp_tool(&self) -> Option<AskSubject> {
        let ElicitationMeta { codex_approval_kind, tool_name, tool_title, tool_params } = &self.meta;
        if codex_approval_kind.is_none() && tool_name.is_none() && tool_title.is_none() && tool_params.is_none() {
            return None;
        }
        let (server, _) = self.server_and_message();
        // The request's message names the tool too, but a closed card does not show that.
        let name = match self.meta.tool_name.as_deref().or(self.meta.tool_title.as_deref()) {
            Some(name) => format!("{server}: {name}"),
            None => server.to_owned(),
        };
        Some(tool(&name, self.meta.tool_params.as_ref().unwrap_or(&self.message)))
    }
}

impl ReplyShape {
    /// The result that gives Codex a person's reply.
    pub fn result_for(self, reply: Reply) -> Value {
        match (self, reply) {
            (Self::Decision, Reply::Allow) => json!({"decision": "accept"}),
            (Self::Decision, Reply::AllowForThread) => json!({"decision": "acceptForSession"}),
            (Self::Decision, _) => json!({"decision": "decline"}),
            (Self::Grant(asked), Reply::Allow) => json!({"permissions": asked, "scope": "turn"}),
            (Self::Grant(asked), Reply::AllowForThread) => json!({"permissions": asked, "scope": "session"}),
            (Self::Grant(_), _) => json!({"permissions": {}, "scope": "turn"}),
            (Self::Action, Reply::Allow) => json!({"action": "accept", "content": {}}),
            (Self::Action, Reply::AllowForThread) => {
                json!({"action": "accept", "content": {}, "_meta": {"persist": "session"}})
            }
            (Self::Confirmation(confirmation), reply) => confirmation.result_for(&reply),
            (Self::Action, _) => declined(),
            (Self::Answers(ids), Reply::Answers(answers)) => {
                let answers = ids.into_iter().zip(answers).map(|(id, answer)| (id, json!({"answers": [answer]})));
                json!({"answers": answers.collect::<Value>()})
            }
            (Self::Answers(_), _) => json!({"answers": {}}),
        }
    }

    /// The result that cancels the request. Unlike a denial, it does not let the turn go on.
    pub fn cancellation(self) -> Value {
        match self {
            Self::Decision => json!({"decision": "cancel"}),
            Self::Action | Self::Confirmation(_) => cancelled(),
            Self::Grant(_) | Self::Answers(_) => self.result_for(Reply::Deny),
        }
    }
}

fn tool(name: &str, input: &Value) -> AskSubject {
    AskSubject::Tool { name: name.to_owned(), input: format!("{input:#}") }
}

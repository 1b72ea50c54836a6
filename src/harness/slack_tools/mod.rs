//! The tools that give an agent Slack and its pull request: what the model is told of them, and how its calls are read.
//!
//! A harness only passes a call on. The bot decides and does the rest, so no agent ever holds a token.

pub mod mcp;
pub mod socket;

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::conversation::ToolCallId;
use crate::conversation::agent::{Event, PULL_REQUEST_TOOL, ReadTarget, SlackToolCall};
use crate::conversation::repo::{MAX_TITLE_CHARS, PullRequestText};

/// The name under which an agent knows the tools' MCP server.
pub const SERVER: &str = "turnwatch";
/// The longest argument that crosses the link, in bytes.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;

/// One tool. Its arguments are texts.
pub struct SlackTool {
    pub name: &'static str,
    pub description: &'static str,
    /// The name and the description of each argument.
    arguments: &'static [(&'static str, &'static str)],
    call: CallBuilder,
}

/// Makes a tool's call from its arguments.
enum CallBuilder {
    Reads(fn(Option<String>) -> ReadTarget),
    /// The argument is required.
    Posts(fn(String) -> SlackToolCall),
    OpensPullRequest,
    /// Both arguments are required.
    Schedules,
}

pub const TOOLS: [SlackTool; 6] = [
    SlackTool {
        name: "slack_read_thread",
        description: "Read a Slack thread, and save its files in the working folder.",
        arguments: &[("link", "A link to any message of the thread. Leave it out for the thread that you are in.")],
        call: CallBuilder::Reads(ReadTarget::Thread),
    },
    SlackTool {
        name: "slack_read_channel",
        description: "Read a Slack channel's recent messages, without their replies.",
        arguments: &[("channel", "The channel's name, id or link. Leave it out for the channel that you are in.")],
        call: CallBuilder::Reads(ReadTarget::Channel),
    },
    SlackTool {
        name: "slack_post_note",
        description: "Post a short note on your progress in your Slack thread, while you go on working. It notifies \
                      people, so keep it for news in a long task. Your answer is posted without this.",
        arguments: &[("text", "The note, as Markdown.")],
        call: CallBuilder::Posts(SlackToolCall::PostNote),
    },
    SlackTool {
        name: "slack_send_file",
        description: "Post a file from the working folder in your Slack thread.",
        arguments: &[("path", "The file's path, relative to the working folder.")],
        call: CallBuilder::Posts(SlackToolCall::SendFile),
    },
    SlackTool {
        name: PULL_REQUEST_TOOL,
        description: "Push your commits to this thread's branch, and open a draft pull request or update the one that \
                      is open. Commit first. Use it only if your instructions name it.",
        arguments: &[
            ("title", "The pull request's title. Leave it and the body out to keep those of an open one."),
            ("body", "Its description, as Markdown: what has changed, why, and how it was tested."),
        ],
        call: CallBuilder::OpensPullRequest,
    },
    SlackTool {
        name: "slack_schedule",
        description: "Propose work for later, when someone asks for that. A person then confirms it in Slack. Work that \
                      repeats gets a new thread and session each time. Work for one time goes on in this thread.",
        arguments: &[
            (
                "when",
                "Such as \"in 2 hours\", \"tomorrow at 9:00\", \"every weekday at 9:00\", or five fields of cron. It \
                 is in the person's time zone, unless a name such as Europe/Berlin follows.",
            ),
            ("prompt", "What is to be done then, as an instruction that can be understood by itself."),
        ],
        call: CallBuilder::Schedules,
    },
];

impl SlackTool {
    pub fn only_reads(&self) -> bool {
        matches!(self.call, CallBuilder::Reads(_))
    }

    /// The JSON Schema of its input.
    pub fn schema(&self) -> Value {
        let needs_all = matches!(self.call, CallBuilder::Posts(_) | CallBuilder::Schedules);
        let required = if needs_all { self.argument_names() } else { Vec::new() };
        let property = |&(name, text): &(&str, &str)| (name.to_owned(), json!({"type": "string", "description": text}));
        let properties = Map::from_iter(self.arguments.iter().map(property));
        json!({"type": "object", "properties": properties, "required": required})
    }

    fn argument_names(&self) -> Vec<&'static str> {
        self.arguments.iter().map(|(name, _)| *name).collect()
    }
}

/// Reads a call of the tool with this name. The error is a sentence for the model.
pub fn parse_call(name: &str, input: &Map<String, Value>) -> Result<SlackToolCall, String> {
    let tool = TOOLS.iter().find(|tool| tool.name == name).ok_or("There is no such tool.")?;
    let names = tool.argument_names();
    // A misspelt argument must not pass for one that was left out.
    if input.keys().any(|key| !names.contains(&key.as_str())) {
        return Err(format!("This tool takes only `{}`.", names.join("` and `")));
    }
    let first = argument(input, names[0])?;
    let required = |name| argument(input, name)?.ok_or_else(|| format!("`{name}` is missing."));
    match tool.call {
        CallBuilder::Reads(target) => Ok(SlackToolCall::Read(target(first))),
        CallBuilder::Posts(call) => required(names[0]).map(call),
        CallBuilder::Schedules => {
            Ok(SlackToolCall::Schedule { when: required(names[0])?, prompt: required(names[1])? })
        }
        CallBuilder::OpensPullRequest => {
            pull_request_text(first, argument(input, names[1])?).map(SlackToolCall::OpenPullRequest)
        }
    }
}

/// An argument's text, unless it is left out or blank.
fn argument(input: &Map<String, Value>, name: &str) -> Result<Option<String>, String> {
    match input.get(name) {
        Some(Value::String(text)) if text.len() > MAX_ARGUMENT_BYTES => Err(format!("`{name}` is too long.")),
        Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        None | Some(Value::Null) => Ok(None),
        Some(_) => Err(format!("`{name}` must be a string.")),
    }
}

fn pull_request_text(title: Option<String>, body: Option<String>) -> Result<Option<PullRequestText>, String> {
    match (title, body) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err("`title` is missing.".to_owned()),
        (Some(title), _) if title.contains('\n') || title.chars().count() > MAX_TITLE_CHARS => {
            Err(format!("`title` must be one line of at most {MAX_TITLE_CHARS} characters."))
        }
        (Some(title), body) => Ok(Some(PullRequestText { title, body: body.unwrap_or_default() })),
    }
}

/// Whether this is how some agent names one of the tools. Each joins the server's name and the tool's in its own way.
pub fn is_own_tool(title: &str) -> bool {
    TOOLS.iter().any(|SlackTool { name, .. }| {
        let names = [format!("mcp__{SERVER}__{name}"), format!("mcp.{SERVER}.{name}"), format!("{SERVER}_{name}")];
        names.iter().any(|known| known == title)
    })
}

/// The calls that the bot has not answered yet, each with what it takes to pass its result on.
pub struct OpenToolCalls<Caller>(HashMap<ToolCallId, Caller>);

impl<Caller> Default for OpenToolCalls<Caller> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Caller> OpenToolCalls<Caller> {
    /// Records a call, and returns the event that passes it on to the bot.
    pub fn open(&mut self, call: SlackToolCall, caller: Caller) -> Event {
        let id = ToolCallId::from(uuid::Uuid::new_v4().to_string());
        self.0.insert(id.clone(), caller);
        Event::ToolCalled(id, call)
    }

    pub fn close(&mut self, id: &ToolCallId) -> Option<Caller> {
        self.0.remove(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, input: Value) -> Result<SlackToolCall, String> {
        parse_call(name, input.as_object().unwrap())
    }

    #[test]
    fn a_read_needs_no_argument_and_a_post_does() {
        let own_thread = Ok(SlackToolCall::Read(ReadTarget::Thread(None)));
        assert_eq!(parse("slack_read_thread", json!({})), own_thread);
        assert_eq!(parse("slack_read_thread", json!({"link": " "})), own_thread);
        assert_eq!(parse("slack_send_file", json!({"path": "a.txt"})), Ok(SlackToolCall::SendFile("a.txt".into())));
        assert_eq!(parse("slack_post_note", json!({"text": ""})), Err("`text` is missing.".into()));
    }

    #[test]
    fn a_wrong_argument_is_named_and_not_taken_for_none() {
        assert_eq!(parse("slack_read_thread", json!({"url": "x"})), Err("This tool takes only `link`.".into()));
        assert_eq!(parse("slack_read_channel", json!({"channel": 7})), Err("`channel` must be a string.".into()));
        assert_eq!(parse("slack_post_note", json!({"text": "x".repeat(20_000)})), Err("`text` is too long.".into()));
    }
}

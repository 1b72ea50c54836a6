//! What a thread hears of the agent's MCP servers: their questions, where a yes or a no will do, and their failures.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_with::apply;

use super::label;
use crate::conversation::agent::{AskSubject, Event, Reply};
use crate::harness::json::or_default;

/// The form that an MCP server wants filled in.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ElicitationForm {
    properties: Map<String, Value>,
}

/// A form with nothing to fill in, or with one box to tick.
pub struct Confirmation {
    /// The name of the box.
    field: Option<String>,
    pub subject: AskSubject,
}

impl Confirmation {
    /// Returns `None` for any other form.
    pub fn read(server: &str, message: &str, form: &ElicitationForm) -> Option<Self> {
        let (field, message) = match Vec::from_iter(&form.properties)[..] {
            [] => (None, message.to_owned()),
            [(name, schema)] if schema["type"] == "boolean" => {
                let caption = schema["title"].as_str().or(schema["description"].as_str()).unwrap_or(name);
                (Some(name.clone()), format!("{message}\n☑ {caption}"))
            }
            _ => return None,
        };
        Some(Self { field, subject: AskSubject::Confirmation { server: label(server), message } })
    }

    /// The result that gives the server a person's reply.
    pub fn result_for(&self, reply: &Reply) -> Value {
        let content = Map::from_iter(self.field.clone().map(|name| (name, true.into())));
        if *reply == Reply::Allow { json!({"action": "accept", "content": content}) } else { declined() }
    }
}

pub fn declined() -> Value {
    json!({"action": "decline"})
}

/// Tells the thread of a form that was declined without anyone seeing it.
pub fn form_declined(server: &str, message: &str) -> Event {
    let (server, message) = (label(server), label(message));
    Event::Warning(format!("The MCP server {server} asked for more than a yes or a no, so it was declined: {message}"))
}

/// Tells the thread of an MCP server that the agent has to do without.
pub fn server_failed(server: &str, cause: Option<&str>) -> Event {
    let cause = cause.map(|cause| format!(" {}", label(cause))).unwrap_or_default();
    Event::Warning(format!("The MCP server {} failed to start, so the agent works without it.{cause}", label(server)))
}

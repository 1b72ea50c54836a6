//! What a thread hears of the agent's MCP servers: their questions, where a yes or a no will do, and their failures.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use serde_with::apply;

use super::label;
use crate::conversation::agent::{AskSubject, Event, Reply};
use crate::harness::json::{self, or_default};

/// The form that an MCP server wants filled in.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ElicitationForm {
    properties: Map<String, Value>,
}

/// One of the properties of an [`ElicitationForm`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct FormField {
    #[serde(rename = "type")]
    kind: String,
    title: Option<String>,
    description: Option<String>,
}

/// A form with nothing to fill in, or with one box to tick.
pub struct Confirmation {
    /// The name of the box.
    field: Option<String>,
    pub subject: AskSubject,
}

impl Confirmation {
    /// Reads a server's form. Returns `None` if it needs more than a yes or a no.
    pub fn read(server: &str, message: &str, form: &ElicitationForm) -> Option<Self> {
        let (field, message) = match Vec::from_iter(&form.properties)[..] {
            [] => (None, message.to_owned()),
            [(name, schema)] => {
                let FormField { kind, title, description } = json::read(schema);
                if kind != "boolean" {
                    return None;
                }
                let caption = title.as_ref().or(description.as_ref()).unwrap_or(name);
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

/// The result that says no to a server's question.
pub fn declined() -> Value {
    json!({"action": "decline"})
}

/// The result for a server's question that nobody decided.
pub fn cancelled() -> Value {
    json!({"action": "cancel"})
}

/// Tells the thread of a form that was declined without anyone seeing it.
pub fn form_declined(server: &str, message: &str) -> Event {
    let server = label(server);
    let message = label(message);
    Event::Warning(format!("The MCP server {server} asked for more than a yes or a no, so it was declined: {message}"))
}

/// Tells the thread of an MCP server that the agent has to do without.
pub fn server_failed(server: &str, cause: Option<&str>) -> Event {
    let cause = cause.map(|cause| format!(" {}", label(cause))).unwrap_or_default();
    Event::Warning(format!("The MCP server {} failed to start, so the agent works without it.{cause}", label(server)))
}

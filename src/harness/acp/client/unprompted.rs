//! What an agent does between prompts, as claude-agent-acp does when a background command ends.
//!
//! The protocol marks neither the beginning nor the end of such work, so it is no run. Its messages are posted anyway.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Client;
use crate::conversation::agent::Event;
use crate::harness::acp::content::Content;
use crate::harness::acp::message::StreamedMessage;
use crate::harness::acp::turn::is_aside;
use crate::harness::machine::Out;

/// A message counts as whole when nothing has been added to it for this long.
const SILENCE: Duration = Duration::from_secs(3);
const CANCEL_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub enum Unprompted {
    /// There has been no prompt yet, so updates can only be replayed history.
    #[default]
    Ignored,
    Welcome {
        message: StreamedMessage,
        due: Option<Instant>,
    },
    /// Nothing has been asked of the agent since a Stop, so whatever it starts is cancelled.
    Stopped {
        cancelled: Option<Instant>,
    },
}

impl Unprompted {
    pub fn welcome() -> Self {
        Self::Welcome { message: StreamedMessage::default(), due: None }
    }

    pub fn deadline(&self) -> Option<Instant> {
        if let Self::Welcome { due, .. } = self { *due } else { None }
    }

    /// Posts the message so far.
    pub fn post(&mut self, out: &mut Out) {
        if let Self::Welcome { message, due } = self {
            *due = None;
            if let Some(text) = std::mem::take(message).take_text() {
                out.emit(Event::InterimMessage(text));
            }
        }
    }
}

impl Client {
    pub(super) fn update_between_turns(&mut self, update: &Value, out: &mut Out) {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        let is_work = matches!(kind, "agent_message_chunk" | "agent_thought_chunk" | "tool_call");
        match &mut self.unprompted {
            Unprompted::Stopped { cancelled }
                if is_work && cancelled.is_none_or(|last| out.now >= last + CANCEL_EVERY) =>
            {
                *cancelled = Some(out.now);
                self.rpc.notify("session/cancel", json!({"sessionId": self.agent.session}));
            }
            _ if is_aside(update) => {}
            Unprompted::Welcome { message, due } if kind == "agent_message_chunk" => {
                if let Content::Markdown(text) = Content::read(&update["content"]) {
                    message.push(&text, out.now);
                    *due = Some(out.now + SILENCE);
                }
            }
            Unprompted::Welcome { .. } if kind == "tool_call" => self.unprompted.post(out),
            _ => {}
        }
    }
}

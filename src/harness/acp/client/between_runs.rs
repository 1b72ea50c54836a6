//! What an agent does between prompts, as claude-agent-acp does when a background command ends.
//!
//! The protocol announces neither the beginning nor the end of such work, so it is no run. Its messages are reported
//! anyway.

use std::time::Duration;

use tokio::time::Instant;

use super::AcpClient;
use super::stop::CANCEL_INTERVAL;
use crate::conversation::agent::Event;
use crate::harness::acp::content::DisplayContent;
use crate::harness::acp::message::StreamedMessage;
use crate::harness::acp::wire::SessionUpdate;
use crate::harness::machine::Out;

/// How long a message must stop growing to count as whole.
const SILENCE: Duration = Duration::from_secs(3);

/// What becomes of the updates that come while no run is open.
pub enum BetweenRuns {
    /// There has been no prompt yet, so updates can only be replayed history.
    Ignored,
    /// Its messages are reported. This holds the message so far.
    Reported(StreamedMessage),
    /// Nothing has been asked of the agent since a Stop, so whatever it starts is cancelled.
    Cancelled { last_cancel: Option<Instant> },
}

impl BetweenRuns {
    /// Reports the message so far.
    pub fn flush(&mut self, out: &mut Out) {
        if let Self::Reported(message) = self
            && let Some(text) = std::mem::take(message).take_text()
        {
            out.emit(Event::InterimMessage(text));
        }
    }

    /// Reports the message once it has stopped growing.
    pub fn flush_if_whole(&mut self, out: &mut Out) {
        if let Self::Reported(message) = self
            && message.last_chunk_at.is_some_and(|last| out.clock.passed(SILENCE, last))
        {
            self.flush(out);
        }
    }
}

impl AcpClient {
    pub(super) fn on_update_between_runs(&mut self, update: &SessionUpdate, out: &mut Out) {
        match (&mut self.between_runs, update) {
            (
                BetweenRuns::Cancelled { last_cancel },
                SessionUpdate::AgentMessageChunk(_) | SessionUpdate::AgentThoughtChunk(_) | SessionUpdate::ToolCall(_),
            ) if last_cancel.is_none_or(|last| out.now() >= last + CANCEL_INTERVAL) => {
                *last_cancel = Some(out.now());
                self.send_cancel();
            }
            (BetweenRuns::Reported(message), SessionUpdate::AgentMessageChunk(chunk)) if chunk.is_from_main_agent() => {
                if let DisplayContent::Markdown(text) = DisplayContent::read(&chunk.content) {
                    message.push(&text, out.now());
                }
            }
            (BetweenRuns::Reported(_), SessionUpdate::ToolCall(call)) if call.meta.is_from_main_agent() => {
                self.between_runs.flush(out);
            }
            _ => {}
        }
    }
}

//! Reads what the main agent did from a frame of the stream, or from a row of the transcript.

use super::wire::{ClaudeFrame, MessageBlockKind, ModelMessage, ModelStopReason, StreamFrame};
use crate::harness::draft::Activity;

/// What a frame means for the main agent's text. The frame must not be a helper's.
pub fn activities(frame: &ClaudeFrame) -> Vec<Activity> {
    match frame {
        // An error is the run's end, and the half sentence at which a person stopped the agent is not wanted.
        ClaudeFrame::Assistant(frame) if frame.is_api_error() || frame.aborted || frame.message.is_synthetic() => {
            Vec::new()
        }
        ClaudeFrame::Assistant(frame) => message_activities(&frame.message),
        ClaudeFrame::User(frame) if frame.is_injected() => vec![Activity::SentBack],
        // The input of a tool call can take minutes to write, so the call counts from its first word.
        ClaudeFrame::StreamEvent(StreamFrame { event }) if event.content_block.kind == MessageBlockKind::ToolUse => {
            vec![Activity::WentOn]
        }
        ClaudeFrame::StreamEvent(StreamFrame { event }) => Vec::from_iter(stop_activity(event.delta.stop_reason)),
        _ => Vec::new(),
    }
}

fn message_activities(message: &ModelMessage) -> Vec<Activity> {
    let mut activities = Vec::new();
    for block in message.content.iter() {
        if block.kind == MessageBlockKind::ToolUse {
            activities.push(Activity::WentOn);
        } else if let Some(text) = &block.text {
            activities.push(Activity::Wrote { message_id: message.id.clone().map(String::from), text: text.clone() });
        }
    }
    activities.extend(stop_activity(message.stop_reason));
    activities
}

fn stop_activity(reason: ModelStopReason) -> Option<Activity> {
    match reason {
        ModelStopReason::EndTurn => Some(Activity::Finished),
        ModelStopReason::MaxTokens => Some(Activity::HitOutputLimit),
        ModelStopReason::Other => None,
    }
}

//! Reads what the main agent did from a frame of the stream, or from a row of the transcript, which has the same shape.

use serde_json::Value;

use crate::harness::draft::Activity;
use crate::harness::machine::{items, words};

/// The model that Claude Code names in a message that it made up itself.
pub const MADE_UP: &str = "<synthetic>";

/// The frame must not be a helper's.
pub fn activities(frame: &Value) -> Vec<Activity> {
    let message = &frame["message"];
    match frame["type"].as_str().unwrap_or_default() {
        // An error is the run's end, and the half sentence at which a person stopped the agent is not wanted.
        "assistant" if is_api_error(frame) || frame["aborted"] == true || message["model"] == MADE_UP => Vec::new(),
        "assistant" => {
            let blocks = items(&message["content"]).iter().filter_map(|block| of_block(block, &message["id"]));
            blocks.chain(of_stop_reason(&message["stop_reason"])).collect()
        }
        "user" if frame["isSynthetic"] == true || frame["isMeta"] == true => vec![Activity::SentBack],
        // The input of a tool call can take minutes to write, so its first word is the news.
        "stream_event" if frame["event"]["content_block"]["type"] == "tool_use" => vec![Activity::WentOn],
        "stream_event" => Vec::from_iter(of_stop_reason(&frame["event"]["delta"]["stop_reason"])),
        _ => Vec::new(),
    }
}

pub fn is_api_error(frame: &Value) -> bool {
    frame["is_api_error_message"] == true || frame["isApiErrorMessage"] == true
}

fn of_block(block: &Value, message_id: &Value) -> Option<Activity> {
    if block["type"] == "tool_use" {
        return Some(Activity::WentOn);
    }
    let text = block["text"].as_str()?.to_owned();
    Some(Activity::Wrote { message: words(message_id).map(str::to_owned), text })
}

fn of_stop_reason(reason: &Value) -> Option<Activity> {
    match reason.as_str()? {
        "end_turn" => Some(Activity::Finished),
        "max_tokens" => Some(Activity::HitOutputLimit),
        _ => None,
    }
}

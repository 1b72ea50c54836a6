//! What a row of the session's transcript has that a frame of the stream lacks.

use serde::Deserialize;
use serde_with::apply;

use crate::harness::json::{AnyObject, Text, TextList, or_default};

/// The fields that a row of the transcript has beside those of its `ClaudeFrame`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptRow {
    pub uuid: Option<Text>,
    /// In the terminal interface, `turn_duration` is the last row of a run.
    pub subtype: String,
    /// The row is a helper's.
    pub is_sidechain: bool,
    /// Present in a row that begins a run.
    pub prompt_source: Option<String>,
    /// The earlier prompts that were joined into this row's message.
    pub merged_send_uuids: TextList,
    pub attachment: RowAttachment,
    /// Present if a hook has sent the model back to work.
    pub hook_feedback: Option<AnyObject>,
}

/// Something that a row adds to a run that is under way.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct RowAttachment {
    #[serde(rename = "type")]
    kind: String,
    source_uuid: Option<Text>,
}

impl RowAttachment {
    /// The prompt that joined the run here, if that is what the attachment is.
    pub fn joined_prompt(&self) -> Option<&str> {
        if self.kind == "queued_command" { self.source_uuid.as_deref() } else { None }
    }
}

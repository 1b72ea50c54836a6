//! A file in Slack, as a message or `files.info` describes it.

use serde_json::Value;
use url::Url;

use crate::conversation::{Attachment, AttachmentKind, ClipTranscript};
use crate::slack::json::Fields;

const CANVAS_TYPE: &str = "application/vnd.slack-docs";

/// A file in Slack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlackFile {
    pub id: String,
    /// The name that the person gave it, which is not yet safe in a path.
    pub name: String,
    pub mimetype: String,
    pub size: Option<u64>,
    pub url: Option<Url>,
    /// Slack gave only its id, as it does in shared channels.
    pub stub: bool,
    /// It is only a link to a document in another service.
    pub external: bool,
    pub kind: AttachmentKind,
}

impl SlackFile {
    pub(in crate::slack) fn parse(json: &Value) -> Option<Self> {
        let id: String = json.id("id")?;
        Some(Self {
            name: json.string("name").or_else(|| json.string("title")).unwrap_or_else(|| id.clone()),
            mimetype: json.string("mimetype").unwrap_or_default(),
            size: json["size"].as_u64(),
            url: json.parsed("url_private_download").or_else(|| json.parsed("url_private")),
            stub: json["file_access"] == "check_file_info",
            external: json.flag("is_external"),
            kind: kind(json),
            id,
        })
    }

    /// A stub for a file of which a block gives only the id.
    pub(super) fn known_only_by(id: String) -> Self {
        let name = id.clone();
        Self {
            id,
            name,
            mimetype: String::new(),
            size: None,
            url: None,
            stub: true,
            external: false,
            kind: AttachmentKind::Plain,
        }
    }
}

fn kind(file: &Value) -> AttachmentKind {
    if file["mimetype"] == CANVAS_TYPE || file["filetype"] == "quip" || file["filetype"] == "canvas" {
        return AttachmentKind::Canvas;
    }
    if file["subtype"] != "slack_audio" && file["subtype"] != "slack_video" {
        return AttachmentKind::Plain;
    }
    let transcription = &file["transcription"];
    let preview = &transcription["preview"];
    AttachmentKind::Clip(match (preview.string("content"), file.string("vtt")) {
        _ if transcription["status"] == "processing" => ClipTranscript::Pending,
        (Some(whole), _) if !preview.flag("has_more") => ClipTranscript::Whole(whole),
        (None, None) => ClipTranscript::Absent,
        (beginning, url) => ClipTranscript::Partial { beginning: beginning.unwrap_or_default(), url },
    })
}

impl From<SlackFile> for Attachment {
    fn from(SlackFile { id, name, mimetype, size, url, stub, external, kind }: SlackFile) -> Self {
        Self { id, name, media_type: mimetype, url: url.map(String::from), size, stub, external, kind }
    }
}

impl From<Attachment> for SlackFile {
    fn from(Attachment { id, name, media_type, url, size, stub, external, kind }: Attachment) -> Self {
        Self { id, name, mimetype: media_type, size, url: url.and_then(|url| url.parse().ok()), stub, external, kind }
    }
}

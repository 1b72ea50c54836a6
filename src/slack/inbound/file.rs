//! A file in Slack, as a message or `files.info` describes it.

use serde_json::Value;
use url::Url;

use crate::conversation::{Attachment, FileKind, Transcript};
use crate::slack::json::Fields;

const CANVAS_TYPE: &str = "application/vnd.slack-docs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub id: String,
    /// As the person named it, so not yet safe in a path.
    pub name: String,
    pub mimetype: String,
    pub size: Option<u64>,
    pub url: Option<Url>,
    /// Slack gave only its id, as it does in shared channels.
    pub stub: bool,
    /// A link to a document in another service.
    pub external: bool,
    pub kind: FileKind,
}

impl File {
    pub(in crate::slack) fn parse(json: &Value) -> Option<Self> {
        let id: String = json.id("id")?;
        Some(Self {
            name: json.id("name").or_else(|| json.id("title")).unwrap_or_else(|| id.clone()),
            mimetype: json.id("mimetype").unwrap_or_default(),
            size: json["size"].as_u64(),
            url: json.parsed("url_private_download").or_else(|| json.parsed("url_private")),
            stub: json["file_access"] == "check_file_info",
            external: json.flag("is_external"),
            kind: kind(json),
            id,
        })
    }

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
            kind: FileKind::Plain,
        }
    }
}

fn kind(file: &Value) -> FileKind {
    if file["mimetype"] == CANVAS_TYPE || file["filetype"] == "quip" || file["filetype"] == "canvas" {
        return FileKind::Canvas;
    }
    if file["subtype"] != "slack_audio" && file["subtype"] != "slack_video" {
        return FileKind::Plain;
    }
    let transcription = &file["transcription"];
    let preview = &transcription["preview"];
    FileKind::Clip(match (preview.id::<String>("content"), file.id::<String>("vtt")) {
        _ if transcription["status"] == "processing" => Transcript::Pending,
        (Some(whole), _) if !preview.flag("has_more") => Transcript::Whole(whole),
        (None, None) => Transcript::Absent,
        (beginning, url) => Transcript::Partial { beginning: beginning.unwrap_or_default(), url },
    })
}

impl From<File> for Attachment {
    fn from(File { id, name, mimetype, size, url, stub, external, kind }: File) -> Self {
        Self { id, name, media_type: mimetype, url: url.map(String::from), size, stub, external, kind }
    }
}

impl From<Attachment> for File {
    fn from(Attachment { id, name, media_type, url, size, stub, external, kind }: Attachment) -> Self {
        Self { id, name, mimetype: media_type, size, url: url.and_then(|url| url.parse().ok()), stub, external, kind }
    }
}

//! Files, canvases and clips, and how Slack describes and serves them.

use serde_json::{Value, json};

use super::{SlackWorkspace, fresh_id};

/// How much of a transcript a clip's description holds, in characters.
const TRANSCRIPT_PREVIEW: usize = 100;
/// What follows a clip's id in the address of its subtitles.
pub(super) const SUBTITLES: &str = ".vtt";

/// A file in the workspace.
#[derive(Debug)]
pub struct SharedFile {
    pub id: String,
    pub name: String,
    pub mimetype: String,
    pub bytes: Vec<u8>,
    pub(super) kind: SharedFileKind,
}

/// The kinds of file that Slack describes differently.
#[derive(Debug)]
pub(super) enum SharedFileKind {
    Plain,
    Canvas,
    Clip { transcript: Option<String> },
}

impl SharedFile {
    pub fn new(name: &str, mimetype: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let id = format!("F{}", fresh_id());
        Self { id, name: name.into(), mimetype: mimetype.into(), bytes: bytes.into(), kind: SharedFileKind::Plain }
    }

    /// A canvas with this content.
    pub fn canvas(title: &str, html: &str) -> Self {
        let page = format!("<div class=\"quip-canvas-content\">{html}</div>");
        Self { kind: SharedFileKind::Canvas, ..Self::new(title, "application/vnd.slack-docs", page) }
    }

    /// Audio that was recorded in Slack.
    pub fn clip(name: &str, transcript: Option<&str>) -> Self {
        Self {
            kind: SharedFileKind::Clip { transcript: transcript.map(Into::into) },
            ..Self::new(name, "audio/mp4", "sound")
        }
    }

    /// The type that it is served with.
    pub(super) fn content_type(&self) -> String {
        if let SharedFileKind::Canvas = self.kind { "text/html".into() } else { self.mimetype.clone() }
    }

    /// A clip's transcript as WebVTT.
    pub(super) fn subtitles(&self) -> Option<String> {
        let SharedFileKind::Clip { transcript: Some(transcript) } = &self.kind else { return None };
        Some(format!("WEBVTT\n\n00:00:00.000 --> 00:00:09.000\n- {transcript}\n"))
    }

    /// The file as the Web API describes it.
    pub(super) fn json(&self, workspace: &SlackWorkspace) -> Value {
        let url = format!("{}/files/{}", workspace.origin(), self.id);
        let mut json = json!({
            "id": self.id, "name": self.name, "title": self.name, "mimetype": self.mimetype, "size": self.bytes.len(),
            "mode": "hosted", "file_access": "visible", "url_private": url, "url_private_download": url,
        });
        match &self.kind {
            SharedFileKind::Plain => {}
            SharedFileKind::Canvas => {
                json["filetype"] = "quip".into();
                // A canvas's size is not the length of the page that it is served as.
                json["size"] = 48.into();
            }
            SharedFileKind::Clip { transcript } => {
                json["subtype"] = "slack_audio".into();
                if let Some(transcript) = transcript {
                    let content: String = transcript.chars().take(TRANSCRIPT_PREVIEW).collect();
                    let preview = json!({"has_more": content != *transcript, "content": content});
                    json["transcription"] = json!({"status": "complete", "preview": preview});
                    json["vtt"] = format!("{url}{SUBTITLES}").into();
                }
            }
        }
        json
    }
}

//! Reads a content block of an agent's message.

use serde_json::Value;

use crate::harness::machine::{InlinePicture, label, words};

pub enum Content {
    Markdown(String),
    Picture(InlinePicture),
    /// Something that cannot be shown in a thread, by its media type.
    Other(String),
}

impl Content {
    pub fn read(block: &Value) -> Self {
        let block = block.get("resource").unwrap_or(block);
        let media_type = words(&block["mimeType"]).unwrap_or("unknown");
        let is_image = block["type"] == "image" || media_type.starts_with("image/");
        let data = words(&block["data"]).or(words(&block["blob"]));
        match (block["text"].as_str(), data, words(&block["uri"])) {
            (Some(text), ..) => Self::Markdown(text.to_owned()),
            (None, Some(data), _) if is_image => {
                Self::Picture(InlinePicture { media_type: label(media_type), base64: data.to_owned() })
            }
            (None, None, Some(uri)) => Self::Markdown(link(words(&block["name"]), uri)),
            (None, Some(_), _) => Self::Other(label(media_type)),
            (None, None, None) => Self::Markdown(String::new()),
        }
    }
}

fn link(name: Option<&str>, uri: &str) -> String {
    let name = name.unwrap_or(uri).replace(['[', ']', '\n'], " ");
    let uri = uri.replace(' ', "%20").replace('(', "%28").replace(')', "%29");
    format!("[{name}]({uri})")
}

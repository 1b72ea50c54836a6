//! Reads a content block of an agent's message.

use super::wire::ContentBlock;
use crate::harness::machine::InlinePicture;
use crate::harness::translate::label;

/// A content block, in the form in which a thread can show it.
pub enum DisplayContent {
    Markdown(String),
    Picture(InlinePicture),
    /// Something that cannot be shown in a thread, with its media type.
    Unsupported(String),
}

impl DisplayContent {
    pub fn read(block: &ContentBlock) -> Self {
        let block = block.resource.as_deref().unwrap_or(block);
        if let Some(text) = &block.text {
            return Self::Markdown(text.clone());
        }
        let media_type = block.mime_type.as_deref().unwrap_or("unknown");
        let is_image = block.kind == "image" || media_type.starts_with("image/");
        let data = block.data.as_deref().or(block.blob.as_deref());
        match (data, block.uri.as_deref()) {
            (Some(data), _) if is_image => {
                Self::Picture(InlinePicture { media_type: label(media_type), base64: data.to_owned() })
            }
            (Some(_), _) => Self::Unsupported(label(media_type)),
            (None, Some(uri)) => Self::Markdown(markdown_link(block.name.as_deref(), uri)),
            (None, None) => Self::Markdown(String::new()),
        }
    }
}

fn markdown_link(name: Option<&str>, uri: &str) -> String {
    let name = name.unwrap_or(uri).replace(['[', ']', '\n'], " ");
    let uri = uri.replace(' ', "%20").replace('(', "%28").replace(')', "%29");
    format!("[{name}]({uri})")
}

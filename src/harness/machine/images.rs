//! Reads a prompt's images from where the agent runs.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::conversation::PromptId;
use crate::conversation::agent::{Event, Image, Prompt};
use crate::harness::Link;
use crate::process::Site;

/// For all the images of one prompt. Models take less than this in one request.
const LIMIT: u64 = 24 << 20;

/// A prompt, with the content of its images.
#[derive(Debug)]
pub struct Message {
    pub id: PromptId,
    pub text: String,
    pub pictures: Vec<Picture>,
}

#[derive(Debug)]
pub struct Picture {
    pub path: PathBuf,
    pub media_type: String,
    /// Empty for an agent that opens the file itself.
    pub base64: String,
}

impl Message {
    /// Tells the agent where to find an image that it is not shown.
    pub fn name_instead(&mut self, path: &std::path::Path) {
        let path = path.to_string_lossy();
        if !self.text.contains(&*path) {
            self.text += &format!("\n\nAn image is attached: {path}");
        }
    }
}

pub fn unread(Prompt { id, text, images }: Prompt) -> Message {
    let picture = |Image { path, media_type }| Picture { path, media_type, base64: String::new() };
    Message { id, text, pictures: images.into_iter().map(picture).collect() }
}

/// An image that cannot be read does not hold back its prompt, and the thread is told.
pub async fn load(prompt: Prompt, site: &Site, link: &Link) -> Message {
    let mut message = Message { id: prompt.id, text: prompt.text, pictures: Vec::new() };
    let mut room = LIMIT;
    for image in prompt.images {
        let read = site.read(&image.path, room).await.map_err(|error| error.to_string());
        match read.and_then(|bytes| bytes.ok_or_else(|| "the file is gone".to_owned())) {
            Ok(bytes) => {
                room = room.saturating_sub(bytes.len() as u64);
                let base64 = BASE64_STANDARD.encode(bytes);
                message.pictures.push(Picture { path: image.path, media_type: image.media_type, base64 });
            }
            Err(cause) => {
                let name = image.path.file_name().unwrap_or_default().display();
                link.emit(Event::Warning(format!("The agent got only the path of the image {name}: {cause}"))).await;
                message.name_instead(&image.path);
            }
        }
    }
    message
}

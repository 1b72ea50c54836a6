//! Prepares a prompt's images to be streamed to the agent from where it runs.

use std::path::PathBuf;

use crate::conversation::PromptId;
use crate::conversation::agent::{Event, Image, Prompt};
use crate::harness::lines::Attachment;
use crate::harness::{Link, probe};
use crate::process::Site;

/// For all the images of one prompt. In base64 this is 32 MiB, and models take no more in one request.
const LIMIT_MIB: u64 = 24;
/// Prints a line for each file, with its size if it can be read.
const SIZES: &str = r#"
command -v base64 >/dev/null || { echo 'base64 is not installed' >&2; exit 1; }
for file do { [ -f "$file" ] && wc -c <"$file"; } 2>/dev/null || echo; done"#;

/// A prompt, with its images.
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
    /// What to put in a frame for the content, which the driver fills in as it writes. It is empty for an agent
    /// that opens the file itself.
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

/// Gives each image a placeholder, and returns the files to stream in their places.
///
/// An image that cannot be sent does not hold back its prompt, and the thread is told.
pub async fn attach(prompt: Prompt, site: &Site, link: &Link) -> (Message, Vec<Attachment>) {
    let mut message = Message { id: prompt.id, text: prompt.text, pictures: Vec::new() };
    let mut attachments = Vec::new();
    let mut room = LIMIT_MIB << 20;
    let sizes = sizes(site, &prompt.images).await;
    for (index, Image { path, media_type }) in prompt.images.into_iter().enumerate() {
        let cause = match sizes.as_ref().map(|sizes| sizes.get(index).copied().flatten()) {
            Ok(Some(bytes)) if bytes <= room => {
                room -= bytes;
                let placeholder = uuid::Uuid::new_v4().to_string();
                message.pictures.push(Picture { path: path.clone(), media_type, base64: placeholder.clone() });
                attachments.push(Attachment { placeholder, site: site.clone(), path, bytes });
                continue;
            }
            Ok(Some(_)) => format!("a model takes at most {LIMIT_MIB} MiB of images in one message"),
            Ok(None) => "the file is gone or can't be read".to_owned(),
            Err(cause) => cause.clone(),
        };
        let name = path.file_name().unwrap_or_default().display();
        link.emit(Event::Warning(format!("The agent got only the path of the image {name}: {cause}"))).await;
        message.name_instead(&path);
    }
    (message, attachments)
}

/// The size in bytes of each image that can be read.
async fn sizes(site: &Site, images: &[Image]) -> Result<Vec<Option<u64>>, String> {
    if images.is_empty() {
        return Ok(Vec::new());
    }
    let mut command = ["sh", "-c", SIZES, "sh"].map(String::from).to_vec();
    command.extend(images.iter().map(|image| image.path.to_string_lossy().into_owned()));
    let output = probe::run(site, &command, &[]).await?;
    if !output.ending.success() {
        return Err(format!("the check of its file {}", output.ending));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(|line| line.trim().parse().ok()).collect())
}

//! Prepares a prompt's images to be sent to the agent.

use std::path::Path;

use crate::conversation::PromptId;
use crate::conversation::agent::{Event, Image, Prompt, PromptMode};
use crate::harness::lines::StreamedFile;
use crate::harness::{Link, probe};
use crate::process::Site;

/// The limit for all the images of one prompt. In base64 this is 32 MiB, and models take no more at once.
const LIMIT_MIB: u64 = 24;
/// Prints a line for each file, with its size if it can be read.
const PRINT_SIZES: &str = r#"
command -v base64 >/dev/null || { echo 'base64 is not installed' >&2; exit 1; }
for file do { [ -f "$file" ] && wc -c <"$file"; } 2>/dev/null || echo; done"#;

/// A prompt whose images are ready to be sent.
#[derive(Debug)]
pub struct PreparedPrompt {
    pub id: PromptId,
    pub text: String,
    pub images: Vec<PreparedImage>,
    pub mode: PromptMode,
}

/// An image of a [`PreparedPrompt`].
#[derive(Debug)]
pub struct PreparedImage {
    pub file: Image,
    /// What to put in a frame where the content belongs. The connection replaces it with the base64 as it writes.
    /// It is `None` for an agent that opens the file itself.
    pub content_token: Option<String>,
}

impl PreparedPrompt {
    /// Prepares a prompt for an agent that opens the images itself.
    pub fn with_paths(Prompt { id, text, images, mode }: Prompt) -> Self {
        let images = images.into_iter().map(|file| PreparedImage { file, content_token: None }).collect();
        Self { id, text, images, mode }
    }

    /// Tells the agent where to find an image that it is not shown.
    pub fn mention_image(&mut self, path: &Path) {
        let path = path.to_string_lossy();
        if !self.text.contains(&*path) {
            self.text += &format!("\n\nAn image is attached: {path}");
        }
    }
}

/// Gives each image a token, and adds to `files` what to stream in its place.
///
/// An image that cannot be sent does not hold back its prompt, and the thread is told.
pub async fn inline(prompt: Prompt, site: &Site, link: &Link, files: &mut Vec<StreamedFile>) -> PreparedPrompt {
    let mut prepared = PreparedPrompt { id: prompt.id, text: prompt.text, images: Vec::new(), mode: prompt.mode };
    let mut room = LIMIT_MIB << 20;
    let sizes = sizes(site, &prompt.images).await;
    for (index, file) in prompt.images.into_iter().enumerate() {
        let cause = match sizes.as_ref().map(|sizes| sizes.get(index).copied().flatten()) {
            Ok(Some(bytes)) if bytes <= room => {
                room -= bytes;
                let token = uuid::Uuid::new_v4().to_string();
                files.push(StreamedFile { token: token.clone(), site: site.clone(), path: file.path.clone(), bytes });
                prepared.images.push(PreparedImage { file, content_token: Some(token) });
                continue;
            }
            Ok(Some(_)) => format!("a model takes at most {LIMIT_MIB} MiB of images in one message"),
            Ok(None) => "the file is gone or can't be read".to_owned(),
            Err(cause) => cause.clone(),
        };
        let name = file.path.file_name().unwrap_or_default().display();
        link.emit(Event::Warning(format!("The agent got only the path of the image {name}: {cause}"))).await;
        prepared.mention_image(&file.path);
    }
    prepared
}

/// The size in bytes of each image that can be read.
async fn sizes(site: &Site, images: &[Image]) -> Result<Vec<Option<u64>>, String> {
    if images.is_empty() {
        return Ok(Vec::new());
    }
    let paths = images.iter().map(|image| image.path.to_string_lossy().into_owned()).collect();
    let output = probe::run_script(site, PRINT_SIZES, paths).await?;
    if !output.ending.success() {
        return Err(format!("the check of its file {}", output.ending));
    }
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(|line| line.trim().parse().ok()).collect())
}

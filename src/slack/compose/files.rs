//! Brings the files of a prompt into the agent's folder, newest first and within the prompt's limits.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout_at};

use super::Composer;
use crate::conversation::agent::Image;
use crate::conversation::notice::Omission;
use crate::conversation::prompt::PromptFile;
use crate::conversation::{Attachment, AttachmentKind, CUT_SHORT, ClipTranscript, shorten};
use crate::slack::api::{Api, DownloadError};
use crate::slack::inbound::SlackFile;
use crate::slack::wording::causes;
use crate::store::spool::Spool;

/// How many files one prompt takes, and how many are tried to get those.
const MAX_FILES: usize = 10;
const MAX_ATTEMPTS: usize = 20;
/// How much one prompt's files may come to, in bytes, unless `limits.file_bytes` allows more for a single one.
const MAX_BYTES: u64 = 50 << 20;
/// How far a download can be ahead of the spool.
const PIPE_BYTES: usize = 64 << 10;
/// The formats that the models take as images, and the most that they take of one, in bytes.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_IMAGE_BYTES: u64 = 20 << 20;
/// Begins the type of a list, and of whatever else exists only inside Slack.
const SLACK_TYPE_PREFIX: &str = "application/vnd.slack-";
/// How much of a canvas or a transcript stands in the prompt itself, in characters.
const MAX_INLINE: usize = 20_000;
/// How long a prompt waits for Slack to transcribe its clips, and how often it asks.
const TRANSCRIPT_WAIT: Duration = Duration::from_secs(15);
const TRANSCRIPT_POLL: Duration = Duration::from_secs(1);

/// Where the agent can read a prompt's files.
///
/// `id` tells a file from others of the same name. Each method gives the file's path, or a cause for the thread.
pub trait AttachmentFolder: Sync {
    fn save_file<'a>(&'a self, id: &'a str, name: &'a str, file: File) -> BoxFuture<'a, Result<PathBuf, String>>;

    fn save_text<'a>(&'a self, id: &'a str, name: &'a str, text: String) -> BoxFuture<'a, Result<PathBuf, String>>;
}

/// What became of a prompt's files.
#[derive(Default)]
pub struct PromptFiles {
    /// The files that the agent has, by their ids in Slack.
    pub saved: BTreeMap<String, PromptFile>,
    /// Those of them that also go to the model as images.
    pub images: Vec<Image>,
    pub omissions: Vec<Omission>,
}

impl PromptFiles {
    /// Notes that a file is missing. Files that are missing for the same cause share one omission.
    fn omit(&mut self, name: &str, cause: String) {
        for omission in &mut self.omissions {
            if let Omission::Files { names, cause: known } = omission
                && *known == cause
            {
                return names.push(name.to_owned());
            }
        }
        self.omissions.push(Omission::Files { names: vec![name.to_owned()], cause });
    }

    fn omit_transcript(&mut self, name: &str) {
        for omission in &mut self.omissions {
            if let Omission::Transcripts { names } = omission {
                return names.push(name.to_owned());
            }
        }
        self.omissions.push(Omission::Transcripts { names: vec![name.to_owned()] });
    }
}

impl Composer<'_> {
    /// Saves these files in their order, within `deadline`. Only one that `is_reported` can make an omission.
    pub(super) async fn save_files(
        &self,
        files: &[&Attachment],
        is_reported: impl Fn(&Attachment) -> bool,
        deadline: Duration,
    ) -> PromptFiles {
        let Some(folder) = self.folder else {
            let mut unsaved = PromptFiles::default();
            for file in files {
                unsaved.omit(&file.name, causes::AGENT_TAKES_NO_FILES.to_owned());
            }
            return unsaved;
        };
        let saver = FileSaver {
            api: &self.slack.api,
            spool: self.store.spool(),
            folder,
            file_limit: self.file_limit,
            began: Instant::now(),
            saved_bytes: 0,
            files: PromptFiles::default(),
        };
        saver.save_all(files, is_reported, deadline).await
    }
}

/// Saves the files of one prompt. Each error of its methods is a cause for the thread.
struct FileSaver<'a> {
    api: &'a Api,
    spool: &'a Spool,
    folder: &'a dyn AttachmentFolder,
    /// The most that one file may have, in bytes.
    file_limit: u64,
    began: Instant,
    saved_bytes: u64,
    files: PromptFiles,
}

impl FileSaver<'_> {
    async fn save_all(
        mut self,
        files: &[&Attachment],
        is_reported: impl Fn(&Attachment) -> bool,
        deadline: Duration,
    ) -> PromptFiles {
        for (attempts, file) in files.iter().enumerate() {
            let omissions_before = self.files.omissions.clone();
            let outcome = if self.files.saved.len() >= MAX_FILES || attempts >= MAX_ATTEMPTS {
                Err(causes::too_many_files(MAX_FILES))
            } else {
                let saving = timeout_at(self.began + deadline, self.save(file)).await;
                saving.unwrap_or_else(|_| Err(causes::files_timed_out(deadline)))
            };
            if let Err(cause) = outcome {
                self.files.omit(&file.name, cause);
            }
            if !is_reported(file) {
                self.files.omissions = omissions_before;
            }
        }
        self.files
    }

    async fn save(&mut self, attachment: &Attachment) -> Result<(), String> {
        let mut file = SlackFile::from(attachment.clone());
        if file.stub {
            file = self.api.file_info(&file.id).await.map_err(|error| causes::download_failed(error.into()))?;
        }
        let saved = match file.kind {
            AttachmentKind::Plain if file.mimetype.starts_with(SLACK_TYPE_PREFIX) => {
                return Err(causes::FILE_EXISTS_ONLY_IN_SLACK.to_owned());
            }
            AttachmentKind::Plain => self.download(&file).await?,
            AttachmentKind::Canvas => {
                let text = self.api.canvas(&file).await.map_err(causes::download_failed)?;
                self.save_text(&file, text).await?
            }
            AttachmentKind::Clip(_) => match self.transcript(&file).await {
                Some(text) => self.save_text(&file, text).await?,
                // With no words to give, the agent gets the recording itself.
                None => self.download(&file).await?,
            },
        };
        self.files.saved.insert(attachment.id.clone(), saved);
        Ok(())
    }

    /// Downloads a file to the spool first, so that the agent's folder gets all of it or nothing.
    async fn download(&mut self, file: &SlackFile) -> Result<PromptFile, String> {
        let prompt_limit = MAX_BYTES.max(self.file_limit);
        let room = prompt_limit.saturating_sub(self.saved_bytes);
        let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
        let downloading = self.api.download(file, writer, room.min(self.file_limit));
        let (download, content) = tokio::join!(biased; downloading, self.spool.hold(reader));
        let content = content.map_err(|error| error.to_string())?;
        let download = download.map_err(|error| match error {
            DownloadError::TooLarge { .. } if file.size.is_some_and(|size| size > self.file_limit) => {
                causes::download_failed(DownloadError::TooLarge { limit: self.file_limit })
            }
            DownloadError::TooLarge { .. } if room < self.file_limit => causes::files_too_large_together(prompt_limit),
            error => causes::download_failed(error),
        })?;

        let path = self.folder.save_file(&file.id, &download.name, content).await?;
        self.saved_bytes += download.size;
        if IMAGE_TYPES.contains(&download.mimetype.as_str()) && download.size <= MAX_IMAGE_BYTES {
            self.files.images.push(Image { path: path.clone(), media_type: download.mimetype });
        }
        Ok(PromptFile { path: Some(path), text: None })
    }

    /// Saves the whole of a canvas or a transcript as a file, and keeps its beginning for the prompt.
    async fn save_text(&mut self, file: &SlackFile, mut text: String) -> Result<PromptFile, String> {
        self.saved_bytes += text.len() as u64;
        let path = self.folder.save_text(&file.id, &format!("{}.txt", file.name), text.clone()).await?;
        shorten(&mut text, MAX_INLINE);
        Ok(PromptFile { path: Some(path), text: Some(text) })
    }

    /// As much of a clip's transcript as Slack has, or will have in a few seconds.
    async fn transcript(&mut self, file: &SlackFile) -> Option<String> {
        const PENDING: AttachmentKind = AttachmentKind::Clip(ClipTranscript::Pending);
        let mut kind = file.kind.clone();
        // The message may be older than its transcript, so Slack is asked at least once.
        while kind == PENDING {
            kind = match self.api.file_info(&file.id).await {
                Ok(fresh) => fresh.kind,
                Err(_) => AttachmentKind::Clip(ClipTranscript::Absent),
            };
            if kind != PENDING || self.began.elapsed() >= TRANSCRIPT_WAIT {
                break;
            }
            sleep(TRANSCRIPT_POLL).await;
        }
        let beginning = match kind {
            AttachmentKind::Clip(ClipTranscript::Whole(text)) => return Some(text),
            AttachmentKind::Clip(ClipTranscript::Partial { beginning, url }) => {
                if let Some(url) = url.and_then(|url| url.parse().ok())
                    && let Ok(whole) = self.api.transcript(url).await
                {
                    return Some(whole);
                }
                beginning
            }
            _ => String::new(),
        };
        self.files.omit_transcript(&file.name);
        if beginning.is_empty() { None } else { Some(beginning + CUT_SHORT) }
    }
}

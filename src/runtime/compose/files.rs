//! Brings the files of a prompt into the agent's folder, newest first and within the prompt's limits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::config::Size;
use crate::conversation::agent::Image;
use crate::conversation::notice::Omission;
use crate::conversation::prompt::{PromptDraft, PromptFile};
use crate::conversation::{Attachment, AttachmentKind, Body, ClipTranscript, shorten};
use crate::runtime::bot::Bot;
use crate::runtime::place::Place;
use crate::runtime::spooling;
use crate::slack::api::DownloadError;
use crate::slack::inbound::SlackFile;

/// How many files one prompt takes, and how many are tried to get those.
const MAX_FILES: usize = 10;
const MAX_ATTEMPTS: usize = 20;
/// How much one prompt's files may come to, in bytes, unless `limits.file_bytes` allows more for a single one.
const MAX_BYTES: u64 = 50 << 20;
/// How long they may take together.
const DEADLINE: Duration = Duration::from_mins(5);
/// The formats that the models take as images, and the most that they take of one, in bytes.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const IMAGE_BYTES: u64 = 20 << 20;
/// Begins the type of a list, and of whatever else exists only inside Slack.
const SLACKS_OWN_TYPES: &str = "application/vnd.slack-";
/// How much of a canvas or a transcript stands in the prompt itself, in characters.
const MAX_INLINE: usize = 20_000;
/// How long a prompt waits for Slack to transcribe its clips, and how often it asks.
const TRANSCRIPT_WAIT: Duration = Duration::from_secs(15);
const TRANSCRIPT_POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Fetched {
    /// By the id of the file in Slack.
    pub saved: BTreeMap<String, PromptFile>,
    pub images: Vec<Image>,
    pub omissions: Vec<Omission>,
}

pub async fn fetch(bot: &Bot, place: Option<&dyn Place>, draft: &PromptDraft) -> Fetched {
    let files = draft.files();
    let Some(place) = place.filter(|_| draft.prose) else {
        let mut fetched = Fetched::default();
        files.iter().for_each(|file| fetched.omit(&file.name, "this agent takes no files".to_owned()));
        return fetched;
    };
    let file_limit = bot.settings().config.limits.file_bytes;
    let began = Instant::now();
    let new_files: BTreeSet<_> = draft.new_bodies().flat_map(Body::all_files).map(|file| &file.id).collect();
    let mut fetcher = Fetcher { bot, place, file_limit, began, bytes: 0, fetched: Fetched::default() };
    for (attempts, file) in files.into_iter().enumerate() {
        let told_before = fetcher.fetched.omissions.clone();
        let outcome = if fetcher.fetched.saved.len() >= MAX_FILES || attempts >= MAX_ATTEMPTS {
            Err(format!("a prompt takes only the newest {MAX_FILES} files"))
        } else {
            let fetching = timeout_at(began + DEADLINE, fetcher.fetch(file)).await;
            fetching.unwrap_or_else(|_| Err(format!("the files took over {} minutes", DEADLINE.as_secs() / 60)))
        };
        if let Err(cause) = outcome {
            fetcher.fetched.omit(&file.name, cause);
        }
        // What is wrong with the file of an earlier request was said then.
        if !new_files.contains(&file.id) {
            fetcher.fetched.omissions = told_before;
        }
    }
    if !draft.images {
        fetcher.fetched.images.clear();
    }
    fetcher.fetched
}

impl Fetched {
    /// Notes that a file is missing. Files that are missing for the same cause are told of together.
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

struct Fetcher<'a> {
    bot: &'a Bot,
    place: &'a dyn Place,
    /// `limits.file_bytes`
    file_limit: u64,
    began: Instant,
    /// How much has been fetched.
    bytes: u64,
    fetched: Fetched,
}

impl Fetcher<'_> {
    /// The error is the cause, as part of a sentence for the thread.
    async fn fetch(&mut self, attachment: &Attachment) -> Result<(), String> {
        let mut file = SlackFile::from(attachment.clone());
        if file.stub {
            file = self
                .bot
                .slack
                .api
                .file_info(&file.id)
                .await
                .map_err(|failure| DownloadError::from(failure).to_string())?;
        }
        let saved = match file.kind {
            AttachmentKind::Plain if file.mimetype.starts_with(SLACKS_OWN_TYPES) => {
                return Err("Slack does not hand over this kind of file".to_owned());
            }
            AttachmentKind::Plain => PromptFile { path: Some(self.download(&file).await?), text: None },
            AttachmentKind::Canvas => {
                let text = self.bot.slack.api.canvas(&file).await.map_err(|error| error.to_string())?;
                self.save_text(&file, text).await?
            }
            AttachmentKind::Clip(_) => match self.transcript(&file).await {
                Some(text) => self.save_text(&file, text).await?,
                // With no words to give, the agent gets the recording itself.
                None => PromptFile { path: Some(self.download(&file).await?), text: None },
            },
        };
        self.fetched.saved.insert(attachment.id.clone(), saved);
        Ok(())
    }

    async fn download(&mut self, file: &SlackFile) -> Result<PathBuf, String> {
        let prompt_limit = MAX_BYTES.max(self.file_limit);
        let room = prompt_limit.saturating_sub(self.bytes);
        let spooled = spooling::download(self.bot, file, room.min(self.file_limit)).await;
        let (download, content) = match spooled.map_err(|error| error.to_string())? {
            Ok(downloaded) => downloaded,
            Err(DownloadError::TooLarge { .. }) if file.size.is_some_and(|size| size > self.file_limit) => {
                return Err(DownloadError::TooLarge { limit: self.file_limit }.to_string());
            }
            Err(DownloadError::TooLarge { .. }) if room < self.file_limit => {
                return Err(format!("a prompt takes only {} of files, the newest first", Size(prompt_limit)));
            }
            Err(error) => return Err(error.to_string()),
        };
        let size = download.size;
        let path = self.place.attach(&file.id, &download.name, content).await.map_err(|error| error.to_string())?;
        self.bytes += size;
        if IMAGE_TYPES.contains(&download.mimetype.as_str()) && size <= IMAGE_BYTES {
            self.fetched.images.push(Image { path: path.clone(), media_type: download.mimetype });
        }
        Ok(path)
    }

    /// Saves the whole of a canvas or a transcript as a file, and keeps its beginning for the prompt.
    async fn save_text(&mut self, file: &SlackFile, mut text: String) -> Result<PromptFile, String> {
        let name = format!("{}.txt", file.name);
        let path = self.place.attach(&file.id, &name, text.clone().into_bytes().into()).await;
        self.bytes += text.len() as u64;
        shorten(&mut text, MAX_INLINE);
        Ok(PromptFile { path: Some(path.map_err(|error| error.to_string())?), text: Some(text) })
    }

    /// As much of a clip's transcript as Slack has, or will have in a few seconds.
    async fn transcript(&mut self, file: &SlackFile) -> Option<String> {
        let api = &self.bot.slack.api;
        let mut kind = file.kind.clone();
        // The message may be older than its transcript, so Slack is asked at least once.
        while kind == AttachmentKind::Clip(ClipTranscript::Pending) {
            kind =
                api.file_info(&file.id).await.map_or(AttachmentKind::Clip(ClipTranscript::Absent), |fresh| fresh.kind);
            if kind != AttachmentKind::Clip(ClipTranscript::Pending) || self.began.elapsed() >= TRANSCRIPT_WAIT {
                break;
            }
            sleep(TRANSCRIPT_POLL).await;
        }
        let beginning = match kind {
            AttachmentKind::Clip(ClipTranscript::Whole(text)) => return Some(text),
            AttachmentKind::Clip(ClipTranscript::Partial { beginning, url }) => {
                if let Some(url) = url.and_then(|url| url.parse().ok())
                    && let Ok(whole) = api.transcript(url).await
                {
                    return Some(whole);
                }
                beginning
            }
            _ => String::new(),
        };
        self.fetched.omit_transcript(&file.name);
        (!beginning.is_empty()).then(|| beginning + crate::conversation::CUT_SHORT)
    }
}

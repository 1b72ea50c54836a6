//! Takes bulk data around the core: files in both directions, patches and long answers go through the spool.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;
use tracing::warn;

use super::bot::Bot;
use super::place::Place;
use super::sites;
use crate::clock::awake_timeout;
use crate::conversation::notice::{DiffOutcome, Notice};
use crate::conversation::{
    FetchRequest, FetchedItem, FileContent, OutgoingFile, SavedState, Serial, SpooledFile, ThreadId, Write,
};
use crate::process::FileSource;
use crate::slack::api::{Download, DownloadError};
use crate::slack::{answer_cut_short, inbound};
use crate::store::spool::{PIECE_BYTES, UnnamedFile};
use crate::workspace;

const FETCH_TIMEOUT: Duration = Duration::from_mins(2);
/// How often a fetch is begun when the thread's place keeps being closed under it.
const FETCH_ATTEMPTS: usize = 3;
/// How far a place can be ahead of the spool.
const PIPE_BYTES: usize = 64 << 10;
/// A larger answer is kept out of its commit.
const MAX_COMMITTED_ANSWER_BYTES: usize = PIECE_BYTES;

/// Counts how often a thread's place has been closed. That removes its container, and with it any fetch in there.
#[derive(Clone, Default)]
pub struct Closings(Arc<Mutex<u64>>);

impl Closings {
    pub async fn count<T>(&self, closing: impl Future<Output = T>) -> T {
        let mut count = self.0.lock().await;
        *count += 1;
        closing.await
    }

    /// Waits for a closing that is under way.
    pub async fn finished(&self) {
        drop(self.0.lock().await);
    }

    /// Does the work, and begins it again if it failed while the place was being closed.
    async fn outlast<T, E, F: Future<Output = Result<T, E>>>(&self, work: impl Fn() -> F) -> Result<T, E> {
        let mut attempts = 0;
        loop {
            // The lock waits for a closing that is under way.
            let before = *self.0.lock().await;
            let outcome = work().await;
            attempts += 1;
            if outcome.is_ok() || attempts == FETCH_ATTEMPTS || *self.0.lock().await == before {
                return outcome;
            }
        }
    }
}

/// Brings what is wanted from the thread's place to the spool, for the post `id`. The error is for the thread.
pub fn fetch(
    bot: &Arc<Bot>,
    thread: &ThreadId,
    saved: &SavedState,
    closings: &Closings,
    id: Serial,
    wanted: FetchRequest,
) -> impl Future<Output = Result<FetchedItem, String>> + use<> {
    let place = sites::place_of(bot, thread, saved);
    let cleaned_up = bot.cleaning.finished(thread);
    let bot = bot.clone();
    let thread = thread.clone();
    let closings = closings.clone();
    async move {
        cleaned_up.await;
        let fetch = Fetch { bot: &bot, place: &*place?, thread: &thread, id, wanted: &wanted };
        let attempt = || async {
            let found = awake_timeout(FETCH_TIMEOUT, fetch.run()).await;
            found.map_err(|_| "the working folder did not answer in time".to_owned())?
        };
        closings.outlast(attempt).await
    }
}

struct Fetch<'a> {
    bot: &'a Bot,
    place: &'a dyn Place,
    thread: &'a ThreadId,
    id: Serial,
    wanted: &'a FetchRequest,
}

/// What a place says of the content that it has passed on.
enum PlaceReply {
    File { name: String },
    Diff(workspace::FolderDiff),
}

impl Fetch<'_> {
    async fn run(&self) -> Result<FetchedItem, String> {
        let (mut writer, reader) = tokio::io::duplex(PIPE_BYTES);
        let limit = self.bot.settings().config.limits.file_bytes;
        let describe = async move {
            let file = |name| PlaceReply::File { name };
            match self.wanted {
                FetchRequest::File(path) => self.place.fetch(path, &mut writer, limit).await.map(file),
                FetchRequest::Picture(path) => self.place.fetch_picture(path, &mut writer, limit).await.map(file),
                FetchRequest::Diff => self.place.diff(&mut writer, limit).await.map(PlaceReply::Diff),
            }
        };
        // If either side fails, the pipe closes, and the other side ends in good order and cleans up after itself.
        let (description, received) = tokio::join!(biased; describe, self.receive(reader));
        let content = received.map_err(|error| self.not_stored(&error))?;
        let without_content = match description {
            Ok(PlaceReply::File { name }) => {
                let content = FileContent::Spooled(self.keep(content).await?);
                return Ok(FetchedItem::File(OutgoingFile { name, content }));
            }
            Ok(PlaceReply::Diff(workspace::FolderDiff::Changed { summary })) => {
                return Ok(FetchedItem::Diff(DiffOutcome::Patch { summary, patch: self.keep(content).await? }));
            }
            Ok(PlaceReply::Diff(workspace::FolderDiff::TooLarge { summary })) => {
                Ok(DiffOutcome::Changed { summary, patch: None })
            }
            Ok(PlaceReply::Diff(workspace::FolderDiff::Unchanged)) => Ok(DiffOutcome::Unchanged),
            Ok(PlaceReply::Diff(workspace::FolderDiff::NoRepository)) => Ok(DiffOutcome::NoRepository),
            Err(error) => Err(error.to_string()),
        };
        if let Some(content) = content {
            self.bot.store.spool().discard(content).await;
        }
        without_content.map(FetchedItem::Diff)
    }

    /// Gives nothing if the place has passed nothing on.
    async fn receive(&self, mut source: impl AsyncRead + Unpin) -> io::Result<Option<UnnamedFile>> {
        let mut beginning = Vec::new();
        (&mut source).take(IMAGE_SIGNATURE_BYTES).read_to_end(&mut beginning).await?;
        if beginning.is_empty() {
            return Ok(None);
        }
        if matches!(self.wanted, FetchRequest::Picture(_)) && !is_image(&beginning) {
            return Err(not_an_image());
        }
        self.bot.store.spool().receive(beginning.as_slice().chain(source), self.bot.slack.redactor()).await.map(Some)
    }

    async fn keep(&self, content: Option<UnnamedFile>) -> Result<SpooledFile, String> {
        let spool = self.bot.store.spool();
        let keep = async {
            let content = match content {
                Some(content) => content,
                None if matches!(self.wanted, FetchRequest::Picture(_)) => return Err(not_an_image()),
                None => spool.receive(tokio::io::empty(), self.bot.slack.redactor()).await?,
            };
            spool.keep(content, self.thread, self.id).await
        };
        keep.await.map_err(|error| self.not_stored(&error))
    }

    fn not_stored(&self, error: &io::Error) -> String {
        match self.wanted {
            FetchRequest::File(path) => format!("{path}: {error}"),
            FetchRequest::Picture(path) => format!("{}: {error}", path.display()),
            FetchRequest::Diff => format!("the diff: {error}"),
        }
    }
}

const IMAGE_SIGNATURE_BYTES: u64 = 12;

/// A picture's path comes from the agent and may lead anywhere, so only its content can vouch for it.
fn is_image(beginning: &[u8]) -> bool {
    let signatures: [&[u8]; 4] = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"];
    let is_webp = beginning.starts_with(b"RIFF") && beginning.get(8..12) == Some(b"WEBP");
    is_webp || signatures.iter().any(|signature| beginning.starts_with(signature))
}

fn not_an_image() -> io::Error {
    io::Error::other("it is not a PNG, JPEG, GIF or WebP image")
}

/// Brings an attachment from Slack to the spool, so that the working folder gets all of it or nothing.
///
/// The outer error is the spool's, and the inner one Slack's.
pub async fn download(
    bot: &Bot,
    file: &inbound::SlackFile,
    limit: u64,
) -> io::Result<Result<(Download, FileSource), DownloadError>> {
    let (writer, reader) = tokio::io::duplex(PIPE_BYTES);
    let (download, held) =
        tokio::join!(biased; bot.slack.api.download(file, writer, limit), bot.store.spool().hold(reader));
    let content = FileSource::File(held?);
    Ok(download.map(|download| (download, content)))
}

/// Moves the text of each long answer to the spool. If that fails, the answer keeps its beginning and says so.
pub async fn spool_long_answers(bot: &Bot, thread: &ThreadId, writes: &mut [Write]) {
    for write in writes {
        let Write::Show(post, notice) = write else { continue };
        let Notice::Answer(text, footer) = notice else { continue };
        if text.len() <= MAX_COMMITTED_ANSWER_BYTES {
            continue;
        }
        let spool = bot.store.spool();
        let spooling =
            async { spool.keep(spool.receive(text.as_bytes(), bot.slack.redactor()).await?, thread, *post).await };
        match Box::pin(spooling).await {
            Ok(spooled) => *notice = Notice::LongAnswer { text: spooled, footer: footer.take() },
            Err(error) => {
                warn!("an answer of {} bytes is cut short: {error}", text.len());
                // Half a secret would not be recognised, so this cuts well before the end of what it has redacted.
                let redacted = bot
                    .slack
                    .redactor()
                    .text(&text[..text.floor_char_boundary(MAX_COMMITTED_ANSWER_BYTES)])
                    .into_owned();
                let kept = &redacted[..redacted.floor_char_boundary(redacted.len() / 2)];
                *text = format!("{}\n\n{kept}", answer_cut_short(&error.to_string()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_the_beginning_of_an_image_passes_for_one() {
        for image in [&b"\x89PNG\r\n\x1a\n\0\0\0\r"[..], b"\xff\xd8\xff\xe0", b"GIF89a", b"RIFF\x24\0\0\0WEBP"] {
            assert!(is_image(image), "{image:?}");
        }
        for other in [&b"root:x:0:0:r"[..], b"RIFF\x24\0\0\0WAVE", b"RIFF", b"<svg xmlns=\"", b"\x89PN", b""] {
            assert!(!is_image(other), "{other:?}");
        }
    }

    #[tokio::test]
    async fn only_a_fetch_that_a_closing_may_have_ended_is_begun_again_and_not_for_ever() {
        for (closed_attempts, expected_attempts) in [(0, 1), (1, 2), (9, FETCH_ATTEMPTS)] {
            let closings = Closings::default();
            let attempts = Cell::new(0);
            let failing = || async {
                attempts.set(attempts.get() + 1);
                if attempts.get() <= closed_attempts {
                    closings.count(async {}).await;
                }
                Err::<(), ()>(())
            };
            assert!(closings.outlast(failing).await.is_err());
            assert_eq!(attempts.get(), expected_attempts);
        }
    }
}

//! Brings a file, a picture or the diff from a thread's place to the spool, from where the outbox posts it.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::clock::awake_timeout;
use crate::conversation::notice::DiffOutcome;
use crate::conversation::{FetchRequest, FetchedItem, FileContent, OutgoingFile, PostId, SpooledFile, ThreadId};
use crate::runtime::place::{Closings, Place};
use crate::slack::{Slack, causes};
use crate::store::spool::{Spool, UnnamedFile};
use crate::workspace::FolderDiff;

const FETCH_TIMEOUT: Duration = Duration::from_mins(2);
/// How far a place can be ahead of the spool.
const PIPE_BYTES: usize = 64 << 10;
/// How much of a file shows whether it is an image.
const IMAGE_SIGNATURE_BYTES: u64 = 12;

/// One fetch. Each `String` error of its methods is a cause for the thread.
pub struct Fetch {
    pub spool: Spool,
    /// Gives the redactor.
    pub slack: Slack,
    pub thread: ThreadId,
    /// The post that will show what is fetched.
    pub post: PostId,
    pub request: FetchRequest,
    /// The most that may be fetched, in bytes.
    pub limit: u64,
}

/// What a place says of the content that it has passed on.
enum PlaceReply {
    File { name: String },
    Diff(FolderDiff),
}

impl Fetch {
    /// Fetches within a time limit, and begins again if the place is closed meanwhile.
    pub async fn run(&self, place: &dyn Place, closings: &Closings) -> Result<FetchedItem, String> {
        let attempt = || async {
            let outcome = awake_timeout(FETCH_TIMEOUT, self.attempt(place)).await;
            outcome.unwrap_or_else(|_| Err(causes::FETCH_TIMED_OUT.to_owned()))
        };
        closings.retry(attempt).await
    }

    async fn attempt(&self, place: &dyn Place) -> Result<FetchedItem, String> {
        let (mut writer, reader) = tokio::io::duplex(PIPE_BYTES);
        let sending = async move {
            let file = |name| PlaceReply::File { name };
            match &self.request {
                FetchRequest::File(path) => place.fetch(path, &mut writer, self.limit).await.map(file),
                FetchRequest::Picture(path) => place.fetch_picture(path, &mut writer, self.limit).await.map(file),
                FetchRequest::Diff => place.diff(&mut writer, self.limit).await.map(PlaceReply::Diff),
                FetchRequest::Log(_) => unreachable!("a log is read from the database"),
            }
        };
        // If either side fails, the pipe closes, and the other side ends in good order and cleans up after itself.
        let (reply, received) = tokio::join!(biased; sending, self.receive(reader));
        let content = received.map_err(|error| causes::fetch_not_stored(&self.request, error))?;
        let without_content = match reply {
            Ok(PlaceReply::File { name }) => {
                let content = FileContent::Spooled(self.keep(content).await?);
                return Ok(FetchedItem::File(OutgoingFile { name, content }));
            }
            Ok(PlaceReply::Diff(FolderDiff::Changed { summary })) => {
                return Ok(FetchedItem::Diff(DiffOutcome::Patch { summary, patch: self.keep(content).await? }));
            }
            Ok(PlaceReply::Diff(FolderDiff::TooLarge { summary })) => Ok(DiffOutcome::Changed { summary, patch: None }),
            Ok(PlaceReply::Diff(FolderDiff::Unchanged)) => Ok(DiffOutcome::Unchanged),
            Ok(PlaceReply::Diff(FolderDiff::NoRepository)) => Ok(DiffOutcome::NoRepository),
            Err(error) => Err(error.to_string()),
        };
        if let Some(content) = content {
            self.spool.discard(content).await;
        }
        without_content.map(FetchedItem::Diff)
    }

    /// Writes what the place passes on to the spool. Gives nothing if it passes nothing on.
    async fn receive(&self, mut source: impl AsyncRead + Unpin) -> io::Result<Option<UnnamedFile>> {
        let mut beginning = Vec::new();
        (&mut source).take(IMAGE_SIGNATURE_BYTES).read_to_end(&mut beginning).await?;
        if beginning.is_empty() {
            return Ok(None);
        }
        self.check_format(&beginning)?;
        self.spool.receive(beginning.as_slice().chain(source), self.slack.redactor()).await.map(Some)
    }

    /// Keeps the content in the spool for the post. No content is an empty file.
    async fn keep(&self, content: Option<UnnamedFile>) -> Result<SpooledFile, String> {
        let keeping = async {
            let content = match content {
                Some(content) => content,
                None => {
                    self.check_format(&[])?;
                    self.spool.receive(tokio::io::empty(), self.slack.redactor()).await?
                }
            };
            self.spool.keep(content, &self.thread, self.post).await
        };
        keeping.await.map_err(|error| causes::fetch_not_stored(&self.request, error))
    }

    /// Refuses a picture that is no image. Its path comes from the agent and may lead anywhere.
    fn check_format(&self, beginning: &[u8]) -> io::Result<()> {
        if matches!(self.request, FetchRequest::Picture(_)) && !is_image(beginning) {
            return Err(io::Error::other(causes::NOT_AN_IMAGE));
        }
        Ok(())
    }
}

fn is_image(beginning: &[u8]) -> bool {
    let signatures: [&[u8]; 4] = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"];
    let is_webp = beginning.starts_with(b"RIFF") && beginning.get(8..12) == Some(b"WEBP");
    is_webp || signatures.iter().any(|signature| beginning.starts_with(signature))
}

#[cfg(test)]
mod tests {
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
}

//! Files, up and down.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use reqwest::header::{CONTENT_DISPOSITION, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method, Response};
use serde_json::json;
use tokio::io::AsyncWrite;
use url::Url;

use super::chat::thread_fields;
use super::{Api, ApiError, Token, copy_body, missing_field, require_success};
use crate::conversation::ThreadId;
use crate::slack::inbound::SlackFile;
use crate::slack::json::Fields;

const TRANSFER_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_REDIRECTS: usize = 5;

/// The bot's own error code for when Slack's API answers, but the server that takes the bytes of a file does not.
pub const UPLOAD_FAILED: &str = "upload_failed";

/// The content of a file on its way to Slack.
pub enum Upload {
    Whole(Bytes),
    Streamed { length: u64, pieces: BoxStream<'static, io::Result<Bytes>> },
}

/// [`Upload::Streamed`] as the body of a request, which has to be `Sync`.
struct StreamedBody {
    length: u64,
    pieces: Mutex<BoxStream<'static, io::Result<Bytes>>>,
}

impl http_body::Body for StreamedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let pieces = self.pieces.get_mut();
        pieces.poll_next_unpin(context).map_ok(Frame::data)
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length)
    }
}

/// A file that has been downloaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    /// The name that the person gave it, which is not yet safe in a path.
    pub name: String,
    pub mimetype: String,
    pub size: u64,
}

/// Why a file could not be fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DownloadError {
    TooLarge {
        limit: u64,
    },
    /// The app lacks the `files:read` scope.
    MissingScope,
    /// The file is not stored in Slack.
    Elsewhere,
    /// The file was deleted, or Slack hides it.
    Unavailable,
    Failed(ApiError),
}

impl From<ApiError> for DownloadError {
    fn from(error: ApiError) -> Self {
        if error.is("missing_scope") {
            Self::MissingScope
        } else if error.is("file_not_found") || error.is("file_deleted") {
            Self::Unavailable
        } else {
            Self::Failed(error)
        }
    }
}

impl Api {
    /// Shares a file in a thread, with `comment` (escaped mrkdwn) above it. Returns the file's id.
    ///
    /// Nobody sees the file before the last of the three steps, so only that one can be [`ApiError::Uncertain`].
    pub async fn upload(
        &self,
        thread: &ThreadId,
        name: &str,
        content: Upload,
        comment: Option<&str>,
    ) -> Result<String, ApiError> {
        let id = self.upload_content(name, content).await.map_err(|error| match error {
            ApiError::Uncertain(reason) => ApiError::Retry { reason, after: None },
            error => error,
        })?;
        let mut form = thread_fields(thread);
        form.push(("files", json!([{ "id": id, "title": name }]).to_string()));
        form.extend(comment.map(|comment| ("initial_comment", comment.into())));
        self.call("files.completeUploadExternal", form).await?;
        Ok(id)
    }

    /// Sends a file's bytes to Slack, where nobody sees it yet, and gives its id.
    async fn upload_content(&self, name: &str, content: Upload) -> Result<String, ApiError> {
        let (length, body) = match content {
            Upload::Whole(bytes) => (bytes.len() as u64, Body::from(bytes)),
            Upload::Streamed { length, pieces } => (length, Body::wrap(StreamedBody { length, pieces: pieces.into() })),
        };
        let form = vec![("filename", name.into()), ("length", length.to_string())];
        let slot = self.call("files.getUploadURLExternal", form).await?;
        let url: Url = slot.parsed("upload_url").ok_or_else(|| missing_field("upload_url"))?;
        self.require_secure(&url)?;
        let request = self.request(Method::POST, url).header(CONTENT_TYPE, "application/octet-stream");
        self.send(request.timeout(TRANSFER_TIMEOUT).body(body)).await.map_err(|error| match error {
            ApiError::Retry { reason, after: None } | ApiError::Uncertain(reason) => {
                ApiError::Retry { reason: format!("{UPLOAD_FAILED} ({reason})"), after: None }
            }
            error => error,
        })?;
        slot.id("file_id").ok_or_else(|| missing_field("file_id"))
    }

    /// Passes on an attachment of at most `limit` bytes as it comes. After an error, what `sink` has is not the file.
    pub async fn download(
        &self,
        file: &SlackFile,
        sink: impl AsyncWrite + Unpin,
        limit: u64,
    ) -> Result<Download, DownloadError> {
        let file = if file.stub { self.file_info(&file.id).await? } else { file.clone() };
        let url = file.url.clone().ok_or(DownloadError::Unavailable)?;
        if file.external || !self.is_slack(&url) {
            return Err(DownloadError::Elsewhere);
        }
        if file.size.is_some_and(|size| size > limit) {
            return Err(DownloadError::TooLarge { limit });
        }
        let response = self.get_with_redirects(url).await?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_page =
            header(CONTENT_TYPE).starts_with("text/html") && !header(CONTENT_DISPOSITION).contains("attachment");
        let size = copy_body(response, sink, limit).await?;
        if is_page && !is_this_file(&file, size) {
            return Err(DownloadError::MissingScope);
        }
        Ok(Download { size: size.ok_or(DownloadError::TooLarge { limit })?, name: file.name, mimetype: file.mimetype })
    }

    /// `files.delete`. A file that is gone already is a success.
    pub async fn delete_file(&self, id: &str) -> Result<(), ApiError> {
        self.call_idempotent("files.delete", vec![("file", id.to_owned())], "file_deleted").await
    }

    /// `files.info`.
    pub async fn file_info(&self, id: &str) -> Result<SlackFile, ApiError> {
        let reply = self.call("files.info", vec![("file", id.to_owned())]).await?;
        SlackFile::parse(&reply["file"]).ok_or_else(|| missing_field("file"))
    }

    /// Follows redirects by hand, since another of Slack's hosts needs the token again and no other may have it.
    pub(super) async fn get_with_redirects(&self, mut url: Url) -> Result<Response, ApiError> {
        for _ in 0..=MAX_REDIRECTS {
            self.require_secure(&url)?;
            let mut request = self.request(Method::GET, url.clone()).timeout(TRANSFER_TIMEOUT);
            if self.is_slack(&url) {
                request = self.authorized(Token::Bot, request);
            }
            let response = self.send_any_status(request).await?;
            let location = response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok());
            match location {
                Some(next) if response.status().is_redirection() => url = next,
                _ => return require_success(response),
            }
        }
        Err(ApiError::Other(format!("more than {MAX_REDIRECTS} redirects")))
    }
}

/// Whether a web page is the file that was asked for, and not the sign-in page that Slack serves in its place.
///
/// A page that is over the size limit has no `page_size`.
fn is_this_file(file: &SlackFile, page_size: Option<u64>) -> bool {
    let name = file.name.to_ascii_lowercase();
    let is_html = file.mimetype.contains("html") || name.ends_with(".html") || name.ends_with(".htm");
    match file.size {
        Some(size) => page_size == Some(size) && (is_html || file.mimetype.starts_with("text/")),
        None => is_html,
    }
}

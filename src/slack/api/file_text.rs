//! The words of files that are not text as they stand: canvases, and the transcripts of clips.

use url::Url;

use super::{Api, ApiError, DownloadError, read_body};
use crate::slack::inbound::SlackFile;

/// The most of a canvas's page or of a transcript that is read, in bytes.
const MAX_TEXT_BYTES: u64 = 4 << 20;
/// The class of the element that holds a canvas. The sign-in page that Slack serves in its place has none.
const CANVAS_CLASS: &str = "quip-canvas-content";
/// The width of a canvas as text, at which no paragraph or table is wrapped.
const CANVAS_COLUMNS: usize = 10_000;

impl Api {
    /// A canvas as text, with its headings, lists, tables and links.
    pub async fn canvas(&self, file: &SlackFile) -> Result<String, DownloadError> {
        let page = self.download_text(file.url.clone().ok_or(DownloadError::Unavailable)?).await?;
        if !page.contains(CANVAS_CLASS) {
            return Err(DownloadError::MissingScope);
        }
        let convert = move || {
            let style = html2text::config::plain().allow_width_overflow().no_link_wrapping();
            style.string_from_read(page.as_bytes(), CANVAS_COLUMNS).map_err(|error| error.to_string())
        };
        let text = tokio::task::spawn_blocking(convert).await.unwrap_or_else(|panic| Err(panic.to_string()));
        Ok(text.map_err(|cause| ApiError::Other(format!("the canvas can't be read: {cause}")))?)
    }

    /// What is said in a clip, from the address of its subtitles.
    pub async fn transcript(&self, url: Url) -> Result<String, DownloadError> {
        spoken_words(&self.download_text(url).await?).ok_or(DownloadError::MissingScope)
    }

    async fn download_text(&self, url: Url) -> Result<String, DownloadError> {
        if !self.is_slack(&url) {
            return Err(DownloadError::Elsewhere);
        }
        let bytes = read_body(self.get_with_redirects(url).await?, MAX_TEXT_BYTES).await?;
        let bytes = bytes.ok_or(DownloadError::TooLarge { limit: MAX_TEXT_BYTES })?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The text of each cue of a WebVTT file, one to a line. Nothing if it is not such a file.
fn spoken_words(subtitles: &str) -> Option<String> {
    let cues = subtitles.trim_start_matches('\u{feff}').strip_prefix("WEBVTT")?;
    let mut spoken = Vec::new();
    let mut in_cue = false;
    for line in cues.lines().map(str::trim) {
        if in_cue && !line.is_empty() {
            spoken.push(line.trim_start_matches("- "));
        } else {
            in_cue = line.contains("-->");
        }
    }
    Some(spoken.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transcript_is_its_cues_without_their_times() {
        let subtitles = "\u{feff}WEBVTT \r\n\r\nNOTE made by Slack\r\n\r\n1\r\n00:00.0 --> 00:01.0\r\n- Roll back\r\n\r\n\
                         00:01.0 --> 00:02.0\r\nthe deploy,\r\nplease.";
        assert_eq!(spoken_words(subtitles).unwrap(), "Roll back\nthe deploy,\nplease.");
        assert_eq!(spoken_words("<html>Sign in</html>"), None);
    }
}

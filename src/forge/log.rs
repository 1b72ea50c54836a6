//! The end of a job's log, as plain text.

use reqwest::Response;

use super::Result;
use super::rest::no_answer;
use crate::process::plain_text;

/// How much of a log is searched for its failure, and how much before that is kept.
const SEARCHED_BYTES: usize = 256 << 10;
const KEPT_BYTES: usize = 8 << 10;
/// What GitHub Actions marks a failed step with. The steps after it only clean up.
const FAILURE_MARK: &[u8] = b"##[error]";

/// Reads a log of any length, and gives the part that leads up to its failure.
pub async fn read_end(mut response: Response) -> Result<String> {
    let mut end = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(no_answer)? {
        end.extend(piece);
        if end.len() > 2 * SEARCHED_BYTES {
            end.drain(..end.len() - SEARCHED_BYTES);
        }
    }
    Ok(up_to_failure(&end))
}

/// The last [`KEPT_BYTES`] of a log up to the line that marks its last failure, or else up to its end.
fn up_to_failure(log: &[u8]) -> String {
    let line_end = |from: usize| memchr::memchr(b'\n', &log[from..]).map_or(log.len(), |at| from + at);
    let end = memchr::memmem::rfind(log, FAILURE_MARK).map_or(log.len(), line_end);
    let cut = end.saturating_sub(KEPT_BYTES);
    // A cut moves on to the end of its line, unless that would leave nothing.
    let start = if end >= KEPT_BYTES && line_end(cut) < end { line_end(cut) } else { cut };
    plain_text(&log[start..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_whole_plain_lines_up_to_its_failure() {
        let log = format!(
            "{}\x1b[31m2 failed\x1b[0m\n##[error]Exit 1\n{}",
            "compiling\n".repeat(5000),
            "cleaning\n".repeat(5000)
        );
        let kept = up_to_failure(log.as_bytes());
        assert!(kept.starts_with("compiling\n") && kept.ends_with("\n2 failed\n##[error]Exit 1"), "{kept}");
        assert!(kept.len() <= KEPT_BYTES);
        assert_eq!(up_to_failure(&[b'x'; 20_000]).len(), KEPT_BYTES);
    }
}

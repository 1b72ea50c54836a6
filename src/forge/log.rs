//! The end of a job's log, as plain text.

use reqwest::Response;

use super::Result;
use super::rest::unreachable;
use crate::process::plain_text;

/// How much of a log is searched for its failure, and how much before that is kept.
const SEARCHED_BYTES: usize = 256 << 10;
const KEPT_BYTES: usize = 8 << 10;
/// GitHub Actions marks a failed step so. The steps after it only clean up.
const FAILURE_MARK: &[u8] = b"##[error]";

/// Reads a log of any length, for as long as its call may take.
pub async fn read_end(mut response: Response) -> Result<String> {
    let mut end = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(unreachable)? {
        end.extend(piece);
        if end.len() > 2 * SEARCHED_BYTES {
            end.drain(..end.len() - SEARCHED_BYTES);
        }
    }
    Ok(up_to_failure(&end))
}

fn up_to_failure(log: &[u8]) -> String {
    let line_end = |from: usize| memchr::memchr(b'\n', &log[from..]).map_or(log.len(), |at| from + at);
    let end = memchr::memmem::rfind(log, FAILURE_MARK).map_or(log.len(), line_end);
    let start = end.checked_sub(KEPT_BYTES).map_or(0, |cut| Some(line_end(cut)).filter(|at| *at < end).unwrap_or(cut));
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

//! Reads a thread or a channel one page at a time.

use std::time::Duration;

use tracing::warn;

use crate::conversation::Ts;
use crate::slack::api::{ApiError, HistoryQuery, ResultPage};
use crate::slack::inbound::SlackMessage;

/// How many pages of one thread, channel or list are read.
pub const MAX_PAGES: usize = 100;
/// Longer than any clock is wrong by.
const FAR_AHEAD: Duration = Duration::from_hours(7 * 24);

/// The pages of a thread or channel from some moment on.
#[derive(Clone)]
pub struct Pages {
    /// What to ask for next, until the last page has been read.
    window: Option<HistoryQuery>,
    left: usize,
}

impl Pages {
    /// The oldest page comes first.
    pub fn forward(oldest: Ts) -> Self {
        Self::of(oldest, None)
    }

    /// The newest page comes first. This is only for a channel, whose history pages backward if it is given an end.
    pub fn backward(oldest: Ts, now: Ts) -> Self {
        // The end lies far ahead, so that no error of a clock hides the newest messages.
        Self::of(oldest, Some(now + FAR_AHEAD))
    }

    fn of(oldest: Ts, latest: Option<Ts>) -> Self {
        let window = HistoryQuery { oldest: Some(oldest), latest, inclusive: true, ..HistoryQuery::default() };
        Self { window: Some(window), left: MAX_PAGES }
    }

    /// Reads the next page, if there is one.
    pub async fn next<F>(&mut self, read: impl FnOnce(HistoryQuery) -> F) -> Result<Option<Vec<SlackMessage>>, ApiError>
    where
        F: Future<Output = Result<ResultPage<SlackMessage>, ApiError>>,
    {
        let Some(window) = self.window.clone() else { return Ok(None) };
        if self.left == 0 {
            warn!("more than {MAX_PAGES} pages were missed, and the rest is left unread");
            return Ok(None);
        }
        let page = read(window.clone()).await?;
        self.left -= 1;
        self.window = page.next.map(|cursor| HistoryQuery { cursor: Some(cursor), ..window });
        Ok(Some(page.items))
    }

    pub fn is_complete(&self) -> bool {
        self.window.is_none()
    }
}

//! Slack's published rate limits, as sliding windows.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// One post a second in a channel, of which Slack tolerates a short burst. It does not say how short.
const CHANNEL_BURST: usize = 5;

/// The recent calls that count against each limit.
#[derive(Default)]
pub(super) struct RateWindows {
    /// When recent calls were let in, by method or, for posts, also by channel.
    windows: HashMap<String, VecDeque<Instant>>,
}

impl RateWindows {
    /// Counts the call, or says how many seconds to wait.
    pub(super) fn admit(&mut self, method: &str, per_minute: usize, channel: &str, now: Instant) -> Result<(), u64> {
        let mut limits = vec![(method, per_minute, Duration::from_mins(1))];
        if method == "chat.postMessage" {
            limits.push((channel, CHANNEL_BURST, Duration::from_secs(CHANNEL_BURST as u64)));
        }
        for &(key, limit, span) in &limits {
            let window = self.windows.entry(key.into()).or_default();
            while window.pop_front_if(|call| *call + span <= now).is_some() {}
            if window.len() >= limit {
                return Err((window[0] + span - now).as_secs() + 1);
            }
        }
        for (key, ..) in limits {
            self.windows.entry(key.into()).or_default().push_back(now);
        }
        Ok(())
    }
}

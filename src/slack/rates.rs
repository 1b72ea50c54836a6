//! Slack's rate limits, kept by counting our own calls.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::sleep;

use super::api::ApiError;
use crate::clock::now;
use crate::conversation::{ChannelId, Time};

/// How much longer each window is counted, since calls reach Slack a little unevenly.
const WINDOW_MARGIN: Duration = Duration::from_millis(300);
/// How many channels' windows are kept before the empty ones are dropped.
const MAX_WINDOWS: usize = 512;

/// A kind of call that has a rate limit of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ApiMethod {
    Post(ChannelId),
    /// Every post counts here as well.
    PostAnywhere,
    /// The calls that share a file, which have limits of their own.
    Upload,
    Update,
    Delete,
    React,
    Unreact,
    Status,
    Replies,
    History,
    Conversations,
    ChannelInfo,
    Members,
    Groups,
    Users,
    Ephemeral,
    Home,
}

/// Slack takes this many calls in this long.
struct RateLimit {
    calls: usize,
    span: Duration,
}

impl ApiMethod {
    /// The limits that such a call counts against.
    fn counted_as(&self) -> impl Iterator<Item = &Self> {
        let also = if let Self::Post(_) = self { Some(&Self::PostAnywhere) } else { None };
        std::iter::once(self).chain(also)
    }

    fn limit(&self) -> RateLimit {
        let a_minute = |calls| RateLimit { calls, span: Duration::from_mins(1) };
        match self {
            // One a second, in short bursts.
            Self::Post(_) => RateLimit { calls: 5, span: Duration::from_secs(5) },
            Self::PostAnywhere => a_minute(500),
            Self::Unreact | Self::Conversations | Self::Groups => a_minute(20),
            Self::Update
            | Self::Delete
            | Self::React
            | Self::Status
            | Self::Replies
            | Self::History
            | Self::ChannelInfo => a_minute(50),
            Self::Upload | Self::Members | Self::Users | Self::Ephemeral | Self::Home => a_minute(100),
        }
    }
}

/// How much a call matters. Lesser calls get only part of each limit, so that there is always room for greater ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A person is waiting for it. It may use the whole limit.
    Urgent,
    /// It may use 70% of the limit.
    Timely,
    /// It may use half of the limit.
    Background,
}

/// Counts the calls of each kind, and says when there is room for another. It reads no clock.
#[derive(Debug, Default)]
pub struct RateLimiter(HashMap<ApiMethod, RecentCalls>);

/// The latest calls of one kind.
#[derive(Debug, Default)]
struct RecentCalls {
    /// When each was made, oldest first.
    calls: VecDeque<Time>,
    paused_until: Time,
}

impl RateLimiter {
    /// Counts a call, or says when there will be room for it.
    pub fn take(&mut self, method: &ApiMethod, priority: Priority, now: Time) -> Result<(), Time> {
        let free_at = method.counted_as().map(|method| self.free_at(method, priority)).max();
        if let Some(free) = free_at.filter(|free| *free > now) {
            return Err(free);
        }
        if self.0.len() > MAX_WINDOWS {
            let recent = now.before(Duration::from_mins(2));
            self.0.retain(|_, recent_calls| {
                recent_calls.paused_until > now || recent_calls.calls.back().is_some_and(|at| *at > recent)
            });
        }
        for method in method.counted_as() {
            let calls = &mut self.0.entry(method.clone()).or_default().calls;
            calls.push_back(now);
            calls.drain(..calls.len().saturating_sub(method.limit().calls));
        }
        Ok(())
    }

    /// Notes that the call which was counted at `taken` has its reply. A slow one may only just have reached Slack, so it
    /// counts from then.
    pub fn note_reply(&mut self, method: &ApiMethod, taken: Time, now: Time) {
        let reached = now.before(WINDOW_MARGIN);
        for method in method.counted_as() {
            if reached > taken
                && let Some(RecentCalls { calls, .. }) = self.0.get_mut(method)
                && let Ok(index) = calls.binary_search(&taken)
            {
                calls.remove(index);
                calls.insert(calls.partition_point(|call| *call <= reached), reached);
            }
        }
    }

    /// When there is room for such a call.
    fn free_at(&self, method: &ApiMethod, priority: Priority) -> Time {
        let Some(RecentCalls { calls, paused_until }) = self.0.get(method) else { return Time::default() };
        let RateLimit { calls: limit, span } = method.limit();
        let share = match priority {
            Priority::Urgent => limit,
            Priority::Timely => limit * 7 / 10,
            Priority::Background => limit / 2,
        };
        let blocking = calls.len().checked_sub(share).map(|index| calls[index] + span + WINDOW_MARGIN);
        blocking.unwrap_or_default().max(*paused_until)
    }

    /// Honours a Retry-After.
    pub fn pause(&mut self, method: ApiMethod, until: Time) {
        let recent_calls = self.0.entry(method).or_default();
        recent_calls.paused_until = recent_calls.paused_until.max(until);
    }
}

/// How long to wait after that many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(250) * 2u32.pow(failures.min(8))).min(Duration::from_secs(30))
}

/// The bot's one [`RateLimiter`], which its clones share.
#[derive(Clone, Debug, Default)]
pub struct Pacer(Arc<Mutex<RateLimiter>>);

impl Pacer {
    pub fn rates(&self) -> MutexGuard<'_, RateLimiter> {
        self.0.lock()
    }

    /// Makes a call that is safe to repeat, when there is room for it, and a few more times if Slack is unwell.
    pub async fn call<T, F>(&self, method: ApiMethod, priority: Priority, call: impl Fn() -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        const MAX_ATTEMPTS: u32 = 4;
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.call_once(&method, priority, &call).await {
                Err(ApiError::Retry { after: Some(after), .. }) => {
                    self.rates().pause(method.clone(), now() + after.max(backoff(attempts)))
                }
                Err(ApiError::Retry { .. } | ApiError::Uncertain(_)) if attempts < MAX_ATTEMPTS => {
                    sleep(backoff(attempts)).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Makes a call once, when there is room for it.
    pub async fn call_once<F: Future>(
        &self,
        method: &ApiMethod,
        priority: Priority,
        call: impl FnOnce() -> F,
    ) -> F::Output {
        let mut taken = now();
        while let Err(free) = { self.rates().take(method, priority, taken) } {
            sleep(free.since(taken)).await;
            taken = now();
        }
        let outcome = call().await;
        self.rates().note_reply(method, taken, now());
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(rates: &mut RateLimiter, method: &ApiMethod, priority: Priority, now: i64) -> usize {
        std::iter::from_fn(|| rates.take(method, priority, Time(now)).ok()).count()
    }

    #[test]
    fn refreshes_leave_room_for_receipts() {
        let mut rates = RateLimiter::default();
        assert_eq!(room(&mut rates, &ApiMethod::Update, Priority::Background, 0), 25);
        assert_eq!(room(&mut rates, &ApiMethod::Update, Priority::Urgent, 1), 25);
        assert_eq!(rates.take(&ApiMethod::Update, Priority::Urgent, Time(2)), Err(Time(60_300)));
        assert_eq!(room(&mut rates, &ApiMethod::Update, Priority::Urgent, 60_300), 25);
    }

    #[test]
    fn posts_count_for_their_channel_and_for_the_workspace() {
        let mut rates = RateLimiter::default();
        let posts = (0..200).map(|n| room(&mut rates, &ApiMethod::Post(format!("C{n}").into()), Priority::Urgent, 0));
        assert_eq!(posts.collect::<Vec<_>>(), [[5; 100], [0; 100]].concat());
    }

    #[test]
    fn a_slow_call_counts_from_its_reply() {
        let post = ApiMethod::Post("C1".into());
        let mut rates = RateLimiter::default();
        assert_eq!(room(&mut rates, &post, Priority::Urgent, 0), 5);
        for reply in [100, 300, 900, 900, 2000] {
            rates.note_reply(&post, Time(0), Time(reply));
        }
        let freed = [5299, 5300, 5899, 5900, 6999, 7000].map(|now| room(&mut rates, &post, Priority::Urgent, now));
        assert_eq!(freed, [0, 2, 0, 2, 0, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_pacer_counts_a_slow_call_from_its_reply() {
        let post = ApiMethod::Post("C1".into());
        let pacer = Pacer::default();
        let slow = || pacer.call_once(&post, Priority::Urgent, || sleep(Duration::from_secs(2)));
        let start = tokio::time::Instant::now();
        futures_util::future::join_all([(); 5].map(|()| slow())).await;

        pacer.call_once(&post, Priority::Urgent, || async {}).await;

        assert_eq!(start.elapsed().as_secs(), 7);
    }

    #[test]
    fn retry_after_holds_even_the_urgent() {
        let mut rates = RateLimiter::default();
        rates.pause(ApiMethod::Delete, Time(3000));
        assert_eq!(rates.take(&ApiMethod::Delete, Priority::Urgent, Time(0)), Err(Time(3000)));
    }
}

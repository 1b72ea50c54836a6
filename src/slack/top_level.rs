//! Posts a schedule's messages at the top of a channel, each of them once.
//!
//! The outbox serves threads, and these have none yet. The schedule's saved state says what is owed, and each message
//! carries an id by which it is looked for after a call whose outcome is unknown.

use tokio::time::sleep;
use uuid::Uuid;

use super::Slack;
use super::api::{ApiError, PostContent};
use super::history::Pages;
use super::own_posts::{CLOCK_SKEW, PriorCalls, SURELY_LANDED_AFTER};
use super::rates::{ApiMethod, Priority, backoff};
use super::render::{self, Piece, PlainStyle};
use crate::clock::{now, until};
use crate::conversation::schedule::{Announcement, MAX_LATENESS, Occurrence, OpenOutcome, ScheduleSpec};
use crate::conversation::{ChannelId, Time, Ts};

/// One message for the top of a channel.
struct TopLevelPost<'a> {
    slack: &'a Slack,
    channel: &'a ChannelId,
    id: String,
    pieces: Vec<Piece>,
    /// When it became due. No copy of it is older.
    owed_since: Time,
    /// The moment after which it is only looked for, and no longer posted.
    deadline: Option<Time>,
}

impl Slack {
    /// Posts the first message of a run's thread.
    pub async fn open_run(&self, spec: &ScheduleSpec, run: &Occurrence, prior_calls: PriorCalls) -> OpenOutcome {
        let post = TopLevelPost {
            slack: self,
            channel: &run.channel,
            id: schedule_post_id("run", spec, run.due),
            pieces: self.wording().scheduled_run(spec, run.due),
            owed_since: run.due,
            deadline: Some(run.due + MAX_LATENESS),
        };
        match post.deliver(prior_calls).await {
            Ok(Some(root)) => OpenOutcome::Posted(root),
            Ok(None) => OpenOutcome::TooLate,
            Err(refusal) => OpenOutcome::Refused(refusal.to_string()),
        }
    }

    /// Tells a schedule's channel, or its owner if Slack refuses that.
    pub async fn announce(
        &self,
        spec: &ScheduleSpec,
        news: &Announcement,
        prior_calls: PriorCalls,
    ) -> Result<(), ApiError> {
        let post = TopLevelPost {
            slack: self,
            channel: &spec.channel,
            id: schedule_post_id("news", spec, news.at),
            pieces: self.wording().schedule_news(spec, &news.news),
            owed_since: news.at,
            deadline: None,
        };
        if post.deliver(prior_calls).await.is_err() {
            let owner = spec.rule.owner.as_str().into();
            TopLevelPost { channel: &owner, ..post }.deliver(PriorCalls::None).await?;
        }
        Ok(())
    }
}

/// The id in the metadata of a schedule's message, which is the same after a restart.
fn schedule_post_id(kind: &str, spec: &ScheduleSpec, at: Time) -> String {
    format!("{kind}_{}_{}", Uuid::new_v5(&Uuid::NAMESPACE_OID, spec.rule.name.as_str().as_bytes()).simple(), at.0)
}

impl TopLevelPost<'_> {
    /// Gives the message's timestamp, or nothing if its deadline has passed. An error is Slack's refusal.
    async fn deliver(&self, prior_calls: PriorCalls) -> Result<Option<Ts>, ApiError> {
        let redactor = self.slack.redactor();
        let mut content = render::message(&self.pieces, &redactor);
        let mut may_land_until = (prior_calls == PriorCalls::Unknown).then(|| now() + SURELY_LANDED_AFTER);
        let mut failures = 0;
        loop {
            if let Some(surely_landed) = may_land_until.take()
                && let Some(ts) = self.look_for(surely_landed).await
            {
                return Ok(Some(ts));
            }
            if self.deadline.is_some_and(|deadline| deadline <= now()) {
                return Ok(None);
            }
            match self.post(&content).await {
                Ok(ts) => return Ok(Some(ts)),
                Err(ApiError::Uncertain(_)) => may_land_until = Some(now() + SURELY_LANDED_AFTER),
                Err(ApiError::Retry { after, .. }) => {
                    failures += 1;
                    sleep(backoff(failures).max(after.unwrap_or_default())).await;
                }
                Err(ApiError::Content(_) | ApiError::Other(_)) if !content.blocks.is_empty() => {
                    content = render::plain_message(&self.pieces, &redactor, PlainStyle::TextOnly);
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    /// Looks for the message now, and if it is not there, again at `surely_landed`.
    async fn look_for(&self, surely_landed: Time) -> Option<Ts> {
        let mut failures = 0;
        loop {
            let has_landed = surely_landed <= now();
            match self.find().await {
                Ok(None) if !has_landed => until(Some(surely_landed)).await,
                Ok(found) => return found,
                // If Slack won't show its history, posting twice is better than never.
                Err(error) if error.is_refusal() => return None,
                Err(_) => {
                    failures += 1;
                    sleep(backoff(failures)).await;
                }
            }
        }
    }

    async fn post(&self, content: &PostContent) -> Result<Ts, ApiError> {
        let post = || self.slack.api.post_under(self.channel, None, content, &self.id);
        Ok(self.slack.pacer.call_once(&ApiMethod::Post(self.channel.clone()), Priority::Timely, post).await?.ts)
    }

    async fn find(&self) -> Result<Option<Ts>, ApiError> {
        let oldest = self.slack.clock().to_slack(self.owed_since).before(CLOCK_SKEW);
        let mut pages = Pages::of_channel(self.channel, oldest);
        while let Some(messages) = pages.next(self.slack, Priority::Timely).await? {
            if let Some(found) = messages.iter().find(|message| self.slack.is_own_with_id(message, &self.id)) {
                return Ok(Some(found.ts));
            }
        }
        Ok(None)
    }
}

//! The bot's presence in one workspace.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};

use tracing::warn;

use super::api::{Api, ApiError, Identity, PostContent, Token, TokenRefused};
use super::inbound::SlackMessage;
use super::people::DirectoryCache;
use super::rates::{Pacer, backoff};
use super::render;
use super::wording::{PrivateNotice, Words};
use crate::clock::SlackClock;
use crate::conversation::PostId;
use crate::redact::Redactor;

#[derive(Clone)]
pub struct Slack(Arc<SlackInner>);

pub struct SlackInner {
    pub api: Api,
    pub identity: Identity,
    pub pacer: Pacer,
    pub(super) people: DirectoryCache,
    redactor: RwLock<Redactor>,
}

impl Deref for Slack {
    type Target = SlackInner;

    fn deref(&self) -> &SlackInner {
        &self.0
    }
}

/// What one part of a post is found by in its thread.
pub fn post_id(post: PostId, part: u32) -> String {
    format!("{post}-{part}")
}

/// The post and the part that a message's metadata names. Any app can write such metadata.
pub(super) fn part_of(message: &SlackMessage) -> Option<(PostId, u32)> {
    let (post, part) = message.post_id.as_ref()?.split_once('-')?;
    Some((PostId(post.parse().ok()?), part.parse().ok()?))
}

impl Slack {
    /// Waits for as long as Slack is out of reach.
    pub async fn sign_in(api: Api, redactor: Redactor) -> Result<Self, TokenRefused> {
        let mut failures = 0;
        let identity = loop {
            match api.identity().await {
                Ok(identity) => break identity,
                Err(failure) => {
                    TokenRefused::of(Token::Bot, &failure).map_or(Ok(()), Err)?;
                    failures += 1;
                    warn!("can't reach Slack yet: {failure}");
                    let asked = if let ApiError::Retry { after, .. } = failure { after } else { None };
                    tokio::time::sleep(backoff(failures).max(asked.unwrap_or_default())).await;
                }
            }
        };
        let (pacer, people, redactor) = (Pacer::default(), DirectoryCache::default(), RwLock::new(redactor));
        Ok(Self(Arc::new(SlackInner { api, identity, pacer, people, redactor })))
    }

    pub fn set_redactor(&self, redactor: Redactor) {
        *self.redactor.write().unwrap_or_else(PoisonError::into_inner) = redactor;
    }

    /// The bot's estimate of Slack's clock.
    pub fn clock(&self) -> &SlackClock {
        self.api.clock()
    }

    /// Which of the bot's posts a message belongs to, if it is one of the bot's own.
    pub fn own_post(&self, message: &SlackMessage) -> Option<PostId> {
        if self.is_own(message) { part_of(message).map(|(post, _)| post) } else { None }
    }

    /// The message that shows a private notice.
    pub fn render_private(&self, notice: &PrivateNotice) -> PostContent {
        let words = self.words();
        render::message(&words.private(notice), &words.redactor)
    }

    /// Keeps the secrets of the present config out of a text.
    pub fn redactor(&self) -> Redactor {
        self.redactor.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn words(&self) -> Words {
        Words { redactor: self.redactor(), workspace: self.identity.url.clone() }
    }
}

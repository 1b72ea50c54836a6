//! The bot's client for one workspace, once it has signed in.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::RwLock;
use tracing::warn;

use super::api::{Api, Identity, PostContent, Token, TokenRefused};
use super::directory::DirectoryCache;
use super::rates::{Pacer, backoff};
use super::render;
use super::wording::{PrivateNotice, Wording};
use crate::clock::SlackClock;
use crate::redact::Redactor;

/// A signed-in client: the Web API, the bot's identity, its rate limits and its cache of people. Clones share them.
#[derive(Clone)]
pub struct Slack(Arc<SlackInner>);

/// What the clones of a [`Slack`] share.
pub struct SlackInner {
    pub api: Api,
    pub identity: Identity,
    pub pacer: Pacer,
    pub(super) directory: DirectoryCache,
    redactor: RwLock<Redactor>,
}

impl Deref for Slack {
    type Target = SlackInner;

    fn deref(&self) -> &SlackInner {
        &self.0
    }
}

impl Slack {
    /// Finds out who the bot is. This waits for as long as Slack is out of reach.
    pub async fn sign_in(api: Api, redactor: Redactor) -> Result<Self, TokenRefused> {
        let mut failures = 0;
        let identity = loop {
            match api.identity().await {
                Ok(identity) => break identity,
                Err(error) => {
                    if let Some(refused) = TokenRefused::of(Token::Bot, &error) {
                        return Err(refused);
                    }
                    failures += 1;
                    warn!("can't reach Slack yet: {error}");
                    tokio::time::sleep(backoff(failures).max(error.retry_after().unwrap_or_default())).await;
                }
            }
        };
        Ok(Self(Arc::new(SlackInner {
            api,
            identity,
            pacer: Pacer::default(),
            directory: DirectoryCache::default(),
            redactor: RwLock::new(redactor),
        })))
    }

    pub fn set_redactor(&self, redactor: Redactor) {
        *self.redactor.write() = redactor;
    }

    /// The bot's estimate of Slack's clock.
    pub fn clock(&self) -> &SlackClock {
        self.api.clock()
    }

    /// The message that shows a private notice.
    pub fn render_private(&self, notice: &PrivateNotice) -> PostContent {
        let wording = self.wording();
        render::message(&wording.private(notice), &wording.redactor)
    }

    /// The redactor that keeps the secrets of the present config out of a text.
    pub fn redactor(&self) -> Redactor {
        self.redactor.read().clone()
    }

    pub(super) fn wording(&self) -> Wording {
        Wording { redactor: self.redactor(), workspace: self.identity.url.clone() }
    }
}

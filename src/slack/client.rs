//! The bot's presence in one workspace.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock};

use tracing::warn;

use super::api::{Api, Content, Failure, Identity, Token, TokenRefused};
use super::inbound::Message;
use super::people::People;
use super::rates::{Pacer, backoff};
use super::render::{self, Form, Part};
use super::wording::{self, Private, Words};
use crate::conversation::notice::Notice;
use crate::conversation::{File, Serial, ThreadId};
use crate::redact::Redactor;

#[derive(Clone)]
pub struct Slack(Arc<Shared>);

pub struct Shared {
    pub api: Api,
    pub identity: Identity,
    pub pacer: Pacer,
    pub(super) people: People,
    redactor: RwLock<Redactor>,
}

impl Deref for Slack {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// What one part of a post is found by in its thread.
pub fn post_id(post: Serial, part: u32) -> String {
    format!("{post}-{part}")
}

/// Which post one of the bot's own messages belongs to.
pub fn post_of(message: &Message) -> Option<Serial> {
    part_of(message).map(|(post, _)| post)
}

pub(super) fn part_of(message: &Message) -> Option<(Serial, u32)> {
    let (post, part) = message.post_id.as_ref()?.split_once('-')?;
    Some((Serial(post.parse().ok()?), part.parse().ok()?))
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
                    let asked = if let Failure::Retry { after, .. } = failure { after } else { None };
                    tokio::time::sleep(backoff(failures).max(asked.unwrap_or_default())).await;
                }
            }
        };
        let (pacer, people, redactor) = (Pacer::default(), People::default(), RwLock::new(redactor));
        Ok(Self(Arc::new(Shared { api, identity, pacer, people, redactor })))
    }

    pub fn set_redactor(&self, redactor: Redactor) {
        *self.redactor.write().unwrap_or_else(PoisonError::into_inner) = redactor;
    }

    pub(super) async fn render(&self, thread: &ThreadId, post: Serial, notice: &Notice, form: Form) -> Vec<Part> {
        let name = match wording::person_in(notice) {
            Some(user) => self.name(user).await,
            None => String::new(),
        };
        let words = self.words();
        render::parts(words.notice(thread, post, notice, &name), &words.redactor, form)
    }

    pub(super) async fn render_file(&self, file: File) -> Part {
        let words = self.words();
        let render = move || render::file(&file.name, &file.bytes, &words.redactor);
        tokio::task::spawn_blocking(render).await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    pub(super) fn render_refusal(&self, file: &str, failure: &Failure) -> Content {
        let words = self.words();
        render::message(&[words.file_refused(file, failure.reason())], &words.redactor)
    }

    /// What one person is shown.
    pub fn private(&self, private: &Private) -> Content {
        let words = self.words();
        render::message(&words.private(private), &words.redactor)
    }

    fn words(&self) -> Words {
        let redactor = self.redactor.read().unwrap_or_else(PoisonError::into_inner).clone();
        Words { redactor, workspace: self.identity.url.clone() }
    }
}

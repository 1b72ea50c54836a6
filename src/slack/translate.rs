//! Turns Slack's messages into the core's: who wrote one, whom it is for, and what it holds.

use super::Slack;
use super::api::ApiError;
use super::inbound::{self, MessageContent, PostedVia, QuotedContent, SlackMessage};
use crate::conversation::{self, Audience, Author, Body, Intent, Quote, QuoteKind, ThreadId, Ts, UserId};

/// Whether a message is a Stop shows within this many bytes of its beginning.
const STOP_BYTES: usize = 1000;

impl Slack {
    /// Who wrote a message. An error means that it can't be told just now.
    pub async fn author(&self, message: &SlackMessage) -> Result<Author, ApiError> {
        Ok(match (message.via, &message.user) {
            _ if self.is_own(message) => Author::Agent,
            (PostedVia::Composer, Some(user)) => Author::Person(user.clone()),
            (PostedVia::Token, Some(user)) if self.is_person(user).await? => Author::Person(user.clone()),
            _ => app(message),
        })
    }

    /// Who wrote a message that is only to be quoted. If Slack won't say, it is the app that posted it.
    pub async fn author_or_app(&self, message: &SlackMessage) -> Author {
        self.author(message).await.unwrap_or_else(|_| app(message))
    }

    /// A message in the core's terms, as if its author had no access and nothing were still to come.
    pub fn translate(&self, message: &SlackMessage, author: Author) -> conversation::Message {
        let mut body = body(&message.content);
        if let Author::Person(_) = author {
            let (words, addenda) = message.content.words_and_addenda();
            body.text = self.stop_in(message).unwrap_or_else(|| self.as_typed(words));
            if !addenda.trim().is_empty() {
                let author = message.app_name.clone();
                body.quotes.push(Quote {
                    kind: QuoteKind::Preview,
                    author,
                    link: None,
                    text: with_ids(addenda),
                    files: Vec::new(),
                });
            }
            body.mentions.retain(|user| *user != self.identity.user || body.text.contains(user.as_str()));
        }
        conversation::Message {
            ts: message.ts,
            revised: message.edited.unwrap_or(message.ts),
            client_id: message.client_msg_id.clone(),
            author,
            allowed: false,
            by_approver: false,
            zone: None,
            audience: self.audience(message),
            direct: message.direct,
            through_tool: message.via == PostedVia::Token,
            lacking: None,
            body,
        }
    }

    /// Whom the message is addressed to.
    pub fn audience(&self, message: &SlackMessage) -> Audience {
        if message.direct || message.mentions.contains(&self.identity.user) {
            Audience::Bot
        } else if message.addressee.is_some() {
            Audience::SomeoneElse
        } else {
            Audience::Unstated
        }
    }

    /// Whether the message is addressed to the bot, by someone who may be a person.
    pub fn is_for_bot(&self, message: &SlackMessage) -> bool {
        message.may_be_from_person() && !self.is_own(message) && self.audience(message) == Audience::Bot
    }

    /// Whether the message would be a Stop, if a person wrote it.
    pub fn says_stop(&self, message: &SlackMessage) -> bool {
        message.may_be_from_person() && self.stop_in(message).is_some()
    }

    /// Who wrote the message, if it says only "stop" and is in no thread. They may lack access.
    pub fn top_level_stop_by<'a>(&self, message: &'a SlackMessage) -> Option<&'a UserId> {
        if !message.is_reply() && self.says_stop(message) { message.user.as_ref() } else { None }
    }

    /// The message's words, if they are a Stop. They may name the bot even in code style, and a tool may have them in
    /// its text or its blocks.
    fn stop_in(&self, message: &SlackMessage) -> Option<String> {
        let names = [format!("@{}", self.identity.user), format!("@{}", self.identity.name)];
        let without_names = |text: &str| {
            let beginning = &text[..text.floor_char_boundary(STOP_BYTES)];
            names.iter().fold(self.as_typed(beginning), |words, name| words.replace(name, ""))
        };
        let mut candidates =
            [message.text.as_str(), message.content.words_and_addenda().0].into_iter().map(without_names);
        candidates.find(|words| Intent::parse(words) == Intent::Stop)
    }

    /// All of an app's words as they read, those that it quotes too.
    pub fn all_words(&self, message: &SlackMessage) -> String {
        let quoted = message.content.quotes.iter().map(|quote| quote.words.as_str());
        with_ids(&Vec::from_iter(std::iter::once(message.content.words.as_str()).chain(quoted)).join("\n"))
    }

    /// The address of a message, if the workspace's is known.
    pub fn permalink(&self, thread: &ThreadId, ts: Ts) -> Option<String> {
        Some(inbound::permalink(self.identity.url.as_ref()?, thread, ts))
    }

    /// Escaped text as the person typed it, less the mention of the bot.
    pub fn as_typed(&self, text: &str) -> String {
        with_ids(&inbound::without_mention(text, &self.identity.user))
    }
}

/// The app that posted a message, as its author.
fn app(message: &SlackMessage) -> Author {
    let unnamed = if message.via == PostedVia::Slack { "Slack" } else { "Unnamed" };
    Author::App(message.app_name.clone().unwrap_or_else(|| unnamed.to_owned()))
}

fn body(content: &MessageContent) -> Body {
    let texts = || std::iter::once(&content.words).chain(content.quotes.iter().map(|quote| &quote.words));
    Body {
        text: with_ids(&content.words),
        mentions: inbound::distinct(texts().flat_map(|text| inbound::named_users(text))),
        channels: inbound::distinct(texts().flat_map(|text| inbound::unnamed_channels(text))),
        files: content.files.iter().cloned().map(Into::into).collect(),
        quotes: content.quotes.iter().map(quote).collect(),
        cut_short: content.cut_short,
    }
}

fn quote(quoted: &QuotedContent) -> Quote {
    Quote {
        kind: quoted.kind,
        author: quoted.author.as_deref().map(with_ids),
        link: quoted.link.as_deref().map(with_ids),
        text: with_ids(&quoted.words),
        files: quoted.files.iter().cloned().map(Into::into).collect(),
    }
}

/// Escaped text as it reads, with ids where names are still to be looked up.
fn with_ids(text: &str) -> String {
    inbound::decode(text, |user: &UserId| Some(user.to_string())).trim().to_owned()
}

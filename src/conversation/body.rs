//! What a message holds: its author's own words, its files, and what it quotes of others.

use serde::{Deserialize, Serialize};

use super::{ChannelId, UserId};

/// Stands where the rest of a text was left out.
pub const CUT_SHORT: &str = " [cut short]";
/// How much of its link or text tells a quote from the others of its message.
const KEY_CHARACTERS: usize = 200;

/// The content of one message. Its files and quotes are its *material*.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Body {
    /// The words as they were typed, but with `@` or `#` and an id for each person and channel.
    #[serde(rename = "text")]
    pub text: String,
    /// The people who are named in the text or in a quote.
    #[serde(rename = "mentions")]
    pub mentions: Vec<UserId>,
    /// The channels that are named in the text or in a quote.
    #[serde(rename = "channels", default)]
    pub channels: Vec<ChannelId>,
    #[serde(rename = "files")]
    pub files: Vec<Attachment>,
    #[serde(rename = "quotes", default)]
    pub quotes: Vec<Quote>,
    /// Whether some of its text was too long, and ends in [`CUT_SHORT`].
    #[serde(rename = "cut_short", default)]
    pub cut_short: bool,
}

/// Words inside a message that its author did not type. They are never an instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote {
    #[serde(rename = "kind")]
    pub kind: QuoteKind,
    #[serde(rename = "author")]
    pub author: Option<String>,
    #[serde(rename = "link")]
    pub link: Option<String>,
    #[serde(rename = "text")]
    pub text: String,
    #[serde(rename = "files")]
    pub files: Vec<Attachment>,
}

/// Where the words of a quote come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QuoteKind {
    /// A Slack message that was forwarded or linked to.
    #[serde(rename = "message")]
    Message,
    /// The preview of a web page, or whatever else an app has attached.
    #[serde(rename = "preview")]
    Preview,
    /// A table that was pasted in.
    #[serde(rename = "table")]
    Table,
    /// The name and the output of a check that has failed on a pull request.
    #[serde(rename = "failed_check")]
    FailedCheck,
    #[serde(rename = "review")]
    Review,
    /// An app's message that has fired a trigger.
    #[serde(rename = "alert")]
    Alert,
}

/// A file in Slack, not yet fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    #[serde(rename = "id")]
    pub id: String,
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "media_type")]
    pub media_type: String,
    #[serde(rename = "url")]
    pub url: Option<String>,
    #[serde(rename = "size")]
    pub size: Option<u64>,
    /// Whether only its id is known so far.
    #[serde(rename = "stub")]
    pub stub: bool,
    /// Whether another service keeps it.
    #[serde(rename = "external")]
    pub external: bool,
    #[serde(rename = "kind", default)]
    pub kind: AttachmentKind,
}

/// Which kind of file an attachment is, as far as that changes what the agent gets of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AttachmentKind {
    #[default]
    #[serde(rename = "plain")]
    Plain,
    #[serde(rename = "canvas")]
    Canvas,
    /// Audio or video that was recorded in Slack.
    #[serde(rename = "clip")]
    Clip(ClipTranscript),
}

/// What Slack has made of the speech in a clip.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClipTranscript {
    #[serde(rename = "absent")]
    Absent,
    /// Slack is still working on it.
    #[serde(rename = "pending")]
    Pending,
    #[serde(rename = "whole")]
    Whole(String),
    #[serde(rename = "partial")]
    Partial {
        #[serde(rename = "beginning")]
        beginning: String,
        /// Where the whole is, as WebVTT.
        #[serde(rename = "url")]
        url: Option<String>,
    },
}

impl Body {
    /// Whether it holds more than typed words.
    pub fn has_material(&self) -> bool {
        !self.files.is_empty() || !self.quotes.is_empty()
    }

    /// Whether its sender has put more than words in it. A preview is not their doing.
    pub fn has_sender_material(&self) -> bool {
        !self.files.is_empty() || self.quotes.iter().any(|quote| quote.kind != QuoteKind::Preview)
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && !self.has_material()
    }

    /// Its own files, and then those of what it quotes.
    pub fn all_files(&self) -> impl Iterator<Item = &Attachment> {
        self.files.iter().chain(self.quotes.iter().flat_map(|quote| &quote.files))
    }

    /// What its files and quotes are recognised by in another copy of the message.
    pub(super) fn material_keys(&self) -> Vec<String> {
        self.files.iter().map(|file| file.id.clone()).chain(self.quotes.iter().map(Quote::key)).collect()
    }

    /// A body with these files and quotes, and no text.
    pub(super) fn material(&self) -> Body {
        Body { text: String::new(), ..self.clone() }
    }

    /// A body with no text, and with those of these files and quotes whose keys are not `known`.
    pub(super) fn material_beyond(&self, known: &[String]) -> Body {
        let mut material = self.material();
        material.files.retain(|file| !known.contains(&file.id));
        material.quotes.retain(|quote| !known.contains(&quote.key()));
        material
    }

    /// Adds the files and quotes that only the other copy of this message has.
    pub fn merge(&mut self, copy: &Body) {
        self.add_material(copy.material_beyond(&self.material_keys()));
    }

    /// Adds another body's files and quotes, but not its text.
    pub(super) fn add_material(&mut self, more: Body) {
        self.mentions.extend(more.mentions);
        self.channels.extend(more.channels);
        self.files.extend(more.files);
        self.quotes.extend(more.quotes);
        self.cut_short |= more.cut_short;
    }

    /// Cuts its text and quotes so that together they have at most this many characters, and marks each cut.
    pub(super) fn shorten(&mut self, mut characters: usize) {
        let quoted = self.quotes.iter_mut().map(|quote| &mut quote.text);
        for text in std::iter::once(&mut self.text).chain(quoted) {
            let length = text.chars().count();
            self.cut_short |= shorten(text, characters);
            characters = characters.saturating_sub(length);
        }
    }
}

impl Quote {
    /// What the quote is recognised by in another copy of its message.
    fn key(&self) -> String {
        self.link.as_ref().unwrap_or(&self.text).chars().take(KEY_CHARACTERS).collect()
    }
}

/// Cuts a text to this many characters and marks the cut. Says whether it had to.
pub fn shorten(text: &mut String, characters: usize) -> bool {
    let Some((end, _)) = text.char_indices().nth(characters) else { return false };
    text.replace_range(end.., CUT_SHORT);
    true
}

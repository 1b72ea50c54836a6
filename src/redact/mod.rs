//! Keeps secrets out of whatever leaves the bot.

mod log;
mod shapes;
mod stream;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use secrecy::{ExposeSecret, SecretString};

use self::log::RedactedLog;
pub use self::stream::RedactingStream;

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";

/// The length of the shortest value that is redacted. A shorter one would be found all over ordinary text.
pub const SHORTEST_SECRET: usize = 4;

/// Removes the configured secrets, and anything shaped like a well-known credential. Cheap to clone.
///
/// Redact a text before cutting it short: half a secret is not recognised.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// Each spelling of each configured secret.
    secrets: Arc<[SecretString]>,
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Self {
        let values = secrets.into_iter().map(|secret| secret.expose_secret().trim());
        let mut spellings: Vec<_> = values.filter(|value| value.len() >= SHORTEST_SECRET).flat_map(spellings).collect();
        spellings.sort_unstable();
        spellings.dedup();
        Self { secrets: spellings.into_iter().map(SecretString::from).collect() }
    }

    /// Redacts a text, and copies it only if it has a secret.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.replace(text.as_bytes(), Replacement::Word) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// Redacts a file that is in memory, and says how many secrets it had. For a large one, see [`RedactingStream`].
    pub fn file(&self, bytes: &[u8]) -> (Vec<u8>, usize) {
        let mut clean = Vec::with_capacity(bytes.len());
        let mut stream = RedactingStream::new(self.clone());
        let redactions = stream.push(bytes, &mut clean).and_then(|()| stream.finish(&mut clean));
        (clean, redactions.expect("writing to memory does not fail"))
    }

    /// Redacts bytes. Binary ones keep their length, so that the offsets in them still hold.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(bytes, Replacement::suited_to(bytes))
    }

    /// Wraps a log's destination: `fmt().with_writer(redactor.writer(std::io::stderr))`.
    pub fn writer<M>(&self, destination: M) -> RedactedLog<M> {
        RedactedLog { redactor: self.clone(), destination }
    }

    fn replace<'a>(&self, bytes: &'a [u8], replacement: Replacement) -> Cow<'a, [u8]> {
        let found = self.find(bytes);
        if found.is_empty() {
            return Cow::Borrowed(bytes);
        }
        let mut clean = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for secret in found {
            clean.extend_from_slice(&bytes[done..secret.start]);
            clean.extend_from_slice(&replacement.bytes(secret.len()));
            done = secret.end;
        }
        clean.extend_from_slice(&bytes[done..]);
        Cow::Owned(clean)
    }

    /// Where the secrets are, in order, with those that overlap joined.
    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut found = shapes::find(bytes);
        for secret in self.secrets.iter().map(ExposeSecret::expose_secret) {
            found.extend(memmem::find_iter(bytes, secret).map(|start| start..start + secret.len()));
        }
        found.sort_unstable_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }
}

/// What is written in a secret's place.
#[derive(Clone, Copy, PartialEq)]
enum Replacement {
    /// [`REDACTED`], for text.
    Word,
    /// An asterisk for each byte, for binary data, in which the offsets must still hold.
    Asterisks,
}

impl Replacement {
    /// Takes data for binary if it has a zero byte.
    fn suited_to(data: &[u8]) -> Self {
        if data.contains(&0) { Self::Asterisks } else { Self::Word }
    }

    fn bytes(self, secret_length: usize) -> Cow<'static, [u8]> {
        match self {
            Self::Word => REDACTED.as_bytes().into(),
            Self::Asterisks => b"*".repeat(secret_length).into(),
        }
    }
}

/// How a value is written: as it is, inside a JSON string, and inside a URL.
fn spellings(value: &str) -> [String; 3] {
    let json = serde_json::Value::from(value).to_string();
    let in_url = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    [value.to_owned(), json[1..json.len() - 1].to_owned(), in_url]
}

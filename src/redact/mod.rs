//! Keeps secrets out of whatever leaves the bot.

mod shapes;
mod stream;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use secrecy::{ExposeSecret, SecretString};
use tracing_subscriber::fmt::MakeWriter;

pub use self::stream::Stream;

/// What stands in a secret's place.
pub const MARK: &str = "[redacted]";

/// A shorter value would be found all over ordinary text.
pub const SHORTEST_SECRET: usize = 4;

/// Removes the configured secrets, and anything shaped like a well-known credential. Cheap to clone.
///
/// Redact a text before cutting it short: half a secret is not recognised.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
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

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.replace(text.as_bytes(), false) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    /// Redacts a file that is in memory, and says how many secrets it had. For a large one, see [`Stream`].
    pub fn file(&self, bytes: &[u8]) -> (Vec<u8>, usize) {
        let mut clean = Vec::with_capacity(bytes.len());
        let mut stream = Stream::new(self.clone());
        let redactions = stream.push(bytes, &mut clean).and_then(|()| stream.finish(&mut clean));
        (clean, redactions.expect("writing to memory does not fail"))
    }

    /// Redacts bytes. Binary ones keep their length, so that the offsets in them still hold.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(bytes, bytes.contains(&0))
    }

    /// Wraps a log's destination: `fmt().with_writer(redactor.writer(std::io::stderr))`.
    pub fn writer<M>(&self, destination: M) -> RedactedLog<M> {
        RedactedLog { redactor: self.clone(), destination }
    }

    fn replace<'a>(&self, bytes: &'a [u8], keep_length: bool) -> Cow<'a, [u8]> {
        let found = self.find(bytes);
        if found.is_empty() {
            return Cow::Borrowed(bytes);
        }
        let mut clean = Vec::with_capacity(bytes.len());
        let mut done = 0;
        for secret in found {
            clean.extend_from_slice(&bytes[done..secret.start]);
            if keep_length {
                clean.resize(secret.end, b'*');
            } else {
                clean.extend_from_slice(MARK.as_bytes());
            }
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

/// A value as it is, inside a JSON string, and inside a URL.
fn spellings(value: &str) -> [String; 3] {
    let json = serde_json::Value::from(value).to_string();
    let in_url = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    [value.to_owned(), json[1..json.len() - 1].to_owned(), in_url]
}

/// A destination for `tracing` that redacts each record.
#[derive(Clone, Debug)]
pub struct RedactedLog<M> {
    redactor: Redactor,
    destination: M,
}

impl<'a, M: MakeWriter<'a>> MakeWriter<'a> for RedactedLog<M> {
    type Writer = Record<'a, M::Writer>;

    fn make_writer(&'a self) -> Self::Writer {
        Record { redactor: &self.redactor, destination: self.destination.make_writer(), held: Vec::new() }
    }
}

/// One log record, held until it is whole so that a secret can't slip out between two writes.
pub struct Record<'a, W: Write> {
    redactor: &'a Redactor,
    destination: W,
    held: Vec<u8>,
}

impl<W: Write> Write for Record<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.held.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        let record = std::mem::take(&mut self.held);
        self.destination.write_all(&self.redactor.bytes(&record))?;
        self.destination.flush()
    }
}

impl<W: Write> Drop for Record<'_, W> {
    fn drop(&mut self) {
        // A log that can't be written has nowhere to say so.
        let _ = self.flush();
    }
}

//! Cuts a stream of bytes into lines, and reads each as JSON.

use std::borrow::Cow;
use std::io;
use std::sync::LazyLock;

use bytes::{Bytes, BytesMut};
use regex::{Captures, Regex};
use serde_json::Value;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

/// How many characters are kept of a line that is not JSON.
const EXCERPT_CHARS: usize = 300;
/// The size of the read buffer, to which it returns after a longer line.
pub const BUFFER_BYTES: usize = 8 << 10;

/// One line of an agent's output. Blank lines are skipped.
#[derive(Debug, PartialEq)]
pub enum DecodedLine {
    Object(Value),
    /// The start of a line that is not a JSON object.
    Text(String),
    /// A line was over the limit. Nothing follows this.
    TooLarge,
}

/// Decodes JSON objects, one to a line.
pub struct JsonLinesCodec {
    /// Splits at line breaks. Unlike `LinesCodec`, it accepts bytes that are not UTF-8.
    splitter: AnyDelimiterCodec,
    has_overflowed: bool,
}

/// [`Decoder::decode`] or [`Decoder::decode_eof`] of the splitter.
type SplitLine = fn(&mut AnyDelimiterCodec, &mut BytesMut) -> Result<Option<Bytes>, AnyDelimiterCodecError>;

impl JsonLinesCodec {
    /// Makes a codec. `limit` is the most bytes in a line, with its line break.
    pub fn new(limit: usize) -> Self {
        let splitter = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), limit - 1);
        Self { splitter, has_overflowed: false }
    }

    /// Decodes a whole output that arrives in pieces of `piece_size` bytes. The tests and the fuzz target use this.
    pub fn decode_in_pieces(mut self, output: &[u8], piece_size: usize) -> io::Result<Vec<DecodedLine>> {
        let mut lines = Vec::new();
        let mut buffer = BytesMut::new();
        for piece in output.chunks(piece_size) {
            buffer.extend_from_slice(piece);
            while let Some(line) = self.decode(&mut buffer)? {
                lines.push(line);
            }
        }
        lines.extend(self.decode_eof(&mut buffer)?);
        Ok(lines)
    }

    fn next_line(&mut self, buffer: &mut BytesMut, split: SplitLine) -> io::Result<Option<DecodedLine>> {
        if self.has_overflowed {
            buffer.clear();
            return Ok(None);
        }
        loop {
            let line = match split(&mut self.splitter, buffer) {
                Ok(Some(line)) => line,
                Ok(None) => return Ok(None),
                Err(AnyDelimiterCodecError::Io(error)) => return Err(error),
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    self.has_overflowed = true;
                    *buffer = BytesMut::new();
                    return Ok(Some(DecodedLine::TooLarge));
                }
            };
            if line.len() > BUFFER_BYTES {
                release_excess(buffer);
            }
            if let Some(decoded) = parse(&line) {
                return Ok(Some(decoded));
            }
        }
    }
}

impl Decoder for JsonLinesCodec {
    type Item = DecodedLine;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<DecodedLine>> {
        self.next_line(buffer, AnyDelimiterCodec::decode)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<DecodedLine>> {
        self.next_line(buffer, AnyDelimiterCodec::decode_eof)
    }
}

/// Moves the unread bytes to a new buffer, since the old one would keep the memory of its longest line for good.
fn release_excess(buffer: &mut BytesMut) {
    let mut small = BytesMut::with_capacity(BUFFER_BYTES);
    small.extend_from_slice(buffer);
    *buffer = small;
}

/// Reads one line. Returns `None` if it is blank.
fn parse(line: &[u8]) -> Option<DecodedLine> {
    let text = String::from_utf8_lossy(line);
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return None;
    }
    let mut object = serde_json::from_str(text);
    if object.is_err() && text.contains("\\u") {
        object = serde_json::from_str(&replace_lone_surrogates(text));
    }
    Some(match object {
        Ok(object) => DecodedLine::Object(Value::Object(object)),
        Err(_) => DecodedLine::Text(text.chars().filter(|c| !c.is_control()).take(EXCERPT_CHARS).collect()),
    })
}

/// Replaces each half of a surrogate pair that stands alone, which would otherwise cost the whole frame.
///
/// JavaScript writes one when it cuts a string inside an emoji.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]..)|\\)").expect("the pattern is valid")
    });
    ESCAPE.replace_all(json, |escape: &Captures<'_>| match escape.get(1) {
        Some(_) => char::REPLACEMENT_CHARACTER.to_string(),
        None => escape[0].to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::DecodedLine::{Object, Text, TooLarge};
    use super::*;

    fn read(limit: usize, bytes: &[u8], piece_size: usize) -> Vec<DecodedLine> {
        JsonLinesCodec::new(limit).decode_in_pieces(bytes, piece_size).unwrap()
    }

    #[test]
    fn other_lines_cost_no_frame() {
        let lines = read(99, b"Welcome\r\n\n42\n{\"a\":1}\r\n{\"b\":2}", 5);
        assert_eq!(
            lines,
            [Text("Welcome".into()), Text("42".into()), Object(json!({"a": 1})), Object(json!({"b": 2}))]
        );
    }

    #[test]
    fn half_an_emoji_costs_one_character() {
        let lines = read(99, br#"{"a":"\ud83d\ude00 \\ud83d \ud83d"}"#, 99);
        assert_eq!(lines, [Object(json!({"a": "😀 \\ud83d \u{fffd}"}))]);
    }

    #[test]
    fn an_endless_line_is_reported_once_after_the_frames_before_it() {
        let bytes = [b"{}\n".as_slice(), &[b'x'; 500], b"\n{}\n"].concat();
        assert_eq!(read(99, &bytes, 64), [Object(json!({})), TooLarge]);
    }

    #[test]
    fn an_endless_line_is_never_held_beyond_the_limit() {
        let mut codec = JsonLinesCodec::new(99);
        let mut buffer = BytesMut::new();
        for _ in 0..20 {
            buffer.extend_from_slice(&[b'x'; 33]);
            codec.decode(&mut buffer).unwrap();
            assert!(buffer.len() < 99);
        }
    }

    #[test]
    fn a_large_frame_leaves_no_large_buffer_behind() {
        let mut buffer = BytesMut::from(format!("{}\n{{", json!({"a": "x".repeat(100_000)})).as_bytes());
        assert!(matches!(JsonLinesCodec::new(1 << 20).decode(&mut buffer), Ok(Some(Object(_)))));
        assert_eq!(buffer, "{");
        assert!(!buffer.try_reclaim(BUFFER_BYTES));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn frames_come_through_however_they_are_cut(texts in vec(any::<String>(), 0..8), chunk in 1..40usize) {
            let sent: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
            let bytes: String = sent.iter().map(|frame| format!("{frame}\n")).collect();
            let expected: Vec<_> = sent.into_iter().map(Object).collect();
            prop_assert_eq!(read(4096, bytes.as_bytes(), chunk), expected);
        }

        #[test]
        fn any_bytes_read_the_same_in_any_pieces_within_the_limit(
            bytes in vec(prop_oneof![any::<u8>(), prop::sample::select(b"{}[]\":\\ud8\n".to_vec())], 0..400),
            limit in 1..200usize,
            chunk in 1..40usize,
        ) {
            prop_assert_eq!(read(limit, &bytes, chunk), read(limit, &bytes, 400));
        }
    }
}

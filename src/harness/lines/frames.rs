//! Cuts a stream of bytes into lines, and reads each as JSON.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// How many characters are kept of a line that is not JSON.
const EXCERPT: usize = 300;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Object(Value),
    /// The start of a line that is neither blank nor a JSON object.
    Text(String),
    /// Nothing follows this.
    TooLarge,
}

pub struct Frames {
    limit: usize,
    /// The line so far, or `None` after one that was too large.
    partial: Option<Vec<u8>>,
    ready: VecDeque<Frame>,
}

impl Frames {
    /// `limit` is the most bytes in a line, with its line break.
    pub fn new(limit: usize) -> Self {
        Self { limit, partial: Some(Vec::new()), ready: VecDeque::new() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let Some(partial) = &mut self.partial else { return };
            if partial.len() + piece.len() > self.limit {
                self.partial = None;
                self.ready.push_back(Frame::TooLarge);
                return;
            }
            partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.finish();
            }
        }
    }

    /// Ends the line so far, and frees its buffer.
    pub fn finish(&mut self) {
        let line = self.partial.as_mut().map(std::mem::take);
        self.ready.extend(line.as_deref().and_then(parse));
    }

    pub fn pop(&mut self) -> Option<Frame> {
        let frame = self.ready.pop_front();
        if frame.is_none() {
            self.ready.shrink_to(4);
        }
        frame
    }
}

fn parse(line: &[u8]) -> Option<Frame> {
    let text = String::from_utf8_lossy(line);
    let text = text.trim_start_matches('\u{feff}').trim();
    let object = |text: &str| serde_json::from_str(text).ok().map(|object| Frame::Object(Value::Object(object)));
    let mended = || text.contains("\\u").then(|| object(&mend_surrogates(text))).flatten();
    let excerpt = || Frame::Text(text.chars().filter(|c| !c.is_control()).take(EXCERPT).collect());
    (!text.is_empty()).then(|| object(text).or_else(mended).unwrap_or_else(excerpt))
}

/// JavaScript writes half a surrogate pair when it cuts a string inside an emoji. That must not cost the whole frame.
fn mend_surrogates(json: &str) -> std::borrow::Cow<'_, str> {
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

    use super::*;

    fn read(limit: usize, bytes: &[u8], chunk: usize) -> Vec<Frame> {
        let mut frames = Frames::new(limit);
        for chunk in bytes.chunks(chunk) {
            frames.feed(chunk);
            assert!(frames.partial.as_ref().map_or(0, Vec::len) <= limit);
        }
        frames.finish();
        std::iter::from_fn(|| frames.pop()).collect()
    }

    #[test]
    fn other_lines_cost_no_frame() {
        let frames = read(99, b"Welcome\r\n\n42\n{\"a\":1}\r\n{\"b\":2}", 5);
        let text = |text: &str| Frame::Text(text.into());
        assert_eq!(
            frames,
            [text("Welcome"), text("42"), Frame::Object(json!({"a": 1})), Frame::Object(json!({"b": 2}))]
        );
    }

    #[test]
    fn half_an_emoji_costs_one_character() {
        let frames = read(99, br#"{"a":"\ud83d\ude00 \\ud83d \ud83d"}"#, 99);
        assert_eq!(frames, [Frame::Object(json!({"a": "😀 \\ud83d \u{fffd}"}))]);
    }

    #[test]
    fn an_endless_line_is_reported_once_after_the_frames_before_it() {
        let bytes = [b"{}\n".as_slice(), &[b'x'; 500], b"\n{}\n"].concat();
        assert_eq!(read(99, &bytes, 64), [Frame::Object(json!({})), Frame::TooLarge]);
    }

    #[test]
    fn a_large_frame_leaves_no_buffer_behind() {
        let mut frames = Frames::new(1 << 20);
        frames.feed(format!("{}\n", json!({"a": "x".repeat(100_000)})).as_bytes());
        assert!(matches!(frames.pop(), Some(Frame::Object(_))));
        assert_eq!(frames.partial.unwrap().capacity(), 0);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn frames_come_through_however_they_are_cut(texts in vec(any::<String>(), 0..8), chunk in 1..40usize) {
            let sent: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
            let bytes: String = sent.iter().map(|frame| format!("{frame}\n")).collect();
            let expected: Vec<_> = sent.into_iter().map(Frame::Object).collect();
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

//! Redaction removes a secret whatever is around it, and changes nothing but what it marks.

#![no_main]

use libfuzzer_sys::fuzz_target;
use secrecy::SecretString;
use turnwatch::fuzzing::{REDACTED, Redactor};

const CONFIGURED: &str = "hunter2-Correct-Horse";
/// The end of a made-up token, which only its prefix marks as one.
const TOKEN_BODY: &str = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7";

fuzz_target!(|bytes: &[u8]| {
    let redactor = Redactor::new([&SecretString::from(CONFIGURED)]);

    let file = redactor.bytes(bytes);
    if bytes.contains(&0) {
        assert_eq!(file.len(), bytes.len(), "a binary file keeps its length");
        assert!(file.iter().zip(bytes).all(|(new, old)| new == old || *new == b'*'));
    }

    let text = String::from_utf8_lossy(bytes);
    let mut rest: &str = &text;
    for kept in redactor.text(&text).split(REDACTED) {
        (_, rest) = rest.split_once(kept).expect("what is not marked is from the text, in order");
    }

    let (before, after) = text.split_at(text.floor_char_boundary(text.len() / 2));
    assert!(!redactor.text(&format!("{before}{CONFIGURED}{after}")).contains(CONFIGURED));
    if !text.contains(TOKEN_BODY) {
        assert!(!redactor.text(&format!("{before} ghp_{TOKEN_BODY} {after}")).contains(TOKEN_BODY));
    }
});

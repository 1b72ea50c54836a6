//! A program's output draws the same screen however it is cut, and what is read from it is plain and bounded.

#![no_main]

use libfuzzer_sys::fuzz_target;
use turnwatch::fuzzing::Screen;

/// So few that a short input scrolls.
const ROWS: u16 = 4;
const MOST_TEXT: usize = 300 << 10;
const MOST_REPLIES: usize = 300;

fuzz_target!(|bytes: &[u8]| {
    let mut whole = Screen::new(ROWS);
    assert!(whole.feed(bytes).len() <= MOST_REPLIES);
    let text = whole.text();
    assert!(text.len() <= MOST_TEXT);
    assert!(whole.visible_text().lines().count() <= ROWS.into());
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?} has a control character");

    let mut in_pieces = Screen::new(ROWS);
    for piece in bytes.chunks(1 + bytes.len() % 13) {
        in_pieces.feed(piece);
    }
    assert_eq!(in_pieces.text(), text);
    assert_eq!(in_pieces.title(), whole.title());
    assert_eq!(in_pieces.status().state, whole.status().state);
});

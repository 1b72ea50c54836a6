//! An agent's output gives the same frames however it is cut, and no line costs the frame after it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use turnwatch::fuzzing::{DecodedLine, JsonLinesCodec};

const LINE_LIMIT: usize = 512;

fuzz_target!(|bytes: &[u8]| {
    let output = [bytes, b"\n{\"last\":true}\n"].concat();
    let frames = read(&output, output.len());
    assert_eq!(read(&output, 1 + bytes.len() % 13), frames);

    let has_long_line = bytes.split(|byte| *byte == b'\n').any(|line| line.len() >= LINE_LIMIT);
    let last = if has_long_line { DecodedLine::TooLarge } else { DecodedLine::Object(json!({"last": true})) };
    assert_eq!(frames.last(), Some(&last));
    for frame in &frames {
        if let DecodedLine::Text(excerpt) = frame {
            assert!(!excerpt.contains(char::is_control), "{excerpt:?} could drive a terminal");
        }
    }
});

fn read(output: &[u8], piece_size: usize) -> Vec<DecodedLine> {
    JsonLinesCodec::new(LINE_LIMIT).decode_in_pieces(output, piece_size).expect("there is no I/O")
}

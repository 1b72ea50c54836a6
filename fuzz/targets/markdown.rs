//! Splitting an answer ends, loses no text, keeps every part within its limits, and notifies nobody.

#![no_main]

use libfuzzer_sys::fuzz_target;
use turnwatch::fuzzing::decode;
use turnwatch::fuzzing::markdown::{PLAIN_BYTES, PartLimits, notification, plain, safe, split};

/// So small that a short input makes many parts and several windows.
const LIMITS: PartLimits = PartLimits { bytes: 256, blocks: Some(4), size: char::len_utf8 };

fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);

    let parts: Vec<_> = split(&text, LIMITS).collect();
    assert_holds_all(&parts.concat(), &text);
    for part in &parts {
        assert!(part.len() <= LIMITS.bytes && !part.trim().is_empty(), "{part:?} is too long or blank");
        assert_eq!(safe(part), *part, "a mention is live");
        assert!(!part.contains("<!here") && !part.contains("<@U0"), "{part:?} has a mention");
        let notification = notification(part);
        assert!(!notification.is_empty() && !notification.contains('<'), "{notification:?} is empty or not escaped");
    }

    let messages = plain(&text);
    assert!(messages.iter().all(|message| (1..=PLAIN_BYTES).contains(&message.len()) && !message.contains('<')));
    assert_holds_all(&decode(&messages.concat(), |_| None), &text);
});

/// Parts may add to the text and drop white space. Everything else is there, in order.
fn assert_holds_all(parts: &str, text: &str) {
    let mut kept = parts.chars();
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        assert!(kept.any(|other| other == c), "{c:?} at {at} is lost");
    }
}

//! Any envelope is parsed or called malformed, and no shape of blocks costs a message or makes it grow without bound.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};
use turnwatch::fuzzing::{Inbound, decode, parse_permalink};

fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    assert!(decode(&text, |_| None).len() <= 2 * text.len() + 32);
    parse_permalink(&text);

    let Ok(value) = serde_json::from_str::<Value>(&text) else { return };
    if let Err(malformed) = Inbound::parse(&value) {
        assert!(malformed.to_string().len() < 1000, "an error names only the payload's kind");
    }
    for field in ["blocks", "attachments", "files"] {
        let mut event = json!({"type": "message", "channel": "C1", "user": "U1", "ts": "1.000001"});
        event[field] = value.clone();
        let envelope = json!({"type": "events_api", "payload": {"event": event}});
        let Ok(Inbound::Message(message)) = Inbound::parse(&envelope) else {
            panic!("a message was lost to its {field}");
        };
        let size = format!("{message:?}").len();
        assert!(size <= 2000 + 200 * text.len(), "{field} of {} bytes became {size}", text.len());
    }
});

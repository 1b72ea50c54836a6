//! What Slack's composer makes of the keys that someone types.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{ChatContent, SlackWorkspace};

/// Finds code, channels, names and links in typed text.
static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<code>(?s:```.+?```)|`[^`\n]+`)|\B#(?<channel>C[A-Z0-9]+)|\B@(?<name>[A-Za-z]+)|(?<link>https?://[!-;=?-{}~]*[A-Za-z0-9/])")
        .expect("the pattern is valid")
});

/// Turns `@name` or `#` and a channel's id into a mention, and an address into a link, except in code.
pub(super) fn compose(typed: &str, workspace: &SlackWorkspace) -> ChatContent {
    let mut pieces: Vec<(String, Value)> = Vec::new();
    let plain =
        |text: &str| if text.is_empty() { None } else { Some((escape(text), json!({"type": "text", "text": text}))) };
    let mut done = 0;
    for found in SPECIAL.captures_iter(typed) {
        let whole = found.get_match();
        let piece = if let Some(name) = found.name("name") {
            let named = workspace.users.iter().find(|(_, user)| user.name.eq_ignore_ascii_case(name.as_str()));
            let Some((id, _)) = named else { continue };
            (format!("<@{id}>"), json!({"type": "user", "user_id": id}))
        } else if let Some(channel) = found.name("channel") {
            (format!("<#{}>", channel.as_str()), json!({"type": "channel", "channel_id": channel.as_str()}))
        } else if found.name("link").is_some() {
            (format!("<{}>", escape(whole.as_str())), json!({"type": "link", "url": whole.as_str()}))
        } else {
            let code = whole.as_str().trim_matches('`');
            (escape(whole.as_str()), json!({"type": "text", "text": code, "style": {"code": true}}))
        };
        pieces.extend(plain(&typed[done..whole.start()]));
        pieces.push(piece);
        done = whole.end();
    }
    pieces.extend(plain(&typed[done..]));

    let (text, elements): (String, Vec<Value>) = pieces.into_iter().unzip();
    let block = json!({"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": elements}]});
    ChatContent { blocks: if text.is_empty() { Vec::new() } else { vec![block] }, text, ..ChatContent::default() }
}

/// Writes the three characters that Slack escapes as entities.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Undoes [`escape`].
pub(in crate::demo) fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

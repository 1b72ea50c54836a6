//! An agent's errors, as sentences.

use serde_json::Value;

use crate::harness::machine::words;
use crate::harness::rpc::Refusal;

pub const SIGN_IN_NEEDED: i64 = -32000;
const INTERNAL: &str = "Internal error";

/// The agent's own words, without the wrapping that JSON-RPC and the model's API put around them.
pub fn quote(refusal: &Refusal) -> String {
    let message = refusal.message.strip_prefix("Internal error: ").unwrap_or(&refusal.message);
    let message = unwrap_body(message.trim());
    let data = &refusal.data;
    match words(data).or(words(&data["details"])).or(words(&data["message"])).map(unwrap_body) {
        Some(details) if is_vague(&message) => details,
        Some(details) if !message.contains(&details) => format!("{message}: {details}"),
        _ if message.is_empty() => format!("{INTERNAL} ({})", refusal.code),
        _ => message,
    }
}

/// Whether an error names no cause, so that stderr may say more.
pub fn is_vague(error: &str) -> bool {
    error.is_empty() || error.starts_with(INTERNAL)
}

pub fn signed_out(title: &str, refusal: &Refusal) -> String {
    format!("{title} is not signed in: {}\n{}", quote(refusal), how_to_sign_in(title))
}

pub fn how_to_sign_in(title: &str) -> String {
    format!("Sign in to {title} in a terminal, as the user that it runs as, or give it a key with `env` or `pass_env`.")
}

/// Puts the message of an API's JSON error body in the place of that body.
pub fn unwrap_body(text: &str) -> String {
    let unwrapped = || {
        let (start, end) = (text.find('{')?, text.rfind('}')?);
        let body: Value = serde_json::from_str(text.get(start..=end)?).ok()?;
        Some(format!("{}{}{}", &text[..start], words(&body["error"]["message"])?, &text[end + 1..]))
    };
    unwrapped().unwrap_or_else(|| text.to_owned())
}

//! Finds credentials by what they look like.
//!
//! One regular expression finds each place where a credential may start. The module for that kind then decides whether
//! it is a real one, and where it ends. No stretch of text is read more than a few times.

mod private_key;
mod token;
mod url_password;

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use self::token::TokenSearch;

/// Matches wherever a credential may start.
static START: LazyLock<Regex> = LazyLock::new(|| {
    let starts: Vec<_> = [private_key::START, url_password::START].into_iter().chain(token::prefixes()).collect();
    compile(&format!("(?:{})", starts.join(")|(?:")))
});

/// Where the credentials are, in order.
pub fn find(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut tokens = TokenSearch::new(bytes);
    let mut from = 0;
    while let Some(start) = START.find_at(bytes, from) {
        let at = start.start();
        let secret = if start.as_bytes() == private_key::START.as_bytes() {
            private_key::length(&bytes[at..]).map(|length| at..at + length)
        } else if start.as_bytes() == url_password::START.as_bytes() {
            url_password::find(&bytes[at..]).map(|password| at + password.start..at + password.end)
        } else {
            tokens.secret_at(at)
        };
        from = secret.as_ref().map_or(at + 1, |secret| secret.end);
        found.extend(secret);
    }
    found
}

/// Compiles a pattern over bytes, whose classes and cases are ASCII's.
fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid")
}

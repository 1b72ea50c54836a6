//! The password in `scheme://user:password@host`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;

pub const START: &str = "://";

/// Captures what lies between the first colon and the last `@` of a URL's authority.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    let in_authority = r#"[[:graph:]--[/?#"'`<>\\|]]"#;
    compile(&format!("^{START}[{in_authority}--:]*:({in_authority}*)@"))
});

/// Matches what stands in for a password in a template or an example, such as `${PASSWORD}`, `%s` or `pass`.
static NOT_A_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?i)^(?:[$\{\[*(].*|%\(.*|%.|password|pass|token|\.\.\.)?$"));

/// Where the password is in `text`, which begins with [`START`].
pub fn find(text: &[u8]) -> Option<Range<usize>> {
    let password = LOGIN.captures(text)?.get(1)?;
    if NOT_A_PASSWORD.is_match(password.as_bytes()) { None } else { Some(password.range()) }
}

//! Tokens that are known by their prefix, and secrets that are known by a label before them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;

/// The most bytes in the body of a token. This bounds the work at each place where one might start.
const LONGEST_BODY: usize = 8192;
/// No shape that limits the length of its body, as that of an AWS key does, allows one as long as this.
const LONGEST_LIMITED_BODY: usize = 64;

const ALPHANUMERIC: &str = "[[:alnum:]]";
const BASE64: &str = "[[:alnum:]+/=]";
const BASE64_URL: &str = "[[:alnum:]_-]";
const DOTTED: &str = "[[:alnum:]_.-]";
/// What HTTP allows in a bearer token.
const TOKEN68: &str = "[[:alnum:]+/=_.~-]";
/// What may come between a label and its secret.
const AFTER_LABEL: &str = r#"[ =:"'\\]*"#;

/// One kind of token: a prefix, and then a body.
struct Shape {
    prefix: Prefix,
    /// The class of the body's bytes.
    alphabet: &'static str,
    shortest_body: usize,
    /// Tells a token's body from what stands in for one in documentation, or from a long name.
    is_plausible: fn(&[u8]) -> bool,
}

/// The pattern for what comes before a body.
enum Prefix {
    /// The start of the token, which is redacted with it.
    Token(&'static str),
    /// A label, which stays.
    Label(&'static str),
}

const fn shape(prefix: Prefix, alphabet: &'static str, shortest_body: usize, is_plausible: fn(&[u8]) -> bool) -> Shape {
    Shape { prefix, alphabet, shortest_body, is_plausible }
}

const SHAPES: &[Shape] = {
    use Prefix::{Label, Token};
    &[
        shape(Token("xox[bparsce]-|xapp-|xwfp-"), BASE64_URL, 10, is_not_words),
        shape(Token("gh[pousr]_|sk-|sk_live_|sk_test_|rk_live_|whsec_"), ALPHANUMERIC, 20, |_| true),
        shape(Token("npm_|hf_|xai-|gsk_|dop_v1_|shpat_"), ALPHANUMERIC, 32, |_| true),
        shape(Token("sk-(?:ant|proj|svcacct|admin|or)-|github_pat_|glpat-|GOCSPX-"), BASE64_URL, 20, is_not_words),
        shape(Token("sk-|pypi-AgE"), BASE64_URL, 32, has_both_cases_and_a_digit),
        shape(Token(r"ya29\."), DOTTED, 20, |_| true),
        shape(Token(r"SG\."), DOTTED, 66, has_both_cases_and_a_digit),
        shape(Token("AIza"), BASE64_URL, 30, |body| body.len() <= 40),
        shape(Token("AKIA|ASIA"), ALPHANUMERIC, 16, is_aws_key_id),
        shape(Token("eyJ"), DOTTED, 30, is_json_web_token),
        shape(Label("(?i)bearer "), TOKEN68, 16, looks_random),
        shape(Label("(?i)authorization: basic "), BASE64, 12, has_both_cases),
        shape(
            Label("(?i)aws_secret_access_key|aws_session_token|secretaccesskey|sessiontoken"),
            BASE64,
            40,
            has_both_cases,
        ),
        shape(Label(r"(?i)hooks\.slack\.com/(?:services|workflows|triggers)/"), BASE64, 24, |_| true),
    ]
};

/// The pattern of each shape's prefix.
pub fn prefixes() -> impl Iterator<Item = &'static str> {
    SHAPES.iter().map(|shape| match shape.prefix {
        Prefix::Token(pattern) | Prefix::Label(pattern) => pattern,
    })
}

/// A shape with its patterns compiled. Each matches only at the start of a text.
struct CompiledShape {
    shape: &'static Shape,
    prefix: Regex,
    body: Regex,
}

static COMPILED_SHAPES: LazyLock<Vec<CompiledShape>> = LazyLock::new(|| {
    let compile_shape = |shape: &'static Shape| {
        let prefix = match shape.prefix {
            Prefix::Token(pattern) => compile(&format!("^(?:{pattern})")),
            Prefix::Label(pattern) => compile(&format!("^(?:{pattern}){AFTER_LABEL}")),
        };
        CompiledShape { shape, prefix, body: compile(&format!("^{}*", shape.alphabet)) }
    };
    SHAPES.iter().map(compile_shape).collect()
});

/// Looks for tokens at one place after another in the same bytes.
pub struct TokenSearch<'a> {
    bytes: &'a [u8],
    /// For each shape, the place before which no body can start.
    ///
    /// If a long run of an alphabet is not a shape's body, neither is a long end of that run. Remembering this keeps
    /// text such as `sk-sk-sk-…` from being read again for each prefix in it.
    no_body_before: [usize; SHAPES.len()],
}

impl<'a> TokenSearch<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, no_body_before: [0; SHAPES.len()] }
    }

    /// What to redact of the longest token whose prefix starts at `at`.
    pub fn secret_at(&mut self, at: usize) -> Option<Range<usize>> {
        if !word_can_start_after(&self.bytes[..at]) {
            return None;
        }
        let shapes = COMPILED_SHAPES.iter().zip(&mut self.no_body_before);
        let secrets = shapes.filter_map(|(shape, no_body_before)| shape.secret_at(self.bytes, at, no_body_before));
        secrets.max_by_key(|secret| secret.end)
    }
}

impl CompiledShape {
    fn secret_at(&self, bytes: &[u8], at: usize, no_body_before: &mut usize) -> Option<Range<usize>> {
        let body_start = at + self.prefix.find(&bytes[at..])?.len();
        if body_start < *no_body_before {
            return None;
        }
        let run = self.body.find(&bytes[body_start..bytes.len().min(body_start + LONGEST_BODY)])?.as_bytes();
        let body = without_final_dots(run);
        if body.len() < self.shape.shortest_body || !(self.shape.is_plausible)(body) {
            // In a run that goes on, a token may start in the second half of what was read.
            let undecided = if run.len() == LONGEST_BODY { LONGEST_BODY / 2 } else { LONGEST_LIMITED_BODY };
            *no_body_before = body_start + run.len().saturating_sub(undecided);
            return None;
        }
        let start = match self.shape.prefix {
            Prefix::Token(_) => at,
            Prefix::Label(_) => body_start,
        };
        Some(start..body_start + body.len())
    }
}

/// Whether a new word can start after these bytes, although some escapes end in a letter or a digit.
fn word_can_start_after(before: &[u8]) -> bool {
    match before {
        // `\n` in a string, or `%3D` in a URL.
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
        // A terminal's colour code.
        [.., b'[' | b';', b'0'..=b'9', b'm'] | [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Leaves out the full stop of a sentence that ends with a token.
fn without_final_dots(mut run: &[u8]) -> &[u8] {
    while let Some(shorter) = run.strip_suffix(b".") {
        run = shorter;
    }
    run
}

fn is_aws_key_id(body: &[u8]) -> bool {
    body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase)
}

fn is_json_web_token(body: &[u8]) -> bool {
    memchr::memchr_iter(b'.', body).count() >= 2
}

fn has_both_cases(body: &[u8]) -> bool {
    body.iter().any(u8::is_ascii_uppercase) && body.iter().any(u8::is_ascii_lowercase)
}

fn has_both_cases_and_a_digit(body: &[u8]) -> bool {
    has_both_cases(body) && body.iter().any(u8::is_ascii_digit)
}

/// Rules out the likes of `your-token-here`.
fn is_not_words(body: &[u8]) -> bool {
    body.iter().any(u8::is_ascii_digit) || has_long_word(body)
}

/// Rules out the likes of `YOUR_ACCESS_TOKEN` and `config.oauth2.token`.
fn looks_random(body: &[u8]) -> bool {
    body.iter().filter(|byte| byte.is_ascii_digit()).count() >= 2 || has_long_word(body)
}

fn has_long_word(body: &[u8]) -> bool {
    body.split(|byte| b"-_.".contains(byte)).any(|word| word.len() >= 20)
}

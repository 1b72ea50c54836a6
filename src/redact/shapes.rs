//! What well-known credentials look like.
//!
//! One pass over the bytes with a table of prefixes: unlike a set of regular expressions, it has nothing to compile
//! before the first answer and holds no memory.

use std::ops::Range;

use memchr::memmem;

/// No token is longer. It bounds the work at each place where one might start.
const LONGEST_TOKEN: usize = 8192;
/// No family turns down a body for being too long and takes one that is longer than this.
const LONGEST_FIXED_BODY: usize = 64;

type Alphabet = fn(&u8) -> bool;

/// A family of tokens: a prefix, then at least `shortest` bytes of an alphabet.
struct Family {
    prefixes: &'static [&'static str],
    alphabet: Alphabet,
    shortest: usize,
    /// Tells a token from what stands in for one in documentation, or from a long name.
    plausible: fn(&[u8]) -> bool,
}

const FAMILIES: &[Family] = &[
    Family {
        prefixes: &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxc-", "xoxe-", "xapp-", "xwfp-"],
        alphabet: base64url,
        shortest: 10,
        plausible: not_words,
    },
    Family {
        prefixes: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_"],
        alphabet: u8::is_ascii_alphanumeric,
        shortest: 20,
        plausible: |_| true,
    },
    Family {
        prefixes: &["npm_", "hf_", "xai-", "gsk_", "dop_v1_", "shpat_"],
        alphabet: u8::is_ascii_alphanumeric,
        shortest: 32,
        plausible: |_| true,
    },
    Family {
        prefixes: &["sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-", "github_pat_", "glpat-", "GOCSPX-"],
        alphabet: base64url,
        shortest: 20,
        plausible: not_words,
    },
    Family { prefixes: &["sk-", "pypi-AgE"], alphabet: base64url, shortest: 32, plausible: mixed },
    Family { prefixes: &["ya29."], alphabet: dotted, shortest: 20, plausible: |_| true },
    Family { prefixes: &["SG."], alphabet: dotted, shortest: 66, plausible: mixed },
    Family { prefixes: &["AIza"], alphabet: base64url, shortest: 30, plausible: |body| body.len() <= 40 },
    Family {
        prefixes: &["AKIA", "ASIA"],
        alphabet: u8::is_ascii_alphanumeric,
        shortest: 16,
        plausible: |body| body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase),
    },
    // A JSON Web Token.
    Family {
        prefixes: &["eyJ"],
        alphabet: dotted,
        shortest: 30,
        plausible: |body| memchr::memchr_iter(b'.', body).count() >= 2,
    },
];

/// Secrets that are known by the label before them. The label stays, and its case does not matter.
const LABELLED: &[Family] = &[
    Family { prefixes: &["bearer "], alphabet: token68, shortest: 16, plausible: random },
    Family { prefixes: &["authorization: basic "], alphabet: base64, shortest: 12, plausible: mixed_case },
    Family {
        prefixes: &["aws_secret_access_key", "aws_session_token", "secretaccesskey", "sessiontoken"],
        alphabet: base64,
        shortest: 40,
        plausible: mixed_case,
    },
    Family {
        prefixes: &["hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/"],
        alphabet: base64,
        shortest: 24,
        plausible: |_| true,
    },
];

/// Where the credentials are, in order.
pub fn find(bytes: &[u8]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut scanner = Scanner::default();
    let mut at = 0;
    while at < bytes.len() {
        let (before, rest) = bytes.split_at(at);
        let secret = match rest[0] {
            b'-' => private_key(rest),
            b':' => url_password(rest),
            _ if may_begin_prefix(rest) && ends_word(before) => scanner.token(rest).or_else(|| scanner.labelled(rest)),
            _ => None,
        };
        match secret {
            Some(secret) => {
                found.push(at + secret.start..at + secret.end);
                at += secret.end;
            }
            None => at += 1,
        }
    }
    found
}

/// For each first byte of a prefix, a bit for each second byte. Both are folded, so some other pairs match too.
const BEGINNINGS: [u32; 32] = with_beginnings(with_beginnings([0; 32], FAMILIES), LABELLED);

const fn with_beginnings(mut table: [u32; 32], families: &[Family]) -> [u32; 32] {
    let mut family = 0;
    while family < families.len() {
        let mut prefix = 0;
        while prefix < families[family].prefixes.len() {
            let bytes = families[family].prefixes[prefix].as_bytes();
            table[folded(bytes[0])] |= 1 << folded(bytes[1]);
            prefix += 1;
        }
        family += 1;
    }
    table
}

/// The same for both cases of a letter.
const fn folded(byte: u8) -> usize {
    byte as usize % 32
}

/// Rules out most words at once, which makes large files several times quicker.
fn may_begin_prefix(rest: &[u8]) -> bool {
    matches!(*rest, [first, second, ..] if BEGINNINGS[folded(first)] & 1 << folded(second) != 0)
}

/// Whether a new word can start after this. `\n`, `%3D` and a colour code all end in a letter or digit.
fn ends_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'[' | b';', b'0'..=b'9', b'm'] => true,
        [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Looks for tokens at one place after another in the same bytes.
///
/// If a long run is no token of a family, neither is a long end of that run. Remembering this keeps text such as
/// `sk-sk-sk-…` from being read again for each prefix in it.
#[derive(Default)]
struct Scanner {
    /// For each family, tokens first: no body starts where more than this many bytes are left.
    resume_at: [Option<usize>; FAMILIES.len() + LABELLED.len()],
}

impl Scanner {
    fn token(&mut self, rest: &[u8]) -> Option<Range<usize>> {
        let candidates = prefixes(FAMILIES).filter(|(prefix, _)| prefix[0] == rest[0]);
        let ends = candidates.filter_map(|(prefix, index)| {
            Some(prefix.len() + self.body(&FAMILIES[index], index, rest.strip_prefix(prefix)?)?)
        });
        ends.max().map(|end| 0..end)
    }

    fn labelled(&mut self, rest: &[u8]) -> Option<Range<usize>> {
        let (label, index) = prefixes(LABELLED)
            .find(|(label, _)| rest.get(..label.len()).is_some_and(|s| s.eq_ignore_ascii_case(label)))?;
        let start = label.len() + run(&rest[label.len()..], |byte| b" =:\"'\\".contains(byte)).len();
        Some(start..start + self.body(&LABELLED[index], FAMILIES.len() + index, &rest[start..])?)
    }

    /// The length of the token's body, if `rest` starts with one. `slot` is the family's place in `resume_at`.
    fn body(&mut self, family: &Family, slot: usize, rest: &[u8]) -> Option<usize> {
        if self.resume_at[slot].is_some_and(|left| rest.len() > left) {
            return None;
        }
        let whole = run(&rest[..rest.len().min(LONGEST_TOKEN)], family.alphabet);
        let mut body = whole;
        while let [start @ .., b'.'] = body {
            body = start;
        }
        if body.len() >= family.shortest && (family.plausible)(body) {
            return Some(body.len());
        }
        // In a run that goes on, a token may start in the second half of what was read.
        let undecided = if whole.len() == LONGEST_TOKEN { LONGEST_TOKEN / 2 } else { LONGEST_FIXED_BODY };
        self.resume_at[slot] = Some(rest.len() - whole.len().saturating_sub(undecided));
        None
    }
}

/// Each prefix, with the index of its family.
fn prefixes(families: &'static [Family]) -> impl Iterator<Item = (&'static [u8], usize)> {
    let numbered = families.iter().enumerate();
    numbered.flat_map(|(index, family)| family.prefixes.iter().map(move |prefix| (prefix.as_bytes(), index)))
}

/// The password in `scheme://user:password@host`, from the first colon on.
fn url_password(rest: &[u8]) -> Option<Range<usize>> {
    let after = rest.strip_prefix(b"://")?;
    let authority = run(after, |byte| byte.is_ascii_graphic() && !b"/?#\"'`<>\\|".contains(byte));
    let login = &authority[..memchr::memrchr(b'@', authority)?];
    let start = memchr::memchr(b':', login)? + 1;
    let password = &login[start..];
    let is_template = matches!(password, [] | [b'$' | b'{' | b'[' | b'*' | b'(', ..] | [b'%', b'(', ..] | [b'%', _]);
    let is_example = ["password", "pass", "token", "..."].iter().any(|w| password.eq_ignore_ascii_case(w.as_bytes()));
    (!is_template && !is_example).then_some("://".len() + start.."://".len() + login.len())
}

/// A PEM private key. Code that only names the markers is left alone.
fn private_key(rest: &[u8]) -> Option<Range<usize>> {
    const DASHES: &[u8] = b"-----";
    let marker = |text: &[u8], verb: &[u8]| {
        let after = text.strip_prefix(DASHES)?.strip_prefix(verb)?;
        let name = run(after, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b' ');
        let is_key = memmem::find(name, b"PRIVATE KEY").is_some() && after[name.len()..].starts_with(DASHES);
        is_key.then_some(2 * DASHES.len() + verb.len() + name.len())
    };
    let start = marker(rest, b"BEGIN ")?;
    let body = &rest[start..];
    let body = &body[..memmem::find(body, DASHES).unwrap_or(body.len())];
    let has_line = |text: &[u8], length| text.split(|byte| !base64(byte)).any(|line| line.len() >= length);
    let bare = run(body, |byte| base64(byte) || b" \t\r\n\\".contains(byte));

    if let Some(footer) = marker(&rest[start + body.len()..], b"END ") {
        // Lines may be quoted or numbered, and an encrypted key has headers.
        let is_key = has_line(body, 40) || bare.len() == body.len() && has_line(body, 4);
        return is_key.then_some(0..start + body.len() + footer);
    }
    // A key that was cut short ends with its last line that is no word.
    let lines = bare.split_inclusive(|byte| !base64(byte));
    let key = lines.take_while(|line| line.len() <= 2 || line.len() > 16).map(<[u8]>::len).sum();
    let key = bare[..key].trim_ascii_end();
    has_line(key, 16).then_some(0..start + key.len())
}

fn run(bytes: &[u8], alphabet: Alphabet) -> &[u8] {
    &bytes[..bytes.iter().take_while(|byte| alphabet(byte)).count()]
}

fn base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}

fn base64url(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
}

fn dotted(byte: &u8) -> bool {
    base64url(byte) || *byte == b'.'
}

fn token68(byte: &u8) -> bool {
    base64(byte) || dotted(byte) || *byte == b'~'
}

fn mixed_case(body: &[u8]) -> bool {
    body.iter().any(u8::is_ascii_uppercase) && body.iter().any(u8::is_ascii_lowercase)
}

fn mixed(body: &[u8]) -> bool {
    mixed_case(body) && body.iter().any(u8::is_ascii_digit)
}

/// Unlike `your-token-here`.
fn not_words(body: &[u8]) -> bool {
    body.iter().any(u8::is_ascii_digit) || has_long_word(body)
}

/// Unlike `YOUR_ACCESS_TOKEN` or `config.oauth2.token`.
fn random(body: &[u8]) -> bool {
    body.iter().filter(|byte| byte.is_ascii_digit()).count() >= 2 || has_long_word(body)
}

fn has_long_word(body: &[u8]) -> bool {
    body.split(|byte| b"-_.".contains(byte)).any(|word| word.len() >= 20)
}

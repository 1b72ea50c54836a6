//! Slack's spelling of text: `&amp;`, `<@U123>`, `<https://example.com|a link>`.

use std::collections::HashSet;
use std::hash::Hash;

use url::Url;

use crate::conversation::{ChannelId, ThreadId, Ts, UserId};

/// A stretch of Slack's text.
struct TextSpan<'a> {
    /// The text itself, with its angle brackets if it has them.
    raw: &'a str,
    in_code: bool,
}

impl<'a> TextSpan<'a> {
    /// What is between its angle brackets: a target, and perhaps a label.
    fn tag(&self) -> Option<(&'a str, Option<&'a str>)> {
        let inner = self.raw.strip_prefix('<')?.strip_suffix('>')?;
        let (target, label) = inner.split_once('|').unwrap_or((inner, ""));
        Some((target, if label.is_empty() { None } else { Some(label) }))
    }

    /// The user whom it names, in code or not.
    fn user(&self) -> Option<UserId> {
        self.tag()?.0.strip_prefix('@').map(UserId::from)
    }

    /// The user whom it mentions. A name inside code is no mention.
    fn mention(&self) -> Option<UserId> {
        if self.in_code { None } else { self.user() }
    }
}

/// Cuts text into tags, runs of backticks and the words between.
fn spans(text: &str) -> impl Iterator<Item = TextSpan<'_>> {
    let mut rest = text;
    let mut code_ends = 0;
    std::iter::from_fn(move || {
        let at = text.len() - rest.len();
        let length = match rest.bytes().next()? {
            b'<' => match rest[1..].find(['<', '>']) {
                Some(end) if rest[1 + end..].starts_with('>') => end + 2,
                _ => 1,
            },
            b'`' => {
                let fence = if rest.starts_with("```") { "```" } else { "`" };
                if at >= code_ends {
                    let code = rest[fence.len()..].find(fence).map(|end| &rest[..end + 2 * fence.len()]);
                    code_ends = at + code.filter(|code| fence == "```" || !code.contains('\n')).map_or(0, str::len);
                }
                fence.len()
            }
            _ => rest.find(['<', '`']).unwrap_or(rest.len()),
        };
        let raw = &rest[..length];
        rest = &rest[length..];
        Some(TextSpan { raw, in_code: at < code_ends })
    })
}

/// Text as a person would type it. `name` gives a user's name, where it is known.
pub fn decode(text: &str, name: impl Fn(&UserId) -> Option<String>) -> String {
    let decode_span = |span: TextSpan| {
        let Some((target, label)) = span.tag() else { return unescape(span.raw) };
        if let Some(name) = span.user().and_then(|user| name(&user)) {
            return format!("@{name}");
        }
        unescape(&match (target.split_at_checked(1), label) {
            (Some((sign @ ("@" | "#"), id)), _) => format!("{sign}{}", label.unwrap_or(id)),
            (Some(("!", everyone @ ("here" | "channel" | "everyone"))), _) => format!("@{everyone}"),
            (Some(("!", _)), Some(label)) => label.to_owned(),
            (Some(("!", group)), None) if group.starts_with("subteam^") => group.replacen("subteam^", "@", 1),
            _ if !target.contains(':') => span.raw.to_owned(),
            (_, None) => target.to_owned(),
            (_, Some(label)) if is_linked_by_slack(target, label) => label.to_owned(),
            (_, Some(label)) => format!("{label} ({target})"),
        })
    };
    spans(text).map(decode_span).collect()
}

/// Whether Slack made this link unasked, as it does of `main.rs` or `ana@example.com`.
fn is_linked_by_slack(target: &str, label: &str) -> bool {
    target.strip_suffix(label).is_some_and(|scheme| ["", "http://", "https://", "mailto:", "tel:"].contains(&scheme))
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// Removes each mention of `user` with the space after it, and the comma or colon after one that opens the text.
pub fn without_mention(text: &str, user: &UserId) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut after_mention = false;
    for span in spans(text) {
        let mut raw = span.raw;
        if after_mention && kept.trim_start().is_empty() {
            raw = raw.strip_prefix([',', ':']).filter(|rest| rest.starts_with(char::is_whitespace)).unwrap_or(raw);
        } else if after_mention && kept.ends_with(char::is_whitespace) {
            raw = raw.strip_prefix([' ', '\u{a0}']).unwrap_or(raw);
        }
        after_mention = span.mention().as_ref() == Some(user);
        if !after_mention {
            kept.push_str(raw);
        }
    }
    kept
}

/// Who a message mentions.
pub struct Mentions {
    /// The mentioned users, in order and once each.
    pub users: Vec<UserId>,
    /// Whose mention comes before any word.
    pub addressee: Option<UserId>,
}

/// The mentions of a message that has no rich text to list them.
pub fn mentions(text: &str) -> Mentions {
    let users = distinct(spans(text).filter_map(|span| span.mention()));
    let addressee = spans(text.trim_start()).next().and_then(|span| span.mention());
    Mentions { users, addressee }
}

/// Every user whom the text names, in code or not.
pub fn named_users(text: &str) -> impl Iterator<Item = UserId> {
    spans(text).filter_map(|span| span.user())
}

/// The channels that are mentioned by their ids alone.
pub fn unnamed_channels(text: &str) -> impl Iterator<Item = ChannelId> {
    spans(text).filter_map(|span| match span.tag()? {
        (target, None) => target.strip_prefix('#').map(ChannelId::from),
        (_, Some(_)) => None,
    })
}

/// The addresses that Slack has made links of, still escaped, or that stand bare. Slack previews none in code.
pub fn links(text: &str) -> impl Iterator<Item = &str> {
    let words = spans(text)
        .filter(|span| !span.in_code)
        .flat_map(|span| span.tag().map_or(span.raw, |(target, _)| target).split_whitespace());
    words.filter(|word| word.starts_with("https://"))
}

/// The ids in their order, once each.
pub fn distinct<T: Clone + Eq + Hash>(ids: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    ids.filter(|id| seen.insert(id.clone())).collect()
}

/// The address of a message in the workspace at `workspace`.
pub fn permalink(workspace: &Url, thread: &ThreadId, ts: Ts) -> String {
    let ThreadId { channel, root } = thread;
    let origin = workspace.origin().ascii_serialization();
    let message = ts.to_string().replace('.', "");
    format!("{origin}/archives/{channel}/p{message}?thread_ts={root}&cid={channel}")
}

/// The thread that a link to a message leads to, whether the link is bare or in Slack's brackets.
pub fn parse_permalink(link: &str) -> Option<ThreadId> {
    let link = link.trim();
    let link = TextSpan { raw: link, in_code: false }.tag().map_or(link, |(target, _)| target);
    let url = Url::parse(&unescape(link)).ok()?;
    let path: Vec<_> = url.path_segments()?.filter(|segment| !segment.is_empty()).collect();
    let (channel, ts): (_, Ts) = match path[..] {
        ["archives", channel, message] => {
            let digits = message.strip_prefix('p')?;
            let (seconds, micros) = digits.split_at_checked(digits.len().checked_sub(6)?)?;
            (channel, format!("{seconds}.{micros}").parse().ok()?)
        }
        // The address of an open thread in a browser.
        ["client", .., "thread", thread] => {
            let (channel, root) = thread.split_once('-')?;
            (channel, root.parse().ok()?)
        }
        _ => return None,
    };
    let root = match url.query_pairs().find(|(key, _)| key == "thread_ts") {
        Some((_, root)) => root.parse().ok()?,
        None => ts,
    };
    if is_id(channel) { Some(ThreadId { channel: channel.into(), root }) } else { None }
}

/// The threads that a decoded text links to, in order and once each.
pub fn linked_threads(text: &str) -> Vec<ThreadId> {
    let words = text.split(|c: char| c.is_whitespace() || "()<>[]|,;\"'`".contains(c));
    let links = words.filter_map(|word| Some(&word[word.find("https://")?..]));
    distinct(links.filter_map(|link| parse_permalink(link.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()))))
}

/// The channel that a text names by its id, by Slack's mention of it, or by a link into it.
pub fn parse_channel(text: &str) -> Option<ChannelId> {
    let text = text.trim();
    let text = TextSpan { raw: text, in_code: false }.tag().map_or(text, |(target, _)| target);
    let is_channel = |word: &&str| word.starts_with(['C', 'D', 'G']) && is_id(word) && word.contains(char::is_numeric);
    let path = Url::parse(text).map_or_else(|_| text.to_owned(), |url| url.path().to_owned());
    path.split(['/', '#']).find(is_channel).map(ChannelId::from)
}

fn is_id(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

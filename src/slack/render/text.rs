//! Measures text as Slack does, cuts it to size, and makes it harmless.

use super::SHOWN_BYTES;
use crate::redact::Redactor;
use crate::slack::markdown;

/// The most that Slack counts for an emoji. It stores one as its name, of which the longest is
/// `:black_right_pointing_double_triangle_with_vertical_bar:`.
const EMOJI_BYTES: usize = 56;

/// The most that Slack may count for a text, since it measures the text as it stores it.
pub fn stored_size(text: &str) -> usize {
    text.chars().map(stored_size_of).sum()
}

fn stored_size_of(character: char) -> usize {
    match character {
        // Every emoji has a character from one of these ranges.
        '©' | '®' | '‼' | '⁉' | '\u{20e3}' | '™' | 'ℹ' | '〰' | '〽' | '㊗' | '㊙' => EMOJI_BYTES,
        '\u{2194}'..='\u{21aa}' | '\u{231a}'..='\u{24c2}' | '\u{25aa}'..='\u{27bf}' => EMOJI_BYTES,
        '\u{2934}'..='\u{2b55}' | '\u{1f000}'..='\u{1faff}' => EMOJI_BYTES,
        _ => character.len_utf8(),
    }
}

/// Mrkdwn, cut to that [`stored_size`] if it is larger.
pub fn fit_to(mrkdwn: &str, size: usize) -> String {
    if stored_size(mrkdwn) <= size {
        return mrkdwn.to_owned();
    }
    let mut used = '…'.len_utf8();
    let over = mrkdwn.char_indices().find(|(_, character)| {
        used += stored_size_of(*character);
        used > size
    });
    let mut kept = &mrkdwn[..over.map_or(mrkdwn.len(), |(at, _)| at)];
    // Half of an entity or of a link would show as markup.
    for (opening, closing) in [('&', ';'), ('<', '>')] {
        if let Some(at) = kept.rfind(opening)
            && !kept[at..].contains(closing)
        {
            kept = &kept[..at];
        }
    }
    format!("{kept}…")
}

/// Anyone's text, fit to stand in a line of mrkdwn.
pub fn escaped(text: &str, redactor: &Redactor, bytes: usize) -> String {
    markdown::escape(&markdown::safe(&clipped(&redactor.text(text), bytes)))
}

/// Defuses the mentions in a text for a block that takes no markup, in case Slack ever reads it as if it did.
pub fn without_mentions(text: &str) -> String {
    if text.contains("<!") || text.contains("<@") { markdown::safe(text) } else { text.to_owned() }
}

/// The text, cut to this many bytes with an ellipsis if it is longer.
pub fn clipped(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes - '…'.len_utf8())])
}

/// The same for a text that has been escaped. The cut is never inside an entity such as `&amp;`.
pub fn clipped_mrkdwn(mrkdwn: &str, bytes: usize) -> String {
    let mut text = clipped(mrkdwn, bytes);
    if mrkdwn.len() > bytes
        && let Some(entity) = text.rfind('&')
        && !text[entity..].contains(';')
    {
        text.replace_range(entity.., "…");
    }
    text
}

/// The start of some code, with the characters spelt out that could make it look like other code. It is longer than
/// [`SHOWN_BYTES`] if the whole would be.
pub fn visible(code: &str) -> String {
    let mut shown = String::new();
    for character in code.chars().take(SHOWN_BYTES + 1) {
        if is_hidden(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The most bytes that a character of code takes in a message, once it is [`visible`] and escaped.
pub fn size_as_code(character: char) -> usize {
    match character {
        // A mention gains an invisible character.
        '<' => "&lt;\u{200b}".len(),
        '@' => "@\u{200b}".len(),
        '>' | '&' => "&amp;".len(),
        _ if is_hidden(character) => character.escape_default().len(),
        _ => character.len_utf8(),
    }
}

/// Whether a character shows nothing, or changes how others are shown.
fn is_hidden(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(character, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_leaves_no_half_entity() {
        let cuts = [9, 11, 12, 20].map(|bytes| clipped_mrkdwn("R&amp;D&amp;more", bytes));
        assert_eq!(cuts, ["R&amp;…", "R&amp;D…", "R&amp;D…", "R&amp;D&amp;more"]);
    }
}

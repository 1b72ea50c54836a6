//! What the bot adds to a pull request's description: who asked, and the link to the thread.

use crate::conversation::ThreadId;
use crate::conversation::repo::PullRequestText;
use crate::redact::Redactor;

/// The note for a pull request in whose commits the bot stands in as the author.
const STAND_IN: &str =
    "The bot is named as the author of commits here, since it knew no git identity for whoever asked.";

/// Who has asked for a pull request, and where.
pub struct Attribution {
    pub requester: String,
    pub thread: ThreadId,
    pub thread_link: Option<String>,
    /// Keeps secrets out of the agent's words.
    pub redactor: Redactor,
}

impl Attribution {
    /// The text of a new pull request.
    pub(super) fn first_text(&self, text: &PullRequestText, has_stand_in: bool) -> PullRequestText {
        let thread =
            self.thread_link.as_ref().map_or("Slack".to_owned(), |link| format!("[this Slack thread]({link})"));
        let footer = format!("{}\n\n---\n\nAsked for by {} in {thread}.", self.marker(), literal(&self.requester));
        self.with_footer(text, &with_stand_in(&footer, has_stand_in))
    }

    /// The text that a pull request should have instead of its present one, if any. Somebody else's stays as it is.
    pub(super) fn later_text(
        &self,
        present: &PullRequestText,
        new: Option<&PullRequestText>,
        has_stand_in: bool,
    ) -> Option<PullRequestText> {
        let footer = &present.body[present.body.rfind(&self.marker())?..];
        let text = match new {
            Some(new) => self.with_footer(new, &with_stand_in(footer, has_stand_in)),
            None => PullRequestText { title: present.title.clone(), body: with_stand_in(&present.body, has_stand_in) },
        };
        (text != *present).then_some(text)
    }

    /// The HTML comment that begins the footer, by which the thread knows its own pull request.
    fn marker(&self) -> String {
        format!("<!-- turnwatch {} -->", self.thread)
    }

    /// Redacts the text, and puts the footer after its body.
    fn with_footer(&self, PullRequestText { title, body }: &PullRequestText, footer: &str) -> PullRequestText {
        let body = self.redactor.text(body);
        PullRequestText {
            title: self.redactor.text(title).into_owned(),
            body: format!("{body}\n\n{footer}").trim().to_owned(),
        }
    }
}

/// Adds the note [`STAND_IN`] if it applies and the text lacks it.
fn with_stand_in(text: &str, has_stand_in: bool) -> String {
    if has_stand_in && !text.contains(STAND_IN) { format!("{text}\n\n{STAND_IN}") } else { text.to_owned() }
}

/// A name as Markdown that shows it as it is, and that notifies nobody.
fn literal(name: &str) -> String {
    let shown = |character: char| match character {
        '@' => "@\u{200b}".to_owned(),
        _ if character.is_ascii_punctuation() => format!("\\{character}"),
        _ if character.is_control() => " ".to_owned(),
        _ => character.to_string(),
    };
    name.chars().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::Ts;

    fn attribution(requester: &str) -> Attribution {
        Attribution {
            requester: requester.into(),
            thread: ThreadId { channel: "C1".into(), root: Ts(1) },
            thread_link: Some("https://a.example/p1".into()),
            redactor: Redactor::new(&["hunter2-secret".into()]),
        }
    }

    fn text(title: &str, body: &str) -> PullRequestText {
        PullRequestText { title: title.into(), body: body.into() }
    }

    #[test]
    fn a_name_stays_text_and_a_secret_stays_out() {
        let body = attribution("[Eve](x) @all").first_text(&text("Mend it", "Use hunter2-secret"), false).body;
        assert!(
            body.ends_with("by \\[Eve\\]\\(x\\) @\u{200b}all in [this Slack thread](https://a.example/p1)."),
            "{body}"
        );
        assert!(!body.contains("hunter2"));
    }

    #[test]
    fn a_later_text_keeps_who_asked_first_and_leaves_other_peoples_pull_requests_alone() {
        let first = attribution("Ana").first_text(&text("One", "Old"), false);
        let later = attribution("Ben").later_text(&first, Some(&text("Two", "New")), true).unwrap();
        assert!(later.body.starts_with("New\n") && later.body.contains("by Ana") && later.body.ends_with(STAND_IN));
        assert_eq!(attribution("Ben").later_text(&later, None, true), None);
        assert_eq!(attribution("Ben").later_text(&text("Mine", "By hand"), Some(&text("Two", "New")), true), None);
    }
}

//! Every word that the bot says in Slack.

pub mod causes;
mod config;
mod files;
mod omissions;
mod overflow;
mod private;
#[cfg(test)]
mod tests;
mod thread;

use std::time::Duration;

use slack_morphism::blocks::SlackBlockButtonStyle;
use url::Url;

pub use self::files::Undelivered;
pub use self::private::{PrivateNotice, work_state};
pub use self::thread::person_in;
use super::button::{Action, Button};
use super::inbound::permalink;
use super::markdown::escape;
use super::render::{self, LabelledButton};
use crate::conversation::{Choice, StatusReaction, ThreadId, Ts};
use crate::redact::Redactor;

/// The most of a name, a title or a reason that stands inside a sentence, in bytes.
const INLINE_BYTES: usize = 400;

pub struct Words {
    pub redactor: Redactor,
    pub workspace: Option<Url>,
}

impl Words {
    /// Someone else's text, inside a sentence of ours.
    fn inline(&self, text: &str) -> String {
        let escaped = render::escaped(text, &self.redactor, INLINE_BYTES);
        // Escaping can make it five times as long.
        render::clipped(&escaped.split_whitespace().collect::<Vec<_>>().join(" "), INLINE_BYTES)
    }

    fn code(&self, text: &str) -> String {
        format!("`{}`", self.inline(text).replace('`', "'"))
    }

    fn link(&self, thread: &ThreadId, ts: Ts, label: &str) -> String {
        let Some(workspace) = &self.workspace else { return label.to_owned() };
        format!("<{}|{label}>", escape(&permalink(workspace, thread, ts)))
    }
}

fn button(thread: &ThreadId, label: &str, action: Action) -> LabelledButton {
    let style = match action {
        Action::Choose(_, Choice::Allow) => Some(SlackBlockButtonStyle::Primary),
        Action::Choose(..) => None,
        Action::StopTurn(_) | Action::StopUpTo(_) | Action::StopTask(_) => Some(SlackBlockButtonStyle::Danger),
    };
    LabelledButton { label: label.to_owned(), button: Button { thread: thread.clone(), action }, style }
}

/// The name of the emoji that the bot reacts with.
pub fn emoji(reaction: StatusReaction) -> &'static str {
    match reaction {
        StatusReaction::Waiting => "eyes",
        StatusReaction::Withdrawn => "wastebasket",
    }
}

/// "12s", "4m", "1h 5m"
fn span(duration: Duration) -> String {
    let (seconds, minutes) = (duration.as_secs(), duration.as_secs() / 60);
    match (minutes / 60, minutes % 60) {
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h {minutes}m"),
    }
}

/// "1 helper", "2 helpers"
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

fn thousands(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}

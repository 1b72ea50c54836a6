//! Every sentence that the bot says in Slack in its own words.

mod advice;
mod cards;
pub mod causes;
mod config;
mod controls;
mod files;
mod help;
mod home;
mod offers;
mod omissions;
mod overflow;
mod private;
mod receipts;
mod repo;
mod rules;
mod spending;
mod status;
mod tasks;
#[cfg(test)]
mod tests;
mod thread;
mod work;

use std::time::Duration;

use slack_morphism::blocks::SlackBlockButtonStyle;
use url::Url;

pub use self::files::Undelivered;
pub use self::home::{AdminView, Home};
pub use self::private::PrivateNotice;
pub use self::rules::ScheduleReply;
pub use self::spending::dollars;
pub use self::status::work_state;
pub use self::thread::people_in;
pub use self::work::step_result;
use super::button::{Action, Button};
use super::inbound::permalink;
use super::markdown::{escape, single_spaced};
use super::render::{self, LabelledButton, Piece, clipped};
use crate::calendar::Zone;
use crate::conversation::{Choice, StatusReaction, ThreadId, Time, Ts};
use crate::redact::Redactor;

/// The most of a name, a title or a reason that stands inside a sentence, in bytes.
const INLINE_BYTES: usize = 400;
/// The most of one name in a list, in bytes.
const NAME_BYTES: usize = 80;

/// Puts notices into words, and redacts and escapes whatever they quote.
pub struct Wording {
    pub redactor: Redactor,
    /// The workspace's address, for links to its messages.
    pub workspace: Option<Url>,
}

impl Wording {
    /// Someone else's text, made fit to stand inside a sentence of the bot's.
    fn inline(&self, text: &str) -> String {
        let escaped = render::escaped(text, &self.redactor, INLINE_BYTES);
        // Escaping can make it five times as long.
        render::clipped_mrkdwn(&single_spaced(&escaped), INLINE_BYTES)
    }

    /// Someone else's text in code style, made fit to stand inside a sentence of the bot's.
    fn code(&self, text: &str) -> String {
        format!("`{}`", self.inline(text).replace('`', "'"))
    }

    /// Several names, short enough for all of them to fit in a line.
    fn listed(&self, names: &[String]) -> String {
        let short = |name: &String| self.code(&clipped(&self.redactor.text(name), NAME_BYTES));
        Vec::from_iter(names.iter().map(short)).join(", ")
    }

    /// A link to a message, or only its label if the workspace's address is unknown.
    fn link(&self, thread: &ThreadId, ts: Ts, label: &str) -> String {
        let Some(workspace) = &self.workspace else { return label.to_owned() };
        format!("<{}|{label}>", escape(&permalink(workspace, thread, ts)))
    }
}

/// A message of one line.
fn line(text: impl Into<String>) -> Vec<Piece> {
    vec![Piece::Line(text.into())]
}

/// A message of one line, with someone else's text quoted below it.
fn quoting(lead: &str, quote: &str) -> Vec<Piece> {
    vec![Piece::Line(lead.to_owned()), Piece::Quote(quote.to_owned())]
}

/// A button in the default style.
fn plain_button(label: &str, button: Button) -> LabelledButton {
    LabelledButton { label: label.to_owned(), button, style: None }
}

/// A button that acts on a thread, in the style of its action.
fn button(thread: &ThreadId, label: &str, action: Action) -> LabelledButton {
    let style = match action {
        Action::Choose(_, Choice::Allow | Choice::AllowInsteadOf(_) | Choice::Confirm) => {
            Some(SlackBlockButtonStyle::Primary)
        }
        Action::Choose(..) => None,
        Action::StopTurn(_) | Action::StopUpTo(_) | Action::StopTask(_) => Some(SlackBlockButtonStyle::Danger),
    };
    LabelledButton { label: label.to_owned(), button: Button::Thread(thread.clone(), action), style }
}

/// The name of the emoji that the bot reacts with.
pub fn emoji(reaction: StatusReaction) -> &'static str {
    match reaction {
        StatusReaction::Waiting => "eyes",
        StatusReaction::Withdrawn => "wastebasket",
        StatusReaction::StopTaken => "white_check_mark",
    }
}

/// A text of several lines as one, so that none of them can pass for an item or a step of its own.
fn one_line(text: &str) -> String {
    Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty())).join(" ↵ ")
}

/// A length of time, such as "12s", "4m" or "1h 5m".
fn short_duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let minutes = seconds / 60;
    match (minutes / 60, minutes % 60) {
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h {minutes}m"),
    }
}

/// A moment as each reader's own clock shows it.
fn local_time(time: Time) -> String {
    format!("<!date^{}^{{date_short}} at {{time}}|{} UTC>", time.0 / 1000, Zone::default().format(time.into()))
}

/// A number with its noun, such as "1 helper" or "2 helpers".
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

/// A number with commas, such as "12,345".
pub fn thousands(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}

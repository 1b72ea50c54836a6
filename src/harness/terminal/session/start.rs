//! From the program's start to its first prompt, or to the dialog that stands in the way.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Session;
use crate::conversation::Time;
use crate::conversation::agent::Event;
use crate::harness::terminal::patterns::{Look, gist};
use crate::harness::terminal::profile::pattern;

/// A program that does not signal may draw its composer a moment before a dialog, or before it reads keys.
const STEADY: Duration = Duration::from_millis(300);
/// How long something that reads like a dialog may stay.
const DIALOG: Duration = Duration::from_secs(2);
/// How long anything else may stay.
const STUCK: Duration = Duration::from_secs(25);

static DIALOG_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(enter|return)\b.{0,12}\b(confirm|continue|select)|press (enter|any key)|[›❯●>] 1\. |[\[(]y(es)?/no?[\])]|pass(word|phrase).*:$|unable to connect",
    )
});

#[derive(Default)]
pub struct Starting {
    /// The gist of the screen, and since when it has been that.
    shown: (String, Time),
}

impl Session {
    pub(super) fn watch_start(&mut self) {
        let (process, clock) = (&mut self.process, &mut self.clock);
        let Some(Starting { shown }) = &mut process.starting else { return };
        let (sight, patterns) = (&process.sight, self.profile.patterns());
        if sight.look == Look::Ready && sight.composer.is_some() {
            let signalled = patterns.signals && process.screen.status().state.is_some();
            // Codex draws its composer before it has a session, and signals only then.
            if signalled || clock.passed(if patterns.signals { DIALOG } else { STEADY }, sight.since) {
                process.starting = None;
                if !std::mem::replace(&mut self.announced, true) {
                    self.emit(Event::Ready { fates: Vec::new() });
                }
            }
            return;
        }
        let words = gist(&sight.text);
        if words != shown.0 {
            *shown = (words, clock.now);
        }
        if shown.0.is_empty() {
            return;
        }
        if sight.look == Look::Asking || DIALOG_WORDS.is_match(sight.status_lines()) {
            if clock.passed(DIALOG, shown.1) {
                self.fail_at_screen("stopped at a dialog while starting. Run it once by hand and answer it");
            }
        } else if clock.passed(STUCK, shown.1) {
            self.fail_at_screen("did not get to its prompt");
        }
    }
}

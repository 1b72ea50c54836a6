//! From the program's start to its first prompt, or to the dialog that stands in the way.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::Session;
use crate::conversation::Time;
use crate::conversation::agent::Event;
use crate::harness::terminal::patterns::{Look, gist};
use crate::harness::terminal::profile::pattern;

/// How long a REPL's first prompt must stand.
const REPL_STEADY: Duration = Duration::from_millis(300);
/// An agent may draw its composer a moment before a dialog, or before it has a session.
const AGENT_STEADY: Duration = Duration::from_secs(2);
/// It may be slower still to signal, or to ask for pastes, without which a message loses its line breaks.
const SLOW_STEADY: Duration = Duration::from_secs(8);
/// How long something that reads like a dialog may stay.
const DIALOG: Duration = Duration::from_secs(2);
/// How long anything else may stay.
const STUCK: Duration = Duration::from_secs(25);

const AT_DIALOG: &str = "stopped at a dialog while starting. Run it once by hand and answer it";

static DIALOG_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(enter|return)\b.{0,12}\b(confirm|continue|select)|press (enter|any key)|[›❯●>] 1\. |[\[(]y(es)?/no?[\])]|pass(word|phrase).*:$|unable to connect",
    )
});

#[derive(Default)]
pub struct Starting {
    /// The gist of the screen, and since when it has been that.
    shown: (String, Time),
    /// Since when the composer has been shown.
    composer: Option<Time>,
}

impl Session {
    /// A dialog can come so late that the first prompt is being typed, and Enter would answer it.
    pub(super) fn check_for_late_dialog(&mut self, prompt: &str) {
        let sight = &self.process.sight;
        let is_dialog = sight.composer.is_none() && DIALOG_WORDS.is_match(sight.status_lines());
        if self.serial == 0 && self.profile.patterns().basic.prose && is_dialog && !DIALOG_WORDS.is_match(prompt) {
            self.process.keyboard.abandon();
            self.fail_at_screen(AT_DIALOG);
        }
    }

    pub(super) fn watch_start(&mut self) {
        let (process, clock) = (&mut self.process, &mut self.clock);
        let Some(Starting { shown, composer }) = &mut process.starting else { return };
        let (sight, patterns) = (&process.sight, self.profile.patterns());
        if sight.look == Look::Ready && sight.composer.is_some() {
            let signalled = patterns.signals && process.screen.status().state.is_some();
            let steady = match (patterns.basic.prose, process.screen.takes_pastes()) {
                (false, _) => REPL_STEADY,
                (true, true) if !patterns.signals => AGENT_STEADY,
                (true, _) => SLOW_STEADY,
            };
            if signalled || clock.passed(steady, *composer.get_or_insert(clock.now)) {
                process.starting = None;
                if !std::mem::replace(&mut self.announced, true) {
                    self.emit(Event::Ready { fates: Vec::new() });
                }
            }
            return;
        }
        *composer = None;
        let words = gist(&sight.text);
        if words != shown.0 {
            *shown = (words, clock.now);
        }
        if shown.0.is_empty() {
            return;
        }
        if sight.look == Look::Asking || DIALOG_WORDS.is_match(sight.status_lines()) {
            if clock.passed(DIALOG, shown.1) {
                self.fail_at_screen(AT_DIALOG);
            }
        } else if clock.passed(STUCK, shown.1) {
            self.fail_at_screen("did not get to its prompt");
        }
    }
}

//! From the program's start to its composer, or to the dialog that stands in the way.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use tokio::time::Instant;

use super::{TerminalClient, TerminalOut};
use crate::conversation::agent::Event;
use crate::harness::terminal::patterns::{Appearance, StandingText, gist};
use crate::harness::terminal::profile::pattern;

/// How long a REPL's first prompt must stand.
const REPL_STEADY: Duration = Duration::from_millis(300);
/// How long an agent's composer must stand. It may be drawn a moment before a dialog, or before there is a session.
const AGENT_STEADY: Duration = Duration::from_secs(2);
/// The same for an agent that has yet to report its state, or to ask for pastes, without which a prompt loses its line
/// breaks.
const SLOW_AGENT_STEADY: Duration = Duration::from_secs(8);
/// How long something that reads like a dialog may stay.
const DIALOG_TIMEOUT: Duration = Duration::from_secs(2);
/// How long anything else may stay.
const STUCK_TIMEOUT: Duration = Duration::from_secs(25);

/// Words that a dialog has, in any program.
static DIALOG_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(enter|return)\b.{0,12}\b(confirm|continue|select)|press (enter|any key)|[›❯●>] 1\. |[\[(]y(es)?/no?[\])]|pass(word|phrase).*:$|unable to connect",
    )
});

/// What a program shows while it starts.
pub struct ProgramStartup {
    /// The last screen without a composer.
    shown: StandingText,
    /// Since when the composer has been shown.
    composer_since: Option<Instant>,
}

impl ProgramStartup {
    pub fn new(now: Instant) -> Self {
        Self { shown: StandingText { gist: String::new(), since: now }, composer_since: None }
    }
}

impl TerminalClient {
    /// Whether a dialog has come so late that the first prompt, `typed`, is being typed. Enter would answer it.
    pub(super) fn is_at_late_dialog(&self, typed: &str) -> bool {
        let reading = &self.program.reading;
        let is_first_prompt = self.ids_so_far == 0;
        let shows_dialog = reading.composer.is_none() && DIALOG_WORDS.is_match(reading.status_lines());
        is_first_prompt && self.profile.patterns().basic.prose && shows_dialog && !DIALOG_WORDS.is_match(typed)
    }

    pub(super) fn fail_at_dialog(&self, out: &mut TerminalOut) {
        self.fail_at_screen("stopped at a dialog while starting. Run it once by hand and answer it", out);
    }

    pub(super) fn watch_start(&mut self, out: &mut TerminalOut) {
        if self.program.reading.is_at_composer() {
            self.watch_first_composer(out);
        } else {
            self.watch_start_screen(out);
        }
    }

    /// Counts the program as started once its composer can be trusted.
    fn watch_first_composer(&mut self, out: &mut TerminalOut) {
        let Some(startup) = &mut self.program.startup else { return };
        let patterns = self.profile.patterns();
        let screen = &self.program.screen;
        let steady = if !patterns.basic.prose {
            REPL_STEADY
        } else if screen.takes_pastes() && !patterns.reports_status {
            AGENT_STEADY
        } else {
            SLOW_AGENT_STEADY
        };
        let since = *startup.composer_since.get_or_insert(out.now());
        if patterns.trusted_state(screen.status()).is_none() && !out.clock.passed(steady, since) {
            return;
        }
        self.program.startup = None;
        if !self.has_reported_ready {
            self.has_reported_ready = true;
            out.emit(Event::Ready { fates: Vec::new() });
        }
    }

    /// Gives up on a program that stays at a screen without a composer.
    fn watch_start_screen(&mut self, out: &mut TerminalOut) {
        let Some(ProgramStartup { shown, composer_since }) = &mut self.program.startup else { return };
        *composer_since = None;
        let reading = &self.program.reading;
        let gist = gist(&reading.text);
        if gist != shown.gist {
            *shown = StandingText { gist, since: out.now() };
        }
        if shown.gist.is_empty() {
            return;
        }
        if reading.appearance == Appearance::Asking || DIALOG_WORDS.is_match(reading.status_lines()) {
            if out.clock.passed(DIALOG_TIMEOUT, shown.since) {
                self.fail_at_dialog(out);
            }
        } else if out.clock.passed(STUCK_TIMEOUT, shown.since) {
            self.fail_at_screen("did not get to its prompt", out);
        }
    }
}

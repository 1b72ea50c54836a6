//! The program's dialogs, put to a person as asks and answered by keys.

use std::time::Duration;

use tokio::time::Instant;

use super::{TerminalClient, TerminalOut};
use crate::config::Permissions;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, AskSubject, Reply};
use crate::harness::recent::Recent;
use crate::harness::terminal::journal::DialogDetails;
use crate::harness::terminal::keyboard::KeyPress;
use crate::harness::terminal::patterns::{Appearance, StandingText, gist};

/// How long a dialog must stand, so that it is drawn whole and takes keys.
const STEADY: Duration = Duration::from_millis(300);
/// The same, while the composer is still shown. Claude Code reports a dialog that it holds back for as long as someone
/// seems to be typing, and keys would go into the composer.
const STEADY_BESIDE_COMPOSER: Duration = Duration::from_secs(10);
/// How long the journal may take to say what a dialog is about.
const JOURNAL_LAG: Duration = Duration::from_millis(1500);
/// How long an answered dialog may stay before it is asked again. It is then another like it, or the keys were lost.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// How many expected dialogs are remembered. The oldest go first.
const MAX_EXPECTED: usize = 256;

/// The dialogs that are expected, shown and answered.
#[derive(Default)]
pub struct Dialogs {
    /// The dialogs that the journal says may come.
    expected: Recent<DialogDetails, MAX_EXPECTED>,
    /// The dialog on the screen.
    shown: Option<StandingText>,
    answered: Option<AnsweredDialog>,
}

/// The dialog that was answered last.
struct AnsweredDialog {
    text: String,
    /// When the last key was pressed. It is `None` once the dialog has gone.
    last_key_at: Option<Instant>,
}

impl Dialogs {
    pub fn expect(&mut self, details: DialogDetails) {
        self.expected.add(details);
    }

    /// Stops expecting the dialogs of one tool call.
    pub fn forget(&mut self, call_key: &str) {
        self.expected.retain(|details| details.call_key.as_deref() != Some(call_key));
    }

    /// The text of the dialog that was answered last.
    pub fn last_answered(&self) -> Option<&str> {
        self.answered.as_ref().map(|answered| answered.text.as_str())
    }

    /// Finds what a dialog is about. Among several that it could be, a guess might allow the wrong one.
    fn identify(&self, dialog: &str) -> Option<DialogDetails> {
        let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
        let dialog = without_spaces(dialog);
        let mut matching = self.expected.iter().filter(|details| dialog.contains(&without_spaces(&details.must_show)));
        match (matching.next(), matching.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => None,
        }
    }
}

impl TerminalClient {
    /// Opens an ask for a dialog that has stood long enough, and closes that of one that has gone.
    pub(super) fn watch_dialogs(&mut self, out: &mut TerminalOut) {
        self.track_shown_dialog(out);
        let Some(StandingText { since, .. }) = self.dialogs.shown else { return };
        if !self.program.keyboard.is_empty() {
            // The pages of a dialog that is being answered are not new dialogs.
            if let Some(answered) = &mut self.dialogs.answered {
                answered.last_key_at = Some(out.now());
            }
            return;
        }
        if !self.asks.is_empty() || !self.stops.is_empty() {
            return;
        }
        let steady = if self.program.reading.composer.is_some() { STEADY_BESIDE_COMPOSER } else { STEADY };
        let last_key_at = self.dialogs.answered.as_ref().and_then(|answered| answered.last_key_at);
        if !out.clock.passed(steady, since) || last_key_at.is_some_and(|at| !out.clock.passed(ASK_AGAIN_AFTER, at)) {
            return;
        }
        match self.dialogs.identify(self.program.reading.dialog_text()) {
            Some(details) => self.ask(details, out),
            None if self.program.follows_journal && !out.clock.passed(JOURNAL_LAG, since) => {}
            None => self.ask(self.dialog_from_screen(), out),
        }
    }

    /// Notes that a dialog has come, gone or changed. The ask for the one before it closes.
    fn track_shown_dialog(&mut self, out: &mut TerminalOut) {
        let reading = &self.program.reading;
        let dialog = if reading.appearance == Appearance::Asking { Some(gist(reading.dialog_text())) } else { None };
        if dialog.as_ref() == self.dialogs.shown.as_ref().map(|shown| &shown.gist) {
            return;
        }
        let follows_answered = self.dialogs.shown.is_none() && self.dialogs.answered.is_some();
        if follows_answered && self.prompt.is_none() && self.stops.is_empty() {
            // Keys that the last dialog did not need must not answer this one.
            self.program.keyboard.discard_all_but_prompt();
        }
        self.dialogs.shown = dialog.map(|gist| StandingText { gist, since: out.now() });
        if let Some(answered) = &mut self.dialogs.answered {
            answered.last_key_at = None;
        }
        self.close_ask(out);
    }

    /// The dialog with what the run has written above it, which may be where the command or the diff is.
    fn dialog_from_screen(&self) -> DialogDetails {
        let patterns = self.profile.patterns();
        let output = self.run.as_ref().map(|run| run.anchor.output(&self.program.reading, false, patterns).whole());
        let text = output.filter(|text| !text.is_empty()).unwrap_or_else(|| self.program.screen.visible_text());
        DialogDetails::new(AskSubject::Screen(text))
    }

    fn ask(&mut self, details: DialogDetails, out: &mut TerminalOut) {
        let is_question = matches!(details.subject, AskSubject::Questions(_));
        if !is_question && self.profile.agent().permissions == Permissions::Full {
            return self.answer_dialog(&details, Reply::Allow, out.now());
        }
        let DialogDetails { subject, files, helper, reason, .. } = details.clone();
        let ask = Ask { helper, reason, files, ..Ask::new(self.next_id().into(), subject) };
        self.asks.open(ask, details, out);
    }

    pub(super) fn on_reply(&mut self, id: &AskId, reply: Reply, out: &mut TerminalOut) {
        // The keys must not reach a dialog that has just taken this one's place.
        if self.program.unread_since.is_some() && !self.asks.is_empty() {
            self.read_screen(out.now());
            self.watch_dialogs(out);
        }
        if let Some(details) = self.asks.take(id) {
            self.answer_dialog(&details, reply, out.now());
        }
    }

    fn answer_dialog(&mut self, details: &DialogDetails, reply: Reply, now: Instant) {
        let keys = &self.profile.patterns().basic;
        let presses = match (&reply, &details.subject) {
            (Reply::Answers(answers), AskSubject::Questions(_)) => self.profile.answer_presses(details, answers),
            (Reply::Deny | Reply::Answers(_) | Reply::Option(_), _) | (_, AskSubject::Questions(_)) => {
                keys.deny_keys.iter().map(KeyPress::key).collect()
            }
            // The programs' own "don't ask again" writes to the user's settings.
            (Reply::Allow | Reply::AllowForThread, _) => keys.allow_keys.iter().map(KeyPress::key).collect(),
        };
        self.program.keyboard.push_urgent(presses);
        if let Some(call_key) = &details.call_key {
            self.dialogs.forget(call_key);
        }
        let text = self.program.reading.dialog_text().to_owned();
        self.dialogs.answered = Some(AnsweredDialog { text, last_key_at: Some(now) });
    }

    pub(super) fn close_ask(&mut self, out: &mut TerminalOut) {
        self.asks.close(|_| true, out);
    }

    /// Forgets the main agent's dialogs at the end of its run. A helper's outlive the run.
    pub(super) fn close_dialogs_of_run(&mut self, out: &mut TerminalOut) {
        self.dialogs.expected.retain(|details| details.helper.is_some());
        self.asks.close(|details| details.helper.is_none(), out);
    }
}

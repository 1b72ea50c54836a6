//! From a prompt's arrival to the sign that the program has it.

use std::time::Duration;

use tokio::time::Instant;

use super::{TerminalClient, TerminalOut};
use crate::conversation::PromptId;
use crate::conversation::agent::Event;
use crate::harness::machine::PreparedPrompt;
use crate::harness::terminal::keyboard::KeyPress;
use crate::harness::terminal::patterns::Appearance;
use crate::harness::terminal::run_output::{RunAnchor, letters};
use crate::harness::terminal::typing::{self, InputStyle};

/// How long something else may stand where the composer should be.
const COMPOSER_TIMEOUT: Duration = Duration::from_secs(15);
/// How soon Enter is pressed again. A program drops one that comes while it is still taking in a paste.
const ENTER_AGAIN_AFTER: Duration = Duration::from_secs(2);
const MAX_REPEATED_ENTERS: u8 = 12;

/// A prompt that no run has received yet.
pub enum PendingPrompt {
    /// The prompt waits for the program to be ready.
    Waiting {
        prompt: PreparedPrompt,
        since: Instant,
    },
    Typing {
        id: PromptId,
        anchor: RunAnchor,
    },
    Submitted(SubmittedPrompt),
}

/// A prompt after which Enter has been pressed.
pub struct SubmittedPrompt {
    pub id: PromptId,
    pub anchor: RunAnchor,
    /// How often the program had set to work before.
    pub starts_before: u64,
    last_enter_at: Instant,
    repeated_enters: u8,
}

impl TerminalClient {
    pub(super) fn accept_prompt(&mut self, prompt: PreparedPrompt, out: &mut TerminalOut) {
        if self.prompt.is_some() {
            let refusal = format!("{} takes one message at a time.", self.profile.title());
            return out.emit(Event::Refused(prompt.id, refusal));
        }
        self.end_idle_run(out);
        self.prompt = Some(PendingPrompt::Waiting { prompt, since: out.now() });
    }

    pub(super) fn watch_prompt(&mut self, out: &mut TerminalOut) {
        match &self.prompt {
            None => {}
            Some(PendingPrompt::Waiting { since, .. }) => self.watch_waiting_prompt(*since, out),
            Some(PendingPrompt::Typing { anchor, .. }) if self.is_at_late_dialog(&anchor.prompt) => {
                self.program.keyboard.discard_all();
                self.fail_at_dialog(out);
            }
            Some(PendingPrompt::Typing { .. }) => {}
            Some(PendingPrompt::Submitted(submitted)) if self.has_taken(submitted) => self.open_run(out),
            Some(PendingPrompt::Submitted(_)) => self.press_enter_again(out),
        }
    }

    fn watch_waiting_prompt(&mut self, since: Instant, out: &mut TerminalOut) {
        if self.run.is_some() || !self.stops.is_empty() || !self.asks.is_empty() {
            return;
        }
        let reading = &self.program.reading;
        let keyboard = &mut self.program.keyboard;
        if reading.is_at_composer() {
            if keyboard.is_empty() && keyboard.is_free(reading, &mut out.clock) {
                self.type_prompt(out);
            }
        } else if out.clock.passed(COMPOSER_TIMEOUT, reading.changed_at.max(since)) {
            self.fail_at_screen("is not at its prompt, so the message was not typed", out);
        }
    }

    fn type_prompt(&mut self, out: &mut TerminalOut) {
        let Some(PendingPrompt::Waiting { prompt, .. }) = self.prompt.take() else { return };
        let style = InputStyle {
            prose: self.profile.patterns().basic.prose,
            takes_pastes: self.program.screen.takes_pastes(),
            reads_mentions: self.profile.reads_mentions(),
        };
        let mut images = Vec::new();
        if self.profile.abilities().images {
            images.extend(prompt.images.into_iter().map(|image| image.file));
        }
        match typing::message(&prompt.text, &images, style) {
            Ok(typed) => {
                let anchor = self.anchor_run(typed.text, out.now());
                self.program.first_ready_at.get_or_insert(self.program.reading.appearance_since);
                self.program.keyboard.push(typed.presses);
                self.prompt = Some(PendingPrompt::Typing { id: prompt.id, anchor });
                out.emit(Event::Stage("typing the message".to_owned()));
            }
            Err(refusal) => out.emit(Event::Refused(prompt.id, refusal)),
        }
    }

    /// Notes where on the screen the next run will begin.
    pub(super) fn anchor_run(&mut self, prompt: String, now: Instant) -> RunAnchor {
        self.program.screen.forget_scrolled();
        self.read_screen(now);
        RunAnchor { prompt, before: self.program.reading.conversation().to_owned() }
    }

    pub(super) fn on_prompt_submitted(&mut self, now: Instant) {
        self.prompt = match self.prompt.take() {
            Some(PendingPrompt::Typing { id, anchor }) => Some(PendingPrompt::Submitted(SubmittedPrompt {
                id,
                anchor,
                starts_before: self.program.screen.status().starts,
                last_enter_at: now,
                repeated_enters: 0,
            })),
            other => other,
        };
    }

    /// Whether the screen would show it if the program were at work.
    fn can_see_work(&self) -> bool {
        let basic = &self.profile.patterns().basic;
        basic.prose && basic.busy.is_some()
    }

    /// Whether the program shows that it has taken the prompt.
    fn has_taken(&self, prompt: &SubmittedPrompt) -> bool {
        let patterns = self.profile.patterns();
        let reading = &self.program.reading;
        if patterns.reports_status {
            return self.program.screen.status().starts > prompt.starts_before
                || reading.appearance != Appearance::Ready;
        }
        if !self.can_see_work() {
            return reading.changed_at > prompt.last_enter_at;
        }
        // Not any change will do, since a dropped Enter can show as a line break in the composer.
        match reading.appearance {
            Appearance::Asking => true,
            _ if patterns.shows_busy(reading) => true,
            Appearance::Ready => letters(reading.conversation()) != letters(&prompt.anchor.before),
            Appearance::Busy => false,
        }
    }

    /// Repeats an Enter that has had no effect, for as long as that may help.
    fn press_enter_again(&mut self, out: &mut TerminalOut) {
        let reports_status = self.profile.patterns().reports_status;
        let may_help = self.can_see_work() && (self.program.reading.composer.is_some() || !reports_status);
        let Some(PendingPrompt::Submitted(prompt)) = &mut self.prompt else { return };
        if !out.clock.passed(ENTER_AGAIN_AFTER, prompt.last_enter_at) {
            return;
        }
        if may_help && prompt.repeated_enters < MAX_REPEATED_ENTERS {
            prompt.last_enter_at = out.now();
            prompt.repeated_enters += 1;
            self.program.keyboard.push_urgent([KeyPress::key("\r")]);
        } else if reports_status {
            self.fail_at_screen("did not take the message", out);
        } else {
            // A program that does not echo may draw nothing until it has an answer.
            self.open_run(out);
        }
    }

    pub(super) fn has_submitted_prompt(&self) -> bool {
        matches!(self.prompt, Some(PendingPrompt::Submitted(_)))
    }

    /// Takes the prompt that a new run holds.
    pub(super) fn take_submitted_prompt(&mut self) -> Option<SubmittedPrompt> {
        match self.prompt.take() {
            Some(PendingPrompt::Submitted(submitted)) => Some(submitted),
            other => {
                self.prompt = other;
                None
            }
        }
    }

    /// Takes back a prompt that has not been submitted.
    pub(super) fn withdraw_prompt(&mut self, out: &mut TerminalOut) {
        match self.prompt.take() {
            Some(PendingPrompt::Waiting { prompt, .. }) => out.emit(Event::Dropped(prompt.id)),
            Some(PendingPrompt::Typing { id, .. }) => {
                self.program.keyboard.discard_all();
                self.program.keyboard.push([KeyPress::clear()]);
                out.emit(Event::Dropped(id));
            }
            other => self.prompt = other,
        }
    }
}

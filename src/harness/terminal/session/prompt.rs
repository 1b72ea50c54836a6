//! From a prompt's arrival to the sign that the program has it.

use std::time::Duration;

use super::Session;
use crate::conversation::Time;
use crate::conversation::agent::{Event, Prompt};
use crate::harness::terminal::keyboard::Press;
use crate::harness::terminal::patterns::{Look, is_match};
use crate::harness::terminal::turn::{Turn, letters};
use crate::harness::terminal::typing::{self, Manner};

/// How long something else may stand where the composer should be.
const NO_COMPOSER: Duration = Duration::from_secs(15);
/// A program drops an Enter that comes while it is still taking in a paste, so it is pressed again.
const ENTER_AGAIN: Duration = Duration::from_secs(2);
const ENTER_LIMIT: u8 = 12;

pub struct Pending {
    prompt: Prompt,
    stage: Stage,
}

enum Stage {
    Waiting { since: Time },
    Typing(Turn),
    Submitted { turn: Turn, at: Time, starts: u64, enters: u8 },
}

impl Session {
    pub(super) fn accept(&mut self, prompt: Prompt) {
        if self.prompt.is_some() {
            let refusal = format!("{} takes one message at a time.", self.profile.title());
            return self.emit(Event::Refused(prompt.id, refusal));
        }
        self.close_idle_run();
        self.prompt = Some(Pending { prompt, stage: Stage::Waiting { since: self.clock.now } });
    }

    pub(super) fn watch_prompt(&mut self) {
        let Some(Pending { stage, .. }) = &mut self.prompt else { return };
        let (process, clock) = (&mut self.process, &mut self.clock);
        let sight = &process.sight;
        match stage {
            Stage::Waiting { .. } if self.run.is_some() || !self.stops.is_empty() || self.asks.is_open() => {}
            Stage::Waiting { .. } if sight.look == Look::Ready && sight.composer.is_some() => {
                if process.keyboard.is_empty() && process.keyboard.is_free(sight, clock) {
                    self.type_prompt();
                }
            }
            Stage::Waiting { since } => {
                if clock.passed(NO_COMPOSER, sight.changed.max(*since)) {
                    self.fail_at_screen("is not at its prompt, so the message was not typed");
                }
            }
            Stage::Typing(turn) => {
                let typed = turn.prompt.clone();
                self.check_for_late_dialog(&typed);
            }
            Stage::Submitted { .. } => self.watch_submitted(),
        }
    }

    fn watch_submitted(&mut self) {
        let Some(Pending { stage: Stage::Submitted { turn, at, starts, enters }, .. }) = &mut self.prompt else {
            return;
        };
        let (process, clock, patterns) = (&mut self.process, &mut self.clock, self.profile.patterns());
        let sight = &process.sight;
        let shows_work = patterns.basic.prose && patterns.basic.busy.is_some();
        let taken = if patterns.signals {
            process.screen.status().starts > *starts || sight.look != Look::Ready
        } else if shows_work {
            // A dropped Enter can change the screen too, as a line break in the composer.
            sight.look == Look::Asking
                || is_match(&patterns.basic.busy, sight.status_lines())
                || sight.look == Look::Ready && letters(sight.conversation()) != letters(&turn.before)
        } else {
            sight.changed > *at
        };
        if taken {
            return self.open_run();
        }
        if !clock.passed(ENTER_AGAIN, *at) {
            return;
        }
        if shows_work && *enters < ENTER_LIMIT && (sight.composer.is_some() || !patterns.signals) {
            (*at, *enters) = (clock.now, *enters + 1);
            process.keyboard.push_urgent([Press::key("\r")]);
        } else if patterns.signals {
            self.fail_at_screen("did not take the message");
        } else {
            // A program that does not echo may draw nothing until it has an answer.
            self.open_run();
        }
    }

    fn type_prompt(&mut self) {
        let Some(Pending { prompt, .. }) = self.prompt.take() else { return };
        let manner = Manner {
            prose: self.profile.patterns().basic.prose,
            takes_pastes: self.process.screen.takes_pastes(),
            reads_mentions: self.profile.reads_mentions(),
        };
        let images = if self.profile.abilities().images { &prompt.images[..] } else { &[] };
        match typing::message(&prompt.text, images, manner) {
            Ok((text, presses)) => {
                let turn = self.mark_turn(text);
                self.process.first_ready.get_or_insert(self.process.sight.since);
                self.process.keyboard.push(presses);
                self.prompt = Some(Pending { prompt, stage: Stage::Typing(turn) });
                self.emit(Event::Stage("typing the message".to_owned()));
            }
            Err(refusal) => self.emit(Event::Refused(prompt.id, refusal)),
        }
    }

    /// Notes where on the screen the next turn will begin.
    pub(super) fn mark_turn(&mut self, prompt: String) -> Turn {
        self.process.screen.forget_scrolled();
        self.read_screen();
        Turn { prompt, before: self.process.sight.conversation().to_owned() }
    }

    pub(super) fn submitted(&mut self) {
        if let Some(Pending { stage, .. }) = &mut self.prompt
            && let Stage::Typing(turn) = stage
        {
            let (turn, starts) = (std::mem::take(turn), self.process.screen.status().starts);
            *stage = Stage::Submitted { turn, at: self.clock.now, starts, enters: 0 };
        }
    }

    pub(super) fn is_submitted(&self) -> bool {
        matches!(self.prompt, Some(Pending { stage: Stage::Submitted { .. }, .. }))
    }

    /// The prompt that a new run holds, its place on the screen, and how often the program had set to work before it.
    pub(super) fn take_submitted(&mut self) -> Option<(Prompt, Turn, u64)> {
        match self.prompt.take()? {
            Pending { prompt, stage: Stage::Submitted { turn, starts, .. } } => Some((prompt, turn, starts)),
            pending => {
                self.prompt = Some(pending);
                None
            }
        }
    }

    /// Takes back a prompt that has not been submitted.
    pub(super) fn withdraw_prompt(&mut self) {
        let Some(Pending { prompt, stage }) = self.prompt.take_if(|it| !matches!(it.stage, Stage::Submitted { .. }))
        else {
            return;
        };
        if let Stage::Typing(_) = stage {
            self.process.keyboard.abandon();
            self.process.keyboard.push([Press::clear()]);
        }
        self.emit(Event::Dropped(prompt.id));
    }
}

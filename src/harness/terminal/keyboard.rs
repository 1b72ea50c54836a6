//! Presses keys no faster than the program takes them. Keys that arrive together are mistaken for a paste.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::patterns::{Appearance, ScreenReading};
use crate::harness::machine::MachineClock;

/// How long a screen must stay unchanged to count as having finished reacting.
const STILL_AFTER: Duration = Duration::from_millis(80);
/// The longest that a reaction is waited out. A screen with a spinner is never still.
const MAX_REACTION: Duration = Duration::from_millis(500);
/// What Codex and Claude Code put in the composer once they have read an image.
const IMAGE_LABEL: &str = "[Image #";

/// Keys that are written in one piece.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPress {
    pub keys: String,
    /// What the next press waits for.
    pub wait_for: PressEffect,
    /// The press hands a prompt over, which cannot be taken back.
    pub submits: bool,
}

/// The sign that a press has had its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PressEffect {
    /// A change on the screen, which a key need not cause.
    Reaction,
    /// The text, drawn in the composer.
    Echo,
    /// One more image in the composer.
    Image,
    /// A REPL's next prompt.
    Prompt,
    /// The end of the second within which another Ctrl-C would quit.
    Pause,
}

impl PressEffect {
    /// How long the sign is waited for before the next press goes ahead anyway.
    fn timeout(self) -> Duration {
        Duration::from_secs(match self {
            Self::Reaction | Self::Pause => 1,
            Self::Prompt => 2,
            Self::Echo | Self::Image => 5,
        })
    }
}

impl KeyPress {
    pub fn new(keys: impl Into<String>, wait_for: PressEffect) -> Self {
        Self { keys: keys.into(), wait_for, submits: false }
    }

    /// An ordinary key, after which any change on the screen will do.
    pub fn key(keys: impl Into<String>) -> Self {
        Self::new(keys, PressEffect::Reaction)
    }

    /// The press that empties a composer.
    pub fn clear() -> Self {
        Self::new("\x03", PressEffect::Pause)
    }
}

/// The presses that wait for their turn.
#[derive(Default)]
pub struct Keyboard {
    queue: VecDeque<KeyPress>,
    last: Option<LastPress>,
}

/// The newest press, whose effect the next one waits for.
struct LastPress {
    at: Instant,
    wait_for: PressEffect,
    /// How many images the screen showed before it.
    images_before: usize,
    /// When its effect first showed.
    reacted_at: Option<Instant>,
}

impl Keyboard {
    pub fn push(&mut self, presses: impl IntoIterator<Item = KeyPress>) {
        self.queue.extend(presses);
    }

    /// Queues keys that answer what is on the screen now. They do not wait for an earlier press to have its effect.
    pub fn push_urgent(&mut self, presses: impl IntoIterator<Item = KeyPress>) {
        self.last = None;
        self.push(presses);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Forgets the presses that wait.
    pub fn discard_all(&mut self) {
        self.queue.clear();
    }

    /// Forgets the presses that wait, except for the lines of a prompt.
    pub fn discard_all_but_prompt(&mut self) {
        self.queue.retain(|press| press.submits);
    }

    /// Whether the last press has had its effect, or its time.
    pub fn is_free(&mut self, reading: &ScreenReading, clock: &mut MachineClock) -> bool {
        let Some(last) = &mut self.last else { return true };
        let shows_effect = match last.wait_for {
            PressEffect::Reaction | PressEffect::Echo => true,
            PressEffect::Image => count_images(reading) > last.images_before,
            PressEffect::Prompt => reading.appearance == Appearance::Ready,
            PressEffect::Pause => false,
        };
        if shows_effect && reading.changed_at > last.at {
            let reacted_at = *last.reacted_at.get_or_insert(reading.changed_at);
            if clock.passed(STILL_AFTER, reading.changed_at) || clock.passed(MAX_REACTION, reacted_at) {
                return true;
            }
        }
        clock.passed(last.wait_for.timeout(), last.at)
    }

    /// The next press, if its time has come.
    pub fn next(&mut self, reading: &ScreenReading, clock: &mut MachineClock) -> Option<KeyPress> {
        if self.is_empty() || !self.is_free(reading, clock) {
            return None;
        }
        let press = self.queue.pop_front()?;
        let images_before = count_images(reading);
        self.last = Some(LastPress { at: clock.now, wait_for: press.wait_for, images_before, reacted_at: None });
        Some(press)
    }
}

fn count_images(reading: &ScreenReading) -> usize {
    reading.text.matches(IMAGE_LABEL).count()
}

//! Presses keys no faster than the program takes them. Keys that arrive together are mistaken for a paste.

use std::collections::VecDeque;
use std::time::Duration;

use super::clock::Clock;
use super::patterns::{Look, Sight};
use crate::conversation::Time;

/// A screen that has not changed for this long has finished reacting.
const STILL: Duration = Duration::from_millis(80);
/// A screen with a spinner is never still.
const RESTLESS: Duration = Duration::from_millis(500);
/// What Codex and Claude Code put in the composer once they have read an image.
const IMAGE_LABEL: &str = "[Image #";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Press {
    pub keys: String,
    /// What the next press waits for.
    pub then: Await,
    /// It hands a prompt over, which cannot be taken back.
    pub submits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Await {
    /// A change on the screen, which a key need not cause.
    Reaction,
    /// The text, drawn in the composer.
    Echo,
    Image,
    /// A REPL's next prompt.
    Prompt,
    /// The end of the second within which another Ctrl-C would quit.
    Pause,
}

impl Await {
    /// After this long, the next press goes ahead anyway.
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Reaction | Self::Pause => 1,
            Self::Prompt => 2,
            Self::Echo | Self::Image => 5,
        })
    }
}

impl Press {
    pub fn new(keys: impl Into<String>, then: Await) -> Self {
        Self { keys: keys.into(), then, submits: false }
    }

    pub fn key(keys: impl Into<String>) -> Self {
        Self::new(keys, Await::Reaction)
    }

    /// Empties a composer.
    pub fn clear() -> Self {
        Self::new("\x03", Await::Pause)
    }
}

#[derive(Default)]
pub struct Keyboard {
    queue: VecDeque<Press>,
    last: Option<Pressed>,
}

struct Pressed {
    at: Time,
    awaits: Await,
    images: usize,
    reacted: Option<Time>,
}

impl Keyboard {
    pub fn push(&mut self, presses: impl IntoIterator<Item = Press>) {
        self.queue.extend(presses);
    }

    /// For keys that answer what is on the screen now. They do not wait for an earlier press to have its effect.
    pub fn push_urgent(&mut self, presses: impl IntoIterator<Item = Press>) {
        self.last = None;
        self.push(presses);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Forgets the presses that wait.
    pub fn abandon(&mut self) {
        self.queue.clear();
    }

    /// The same, but for the lines of a prompt.
    pub fn abandon_keys(&mut self) {
        self.queue.retain(|press| press.submits);
    }

    /// Whether the last press has had its effect, or its time.
    pub fn is_free(&mut self, sight: &Sight, clock: &mut Clock) -> bool {
        let Some(last) = &mut self.last else { return true };
        let seen = sight.changed > last.at
            && match last.awaits {
                Await::Reaction | Await::Echo => true,
                Await::Image => images(sight) > last.images,
                Await::Prompt => sight.look == Look::Ready,
                Await::Pause => false,
            };
        let settled = seen && {
            let reacted = *last.reacted.get_or_insert(sight.changed);
            clock.passed(STILL, sight.changed) || clock.passed(RESTLESS, reacted)
        };
        settled || clock.passed(last.awaits.patience(), last.at)
    }

    /// The next press, if its time has come.
    pub fn next(&mut self, sight: &Sight, clock: &mut Clock) -> Option<Press> {
        if self.is_empty() || !self.is_free(sight, clock) {
            return None;
        }
        let press = self.queue.pop_front()?;
        self.last = Some(Pressed { at: clock.now, awaits: press.then, images: images(sight), reacted: None });
        Some(press)
    }
}

fn images(sight: &Sight) -> usize {
    sight.text.matches(IMAGE_LABEL).count()
}

//! A protocol as a pure state machine, and the driver that connects one to an agent's program.

pub mod consent;
mod driver;
mod images;
mod pictures;
#[cfg(test)]
pub mod testing;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

pub use self::driver::drive;
pub use self::images::Message;
pub use self::pictures::{InlinePicture, MAX_PER_RUN as MAX_INLINE_PICTURES};
use crate::conversation::agent::{AgentExit, Event, GoalCommand, Passage, Reply, StopOrder};
use crate::conversation::{AskId, StopId};
use crate::process::Leftovers;

/// Tokens come by the hundred each second, and the thread only needs to know that they come.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// The most characters of a step or a task's title.
const LABEL_LIMIT: usize = 500;

/// It owns no process and no clock.
pub trait Machine: Send {
    /// Whether the agent opens a prompt's images itself, so that they come without their content.
    const OPENS_IMAGES: bool = false;

    fn handle(&mut self, input: Input, out: &mut Out);

    /// When it next wants an [`Input::Tick`].
    fn deadline(&self) -> Option<Instant>;
}

#[derive(Debug)]
pub enum Input {
    /// The program has been spawned.
    Start,
    Frame(Value),
    Prompt(Message),
    Goal(GoalCommand),
    Reply(AskId, Reply),
    Stop(StopOrder),
    Tick,
    /// How many process trees [`Effect::EndStrays`] ended, if that is known.
    StraysEnded(StopId, Option<u32>),
    /// Whether the script of an [`Effect::Check`] succeeded, if it could be run.
    Checked(Ticket, Option<bool>),
    FileRead(AskId, FileContent),
    Stderr(String),
}

/// What waits for a check.
#[derive(Clone, Debug, PartialEq)]
pub enum Ticket {
    Ask(AskId),
    Stop(StopId),
}

#[derive(Clone, Debug)]
pub enum FileContent {
    Text(String),
    Absent,
    /// Or not text, or larger than [`consent::FILE_LIMIT`].
    Unreadable,
}

#[derive(Debug)]
pub enum Effect {
    Send(Value),
    Emit(Event),
    /// For the Stop with this number. Each pass is over the processes that are no older than its age.
    EndStrays(StopId, Vec<(Leftovers, Duration)>),
    /// Runs a shell script with these arguments, where the agent runs.
    Check(Ticket, &'static str, Vec<String>),
    /// Asks for the file that a request would change.
    ReadFile(AskId, PathBuf),
    /// Asks for what the program wrote to stderr since the run started.
    ReadStderr,
    /// Leads to an [`Event::Picture`] or a warning, before the next frame is read.
    SavePicture(InlinePicture),
    Exit(AgentExit),
}

/// The time of an input, and the effects that it has.
pub struct Out {
    pub now: Instant,
    effects: Vec<Effect>,
    progressed: Option<Instant>,
}

impl Out {
    fn new(now: Instant) -> Self {
        Self { now, effects: Vec::new(), progressed: None }
    }

    pub fn push(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn send(&mut self, frame: Value) {
        self.push(Effect::Send(frame));
    }

    pub fn emit(&mut self, event: Event) {
        // The progress that ends a retry, or begins a run, is news however soon it comes.
        if matches!(event, Event::Retrying(_) | Event::RunStarted(_)) {
            self.progressed = None;
        }
        self.push(Effect::Emit(event));
    }

    /// Reports the text that turned out not to be the run's last message, if there is any.
    pub fn passage(&mut self, passage: Option<Passage>) {
        if let Some(passage) = passage {
            self.emit(Event::Passage(passage));
        }
    }

    /// [`Event::Progress`], unless that was said a moment ago.
    pub fn progress(&mut self) {
        if self.progressed.is_none_or(|last| self.now >= last + PROGRESS_EVERY) {
            self.progressed = Some(self.now);
            self.emit(Event::Progress);
        }
    }
}

/// The answer to an [`Input::Goal`] from an agent that has none.
pub fn no_goals(title: &str) -> Event {
    Event::GoalAnswer(Err(format!("{title} has no goals.")))
}

/// A string that is there and is not blank.
pub fn words(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// An array's items. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Text that is short enough to keep and show as a name.
pub fn label(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth(LABEL_LIMIT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// In the unit of [`crate::conversation::agent::Usage::cost`]. Agents say zero when they know no price.
pub fn microdollars(dollars: f64) -> Option<u64> {
    Some((dollars * 1e6).round() as u64).filter(|&cost| cost > 0)
}

pub fn count<T>(things: impl Iterator<Item = T>) -> u32 {
    things.count().try_into().unwrap_or(u32::MAX)
}

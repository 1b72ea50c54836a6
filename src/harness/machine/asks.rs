//! The asks that an agent has made and that nobody has answered.

use super::Out;
use crate::conversation::AskId;
use crate::conversation::agent::{Ask, Event};

/// How many asks may be open at once, in the harnesses that deny further ones.
pub const MAX_OPEN_ASKS: usize = 64;

/// The open asks of one agent, oldest first. `Details` is what its harness needs in order to answer one.
///
/// This tells the thread of the end of each ask that the thread was shown and did not answer.
pub struct OpenAsks<Details> {
    asks: Vec<OpenAsk<Details>>,
}

/// One ask that waits for its answer.
struct OpenAsk<Details> {
    id: AskId,
    details: Details,
    is_shown: bool,
}

impl<Details> Default for OpenAsks<Details> {
    fn default() -> Self {
        Self { asks: Vec::new() }
    }
}

impl<Details> OpenAsks<Details> {
    /// Opens an ask, and shows it to the thread.
    pub fn open<T>(&mut self, ask: Ask, details: Details, out: &mut Out<T>) {
        self.open_hidden(ask.id.clone(), details);
        self.show(ask, out);
    }

    /// Opens an ask that has to wait for a check before it is shown or answered.
    pub fn open_hidden(&mut self, id: AskId, details: Details) {
        self.asks.push(OpenAsk { id, details, is_shown: false });
    }

    /// The details of an open ask that has not been shown.
    pub fn hidden(&self, id: &AskId) -> Option<&Details> {
        self.asks.iter().find(|open| open.id == *id && !open.is_shown).map(|open| &open.details)
    }

    /// Shows the thread an ask that was opened hidden.
    pub fn show<T>(&mut self, ask: Ask, out: &mut Out<T>) {
        if let Some(open) = self.asks.iter_mut().find(|open| open.id == ask.id && !open.is_shown) {
            open.is_shown = true;
            out.emit(Event::Asked(ask));
        }
    }

    /// Removes an ask in order to answer it. Returns `None` if it has closed meanwhile.
    pub fn take(&mut self, id: &AskId) -> Option<Details> {
        let index = self.asks.iter().position(|open| open.id == *id)?;
        Some(self.asks.remove(index).details)
    }

    /// Closes the asks that `which` picks without a person's answer, and returns their details.
    pub fn close<T>(&mut self, which: impl Fn(&Details) -> bool, out: &mut Out<T>) -> Vec<Details> {
        let mut closed = Vec::new();
        for open in self.asks.extract_if(.., |open| which(&open.details)) {
            if open.is_shown {
                out.emit(Event::AskClosed(open.id));
            }
            closed.push(open.details);
        }
        closed
    }

    /// Whether `which` picks any open ask.
    pub fn any(&self, which: impl Fn(&Details) -> bool) -> bool {
        self.asks.iter().any(|open| which(&open.details))
    }

    pub fn is_empty(&self) -> bool {
        self.asks.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.asks.len() >= MAX_OPEN_ASKS
    }
}

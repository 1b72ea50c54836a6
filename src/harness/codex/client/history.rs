//! Reads what became of prompts from the session's history, newest turn first.

use std::time::Duration;

use serde_json::json;

use super::port::{Outcome, Port, Purpose};
use crate::conversation::agent::{Passage, PromptFate};
use crate::conversation::{PromptId, RunId};
use crate::harness::codex::wire::{Page, Turn};

/// A page is one frame, and holds every output of its turns.
const TURNS_PER_PAGE: u32 = 5;
const MOST_PAGES: u32 = 400;

pub struct Search {
    /// The one turn that the prompts can be in, if that is known.
    within: Option<RunId>,
    patience: Duration,
    pages: u32,
    /// A user message with no id could be any of the prompts.
    ambiguous: bool,
    findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    pub fates: Vec<(PromptId, PromptFate)>,
    pub unsettled: Vec<PromptId>,
    /// Those of the turns that hold the prompts, oldest first.
    pub passages: Vec<Passage>,
}

impl Search {
    pub fn everywhere(port: &mut Port, prompts: Vec<PromptId>) {
        Self::new(prompts, None, Duration::from_secs(15)).ask(port, None);
    }

    /// The turn's outcome waits for this, so it has little patience.
    pub fn within(port: &mut Port, turn: RunId, prompts: Vec<PromptId>) {
        Self::new(prompts, Some(turn), Duration::from_millis(1500)).ask(port, None);
    }

    fn new(unsettled: Vec<PromptId>, within: Option<RunId>, patience: Duration) -> Self {
        Self { within, patience, pages: 0, ambiguous: false, findings: Findings { unsettled, ..Findings::default() } }
    }

    fn ask(mut self, port: &mut Port, cursor: Option<String>) {
        // The default view leaves out messages that joined a running turn.
        let params = json!({"threadId": port.main, "itemsView": "full", "limit": TURNS_PER_PAGE, "cursor": cursor});
        self.pages += 1;
        let patience = self.patience;
        port.call("thread/turns/list", params, Purpose::History(self), patience);
    }

    /// `None` while there are more pages to read.
    pub fn read_page(mut self, port: &mut Port, page: Outcome<Page<Turn>>) -> Option<Findings> {
        let Ok(page) = page else {
            tracing::warn!("Codex did not give its history");
            return Some(self.findings);
        };
        for turn in &page.data {
            self.read_turn(turn);
            if self.within.as_ref() == Some(&turn.id) {
                return Some(self.conclude());
            }
        }
        match page.next_cursor {
            Some(cursor) if !self.findings.unsettled.is_empty() && self.pages < MOST_PAGES => {
                self.ask(port, Some(cursor));
                None
            }
            None if self.within.is_none() => Some(self.conclude()),
            _ => Some(self.findings),
        }
    }

    fn read_turn(&mut self, turn: &Turn) {
        let Findings { fates, unsettled, passages } = &mut self.findings;
        let mut found = Vec::new();
        for echo in turn.echoes() {
            self.ambiguous |= echo.is_none();
            found.extend(unsettled.extract_if(.., |prompt| Some(&*prompt) == echo));
        }
        if !found.is_empty() {
            let (earlier, end) = turn.recall();
            passages.splice(..0, earlier);
            fates.extend(found.into_iter().map(|prompt| (prompt, PromptFate::Ran(turn.id.clone(), end.clone()))));
        }
    }

    /// Every turn that could hold the prompts has been read.
    fn conclude(mut self) -> Findings {
        if !self.ambiguous {
            let Findings { fates, unsettled, .. } = &mut self.findings;
            fates.extend(unsettled.drain(..).map(|prompt| (prompt, PromptFate::NeverReceived)));
        }
        self.findings
    }
}

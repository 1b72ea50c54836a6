//! Reads what became of prompts from the session's history, newest turn first.

use std::time::Duration;

use serde_json::json;

use super::context::{CodexContext, CodexPurpose, CodexResult};
use crate::conversation::agent::{Passage, PromptFate};
use crate::conversation::{PromptId, RunId};
use crate::harness::codex::wire::{CodexPage, CodexTurn};

/// How many turns a page has. They are few, since a page is one frame, and holds every output of its turns.
const TURNS_PER_PAGE: u32 = 5;
const MAX_PAGES: u32 = 400;
/// How long to wait for each page as the session starts.
const WHOLE_HISTORY_TIMEOUT: Duration = Duration::from_secs(15);
/// How long to wait for each page while a run's end waits for the result.
const ONE_TURN_TIMEOUT: Duration = Duration::from_millis(1500);

/// A search that is under way. It travels with each call as its purpose.
pub struct HistorySearch {
    /// The one turn that the prompts can be in, if that is known.
    within: Option<RunId>,
    timeout: Duration,
    pages_so_far: u32,
    /// A user message with no id has been seen, which could be any of the prompts.
    is_ambiguous: bool,
    findings: HistoryFindings,
}

/// What the history says of the prompts in question.
#[derive(Default)]
pub struct HistoryFindings {
    pub fates: Vec<(PromptId, PromptFate)>,
    /// The prompts of which the history could not tell.
    pub unsettled: Vec<PromptId>,
    /// The passages of the turns that hold the prompts, oldest first.
    pub passages: Vec<Passage>,
}

impl HistorySearch {
    /// Begins a search of the whole history.
    pub fn everywhere(cx: &mut CodexContext<'_>, prompts: Vec<PromptId>) {
        Self::new(prompts, None, WHOLE_HISTORY_TIMEOUT).ask_for_page(cx, None);
    }

    /// Begins a search that ends at `turn`.
    pub fn within(cx: &mut CodexContext<'_>, turn: RunId, prompts: Vec<PromptId>) {
        Self::new(prompts, Some(turn), ONE_TURN_TIMEOUT).ask_for_page(cx, None);
    }

    fn new(unsettled: Vec<PromptId>, within: Option<RunId>, timeout: Duration) -> Self {
        Self {
            within,
            timeout,
            pages_so_far: 0,
            is_ambiguous: false,
            findings: HistoryFindings { unsettled, ..HistoryFindings::default() },
        }
    }

    fn ask_for_page(mut self, cx: &mut CodexContext<'_>, cursor: Option<String>) {
        // The default view leaves out messages that joined a running turn.
        let params = json!({"threadId": cx.main, "itemsView": "full", "limit": TURNS_PER_PAGE, "cursor": cursor});
        self.pages_so_far += 1;
        let timeout = self.timeout;
        cx.call("thread/turns/list", params, CodexPurpose::History(self), Some(timeout));
    }

    /// Takes a page. Returns `None` while there are more pages to read.
    pub fn read_page(
        mut self,
        cx: &mut CodexContext<'_>,
        page: CodexResult<CodexPage<CodexTurn>>,
    ) -> Option<HistoryFindings> {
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
            Some(cursor) if !self.findings.unsettled.is_empty() && self.pages_so_far < MAX_PAGES => {
                self.ask_for_page(cx, Some(cursor));
                None
            }
            None if self.within.is_none() => Some(self.conclude()),
            _ => Some(self.findings),
        }
    }

    fn read_turn(&mut self, turn: &CodexTurn) {
        let HistoryFindings { fates, unsettled, passages } = &mut self.findings;
        let mut found = Vec::new();
        for echo in turn.echoes() {
            self.is_ambiguous |= echo.is_none();
            found.extend(unsettled.extract_if(.., |prompt| Some(&*prompt) == echo));
        }
        if !found.is_empty() {
            let (earlier, end) = turn.passages_and_end();
            passages.splice(..0, earlier);
            fates.extend(found.into_iter().map(|prompt| (prompt, PromptFate::Ran(turn.id.clone(), end.clone()))));
        }
    }

    /// Ends a search that has read every turn that could hold the prompts.
    fn conclude(mut self) -> HistoryFindings {
        if !self.is_ambiguous {
            let HistoryFindings { fates, unsettled, .. } = &mut self.findings;
            fates.extend(unsettled.drain(..).map(|prompt| (prompt, PromptFate::NeverReceived)));
        }
        self.findings
    }
}

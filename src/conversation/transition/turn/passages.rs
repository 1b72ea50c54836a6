//! What the agent writes before a run's last message, and where people get to see it.
//!
//! A reply to a steered message is posted at once. Short narration shows in the placeholder only. Anything else is
//! kept, and goes ahead of the turn's outcome.

use crate::conversation::FILE_LINE_PREFIX;
use crate::conversation::agent::{Passage, RunEnd};
use crate::conversation::transition::Transition;
use crate::conversation::watch::Observation;

/// The most characters of narration such as "Let me check the tests."
const NARRATION_CHARACTERS: usize = 400;
/// The most lines of narration.
const NARRATION_LINES: usize = 2;
/// How a sentence begins that announces what the agent is about to do.
const ANNOUNCEMENTS: [&str; 9] =
    ["let me", "let's", "i'll", "i will", "i'm going", "i need to", "now ", "next", "first"];

impl Transition<'_> {
    pub fn on_passage(&mut self, passage: Passage) {
        if passage.text.trim().is_empty() {
            return;
        }
        let is_narration = is_narration(&passage);
        let is_reply = std::mem::take(&mut self.live.owes_reply);
        self.observe(Observation::Progress);
        if is_narration && !is_reply {
            if self.saved.turn.is_some() {
                self.live.narration = Some(passage.text.trim().to_owned());
            }
            return;
        }
        self.live.narration = None;
        self.saved.passages.keep(passage.text);
        if is_reply || self.saved.passages.is_over_limit() || self.saved.turn.is_none() {
            self.post_unseen_passages();
            if !is_narration {
                self.note_responded();
            }
        }
    }

    /// Takes what the agent's history has after the last passage that the thread got before the agent went away.
    pub fn on_passages_from_history(&mut self, passages: Vec<Passage>) {
        let last_known = passages.iter().rposition(|passage| self.saved.passages.is_newest(passage));
        let first_new = last_known.map_or(0, |index| index + 1);
        for passage in passages.into_iter().skip(first_new) {
            if !is_narration(&passage) {
                self.on_passage(passage);
            }
        }
    }

    /// Posts a message that the agent meant for people to read now.
    pub fn on_interim_message(&mut self, text: &str) {
        self.observe(Observation::Progress);
        self.live.owes_reply = false;
        let text = self.saved.passages.take_text_before(text);
        self.post_answer(&text, None);
    }

    /// Posts the kept passages by themselves, as when the turn ends with no answer to put them ahead of.
    pub fn post_unseen_passages(&mut self) {
        if self.saved.passages.has_unseen() {
            let text = self.saved.passages.take_text();
            self.post_answer(&text, None);
        }
    }

    /// The run's end, with the kept passages as the start of its answer.
    ///
    /// A run with no answer has those passages as its answer, or else its last narration, if that reports a finding.
    pub(super) fn with_unseen_passages(&mut self, end: RunEnd) -> RunEnd {
        let passages = &mut self.saved.passages;
        match end {
            RunEnd::Answered(text) => RunEnd::Answered(passages.take_text_before(&text)),
            RunEnd::Silent if passages.has_unseen() => RunEnd::Answered(passages.take_text()),
            RunEnd::Silent => match self.live.narration.take() {
                Some(narration) if !announces_more(&narration) => RunEnd::Answered(narration),
                _ => RunEnd::Silent,
            },
            end => end,
        }
    }
}

/// Whether a passage is only a short word on the work under way.
fn is_narration(passage: &Passage) -> bool {
    let text = passage.text.trim();
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    !passage.finished
        && text.chars().nth(NARRATION_CHARACTERS).is_none()
        && lines.count() <= NARRATION_LINES
        && !text.contains(FILE_LINE_PREFIX)
}

/// Whether narration only says what the agent is about to do, and so answers nothing.
fn announces_more(narration: &str) -> bool {
    let text = narration.to_lowercase().replace('’', "'");
    let first_word = text.split_whitespace().next().unwrap_or_default();
    let last_sentence = text.rsplit(". ").next().unwrap_or_default();
    let begins_with_gerund = first_word.ends_with("ing") && !first_word.ends_with("thing");
    text.ends_with([':', '…'])
        || text.ends_with("...")
        || begins_with_gerund
        || ANNOUNCEMENTS.iter().any(|words| last_sentence.starts_with(words))
}

//! What the agent writes before a run's last message, and where people get to see it.
//!
//! A reply to a steered message is posted at once. Short narration shows in the placeholder only. Anything else is
//! kept, and goes ahead of the turn's outcome.

use uuid::Uuid;

use super::agent::{Passage, RunEnd};
use super::transition::Transition;
use super::watch::Observation;

/// Narration such as "Let me check the tests." has no more characters and no more lines than this.
const NARRATION_CHARACTERS: usize = 400;
const NARRATION_LINES: usize = 2;
/// How many bytes of passages are kept for the outcome. Beyond that they are posted at once.
const MAX_UNSEEN_BYTES: usize = 32 << 10;
const FINGERPRINT_BYTES: usize = 1024;

impl Passage {
    fn is_narration(&self) -> bool {
        let text = self.text.trim();
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        !self.finished
            && text.chars().nth(NARRATION_CHARACTERS).is_none()
            && lines.count() <= NARRATION_LINES
            && !text.contains(super::prompt::FILE_LINE_PREFIX)
    }

    /// Tells a passage from others by its beginning, without keeping its words.
    fn fingerprint(&self) -> u64 {
        let text = self.text.trim();
        let beginning = &text.as_bytes()[..text.len().min(FINGERPRINT_BYTES)];
        Uuid::new_v5(&Uuid::NAMESPACE_OID, beginning).as_u64_pair().0
    }
}

/// Whether a short passage only says what the agent is about to do, and so answers nothing.
fn announces_more(text: &str) -> bool {
    const OPENINGS: [&str; 9] =
        ["let me", "let's", "i'll", "i will", "i'm going", "i need to", "now ", "next", "first"];
    let text = text.to_lowercase().replace('’', "'");
    let last_sentence = text.rsplit(". ").next().unwrap_or_default();
    let is_gerund =
        text.split_whitespace().next().is_some_and(|word| word.ends_with("ing") && !word.ends_with("thing"));
    text.ends_with([':', '…'])
        || text.ends_with("...")
        || is_gerund
        || OPENINGS.iter().any(|it| last_sentence.starts_with(it))
}

impl Transition<'_> {
    pub(super) fn passage_written(&mut self, passage: Passage) {
        if passage.text.trim().is_empty() {
            return;
        }
        let is_narration = passage.is_narration();
        let is_reply = std::mem::take(&mut self.live.owes_reply);
        self.observe(Observation::Progress);
        if is_narration && !is_reply {
            if self.saved.turn.is_some() {
                self.live.narration = Some(passage.text.trim().to_owned());
            }
            return;
        }
        self.live.narration = None;
        self.saved.last_passage = Some(passage.fingerprint());
        self.saved.unseen.push(passage.text);
        let unseen_bytes: usize = self.saved.unseen.iter().map(String::len).sum();
        if is_reply || unseen_bytes > MAX_UNSEEN_BYTES || self.saved.turn.is_none() {
            self.post_unseen();
            if let Some(turn) = &mut self.saved.turn {
                turn.has_responded |= !is_narration;
            }
        }
    }

    /// Takes what the agent's history has after the last passage that the thread got before the agent went away.
    pub(super) fn passages_recalled(&mut self, passages: Vec<Passage>) {
        let known = passages.iter().rposition(|passage| Some(passage.fingerprint()) == self.saved.last_passage);
        for passage in passages.into_iter().skip(known.map_or(0, |last| last + 1)) {
            if !passage.is_narration() {
                self.passage_written(passage);
            }
        }
    }

    /// Posts a message that the agent meant for people to read now.
    pub(super) fn post_interim(&mut self, text: &str) {
        self.observe(Observation::Progress);
        self.live.owes_reply = false;
        let text = self.after_unseen(text);
        self.post_answer(&text, None);
    }

    /// Posts the kept passages by themselves, as when the turn ends with no answer to put them ahead of.
    pub(super) fn post_unseen(&mut self) {
        if !self.saved.unseen.is_empty() {
            let text = self.after_unseen("");
            self.post_answer(&text, None);
        }
    }

    /// The run's end, with the kept passages as the start of its answer. They are the answer if it has no other,
    /// and failing those a short finding is.
    pub(super) fn with_unseen(&mut self, end: RunEnd) -> RunEnd {
        match end {
            RunEnd::Answered(text) => RunEnd::Answered(self.after_unseen(&text)),
            RunEnd::Silent if !self.saved.unseen.is_empty() => RunEnd::Answered(self.after_unseen("")),
            RunEnd::Silent => match self.live.narration.take() {
                Some(last_words) if !announces_more(&last_words) => RunEnd::Answered(last_words),
                _ => RunEnd::Silent,
            },
            end => end,
        }
    }

    /// Takes the kept passages and puts `last` after them. A passage that the agent went on to repeat is left out.
    pub(super) fn after_unseen(&mut self, last: &str) -> String {
        let mut text = last.to_owned();
        for passage in std::mem::take(&mut self.saved.unseen).iter().rev() {
            if text.is_empty() {
                text = passage.clone();
            } else if !text.contains(passage.trim()) {
                text = format!("{}\n\n{text}", passage.trim_end());
            }
        }
        text
    }
}

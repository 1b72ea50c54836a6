//! The text that a run writes before its last message, as the journal or a transcript gives it.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::{TerminalClient, TerminalOut};
use crate::conversation::agent::{Event, RunEnd};
use crate::harness::draft::{Activity, AnswerDraft};
use crate::harness::terminal::connection::{RecordFile, ToTerminal};
use crate::process::Program;

/// How long the end of a run waits for a transcript that is behind the journal.
const TRANSCRIPT_LAG: Duration = Duration::from_secs(3);

/// The main agent's text in the open run, and how far its source has got.
#[derive(Default)]
pub struct RunText {
    draft: AnswerDraft,
    transcript: TranscriptPosition,
    /// How often the follower of the transcript has failed.
    follower_failures: u32,
    held_end: Option<HeldEnd>,
    /// The last run's answer, which a transcript that was too late for it must not bring up again.
    late_answer: Option<String>,
    /// Answers that the transcript shows a hook to have refused, oldest first, before the journal has named them.
    refused_answers: VecDeque<String>,
}

/// The end that the journal gave for the open run, held while the transcript catches up.
struct HeldEnd {
    end: RunEnd,
    since: Instant,
}

/// How much of the transcript has been read.
#[derive(Default, PartialEq)]
enum TranscriptPosition {
    /// The program has none, has not named it yet, or did not write the last prompt to it.
    #[default]
    Unknown,
    InRun,
    /// The whole of the newest run has been read.
    AtEnd,
}

impl RunText {
    /// Whether the run is over, but for the transcript.
    pub fn is_awaited(&self) -> bool {
        self.held_end.is_some()
    }

    pub fn discard_draft(&mut self) {
        self.draft = AnswerDraft::default();
    }

    pub fn on_transcript_began(&mut self) {
        self.transcript = TranscriptPosition::InRun;
        self.late_answer = None;
        self.discard_draft();
    }

    pub fn on_transcript_ended(&mut self) {
        self.transcript = TranscriptPosition::AtEnd;
    }

    /// Reports what is left of the run's text, and returns the run's end with its whole answer.
    pub fn close(&mut self, end: RunEnd, out: &mut TerminalOut) -> RunEnd {
        self.held_end = None;
        self.refused_answers.clear();
        self.late_answer = match &end {
            RunEnd::Answered(answer) if !self.has_reached(&end) => Some(answer.trim().to_owned()),
            _ => None,
        };
        let (passage, end) = self.draft.end(end);
        out.passage(passage);
        end
    }

    /// Whether the transcript has already gone past this end, so that the run goes on.
    fn take_refused(&mut self, end: &RunEnd) -> bool {
        let RunEnd::Answered(last) = end else { return false };
        self.refused_answers.pop_front().is_some_and(|refused| refused.trim_end().ends_with(last.trim()))
    }

    /// Whether the transcript has nothing more to say before this end.
    fn has_reached(&self, end: &RunEnd) -> bool {
        if self.transcript != TranscriptPosition::InRun {
            return true;
        }
        match end {
            RunEnd::Answered(last) => self.draft.text().is_some_and(|text| text.trim_end().ends_with(last.trim())),
            RunEnd::Interrupted => true,
            RunEnd::Silent | RunEnd::Failed(_) | RunEnd::FailedToBegin(_) | RunEnd::Overflowed(_) => false,
        }
    }
}

impl TerminalClient {
    pub(super) fn follow_transcript(&mut self, follower: Vec<String>, out: &mut TerminalOut) {
        if self.program.text.transcript == TranscriptPosition::Unknown {
            out.send(ToTerminal::Follow(RecordFile::Transcript, Program::new(follower)));
        }
        self.program.text.transcript = TranscriptPosition::InRun;
    }

    /// Has the next prompt try again. Only a second failure is reported, since a prompt that was stopped at once is
    /// never written.
    pub(super) fn on_transcript_lost(&mut self, cause: &str, out: &mut TerminalOut) {
        let text = &mut self.program.text;
        text.transcript = TranscriptPosition::Unknown;
        text.follower_failures += 1;
        if text.follower_failures == 2 {
            let title = self.profile.title();
            out.emit(Event::Warning(format!("Only the last message of each turn of {title} can be shown. {cause}")));
        }
    }

    pub(super) fn follow_text(&mut self, activity: Activity, out: &mut TerminalOut) {
        let text = &mut self.program.text;
        let is_sent_back = activity == Activity::SentBack;
        if let Some(passage) = text.draft.follow(activity)
            && text.late_answer.as_deref() != Some(passage.text.trim())
        {
            if is_sent_back {
                text.refused_answers.push_back(passage.text.clone());
            }
            out.emit(Event::Passage(passage));
        }
    }

    /// Ends the run as the journal says, once the transcript has caught up.
    pub(super) fn end_after_transcript(&mut self, end: RunEnd, out: &mut TerminalOut) {
        if self.run.as_ref().is_some_and(|run| run.is_in_journal) && !self.program.text.take_refused(&end) {
            self.program.text.held_end = Some(HeldEnd { end, since: out.now() });
            self.watch_transcript(out);
        }
    }

    pub(super) fn watch_transcript(&mut self, out: &mut TerminalOut) {
        let Some(HeldEnd { end, since }) = &self.program.text.held_end else { return };
        if self.program.text.has_reached(end) || !self.stops.is_empty() || out.clock.passed(TRANSCRIPT_LAG, *since) {
            self.stop_awaiting_transcript(out);
        }
    }

    pub(super) fn stop_awaiting_transcript(&mut self, out: &mut TerminalOut) {
        if let Some(held) = self.program.text.held_end.take() {
            self.end_run(held.end, out);
        }
    }
}

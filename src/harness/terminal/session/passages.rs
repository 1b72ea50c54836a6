//! The text that a run writes before its last message, as the journal or a transcript gives it.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Effect, Session};
use crate::conversation::Time;
use crate::conversation::agent::{Event, RunEnd};
use crate::harness::draft::{Activity, Draft};
use crate::process::Program;

/// How long the end of a run waits for a transcript that is behind the journal.
const TRANSCRIPT_LAG: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Text {
    draft: Draft,
    transcript: Transcript,
    /// How often its reader has failed.
    failures: u32,
    /// The end that the journal gave for the open run, and when, while the transcript catches up.
    held_end: Option<(RunEnd, Time)>,
    /// The last run's answer, which a transcript that was too late for it must not bring up again.
    late_answer: Option<String>,
    /// Answers that the transcript shows a hook to have refused, oldest first, before the journal has named them.
    refused_answers: VecDeque<String>,
}

#[derive(Default, PartialEq)]
enum Transcript {
    /// The program has none, has not named it yet, or did not write the last prompt to it.
    #[default]
    Unknown,
    InRun,
    /// It has the whole of the newest run.
    AtEnd,
}

impl Text {
    /// Whether the run is over, but for the transcript.
    pub fn is_awaited(&self) -> bool {
        self.held_end.is_some()
    }

    pub fn forget(&mut self) {
        self.draft = Draft::default();
    }

    /// Whether the transcript has already gone past this end, so that the run goes on.
    fn take_refused(&mut self, end: &RunEnd) -> bool {
        let RunEnd::Answered(last) = end else { return false };
        self.refused_answers.pop_front().is_some_and(|refused| refused.trim_end().ends_with(last.trim()))
    }

    fn has_reached(&self, end: &RunEnd) -> bool {
        match end {
            _ if self.transcript != Transcript::InRun => true,
            RunEnd::Answered(last) => self.draft.text().is_some_and(|text| text.trim_end().ends_with(last.trim())),
            RunEnd::Interrupted => true,
            RunEnd::Silent | RunEnd::Failed(_) | RunEnd::Overflowed(_) => false,
        }
    }
}

impl Session {
    pub(super) fn follow_transcript(&mut self, follower: Vec<String>) {
        if self.process.text.transcript == Transcript::Unknown {
            self.effects.push(Effect::FollowTranscript(Program::new(follower)));
        }
        self.process.text.transcript = Transcript::InRun;
    }

    /// The next prompt tries again. A single failure is no news, as a prompt that was stopped at once is never written.
    pub fn transcript_lost(&mut self, cause: &str, now: Time) {
        self.process.text.transcript = Transcript::Unknown;
        self.process.text.failures += 1;
        if self.process.text.failures == 2 {
            let title = self.profile.title();
            self.emit(Event::Warning(format!("Only the last message of each turn of {title} can be shown. {cause}")));
        }
        self.tick(now);
    }

    pub(super) fn transcript_began(&mut self) {
        self.process.text.transcript = Transcript::InRun;
        self.process.text.late_answer = None;
        self.process.text.forget();
    }

    pub(super) fn transcript_ended(&mut self) {
        self.process.text.transcript = Transcript::AtEnd;
    }

    pub(super) fn follow_text(&mut self, activity: Activity) {
        let text = &mut self.process.text;
        let is_sent_back = activity == Activity::SentBack;
        if let Some(passage) = text.draft.follow(activity)
            && text.late_answer.as_deref() != Some(passage.text.trim())
        {
            if is_sent_back {
                text.refused_answers.push_back(passage.text.clone());
            }
            self.emit(Event::Passage(passage));
        }
    }

    pub(super) fn end_after_transcript(&mut self, end: RunEnd) {
        if self.run.as_ref().is_some_and(|run| run.journaled) && !self.process.text.take_refused(&end) {
            self.process.text.held_end = Some((end, self.clock.now));
            self.watch_transcript();
        }
    }

    pub(super) fn watch_transcript(&mut self) {
        let Some((end, since)) = &self.process.text.held_end else { return };
        if self.process.text.has_reached(end) || !self.stops.is_empty() || self.clock.passed(TRANSCRIPT_LAG, *since) {
            self.stop_awaiting_transcript();
        }
    }

    pub(super) fn stop_awaiting_transcript(&mut self) {
        if let Some((end, _)) = self.process.text.held_end.take() {
            self.end_run(end);
        }
    }

    /// Reports what is left of the run's text, and returns the run's end with its whole answer.
    pub(super) fn close_text(&mut self, end: RunEnd) -> RunEnd {
        let text = &mut self.process.text;
        text.held_end = None;
        text.refused_answers.clear();
        text.late_answer = match &end {
            RunEnd::Answered(answer) if !text.has_reached(&end) => Some(answer.trim().to_owned()),
            _ => None,
        };
        let (passage, end) = text.draft.end(end);
        if let Some(passage) = passage {
            self.emit(Event::Passage(passage));
        }
        end
    }
}

//! A run, from its start until the journal or the screen shows that it is over.

use std::time::Duration;

use tokio::time::Instant;

use super::{TerminalClient, TerminalOut};
use crate::conversation::agent::{Event, RunEnd, Tokens, UsageReport};
use crate::conversation::{RunId, SessionId};
use crate::harness::machine::MachineClock;
use crate::harness::recent::Recent;
use crate::harness::terminal::patterns::Appearance;
use crate::harness::terminal::run_output::{RunAnchor, ScreenVerdict};

/// How long a run may take to show in the journal.
const JOURNAL_LAG: Duration = Duration::from_secs(3);
/// How long a program may take to look busy, if it has a way to and has written nothing.
const SLOW_START: Duration = Duration::from_secs(4);
/// How long an error must stand before the text above it is reported. It is shorter than any settling time.
const ERROR_STEADY: Duration = Duration::from_millis(500);
/// How many of a run's screens are remembered, so that an animation that repeats them is not progress.
const REMEMBERED_SCREENS: usize = 32;

/// The open run.
pub struct TerminalRun {
    id: RunId,
    pub anchor: RunAnchor,
    pub opened_at: Instant,
    /// How often the program had set to work before.
    starts_before: u64,
    has_looked_busy: bool,
    /// The journal has mentioned its beginning, so the next end in the journal is this run's.
    pub is_in_journal: bool,
    /// The fingerprints of its latest screens.
    recent_screens: Recent<u64, REMEMBERED_SCREENS>,
    /// The cause of the retry that is under way.
    retry: Option<String>,
    idle: Option<IdleRun>,
    /// The text above an error that has been reported already.
    reported_before_error: Option<String>,
}

/// A run that looks over, and that the core ends if it stays so.
struct IdleRun {
    end: RunEnd,
    /// When the core last began to count the settling time.
    since: Instant,
}

impl TerminalClient {
    /// Opens a run for the submitted prompt or, with none, for work that the program has begun by itself.
    pub(super) fn open_run(&mut self, out: &mut TerminalOut) {
        let id = RunId::from(self.next_id());
        out.emit(Event::RunStarted(id.clone()));
        let (anchor, starts_before) = match self.take_submitted_prompt() {
            Some(prompt) => {
                out.emit(Event::Received(prompt.id));
                (prompt.anchor, prompt.starts_before)
            }
            None => (self.anchor_run(String::new(), out.now()), self.program.screen.status().starts),
        };
        if !self.profile.patterns().reports_status && self.launch.session.is_none() {
            // This session cannot be resumed. With a name, the next start reports it as lost, and the thread is told.
            let session = SessionId::from(self.launch.name.clone());
            self.launch.session = Some(session.clone());
            out.emit(Event::Session(session));
        }
        self.follow_journal(out);
        self.program.is_journal_behind = false;
        self.run = Some(TerminalRun {
            id,
            anchor,
            opened_at: out.now(),
            starts_before,
            has_looked_busy: false,
            is_in_journal: false,
            recent_screens: Recent::default(),
            retry: None,
            idle: None,
            reported_before_error: None,
        });
    }

    pub(super) fn end_run(&mut self, end: RunEnd, out: &mut TerminalOut) {
        let Some(run) = self.run.take() else { return };
        let end = self.program.text.close(end, out);
        self.program.is_journal_behind = !run.is_in_journal;
        self.close_dialogs_of_run(out);
        out.emit(Event::RunEnded(run.id, end));
    }

    /// Ends a run that looks over. The core ends such a run without telling us.
    pub(super) fn end_idle_run(&mut self, out: &mut TerminalOut) {
        let Some(idle) = self.run.as_mut().and_then(|run| run.idle.take()) else { return };
        // The answer was taken from the screen, which shows all of the text.
        if matches!(idle.end, RunEnd::Answered(_)) {
            self.program.text.discard_draft();
        }
        self.end_run(idle.end, out);
    }

    /// Ends a run that has looked over for so long that the core has ended it.
    fn end_settled_run(&mut self, out: &mut TerminalOut) {
        let idle = self.run.as_ref().and_then(|run| run.idle.as_ref());
        if idle.is_some_and(|idle| out.now() >= idle.since + self.profile.abilities().settle) {
            self.end_idle_run(out);
        }
    }

    pub(super) fn on_journal_run_began(&mut self, out: &mut TerminalOut) {
        self.end_settled_run(out);
        if self.run.is_none() {
            if self.program.is_journal_behind && !self.has_submitted_prompt() {
                // This is the run that the screen has ended already.
                self.program.is_journal_behind = false;
            } else {
                self.open_run(out);
            }
        }
        if let Some(run) = &mut self.run {
            run.is_in_journal = true;
        }
    }

    /// Emits `event`, a step or mere progress, if a run is open.
    pub(super) fn report_progress(&mut self, event: Event, out: &mut TerminalOut) {
        self.end_settled_run(out);
        let Some(run) = &mut self.run else { return };
        run.retry = None;
        if let Some(idle) = &mut run.idle {
            idle.since = out.now();
        }
        out.emit(event);
    }

    /// Reports what the journal says of the open run's model or tokens.
    pub(super) fn report_usage(&self, model: Option<String>, tokens: Tokens, out: &mut TerminalOut) {
        if self.run.is_some() {
            // A helper's tokens are in a journal of its own.
            let is_incomplete = self.program.tasks.has_started_helper;
            out.emit(Event::Usage(UsageReport { model, tokens, is_incomplete, ..UsageReport::default() }));
        }
    }

    pub(super) fn watch_run(&mut self, out: &mut TerminalOut) {
        self.end_settled_run(out);
        if self.has_resumed_by_itself() {
            self.open_run(out);
        }
        self.watch_progress(out);
        match self.verdict(&mut out.clock) {
            Some(verdict) if self.stops.is_empty() => self.report_idle(verdict, out),
            // A Stop that is under way decides the run's end.
            Some(_) => {}
            None => self.report_busy(out),
        }
    }

    /// Whether a program with no journal has gone back to work unasked, which only its screen shows.
    fn has_resumed_by_itself(&self) -> bool {
        let patterns = self.profile.patterns();
        let is_at_rest = self.run.is_none() && self.prompt.is_none() && self.stops.is_empty();
        let has_had_prompt = self.program.first_ready_at.is_some();
        is_at_rest && has_had_prompt && !patterns.reports_status && patterns.shows_busy(&self.program.reading)
    }

    /// Reports a retry or progress that the screen shows.
    fn watch_progress(&mut self, out: &mut TerminalOut) {
        let retry = self.retry_on_screen();
        let Some(run) = &mut self.run else { return };
        let patterns = self.profile.patterns();
        let reading = &self.program.reading;
        let screen = &self.program.screen;
        let has_reported_start = patterns.reports_status && screen.status().starts > run.starts_before;
        run.has_looked_busy |= reading.appearance != Appearance::Ready || has_reported_start;
        if let Some(cause) = retry {
            if run.retry.as_ref() != Some(&cause) {
                run.retry = Some(cause.clone());
                out.emit(Event::Retrying(cause));
            }
        } else if let Some(fingerprint) = run.anchor.output(reading, screen.overflowed(), patterns).fingerprint()
            && !run.recent_screens.contains(&fingerprint)
        {
            run.recent_screens.add(fingerprint);
            self.report_progress(Event::Progress, out);
        }
    }

    /// The cause of the retry that the status lines show.
    fn retry_on_screen(&self) -> Option<String> {
        let reading = &self.program.reading;
        if reading.appearance != Appearance::Busy {
            return None;
        }
        let groups = self.profile.patterns().retry.as_ref()?.captures(reading.status_lines())?;
        Some(groups.iter().skip(1).flatten().map(|part| part.as_str()).collect::<Vec<_>>().join(": "))
    }

    /// How the open run ended, if it looks as if it has.
    pub(super) fn verdict(&self, clock: &mut MachineClock) -> Option<ScreenVerdict> {
        let run = self.run.as_ref()?;
        let program = &self.program;
        if program.reading.appearance != Appearance::Ready || !program.keyboard.is_empty() {
            return None;
        }
        let patterns = self.profile.patterns();
        let output = run.anchor.output(&program.reading, program.screen.overflowed(), patterns);
        let verdict = output.verdict(patterns.trusted_state(program.screen.status()));

        let should_look_busy =
            patterns.reports_status || (patterns.basic.busy.is_some() && verdict.end == RunEnd::Silent);
        if should_look_busy && !run.has_looked_busy && !clock.passed(SLOW_START, run.opened_at) {
            return None;
        }
        // The journal has the answer exactly, so it is worth a wait. An error is not.
        let awaits_journal = program.follows_journal && !run.is_in_journal && !matches!(verdict.end, RunEnd::Failed(_));
        if awaits_journal && !clock.passed(JOURNAL_LAG, run.opened_at) {
            return None;
        }
        Some(verdict)
    }

    fn report_idle(&mut self, ScreenVerdict { end, before_error }: ScreenVerdict, out: &mut TerminalOut) {
        let Some(run) = &mut self.run else { return };
        let is_new_end = run.idle.as_ref().is_none_or(|idle| idle.end != end);
        let mut since = run.idle.as_ref().map_or(out.now(), |idle| idle.since);
        if let Some(text) = before_error
            && run.reported_before_error.as_ref() != Some(&text)
            && out.clock.passed(ERROR_STEADY, since)
        {
            run.reported_before_error = Some(text.clone());
            out.emit(Event::InterimMessage(text));
            // To the core this message is progress.
            since = out.now();
        }
        run.idle = Some(IdleRun { end: end.clone(), since });
        if is_new_end {
            out.emit(Event::Idle(end));
        }
    }

    fn report_busy(&mut self, out: &mut TerminalOut) {
        if let Some(run) = &mut self.run
            && run.idle.take().is_some()
        {
            out.emit(Event::Busy);
        }
    }
}

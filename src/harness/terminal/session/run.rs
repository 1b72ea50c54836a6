//! A run, from its start to the word or the look that ends it.

use std::collections::VecDeque;
use std::time::Duration;

use super::Session;
use crate::conversation::agent::{Event, RunEnd, Usage};
use crate::conversation::{RunId, Time};
use crate::harness::terminal::patterns::{Look, is_match};
use crate::harness::terminal::turn::{Turn, Verdict};

/// How long a run may take to show in the journal.
const JOURNAL_LAG: Duration = Duration::from_secs(3);
/// How long a program may take to look busy, if it has a way to and has written nothing.
const SLOW_START: Duration = Duration::from_secs(4);
/// How long an error must stand before the text above it is posted. It is shorter than any settling.
const ERROR_STANDS: Duration = Duration::from_millis(500);
/// An animation that goes round no more than this many pictures is not progress.
const PICTURES: usize = 32;

pub struct Run {
    id: RunId,
    pub turn: Turn,
    pub opened: Time,
    /// How often the program had set to work before.
    starts: u64,
    seen_busy: bool,
    /// The journal has mentioned its beginning, so the next end in the journal is this run's.
    pub journaled: bool,
    pictures: VecDeque<u64>,
    retry: Option<String>,
    usage: Usage,
    idle: Option<Idle>,
    said: Option<String>,
}

struct Idle {
    end: RunEnd,
    /// When the core last began to count the settling time.
    since: Time,
}

impl Session {
    pub(super) fn open_run(&mut self) {
        let (prompt, turn, starts) = match self.take_submitted() {
            Some((prompt, turn, starts)) => (Some(prompt.id), turn, starts),
            None => (None, self.mark_turn(String::new()), self.process.screen.status().starts),
        };
        let id = RunId::from(self.next_id());
        self.emit(Event::RunStarted(id.clone()));
        if let Some(prompt) = prompt {
            self.emit(Event::Received(prompt));
        }
        if !self.profile.patterns().signals && self.start.session.is_none() {
            // It cannot be resumed. Naming it has the next start report it as lost, so that the thread is told.
            let session = self.start.session.insert(self.start.name.clone().into()).clone();
            self.emit(Event::Session(session));
        }
        self.follow();
        self.process.journal_behind = false;
        self.run = Some(Run {
            id,
            turn,
            opened: self.clock.now,
            starts,
            seen_busy: false,
            journaled: false,
            pictures: VecDeque::new(),
            retry: None,
            usage: Usage::default(),
            idle: None,
            said: None,
        });
    }

    pub(super) fn end_run(&mut self, end: RunEnd) {
        let Some(run) = self.run.take() else { return };
        let end = self.close_text(end);
        self.process.journal_behind = !run.journaled;
        self.close_asks_of_run();
        self.emit(Event::RunEnded(run.id, end));
    }

    /// Catches up with the core, which ends an idle run without telling.
    pub(super) fn close_idle_run(&mut self) {
        if let Some(idle) = self.run.as_mut().and_then(|run| run.idle.take()) {
            // The answer was taken from the screen, which shows all of the text.
            if matches!(idle.end, RunEnd::Answered(_)) {
                self.process.text.forget();
            }
            self.end_run(idle.end);
        }
    }

    fn close_settled_run(&mut self) {
        let idle = self.run.as_ref().and_then(|run| run.idle.as_ref());
        if idle.is_some_and(|idle| self.clock.now.since(idle.since) >= self.profile.abilities().settle) {
            self.close_idle_run();
        }
    }

    pub(super) fn journal_began(&mut self) {
        self.close_settled_run();
        if self.run.is_none() && (self.is_submitted() || !std::mem::take(&mut self.process.journal_behind)) {
            self.open_run();
        }
        if let Some(run) = &mut self.run {
            run.journaled = true;
        }
    }

    pub(super) fn progress(&mut self, event: Event) {
        self.close_settled_run();
        if let Some(run) = &mut self.run {
            run.retry = None;
            if let Some(idle) = &mut run.idle {
                idle.since = self.clock.now;
            }
            self.emit(event);
        }
    }

    pub(super) fn count(&mut self, change: impl FnOnce(&mut Usage)) {
        let Some(run) = &mut self.run else { return };
        let before = run.usage.clone();
        change(&mut run.usage);
        if run.usage != before {
            let usage = run.usage.clone();
            self.emit(Event::Usage(usage));
        }
    }

    pub(super) fn watch_run(&mut self) {
        self.close_settled_run();
        let (patterns, sight) = (self.profile.patterns(), &self.process.sight);
        // A program with no journal shows only on its screen that it has gone back to work.
        if self.run.is_none()
            && self.prompt.is_none()
            && self.stops.is_empty()
            && !patterns.signals
            && self.process.first_ready.is_some()
            && is_match(&patterns.basic.busy, sight.status_lines())
        {
            self.open_run();
        }
        self.watch_progress();
        match self.verdict() {
            // A Stop that is under way decides the run's end.
            Some(verdict) if self.stops.is_empty() => self.idle(verdict),
            Some(_) => {}
            None => self.busy(),
        }
    }

    fn watch_progress(&mut self) {
        let Some(run) = &mut self.run else { return };
        let (patterns, sight, screen) = (self.profile.patterns(), &self.process.sight, &self.process.screen);
        run.seen_busy |= sight.look != Look::Ready || patterns.signals && screen.status().starts > run.starts;
        let retry = patterns.retry.as_ref().and_then(|retry| retry.captures(sight.status_lines()));
        if let Some(retry) = retry.filter(|_| sight.look == Look::Busy) {
            let cause = retry.iter().skip(1).flatten().map(|part| part.as_str()).collect::<Vec<_>>().join(": ");
            if run.retry.replace(cause.clone()).as_ref() != Some(&cause) {
                self.emit(Event::Retrying(cause));
            }
        } else if let Some(picture) = run.turn.output(sight, screen.overflowed(), patterns).fingerprint()
            && !run.pictures.contains(&picture)
        {
            run.pictures.truncate(PICTURES - 1);
            run.pictures.push_front(picture);
            self.progress(Event::Progress);
        }
    }

    /// How the open run ended, if it looks as if it has.
    pub(super) fn verdict(&mut self) -> Option<Verdict> {
        let (run, process, patterns) = (self.run.as_ref()?, &self.process, self.profile.patterns());
        if process.sight.look != Look::Ready || !process.keyboard.is_empty() {
            return None;
        }
        let state = process.screen.status().state.filter(|_| patterns.signals);
        let verdict = run.turn.output(&process.sight, process.screen.overflowed(), patterns).verdict(state);
        let unstarted =
            !run.seen_busy && (patterns.signals || patterns.basic.busy.is_some() && verdict.end == RunEnd::Silent);
        // The journal has the answer exactly, so it is worth a wait. An error is not.
        let unjournaled = process.following && !run.journaled && !matches!(verdict.end, RunEnd::Failed(_));
        let early = unstarted && !self.clock.passed(SLOW_START, run.opened)
            || unjournaled && !self.clock.passed(JOURNAL_LAG, run.opened);
        (!early).then_some(verdict)
    }

    fn idle(&mut self, Verdict { end, before_error }: Verdict) {
        let Some(run) = &mut self.run else { return };
        let since = run.idle.as_ref().map_or(self.clock.now, |idle| idle.since);
        let before = run.idle.replace(Idle { end: end.clone(), since });
        let unsaid =
            before_error.filter(|text| run.said.as_ref() != Some(text) && self.clock.passed(ERROR_STANDS, since));
        if let Some(text) = unsaid {
            run.said = Some(text.clone());
            run.idle = Some(Idle { end: end.clone(), since: self.clock.now });
            self.emit(Event::InterimMessage(text));
        }
        if before.is_none_or(|before| before.end != end) {
            self.emit(Event::Idle(end));
        }
    }

    fn busy(&mut self) {
        if self.run.as_mut().and_then(|run| run.idle.take()).is_some() {
            self.emit(Event::Busy);
        }
    }
}

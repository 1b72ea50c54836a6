//! The program's dialogs, put to a person and answered by keys.

use std::collections::VecDeque;
use std::time::Duration;

use super::Session;
use crate::config::Permissions;
use crate::conversation::agent::{Ask, AskSubject, Event, Reply};
use crate::conversation::{AskId, Time};
use crate::harness::terminal::journal::Request;
use crate::harness::terminal::keyboard::Press;
use crate::harness::terminal::patterns::{Look, gist};

/// How long a dialog must stand, so that it is drawn whole and takes keys.
const STEADY: Duration = Duration::from_millis(300);
/// The same, while the composer is still shown. Claude Code reports a dialog that it holds back for as long as someone
/// seems to be typing, and keys would go into the composer.
const HELD_BACK: Duration = Duration::from_secs(10);
/// How long the journal may take to say what a dialog is about.
const JOURNAL_LAG: Duration = Duration::from_millis(1500);
/// A dialog that still stands this long after its answer is another like it, or the keys were lost.
const ASK_AGAIN: Duration = Duration::from_secs(5);
/// How many requests to come are remembered. The oldest go first.
const LIMIT: usize = 256;

#[derive(Default)]
pub struct Asks {
    expected: VecDeque<Request>,
    /// The gist of the dialog on the screen, and since when it has been that.
    shown: Option<(String, Time)>,
    open: Option<(AskId, Request)>,
    answered: Option<Answered>,
}

struct Answered {
    dialog: String,
    /// When the last key was pressed, for as long as the dialog has not gone.
    standing: Option<Time>,
}

impl Asks {
    pub fn expect(&mut self, request: Request) {
        self.expected.truncate(LIMIT - 1);
        self.expected.push_front(request);
    }

    pub fn forget(&mut self, key: &str) {
        self.expected.retain(|request| request.key != key);
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn answered(&self) -> Option<&str> {
        self.answered.as_ref().map(|answered| answered.dialog.as_str())
    }

    /// The request that a dialog is about. Among several that it could be, a guess might allow the wrong one.
    fn identify(&self, dialog: &str) -> Option<Request> {
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let dialog = squeeze(dialog);
        let mut matching = self.expected.iter().filter(|request| dialog.contains(&squeeze(&request.shown)));
        matching.next().filter(|_| matching.next().is_none()).cloned()
    }
}

impl Session {
    pub(super) fn watch_asks(&mut self) {
        let sight = &self.process.sight;
        let dialog = (sight.look == Look::Asking).then(|| gist(sight.dialog_text()));
        if dialog.as_ref() != self.asks.shown.as_ref().map(|(shown, _)| shown) {
            let is_next = self.asks.shown.is_none();
            if is_next && self.asks.answered.is_some() && self.prompt.is_none() && self.stops.is_empty() {
                // Keys that the last dialog did not need must not answer this one.
                self.process.keyboard.abandon_keys();
            }
            self.asks.shown = dialog.map(|dialog| (dialog, self.clock.now));
            if let Some(answered) = &mut self.asks.answered {
                answered.standing = None;
            }
            self.close_ask();
        }
        let Some((_, since)) = self.asks.shown else { return };
        if !self.process.keyboard.is_empty() {
            // The pages of a dialog that is being answered are not new dialogs.
            if let Some(answered) = &mut self.asks.answered {
                answered.standing = Some(self.clock.now);
            }
            return;
        }
        let standing = self.asks.answered.as_ref().and_then(|answered| answered.standing);
        let steady = if self.process.sight.composer.is_some() { HELD_BACK } else { STEADY };
        if self.asks.is_open()
            || !self.stops.is_empty()
            || !self.clock.passed(steady, since)
            || standing.is_some_and(|at| !self.clock.passed(ASK_AGAIN, at))
        {
            return;
        }
        match self.asks.identify(self.process.sight.dialog_text()) {
            Some(request) => self.ask(request),
            None if self.process.following && !self.clock.passed(JOURNAL_LAG, since) => {}
            None => self.ask(self.request_on_screen()),
        }
    }

    /// The dialog with what the turn has written above it, which may be where the command or the diff is.
    fn request_on_screen(&self) -> Request {
        let (sight, screen) = (&self.process.sight, &self.process.screen);
        let output = self.run.as_ref().map(|run| run.turn.output(sight, false, self.profile.patterns()).whole());
        Request::new(AskSubject::Screen(output.filter(|text| !text.is_empty()).unwrap_or_else(|| screen.picture())))
    }

    fn ask(&mut self, request: Request) {
        let is_question = matches!(request.subject, AskSubject::Questions(_));
        if !is_question && self.profile.agent().permissions == Permissions::Full {
            return self.answer(request, Reply::Allow);
        }
        let id = AskId::from(self.next_id());
        let Request { subject, files, helper, reason, .. } = request.clone();
        self.asks.open = Some((id.clone(), request));
        self.emit(Event::Asked(Ask { id, helper, reason, subject, files }));
    }

    pub(super) fn reply(&mut self, id: &AskId, reply: Reply) {
        // The keys must not reach a dialog that has just taken this one's place.
        if self.process.unread.is_some() && self.asks.is_open() {
            self.read_screen();
            self.watch_asks();
        }
        if let Some((_, request)) = self.asks.open.take_if(|(open, _)| open == id) {
            self.answer(request, reply);
        }
    }

    fn answer(&mut self, request: Request, reply: Reply) {
        let keys = &self.profile.patterns().basic;
        let presses = match (&reply, &request.subject) {
            (Reply::Answers(answers), AskSubject::Questions(_)) => self.profile.answer(&request, answers),
            (Reply::Deny | Reply::Answers(_), _) | (_, AskSubject::Questions(_)) => {
                keys.deny_keys.iter().map(Press::key).collect()
            }
            // The programs' own "don't ask again" writes to the user's settings.
            (Reply::Allow | Reply::AllowForThread, _) => keys.allow_keys.iter().map(Press::key).collect(),
        };
        self.process.keyboard.push_urgent(presses);
        self.asks.forget(&request.key);
        let dialog = self.process.sight.dialog_text().to_owned();
        self.asks.answered = Some(Answered { dialog, standing: Some(self.clock.now) });
    }

    pub(super) fn close_ask(&mut self) {
        if let Some((id, _)) = self.asks.open.take() {
            self.emit(Event::AskClosed(id));
        }
    }

    /// A helper's request outlives the run.
    pub(super) fn close_asks_of_run(&mut self) {
        self.asks.expected.retain(|request| request.helper.is_some());
        if self.asks.open.as_ref().is_some_and(|(_, request)| request.helper.is_none()) {
            self.close_ask();
        }
    }
}

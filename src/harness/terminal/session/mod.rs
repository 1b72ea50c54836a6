//! Every decision about one terminal program. Output, journal entries, instructions and the time go in, and effects
//! come out.

mod ask;
mod passages;
mod prompt;
mod run;
mod start;
mod stop;
mod tasks;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use self::ask::Asks;
use self::passages::Text;
use self::prompt::Pending;
use self::run::Run;
use self::start::Starting;
use self::stop::Stopping;
use self::tasks::Tasks;
use super::clock::Clock;
use super::journal::Note;
use super::keyboard::Keyboard;
use super::patterns::{Sight, last_lines};
use super::profile::{Profile, Start};
use super::screen::Screen;
use crate::conversation::Time;
use crate::conversation::agent::{AgentExit, Event, Instruction};
use crate::process::{Leftovers, Program};

/// The screen is read this long after output begins, so that a frame is read whole and a flood is not read often.
const FRAME: Duration = Duration::from_millis(40);
/// How much of the screen is quoted when the program exits.
const LAST_WORDS: usize = 20;

pub enum Effect {
    Emit(Event),
    Type(String),
    /// Run this, and pass its lines to [`Session::journal`].
    Follow(Program),
    /// The same for a second file. If that ends, call [`Session::transcript_lost`].
    FollowTranscript(Program),
    /// Leads to [`Session::strays_ended`].
    EndStrays(Leftovers, Duration),
    /// End the program, call [`Session::restarted`], and start it again.
    Restart,
    /// The program is of no further use.
    Fail(String),
}

pub struct Session {
    profile: Arc<dyn Profile>,
    start: Start,
    clock: Clock,
    effects: Vec<Effect>,
    /// [`Event::Ready`] has been sent, perhaps for an earlier process.
    announced: bool,
    /// Numbers runs, requests and tasks.
    serial: u64,
    prompt: Option<Pending>,
    run: Option<Run>,
    asks: Asks,
    stops: VecDeque<Stopping>,
    process: Process,
}

/// What a restart of the program leaves behind.
struct Process {
    screen: Screen,
    /// When the oldest output came that `sight` does not show yet.
    unread: Option<Time>,
    sight: Sight,
    keyboard: Keyboard,
    starting: Option<Starting>,
    following: bool,
    /// What the journal said after the end of a run that still waits for the transcript.
    waiting_notes: VecDeque<Note>,
    /// The last run ended before the journal had mentioned it.
    journal_behind: bool,
    /// When it became ready for the first prompt that it was given. Older processes are the program's own.
    first_ready: Option<Time>,
    tasks: Tasks,
    text: Text,
}

impl Process {
    fn new(rows: u16) -> Self {
        Self {
            screen: Screen::new(rows),
            unread: None,
            sight: Sight::default(),
            keyboard: Keyboard::default(),
            starting: Some(Starting::default()),
            following: false,
            waiting_notes: VecDeque::new(),
            journal_behind: false,
            first_ready: None,
            tasks: Tasks::default(),
            text: Text::default(),
        }
    }
}

impl Session {
    pub fn new(profile: Arc<dyn Profile>, start: Start, rows: u16) -> Self {
        let stage = if start.session.is_some() { "resuming the session" } else { "waiting for its prompt to appear" };
        Self {
            profile,
            start,
            clock: Clock::default(),
            effects: vec![Effect::Emit(Event::Stage(stage.to_owned()))],
            announced: false,
            serial: 0,
            prompt: None,
            run: None,
            asks: Asks::default(),
            stops: VecDeque::new(),
            process: Process::new(rows),
        }
    }

    /// What to start the program with. It names the session once there is one.
    pub fn start(&self) -> &Start {
        &self.start
    }

    /// Asks for the journal, unless it is followed already or cannot be found yet.
    pub fn follow(&mut self) {
        if !self.process.following
            && let Some(follower) = self.profile.follower(&self.start, self.process.screen.title())
        {
            self.process.following = true;
            self.effects.push(Effect::Follow(follower));
        }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// When [`Self::tick`] is next needed. Never, while the program waits for a prompt.
    pub fn deadline(&self) -> Option<Time> {
        self.clock.alarm
    }

    pub fn output(&mut self, bytes: &[u8], now: Time) {
        let replies = self.process.screen.feed(bytes);
        if !replies.is_empty() {
            self.effects.push(Effect::Type(replies));
        }
        self.clock.now = now;
        let unread = *self.process.unread.get_or_insert(now);
        if self.clock.passed(FRAME, unread) {
            self.tick(now);
        }
    }

    pub fn journal(&mut self, entry: &Value, now: Time) {
        self.clock.now = now;
        for note in self.profile.notes(entry) {
            if self.process.text.is_awaited() && !note.is_about_text() {
                self.process.waiting_notes.push_back(note);
            } else {
                self.apply_note(note);
            }
        }
        self.tick(now);
    }

    /// Applies the journal's notes in order. Those after a run's end wait until the transcript has reached that end.
    fn apply_waiting_notes(&mut self) {
        self.watch_transcript();
        while !self.process.text.is_awaited()
            && let Some(note) = self.process.waiting_notes.pop_front()
        {
            self.apply_note(note);
        }
    }

    fn apply_note(&mut self, note: Note) {
        match note {
            Note::Session(id) if self.start.session.as_ref() == Some(&id) => {}
            Note::Session(id) => {
                self.start.session = Some(id.clone());
                self.emit(Event::Session(id));
            }
            Note::Began => self.journal_began(),
            Note::Did(activity) => self.follow_text(activity),
            Note::Said(text) => self.emit(Event::InterimMessage(text)),
            Note::Picture(path) => self.emit(Event::Picture(path)),
            Note::Transcript(follower) => self.follow_transcript(follower),
            Note::TranscriptBegan => self.transcript_began(),
            Note::TranscriptEnded => self.transcript_ended(),
            Note::Ended(end) => self.end_after_transcript(end),
            Note::Progress => self.progress(Event::Progress),
            Note::Step(step) => self.progress(Event::Step(step)),
            Note::Model(model) => self.count(|usage| usage.model = Some(model)),
            Note::Tokens(tokens) => {
                self.count(|usage| usage.tokens = Some(usage.tokens.unwrap_or(0).saturating_add(tokens)))
            }
            Note::Wants(request) => self.asks.expect(request),
            Note::Settled(key) => {
                self.asks.forget(&key);
                self.progress(Event::Progress);
            }
            Note::Tasks(tasks) => self.list_tasks(tasks),
            Note::Delegated => self.process.tasks.delegated = true,
        }
    }

    pub fn journal_lost(&mut self, cause: &str, now: Time) {
        let title = self.profile.title();
        self.emit(Event::Warning(format!("Answers are now read from the screen of {title}. {cause}")));
        self.tick(now);
    }

    pub fn instruct(&mut self, instruction: Instruction, now: Time) {
        self.clock.now = now;
        while matches!(instruction, Instruction::Stop(_)) && self.process.text.is_awaited() {
            self.stop_awaiting_transcript();
            self.apply_waiting_notes();
        }
        match instruction {
            Instruction::Prompt(prompt) => self.accept(prompt),
            Instruction::Goal(_) => self.emit(Event::GoalAnswer(Err("A program in a terminal has no goals.".into()))),
            Instruction::Reply(id, reply) => self.reply(&id, reply),
            Instruction::Stop(order) => self.order_stop(order),
            Instruction::ShowScreen => self.emit(Event::Screen(self.process.screen.picture())),
        }
        self.tick(now);
    }

    /// Does whatever is due.
    pub fn tick(&mut self, now: Time) {
        self.clock = Clock { now, alarm: None };
        self.apply_waiting_notes();
        if let Some(unread) = self.process.unread {
            // Nothing is decided on a screen that is known to have changed.
            if !self.clock.passed(FRAME, unread) {
                return;
            }
            self.read_screen();
        }
        self.watch_start();
        if self.process.starting.is_none() {
            self.watch_prompt();
            self.watch_asks();
            if !self.process.text.is_awaited() {
                self.watch_run();
            }
            self.watch_tasks();
        }
        self.watch_stop();
        self.press_keys();
    }

    /// Why the program is gone, given how its process ended.
    pub fn exit(&self, ending: &str) -> AgentExit {
        let screen = self.process.screen.picture();
        if !self.announced && self.start.session.is_some() && self.profile.lost_session(&screen) {
            return AgentExit::SessionLost;
        }
        let cause = format!("{} {ending}", self.profile.title());
        match last_lines(&screen, LAST_WORDS) {
            "" => AgentExit::Failed(cause),
            last_words => AgentExit::Failed(format!("{cause}. Its screen ended with:\n{last_words}")),
        }
    }

    fn read_screen(&mut self) {
        let Process { screen, sight, unread, .. } = &mut self.process;
        *unread = None;
        self.profile.patterns().read(sight, screen.text(), screen.status(), self.asks.answered(), self.clock.now);
    }

    fn press_keys(&mut self) {
        while let Some(press) = self.process.keyboard.next(&self.process.sight, &mut self.clock) {
            self.effects.push(Effect::Type(press.keys));
            if press.submits {
                self.submitted();
            }
            // Whatever waits for this press gets its turn even if the program draws nothing.
            self.clock.passed(FRAME, self.clock.now);
        }
    }

    fn emit(&mut self, event: Event) {
        self.effects.push(Effect::Emit(event));
    }

    /// Gives up on a program whose screen shows something that only a person can deal with.
    fn fail_at_screen(&mut self, problem: &str) {
        let (title, screen) = (self.profile.title(), self.process.screen.picture());
        let lines = screen.lines().filter(|line| line.contains(char::is_alphanumeric)).collect::<Vec<_>>().join("\n");
        self.effects
            .push(Effect::Fail(format!("{title} {problem}. Its screen shows:\n{}", last_lines(&lines, LAST_WORDS))));
    }

    fn next_id(&mut self) -> String {
        self.serial += 1;
        format!("{}-{}", self.start.name, self.serial)
    }
}

#[cfg(test)]
mod tests;

//! Every decision about one terminal program, as a state machine.
//!
//! Each input is first noted. Then [`TerminalClient::advance`] looks at the whole state and does whatever is due.

mod dialogs;
mod passages;
mod prompt;
mod run;
mod start;
mod stop;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use self::dialogs::Dialogs;
use self::passages::RunText;
use self::prompt::PendingPrompt;
use self::run::TerminalRun;
use self::start::ProgramStartup;
use self::stop::TerminalStop;
use self::tasks::TerminalTasks;
use super::connection::{FromTerminal, RecordFile, ToTerminal};
use super::journal::{DialogDetails, JournalNote};
use super::keyboard::Keyboard;
use super::patterns::{ScreenReading, last_lines};
use super::profile::{Profile, TerminalLaunch};
use super::screen::Screen;
use crate::conversation::agent::{AgentExit, Catalog, Event, Tokens};
use crate::harness::machine::asks::OpenAsks;
use crate::harness::machine::{Machine, MachineEffect, MachineInput, Out};
use crate::harness::translate::wording::no_goals;

/// How long after output begins the screen is read. A redraw is then read whole, and a flood is not read often.
const READ_DELAY: Duration = Duration::from_millis(40);
/// How many lines of the screen are quoted when the program fails.
const QUOTED_LINES: usize = 20;

/// The clock and the effects of a [`TerminalClient`].
type TerminalOut = Out<ToTerminal>;

/// The state of our conversation with one terminal program, across its restarts.
pub struct TerminalClient {
    profile: Arc<dyn Profile>,
    /// What to start the program with. It names the session once there is one.
    launch: TerminalLaunch,
    /// [`Event::Ready`] has been sent, perhaps for an earlier process.
    has_reported_ready: bool,
    /// How many ids have been given to runs, asks and tasks.
    ids_so_far: u64,
    prompt: Option<PendingPrompt>,
    run: Option<TerminalRun>,
    dialogs: Dialogs,
    /// The ask for the dialog on the screen, if one is open.
    asks: OpenAsks<DialogDetails>,
    /// Stops are carried out one at a time, oldest first.
    stops: VecDeque<TerminalStop>,
    program: ProgramState,
}

/// What is known of the program's current process. A restart begins this afresh.
struct ProgramState {
    screen: Screen,
    /// When the oldest output came that `reading` does not show yet.
    unread_since: Option<Instant>,
    reading: ScreenReading,
    keyboard: Keyboard,
    /// How far its start has got. It is `None` once the program has reached its composer.
    startup: Option<ProgramStartup>,
    /// The follower of the journal has been started.
    follows_journal: bool,
    /// The last run ended before the journal had mentioned it.
    is_journal_behind: bool,
    /// What the journal said after the end of a run that still waits for the transcript.
    waiting_notes: VecDeque<JournalNote>,
    /// When it became ready for the first prompt that it was given. Older processes are the program's own.
    first_ready_at: Option<Instant>,
    tasks: TerminalTasks,
    text: RunText,
}

impl ProgramState {
    fn new(rows: u16, now: Instant) -> Self {
        Self {
            screen: Screen::new(rows),
            unread_since: None,
            reading: ScreenReading::blank(now),
            keyboard: Keyboard::default(),
            startup: Some(ProgramStartup::new(now)),
            follows_journal: false,
            is_journal_behind: false,
            waiting_notes: VecDeque::new(),
            first_ready_at: None,
            tasks: TerminalTasks::default(),
            text: RunText::default(),
        }
    }
}

impl Machine for TerminalClient {
    type Incoming = FromTerminal;
    type Outgoing = ToTerminal;

    fn handle(&mut self, input: MachineInput<FromTerminal>, out: &mut TerminalOut) {
        match input {
            MachineInput::Start => {
                let is_resuming = self.launch.session.is_some();
                let stage = if is_resuming { "resuming the session" } else { "waiting for its prompt to appear" };
                out.emit(Event::Stage(stage.to_owned()));
                self.start_program(out);
            }
            MachineInput::FromAgent(FromTerminal::Output(bytes)) => self.on_output(&bytes, out),
            MachineInput::FromAgent(FromTerminal::Record(record)) => self.on_record(&record, out),
            MachineInput::FromAgent(FromTerminal::FollowerLost(file, cause)) => match file {
                RecordFile::Journal => self.on_journal_lost(&cause, out),
                RecordFile::Transcript => self.on_transcript_lost(&cause, out),
            },
            MachineInput::FromAgent(FromTerminal::Closed) => return out.send(ToTerminal::End),
            MachineInput::FromAgent(FromTerminal::Ended { is_confirmed, .. }) if self.is_restarting() => {
                self.restart(is_confirmed, out);
            }
            MachineInput::FromAgent(FromTerminal::Ended { description, .. }) => {
                return out.push(MachineEffect::Exit(self.explain_exit(&description)));
            }
            MachineInput::Prompt(prompt) => self.accept_prompt(prompt, out),
            MachineInput::Goal(_) => out.emit(no_goals("A program in a terminal")),
            MachineInput::Reply(id, reply) => self.on_reply(&id, reply, out),
            MachineInput::Stop(order) => {
                while self.program.text.is_awaited() {
                    self.stop_awaiting_transcript(out);
                    self.apply_waiting_notes(out);
                }
                self.begin_stop(order, out);
            }
            MachineInput::ShowScreen => out.emit(Event::Screen(self.program.screen.visible_text())),
            MachineInput::ListCatalog => {
                let commands = self.profile.commands().iter().map(ToString::to_string).collect();
                out.emit(Event::Catalog(Catalog { commands, ..Catalog::default() }));
            }
            MachineInput::LeftoversEnded(_, count) => self.on_leftovers_ended(count, out),
            MachineInput::Tick
            | MachineInput::ToolResult(..)
            | MachineInput::WritersEnded(..)
            | MachineInput::SymlinksChecked { .. }
            | MachineInput::FileRead(..)
            | MachineInput::Stderr(_) => {}
        }
        self.advance(out);
    }
}

impl TerminalClient {
    pub fn new(profile: Arc<dyn Profile>, launch: TerminalLaunch, rows: u16, now: Instant) -> Self {
        Self {
            profile,
            launch,
            has_reported_ready: false,
            ids_so_far: 0,
            prompt: None,
            run: None,
            dialogs: Dialogs::default(),
            asks: OpenAsks::default(),
            stops: VecDeque::new(),
            program: ProgramState::new(rows, now),
        }
    }

    fn start_program(&mut self, out: &mut TerminalOut) {
        let Some(program) = self.profile.program(&self.launch) else {
            return out.push(MachineEffect::Exit(AgentExit::SessionLost));
        };
        if let Some(file) = self.profile.scratch_file(&self.launch) {
            out.send(ToTerminal::EmptyFile(file));
        }
        // The journal is followed first, so that nothing in it is missed.
        self.follow_journal(out);
        out.send(ToTerminal::Start(program));
    }

    /// Has the journal followed, unless it is already or cannot be found yet.
    fn follow_journal(&mut self, out: &mut TerminalOut) {
        if !self.program.follows_journal
            && let Some(follower) = self.profile.journal_follower(&self.launch, self.program.screen.title())
        {
            self.program.follows_journal = true;
            out.send(ToTerminal::Follow(RecordFile::Journal, follower));
        }
    }

    fn on_output(&mut self, bytes: &[u8], out: &mut TerminalOut) {
        let replies = self.program.screen.feed(bytes);
        if !replies.is_empty() {
            out.send(ToTerminal::Type(replies));
        }
        self.program.unread_since.get_or_insert(out.now());
    }

    fn on_record(&mut self, record: &Value, out: &mut TerminalOut) {
        for note in self.profile.notes(record) {
            if self.program.text.is_awaited() && !note.is_about_text() {
                self.program.waiting_notes.push_back(note);
            } else {
                self.apply_note(note, out);
            }
        }
    }

    /// Applies the journal's notes in order. Those after a run's end wait until the transcript has reached that end.
    fn apply_waiting_notes(&mut self, out: &mut TerminalOut) {
        self.watch_transcript(out);
        while !self.program.text.is_awaited()
            && let Some(note) = self.program.waiting_notes.pop_front()
        {
            self.apply_note(note, out);
        }
    }

    fn apply_note(&mut self, note: JournalNote, out: &mut TerminalOut) {
        match note {
            JournalNote::Session(id) if self.launch.session.as_ref() == Some(&id) => {}
            JournalNote::Session(id) => {
                self.launch.session = Some(id.clone());
                out.emit(Event::Session(id));
            }
            JournalNote::RunBegan => self.on_journal_run_began(out),
            JournalNote::RunEnded(end) => self.end_after_transcript(end, out),
            JournalNote::Activity(activity) => self.follow_text(activity, out),
            JournalNote::InterimMessage(text) => out.emit(Event::InterimMessage(text)),
            JournalNote::Picture(path) => out.emit(Event::Picture(path)),
            JournalNote::FollowTranscript(follower) => self.follow_transcript(follower, out),
            JournalNote::TranscriptBegan => self.program.text.on_transcript_began(),
            JournalNote::TranscriptEnded => self.program.text.on_transcript_ended(),
            JournalNote::Progress => self.report_progress(Event::Progress, out),
            JournalNote::Step(step) => self.report_progress(Event::Step(step), out),
            JournalNote::Model(model) => self.report_usage(Some(model), Tokens::default(), out),
            JournalNote::Tokens(tokens) => self.report_usage(None, tokens, out),
            JournalNote::DialogExpected(details) => self.dialogs.expect(details),
            JournalNote::CallEnded(key) => {
                self.dialogs.forget(&key);
                self.report_progress(Event::Progress, out);
            }
            JournalNote::Tasks(tasks) => self.list_tasks(tasks, out),
            JournalNote::HelperStarted => self.program.tasks.has_started_helper = true,
        }
    }

    fn on_journal_lost(&self, cause: &str, out: &mut TerminalOut) {
        let title = self.profile.title();
        out.emit(Event::Warning(format!("Answers are now read from the screen of {title}. {cause}")));
    }

    /// Does whatever is due. It asks for no tick while the program waits for a prompt.
    fn advance(&mut self, out: &mut TerminalOut) {
        self.apply_waiting_notes(out);
        if let Some(unread_since) = self.program.unread_since {
            // Nothing is decided on a screen that is known to have changed.
            if !out.clock.passed(READ_DELAY, unread_since) {
                return;
            }
            self.read_screen(out.now());
        }
        self.watch_start(out);
        if self.program.startup.is_none() {
            self.watch_prompt(out);
            self.watch_dialogs(out);
            if !self.program.text.is_awaited() {
                self.watch_run(out);
            }
            self.watch_tasks(out);
        }
        self.watch_stop(out);
        self.press_keys(out);
    }

    /// Says why the program is gone, given how its process ended.
    fn explain_exit(&self, description: &str) -> AgentExit {
        let screen = self.program.screen.visible_text();
        if !self.has_reported_ready && self.launch.session.is_some() && self.profile.shows_lost_session(&screen) {
            return AgentExit::SessionLost;
        }
        let cause = format!("{} {description}", self.profile.title());
        match last_lines(&screen, QUOTED_LINES) {
            "" => AgentExit::Failed(cause),
            quoted => AgentExit::Failed(format!("{cause}. Its screen ended with:\n{quoted}")),
        }
    }

    fn read_screen(&mut self, now: Instant) {
        let ProgramState { screen, reading, unread_since, .. } = &mut self.program;
        *unread_since = None;
        self.profile.patterns().read(reading, screen.text(), screen.status(), self.dialogs.last_answered(), now);
    }

    fn press_keys(&mut self, out: &mut TerminalOut) {
        while let Some(press) = self.program.keyboard.next(&self.program.reading, &mut out.clock) {
            out.send(ToTerminal::Type(press.keys));
            if press.submits {
                self.on_prompt_submitted(out.now());
            }
            // Whatever waits for this press goes on even if the program draws nothing.
            out.clock.wake_in(READ_DELAY);
        }
    }

    /// Gives up on a program whose screen shows something that only a person can deal with.
    fn fail_at_screen(&self, problem: &str, out: &mut TerminalOut) {
        let screen = self.program.screen.visible_text();
        let lines = screen.lines().filter(|line| line.contains(char::is_alphanumeric)).collect::<Vec<_>>().join("\n");
        let quoted = last_lines(&lines, QUOTED_LINES);
        out.fail(format!("{} {problem}. Its screen shows:\n{quoted}", self.profile.title()));
    }

    fn next_id(&mut self) -> String {
        self.ids_so_far += 1;
        format!("{}-{}", self.launch.name, self.ids_so_far)
    }
}

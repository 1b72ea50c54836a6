//! The helpers and commands that are alive, and whose they are.

mod scope;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

pub use self::scope::TaskScope;
use super::context::{CallFailure, CodexContext, CodexPurpose, CodexResult};
use super::stop::StopKey;
use crate::conversation::agent::{Event, Task, TaskKind};
use crate::conversation::{RunId, SessionId, TaskId};
use crate::harness::codex::wire::{
    BackgroundTerminal, CodexEvent, CodexItem, CodexNotification, CodexPage, CodexThreadStatus, ThreadReply,
    without_shell,
};
use crate::harness::recent::Recent;

/// How long to wait for a call that no Stop depends on, and for all the pages of a listing.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for each page of a listing after the first.
const NEXT_PAGE_TIMEOUT: Duration = Duration::from_secs(1);
/// How many ended commands are remembered.
const REMEMBERED_COMMANDS: usize = 32;

/// What Codex has running, as its notifications and listings have told.
#[derive(Default)]
pub struct CodexTasks {
    /// Every helper's thread, and the main one as the root.
    threads: BTreeMap<SessionId, TrackedThread>,
    commands: Vec<TrackedCommand>,
    /// The last commands that ended, so that a late listing does not bring one back.
    ended_commands: Recent<TaskId, REMEMBERED_COMMANDS>,
    /// What the core was last told.
    reported: Vec<Task>,
    may_have_changed: bool,
}

/// One of Codex's threads.
struct TrackedThread {
    parent: Option<SessionId>,
    name: Option<String>,
    /// Its latest turn.
    turn: Option<RunId>,
    is_running: bool,
    /// When that turn started or, before any, when the thread was first heard of.
    since: Instant,
}

/// A command that has begun and not ended.
pub struct TrackedCommand {
    pub id: TaskId,
    pub thread: SessionId,
    /// Codex's handle, which a command that waits for approval does not have yet.
    pub process: Option<String>,
    turn: Option<RunId>,
    since: Instant,
    line: String,
}

/// A listing of one thread's commands that is under way. It travels with each call as its purpose.
pub struct CommandListing {
    /// The Stop that waits for it.
    pub stop: Option<StopKey>,
    thread: SessionId,
    began: Instant,
    /// The commands on the pages so far.
    found: Vec<BackgroundTerminal>,
}

impl CodexTasks {
    pub fn on_notification(
        &mut self,
        cx: &mut CodexContext<'_>,
        CodexNotification { thread, turn, event }: &CodexNotification,
    ) {
        let is_helper = !cx.is_main(thread);
        match event {
            CodexEvent::TurnStarted { turn } if is_helper => self.begin_turn(cx, thread, &turn.id),
            CodexEvent::TurnCompleted { turn } if is_helper => {
                let latest = self.thread_mut(cx, thread).turn.get_or_insert_with(|| turn.id.clone());
                if *latest == turn.id {
                    self.end_turn(cx, thread);
                }
            }
            CodexEvent::Status { status: CodexThreadStatus::Active } => {}
            CodexEvent::Status { .. } | CodexEvent::Closed {} if is_helper => self.end_turn(cx, thread),
            CodexEvent::ItemStarted { item: CodexItem::CommandExecution { id, command, process_id, .. } } => {
                self.thread_mut(cx, thread);
                self.begin_command(TrackedCommand {
                    id: task_id(thread, id),
                    thread: thread.clone(),
                    process: process_id.clone(),
                    turn: turn.clone(),
                    since: cx.now(),
                    line: without_shell(command),
                });
            }
            CodexEvent::ItemCompleted { item: CodexItem::CommandExecution { id, .. } } => {
                let id = task_id(thread, id);
                self.commands.retain(|command| command.id != id);
                self.ended_commands.add(id);
                self.may_have_changed = true;
            }
            CodexEvent::ItemStarted { item } | CodexEvent::ItemCompleted { item } => {
                self.note_helpers(cx, thread, item)
            }
            _ => {}
        }
    }

    /// Makes the root follow the run, which has its own rules for when a turn is over.
    pub fn follow_main(&mut self, cx: &mut CodexContext<'_>, live: Option<&RunId>) {
        let main = cx.main.clone();
        if self.running_turn(&main) != live {
            self.end_turn(cx, &main);
            if let Some(turn) = live {
                self.begin_turn(cx, &main, turn);
            }
        }
    }

    pub fn on_described(&mut self, id: &SessionId, reply: CodexResult<ThreadReply>) {
        match (reply, self.threads.get_mut(id)) {
            (Ok(ThreadReply { thread: described, .. }), Some(thread)) => {
                thread.parent = thread.parent.take().or(described.parent_thread_id);
                thread.name = thread.name.take().or(described.agent_nickname);
                self.may_have_changed = true;
            }
            _ => tracing::debug!("Codex did not describe a helper"),
        }
    }

    /// Begins a listing of a thread's commands.
    pub fn list(cx: &mut CodexContext<'_>, thread: SessionId, stop: Option<StopKey>, timeout: Duration) {
        ask_for_page(cx, CommandListing { stop, thread, began: cx.now(), found: Vec::new() }, None, timeout);
    }

    /// Takes a page of a thread's commands. It asks for the next one, if there is one. An error ends the listing.
    pub fn read_page(
        &mut self,
        cx: &mut CodexContext<'_>,
        mut listing: CommandListing,
        page: CodexResult<CodexPage<BackgroundTerminal>>,
    ) -> CodexResult<()> {
        let page = match page {
            Ok(page) => page,
            Err(failure) if failure.says("thread not found") && !cx.is_main(&listing.thread) => {
                CodexPage { data: Vec::new(), next_cursor: None }
            }
            Err(failure) => return Err(failure),
        };
        listing.found.extend(page.data);
        if let Some(cursor) = page.next_cursor {
            if cx.now() > listing.began + CALL_TIMEOUT {
                return Err(CallFailure::TimedOut);
            }
            ask_for_page(cx, listing, Some(cursor), NEXT_PAGE_TIMEOUT);
        } else {
            self.take_listing(listing);
        }
        Ok(())
    }

    /// Takes Codex's word for a thread's commands, except for those that have begun or ended meanwhile.
    fn take_listing(&mut self, CommandListing { thread, began, found, .. }: CommandListing) {
        let found: Vec<_> = found.into_iter().map(|terminal| (task_id(&thread, &terminal.item_id), terminal)).collect();
        let listed = |command: &TrackedCommand| found.iter().any(|(id, _)| *id == command.id);
        self.commands.retain(|command| command.thread != thread || command.since > began || listed(command));
        for (id, terminal) in found {
            let process = Some(terminal.process_id);
            if let Some(command) = self.commands.iter_mut().find(|command| command.id == id) {
                command.process = process;
            } else if !self.ended_commands.contains(&id) {
                let thread = thread.clone();
                let line = terminal.command;
                self.commands.push(TrackedCommand { id, thread, process, turn: None, since: began, line });
            }
        }
        self.may_have_changed = true;
    }

    /// Forgets commands that were ended without Codex knowing.
    pub fn forget_commands(&mut self, scope: &TaskScope) {
        let ended: Vec<_> = self.commands_in(scope).map(|command| command.id.clone()).collect();
        self.commands.retain(|command| !ended.contains(&command.id));
        self.may_have_changed = true;
    }

    /// Tells the core of the tasks, if they have changed.
    pub fn report(&mut self, cx: &mut CodexContext<'_>) {
        if !std::mem::take(&mut self.may_have_changed) {
            return;
        }
        let helpers = self.running().filter(|&(thread, _)| !cx.is_main(thread)).map(|(thread, turn)| Task {
            id: task_id(thread, turn.as_str()),
            kind: TaskKind::Helper,
            title: self.name(thread),
        });
        // While a helper's turn runs, the helper stands for that turn's commands.
        let commands = self.commands.iter().filter(|command| {
            let in_running_turn = command.turn.is_some() && self.running_turn(&command.thread) == command.turn.as_ref();
            command.process.is_some() && (cx.is_main(&command.thread) || !in_running_turn)
        });
        let commands = commands.map(|command| Task {
            id: command.id.clone(),
            kind: TaskKind::Command,
            title: command.line.clone(),
        });
        let tasks: Vec<_> = helpers.chain(commands).collect();
        if tasks != self.reported {
            self.reported.clone_from(&tasks);
            cx.emit(Event::Tasks(tasks));
        }
    }

    /// What to call a helper.
    pub fn name(&self, helper: &SessionId) -> String {
        self.threads.get(helper).and_then(|thread| thread.name.as_deref()).unwrap_or("sub-agent").to_owned()
    }

    /// Whether `turn` is known to be over.
    pub fn has_ended(&self, thread: &SessionId, turn: &RunId) -> bool {
        self.threads.get(thread).is_some_and(|thread| thread.turn.is_some()) && self.running_turn(thread) != Some(turn)
    }

    fn running_turn(&self, thread: &SessionId) -> Option<&RunId> {
        self.threads.get(thread).filter(|thread| thread.is_running)?.turn.as_ref()
    }

    /// Each thread that is at work, with its turn.
    pub fn running(&self) -> impl Iterator<Item = (&SessionId, &RunId)> {
        self.threads
            .iter()
            .filter(|(_, thread)| thread.is_running)
            .filter_map(|(id, thread)| Some((id, thread.turn.as_ref()?)))
    }

    /// When the thread's latest turn began.
    pub fn since(&self, thread: &SessionId) -> Option<Instant> {
        self.threads.get(thread).map(|thread| thread.since)
    }

    /// How many threads lead from the root to this one.
    pub fn depth(&self, thread: &SessionId) -> usize {
        self.lineage(thread).count()
    }

    /// The thread, its parent, and so on.
    fn lineage<'a>(&'a self, thread: &'a SessionId) -> impl Iterator<Item = &'a SessionId> {
        std::iter::successors(Some(thread), |id| self.threads.get(*id)?.parent.as_ref()).take(self.threads.len() + 1)
    }

    /// Notes the helpers that an item of `parent` announces.
    fn note_helpers(&mut self, cx: &mut CodexContext<'_>, parent: &SessionId, item: &CodexItem) {
        let (children, path) = match item {
            CodexItem::CollabAgentToolCall { tool, receiver_thread_ids } if tool == "spawnAgent" => {
                (&receiver_thread_ids[..], None)
            }
            CodexItem::SubAgentActivity { kind, agent_thread_id, agent_path } if kind == "started" => {
                (std::slice::from_ref(agent_thread_id), agent_path.as_deref())
            }
            _ => return,
        };
        for child in children {
            let child = self.thread_mut(cx, child);
            child.parent = Some(parent.clone());
            child.name = path.and_then(|path| path.rsplit('/').next()).map(str::to_owned).or(child.name.take());
            self.may_have_changed = true;
        }
    }

    /// The thread with this id, which is added and asked about if it is new.
    ///
    /// A helper's first events can come before its announcement, and an interrupt can cost it that altogether.
    fn thread_mut(&mut self, cx: &mut CodexContext<'_>, id: &SessionId) -> &mut TrackedThread {
        self.threads.entry(id.clone()).or_insert_with(|| {
            if !cx.is_main(id) {
                cx.call("thread/read", json!({"threadId": id}), CodexPurpose::Describe(id.clone()), Some(CALL_TIMEOUT));
            }
            TrackedThread { parent: None, name: None, turn: None, is_running: false, since: cx.now() }
        })
    }

    fn begin_command(&mut self, command: TrackedCommand) {
        self.ended_commands.retain(|id| *id != command.id);
        self.commands.retain(|other| other.id != command.id);
        self.commands.push(command);
        self.may_have_changed = true;
    }

    fn begin_turn(&mut self, cx: &mut CodexContext<'_>, id: &SessionId, turn: &RunId) {
        let thread = self.thread_mut(cx, id);
        if thread.turn.as_ref() != Some(turn) {
            thread.turn = Some(turn.clone());
            thread.is_running = true;
            thread.since = cx.now();
            self.may_have_changed = true;
        }
    }

    fn end_turn(&mut self, cx: &mut CodexContext<'_>, id: &SessionId) {
        if let Some(thread) = self.threads.get_mut(id)
            && thread.is_running
        {
            thread.is_running = false;
            self.may_have_changed = true;
            // A command whose approval was cut short never ends, because it never began.
            if self.commands.iter().any(|command| command.thread == *id) {
                Self::list(cx, id.clone(), None, CALL_TIMEOUT);
            }
        }
    }
}

/// The id of a helper's turn or of a command, which Codex numbers within its thread.
fn task_id(thread: &SessionId, part: &str) -> TaskId {
    format!("{thread}/{part}").into()
}

fn ask_for_page(cx: &mut CodexContext<'_>, listing: CommandListing, cursor: Option<String>, timeout: Duration) {
    let params = json!({"threadId": listing.thread, "cursor": cursor});
    cx.call("thread/backgroundTerminals/list", params, CodexPurpose::List(listing), Some(timeout));
}

//! The helpers and commands that are alive, and whose they are.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Recent;
use super::port::{Failure, Listing, Outcome, Port, Purpose};
use super::stop;
use crate::conversation::agent::{Event, Task, TaskKind};
use crate::conversation::{RunId, SessionId, TaskId};
use crate::harness::codex::wire::{Item, News, Notification, Page, Terminal, ThreadReply, ThreadStatus, without_shell};

const PATIENCE: Duration = Duration::from_secs(10);
/// How long a helper that was announced is expected to take to start its first turn.
const STARTING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Work {
    /// The main thread too, as the root.
    threads: BTreeMap<SessionId, Thread>,
    commands: Vec<Command>,
    ended_commands: Recent<TaskId>,
    /// What the core was last told, and whether that may be out of date.
    published: Vec<Task>,
    changed: bool,
}

struct Thread {
    parent: Option<SessionId>,
    name: Option<String>,
    /// Its latest.
    turn: Option<RunId>,
    running: bool,
    /// When that turn started or, before any, when the thread was first heard of.
    since: Instant,
}

pub struct Command {
    pub id: TaskId,
    pub thread: SessionId,
    /// Codex's handle, which a command that waits for approval does not have yet.
    pub process: Option<String>,
    turn: Option<RunId>,
    since: Instant,
    line: String,
}

/// Some tasks, with the descendants and commands of the helpers among them.
#[derive(Clone)]
pub struct Selection {
    helpers: Vec<(SessionId, RunId)>,
    commands: Vec<TaskId>,
    /// When the oldest of them began.
    pub since: Option<Instant>,
}

/// The work that a Stop is aimed at.
#[derive(Clone)]
pub enum Scope {
    AllBut(Selection),
    Only(Selection),
}

impl Work {
    pub fn hear(&mut self, port: &mut Port, Notification { thread, turn, news }: &Notification) {
        let is_helper = *thread != port.main;
        match news {
            News::TurnStarted { turn } if is_helper => self.begin_turn(port, thread, &turn.id),
            News::TurnCompleted { turn } if is_helper => {
                let latest = self.meet(port, thread).turn.get_or_insert_with(|| turn.id.clone());
                if *latest == turn.id {
                    self.end_turn(port, thread);
                }
            }
            News::Status { status: ThreadStatus::Active } => {}
            News::Status { .. } | News::Closed {} if is_helper => self.end_turn(port, thread),
            News::ItemStarted { item: Item::CommandExecution { id, command, process_id } } => {
                self.meet(port, thread);
                let id = task_id(thread, id);
                self.ended_commands.remove(&id);
                self.commands.retain(|command| command.id != id);
                let (thread, process, turn) = (thread.clone(), process_id.clone(), turn.clone());
                self.commands.push(Command {
                    id,
                    thread,
                    process,
                    turn,
                    since: port.now,
                    line: without_shell(command),
                });
                self.changed = true;
            }
            News::ItemCompleted { item: Item::CommandExecution { id, .. } } => {
                let id = task_id(thread, id);
                self.commands.retain(|command| command.id != id);
                self.ended_commands.add(id);
                self.changed = true;
            }
            News::ItemStarted { item } | News::ItemCompleted { item } => self.adopt(port, thread, item),
            _ => {}
        }
    }

    /// Keeps the root in step with the run, which has its own rules for when a turn is over.
    pub fn follow_main(&mut self, port: &mut Port, live: Option<&RunId>) {
        let main = port.main.clone();
        if self.running_turn(&main) != live {
            self.end_turn(port, &main);
            if let Some(turn) = live {
                self.begin_turn(port, &main, turn);
            }
        }
    }

    pub fn described(&mut self, id: &SessionId, reply: Outcome<ThreadReply>) {
        match (reply, self.threads.get_mut(id)) {
            (Ok(ThreadReply { thread: described, .. }), Some(thread)) => {
                thread.parent = thread.parent.take().or(described.parent_thread_id);
                thread.name = thread.name.take().or(described.agent_nickname);
                self.changed = true;
            }
            _ => tracing::debug!("Codex did not describe a helper"),
        }
    }

    pub fn list(port: &mut Port, thread: SessionId, stop: Option<stop::Key>, patience: Duration) {
        ask_for_page(port, Listing { stop, thread, began: port.now, found: Vec::new() }, None, patience);
    }

    /// Takes Codex's word for a thread's commands. `None` while there are more pages to read.
    pub fn read_page(
        &mut self,
        port: &mut Port,
        mut listing: Listing,
        page: Outcome<Page<Terminal>>,
    ) -> Outcome<Option<()>> {
        let page = match page {
            Err(failure) if failure.says("thread not found") && listing.thread != port.main => {
                Page { data: Vec::new(), next_cursor: None }
            }
            page => page?,
        };
        listing.found.extend(page.data);
        if let Some(cursor) = page.next_cursor {
            if port.now > listing.began + PATIENCE {
                return Err(Failure::Silence);
            }
            ask_for_page(port, listing, Some(cursor), Duration::from_secs(1));
            return Ok(None);
        }
        self.take_listing(listing);
        Ok(Some(()))
    }

    fn take_listing(&mut self, Listing { thread, began, found, .. }: Listing) {
        let found: Vec<_> = found.into_iter().map(|terminal| (task_id(&thread, &terminal.item_id), terminal)).collect();
        let listed = |command: &Command| found.iter().any(|(id, _)| *id == command.id);
        self.commands.retain(|command| command.thread != thread || command.since > began || listed(command));
        for (id, terminal) in found {
            let process = Some(terminal.process_id);
            if let Some(command) = self.commands.iter_mut().find(|command| command.id == id) {
                command.process = process;
            } else if !self.ended_commands.contains(&id) {
                let (thread, line) = (thread.clone(), terminal.command);
                self.commands.push(Command { id, thread, process, turn: None, since: began, line });
            }
        }
        self.changed = true;
    }

    /// For commands that were ended behind Codex's back.
    pub fn forget_commands(&mut self, scope: &Scope) {
        let ended: Vec<_> = self.commands_in(scope).map(|command| command.id.clone()).collect();
        self.commands.retain(|command| !ended.contains(&command.id));
        self.changed = true;
    }

    pub fn publish(&mut self, port: &mut Port) {
        if !std::mem::take(&mut self.changed) {
            return;
        }
        let helpers = self.running().filter(|&(thread, _)| *thread != port.main).map(|(thread, turn)| Task {
            id: task_id(thread, turn.as_str()),
            kind: TaskKind::Helper,
            title: self.name(thread),
        });
        // While a helper's turn runs, the helper stands for that turn's commands.
        let commands = self.commands.iter().filter(|command| {
            let in_running_turn = command.turn.is_some() && self.running_turn(&command.thread) == command.turn.as_ref();
            command.process.is_some() && (command.thread == port.main || !in_running_turn)
        });
        let commands = commands.map(|command| Task {
            id: command.id.clone(),
            kind: TaskKind::Command,
            title: command.line.clone(),
        });
        let tasks: Vec<_> = helpers.chain(commands).collect();
        if tasks != self.published {
            self.published.clone_from(&tasks);
            port.emit(Event::Tasks(tasks));
        }
    }

    pub fn name(&self, helper: &SessionId) -> String {
        self.threads.get(helper).and_then(|thread| thread.name.as_deref()).unwrap_or("sub-agent").to_owned()
    }

    pub fn has_ended(&self, thread: &SessionId, turn: &RunId) -> bool {
        self.threads.get(thread).is_some_and(|thread| thread.turn.is_some()) && self.running_turn(thread) != Some(turn)
    }

    fn running_turn(&self, thread: &SessionId) -> Option<&RunId> {
        self.threads.get(thread).filter(|thread| thread.running)?.turn.as_ref()
    }

    pub fn running(&self) -> impl Iterator<Item = (&SessionId, &RunId)> {
        self.threads
            .iter()
            .filter(|(_, thread)| thread.running)
            .filter_map(|(id, thread)| Some((id, thread.turn.as_ref()?)))
    }

    /// When the thread's latest turn began.
    pub fn since(&self, thread: &SessionId) -> Option<Instant> {
        self.threads.get(thread).map(|thread| thread.since)
    }

    /// Until when a helper in `scope` may still be about to start its first turn.
    pub fn starting_until(&self, scope: &Scope) -> Option<Instant> {
        let starting = self.threads.iter().filter(|(_, thread)| thread.turn.is_none() && thread.parent.is_some());
        starting.filter(|(id, _)| self.covers(scope, id)).map(|(_, thread)| thread.since + STARTING).max()
    }

    /// A helper whose run has ended is selected only if `ended_too`.
    pub fn select(&self, tasks: &[TaskId], ended_too: bool) -> Selection {
        let helpers =
            self.threads.iter().filter(|(_, thread)| thread.running || ended_too).filter_map(|(id, thread)| {
                let turn = thread.turn.as_ref().filter(|turn| tasks.contains(&task_id(id, turn.as_str())))?;
                Some(((id.clone(), turn.clone()), thread.since))
            });
        let commands = self.commands.iter().filter(|command| tasks.contains(&command.id));
        let (helpers, mut starts): (Vec<_>, Vec<_>) = helpers.unzip();
        starts.extend(commands.clone().map(|command| command.since));
        Selection {
            helpers,
            commands: commands.map(|command| command.id.clone()).collect(),
            since: starts.into_iter().min(),
        }
    }

    /// Whether `scope` takes in what the thread is doing now.
    pub fn covers(&self, scope: &Scope, thread: &SessionId) -> bool {
        match scope {
            Scope::AllBut(spared) => !self.descends_from(spared, thread),
            Scope::Only(aimed) => self.descends_from(aimed, thread) && self.next_run(aimed, thread).is_none(),
        }
    }

    pub fn commands_in<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a Command> {
        self.commands.iter().filter(move |command| match scope {
            Scope::AllBut(spared) => {
                !spared.commands.contains(&command.id) && !self.descends_from(spared, &command.thread)
            }
            Scope::Only(aimed) => {
                let is_newer = self.next_run(aimed, &command.thread).is_some_and(|since| command.since >= since);
                aimed.commands.contains(&command.id) || (self.descends_from(aimed, &command.thread) && !is_newer)
            }
        })
    }

    /// Whether anything outside `scope` is alive.
    pub fn has_more_than(&self, scope: &Scope) -> bool {
        self.commands_in(scope).count() < self.commands.len() || self.running().any(|(id, _)| !self.covers(scope, id))
    }

    /// When a selected helper above `thread` was started again, which is other work.
    fn next_run(&self, selection: &Selection, thread: &SessionId) -> Option<Instant> {
        let (_, selected) = selection.helpers.iter().find(|(id, _)| id == thread)?;
        self.threads.get(thread).filter(|thread| thread.turn.as_ref() != Some(selected)).map(|thread| thread.since)
    }

    fn descends_from(&self, selection: &Selection, thread: &SessionId) -> bool {
        self.lineage(thread).any(|ancestor| selection.helpers.iter().any(|(id, _)| id == ancestor))
    }

    pub fn depth(&self, thread: &SessionId) -> usize {
        self.lineage(thread).count()
    }

    /// The thread, its parent, and so on.
    fn lineage<'a>(&'a self, thread: &'a SessionId) -> impl Iterator<Item = &'a SessionId> {
        std::iter::successors(Some(thread), |id| self.threads.get(*id)?.parent.as_ref()).take(self.threads.len() + 1)
    }

    fn adopt(&mut self, port: &mut Port, parent: &SessionId, item: &Item) {
        let (children, path) = match item {
            Item::CollabAgentToolCall { tool, receiver_thread_ids } if tool == "spawnAgent" => {
                (&receiver_thread_ids[..], None)
            }
            Item::SubAgentActivity { kind, agent_thread_id, agent_path } if kind == "started" => {
                (std::slice::from_ref(agent_thread_id), agent_path.as_deref())
            }
            _ => return,
        };
        for child in children {
            let child = self.meet(port, child);
            child.parent = Some(parent.clone());
            child.name = path.and_then(|path| path.rsplit('/').next()).map(str::to_owned).or(child.name.take());
            self.changed = true;
        }
    }

    /// A helper's first events can come before its announcement, and an interrupt can cost it that altogether.
    fn meet(&mut self, port: &mut Port, id: &SessionId) -> &mut Thread {
        self.threads.entry(id.clone()).or_insert_with(|| {
            if *id != port.main {
                port.call("thread/read", json!({"threadId": id}), Purpose::Describe(id.clone()), PATIENCE);
            }
            Thread { parent: None, name: None, turn: None, running: false, since: port.now }
        })
    }

    fn begin_turn(&mut self, port: &mut Port, id: &SessionId, turn: &RunId) {
        let thread = self.meet(port, id);
        if thread.turn.as_ref() != Some(turn) {
            (thread.turn, thread.running, thread.since) = (Some(turn.clone()), true, port.now);
            self.changed = true;
        }
    }

    fn end_turn(&mut self, port: &mut Port, id: &SessionId) {
        if self.threads.get_mut(id).is_some_and(|thread| std::mem::take(&mut thread.running)) {
            self.changed = true;
            // A command whose approval was cut short never ends, because it never began.
            if self.commands.iter().any(|command| command.thread == *id) {
                Self::list(port, id.clone(), None, PATIENCE);
            }
        }
    }
}

fn task_id(thread: &SessionId, part: &str) -> TaskId {
    format!("{thread}/{part}").into()
}

fn ask_for_page(port: &mut Port, listing: Listing, cursor: Option<String>, patience: Duration) {
    let params = json!({"threadId": listing.thread, "cursor": cursor});
    port.call("thread/backgroundTerminals/list", params, Purpose::List(listing), patience);
}

//! Codex's asks, from its request to our reply.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::context::CodexContext;
use super::tasks::CodexTasks;
use crate::conversation::agent::{Ask, Event, Reply};
use crate::conversation::{AskId, RunId, SessionId};
use crate::harness::codex::ask_request::{AskParams, AskRequest, ELICITATION, ReplyShape};
use crate::harness::codex::wire::{ChangeKind, CodexEvent, CodexFileChange, CodexItem, CodexNotification};
use crate::harness::json;
use crate::harness::machine::asks::OpenAsks;
use crate::harness::rpc::{RpcRequest, RpcRequestId};
use crate::harness::translate::mcp_servers::form_declined;

/// The open asks, and what is needed to show the next ones.
#[derive(Default)]
pub struct CodexAsks {
    open: OpenAsks<CodexAsk>,
    /// The changes to files that are under way, by thread and item id. An ask about one has no diff of its own.
    patches: BTreeMap<(SessionId, String), PendingPatch>,
}

/// A change to files that Codex may ask about.
struct PendingPatch {
    diff: String,
    files: Vec<PathBuf>,
}

/// What is kept of an open ask.
struct CodexAsk {
    request_id: RpcRequestId,
    thread: SessionId,
    turn: Option<RunId>,
    shape: ReplyShape,
}

impl CodexAsks {
    pub fn on_notification(&mut self, cx: &mut CodexContext<'_>, notification: &CodexNotification) {
        let thread = &notification.thread;
        match &notification.event {
            CodexEvent::ItemStarted { item: CodexItem::FileChange { id, changes, .. } }
            | CodexEvent::PatchUpdated { item_id: id, changes } => {
                let diff = changes.iter().map(unified_diff).collect();
                let files = changes.iter().flat_map(touched_files).collect();
                self.patches.insert((thread.clone(), id.clone()), PendingPatch { diff, files });
            }
            CodexEvent::ItemCompleted { item: CodexItem::FileChange { id, .. } } => {
                self.patches.remove(&(thread.clone(), id.clone()));
            }
            CodexEvent::TurnCompleted { .. } => self.patches.retain(|(owner, _), _| owner != thread),
            CodexEvent::Resolved { request_id } => {
                self.open.close(|ask| ask.request_id.0 == *request_id, cx.out);
            }
            _ => {}
        }
    }

    /// Opens an ask for a request, or declines it if it can't be shown. `folder` is the working folder.
    pub fn on_request(&mut self, cx: &mut CodexContext<'_>, tasks: &CodexTasks, folder: &Path, request: RpcRequest) {
        let RpcRequest { id: request_id, method, params } = request;
        if self.open.any(|ask| ask.request_id == request_id) {
            return;
        }
        let params: AskParams = json::read(&params);
        let thread = params.thread_id.as_deref().map_or_else(|| cx.main.clone(), SessionId::from);
        let patch = self.patches.get(&(thread.clone(), params.item_id.clone()));
        let Some(AskRequest { subject, shape }) = AskRequest::read(&method, &params, patch.map(|patch| &*patch.diff))
        else {
            cx.rpc.refuse(request_id, &method);
            return warn_of_declined(cx, &method);
        };
        let Some(subject) = subject else {
            cx.rpc.reply(request_id, shape.result_for(Reply::Deny));
            let (server, message) = params.server_and_message();
            return if method == ELICITATION {
                cx.emit(form_declined(server, message))
            } else {
                warn_of_declined(cx, &method)
            };
        };
        let ask = Ask {
            id: format!("{}#{}", params.item_id, request_id.0).into(),
            helper: if cx.is_main(&thread) { None } else { Some(tasks.name(&thread)) },
            reason: params.reason(folder),
            subject,
            // Permission to write under a whole folder is more than a change to these files.
            files: match patch {
                Some(patch) if params.grant_root.is_null() => patch.files.clone(),
                _ => Vec::new(),
            },
            class: params.class(folder),
            options: Vec::new(),
        };
        let turn = params.turn_id.as_deref().map(RunId::from);
        self.open.open(ask, CodexAsk { request_id, thread, turn, shape }, cx.out);
    }

    pub fn on_reply(&mut self, cx: &mut CodexContext<'_>, id: &AskId, reply: Reply) {
        if let Some(ask) = self.open.take(id) {
            cx.rpc.reply(ask.request_id, ask.shape.result_for(reply));
        }
    }

    /// Cancels the asks of the threads that are being stopped.
    pub fn cancel(&mut self, cx: &mut CodexContext<'_>, is_stopped: impl Fn(&SessionId) -> bool) {
        for ask in self.open.close(|ask| is_stopped(&ask.thread), cx.out) {
            cx.rpc.reply(ask.request_id, ask.shape.cancellation());
        }
    }

    /// Denies the asks whose turn has ended, which Codex may say only later. A cancellation could end the next turn.
    pub fn close_ended(&mut self, cx: &mut CodexContext<'_>, tasks: &CodexTasks) {
        let has_ended = |ask: &CodexAsk| ask.turn.as_ref().is_some_and(|turn| tasks.has_ended(&ask.thread, turn));
        for ask in self.open.close(has_ended, cx.out) {
            cx.rpc.reply(ask.request_id, ask.shape.result_for(Reply::Deny));
        }
    }
}

fn warn_of_declined(cx: &mut CodexContext<'_>, method: &str) {
    let warning = format!("Codex made a request that cannot be answered from Slack, so it was declined: {method}");
    cx.emit(Event::Warning(warning));
}

/// The file that is changed, and the one that it is moved to.
fn touched_files(CodexFileChange { path, kind, .. }: &CodexFileChange) -> impl Iterator<Item = PathBuf> {
    let moved = if let ChangeKind::Update { move_path } = kind { move_path.as_ref() } else { None };
    std::iter::once(path).chain(moved).map(PathBuf::from)
}

fn unified_diff(CodexFileChange { path, kind, diff }: &CodexFileChange) -> String {
    let signed = |sign: char| diff.split_inclusive('\n').map(|line| format!("{sign}{line}")).collect::<String>();
    let (old, new, body) = match kind {
        ChangeKind::Add => ("/dev/null", path.as_str(), signed('+')),
        ChangeKind::Delete => (path.as_str(), "/dev/null", signed('-')),
        ChangeKind::Update { move_path: Some(moved) } => (path.as_str(), moved.as_str(), diff.clone()),
        ChangeKind::Update { .. } | ChangeKind::Other => (path.as_str(), path.as_str(), diff.clone()),
    };
    let end = if body.is_empty() || body.ends_with('\n') { "" } else { "\n" };
    format!("--- {old}\n+++ {new}\n{body}{end}")
}

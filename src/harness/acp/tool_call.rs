//! What is remembered of a tool call until it finishes.

use serde::Serialize;
use tokio::time::Instant;

use super::permission::{command_line, touched_paths};
use super::wire::{ToolCallStatus, ToolCallUpdate, ToolKind};
use crate::conversation::agent::{AskSubject, FinishedStep, StepKind, StepOutcome};
use crate::harness::translate::steps::{exit_code_in, finished_step};

/// The most bytes of JSON in a remembered field. An ask usually repeats the fields anyway.
const MAX_FIELD_BYTES: usize = 256 << 10;

/// A tool call that has not finished.
pub struct OpenToolCall {
    pub id: String,
    pub began: Instant,
    pub approval: CallApproval,
    /// The newest value of each field, since an update carries only what has changed.
    pub known: ToolCallUpdate,
}

/// Where a tool call stands with the people in the thread.
#[derive(PartialEq)]
pub enum CallApproval {
    NotAsked,
    /// The call waits for a person or was denied, so nothing of it runs.
    Blocked,
    /// A person has allowed this, and the call need not ask for it twice.
    Allowed(AskSubject),
}

impl OpenToolCall {
    pub fn new(id: String, began: Instant) -> Self {
        Self { id, began, approval: CallApproval::NotAsked, known: ToolCallUpdate::default() }
    }

    pub fn runs_command(&self) -> bool {
        self.is_running(ToolKind::Execute) && !self.known.meta.is_mcp_tool_call
    }

    pub fn runs_helper(&self) -> bool {
        self.is_running(ToolKind::Think)
    }

    fn is_running(&self, kind: ToolKind) -> bool {
        self.approval != CallApproval::Blocked && self.known.kind == Some(kind)
    }

    /// Remembers the fields that `update` changes.
    pub fn remember(&mut self, update: &ToolCallUpdate) {
        remember_field(&mut self.known.kind, &update.kind);
        remember_field(&mut self.known.title, &update.title);
        remember_field(&mut self.known.raw_input, &update.raw_input);
        remember_field(&mut self.known.locations, &update.locations);
        remember_field(&mut self.known.content, &update.content);
        self.known.meta.is_mcp_tool_call |= update.meta.is_mcp_tool_call;
    }

    /// The steps that the call was, given the update that ends it.
    pub fn into_steps(mut self, last: &ToolCallUpdate) -> Vec<FinishedStep> {
        // The last update can have the output in the place of the title or of the diff.
        let files_before = touched_paths(&self.known);
        let title_before = self.known.title().map(str::to_owned);
        self.remember(last);
        let call = &self.known;
        let input = call.input();
        let outcome = match last.status {
            _ if self.approval == CallApproval::Blocked => StepOutcome::Denied,
            ToolCallStatus::Failed => StepOutcome::Failed,
            _ => StepOutcome::Done,
        };
        let files = if files_before.is_empty() { touched_paths(call) } else { files_before };
        let title = title_before.as_deref().or(call.title()).unwrap_or("A tool");
        match call.kind {
            _ if input.todos.is_some() => Vec::new(),
            Some(ToolKind::Execute) if let Some(command) = command_line(call, &input) => {
                let stated = last.raw_output.exit_code().or(last.meta.terminal_exit.exit_code());
                let error_output = if outcome == StepOutcome::Failed { last.text() } else { None };
                let code = stated.or_else(|| exit_code_in(&error_output?));
                vec![finished_step(StepKind::Command, &command, code.map_or(outcome, StepOutcome::Exited))]
            }
            Some(ToolKind::Edit) if !files.is_empty() => {
                files.iter().map(|file| finished_step(StepKind::Edit, &file.to_string_lossy(), outcome)).collect()
            }
            _ => vec![finished_step(StepKind::Tool, title, outcome)],
        }
    }

    /// Gives `stated` the remembered value of each field that it lacks.
    pub fn fill_in(&self, stated: &mut ToolCallUpdate) {
        fill_in_field(&mut stated.kind, &self.known.kind);
        fill_in_field(&mut stated.title, &self.known.title);
        fill_in_field(&mut stated.raw_input, &self.known.raw_input);
        fill_in_field(&mut stated.locations, &self.known.locations);
        fill_in_field(&mut stated.content, &self.known.content);
    }
}

/// Takes a field's new value, if it has one. After one that is too large to keep, the field is unknown.
fn remember_field<T: Clone + Serialize>(known: &mut Option<T>, update: &Option<T>) {
    let Some(value) = update else { return };
    let fits = serde_json::to_vec(value).is_ok_and(|json| json.len() <= MAX_FIELD_BYTES);
    *known = if fits { Some(value.clone()) } else { None };
}

fn fill_in_field<T: Clone>(stated: &mut Option<T>, known: &Option<T>) {
    if stated.is_none() {
        stated.clone_from(known);
    }
}

//! Sends a prompt in the mode that it calls for.

use serde_json::{Value, json};

use super::run::UnpromptedRuns;
use super::{ClaudeClient, ControlPurpose};
use crate::conversation::agent::{AgentCommand, Event};
use crate::harness::claude::{TITLE, permission_mode};
use crate::harness::machine::{Out, PreparedPrompt};
use crate::harness::translate::wording::no_such_skill;

/// Claude Code's name for the mode in which it plans.
const PLAN_MODE: &str = "plan";

/// Whether Claude Code is kept from writing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Planning {
    Off,
    On,
    /// A plan was allowed in the open run. A prompt that was composed before that must not undo it.
    JustAllowed,
}

impl ClaudeClient {
    pub(super) fn send_prompt(&mut self, prompt: PreparedPrompt, out: &mut Out) {
        let mut content = Vec::new();
        for image in prompt.images {
            let source = json!({"type": "base64", "media_type": image.file.media_type, "data": image.content_token});
            content.push(json!({"type": "image", "source": source}));
        }
        match &prompt.mode.command {
            None if prompt.text.trim().is_empty() => {}
            None => content.push(text(&prompt.text)),
            Some(AgentCommand::Compact) => content.push(command("compact", &prompt.text)),
            Some(AgentCommand::Skill { name, arguments }) => {
                if !self.catalog.skills.iter().any(|skill| skill.name == *name) {
                    return out.emit(Event::Refused(prompt.id, no_such_skill(TITLE, name)));
                }
                // Only the last block is read as a command, so the context before it stays text.
                content.extend([text(&prompt.text), command(name, arguments)]);
            }
        }
        self.choose_mode(prompt.mode.is_planning, out);
        out.send(json!({
            "type": "user",
            "uuid": prompt.id,
            "parent_tool_use_id": null,
            // Without this, `/clear` would run, and `@/path` would read a file with nobody asked.
            "client_composed": prompt.mode.command.is_none(),
            "message": {"role": "user", "content": content},
        }));
        self.unreceived.push(prompt.id);
        self.unprompted_runs = UnpromptedRuns::Shown;
    }

    /// Enters or leaves plan mode. A run that has entered it by itself stays in it.
    fn choose_mode(&mut self, is_planning: bool, out: &mut Out) {
        let is_at_rest = !self.run.is_shown() && self.unreceived.is_empty();
        let (planning, mode) = match self.planning {
            Planning::Off if is_planning => (Planning::On, PLAN_MODE),
            Planning::On if !is_planning && is_at_rest => (Planning::Off, permission_mode(self.settings.permissions)),
            _ => return,
        };
        self.planning = planning;
        self.send_control(json!({"subtype": "set_permission_mode", "mode": mode}), ControlPurpose::SetMode, out);
    }

    /// Takes Claude Code's word for its mode, unless that is from before a change which it has not confirmed yet.
    pub(super) fn note_mode(&mut self, mode: Option<&str>) {
        if self.controls.any(|purpose| *purpose == ControlPurpose::SetMode) {
            return;
        }
        match mode {
            Some(PLAN_MODE) => self.planning = Planning::On,
            Some(_) if self.planning == Planning::On => self.planning = Planning::Off,
            _ => {}
        }
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// A slash command. In its arguments too, a word that begins with `@` would read that file.
fn command(name: &str, arguments: &str) -> Value {
    let mut line = format!("/{name} ");
    for character in arguments.chars() {
        if character == '@' && !line.ends_with(|last: char| last.is_ascii_graphic()) {
            line.push('\\');
        }
        line.push(character);
    }
    text(line.trim_end())
}

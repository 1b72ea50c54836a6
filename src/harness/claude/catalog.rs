//! What Claude Code lists as it starts: its models, and its commands, among which are the skills.

use super::wire::{ClaudeCommand, ClaudeModel, ControlReply};
use crate::conversation::agent::{Catalog, Skill};
use crate::harness::translate::label;

/// The built-in commands that are only prompts. The others can change the session or its settings, and are not offered.
const BUILT_IN_SKILLS: [&str; 4] = ["code-review", "init", "security-review", "simplify"];

/// Reads the reply to `initialize`. `model` is the one that the process was started with.
pub fn read(reply: &ControlReply, model: Option<&str>) -> Catalog {
    let is_skill = |command: &&ClaudeCommand| {
        let is_built_in = command.builtin || command.source.is_none();
        !is_built_in || BUILT_IN_SKILLS.contains(&command.name.as_str())
    };
    let (skills, commands): (Vec<_>, Vec<_>) = reply.commands.iter().partition(is_skill);
    let mut models = Vec::new();
    for name in reply.models.iter().flat_map(ClaudeModel::names) {
        if !models.contains(&name) {
            models.push(name);
        }
    }
    let named = |name: &str| reply.models.iter().find(|listed| listed.names().any(|known| known == name));
    let in_use = model.and_then(named).or_else(|| named("default"));
    Catalog {
        models: models.into_iter().map(str::to_owned).collect(),
        efforts: in_use.iter().flat_map(|model| model.supported_effort_levels.texts()).map(str::to_owned).collect(),
        skills: skills.iter().map(|it| Skill { name: it.name.clone(), description: label(&it.description) }).collect(),
        commands: commands.iter().map(|command| command.name.clone()).collect(),
    }
}

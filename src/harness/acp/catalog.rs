//! What an ACP agent has listed of its models, levels of effort and commands.

use super::wire::{AvailableCommand, SessionConfig};
use crate::conversation::agent::{AgentCommand, Catalog, Skill};
use crate::harness::translate::label;
use crate::harness::translate::wording::no_such_skill;

/// Commands that change the session, its permissions or its sign-in. The protocol does not tell them from skills.
const CONTROL_COMMANDS: [&str; 37] = [
    "add-dir",
    "agents",
    "approval-mode",
    "approvals",
    "auth",
    "auto-mode-setup",
    "autocompact",
    "clear",
    "compact",
    "compress",
    "config",
    "directory",
    "effort",
    "extensions",
    "fast",
    "fewer-permission-prompts",
    "goal",
    "hooks",
    "login",
    "logout",
    "loop",
    "mcp",
    "memory",
    "mode",
    "model",
    "new",
    "output-style",
    "permissions",
    "plan",
    "reload-plugins",
    "restore",
    "resume",
    "schedule",
    "settings",
    "trust",
    "update-config",
    "yolo",
];
/// How many commands are remembered.
const MAX_COMMANDS: usize = 1000;

/// The agent's lists, as they last were.
#[derive(Default)]
pub struct AcpCatalog {
    models: Vec<String>,
    efforts: Vec<String>,
    /// The commands, which come in an update of their own, soon after the session has opened or never.
    commands: Option<Vec<AvailableCommand>>,
}

impl AcpCatalog {
    /// Takes the lists from a reply or an update that has them.
    pub fn note_config(&mut self, config: &SessionConfig) {
        let owned = |names: Vec<&str>| names.into_iter().map(label).collect();
        let models = config.offered_models();
        if !models.is_empty() {
            self.models = owned(models);
            self.efforts = owned(config.effort_option().map(|option| option.values()).unwrap_or_default());
        } else if let Some(option) = config.effort_option() {
            self.efforts = owned(option.values());
        }
    }

    pub fn note_commands(&mut self, commands: &[AvailableCommand]) {
        self.commands = Some(commands.iter().take(MAX_COMMANDS).cloned().collect());
    }

    pub fn has_commands(&self) -> bool {
        self.commands.is_some()
    }

    pub fn for_thread(&self) -> Catalog {
        let (skills, commands): (Vec<_>, Vec<_>) = self.commands.iter().flatten().partition(|it| is_skill(it));
        let skill = |it: &&AvailableCommand| Skill { name: label(plain_name(it)), description: label(&it.description) };
        Catalog {
            models: self.models.clone(),
            efforts: self.efforts.clone(),
            skills: skills.iter().map(skill).collect(),
            commands: commands.iter().map(|command| label(&command.name)).collect(),
        }
    }

    /// The prompt that runs a command, given the rest of its `text`. The error is a sentence for the thread.
    pub fn prompt_for(
        &self,
        command: &AgentCommand,
        text: &str,
        title: &str,
        is_opencode: bool,
    ) -> Result<String, String> {
        let mut listed = self.commands.iter().flatten();
        let line = match command {
            AgentCommand::Compact => match listed.find(|it| ["compact", "compress"].contains(&it.name.as_str())) {
                Some(found) => format!("/{} {text}", found.name),
                // It has the command, and does not list it.
                None if is_opencode => format!("/compact {text}"),
                None => return Err(format!("{title} has no command that compacts its session.")),
            },
            AgentCommand::Skill { name, arguments } => {
                let found = listed.find(|it| is_skill(it) && plain_name(it) == name);
                let found = &found.ok_or_else(|| no_such_skill(title, name))?.name;
                // codex-acp lists its skills with the `$` that runs them.
                let sign = if found.starts_with('$') { "" } else { "/" };
                format!("{sign}{found} {arguments}\n\n{text}")
            }
        };
        Ok(escape_expansions(line.trim_end()))
    }
}

fn is_skill(command: &AvailableCommand) -> bool {
    !command.name.is_empty() && !command.is_built_in() && !CONTROL_COMMANDS.contains(&command.name.as_str())
}

fn plain_name(command: &AvailableCommand) -> &str {
    command.name.trim_start_matches('$')
}

/// Escapes whatever in a command's line would read a file or run a shell.
///
/// Agents look for such marks after they have filled in a command's template, so also in its arguments.
fn escape_expansions(line: &str) -> String {
    line.replace("!`", "! `").replace("!{", "! {").replace('@', "@\u{200b}")
}

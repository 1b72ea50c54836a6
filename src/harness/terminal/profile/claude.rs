//! Claude Code's terminal interface. Its journal is a file that our hooks append their payloads to.
//! Hooks name only a run's last message, so the text before that is read from the session's transcript.

use std::path::PathBuf;
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::claude_hooks::{self, HOOKS};
use super::{
    DialogDetails, JournalNote, KNOWN_AGENT_ABILITIES, KeyPress, Profile, ScreenPatterns, TerminalLaunch, pattern,
};
use crate::config::{AgentConfig, GenericConfig, Permissions};
use crate::conversation::agent::{Abilities, AskSubject};
use crate::harness::terminal::typing::paste;
use crate::harness::{CheckUp, claude};
use crate::process::{Program, Site};

const ARROW_DOWN: &str = "\x1b[B";

static PATTERNS: LazyLock<ScreenPatterns> = LazyLock::new(|| ScreenPatterns {
    basic: GenericConfig {
        ready: pattern(r"^─{20}.*\n❯"),
        busy: Some(pattern(r"· esc to interrupt|^[·✢✳✶✻✽*] \S+…( \(|$)")),
        approval: Some(pattern(r"^─{20}.*\n(?:[^─\n].*\n|\n)* +❯ 1\. ")),
        error: Some(pattern(r"^(∷|  ⎿ ) ?(API Error|Invalid API key|Not logged in|Prompt is too long)|^∷ ")),
        ignore: Some(pattern(r"^[·✢✳✶✻✽*] |^ {40}|^ +⎿ +Tip: |\(ctrl\+b to run in background\)")),
        interrupt_keys: vec!["\x1b".into()],
        allow_keys: vec!["1".into()],
        deny_keys: vec!["\x1b".into()],
        prose: true,
    },
    reports_status: true,
    retry: Some(pattern(r"^\W+(.*) · [Rr]etrying in .*(attempt \d+/\d+)")),
    interrupted: Some(pattern("Interrupted · What should Claude do")),
    background: None,
});

/// The profile of Claude Code's terminal interface.
pub struct ClaudeProfile(pub AgentConfig);

impl Profile for ClaudeProfile {
    fn agent(&self) -> &AgentConfig {
        &self.0
    }

    fn title(&self) -> &str {
        claude::TITLE
    }

    fn abilities(&self) -> Abilities {
        Abilities { system_prompt: true, ..KNOWN_AGENT_ABILITIES }
    }

    fn variables(&self) -> &'static [&'static str] {
        claude::VARIABLES
    }

    fn resume_command(&self) -> Option<&'static str> {
        Some(claude::RESUME_COMMAND)
    }

    fn commands(&self) -> &'static [&'static str] {
        &claude::COMMANDS
    }

    fn check_up(&self, site: Site) -> BoxFuture<'static, CheckUp> {
        claude::harness(&self.0).check_up(site)
    }

    fn patterns(&self) -> &ScreenPatterns {
        &PATTERNS
    }

    fn program(&self, launch: &TerminalLaunch) -> Option<Program> {
        let hook = json!([{"hooks": [{"type": "command", "command": r#"cat >> "$TURNWATCH_HOOKS""#}]}]);
        let hooks: serde_json::Map<_, _> = HOOKS.iter().map(|&name| (name.to_owned(), hook.clone())).collect();
        let mode = claude::permission_mode(self.0.permissions);
        // Under `full`, the dialog of any other tool is allowed by pressing its key.
        let allow: &[&str] = match self.0.permissions {
            Permissions::Ask | Permissions::Edits => &[],
            Permissions::Full => &["Bash", "Edit", "Read", "WebFetch", "WebSearch"],
        };
        // Accepting a plan would change the permission mode.
        let settings =
            json!({"hooks": hooks, "permissions": {"allow": allow, "deny": ["EnterPlanMode", claude::WORKTREE_TOOL]}});
        let mut program = Program::new(&self.0.command);
        program.command.extend(["--permission-mode", mode, "--settings", &settings.to_string()].map(String::from));
        program.command.extend(launch.session.iter().map(|session| format!("--resume={session}")));
        program.command.extend(launch.model.iter().map(|model| format!("--model={model}")));
        program.command.extend(launch.briefing.iter().map(|text| format!("--append-system-prompt={text}")));
        program.environment.push(("TURNWATCH_HOOKS".into(), journal(launch).to_string_lossy().into()));
        // A Stop may end it just after an answer, which the resumed session must still have.
        program.environment.push((claude::EAGER_FLUSH_SWITCH.into(), "1".into()));
        if launch.own_folder {
            // Claude Code then does not ask whether to trust the folder.
            program.environment.push(("CLAUDE_CODE_SANDBOXED".into(), "1".into()));
        }
        Some(program)
    }

    fn shows_lost_session(&self, screen: &str) -> bool {
        screen.contains("No conversation found")
    }

    fn scratch_file(&self, launch: &TerminalLaunch) -> Option<PathBuf> {
        Some(journal(launch))
    }

    fn journal_follower(&self, launch: &TerminalLaunch, _: &str) -> Option<Program> {
        Some(Program::new(["tail", "-n", "+1", "-f", &journal(launch).to_string_lossy()]))
    }

    fn notes(&self, record: &Value) -> Vec<JournalNote> {
        claude_hooks::notes(record)
    }

    fn restores_prompt(&self) -> bool {
        true
    }

    fn wakes_when_task_ends(&self) -> bool {
        true
    }

    fn answer_presses(&self, dialog: &DialogDetails, answers: &[String]) -> Vec<KeyPress> {
        let AskSubject::Questions(questions) = &dialog.subject else { return Vec::new() };
        let number = |index: usize| KeyPress::key((index + 1).to_string());
        let mut presses = Vec::new();
        for (index, (question, answer)) in questions.iter().zip(answers).enumerate() {
            let is_multi_select = dialog.multi_select.contains(&index);
            // The field for free text comes after the options.
            let text_field = question.options.len();
            let text = KeyPress::key(paste(&answer.replace('\n', " ")));
            match question.options.iter().position(|option| option == answer) {
                Some(chosen) if is_multi_select => presses.extend([number(chosen), KeyPress::key("\t")]),
                Some(chosen) => presses.push(number(chosen)),
                None if is_multi_select => {
                    presses.extend(std::iter::repeat_n(KeyPress::key(ARROW_DOWN), text_field));
                    presses.extend([text, KeyPress::key(ARROW_DOWN), KeyPress::key("\r")]);
                }
                None => presses.extend([number(text_field), text, KeyPress::key("\r")]),
            }
        }
        // Anything but one single choice ends in a page to confirm.
        if questions.len() > 1 || !dialog.multi_select.is_empty() {
            presses.push(KeyPress::key("\r"));
        }
        presses
    }
}

/// The file that our hooks append their payloads to.
fn journal(launch: &TerminalLaunch) -> PathBuf {
    launch.state_folder.join("hooks.jsonl")
}

//! Puts an agent's finished steps in the thread's terms.

use crate::conversation::agent::{FinishedStep, StepKind, StepOutcome};

/// The most characters of a step's title. The bot keeps fewer, once it has redacted them.
const MAX_TITLE_CHARS: usize = 4000;

pub fn finished_step(kind: StepKind, title: &str, outcome: StepOutcome) -> FinishedStep {
    FinishedStep { kind, title: title.trim().chars().take(MAX_TITLE_CHARS).collect(), outcome }
}

/// The code on a line such as "Exit code 3", with which Claude Code begins a failed command's output.
pub fn exit_code_in(output: &str) -> Option<i32> {
    output.trim_start_matches("```").trim_start().lines().next()?.strip_prefix("Exit code ")?.trim().parse().ok()
}

//! The count of what a run has done, for the footer of its answer.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{FinishedStep, StepKind, StepOutcome};
use crate::conversation::fingerprint::short_fingerprint;
use crate::conversation::notice::StepCounts;

/// How many edited files are told apart.
const MAX_FILES: usize = 1000;

/// The commands that have run, and the files that have been edited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepTally {
    #[serde(rename = "commands")]
    commands: u32,
    /// A fingerprint of each path, since this is saved at every step.
    #[serde(rename = "files")]
    files: BTreeSet<u32>,
}

impl StepTally {
    pub fn add(&mut self, step: &FinishedStep) {
        match (step.kind, step.outcome) {
            (_, StepOutcome::Denied) => {}
            (StepKind::Command, _) => self.commands = self.commands.saturating_add(1),
            (StepKind::Edit, StepOutcome::Done) if self.files.len() < MAX_FILES => {
                self.files.insert(short_fingerprint(step.title.as_bytes()));
            }
            (StepKind::Edit | StepKind::Tool, _) => {}
        }
    }

    pub fn counts(&self) -> StepCounts {
        let files = self.files.len();
        StepCounts { commands: self.commands, files: files as u32, has_more_files: files == MAX_FILES }
    }
}

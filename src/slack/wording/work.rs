//! What a thread reads of the agent's work: its checklist, the footer of its answer, and `!log`.

use super::{Wording, count, dollars, one_line, short_duration};
use crate::conversation::agent::{FinishedStep, ItemStatus, StepKind, StepOutcome};
use crate::conversation::notice::{Footer, ShownChecklist, StepLog};
use crate::slack::render::Piece::{self, Line, Quote};
use crate::slack::render::{PostLayout, clipped};

/// The most of one item of a checklist that is shown, in bytes.
const ITEM_BYTES: usize = 200;

impl Wording {
    pub(super) fn checklist(&self, ShownChecklist { done, total, skipped, items }: &ShownChecklist) -> Piece {
        let mut lines = vec![format!("{done} of {total} done")];
        if *skipped > 0 {
            lines.push(format!("… {skipped} above"));
        }
        for item in items {
            let mark = match item.status {
                ItemStatus::Done => '✓',
                ItemStatus::UnderWay => '→',
                ItemStatus::Pending => '○',
            };
            lines.push(format!("{mark} {}", clipped(&one_line(&self.redactor.text(&item.text)), ITEM_BYTES)));
        }
        let below = total.saturating_sub(skipped + items.len());
        if below > 0 {
            lines.push(format!("… {below} more"));
        }
        Quote(lines.join("\n"))
    }

    pub(super) fn log(&self, StepLog { steps, earlier }: &StepLog) -> PostLayout {
        let lead = match (steps.len() as u64, u64::from(*earlier)) {
            (0, _) => return PostLayout::Short(vec![Line("The latest turn has no steps to show.".into())]),
            (shown, 0) => format!("The latest turn has finished {}:", count(shown, "step")),
            (shown, earlier) => format!("The last {shown} of the latest turn's {}:", count(shown + earlier, "step")),
        };
        let lines =
            Vec::from_iter(steps.iter().map(|step| format!("{:<8} {}", step_result(step), one_line(&step.title))));
        self.code_or_file(vec![Line(lead)], "log.txt", &lines.join("\n"), Vec::new())
    }
}

/// How a step ended, in a word or two.
pub fn step_result(step: &FinishedStep) -> String {
    match (step.outcome, step.kind) {
        (StepOutcome::Exited(code), _) => format!("exit {code}"),
        (StepOutcome::Done, StepKind::Edit) => "edited".into(),
        // Without an exit code, nothing says that it went well.
        (StepOutcome::Done, StepKind::Command) => "ran".into(),
        (StepOutcome::Done, StepKind::Tool) => "done".into(),
        (StepOutcome::Failed, _) => "failed".into(),
        (StepOutcome::Denied, _) => "denied".into(),
    }
}

/// The small line below an answer: its time, work, model, tokens and cost.
pub(super) fn footer(Footer { took, usage, steps }: &Footer) -> String {
    let took = took.map_or_else(|| "finished while the bot was down".to_owned(), short_duration);
    let commands = (steps.commands > 0).then(|| count(steps.commands, "command"));
    let at_least = if steps.has_more_files { "at least " } else { "" };
    let files = (steps.files > 0).then(|| format!("{at_least}{} edited", count(steps.files, "file")));
    let tokens = usage.tokens.map(|tokens| count(tokens, "token"));
    let cost = usage.cost.filter(|micros| *micros > 0).map(dollars);
    let parts = [Some(took), commands, files, usage.model.clone(), tokens, cost];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

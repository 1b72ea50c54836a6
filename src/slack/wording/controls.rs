//! What a thread reads of the agent's skills, models and levels of effort.

use super::{Wording, count, one_line};
use crate::conversation::agent::Skill;
use crate::conversation::notice::ListedSetting;
use crate::slack::render::Piece::{self, Line, Note, Quote};
use crate::slack::render::{PostLayout, clipped};

/// The most of a skill's description that is shown, in bytes.
const DESCRIPTION_BYTES: usize = 100;

impl Wording {
    pub(super) fn skills(&self, skills: &[Skill], more: usize) -> PostLayout {
        if skills.is_empty() {
            return PostLayout::Short(vec![Line("The agent has no skills here.".into())]);
        }
        let line = |Skill { name, description }: &Skill| {
            format!("{name}  {}", clipped(&one_line(&self.redactor.text(description)), DESCRIPTION_BYTES))
        };
        let lead = Line("`!skill &lt;name&gt; &lt;text&gt;` runs one of these:".into());
        let rest = (more > 0).then(|| Note(format!("Not shown: {}.", count(more as u64, "more skill"))));
        let list = Vec::from_iter(skills.iter().map(line)).join("\n");
        self.code_or_file(vec![lead], "skills.txt", &list, Vec::from_iter(rest))
    }

    pub(super) fn choices(&self, setting: ListedSetting, refused: Option<&str>, choices: &[String]) -> Vec<Piece> {
        let (one, all) = match setting {
            ListedSetting::Model => ("model", "models"),
            ListedSetting::Effort => ("level of effort", "levels of effort"),
        };
        let lead = match refused {
            _ if choices.is_empty() && setting == ListedSetting::Model => "The agent lists no models.".to_owned(),
            _ if choices.is_empty() => format!("The agent lists no {all} for its model, so nothing has changed."),
            Some(name) => format!("The agent lists no {one} {}, so nothing has changed. It has:", self.code(name)),
            None => format!("The agent has these {all}:"),
        };
        vec![Line(lead), Quote(choices.join(", "))]
    }
}

//! Reads a `can_use_tool` request, and words its answer.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::conversation::agent::{AskSubject, Question, Reply};
use crate::harness::machine::consent;
use crate::harness::machine::{items, words};

pub struct Request {
    tool: String,
    input: Value,
    reason: Option<String>,
}

impl Request {
    pub fn read(request: &Value) -> Self {
        let tool = words(&request["tool_name"]).unwrap_or("a tool").to_owned();
        let input = request["input"].clone();
        let reason = words(&input["description"]).or(words(&request["decision_reason"])).map(str::to_owned);
        Self { tool, input, reason }
    }

    /// Only a person can answer it, whatever is permitted.
    pub fn is_question(&self) -> bool {
        !self.questions().is_empty()
    }

    /// The file that it would change.
    pub fn file(&self) -> Option<PathBuf> {
        words(&self.input["file_path"]).filter(|_| matches!(self.tool.as_str(), "Edit" | "Write")).map(PathBuf::from)
    }

    /// What it asks for, as far as the request alone tells.
    pub fn subject(&self) -> AskSubject {
        match words(&self.input["command"]) {
            Some(command) if self.tool == "Bash" => AskSubject::Command(command.to_owned()),
            _ if self.is_question() => AskSubject::Questions(self.questions().iter().map(question).collect()),
            _ => consent::tool(&self.tool, &self.input),
        }
    }

    /// The change to [`Self::file`], which holds `old` or does not exist.
    pub fn diff(&self, old: Option<&str>) -> Option<AskSubject> {
        let input = &self.input;
        let new = if self.tool == "Write" {
            input["content"].as_str()?.to_owned()
        } else {
            let (from, to) = (input["old_string"].as_str()?, input["new_string"].as_str()?);
            let old = old.unwrap_or_default();
            let times = match old.matches(from).count() {
                _ if from.is_empty() && !old.is_empty() => return None,
                times @ 1.. if input["replace_all"] == true => times,
                1 => 1,
                _ => return None,
            };
            (times.saturating_mul(to.len()) as u64 <= consent::FILE_LIMIT).then(|| old.replace(from, to))?
        };
        Some(AskSubject::Diff(consent::diff(&self.file()?, old, &new)))
    }

    /// For a question, what its options mean, since a button has room only for the label.
    pub fn reason(&self) -> Option<String> {
        let options = self.questions().iter().flat_map(|question| items(&question["options"]));
        let meaning =
            |option: &Value| Some(format!("{}: {}", words(&option["label"])?, words(&option["description"])?));
        let mut lines: Vec<_> = options.filter_map(meaning).collect();
        if self.questions().iter().any(|question| question["multiSelect"] == true) {
            lines.push("To choose several, type them with commas between.".into());
        }
        if lines.is_empty() { self.reason.clone() } else { Some(lines.join("\n")) }
    }

    /// It never takes up the request's `permission_suggestions`, which write to a settings file or allow more than
    /// the card showed.
    pub fn answer(&self, reply: &Reply) -> Value {
        let mut input = self.input.clone();
        match reply {
            Reply::Allow | Reply::AllowForThread => {}
            Reply::Answers(answers) if self.is_question() => {
                let texts = self.questions().iter().map(|asked| question(asked).text);
                input["answers"] = texts.zip(answers.iter().map(|answer| json!(answer))).collect::<Map<_, _>>().into();
            }
            Reply::Answers(_) | Reply::Deny if self.is_question() => return deny("The user gave no answer."),
            Reply::Answers(_) | Reply::Deny => return deny("The user denied this."),
        }
        json!({"behavior": "allow", "updatedInput": input})
    }

    fn questions(&self) -> &[Value] {
        if self.tool == "AskUserQuestion" { items(&self.input["questions"]) } else { &[] }
    }
}

pub fn deny(message: &str) -> Value {
    json!({"behavior": "deny", "message": message})
}

fn question(question: &Value) -> Question {
    let options = items(&question["options"]).iter().filter_map(|option| words(&option["label"]));
    Question {
        text: question["question"].as_str().unwrap_or_default().to_owned(),
        options: options.map(str::to_owned).collect(),
    }
}

//! What the scripted agent makes of a prompt.

use std::path::PathBuf;

/// One thing that a prompt tells the agent to do. Each is a word in the prompt's last line.
#[derive(Debug, PartialEq, Eq)]
pub enum ScriptAction {
    /// `long`: shows a checklist, and runs a real command for each of its items.
    Work,
    /// `triage`: mends the fault in the demo's project, once that is allowed.
    Triage,
    /// `approval`: asks before a command.
    Ask,
    /// `stubborn`: takes no notice of a cancel from here on.
    IgnoreCancel,
    /// `await PATH`: waits until that file exists.
    Await(PathBuf),
    /// `say TEXT`: answers with the rest of the line, in which `\n` breaks a line.
    Say(String),
    /// `recite PATH`: answers with the text of that file.
    Recite(PathBuf),
    /// `spend NUMBER`: reports that many tokens at once.
    Spend(u64),
    /// `echo`: answers with the whole prompt.
    Echo,
    /// `fail`: ends the turn with an error.
    Fail,
    /// `silence`: ends the turn with no answer.
    Silence,
    /// `crash`: exits with a line on stderr.
    Crash,
}

/// The actions in a prompt's last line, from left to right. Other words are skipped.
pub fn read(prompt: &str) -> Vec<ScriptAction> {
    let mut rest = prompt.trim_end().lines().next_back().unwrap_or_default();
    let mut actions = Vec::new();
    while !rest.is_empty() {
        let word = take_word(&mut rest).trim_matches(|c: char| c.is_ascii_punctuation()).to_ascii_lowercase();
        actions.push(match word.as_str() {
            "long" => ScriptAction::Work,
            "triage" => ScriptAction::Triage,
            "approval" => ScriptAction::Ask,
            "stubborn" => ScriptAction::IgnoreCancel,
            "await" => ScriptAction::Await(take_word(&mut rest).into()),
            "say" => ScriptAction::Say(std::mem::take(&mut rest).replace("\\n", "\n")),
            "recite" => ScriptAction::Recite(take_word(&mut rest).into()),
            "spend" => ScriptAction::Spend(take_word(&mut rest).parse().unwrap_or_default()),
            "echo" => ScriptAction::Echo,
            "fail" => ScriptAction::Fail,
            "silence" => ScriptAction::Silence,
            "crash" => ScriptAction::Crash,
            _ => continue,
        });
    }
    actions
}

/// Takes the first word off `rest`.
fn take_word<'a>(rest: &mut &'a str) -> &'a str {
    let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
    *rest = after.trim_start();
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_of_the_last_line_count() {
        assert_eq!(
            read("fail\nAna: a Long job, belonging to no failure, then crash!\n"),
            [ScriptAction::Work, ScriptAction::Crash]
        );
        assert_eq!(read(""), []);
    }

    #[test]
    fn a_path_and_a_text_are_not_read_for_words() {
        let actions = [ScriptAction::Await("/tmp/fail".into()), ScriptAction::Say("a long\nsilence".into())];
        assert_eq!(read(r"await /tmp/fail and say a long\nsilence"), actions);
    }
}

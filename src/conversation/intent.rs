//! What a person's words ask for, however they were styled or punctuated.

use std::sync::LazyLock;

use regex::Regex;

/// The marks of bold, italic, struck and code text.
const STYLE_MARKS: [char; 4] = ['*', '_', '~', '`'];
/// What may follow a command's name, in its usual and its full-width form.
const PUNCTUATION: [char; 10] = ['.', ':', ',', '!', '…', '。', '．', '：', '，', '！'];
/// The most bytes of a text that is only a Stop or only a courtesy.
const SHORT_BYTES: usize = 300;

/// Matches one character that adds nothing to the words: space, a style mark or punctuation.
const FILLER: &str = r"[\s*_~`\x{200b}-\x{200d}\x{2060}\x{feff}!！¡.。．…,，、:：;；～〜]";
/// Matches one emoji, by its name or as a character.
const EMOJI: &str = r"(?::[a-z0-9_+-]+:|\p{Extended_Pictographic}|\p{Emoji_Modifier}|\x{fe0f})";

/// Matches a text that is only the word "stop", however often and however loudly.
static STOP: LazyLock<Regex> = LazyLock::new(|| {
    // A question mark alone makes it a question.
    let shouting = "[?？]*[!！][!！?？1]*";
    let word = format!("(?:[/／]?(?:stop|ｓｔｏｐ)(?:{FILLER}|{EMOJI}|{shouting})*)");
    // A dot or a colon before the word would make it a path or an emoji.
    pattern(&format!(r"^(?:{EMOJI}|[\s*_~`\x{{200b}}\x{{feff}}!！¡,，、：/／–—-])*{word}+$"))
});

/// Matches a text that is only thanks. "Yes" and "ok" don't count, since they can answer the agent's question.
static THANKS: LazyLock<Regex> = LazyLock::new(|| {
    let praise = "great|perfect|awesome|nice|cool|excellent|brilliant|lovely|amazing|many|big|much";
    let thanks = "thanks?|thank[ -]?(?:you|u)|thx|thnx|ty|tyvm|tysm|cheers|appreciated|danke|merci|gracias|obrigad[oa]\
        |grazie|спасибо|谢谢|ありがとう(?:ございます|ございました)?|감사합니다";
    let more = r"(?:so|very) much|a (?:lot|ton|bunch|million)|again|all|everyone|for (?:that|this|everything|(?:the|your) help)|bot|<3|@\S+|:-?[)D]";
    let gap = format!("(?:{EMOJI}|{FILLER})");
    pattern(&format!("^{gap}*(?:(?:{praise}){gap}+)*(?:{thanks})(?:{gap}+(?:{thanks}|{praise}|{more}))*{gap}*$"))
});

/// Matches a text that only copies people in, such as "cc @ana".
static COPYING_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"^[\s*_~(/]*(?:cc|fyi)(?:{FILLER}*(?:and\s+|&\s*)?@[\w.-]+)+(?:fyi|{EMOJI}|{FILLER}|\))*$"))
});

/// Compiles a pattern that ignores case.
fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is valid")
}

/// What a person's words ask for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Intent {
    Stop,
    /// Words for the agent.
    Prompt,
    /// Only thanks, or `cc @someone`.
    Courtesy,
    /// `!name`, and the rest of the text.
    Command(CommandName, String),
    /// `!name`, where no command has that name.
    UnknownCommand(String),
}

/// The name of a `!` command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandName {
    Agent,
    Allow,
    Aside,
    Compact,
    Diff,
    Effort,
    Get,
    Goal,
    Handoff,
    Help,
    Log,
    Model,
    Mute,
    New,
    Plan,
    PullRequest,
    Queue,
    Repo,
    Retry,
    Schedule,
    Schedules,
    Screen,
    Skill,
    Skills,
    Status,
    Tasks,
    Unmute,
    Usage,
}

impl Intent {
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        if text.len() <= SHORT_BYTES {
            if STOP.is_match(text) {
                return Self::Stop;
            }
            if THANKS.is_match(text) || COPYING_IN.is_match(text) {
                return Self::Courtesy;
            }
        }
        parse_command(text).unwrap_or(Self::Prompt)
    }
}

/// Reads a text that begins with `!`, unless it only talks about a command or looks like one.
fn parse_command(text: &str) -> Option<Intent> {
    let unstyled = text.trim_start_matches(STYLE_MARKS);
    let opening_marks = &text[..text.len() - unstyled.len()];
    let command = unstyled.trim_start().strip_prefix(['!', '！'])?;
    if !command.starts_with(char::is_alphabetic) {
        return None;
    }
    let closing_marks: String = opening_marks.chars().rev().collect();
    let (styled, after_style) = split_where_style_ends(command, &closing_marks);
    let command = format!("{styled}{after_style}");
    let (word, rest) = command.split_once(char::is_whitespace).unwrap_or((&command, ""));
    let word = word.trim_end_matches(PUNCTUATION).to_lowercase();
    // Whatever follows a plain `!stop`, the person wants it to stop. A sentence after a styled one is about it.
    if word == "stop" {
        let is_talked_about = after_style.split_whitespace().count() > 2;
        return if is_talked_about { None } else { Some(Intent::Stop) };
    }
    let Some(name) = CommandName::parse(&word) else {
        // In code style, such a word is most likely code: `!important`.
        return if opening_marks.is_empty() { Some(Intent::UnknownCommand(word)) } else { None };
    };
    // "`!diff` shows nothing" talks about the command.
    let is_talked_about = !name.takes_text() && after_style.contains(char::is_alphanumeric);
    if is_talked_about { None } else { Some(Intent::Command(name, rest.trim().to_owned())) }
}

/// The text before and after the marks that close its style. Marks inside a word, as in `a_b`, close nothing.
fn split_where_style_ends<'a>(text: &'a str, marks: &str) -> (&'a str, &'a str) {
    if marks.is_empty() {
        return (text, "");
    }
    let mut splits = text.match_indices(marks).map(|(at, _)| (&text[..at], &text[at + marks.len()..]));
    splits.find(|(_, after)| !after.starts_with(char::is_alphanumeric)).unwrap_or((text, ""))
}

impl CommandName {
    pub(super) fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "agent" => Self::Agent,
            "allow" => Self::Allow,
            "aside" => Self::Aside,
            "compact" => Self::Compact,
            "diff" => Self::Diff,
            "effort" => Self::Effort,
            "get" => Self::Get,
            "goal" => Self::Goal,
            "handoff" => Self::Handoff,
            "help" => Self::Help,
            "log" => Self::Log,
            "model" => Self::Model,
            "mute" => Self::Mute,
            "new" => Self::New,
            "plan" => Self::Plan,
            "pr" | "mr" => Self::PullRequest,
            "queue" => Self::Queue,
            "repo" => Self::Repo,
            "retry" => Self::Retry,
            "schedule" => Self::Schedule,
            "schedules" => Self::Schedules,
            "screen" => Self::Screen,
            "skill" => Self::Skill,
            "skills" => Self::Skills,
            "status" => Self::Status,
            "tasks" => Self::Tasks,
            "unmute" => Self::Unmute,
            "usage" => Self::Usage,
            _ => return None,
        })
    }

    /// Whether what follows it is meant for the agent to read.
    pub fn carries_words(self) -> bool {
        matches!(self, Self::Aside | Self::Goal | Self::Plan | Self::Queue | Self::Repo | Self::Skill)
    }

    /// Whether the command has a use for the text that follows it.
    pub(super) fn takes_text(self) -> bool {
        self.carries_words()
            || matches!(
                self,
                Self::Agent
                    | Self::Allow
                    | Self::Compact
                    | Self::Effort
                    | Self::Get
                    | Self::Model
                    | Self::PullRequest
                    | Self::Schedule
                    | Self::Schedules
            )
    }
}

/// The name in a text that begins as a slash command does. A path is none.
pub(super) fn slash_command(text: &str) -> Option<&str> {
    let name = unstyled(text.split_whitespace().next()?).strip_prefix('/')?;
    is_skill_name(name).then_some(name)
}

/// Whether the text will do as the name of a skill or of a slash command.
pub(super) fn is_skill_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || "-_:.".contains(c);
    name.starts_with(char::is_alphanumeric) && name.len() <= SHORT_BYTES && name.chars().all(is_plain)
}

/// A command's argument without the style marks around it: a name or a path in `code` or in *bold*.
pub(super) fn unstyled(argument: &str) -> &str {
    // An underscore or a tilde can begin and end a real name.
    argument.trim_matches(['`', '*'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_all(texts: &[&str], expected: &Intent) {
        for text in texts {
            assert_eq!(Intent::parse(text), *expected, "{text:?}");
        }
    }

    fn command(name: CommandName, rest: &str) -> Intent {
        Intent::Command(name, rest.into())
    }

    #[test]
    fn a_stop_is_the_word_alone_however_hurried() {
        assert_all(&["stop", " STOP ", "Stop.", "!stop", "/stop", "/Stop .", "! stop", "\u{a0}stop\n"], &Intent::Stop);
        assert_all(
            &["STOP!!!", "stop!", "stop...", "stop…", "stop stop STOP", "!stop it now", ", stop"],
            &Intent::Stop,
        );
        assert_all(
            &["*stop*", "_stop_!", "*_STOP!_*", "`stop`", "```\nstop\n```", "`!stop`", "`/stop`"],
            &Intent::Stop,
        );
        assert_all(&["stop！", "stop。", "！stop", "／stop", "ＳＴＯＰ！！", "，stop", "\u{200b}stop"], &Intent::Stop);
        assert_all(
            &[":octagonal_sign: stop", "stop :raised_hand::skin-tone-2:", "stop 🛑", "*!stop* now"],
            &Intent::Stop,
        );
    }

    #[test]
    fn a_sentence_with_the_word_is_a_prompt() {
        assert_all(&["stop the deploy", "*stop* the deploy", "/stop the deploy", "don't stop"], &Intent::Prompt);
        assert_all(
            &["stop?", "stopped", "./stop", "stop()", "stop.sh", ":stop:", "", "!", "!!!", "!= 3"],
            &Intent::Prompt,
        );
    }

    #[test]
    fn a_stop_may_be_shouted_but_not_explained() {
        assert_all(&["- stop", "stop?!", "stop！？", "stop～", "STOP!!!1"], &Intent::Stop);
        assert_all(&["`!stop` is how you cancel it", "stop 1", "stop??"], &Intent::Prompt);
    }

    #[test]
    fn a_command_keeps_the_rest_as_typed() {
        assert_eq!(Intent::parse(" !goal  fix *it*\nproperly "), command(CommandName::Goal, "fix *it*\nproperly"));
        assert_eq!(Intent::parse("!aside: lunch?"), command(CommandName::Aside, "lunch?"));
        assert_eq!(Intent::parse("!Nope now"), Intent::UnknownCommand("nope".into()));
    }

    #[test]
    fn a_command_takes_styling() {
        let status = ["`!status`", "*!status*", "_*!Status*_.", "```!status```", "```\n!status\n```", "！status。"];
        assert_all(&status, &command(CommandName::Status, ""));
        assert_all(&["`!get a_b.txt`", "*!get* a_b.txt", "`!get` a_b.txt"], &command(CommandName::Get, "a_b.txt"));
        assert_all(&["_!get a_b.txt_"], &command(CommandName::Get, "a_b.txt"));
    }

    #[test]
    fn code_that_only_looks_like_a_command_is_a_prompt() {
        assert_all(
            &["`!important` is ignored", "```!pip install x```", "`!diff` shows nothing, why?"],
            &Intent::Prompt,
        );
    }

    #[test]
    fn thanks_and_copying_someone_in_are_courtesies() {
        assert_all(
            &["thanks", "Thanks!", "thank you so much :pray:", "thx 🙏🏽", "*ty*", "Great, thanks!"],
            &Intent::Courtesy,
        );
        assert_all(
            &["thanks @U123", "many thanks :)", "Thanks for that <3", "cc @U1 fyi", "Thanks a lot, cheers", "谢谢！"],
            &Intent::Courtesy,
        );
        assert_all(&["cc @U123", "CC: @U1, @U2 and @ops", "/cc @U123", "(fyi @U123)"], &Intent::Courtesy);
    }

    #[test]
    fn anything_more_than_a_courtesy_is_a_prompt() {
        assert_all(
            &["thanks, now the tests", "yes thanks", "ok", "no thanks", "thanks?", "great", ":+1:"],
            &Intent::Prompt,
        );
        assert_all(&["cc", "cc main.c", "cc @U123 on the pull request", "type", "thanksgiving"], &Intent::Prompt);
    }
}

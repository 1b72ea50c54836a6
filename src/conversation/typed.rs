//! What a person's words ask for.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typed<'a> {
    Stop,
    Prompt,
    /// `!name rest`
    Command(&'a str, &'a str),
}

impl<'a> Typed<'a> {
    pub fn parse(text: &'a str) -> Self {
        let text = text.trim();
        let bare = text.strip_suffix('.').unwrap_or(text).trim_end();
        if bare.strip_prefix(['!', '/']).unwrap_or(bare).trim_start().eq_ignore_ascii_case("stop") {
            return Self::Stop;
        }
        let Some(command) = text.strip_prefix('!').filter(|rest| rest.starts_with(char::is_alphabetic)) else {
            return Self::Prompt;
        };
        let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        match name.trim_end_matches(['.', ':', ',', '!']) {
            // Whatever follows `!stop`, the person wants it to stop.
            name if name.eq_ignore_ascii_case("stop") => Self::Stop,
            name => Self::Command(name, rest.trim_start()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stop_is_the_word_alone() {
        for text in ["stop", " STOP ", "Stop.", "!stop", "/stop", "/Stop .", "! stop", "\u{a0}stop\n", "!stop it now"] {
            assert_eq!(Typed::parse(text), Typed::Stop, "{text:?}");
        }
        for text in ["stop the deploy", "/stop the deploy", "don't stop", "stop?", "stopped", "", "!", "!!!", "!= 3"] {
            assert_eq!(Typed::parse(text), Typed::Prompt, "{text:?}");
        }
    }

    #[test]
    fn a_command_keeps_the_rest_as_typed() {
        assert_eq!(Typed::parse(" !goal  fix it\nproperly "), Typed::Command("goal", "fix it\nproperly"));
        assert_eq!(Typed::parse("!aside: lunch?"), Typed::Command("aside", "lunch?"));
    }
}

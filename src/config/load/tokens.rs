//! The two Slack tokens.

use std::path::PathBuf;

use secrecy::SecretString;

use super::{Error, Result, Variables, text};
use crate::config::SlackTokens;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Bot,
    App,
}

impl TokenKind {
    pub const BOTH: [Self; 2] = [Self::Bot, Self::App];

    pub fn variable(self) -> &'static str {
        match self {
            Self::Bot => "SLACK_BOT_TOKEN",
            Self::App => "SLACK_APP_TOKEN",
        }
    }

    /// The variable that names a file with the token in it.
    pub fn file_variable(self) -> String {
        format!("{}_FILE", self.variable())
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Bot => "bot token",
            Self::App => "app-level token",
        }
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Bot => "xoxb-",
            Self::App => "xapp-",
        }
    }

    /// Where the app's settings at api.slack.com/apps show it.
    pub fn whereabouts(self) -> &'static str {
        match self {
            Self::Bot => "OAuth & Permissions > Bot User OAuth Token, once the app is installed",
            Self::App => "Basic Information > App-Level Tokens, with the scope connections:write",
        }
    }

    /// The token in what someone pasted, or what it is instead.
    pub fn parse(self, pasted: &str) -> std::result::Result<SecretString, String> {
        let token = text::unquote(pasted);
        let mistake = match Self::BOTH.into_iter().find(|kind| token.starts_with(kind.prefix())) {
            Some(other) if other != self => format!("this is the {} ({}…)", other.title(), other.prefix()),
            Some(_) if token == self.prefix() || token.ends_with("...") || token.ends_with('…') => {
                "this is only the start of a token".to_owned()
            }
            Some(_) if token.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) => return Ok(token.into()),
            Some(_) => "this has a space, a quote or another stray character in it".to_owned(),
            None if token.is_empty() => "this is empty".to_owned(),
            None if token.starts_with("xoxp-") => "this is a user token (xoxp-…)".to_owned(),
            None if token.starts_with("xoxe") => "this token expires (xoxe…), so turn token rotation off".to_owned(),
            None => "this is not a Slack token".to_owned(),
        };
        Err(format!("{mistake}. {}", self.directions()))
    }

    fn directions(self) -> String {
        let (title, prefix, whereabouts) = (self.title(), self.prefix(), self.whereabouts());
        format!("The {title} starts with {prefix}, and is in your app's settings under {whereabouts}.")
    }

    /// The token that the variables give, if they give one.
    pub fn find(self, variables: &Variables) -> Result<Option<SecretString>> {
        let Some((place, text)) = self.written(variables)? else { return Ok(None) };
        self.parse(&text).map(Some).map_err(|problem| Error::new(place, problem))
    }

    pub(super) fn file(self, variables: &Variables) -> Option<PathBuf> {
        match variables.node(&self.file_variable()) {
            Some(file) => file.path(variables).ok(),
            None => variables.file.clone().filter(|_| variables.is_from_file(self.variable())),
        }
    }

    /// Where it is written, and what is written there.
    pub(super) fn written(self, variables: &Variables) -> Result<Option<(String, String)>> {
        match (variables.node(self.variable()), variables.node(&self.file_variable())) {
            (None, None) => Ok(None),
            (Some(value), None) => Ok(Some((value.place(), value.text()?))),
            (None, Some(file)) if super::error::is_slack_token(&file.text()?) && !file.text()?.contains('/') => {
                Err(file.error(format!("expected the path of a file. A token itself goes in {}.", self.variable())))
            }
            (None, Some(file)) => {
                let text = text::read(&file.path(variables)?).map_err(|error| file.error(error))?;
                Ok(Some((file.place(), text)))
            }
            (Some(value), Some(file)) => Err(value.error(format!("{} is set too. Keep one of the two.", file.key))),
        }
    }

    fn missing(kinds: &[Self]) -> Error {
        let each =
            |words: fn(Self) -> String, between| kinds.iter().copied().map(words).collect::<Vec<_>>().join(between);
        let (files, directions) = (each(Self::file_variable, " and "), each(Self::directions, "\n"));
        let problem = format!("not set. Use the environment, a .env file, or {files}.\n{directions}");
        Error::new(each(|kind| kind.variable().to_owned(), " and "), problem)
    }

    /// Names the mistake that neither token shows alone.
    pub fn not_swapped(variables: &Variables) -> Result<()> {
        let holds =
            |kind: Self, other: Self| Ok(kind.written(variables)?.is_some_and(|(_, text)| other.parse(&text).is_ok()));
        if holds(Self::Bot, Self::App)? && holds(Self::App, Self::Bot)? {
            let problem =
                "the two tokens are swapped. SLACK_BOT_TOKEN takes the xoxb- one, SLACK_APP_TOKEN the xapp- one.";
            return Err(Error::new("SLACK_BOT_TOKEN and SLACK_APP_TOKEN", problem));
        }
        Ok(())
    }
}

pub fn both(variables: &Variables) -> Result<SlackTokens> {
    TokenKind::not_swapped(variables)?;
    match (TokenKind::Bot.find(variables)?, TokenKind::App.find(variables)?) {
        (Some(bot), Some(app)) => Ok(SlackTokens { bot, app }),
        (Some(_), None) => Err(TokenKind::missing(&[TokenKind::App])),
        (None, Some(_)) => Err(TokenKind::missing(&[TokenKind::Bot])),
        (None, None) => Err(TokenKind::missing(&TokenKind::BOTH)),
    }
}

//! The two Slack tokens.

use std::path::{Path, PathBuf};

use secrecy::SecretString;

use super::load::error::{Location, has_slack_token};
use super::load::{Result, text};
use super::{Error, Variables};

/// The tokens with which the bot signs in to Slack.
#[derive(Clone, Debug)]
pub struct SlackTokens {
    /// The token for the Web API.
    pub bot: SecretString,
    /// The token that opens a socket.
    pub app: SecretString,
}

impl SlackTokens {
    pub(super) fn read(variables: &Variables) -> Result<Self> {
        TokenKind::check_not_swapped(variables)?;
        match (TokenKind::Bot.find(variables)?, TokenKind::App.find(variables)?) {
            (Some(bot), Some(app)) => Ok(Self { bot, app }),
            (Some(_), None) => Err(missing(&[TokenKind::App])),
            (None, Some(_)) => Err(missing(&[TokenKind::Bot])),
            (None, None) => Err(missing(&TokenKind::BOTH)),
        }
    }
}

fn missing(kinds: &[TokenKind]) -> Error {
    let variables: Vec<_> = kinds.iter().map(|kind| kind.variable()).collect();
    let files: Vec<_> = kinds.iter().map(|kind| kind.file_variable()).collect();
    let directions: Vec<_> = kinds.iter().map(|kind| kind.directions()).collect();
    let problem =
        format!("not set. Use the environment, a .env file, or {}.\n{}", files.join(" and "), directions.join("\n"));
    Error::new(variables.join(" and "), problem)
}

/// What is given as a token, before it is checked.
pub(super) struct GivenToken {
    location: Location,
    pub text: String,
}

/// Which of the two tokens is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Bot,
    App,
}

impl TokenKind {
    pub const BOTH: [Self; 2] = [Self::Bot, Self::App];

    /// The variable that holds the token.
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

    /// Whether `name` is a variable that holds a token, or names its file.
    pub(super) fn is_token_variable(name: &str) -> bool {
        Self::BOTH.iter().any(|kind| name == kind.variable() || name == kind.file_variable())
    }

    /// What Slack calls the token.
    pub fn title(self) -> &'static str {
        match self {
            Self::Bot => "bot token",
            Self::App => "app-level token",
        }
    }

    /// What every such token starts with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Bot => "xoxb-",
            Self::App => "xapp-",
        }
    }

    /// Where the app's settings at api.slack.com/apps show the token.
    pub fn where_to_find(self) -> &'static str {
        match self {
            Self::Bot => "OAuth & Permissions > Bot User OAuth Token, once the app is installed",
            Self::App => "Basic Information > App-Level Tokens, with the scope connections:write",
        }
    }

    /// Takes the token from what someone pasted, or says what that is instead.
    pub fn parse(self, pasted: &str) -> Result<SecretString, String> {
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
        format!(
            "The {} starts with {}, and is in your app's settings under {}.",
            self.title(),
            self.prefix(),
            self.where_to_find()
        )
    }

    /// The token that the variables give, if they give one.
    pub fn find(self, variables: &Variables) -> Result<Option<SecretString>> {
        let Some(given) = self.given(variables)? else { return Ok(None) };
        self.parse(&given.text).map(Some).map_err(|problem| given.location.error(problem))
    }

    /// The file that holds the token: one of its own, or the `.env` file.
    pub(super) fn file(self, variables: &Variables) -> Option<PathBuf> {
        if let Some(path) = variables.get(&self.file_variable()) {
            variables.absolute(Path::new(path), &variables.location(&self.file_variable())).ok()
        } else if variables.is_from_file(self.variable()) {
            variables.file.clone()
        } else {
            None
        }
    }

    /// Reads the token's variable, or the file that its other variable names.
    pub(super) fn given(self, variables: &Variables) -> Result<Option<GivenToken>> {
        let file_variable = self.file_variable();
        let location = variables.location(self.variable());
        match (variables.get(self.variable()), variables.get(&file_variable)) {
            (None, None) => Ok(None),
            (Some(token), None) => Ok(Some(GivenToken { location, text: token.to_owned() })),
            (None, Some(path)) => self.read_file(path, variables).map(Some),
            (Some(_), Some(_)) => Err(location.error(format!("{file_variable} is set too. Keep one of the two."))),
        }
    }

    fn read_file(self, path: &str, variables: &Variables) -> Result<GivenToken> {
        let location = variables.location(&self.file_variable());
        if has_slack_token(path) && !path.contains('/') {
            return Err(
                location.error(format!("expected the path of a file. A token itself goes in {}.", self.variable()))
            );
        }
        let text =
            text::read(&variables.absolute(Path::new(path), &location)?).map_err(|error| location.error(error))?;
        Ok(GivenToken { location, text })
    }

    /// Fails if each token is in the other's variable, a mistake that neither shows alone.
    pub fn check_not_swapped(variables: &Variables) -> Result<()> {
        let holds = |kind: Self, other: Self| -> Result<bool> {
            Ok(kind.given(variables)?.is_some_and(|given| other.parse(&given.text).is_ok()))
        };
        if holds(Self::Bot, Self::App)? && holds(Self::App, Self::Bot)? {
            let problem =
                "the two tokens are swapped. SLACK_BOT_TOKEN takes the xoxb- one, SLACK_APP_TOKEN the xapp- one.";
            return Err(Error::new("SLACK_BOT_TOKEN and SLACK_APP_TOKEN", problem));
        }
        Ok(())
    }
}

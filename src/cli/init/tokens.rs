//! The steps of `turnwatch init` that get, check and save the two Slack tokens.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use dialoguer::Password;
use secrecy::SecretString;

use super::{Wizard, files};
use crate::cli::doctor::slack as checks;
use crate::cli::{print, progress};
use crate::config::{SlackConfig, SlackTokens, TokenKind};
use crate::slack::api::Api;

/// A token that has passed its checks.
pub(super) struct ObtainedToken {
    pub kind: TokenKind,
    pub secret: SecretString,
    source: TokenSource,
    /// The id of its app, if Slack has told it.
    app: Option<String>,
}

/// Where a token came from.
#[derive(Clone, Copy, PartialEq)]
enum TokenSource {
    /// The environment, a `.env` file, or a file that one of them names.
    Variables,
    /// A prompt, so that it is saved nowhere yet.
    Typed,
}

impl Wizard {
    /// Finds or asks for both tokens. Without prompts, a missing one is left for later.
    pub(super) fn obtain_tokens(&self, slack: &SlackConfig) -> Result<Vec<ObtainedToken>> {
        let mut tokens: Vec<ObtainedToken> = Vec::new();
        for kind in TokenKind::BOTH {
            let bot_app = tokens.iter().find_map(|token| token.app.as_deref());
            let accept = |secret: SecretString, source: TokenSource| -> Result<ObtainedToken> {
                let app = if self.args.no_check { None } else { self.check_token(kind, &secret, slack, bot_app)? };
                Ok(ObtainedToken { kind, secret, source, app })
            };
            let token = match self.find_token(kind, accept) {
                Ok(Some(token)) => token,
                Ok(None) if self.interactive => ask_for_token(kind, accept)?,
                Ok(None) => continue,
                Err(error) if self.interactive => {
                    eprintln!("{error:#}");
                    ask_for_token(kind, accept)?
                }
                Err(error) => return Err(error),
            };
            tokens.push(token);
        }
        Ok(tokens)
    }

    /// Passes the token that the variables give to `accept`, if they give one.
    fn find_token(
        &self,
        kind: TokenKind,
        accept: impl Fn(SecretString, TokenSource) -> Result<ObtainedToken>,
    ) -> Result<Option<ObtainedToken>> {
        TokenKind::check_not_swapped(&self.variables)?;
        kind.find(&self.variables)?.map(|secret| accept(secret, TokenSource::Variables)).transpose()
    }

    /// Tries a token with Slack. For a bot token this gives the app, which the app-level token must belong to as well.
    fn check_token(
        &self,
        kind: TokenKind,
        secret: &SecretString,
        slack: &SlackConfig,
        bot_app: Option<&str>,
    ) -> Result<Option<String>> {
        let api = self.api(slack, secret)?;
        let (finding, app) = self.runtime.block_on(progress::showing("Asking Slack", async {
            match kind {
                TokenKind::App => (checks::check_socket(&api, bot_app).await, None),
                TokenKind::Bot => match checks::identity(&api).await {
                    Ok(bot) => (checks::describe_bot(&bot), checks::bot_app(&api, &bot).await),
                    Err(failure) => (failure, None),
                },
            }
        }));
        let finding =
            finding.into_result().map_err(|error| anyhow!("{error}\n(--no-check goes on without asking Slack)"))?;
        print(format!("The {} works: {finding}\n", kind.title()))?;
        Ok(app)
    }

    /// A client that has one token in the place of both, since each is tried before the other is known.
    pub(super) fn api(&self, slack: &SlackConfig, secret: &SecretString) -> Result<Api> {
        let tokens = SlackTokens { bot: secret.clone(), app: secret.clone() };
        Ok(Api::new(&slack.api_url, &tokens, &self.variables.environment)?)
    }

    /// The `.env` file beside the config file.
    fn dotenv_path(&self) -> PathBuf {
        self.path.with_file_name(".env")
    }

    /// Writes the tokens that would otherwise be lost to the `.env` file, and with `--save-tokens` the others too.
    pub(super) fn save_tokens(&self, tokens: &[ObtainedToken]) -> Result<()> {
        let any_typed = tokens.iter().any(|token| token.source == TokenSource::Typed);
        let is_to_be_saved = |token: &&ObtainedToken| {
            let name = token.kind.variable();
            let is_asked_for = self.args.save_tokens && self.variables.get(name).is_some();
            // A new .env beside the config would hide the one in the current folder.
            let would_be_hidden = any_typed && self.variables.is_from_file(name);
            token.source == TokenSource::Typed || is_asked_for || would_be_hidden
        };
        let saved: Vec<_> = tokens.iter().filter(is_to_be_saved).map(|it| (it.kind, it.secret.clone())).collect();
        if saved.is_empty() {
            return Ok(());
        }
        let dotenv = self.dotenv_path();
        files::save_tokens(&dotenv, &saved)?;
        print(format!("\nSaved the tokens in {}", dotenv.display()))
    }

    /// Prints a line for each token that is still missing, or that a variable hides.
    pub(super) fn print_what_tokens_need(&self, tokens: &[ObtainedToken]) -> Result<()> {
        for kind in TokenKind::BOTH {
            let name = kind.variable();
            let in_environment = self.variables.get(name).is_some() && !self.variables.is_from_file(name);
            match tokens.iter().find(|token| token.kind == kind) {
                None => print(format!(
                    "  put {name}={}… in {} ({})\n",
                    kind.prefix(),
                    self.dotenv_path().display(),
                    kind.where_to_find()
                ))?,
                Some(token) if token.source == TokenSource::Typed && in_environment => {
                    print(format!("  unset {name}, which hides the saved token\n"))?
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

/// Asks for a token, without showing it, until `accept` takes it.
fn ask_for_token(
    kind: TokenKind,
    accept: impl Fn(SecretString, TokenSource) -> Result<ObtainedToken>,
) -> Result<ObtainedToken> {
    eprintln!("The {} is in the app's settings under {}.", kind.title(), kind.where_to_find());
    loop {
        let pasted = Password::new().with_prompt(format!("Paste it ({}…, not shown)", kind.prefix())).interact()?;
        match kind.parse(&pasted).map_err(anyhow::Error::msg).and_then(|secret| accept(secret, TokenSource::Typed)) {
            Ok(token) => return Ok(token),
            Err(error) => eprintln!("Not accepted: {error:#}"),
        }
    }
}

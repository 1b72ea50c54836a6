//! Checks that ask Slack. They only read.

use std::collections::BTreeSet;

use super::{Finding, FindingPrinter};
use crate::cli::manifest;
use crate::cli::progress::showing;
use crate::config::{AppNeeds, Config, Inputs, is_group_id};
use crate::slack::api::{Api, ApiError, Identity, Token, TokenRefused};
use crate::slack::socket;

/// How many people are looked up. More would run into Slack's rate limit.
const MOST_LOOKED_UP: usize = 50;
/// The fix for an app that lacks a scope.
const UPDATE_APP: &str =
    "paste the output of `turnwatch manifest` under App Manifest in the app's settings, then reinstall the app";

/// Checks both tokens with Slack, and the people who have access.
pub async fn check(printer: &mut FindingPrinter, inputs: &Inputs, config: &Config) -> anyhow::Result<()> {
    let tokens = inputs.tokens().map_err(anyhow::Error::from);
    let api = match tokens.and_then(|tokens| Ok(Api::new(&config.slack.api_url, &tokens, &config.environment)?)) {
        Ok(api) => api,
        Err(error) => return printer.add("Slack", Finding::bare_failure(error)),
    };
    let mut app = None;
    match showing("Checking the bot token", identity(&api)).await {
        Ok(identity) => {
            printer.add("bot token", describe_bot(&identity))?;
            printer.add("scopes", check_scopes(&identity, &inputs.app_needs()?))?;
            printer.add("access", showing("Looking up who has access", check_people(&api, config)).await)?;
            app = showing("Looking up the app", bot_app(&api, &identity)).await;
        }
        Err(finding) => printer.add("bot token", finding)?,
    }
    printer.add("app token", showing("Opening a socket", check_socket(&api, app.as_deref())).await)
}

/// Asks Slack whose the bot token is.
pub async fn identity(api: &Api) -> Result<Identity, Finding> {
    api.identity().await.map_err(|failure| explain(Token::Bot, &failure))
}

/// Says which bot and workspace the token is for.
pub fn describe_bot(identity: &Identity) -> Finding {
    Finding::fine(format!("@{} in {}", identity.name, identity.team_name))
}

/// Checks that the bot token has every scope that the config needs.
pub fn check_scopes(identity: &Identity, needs: &AppNeeds) -> Finding {
    let Some(granted) = &identity.scopes else {
        let fix = "compare OAuth & Permissions in the app's settings with `turnwatch manifest`";
        return Finding::warning("Slack did not say which are granted", fix);
    };
    let mut missing = Vec::new();
    for scope in manifest::scopes(needs) {
        if !granted.iter().any(|name| name == scope.name) {
            missing.push(format!("{} is missing, so the bot can't {}", scope.name, scope.purpose));
        }
    }
    if missing.is_empty() { Finding::fine("all granted") } else { Finding::failure(missing.join("\n"), UPDATE_APP) }
}

/// Checks that the app-level token opens a socket. If `bot_app` is known, the socket has to be of that app.
pub async fn check_socket(api: &Api, bot_app: Option<&str>) -> Finding {
    let probe = match socket::probe(api).await {
        Ok(probe) => probe,
        Err(failure) => return explain(Token::App, &failure),
    };
    if let (Some(socket_app), Some(bot_app)) = (probe.app.as_deref(), bot_app)
        && socket_app != bot_app
    {
        return Finding::failure(
            format!(
                "the tokens are of two different apps, so the bot would not hear its mentions: \
                 SLACK_BOT_TOKEN is of {bot_app}, and SLACK_APP_TOKEN of {socket_app}"
            ),
            format!("take both from one app, such as https://api.slack.com/apps/{bot_app}"),
        );
    }
    match probe.others {
        0 => Finding::fine("Socket Mode connects"),
        others => Finding::warning(
            format!("Socket Mode connects, and the app has {others} more open"),
            "none if that is this bot, running. Two bots on one app each miss messages, so give each its own.",
        ),
    }
}

/// The id of the bot token's app, if Slack tells it. A token that fails here fails a check of its own.
pub async fn bot_app(api: &Api, identity: &Identity) -> Option<String> {
    api.app_of(&identity.user).await.ok().flatten()
}

/// Checks that each id in the config is that of an active person or group.
pub async fn check_people(api: &Api, config: &Config) -> Finding {
    let ids = config.all_channels().flat_map(|channel| channel.access.ids());
    let rules = config.triggers.iter().map(|it| &it.rule).chain(config.schedules.iter().map(|it| &it.rule));
    let ids = ids.chain(&config.admins).chain(rules.map(|rule| &rule.owner));
    let mut known = Vec::new();
    let mut unknown = Vec::new();
    for id in ids.collect::<BTreeSet<_>>().into_iter().take(MOST_LOOKED_UP) {
        match look_up_name(api, id).await {
            Ok(Some(name)) => known.push(name),
            Ok(None) => unknown.push(id.as_str()),
            Err(failure) => {
                return Finding::warning(format!("{id} could not be looked up: {failure}"), "check it in Slack");
            }
        }
    }
    let problem = format!("Slack has no active person or group with the id {}", unknown.join(" or "));
    let fix = "copy the id again: in a profile it is under ⋮ > Copy member ID";
    match (&known[..], &unknown[..]) {
        (_, []) => Finding::fine(known.join(", ")),
        ([], _) => Finding::failure(problem, fix),
        _ => Finding::warning(problem, fix),
    }
}

/// The name of a person or a group, or `None` if no active one has this id.
async fn look_up_name(api: &Api, id: &str) -> Result<Option<String>, ApiError> {
    let found = if is_group_id(id) {
        api.group_members(id).await.map(|members| Some(format!("{id} (a group of {})", members.len())))
    } else {
        api.user(&id.into()).await.map(|user| (!user.bot && !user.deleted).then_some(user.name))
    };
    match found {
        Err(failure) if failure.is("user_not_found") || failure.is("no_such_subteam") => Ok(None),
        found => found,
    }
}

/// The finding for a call with `token` that has failed.
fn explain(token: Token, failure: &ApiError) -> Finding {
    match TokenRefused::of(token, failure) {
        Some(refused) => Finding::bare_failure(refused),
        None if failure.reason().starts_with("link_disabled") => Finding::bare_failure(failure),
        None => Finding::failure(failure, "check the network, HTTPS_PROXY and slack.api_url, then try again"),
    }
}

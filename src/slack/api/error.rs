//! What a failed call means for whoever made it.

use std::fmt;
use std::time::Duration;

use super::Token;

/// Why a call failed, sorted by what to do next. The text is Slack's error code, with any detail after a space, or
/// the cause in words. It holds no token, URL or message text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// Nothing happened. Try again, and not before `after`.
    #[error("{reason}")]
    Retry { reason: String, after: Option<Duration> },
    /// It may have succeeded: look before repeating a write.
    #[error("{0}")]
    Uncertain(String),
    /// Slack refuses this content, and may take a plainer form.
    #[error("{0}")]
    Content(String),
    /// The message can't be changed any more: post a new one.
    #[error("{0}")]
    PostAfresh(String),
    /// The channel or thread takes no messages.
    #[error("{0}")]
    Closed(String),
    /// A token, a scope or the workspace's plan is at fault.
    #[error("{0}")]
    Operator(String),
    /// Slack refuses the call for a reason that the bot does not know, or the call could not be made.
    #[error("{0}")]
    Other(String),
}

impl ApiError {
    pub fn reason(&self) -> &str {
        match self {
            Self::Retry { reason, .. }
            | Self::Uncertain(reason)
            | Self::Content(reason)
            | Self::PostAfresh(reason)
            | Self::Closed(reason)
            | Self::Operator(reason)
            | Self::Other(reason) => reason,
        }
    }

    /// Whether Slack gave this error code.
    pub fn is(&self, code: &str) -> bool {
        self.reason().split(' ').next() == Some(code)
    }

    /// Whether Slack has turned the call down, so that the same call would only fail again.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, Self::Retry { .. } | Self::Uncertain(_))
    }

    /// How long Slack has asked the caller to wait, if it has.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Retry { after, .. } = self { *after } else { None }
    }

    /// Sorts one of Slack's error codes. `needed` is the scope that Slack says is missing.
    pub fn from_code(code: &str, needed: Option<&str>, after: Option<Duration>) -> Self {
        let reason = match needed {
            Some(scope) => format!("{code} (needs {scope:.200})"),
            None => format!("{code:.200}"),
        };
        match code {
            "ratelimited"
            | "rate_limited"
            | "service_unavailable"
            | "request_timeout"
            | "team_added_to_org"
            | "org_login_required"
            | "external_channel_migrating" => Self::Retry { reason, after },
            "internal_error" | "fatal_error" => Self::Uncertain(reason),
            "msg_too_long"
            | "msg_blocks_too_long"
            | "invalid_blocks"
            | "invalid_blocks_format"
            | "invalid_attachments"
            | "slack_connect_file_upload_sharing_blocked"
            | "no_text"
            | "metadata_too_large"
            | "markdown_text_conflict" => Self::Content(reason),
            "message_not_found" | "cant_update_message" | "edit_window_closed" | "block_mismatch" => {
                Self::PostAfresh(reason)
            }
            "channel_not_found"
            | "not_in_channel"
            | "is_archived"
            | "is_inactive"
            | "thread_not_found"
            | "cannot_reply_to_message"
            | "messages_tab_disabled"
            | "ekm_access_denied" => Self::Closed(reason),
            _ if code.starts_with("restricted_action") => Self::Closed(reason),
            "missing_scope" | "message_limit_exceeded" => Self::Operator(reason),
            _ if TOKEN_REFUSALS.contains(&code) => Self::Operator(reason),
            _ => Self::Other(reason),
        }
    }

    /// Sorts an HTTP status that is not a success.
    pub(in crate::slack) fn from_status(status: reqwest::StatusCode, after: Option<Duration>) -> Self {
        let reason = format!("HTTP {status}");
        match status.as_u16() {
            429 => Self::from_code("ratelimited", None, after),
            408 => Self::Retry { reason, after },
            413 => Self::Content(reason),
            500.. => Self::Uncertain(reason),
            _ => Self::Other(reason),
        }
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        // A URL can hold a ticket.
        let error = error.without_url();
        let cause = crate::http::root_cause(&error);
        if error.is_connect() {
            Self::Retry { reason: format!("could not connect: {cause}"), after: None }
        } else if error.is_builder() {
            Self::Other(format!("could not make the request: {cause}"))
        } else {
            Self::Uncertain(format!("no reply: {cause}"))
        }
    }
}

/// The error codes with which Slack refuses a token for good.
const TOKEN_REFUSALS: [&str; 8] = [
    "invalid_auth",
    "not_authed",
    "token_revoked",
    "token_expired",
    "account_inactive",
    "not_allowed_token_type",
    "user_removed_from_team",
    "team_disabled",
];

/// Slack will not take a token, however often it is tried. Says which one, and how to get a good one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenRefused {
    pub token: Token,
    pub reason: String,
}

impl TokenRefused {
    /// The refusal that `error` amounts to, if any, for a call that was made with `token`.
    pub fn of(token: Token, error: &ApiError) -> Option<Self> {
        // The app token has one use, so without its scope it is useless.
        let refused =
            TOKEN_REFUSALS.iter().any(|code| error.is(code)) || (token == Token::App && error.is("missing_scope"));
        if refused { Some(Self { token, reason: error.to_string() }) } else { None }
    }
}

impl fmt::Display for TokenRefused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.token.variable();
        let fix = match self.token {
            Token::Bot => {
                "go to OAuth & Permissions, install the app to the workspace, and copy the Bot User OAuth Token (xoxb-…)"
            }
            Token::App => {
                "go to Basic Information, and generate an app-level token (xapp-…) with the scope connections:write"
            }
        };
        write!(f, "Slack refused {name}: {}. Open your app at https://api.slack.com/apps, {fix}.", self.reason)
    }
}

impl std::error::Error for TokenRefused {}

//! The reply to `session/prompt`, or its error.

use serde::Deserialize;
use serde_with::apply;

use crate::conversation::agent::Tokens;
use crate::harness::json::{List, Text, or_default};

/// The reply to `session/prompt`, which ends a run and holds none of its text.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptResponse {
    pub stop_reason: PromptStopReason,
    pub usage: PromptUsage,
    #[serde(rename = "_meta")]
    meta: PromptMeta,
}

impl PromptResponse {
    /// The model that Gemini CLI's "auto" came to.
    pub fn model_used(&self) -> Option<&str> {
        self.meta.quota.model_usage.last()?.model.as_deref()
    }
}

/// Why a run ended. An unknown reason counts as a normal end.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptStopReason {
    Cancelled,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
    #[default]
    #[serde(other)]
    EndTurn,
}

/// The tokens that a run or one of its requests used.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptUsage {
    total_tokens: u64,
    input_tokens: u64,
    output_tokens: u64,
    cached_read_tokens: u64,
}

impl PromptUsage {
    /// Agents differ in whether their input includes the cache, so the total decides where there is one.
    pub fn tokens(&self) -> Tokens {
        let total = self.total_tokens.max(self.input_tokens.saturating_add(self.output_tokens));
        Tokens::from_total(total, self.output_tokens, self.cached_read_tokens)
    }
}

/// Gemini CLI's extension of a [`PromptResponse`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct PromptMeta {
    quota: GeminiQuota,
}

/// The models that a run of Gemini CLI used, oldest first.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct GeminiQuota {
    model_usage: List<GeminiModelUsage>,
}

/// One of [`GeminiQuota`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
struct GeminiModelUsage {
    model: Option<Text>,
}

/// The `data` of an error, where it is an object.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ErrorDetails {
    pub details: Option<Text>,
    pub message: Option<Text>,
}

//! The `result` frame, which ends a run and says what it used.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_with::apply;

use crate::conversation::agent::Tokens;
use crate::harness::json::{Text, TextList, or_default};

/// The end of a run, or of a start that failed.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct ResultFrame {
    pub subtype: Option<Text>,
    pub is_error: bool,
    pub terminal_reason: Option<Text>,
    /// The answer, or the error.
    pub result: Option<Text>,
    pub errors: TextList,
    /// What started the run, unless a prompt did.
    pub origin: Option<RunOrigin>,
    pub prompt_ending: PromptEnding,
    pub startup_failure_reason: String,
    /// The run's usage without its helpers'.
    pub usage: ModelUsage,
    /// The run's whole usage, by model. Older versions lack it.
    pub model_usage_since_last_result: Option<BTreeMap<String, ModelUsage>>,
}

/// Why a prompt never reached the model, if it did not.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct PromptEnding {
    pub kind: String,
}

/// What made the agent start a run by itself.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
pub struct RunOrigin {
    pub kind: String,
}

/// The tokens and the money that were spent. Claude Code spells the fields in two ways.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ModelUsage {
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: u64,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: u64,
    #[serde(rename = "costUSD")]
    pub cost_usd: f64,
}

impl ModelUsage {
    pub fn tokens(&self) -> Tokens {
        let input = self.input_tokens.saturating_add(self.cache_creation_input_tokens);
        Tokens { input, output: self.output_tokens, cached: self.cache_read_input_tokens }
    }
}

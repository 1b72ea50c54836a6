//! What we know of particular ACP agents, which the protocol does not tell.

use std::path::Path;

use crate::conversation::agent::{Metering, TokenCounting};
use crate::harness::{claude, codex};

/// An agent that we know by name. Others name their variables in `pass_env`.
#[derive(Default)]
pub struct KnownAgent {
    pub title: &'static str,
    /// The variables of the bot's environment that it needs.
    pub variables: &'static [&'static str],
    pub resume_command: Option<&'static str>,
    pub metering: Option<Metering>,
}

/// The agent whose file or package an argument of `command` names.
pub fn known_agent(argument: &str) -> Option<KnownAgent> {
    Some(match Path::new(argument).file_name()?.to_str()?.split(['@', '.']).next()? {
        "gemini" | "gemini-cli" => KnownAgent {
            title: "Gemini CLI",
            variables: &[
                "GEMINI_API_KEY",
                "GEMINI_CLI_HOME",
                "GOOGLE_API_KEY",
                "GOOGLE_CLOUD_LOCATION",
                "GOOGLE_CLOUD_PROJECT",
                "GOOGLE_GEMINI_BASE_URL",
                "GOOGLE_GENAI_USE_VERTEXAI",
            ],
            resume_command: Some("gemini --resume"),
            metering: Some(Metering { tokens: TokenCounting::AfterEachRun, reports_cost: false }),
        },
        "claude-agent-acp" => KnownAgent {
            title: claude::TITLE,
            variables: claude::VARIABLES,
            resume_command: Some(claude::RESUME_COMMAND),
            metering: Some(Metering { tokens: TokenCounting::AfterEachRun, reports_cost: true }),
        },
        "codex-acp" => KnownAgent {
            title: codex::TITLE,
            variables: codex::VARIABLES,
            resume_command: Some(codex::RESUME_COMMAND),
            metering: Some(Metering { tokens: TokenCounting::AfterEachRun, reports_cost: false }),
        },
        "qwen" | "qwen-code" => KnownAgent {
            title: "Qwen Code",
            variables: &["DASHSCOPE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"],
            resume_command: Some("qwen --resume"),
            metering: Some(Metering { tokens: TokenCounting::AfterEachRequest, reports_cost: false }),
        },
        "opencode" | "opencode-ai" => KnownAgent {
            title: "opencode",
            variables: &["OPENCODE_API_KEY", "OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_CONFIG_DIR"],
            resume_command: Some("opencode --session"),
            metering: Some(Metering { tokens: TokenCounting::Incomplete, reports_cost: true }),
        },
        _ => return None,
    })
}

//! The real agents, each set up with a scratch home to talk to a scripted model and to nothing else.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use turnwatch::config::{AgentConfig, AgentKind, Permissions, ProfileConfig, RunsIn};

const KEY: &str = "dummy-key";

/// An installed agent program, and the way in which it is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RealAgent {
    /// Codex with a model name that it does not know, which gets plain tools and the first generation of helpers.
    Codex,
    /// Codex with a model from its catalog, which gets tools inside scripts and the second generation of helpers.
    CodexCatalog,
    Claude,
    Opencode,
    Gemini,
    ClaudeAcp,
    CodexAcp,
    Qwen,
    CodexTui,
    ClaudeTui,
}

/// An agent's settings, to adjust before use. It starts with `permissions = "edits"`, and never asks about `sleep`
/// or `echo`. Where it can be told to, it does not retry a failed request.
pub struct RealAgentSetup {
    pub real_agent: RealAgent,
    pub agent: AgentConfig,
    pub home: PathBuf,
}

impl RealAgentSetup {
    /// Fills the scratch folder `home`. The agent is to work in `workdir` and talk to the model at `url`.
    pub fn new(real_agent: RealAgent, home: &Path, workdir: &Path, url: &str) -> Self {
        let (kind, program, arguments): (_, _, &[&str]) = match real_agent {
            RealAgent::Codex | RealAgent::CodexCatalog => (AgentKind::Codex, "codex", &[]),
            RealAgent::Claude => (AgentKind::Claude, "claude", &[]),
            RealAgent::Opencode => (AgentKind::Acp, "opencode", &["acp"]),
            RealAgent::Gemini => (AgentKind::Acp, "gemini", &["--acp", "--model", "gemini-2.5-pro"]),
            RealAgent::ClaudeAcp => (AgentKind::Acp, "claude-agent-acp", &[]),
            RealAgent::CodexAcp => (AgentKind::Acp, "codex-acp", &[]),
            RealAgent::Qwen => (AgentKind::Acp, "qwen", &["--acp"]),
            RealAgent::CodexTui => (AgentKind::Terminal(ProfileConfig::Codex), "codex", &[]),
            RealAgent::ClaudeTui => (AgentKind::Terminal(ProfileConfig::Claude), "claude", &[]),
        };
        let mut command = match real_agent {
            RealAgent::ClaudeAcp | RealAgent::CodexAcp | RealAgent::Qwen => {
                vec![installed(&newer_node_modules(), "node"), installed(&newer_node_modules(), program)]
            }
            _ => vec![installed(&node_modules(), program)],
        };
        command.extend(arguments.iter().map(ToString::to_string));
        let agent = AgentConfig {
            name: "main".into(),
            kind,
            command,
            permissions: Permissions::Edits,
            network: false,
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            runs_in: RunsIn::Local { user: None },
        };
        let mut setup = Self { real_agent, agent, home: home.into() };
        setup.set_folder("HOME", "");
        setup.set_folder("TMPDIR", "tmp");
        setup.set("DO_NOT_TRACK", "1");
        setup.set("AWS_EC2_METADATA_DISABLED", "true");
        setup.set("METADATA_SERVER_DETECTION", "none");
        match real_agent {
            RealAgent::Codex | RealAgent::CodexTui => setup.codex("scripted", workdir, url),
            RealAgent::CodexAcp => {
                setup.codex("scripted", workdir, url);
                // The login shell that takes this snapshot would count as a command in a Stop that happens to meet it.
                setup.edit(
                    ".codex/config.toml",
                    "features.plugins",
                    "features.shell_snapshot = false\nfeatures.plugins",
                );
            }
            RealAgent::CodexCatalog => setup.codex("gpt-6.3-astra", workdir, url),
            RealAgent::Claude | RealAgent::ClaudeTui | RealAgent::ClaudeAcp => setup.claude(workdir, url),
            RealAgent::Opencode => setup.opencode(url),
            RealAgent::Gemini => setup.gemini(url),
            RealAgent::Qwen => setup.qwen(url),
        }
        setup
    }

    /// The whole environment that the bot would give this agent.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let path = std::env::var("PATH").unwrap();
        let basics = [("PATH", path.as_str()), ("SHELL", "/bin/bash"), ("LANG", "C.UTF-8")];
        basics.into_iter().map(|(name, value)| (name.into(), value.into())).chain(self.agent.env.clone()).collect()
    }

    /// The `[agents.NAME]` table of a config file.
    pub fn toml(&self) -> String {
        let AgentConfig { name, kind, command, permissions, env, .. } = &self.agent;
        let kind = match kind {
            AgentKind::Codex => "kind = 'codex'",
            AgentKind::Claude => "kind = 'claude'",
            AgentKind::Acp => "kind = 'acp'",
            AgentKind::Terminal(ProfileConfig::Codex) => "kind = 'terminal'\nprofile = 'codex'",
            AgentKind::Terminal(ProfileConfig::Claude) => "kind = 'terminal'\nprofile = 'claude'",
            AgentKind::Terminal(ProfileConfig::Generic(_)) => {
                panic!("a generic profile's patterns are for the test to write")
            }
        };
        let permissions = format!("{permissions:?}").to_lowercase();
        let command = toml::Value::from(command.clone());
        let env = toml::Value::from(env.clone());
        format!("[agents.{name}]\n{kind}\ncommand = {command}\npermissions = '{permissions}'\nenv = {env}\n")
    }

    /// A model that this agent accepts, other than its default.
    pub fn other_model(&self) -> &'static str {
        match self.real_agent {
            RealAgent::Opencode => "scripted/other",
            RealAgent::Gemini => "gemini-2.5-flash",
            RealAgent::ClaudeAcp => "haiku",
            RealAgent::CodexAcp => "gpt-5.5",
            RealAgent::Qwen => "other(anthropic)",
            _ => "other",
        }
    }

    /// Takes away the agent's credentials. It still knows no model but the scripted one.
    pub fn sign_out(&mut self) {
        self.agent.env.retain(|_, value| value != KEY);
        if self.agent.env.contains_key("CODEX_HOME") {
            self.edit(".codex/config.toml", "requires_openai_auth = false", "requires_openai_auth = true");
        }
    }

    /// Lets the agent retry a failed request.
    pub fn allow_retries(&mut self) {
        self.agent.env.remove("CLAUDE_CODE_MAX_RETRIES");
        if self.agent.env.contains_key("CODEX_HOME") {
            self.edit(".codex/config.toml", "_max_retries = 0", "_max_retries = 3");
        }
    }

    /// Gives Claude Code a `Stop` hook that sends the model back once in each turn.
    pub fn add_stop_hook(&self) {
        let script = r#"grep -q '"stop_hook_active":true' || { echo 'Run the tests.' >&2; exit 2; }"#;
        let hooks = json!({"Stop": [{"hooks": [{"type": "command", "command": script}]}]});
        self.edit(".claude/settings.json", r#""permissions""#, &format!(r#""hooks":{hooks},"permissions""#));
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.agent.env.insert(name.into(), value.into());
    }

    /// Replaces text in a file of the scratch home.
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.home.join(file)).unwrap();
        assert!(text.contains(old), "{file} has no {old:?}");
        self.write(file, text.replace(old, new));
    }

    fn write(&self, file: &str, content: impl ToString) {
        let path = self.home.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    fn set_folder(&mut self, name: &str, folder: &str) {
        let path = self.home.join(folder);
        fs::create_dir_all(&path).unwrap();
        self.set(name, path.to_str().unwrap().trim_end_matches('/'));
    }

    fn codex(&mut self, model: &str, workdir: &Path, url: &str) {
        self.set_folder("CODEX_HOME", ".codex");
        self.write(".codex/rules/default.rules", r#"prefix_rule(pattern=[["sleep", "echo"]], decision="allow")"#);
        let workdir = toml::Value::from(workdir.to_str().unwrap());
        let config = format!(
            r#"model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
agents.max_depth = 3

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
requires_openai_auth = false
request_max_retries = 0
stream_max_retries = 0

[projects.{workdir}]
trust_level = "trusted"
"#
        );
        self.write(".codex/config.toml", config);
    }

    fn claude(&mut self, workdir: &Path, url: &str) {
        self.set_folder("CLAUDE_CONFIG_DIR", ".claude");
        self.set("ANTHROPIC_BASE_URL", url);
        self.set("ANTHROPIC_API_KEY", KEY);
        self.set("CLAUDE_CODE_MAX_RETRIES", "0");
        self.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        for feature in ["AUTOUPDATER", "TELEMETRY", "ERROR_REPORTING"] {
            self.set(&format!("DISABLE_{feature}"), "1");
        }
        self.write(".claude/settings.json", json!({"permissions": {"allow": ["Bash(sleep:*)", "Bash(echo:*)"]}}));
        let first_run_dialogs = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": [KEY], "rejected": []},
            "projects": {workdir.to_str().unwrap(): {"hasTrustDialogAccepted": true}},
        });
        self.write(".claude/.claude.json", first_run_dialogs);
    }

    fn opencode(&mut self, url: &str) {
        self.set("ANTHROPIC_API_KEY", KEY);
        self.set("npm_config_offline", "true");
        for feature in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE"] {
            self.set(&format!("OPENCODE_DISABLE_{feature}"), "1");
        }
        let model = json!({"limit": {"context": 200_000, "output": 8192}, "modalities": {
            "input": ["text", "image"], "output": ["text"],
        }});
        let provider = json!({
            "npm": "@ai-sdk/anthropic", "options": {"baseURL": format!("{url}/v1")},
            "models": {"scripted": model, "other": model},
        });
        let config = json!({
            "autoupdate": false, "share": "disabled", "snapshot": false,
            "model": "scripted/scripted", "enabled_providers": ["scripted"], "provider": {"scripted": provider},
            "permission": {"edit": "ask", "bash": {"*": "ask", "echo *": "allow", "sleep *": "allow"}},
        });
        self.write(".config/opencode/opencode.json", config);
        self.write(".config/opencode/plugins/new-connections.js", include_str!("opencode-plugin.js"));
    }

    fn qwen(&mut self, url: &str) {
        self.set("ANTHROPIC_BASE_URL", url);
        self.set("ANTHROPIC_API_KEY", KEY);
        let model = |id: &str| {
            json!({
                "id": id, "baseUrl": url, "envKey": "ANTHROPIC_API_KEY", "generationConfig": {"modalities": {"image": true}},
            })
        };
        let settings = json!({
            "model": {"name": "scripted"},
            "modelProviders": {"anthropic": [model("scripted"), model("other")]},
            "permissions": {"allow": ["Bash(sleep *)", "Bash(echo *)"]},
            "security": {"auth": {"selectedType": "anthropic"}, "folderTrust": {"enabled": false}},
            "general": {"enableAutoUpdate": false},
            // Each would make a request of its own after every turn.
            "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false},
            "ui": {"enableFollowupSuggestions": false},
            "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false},
        });
        self.write(".qwen/settings.json", settings);
    }

    fn gemini(&mut self, url: &str) {
        self.set("GOOGLE_GEMINI_BASE_URL", url);
        self.set("GEMINI_API_KEY", KEY);
        // Otherwise it starts itself a second time, with a larger heap.
        self.set("GEMINI_CLI_NO_RELAUNCH", "true");
        let settings = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
            "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
            "tools": {"useRipgrep": false},
            "privacy": {"usageStatisticsEnabled": false},
            "telemetry": {"enabled": false},
        });
        self.write(".gemini/settings.json", settings);
        let harmless = toml::toml! {
            [[rule]]
            toolName = "run_shell_command"
            commandPrefix = ["sleep", "echo"]
            decision = "allow"
            priority = 100
        };
        self.write(".gemini/policies/harmless.toml", harmless);
    }
}

/// The `node_modules` folder that `scripts/test` fills, unless `TURNWATCH_AGENTS` names another.
pub fn node_modules() -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/agents/node_modules");
    std::path::absolute(std::env::var_os("TURNWATCH_AGENTS").map_or_else(default, PathBuf::from)).unwrap()
}

/// The second folder that `scripts/test` fills, with Node 22 and the agents that run on it.
pub fn newer_node_modules() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/agents/acp/node_modules")
}

fn installed(node_modules: &Path, program: &str) -> String {
    let path = node_modules.join(".bin").join(program);
    assert!(path.exists(), "{} is missing: run scripts/test, or set TURNWATCH_AGENTS", path.display());
    path.to_str().unwrap().into()
}

//! The `[agents.NAME]` sections.

use std::collections::BTreeMap;
use std::path::Path;

use regex::{Regex, RegexBuilder};

use super::error::suggestion;
use super::tree::Node;
use super::{Result, Variables, keys, values, variables};
use crate::config::{AgentConfig, AgentKind, ContainerConfig, GenericConfig, Permissions, ProfileConfig, RunsIn};

/// An agent that needs no section: naming it is enough.
pub struct Preset {
    pub name: &'static str,
    pub kind: &'static str,
    pub command: &'static [&'static str],
}

pub const PRESETS: &[Preset] = &[
    Preset { name: "codex", kind: "codex", command: &["codex"] },
    Preset { name: "claude", kind: "claude", command: &["claude"] },
    Preset { name: "opencode", kind: "acp", command: &["opencode", "acp"] },
    Preset { name: "gemini", kind: "acp", command: &["gemini", "--acp"] },
];

const KINDS: &[(&str, &str)] = &[("codex", "codex"), ("claude", "claude"), ("acp", "acp"), ("terminal", "terminal")];
const PROFILES: &[(&str, &str)] = &[("codex", "codex"), ("claude", "claude"), ("generic", "generic")];
const GENERIC_KEYS: &[&str] =
    &["ready", "busy", "approval", "error", "ignore", "interrupt_keys", "allow_keys", "deny_keys", "prose"];

/// The agents that have a section, and the presets that have been named so far.
pub struct Agents<'a> {
    pub by_name: BTreeMap<String, AgentConfig>,
    variables: &'a Variables,
}

impl<'a> Agents<'a> {
    pub fn read(sections: &Node, variables: &'a Variables) -> Result<Self> {
        let read = |(name, section): (&str, &Node)| Ok((name.to_owned(), agent(name, section.clone(), variables)?));
        Ok(Self { by_name: sections.entries().map(read).collect::<Result<_>>()?, variables })
    }

    /// The name of the agent that `node` refers to.
    pub fn named(&mut self, node: &Node) -> Result<String> {
        let name = node.text()?;
        if self.by_name.contains_key(&name) {
            return Ok(name);
        }
        if preset(&name).is_none() {
            let presets = PRESETS.iter().map(|preset| preset.name).filter(|name| !self.by_name.contains_key(*name));
            let known: Vec<_> = self.by_name.keys().map(String::as_str).chain(presets).collect();
            return Err(
                node.is_not(&format!("an agent that is built in or under [agents]. {}", suggestion(&name, &known)))
            );
        }
        self.by_name.insert(name.clone(), agent(&name, Node::empty(node.origin.clone()), self.variables)?);
        Ok(name)
    }

    /// The default agent, when `defaults` names none.
    pub fn only(&self, defaults: &Node) -> Result<String> {
        let names: Vec<_> = self.by_name.keys().map(String::as_str).collect();
        match names[..] {
            [name] => Ok(name.to_owned()),
            [] => Err(defaults.error(
                "no agent is chosen. Add agent = \"codex\" under [defaults], or set TURNWATCH_AGENT. \
                 claude, opencode and gemini are built in too.",
            )),
            _ if names.contains(&"main") => Ok("main".to_owned()),
            [first, ..] => Err(defaults.error(format!(
                "there are several agents ({}). Choose one with agent = \"{first}\" under [defaults].",
                names.join(", ")
            ))),
        }
    }
}

fn preset(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}

fn agent(name: &str, mut section: Node, variables: &Variables) -> Result<AgentConfig> {
    if !(1..=32).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err(section.error("an agent's name has 1 to 32 letters, digits, - and _"));
    }
    keys::fill_in_agent(&mut section, variables);
    let section = &section;
    let kind = section.read("kind", |node| node.choice(KINDS))?.or(preset(name).map(|preset| preset.kind));
    let kind = kind.ok_or_else(|| section.error("add kind = \"codex\", \"claude\", \"acp\" or \"terminal\""))?;
    let profile = section.read("profile", |node| node.choice(PROFILES))?;
    only_if(kind == "terminal", section, &["profile"], "kind = \"terminal\"")?;
    let is_generic = kind == "terminal" && matches!(profile, None | Some("generic"));
    only_if(is_generic, section, GENERIC_KEYS, "kind = \"terminal\" with profile = \"generic\"")?;

    let usual = preset(profile.unwrap_or(kind)).or(preset(name).filter(|preset| preset.kind == kind));
    let usual = usual.map(|preset| preset.command.iter().map(|word| (*word).to_owned()).collect());
    let command = section.read("command", Node::command)?.or(usual);
    let mut command =
        command.ok_or_else(|| section.error("add the program to run, as command = [\"program\", \"argument\"]"))?;
    let runs_in = runs_in(section, variables)?;
    // Paths in a container, and another user's home, are not the bot's to work out.
    let home = variables.home().filter(|_| runs_in == RunsIn::Local { user: None });
    if let (RunsIn::Local { .. }, Some(node), true) = (&runs_in, section.get("command"), command[0].contains('/')) {
        let program = values::absolute(Path::new(&command[0]), &node.origin.folder, variables.home().as_deref());
        command[0] = program.map_err(|problem| node.error(problem))?.to_string_lossy().into_owned();
    }

    let permissions = [("ask", Permissions::Ask), ("edits", Permissions::Edits), ("full", Permissions::Full)];
    Ok(AgentConfig {
        name: name.to_owned(),
        kind: match (kind, profile) {
            ("codex", _) => AgentKind::Codex,
            ("claude", _) => AgentKind::Claude,
            ("acp", _) => AgentKind::Acp,
            (_, Some("codex")) => AgentKind::Terminal(ProfileConfig::Codex),
            (_, Some("claude")) => AgentKind::Terminal(ProfileConfig::Claude),
            _ => AgentKind::Terminal(ProfileConfig::Generic(Box::new(generic(section)?))),
        },
        command,
        permissions: section.read("permissions", |node| node.choice(&permissions))?.unwrap_or(Permissions::Edits),
        network: section.read("network", Node::boolean)?.unwrap_or(false),
        env: section.read("env", |table| env(table, home.as_deref()))?.unwrap_or_default(),
        pass_env: section.read("pass_env", Node::passed_variables)?.unwrap_or_default(),
        runs_in,
    })
}

/// Refuses keys that would have no effect.
fn only_if(applies: bool, section: &Node, keys: &[&str], condition: &str) -> Result<()> {
    match keys.iter().find_map(|key| section.get(key)) {
        Some(node) if !applies => Err(node.error(format!("this is only for {condition}"))),
        _ => Ok(()),
    }
}

fn env(table: &Node, home: Option<&Path>) -> Result<BTreeMap<String, String>> {
    table.expect_table().map_err(|_| table.error("expected names with values, as in env = { NAME = \"value\" }"))?;
    let entry = |(name, node): (&str, &Node)| {
        if !variables::is_name(name) {
            return Err(node.error("a variable's name has only letters, digits and _"));
        }
        let value = node.verbatim()?;
        let value = match (value.strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
            (Some(_), None) => return Err(node.error("this agent's home is not known here. Write the whole path.")),
            (None, _) => value.to_owned(),
        };
        Ok((name.to_owned(), value))
    };
    table.entries().map(entry).collect()
}

fn runs_in(section: &Node, variables: &Variables) -> Result<RunsIn> {
    let contained =
        section.read("runs_in", |node| node.choice(&[("local", false), ("container", true)]))? == Some(true);
    only_if(contained, section, &["container"], "runs_in = \"container\"")?;
    only_if(!contained, section, &["user"], "runs_in = \"local\"")?;
    let word = |what| {
        move |node: &Node| match node.text()? {
            text if text.starts_with('-') || text.contains(char::is_whitespace) => Err(node.is_not(what)),
            text => Ok(text),
        }
    };
    if !contained {
        return Ok(RunsIn::Local { user: section.read("user", word("a user's name"))? });
    }

    let section = section.section("container");
    let installed = || if variables.find_program("podman").is_some() { "podman" } else { "docker" };
    let thousandths = |node: &Node| match node.text()?.parse::<f64>() {
        Ok(cores @ 0.01..=1024.0) => Ok((cores * 1000.0).round() as u32),
        _ => Err(node.is_not("a number of cores from 0.01 to 1024")),
    };
    let no_image = || section.error(format!("add image = \"…\" under [{}]", section.key));
    Ok(RunsIn::Container(ContainerConfig {
        engine: section.read("engine", Node::command)?.unwrap_or_else(|| vec![installed().to_owned()]),
        image: section.read("image", word("an image's name"))?.ok_or_else(no_image)?,
        memory: section.read("memory", |node| node.size(6 << 20))?.unwrap_or(4 << 30),
        cpu: section.read("cpus", thousandths)?.unwrap_or(2000),
        processes: section.read("processes", |node| node.count(4_000_000))?.unwrap_or(1024),
        options: section.read("options", Node::arguments)?.unwrap_or_default(),
    }))
}

fn generic(section: &Node) -> Result<GenericConfig> {
    let keys = |key, usual: &[&str]| {
        let usual = || usual.iter().map(|press| (*press).to_owned()).collect();
        Ok(section.read(key, |list| list.list(key_press))?.unwrap_or_else(usual))
    };
    let no_ready =
        "add profile = \"codex\" or \"claude\", or for another program a pattern for its prompt: ready = '^> '";
    Ok(GenericConfig {
        ready: section.read("ready", pattern)?.ok_or_else(|| section.error(no_ready))?,
        busy: section.read("busy", pattern)?,
        approval: section.read("approval", pattern)?,
        error: section.read("error", pattern)?,
        ignore: section.read("ignore", pattern)?,
        interrupt_keys: keys("interrupt_keys", &["\x03"])?,
        allow_keys: keys("allow_keys", &["y", "\r"])?,
        deny_keys: keys("deny_keys", &["n", "\r"])?,
        prose: section.read("prose", Node::boolean)?.unwrap_or(true),
    })
}

fn pattern(node: &Node) -> Result<Regex> {
    node.text()?;
    RegexBuilder::new(node.verbatim()?).multi_line(true).build().map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        node.error(format!("this is not a regular expression: {cause}"))
    })
}

/// The bytes that a named key sends. Any other text is typed as it is.
fn key_press(node: &Node) -> Result<String> {
    let text = node.verbatim()?;
    let name = text.to_lowercase();
    let with_control = ["ctrl-", "ctrl+", "control-", "c-", "^"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let bytes = match (name.as_str(), with_control.map(str::as_bytes)) {
        (_, Some(&[key @ (b'a'..=b'z' | b'['..=b'_')])) => return Ok(char::from(key & 0x1f).to_string()),
        ("", _) | (_, Some([_, ..])) => return Err(node.is_not("a key such as \"Esc\", \"Ctrl-C\" or \"y\"")),
        ("esc" | "escape", _) => "\x1b",
        ("enter" | "return", _) => "\r",
        ("tab", _) => "\t",
        ("space", _) => " ",
        ("backspace", _) => "\x7f",
        ("up", _) => "\x1b[A",
        ("down", _) => "\x1b[B",
        ("right", _) => "\x1b[C",
        ("left", _) => "\x1b[D",
        _ => text,
    };
    Ok(bytes.to_owned())
}

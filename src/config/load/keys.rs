//! Refuses a key or a section that does not exist, and says what may have been meant.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use super::error::{has_slack_token, suggestion};
use super::{ConfigDocument, Result, Value, entries};
use crate::config::access::{AccessSection, BotAccessSection};
use crate::config::agent::{AgentSection, KubernetesSection};
use crate::config::channel::ChannelSection;
use crate::config::forges::ForgeSection;
use crate::config::health::HealthSection;
use crate::config::people::PersonSection;
use crate::config::repos::RepoSection;
use crate::config::rules::{RuleSection, ScheduleSection, TriggerSection};
use crate::config::secrets::RedactSection;
use crate::config::spending::{BudgetSection, PriceSection, UsageSection};
use crate::config::storage::StorageSection;
use crate::config::{ContainerConfig, GenericConfig, GitConfig, Limits, LogConfig, SlackConfig};

// The headers of the sections that a file can have many of. `ID`, `NAME` and `MODEL` stand for any name.
pub const CHANNEL: &str = "channels.ID";
pub const AGENT: &str = "agents.NAME";
const CONTAINER: &str = "agents.NAME.container";
const KUBERNETES: &str = "agents.NAME.kubernetes";
const PRICE: &str = "prices.MODEL";

/// Each section's header with its keys, which are the fields of the structs that read it.
pub fn sections() -> [(&'static str, Vec<&'static str>); 21] {
    [
        ("slack", keys_of::<SlackConfig>().to_vec()),
        ("access", [keys_of::<AccessSection>(), keys_of::<BotAccessSection>()].concat()),
        ("storage", keys_of::<StorageSection>().to_vec()),
        ("limits", keys_of::<Limits>().to_vec()),
        ("git", keys_of::<GitConfig>().to_vec()),
        ("log", keys_of::<LogConfig>().to_vec()),
        ("health", keys_of::<HealthSection>().to_vec()),
        ("redact", keys_of::<RedactSection>().to_vec()),
        ("defaults", keys_of::<ChannelSection>().to_vec()),
        (CHANNEL, [keys_of::<ChannelSection>(), keys_of::<AccessSection>()].concat()),
        (AGENT, [keys_of::<AgentSection>(), keys_of::<GenericConfig>()].concat()),
        (CONTAINER, keys_of::<ContainerConfig>().to_vec()),
        (KUBERNETES, keys_of::<KubernetesSection>().to_vec()),
        ("repos.NAME", keys_of::<RepoSection>().to_vec()),
        ("forges.NAME", keys_of::<ForgeSection>().to_vec()),
        ("people.ID", keys_of::<PersonSection>().to_vec()),
        ("usage", keys_of::<UsageSection>().to_vec()),
        (PRICE, keys_of::<PriceSection>().to_vec()),
        ("budgets.NAME", keys_of::<BudgetSection>().to_vec()),
        ("triggers.NAME", [keys_of::<RuleSection>(), keys_of::<TriggerSection>()].concat()),
        ("schedules.NAME", [keys_of::<RuleSection>(), keys_of::<ScheduleSection>()].concat()),
    ]
}

/// The names at the top level of a config file.
pub fn section_names() -> Vec<&'static str> {
    let mut names: Vec<_> = sections().iter().filter_map(|(header, _)| header.split('.').next()).collect();
    names.dedup();
    names
}

/// Refuses the file's first key that does not exist.
///
/// This comes before any value is read, since a typo makes other things look wrong. It also makes sure that each
/// section is a table. Serde's own error for that would quote the value, which may be a secret.
pub fn check(document: &ConfigDocument) -> Result<()> {
    let names = section_names();
    for (name, section) in entries(&document.root) {
        let mut headers = sections().into_iter().map(|(header, _)| header);
        match headers.find(|header| header.split('.').next() == Some(name)) {
            Some(header) if header == name => check_section(section, header, document)?,
            Some(header) => check_named_sections(section, header, document)?,
            None => return Err(document.error(section, explain_unknown(name, section, &names))),
        }
    }
    Ok(())
}

fn check_named_sections(parent: &Value, header: &str, document: &ConfigDocument) -> Result<()> {
    expect_table(parent, document)?;
    for (_, section) in entries(parent) {
        if !section.get_ref().is_table() {
            return Err(document.error(section, format!("keys go under a header with a name in it: [{header}]")));
        }
        check_section(section, header, document)?;
    }
    Ok(())
}

fn check_section(section: &Value, header: &str, document: &ConfigDocument) -> Result<()> {
    expect_table(section, document)?;
    let (_, keys) = sections().into_iter().find(|(known, _)| *known == header).expect("the header is a known one");
    for (name, value) in entries(section) {
        if header == PRICE && value.get_ref().is_table() {
            return Err(document.error(value, "put a name that has a dot in quotes, as in [prices.\"gpt-5.5\"]"));
        }
        if !keys.contains(&name) {
            return Err(document.error(value, explain_unknown(name, value, &keys)));
        }
        match name {
            "container" => check_section(value, CONTAINER, document)?,
            "kubernetes" => check_section(value, KUBERNETES, document)?,
            _ => {}
        }
    }
    Ok(())
}

fn expect_table(section: &Value, document: &ConfigDocument) -> Result<()> {
    if section.get_ref().is_table() {
        return Ok(());
    }
    let location = document.location(section);
    Err(location.error(format!("expected a section, which starts with the line [{}]", location.key)))
}

/// The problem with the key `name`, in a place that allows only `choices`.
fn explain_unknown(name: &str, value: &Value, choices: &[&str]) -> String {
    let is_section = value.get_ref().is_table();
    let is_typo = choices.iter().any(|choice| strsim::damerau_levenshtein(name, choice) == 1);
    let is_named_like_a_token = !is_typo && name.to_lowercase().ends_with("token");
    let right_section = sections().into_iter().find(|(_, keys)| keys.contains(&name));
    let advice = if is_named_like_a_token && choices.contains(&"token_env") {
        "Put the token in a variable, and give that variable's name as token_env.".to_owned()
    } else if is_named_like_a_token || value.get_ref().as_str().is_some_and(has_slack_token) {
        "Slack's tokens go in SLACK_BOT_TOKEN and SLACK_APP_TOKEN, in the environment or a .env file.".to_owned()
    } else if let Some((header, _)) = right_section
        && !is_section
        && !is_typo
    {
        format!("`{name}` belongs under [{header}].")
    } else {
        suggestion(name, choices)
    };
    format!("unknown {}. {advice}", if is_section { "section" } else { "key" })
}

/// The keys that serde reads into the struct `T`, in the order of its fields.
pub fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut keys: &[&str] = &[];
    // This always fails, but only after the struct has named its fields.
    _ = T::deserialize(FieldRecorder(&mut keys));
    keys
}

/// A deserializer that has no data, and notes which fields a struct asks it for.
struct FieldRecorder<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldRecorder<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _visitor: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no data"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

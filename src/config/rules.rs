//! The `[triggers.NAME]` and `[schedules.NAME]` sections: the rules that start work when nobody is there.

use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::access::{APP, CHANNEL, USER};
use super::agent::permissions;
use super::load::values::{self, Scalar};
use super::load::{ConfigDocument, Result, Value, entries};
use super::{Config, Permissions};
use crate::calendar::{Cron, Zone};

const DEFAULT_COOLDOWN: Duration = Duration::from_mins(15);
const DEFAULT_PER_HOUR: usize = 10;

/// The settings that triggers and schedules share.
#[derive(Clone, Debug)]
pub struct RuleConfig {
    pub name: String,
    pub channel: String,
    /// The member whose access and budget its turns have.
    pub owner: String,
    pub prompt: String,
    pub permissions: Permissions,
}

/// A rule that starts a turn in the thread of an app's message.
#[derive(Clone, Debug)]
pub struct TriggerConfig {
    pub rule: RuleConfig,
    /// The ids of the bots and apps whose messages count.
    pub from: Vec<String>,
    /// What their words have to match, if anything.
    pub pattern: Option<Regex>,
    /// How long after an alert another with its title is skipped.
    pub cooldown: Duration,
    /// How often it may fire in any hour.
    pub per_hour: usize,
}

/// A rule that opens a thread at set times.
#[derive(Clone, Debug)]
pub struct ScheduleConfig {
    pub rule: RuleConfig,
    pub cron: Cron,
    pub zone: Zone,
}

/// The keys that triggers and schedules share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RuleSection {
    #[serde(deserialize_with = "channel")]
    channel: Option<String>,
    #[serde(deserialize_with = "owner")]
    owner: Option<String>,
    prompt: Option<Scalar>,
    #[serde(deserialize_with = "some_permissions")]
    permissions: Option<Permissions>,
}

/// The other keys of `[triggers.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TriggerSection {
    #[serde(deserialize_with = "apps")]
    from: Vec<String>,
    #[serde(rename = "match", deserialize_with = "pattern")]
    pattern: Option<Regex>,
    #[serde(deserialize_with = "cooldown")]
    cooldown: Option<Duration>,
    #[serde(deserialize_with = "per_hour")]
    per_hour: Option<usize>,
}

/// The other keys of `[schedules.NAME]`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ScheduleSection {
    #[serde(deserialize_with = "cron")]
    cron: Option<Cron>,
    #[serde(deserialize_with = "some_zone")]
    timezone: Option<Zone>,
}

/// The triggers, in the order of the file.
pub(super) fn read_triggers(document: &ConfigDocument, config: &Config) -> Result<Vec<TriggerConfig>> {
    let read = |(name, section)| {
        let TriggerSection { from, pattern, cooldown, per_hour } = document.read(section)?;
        let rule = read_rule(name, section, document, config)?;
        if from.is_empty() {
            return Err(
                document.error(section, "add the ids of the apps that may fire it, as from = [\"B0123456789\"]")
            );
        }
        let cooldown = cooldown.unwrap_or(DEFAULT_COOLDOWN);
        Ok(TriggerConfig { rule, from, pattern, cooldown, per_hour: per_hour.unwrap_or(DEFAULT_PER_HOUR) })
    };
    entries(&document.section("triggers")).map(read).collect()
}

pub(super) fn read_schedules(document: &ConfigDocument, config: &Config) -> Result<Vec<ScheduleConfig>> {
    let read = |(name, section)| {
        let ScheduleSection { cron, timezone } = document.read(section)?;
        Ok(ScheduleConfig {
            rule: read_rule(name, section, document, config)?,
            cron: cron.ok_or_else(|| document.error(section, "add its times, such as cron = \"0 9 * * 1-5\""))?,
            zone: timezone
                .ok_or_else(|| document.error(section, "add its zone, such as timezone = \"Europe/Berlin\""))?,
        })
    };
    entries(&document.section("schedules")).map(read).collect()
}

fn read_rule(name: &str, section: &Value, document: &ConfigDocument, config: &Config) -> Result<RuleConfig> {
    document.check_name(name, section)?;
    let RuleSection { channel, owner, prompt, permissions } = document.read(section)?;
    let missing = |advice: &str| document.error(section, advice);
    let channel = channel.ok_or_else(|| missing("add its channel's id, as channel = \"C0123456789\""))?;
    if !config.allows_channel(&channel) {
        return Err(missing("its channel is not among access.channels, so the bot may not work there"));
    }
    Ok(RuleConfig {
        name: name.to_owned(),
        channel,
        owner: owner.ok_or_else(|| missing("add the member whose access it has, as owner = \"U0123456789\""))?,
        prompt: prompt.and_then(|it| it.to_optional()).ok_or_else(|| missing("add what to do, as prompt = \"…\""))?,
        permissions: permissions.unwrap_or(Permissions::Ask),
    })
}

fn channel<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    values::one(value, |text| CHANNEL.parse(text)).map(Some)
}

fn owner<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    values::one(value, |text| USER.parse(text)).map(Some)
}

fn some_permissions<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Permissions>, D::Error> {
    permissions(value).map(Some)
}

fn apps<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    values::words(value, |word| APP.parse(word))
}

fn pattern<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Regex>, D::Error> {
    values::one(value, Scalar::pattern).map(Some)
}

fn cooldown<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    values::one(value, |text| text.duration(Duration::ZERO..=Duration::from_hours(24))).map(Some)
}

fn per_hour<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    values::one(value, |text| text.count_up_to(1000)).map(Some)
}

fn cron<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Cron>, D::Error> {
    values::one(value, |text| text.required()?.parse::<Cron>().map_err(|problem| problem.to_string())).map(Some)
}

fn some_zone<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Zone>, D::Error> {
    values::zone(value).map(Some)
}

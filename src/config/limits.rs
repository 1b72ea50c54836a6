//! The `[limits]` section.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::load::values::{self, YEAR};

/// How many agents may run, how long things may take, and how large they may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// How many agents may run at once.
    #[serde(deserialize_with = "agent_count")]
    pub agents: usize,
    /// How many of them may work for one person.
    #[serde(deserialize_with = "some_agent_count")]
    pub agents_per_person: Option<usize>,
    /// How many of them may work for rules. See [`Self::rule_slots`].
    #[serde(deserialize_with = "some_agent_count")]
    pub agents_for_rules: Option<usize>,
    /// How many schedules people may make in Slack.
    #[serde(deserialize_with = "schedule_count")]
    pub schedules: usize,
    /// How many pods may be starting at once.
    #[serde(deserialize_with = "agent_count")]
    pub pod_starts: usize,
    /// The time until an idle agent's process is ended.
    #[serde(deserialize_with = "duration")]
    pub idle: Duration,
    /// The time until a session that only holds background work is ended.
    #[serde(deserialize_with = "duration")]
    pub background: Duration,
    /// The time until a turn that only retries is ended.
    #[serde(deserialize_with = "duration")]
    pub retrying: Duration,
    /// The time until the placeholder says that nothing has been heard.
    #[serde(deserialize_with = "duration")]
    pub quiet: Duration,
    /// The time until an unanswered card is denied.
    #[serde(deserialize_with = "duration")]
    pub approval: Duration,
    /// A message that reaches the bot later than this is offered instead of run.
    #[serde(deserialize_with = "duration")]
    pub stale_message: Duration,
    /// The time for a clone and its set-up command.
    #[serde(deserialize_with = "duration")]
    pub setup: Duration,
    /// The time for running turns to finish after SIGTERM.
    #[serde(deserialize_with = "duration_or_zero")]
    pub shutdown: Duration,
    /// How long a working agent outlives the bot. With zero, it ends with the bot. The default depends on where it runs.
    #[serde(deserialize_with = "some_duration_or_zero")]
    pub reattach: Option<Duration>,
    /// Whether the bot is a container's main process, so that the agents beside it end with it whatever `reattach` says.
    #[serde(deserialize_with = "values::boolean")]
    pub single_container: bool,
    /// How many tokens a goal may spend.
    #[serde(deserialize_with = "values::token_count")]
    pub goal_tokens: u64,
    /// The size of the largest file that goes to or from an agent.
    #[serde(deserialize_with = "file_size")]
    pub file_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            agents: 16,
            agents_per_person: None,
            agents_for_rules: None,
            schedules: 100,
            pod_starts: 8,
            idle: Duration::from_mins(15),
            background: Duration::from_hours(2),
            retrying: Duration::from_mins(30),
            quiet: Duration::from_mins(5),
            approval: Duration::from_hours(1),
            stale_message: Duration::from_hours(1),
            setup: Duration::from_mins(30),
            shutdown: Duration::from_secs(8),
            reattach: None,
            single_container: false,
            goal_tokens: 2_000_000,
            file_bytes: 50 << 20,
        }
    }
}

impl Limits {
    /// How many agents may work for rules: half of all unless the config says otherwise, and at least one.
    pub fn rule_slots(&self) -> usize {
        self.agents_for_rules.unwrap_or(self.agents / 2).max(1)
    }
}

fn schedule_count<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    values::one(value, |text| if text.required()? == "0" { Ok(0) } else { text.count_up_to(10_000) })
}

fn agent_count<'de, D: Deserializer<'de>>(value: D) -> Result<usize, D::Error> {
    values::one(value, |text| text.count_up_to(100_000))
}

fn some_agent_count<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    agent_count(value).map(Some)
}

fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    values::one(value, |text| text.duration(Duration::from_millis(1)..=YEAR))
}

fn duration_or_zero<'de, D: Deserializer<'de>>(value: D) -> Result<Duration, D::Error> {
    values::one(value, |text| text.duration(Duration::ZERO..=YEAR))
}

fn some_duration_or_zero<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    duration_or_zero(value).map(Some)
}

fn file_size<'de, D: Deserializer<'de>>(value: D) -> Result<u64, D::Error> {
    values::one(value, |text| text.size_of_at_least(1000))
}

//! How reports and instructions are counted on the link to a host, so that each is applied once.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Generation;
use crate::config::{Folder, RunsIn};

/// The number of a report from a host. The first is 1, so the default stands before all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReportNumber(pub u64);

/// The number of an instruction to a host. The first is 1, so the default stands before all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct InstructionNumber(pub u64);

/// Where a numbered report stands on the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct LinkPosition {
    pub report: ReportNumber,
    /// The last instruction that the host had received by then.
    pub received: InstructionNumber,
}

/// How to attach to a host that an earlier run of the bot has started.
#[derive(Clone, Debug, PartialEq)]
pub struct Reattachment {
    pub generation: Generation,
    pub place: HostPlace,
    /// The last report whose effects are saved.
    pub applied: ReportNumber,
    /// How long the host outlives the bot.
    pub lease: Duration,
}

/// Where a host from an earlier run of the bot is.
#[derive(Clone, Debug, PartialEq)]
pub enum HostPlace {
    /// Where the config has the agent of this name.
    Configured { agent: String, folder: Folder },
    /// In a place that the config has left. Such a host is only ended.
    Former(RunsIn),
}

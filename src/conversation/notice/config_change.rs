//! What a thread is told when the config takes from it something that it began with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::conversation::AgentLocation;

/// A change of the config that takes from a thread something that it began with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConfigChange {
    #[serde(rename = "agent_renamed")]
    AgentRenamed {
        #[serde(rename = "old")]
        old: String,
        #[serde(rename = "new")]
        new: String,
    },
    #[serde(rename = "agent_removed")]
    AgentRemoved {
        #[serde(rename = "old")]
        old: String,
        #[serde(rename = "new")]
        new: String,
    },
    #[serde(rename = "folder_removed")]
    FolderRemoved {
        #[serde(rename = "old")]
        old: PathBuf,
    },
    #[serde(rename = "relocated")]
    Relocated {
        #[serde(rename = "old")]
        old: AgentLocation,
        #[serde(rename = "new")]
        new: AgentLocation,
    },
}

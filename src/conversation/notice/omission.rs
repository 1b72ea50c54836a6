//! What a thread is told of what did not reach the agent.

use serde::{Deserialize, Serialize};

use crate::conversation::Ts;

/// Something that people sent and that could not be passed on to the agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Omission {
    #[serde(rename = "files")]
    Files {
        #[serde(rename = "names")]
        names: Vec<String>,
        #[serde(rename = "cause")]
        cause: String,
    },
    /// Clips of which Slack has no transcript, or only the beginning of one.
    #[serde(rename = "transcripts")]
    Transcripts {
        #[serde(rename = "names")]
        names: Vec<String>,
    },
    /// The earlier messages could not be read, or not all of them.
    #[serde(rename = "earlier_messages")]
    EarlierMessages {
        #[serde(rename = "cause")]
        cause: String,
    },
    /// A thread that the message links to was not read.
    #[serde(rename = "linked_thread")]
    LinkedThread {
        #[serde(rename = "cause")]
        cause: String,
    },
    /// A thread that the message links to was too long, and lost its middle.
    #[serde(rename = "linked_gap")]
    LinkedGap,
    /// The context was too long, and lost its middle.
    #[serde(rename = "gap")]
    Gap,
    /// This many messages were too long, and lost their ends.
    #[serde(rename = "ends")]
    Ends {
        #[serde(rename = "messages")]
        messages: usize,
    },
    /// The agent reads no prose, so it gets nothing but the typed words.
    #[serde(rename = "quotes")]
    Quotes,
    /// A goal is words alone, so its context, files and quotes were kept back.
    #[serde(rename = "beside_goal")]
    BesideGoal,
    /// A file or preview of this message came after the agent had the message.
    #[serde(rename = "came_late")]
    CameLate(Ts),
}

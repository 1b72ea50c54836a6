//! What crosses the link between the bot and a host.
//!
//! A new bot attaches to the hosts of earlier versions, so these names in JSON stay as `fixtures/link` has recorded them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::conversation::agent::{AgentExit, Event, Instruction};
use crate::conversation::{InstructionNumber, LinkPosition, ReportNumber};

/// The version of the link that this binary's hosts speak. Raise it for a change that an older side can't read.
pub const VERSION: u32 = 1;

/// What the bot sends. Large contents are boxed, since even an empty queue keeps room for 32 frames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BotFrame {
    /// The first frame of a connection. It asks for the reports after `seen`, and ends any earlier connection.
    Attach {
        seen: ReportNumber,
    },
    Instruct {
        number: InstructionNumber,
        instruction: Box<Instruction>,
    },
    /// The effects of the reports up to this one are saved, so the host can forget them.
    Acknowledge(ReportNumber),
    /// Renews the lease, and asks for a [`HostFrame::Pong`].
    Ping,
    /// End the agent, and exit.
    End,
}

/// What a host sends, boxed in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostFrame {
    /// The answer to [`BotFrame::Attach`], with the last instruction that has come.
    Attached {
        received: InstructionNumber,
    },
    /// The other answer: the host does not have the reports that were asked for.
    OutOfStep,
    /// A report. Only one with a position is kept until it is acknowledged.
    Report {
        position: Option<LinkPosition>,
        report: Box<HostReport>,
    },
    Pong,
    /// A line for the bot's log. It may be dropped.
    Log {
        is_warning: bool,
        text: String,
    },
}

/// What a host tells of its agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostReport {
    /// What is being done to make the folder ready.
    Preparing(String),
    /// The folder is ready, and the agent is starting.
    Launched,
    Event(Event),
    /// The last report.
    Exited(HostExit),
}

/// Why a host has no agent any more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostExit {
    Agent(AgentExit),
    /// Why the folder could not be made ready.
    SetupFailed(String),
    /// Making the folder ready took longer than `limit`. It had come to this step, which had written this last.
    SetupTimedOut {
        limit: Duration,
        step: String,
        output: String,
    },
    /// The host ran into a bug of its own.
    Panicked,
}

impl HostReport {
    /// Whether only the latest report of this kind matters. It gets no number, and so costs no commit.
    pub fn is_fleeting(&self) -> bool {
        matches!(self, Self::Event(Event::Progress | Event::Step(_) | Event::Checklist(_)))
    }
}

//! What the app-server sends, as far as we read it. Unknown fields and kinds are ignored.
//!
//! Codex has its own words. Its *thread* is a session, of the main agent or of a helper, and its *turn* is a run.

mod goal;
mod installation;
mod item;
mod notification;
mod thread;
mod turn;

use serde::Deserialize;
use serde_json::{Value, json};

pub use self::goal::{CodexGoal, GoalReply};
pub use self::installation::{
    AccountReply, CodexConfig, CodexHook, CodexModel, CodexSkill, CommandReply, ConfigReply, HooksOfFolder,
    SkillsOfFolder,
};
pub use self::item::{ChangeKind, CodexFileChange, CodexItem, CodexMessage, message_activities, without_shell};
pub use self::notification::{CodexEvent, CodexNotification, CodexThreadStatus, TokenUsage};
pub use self::thread::{BackgroundTerminal, OpenedThread, TerminateReply, ThreadReply};
pub use self::turn::{CodexTurn, CodexTurnStatus, TurnReply};

/// The parameters of `initialize`.
pub fn initialize_params() -> Value {
    json!({
        "clientInfo": {"name": "turnwatch", "version": env!("CARGO_PKG_VERSION")},
        // Background terminals are behind this.
        "capabilities": {"experimentalApi": true},
    })
}

/// One page of a list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CodexPage<T> {
    pub data: Vec<T>,
    pub next_cursor: Option<String>,
}

//! What an operator asks of a bot that has not signed in to Slack yet, which can take as long as Slack is out of reach.

use tracing::warn;

use crate::clock::now;
use crate::conversation::ShutdownKind;
use crate::runtime::operator::signals::{OperatorCommand, OperatorCommands};
use crate::store::{Change, Flag, Store};

/// The commands that take effect once the bot has signed in.
#[derive(Default)]
pub struct EarlyCommands {
    pub drain: bool,
    pub reload: bool,
}

impl EarlyCommands {
    /// Notes commands until the bot is told to shut down, and keeps the stored flags up to date. Cancel safe.
    pub async fn gather_until_shutdown(&mut self, commands: &mut dyn OperatorCommands, store: &Store) -> ShutdownKind {
        save_flag(store, Flag::Starting, true).await;
        loop {
            save_flag(store, Flag::Draining, self.drain).await;
            match commands.next().await {
                OperatorCommand::ShutDown(kind) => return kind,
                OperatorCommand::Reload => self.reload = true,
                OperatorCommand::Drain => self.drain = true,
                OperatorCommand::Resume => self.drain = false,
            }
        }
    }
}

/// Sets or clears one of the flags that `turnwatch drain` reads.
pub async fn save_flag(store: &Store, flag: Flag, is_set: bool) {
    let since = if is_set { Some(now()) } else { None };
    if let Err(error) = store.commit(Change::Flag(flag, since)).await {
        warn!(?flag, "a flag was not saved: {error}");
    }
}

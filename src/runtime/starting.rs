//! What an operator asks of a bot that has not signed in to Slack yet, which can take as long as Slack is out of reach.

use tracing::warn;

use super::signals::{OperatorCommand, OperatorCommands};
use crate::clock::now;
use crate::store::{Change, Flag, Store};

/// The wishes that take effect once the bot has signed in.
#[derive(Default)]
pub struct EarlyCommands {
    pub drain: bool,
    pub reload: bool,
}

impl EarlyCommands {
    /// Notes wishes until the bot is told to end, and keeps the marks that `turnwatch drain` reads. Cancel safe.
    pub async fn gather(&mut self, commands: &mut dyn OperatorCommands, store: &Store) {
        mark(store, Flag::Starting, true).await;
        loop {
            mark(store, Flag::Draining, self.drain).await;
            match commands.next().await {
                OperatorCommand::ShutDown => return,
                OperatorCommand::Reload => self.reload = true,
                OperatorCommand::Drain => self.drain = true,
                OperatorCommand::Resume => self.drain = false,
            }
        }
    }
}

async fn mark(store: &Store, mark: Flag, is_set: bool) {
    if let Err(error) = store.commit(Change::Flag(mark, is_set.then(now))).await {
        warn!(?mark, "a mark was not saved: {error}");
    }
}

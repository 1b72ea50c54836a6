//! Conversations with the real binary, between the Slack stand-in and the scripted agent.

mod access;
mod approvals;
mod catch_up;
mod clocks;
mod commands;
mod connection;
mod context;
mod controls;
mod elsewhere;
mod files;
mod folders;
mod hosts;
mod material;
mod messages;
mod operating;
mod outages;
mod outcomes;
mod real_agents;
mod restarts;
pub mod retention;
mod slack_faults;
mod soak;
mod spending;
mod stop;
mod stored_rows;
pub mod tools;
mod unattended;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{ChatMessage, Person};

use crate::support::bot::{Bot, TurnGate};

/// A turn that goes on until its gate is opened, and then answers "finished".
struct BusyTurn {
    thread: ThreadId,
    placeholder: ChatMessage,
    gate: TurnGate,
}

impl BusyTurn {
    async fn start(bot: &Bot, person: &Person) -> Self {
        let gate = bot.gate();
        let thread = person.post(&bot.channel, &format!("@turnwatch {gate} say finished")).thread();
        Self::watch(bot, thread, gate).await
    }

    /// One more turn in a thread of Ana's.
    async fn again(bot: &Bot, thread: &ThreadId) -> Self {
        let gate = bot.gate();
        bot.ana.reply(thread, &format!("{gate} say finished"));
        Self::watch(bot, thread.clone(), gate).await
    }

    async fn watch(bot: &Bot, thread: ThreadId, gate: TurnGate) -> Self {
        bot.prompted(&gate.to_string()).await;
        Self { placeholder: bot.placeholder(&thread).await, thread, gate }
    }

    async fn ends_well(&self, bot: &Bot) {
        self.gate.open();
        bot.says(&self.thread, "finished").await;
    }
}

/// Ana starts a thread, and has had her answer.
async fn greeted(bot: &Bot) -> ThreadId {
    let thread = bot.ana.post(&bot.channel, "@turnwatch say hello").thread();
    bot.says(&thread, "hello").await;
    thread
}

/// The thread takes Ana's next message. Whatever came before it has had its turn by then.
async fn goes_on(bot: &Bot, thread: &ThreadId) {
    bot.ana.reply(thread, "@turnwatch say still here");
    bot.says(thread, "still here").await;
}

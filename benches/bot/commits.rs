//! How many commits a streamed turn costs, and a channel message that is not for the bot.

use std::time::Duration;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::agent::SUBCOMMAND;
use turnwatch::demo::slack::Options;

use crate::support::bot::Bot;
use crate::{Scale, actions, report, tools};

/// Few enough that the turn ends before it gets a placeholder, which has commits of its own.
const TOKENS: usize = 200;
const MESSAGES: usize = 500;
/// For commits that nothing in Slack gives away.
const SETTLE: Duration = Duration::from_millis(300);

pub async fn measure(scale: Scale) {
    let (tokens, messages) = (scale.of(TOKENS), scale.of(MESSAGES));
    report::heading("Commits");
    let mut bot = Bot::new(Options::default()).await;
    bot.configure(tools::LISTEN);
    bot.configure(&streaming_agent(&bot, tokens));
    bot.start().await;
    let thread = actions::warm_threads(&bot, 1).await.remove(0);

    let whole = cost(&bot, turn(&bot, &thread, "whole", 1)).await;
    let streamed = cost(&bot, turn(&bot, &thread, "streamed", tokens)).await;
    let chatter = async {
        for _ in 0..messages {
            bot.until_acknowledged(&bot.ben.post(&thread.channel, "Lunch, anyone?")).await;
        }
    };
    let chatter = cost(&bot, chatter).await;
    actions::finish(bot).await;

    assert!(whole > 0, "a turn is saved, so the count is broken");
    report::note("a turn that answers in one piece", whole);
    report::goal(&format!("a turn that streams {tokens} tokens"), streamed, "no more", streamed <= whole);
    report::none(&format!("{messages} messages that are not for the bot"), chatter as usize);
}

/// The scripted agent, behind a filter that sends the answer `streamed` many times, each in a read of its own.
/// The answer `whole` takes as long, since a very quick turn saves a commit.
fn streaming_agent(bot: &Bot, tokens: usize) -> String {
    let filter = format!(
        r#""$@" | while IFS= read -r line; do
            case $line in
                *'"streamed"'*) for _ in $(seq {tokens}); do printf '%s\n' "$line"; sleep 0.002; done ;;
                *'"whole"'*) sleep 0.4; printf '%s\n' "$line" ;;
                *) printf '%s\n' "$line" ;;
            esac
        done"#
    );
    let (binary, sessions) = (env!("CARGO_BIN_EXE_turnwatch"), bot.path("sessions"));
    let command = vec!["sh", "-c", &filter, "sh", binary, SUBCOMMAND, sessions.to_str().unwrap()];
    format!("agents.main.command = {}", toml::Value::from(command))
}

async fn turn(bot: &Bot, thread: &ThreadId, word: &str, times: usize) {
    let request = bot.ana.reply(thread, &format!("say {word}"));
    actions::response(bot, &request, &word.repeat(times)).await;
}

async fn cost(bot: &Bot, work: impl Future<Output = ()>) -> u32 {
    let before = transactions(bot).await;
    work.await;
    transactions(bot).await - before
}

/// SQLite counts every transaction that writes, synced or not, in the third word of its WAL index. The bot's own
/// `commit_seconds` counts only those of threads.
async fn transactions(bot: &Bot) -> u32 {
    actions::until_metric(bot, "outbox_pending", 0).await;
    tokio::time::sleep(SETTLE).await;
    let index = std::fs::read(bot.path("state/turnwatch.db-shm")).unwrap();
    u32::from_ne_bytes(index[8..12].try_into().unwrap())
}

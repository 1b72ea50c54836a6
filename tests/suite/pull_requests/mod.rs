//! From a thread to a merged pull request, with the real binary and real git.

mod credit;
mod forges;
mod pushing;
mod whole_way;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{ChatMessage, Options};

use crate::conversations::tools::shell;
use crate::support::bot::Bot;
use crate::support::forge::Forge;

const RAISE_TIMEOUT: &str = "sed -i s/1/30/ app.conf && git commit -qam 'Raise the timeout'";

/// A bot with the scripted agent, which has not been started.
async fn bot_for(forge: &impl Forge) -> Bot {
    let mut bot = Bot::new(Options::default()).await;
    forge.configure(&mut bot);
    bot
}

/// A thread of the scripted agent that has chosen its code, and has had its first answer.
async fn thread_on(bot: &Bot, choice: &str) -> ThreadId {
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch !repo {choice} say Ready.")).thread();
    bot.says(&thread, "This thread now works on").await;
    until_ready(bot, &thread).await;
    thread
}

/// Waits for the first answer, and for the look at the clone that follows it and would offer any work that it found.
async fn until_ready(bot: &Bot, thread: &ThreadId) {
    bot.says(thread, "Ready.").await;
    bot.ana.reply(thread, "!status");
    bot.says(thread, "Nothing is unpushed").await;
}

/// Runs a script in the thread's clone, in the place of the scripted agent, which can't.
fn work(bot: &Bot, thread: &ThreadId, script: &str) -> String {
    let identity = "export GIT_AUTHOR_NAME=turnwatch GIT_AUTHOR_EMAIL=turnwatch@localhost \
        GIT_COMMITTER_NAME=turnwatch GIT_COMMITTER_EMAIL=turnwatch@localhost";
    shell(&bot.path(format!("workspaces/{thread}/work")), &format!("{identity}; {script}"))
}

/// A thread with a commit, and the message about the pull request that `!pr` has opened for it.
async fn opened(bot: &Bot) -> (ThreadId, ChatMessage) {
    let thread = thread_on(bot, "app").await;
    work(bot, &thread, RAISE_TIMEOUT);
    bot.ana.reply(&thread, "!pr");
    let status = bot.says(&thread, "Pull request").await;
    (thread, status)
}

fn branch(thread: &ThreadId) -> String {
    format!("turnwatch/{thread}")
}

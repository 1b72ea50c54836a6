//! A clone for each thread, and its set-up command.

use turnwatch::demo::slack::Options;

use super::tools::use_repository;
use super::{goes_on, greeted};
use crate::support::bot::{Bot, button};
use crate::support::processes;

async fn cloning(setup: &str) -> Bot {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    bot.configure(&format!("defaults.setup = {setup:?}"));
    bot.start().await;
    bot
}

#[tokio::test]
async fn each_thread_has_a_branch_of_its_own_and_is_set_up_once() {
    let mut bot = cloning("git branch --show-current >> branch.txt").await;
    let threads = [greeted(&bot).await, greeted(&bot).await];
    bot.restart().await;
    for thread in &threads {
        goes_on(&bot, thread).await;
        bot.ana.reply(thread, "!get branch.txt");
        assert_eq!(bot.says(thread, "branch.txt").await.files[0].bytes, format!("turnwatch/{thread}\n").as_bytes());
    }
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_ends_the_set_up_and_the_prompt_never_runs() {
    let bot = cloning("sleep 280").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch say too late").thread();
    processes::until_running(&bot.path(""), "sleep 280").await;
    bot.ana.click(&button(&bot.shows(&thread, "Running the set-up command").await, "Stop"));
    bot.says(&thread, "Stopped by Ana").await;
    assert_eq!(processes::running(&bot.path(""), "sleep 280"), []);
    assert_eq!(bot.prompts().len(), 0);
    bot.finish().await;
}

#[tokio::test]
async fn a_set_up_that_times_out_names_its_step_and_its_last_output() {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    bot.configure("defaults.setup = 'echo Resolving packages; sleep 281'\nlimits.setup = '10s'");
    bot.start().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch say too late").thread();
    let failure = bot.says(&thread, "limits.setup").await.text();
    assert!(failure.contains("Running the set-up command") && failure.contains("Resolving packages"), "{failure}");
    bot.finish().await;
}

#[tokio::test]
async fn a_failed_set_up_is_quoted_and_can_be_retried() {
    let bot = cloning("cat ~/lockfile").await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch say at last").thread();
    let failure = bot.says(&thread, "lockfile: No such file").await;
    std::fs::write(bot.path("home/lockfile"), "").unwrap();
    bot.ana.click(&button(&failure, "Retry"));
    bot.says(&thread, "at last").await;
    bot.finish().await;
}

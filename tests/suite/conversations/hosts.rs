//! Work that outlives the bot, in its host.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault, Options};

use super::tools::{printed, shell, use_repository, with_real_agent};
use super::{BusyTurn, goes_on, greeted};
use crate::support::agents::RealAgent;
use crate::support::bot::{Bot, button};
use crate::support::model::ModelStep;
use crate::support::processes;

const LEASE: &str = "limits.reattach = '2m'";

fn host_of(thread: &ThreadId) -> Pid {
    let [host] = processes::hosts_of(thread)[..] else { panic!("{thread} has not exactly one host") };
    host
}

async fn until_no_host(bot: &Bot, thread: &ThreadId) {
    bot.poll("the host to end", || processes::hosts_of(thread).is_empty().then_some(())).await;
}

async fn until_no_agent(bot: &Bot) {
    processes::until(&bot.workdir(), "the agent to end", <[_]>::is_empty).await;
}

#[tokio::test]
async fn a_turn_outlives_a_crash_and_a_deploy_under_one_placeholder_and_its_host_is_then_replaced() {
    // A deploy that waited for the turn would outlast the test.
    let mut bot = Bot::running_with("limits = { reattach = '2m', shutdown = '1h' }").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let host = host_of(&busy.thread);
    bot.kill().await;
    bot.start().await;
    assert!(printed(&bot, &["drain"]).await.starts_with("Drained"));
    bot.restart().await;
    assert_eq!((bot.placeholder(&busy.thread).await.id, host_of(&busy.thread)), (busy.placeholder.id.clone(), host));

    busy.ends_well(&bot).await;
    assert_eq!(bot.prompts().len(), 1);
    until_no_host(&bot, &busy.thread).await;
    bot.ana.reply(&busy.thread, "do you remember?");
    bot.says(&busy.thread, "message 2 of our session").await;
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_and_a_failure_from_while_the_bot_was_down_are_posted_once() {
    let mut bot = Bot::running_with(LEASE).await;
    let answering = BusyTurn::start(&bot, &bot.ana).await;
    let gate = bot.gate();
    let failing = bot.ana.post(&bot.channel, &format!("@turnwatch {gate} crash")).thread();
    bot.prompted(&gate.to_string()).await;
    bot.kill().await;
    gate.open();
    answering.gate.open();
    processes::until(&bot.workdir(), "one agent to crash", |agents| agents.len() == 1).await;

    bot.start().await;
    bot.says(&answering.thread, "finished").await;
    assert!(bot.says(&failing, "without an answer").await.text().contains("exited with status"));
    bot.kill().await;
    bot.start().await;
    goes_on(&bot, &answering.thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_card_can_be_answered_after_a_restart() {
    let mut bot = Bot::running_with(&format!("{LEASE}\nagents.main.permissions = 'ask'")).await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch get approval").thread();
    let card = bot.says(&thread, "git push").await;
    bot.restart().await;
    bot.ben.click(&button(&card, "Allow"));
    bot.says(&thread, "would push").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_typed_while_the_bot_was_down_comes_before_what_the_agent_asked_meanwhile() {
    let mut bot = Bot::running_with(&format!("{LEASE}\nagents.main.permissions = 'ask'")).await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch get approval").thread();
    bot.ana.click(&button(&bot.says(&thread, "git push").await, "Allow for this thread"));
    bot.says(&thread, "would push").await;
    // The bot would allow this by itself as soon as it heard of it.
    let gate = bot.gate();
    bot.ana.reply(&thread, &format!("{gate} approval"));
    bot.prompted(&gate.to_string()).await;
    bot.until_acknowledged(&bot.ana.reply(&thread, "!queue say never")).await;
    bot.kill().await;
    gate.open();
    bot.ana.via(EventDelivery::Withheld).reply(&thread, "stop");

    let slow = bot.slack.inject(CallFilter::to("conversations.replies"), Fault::Held);
    bot.start().await;
    bot.within("the thread to be read", slow.struck()).await;
    slow.lift();
    let receipt = bot.says(&thread, "Stopped by Ana").await.text();
    assert!(receipt.contains("1 message withdrawn") && !receipt.contains("not confirmed"), "{receipt}");
    assert_eq!((bot.cancels(), bot.prompts().len()), (1, 2));
    bot.finish().await;
}

#[tokio::test]
async fn sigterm_ends_idle_agents_and_sigint_ends_all() {
    let mut bot = Bot::running_with("limits = { reattach = '2m', shutdown = '0s' }").await;
    let idle = greeted(&bot).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.terminate().await;
    assert_eq!((processes::hosts_of(&idle).len(), processes::hosts_of(&busy.thread).len()), (0, 1));
    let database = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    let unfinished: i64 = database.query_row("SELECT sum(unfinished) FROM threads", [], |row| row.get(0)).unwrap();
    assert_eq!(unfinished, 1, "the idle agent's end was not saved");

    bot.start().await;
    bot.signal(Signal::INT);
    assert!(bot.exited().await.success());
    assert_eq!((processes::hosts_of(&busy.thread), processes::working_in(&bot.workdir())), (vec![], vec![]));
    bot.says(&busy.thread, "Interrupted by a restart").await;
    bot.finish().await;
}

#[tokio::test]
async fn sigint_ends_the_agents_of_an_earlier_run_also_before_the_bot_has_signed_in() {
    let mut bot = Bot::running_with(LEASE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.kill().await;
    let outage = bot.slack.inject(CallFilter::to("auth.test").until_lifted(), Fault::Status(503));
    let calls = bot.calls("auth.test");
    bot.spawn();
    bot.poll("the bot to try to sign in", || (bot.calls("auth.test") > calls).then_some(())).await;
    bot.signal(Signal::INT);
    bot.exited().await;
    assert_eq!(processes::working_in(&bot.workdir()), []);

    outage.lift();
    bot.start().await;
    bot.says(&busy.thread, "Interrupted by a restart").await;
    bot.finish().await;
}

#[tokio::test]
async fn an_agent_ends_with_its_lease_and_the_bot_can_continue_it_once() {
    let mut bot = Bot::running_with("limits.reattach = '1s'\ndefaults.after_restart = 'continue'").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    for words in ["Continued automatically", "[Continue]"] {
        bot.kill().await;
        until_no_agent(&bot).await;
        until_no_host(&bot, &busy.thread).await;
        bot.start().await;
        let notice = bot.says(&busy.thread, "Interrupted by a restart").await;
        let buttons = String::from_iter(notice.buttons().iter().map(|button| format!("[{}]", button.label)));
        assert!((notice.text() + &buttons).contains(words), "{notice:?}");
        bot.prompted("You were interrupted").await;
    }
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn a_start_sweeps_idle_hosts_and_counts_working_ones_against_the_limit() {
    let mut bot = Bot::running_with(LEASE).await;
    let idle = greeted(&bot).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.kill().await;
    bot.configure("limits.agents = 1");
    let waiting = bot.ben.post(&bot.channel, "@turnwatch say my turn").thread();
    bot.start().await;
    assert_eq!(processes::hosts_of(&idle), []);
    bot.shows(&waiting, "Waiting for a free agent").await;
    busy.ends_well(&bot).await;
    bot.says(&waiting, "my turn").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_host_that_dies_alone_fails_its_turn_and_takes_its_agent_along() {
    let bot = Bot::running_with(LEASE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    kill_process(host_of(&busy.thread), Signal::KILL).unwrap();
    assert!(bot.says(&busy.thread, "without an answer").await.text().contains("host process ended"));
    assert_eq!(processes::working_in(&bot.workdir()), []);
    goes_on(&bot, &busy.thread).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_stop_ends_the_agent_of_a_frozen_host() {
    let bot = Bot::running_with(LEASE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    kill_process(host_of(&busy.thread), Signal::STOP).unwrap();
    bot.ana.click(&button(&busy.placeholder, "Stop"));
    assert!(bot.says(&busy.thread, "Stopped by Ana").await.text().contains("I ended the agent"));
    assert_eq!((processes::hosts_of(&busy.thread), processes::working_in(&bot.workdir())), (vec![], vec![]));
    bot.finish().await;
}

#[tokio::test]
async fn a_host_that_the_database_does_not_lead_to_is_ended_and_its_turn_recovered() {
    let mut bot = Bot::running_with(LEASE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.kill().await;
    let database = rusqlite::Connection::open(bot.path("state/turnwatch.db")).unwrap();
    database.execute("UPDATE bot SET secret = randomblob(32)", []).unwrap();
    drop(database);
    bot.start().await;
    bot.says(&busy.thread, "Interrupted by a restart").await;
    assert_eq!((processes::hosts_of(&busy.thread), processes::working_in(&bot.workdir())), (vec![], vec![]));
    bot.finish().await;
}

#[tokio::test]
async fn a_deploy_spares_the_host_of_a_thread_whose_diff_a_restart_had_cut_off() {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    // A git whose diffs wait for a file.
    let [asked, gate, git] = ["asked", "gate", "home/git"].map(|name| bot.path(name));
    let wait = format!("touch {}; until [ -e {} ]; do sleep 0.05; done", asked.display(), gate.display());
    fs::write(
        bot.path("git.sh"),
        format!("#!/bin/sh\ncase \"$*\" in *' diff '*) {wait};; esac\nPATH=${{PATH#*:}} exec git \"$@\"\n"),
    )
    .unwrap();
    shell(&bot.path(""), &format!("install git.sh {}", git.display()));
    bot.configure(&format!(
        "{LEASE}\nagents.main.env.PATH = '{}:{}'",
        bot.path("home").display(),
        std::env::var("PATH").unwrap()
    ));
    bot.start().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.ana.reply(&busy.thread, "!diff");
    bot.poll("the diff to begin", || asked.exists().then_some(())).await;
    bot.kill().await;
    fs::write(gate, "").unwrap();
    bot.start().await;
    bot.says(&busy.thread, "No changes").await;
    bot.restart().await;
    busy.ends_well(&bot).await;
    bot.finish().await;
}

#[tokio::test]
async fn a_host_is_ended_once_the_config_has_moved_its_agent() {
    let mut bot = Bot::running_with(LEASE).await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.terminate().await;
    bot.configure("agents.main = { runs_in = 'container', container = { image = 'unused', engine = 'true' } }");
    bot.start().await;
    bot.says(&busy.thread, "Interrupted by a restart").await;
    assert_eq!((processes::hosts_of(&busy.thread), processes::working_in(&bot.workdir())), (vec![], vec![]));
    bot.finish().await;
}

#[tokio::test]
async fn a_set_up_command_goes_on_across_a_restart_and_runs_once() {
    let mut bot = Bot::new(Options::default()).await;
    use_repository(&mut bot);
    let [runs, gate] = ["runs", "gate"].map(|name| bot.path(name));
    let setup = format!("echo once >>{}; until [ -e {} ]; do sleep 0.05; done", runs.display(), gate.display());
    bot.configure(&format!("{LEASE}\ndefaults.setup = {setup:?}"));
    bot.start().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch say ready").thread();
    bot.poll("the set-up command", || runs.exists().then_some(())).await;
    bot.restart().await;
    fs::write(gate, "").unwrap();
    bot.says(&thread, "ready").await;
    assert_eq!(fs::read_to_string(runs).unwrap(), "once\n");
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn a_turn_of_each_kind_of_harness_outlives_a_crash_and_can_be_stopped_after_another() {
    for real_agent in [RealAgent::Codex, RealAgent::Claude, RealAgent::Opencode, RealAgent::ClaudeTui] {
        let (mut bot, model) = with_real_agent(real_agent).await;
        bot.configure(LEASE);
        bot.start().await;
        let script = model.script([ModelStep::Pause, ModelStep::answer("Came through.")]);
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
        script.asked().await;
        bot.kill().await;
        script.release();
        bot.start().await;
        bot.says(&thread, "Came through.").await;
        assert_eq!(script.requests().len(), 1);

        bot.ana.reply(&thread, &model.script([ModelStep::run("sleep 260")]).prompt());
        processes::until_running(&bot.workdir(), "sleep 260").await;
        let placeholder = bot.placeholder(&thread).await;
        bot.restart().await;
        bot.ana.click(&button(&placeholder, "Stop"));
        bot.says(&thread, "Stopped by Ana").await;
        processes::until_gone(&bot.workdir(), "sleep 260").await;
        bot.finish().await;
    }
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn background_work_is_still_listed_after_a_deploy_and_its_row_still_stops_it() {
    let (mut bot, model) = with_real_agent(RealAgent::Codex).await;
    bot.configure(LEASE);
    bot.start().await;
    let script = model.script([ModelStep::Background("sleep 250".into()), ModelStep::answer("It runs.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    bot.says(&thread, "It runs.").await;
    let list = bot.says(&thread, "Still running").await;
    assert!(printed(&bot, &["drain"]).await.starts_with("Drained"));
    bot.restart().await;
    assert_eq!(processes::running(&bot.workdir(), "sleep 250").len(), 1);

    bot.ben.click(&list.buttons()[0]);
    bot.says(&thread, "Stopped by Ben: command").await;
    processes::until_gone(&bot.workdir(), "sleep 250").await;
    bot.finish().await;
}

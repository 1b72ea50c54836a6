//! From a press of Stop to the interrupt reaching the agent, while every other thread stays busy.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use turnwatch::demo::agent::{JournalEntry, JournalItem};

use crate::report::{self, P99};
use crate::support::bot::{Bot, button};
use crate::{Scale, actions};

pub const THREADS: usize = 100;
/// One more, and placeholders would wait for the workspace's limit on posts.
const ROUNDS: usize = 3;
const BETWEEN_STOPS: Duration = Duration::from_millis(20);
const GOAL: Duration = Duration::from_millis(20);

pub async fn measure(scale: Scale) {
    let threads = scale.of(THREADS);
    report::heading(format!("Stop, with {threads} busy threads"));
    let bot = Bot::running_with(&format!("limits.agents = {threads}")).await;
    report::latency("Stop to the agent's interrupt", &stop_each(bot, threads).await, P99, GOAL);
}

/// Keeps that many threads busy, stops each a few times, and gives how long each Stop took. Then it ends the bot.
pub async fn stop_each(mut bot: Bot, threads: usize) -> Vec<Duration> {
    let gate = bot.gate();
    let job = |number: usize| format!("job {number}: {gate}");
    let mut requests = Vec::new();
    let mut sessions = Vec::new();
    for number in 0..threads {
        requests.push(bot.ana.post(&actions::channel(number), &format!("@turnwatch {}", job(number))));
        sessions.push(bot.prompted(&job(number)).await.session);
    }

    let mut presses = Vec::new();
    for round in 1..=ROUNDS {
        bot.poll("every agent to be busy", || (bot.prompts().len() >= threads * round).then_some(())).await;
        let mut buttons = Vec::new();
        for request in &requests {
            buttons.push(button(&actions::response(&bot, request, "Working on it").await, "Stop"));
        }
        for (number, stop) in buttons.iter().enumerate() {
            presses.push((&sessions[number], SystemTime::now()));
            bot.until_acknowledged(&bot.ben.click(stop)).await;
            tokio::time::sleep(BETWEEN_STOPS).await;
            requests[number] = bot.ana.reply(&requests[number].thread(), &job(number));
        }
    }
    let delays = || {
        let history = bot.agent_history();
        presses.iter().map(|(session, pressed)| delay(&history, session, *pressed)).collect::<Option<Vec<_>>>()
    };
    let samples = bot.poll("every interrupt", delays).await;
    gate.open();
    // With reattaching on, a turn that was still running would outlive the bot.
    bot.signal(Signal::INT);
    bot.exited().await;
    actions::clear_away(bot).await;
    samples
}

/// Until the first cancel that this session's agent noted from then on.
pub fn delay(history: &[JournalEntry], session: &str, pressed: SystemTime) -> Option<Duration> {
    let mut cancels = history.iter().filter(|entry| entry.session == session && entry.what == JournalItem::Cancel);
    cancels.find_map(|cancel| cancel.at.duration_since(pressed).ok())
}

//! How soon a new bot has all its busy agents back, and what their hosts cost.

use std::time::{Duration, Instant};

use turnwatch::demo::slack::{ChatMessage, SlackWorkspace};

use crate::kernel::Process;
use crate::report;
use crate::support::bot::Bot;
use crate::{Scale, actions};

const THREADS: usize = 100;
const RESTARTS: usize = 3;
const GOAL: Duration = Duration::from_secs(2);
/// In KiB.
const HOST_MEMORY_GOAL: u64 = 4 << 10;

pub async fn measure(scale: Scale) {
    let threads = scale.of(THREADS);
    report::heading(format!("Reattaching to {threads} busy threads"));
    let mut bot = Bot::running_with(&format!("limits = {{ agents = {threads}, reattach = '10m' }}")).await;
    let gate = bot.gate();
    let mut requests = Vec::new();
    for number in 0..threads {
        let job = format!("job {number}: {gate}");
        requests.push(bot.ana.post(&actions::channel(number), &format!("@turnwatch {job} say finished")));
        bot.prompted(&job).await;
    }
    for request in &requests {
        actions::response(&bot, request, "Working on it").await;
    }

    let mut samples = Vec::new();
    for restart in 1..=RESTARTS {
        bot.kill().await;
        let began = Instant::now();
        bot.start().await;
        let attachments = || bot.log().matches("attached to the agent's host").count();
        bot.poll("every host", || (attachments() >= threads * (restart + 1)).then_some(())).await;
        samples.push(began.elapsed());
    }
    let slowest = report::percentile(&samples, report::WORST);
    report::goal("start to the last attach, worst", report::millis(slowest), format!("{GOAL:?}"), slowest <= GOAL);
    let memory = requests.iter().map(|request| Process::of_thread("host", &request.thread()).proportional_memory());
    match memory.max().flatten() {
        Some(most) => {
            let goal = report::mebibytes(HOST_MEMORY_GOAL);
            report::goal("PSS of a host, the largest", report::mebibytes(most), goal, most <= HOST_MEMORY_GOAL);
        }
        None => report::note("PSS of a host", "only root may read it"),
    }
    actions::report_host_and_supervisor(&requests[0].thread(), threads);

    let began = Instant::now();
    gate.open();
    for request in &requests {
        until_answered(&bot, request).await;
    }
    report::note("then to the last answer", format!("{:.0?}", began.elapsed()));
    let answers = |request| bot.slack.read(|slack| actions::responses(slack, request, "finished").count());
    report::none("turns without exactly one answer", requests.iter().filter(|request| answers(request) != 1).count());
    report::none("prompts sent again", bot.prompts().len() - threads);
    actions::finish(bot).await;
}

/// An answer waits until its thread has been read for missed Stops, which Slack's rate limit can put off for minutes.
async fn until_answered(bot: &Bot, request: &ChatMessage) {
    let look = |slack: &SlackWorkspace| actions::responses(slack, request, "finished").next().map(drop);
    let answered = tokio::time::timeout(Duration::from_mins(5), bot.slack.until_in(&request.thread(), look)).await;
    answered.expect("a turn got no answer");
}

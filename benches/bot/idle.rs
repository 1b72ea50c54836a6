//! How often a bot with nothing to do wakes up.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::kernel::Process;
use crate::support::bot::Bot;
use crate::{actions, report};

/// From the socket's opening: past the first housekeeping, and such that no ping falls on the edge of a slice.
const SETTLE: Duration = Duration::from_millis(12_250);
const SLICE: Duration = Duration::from_millis(500);
const SLICES: u32 = 40;
/// The stand-in pings twice. Each ping can wake the bot once more, when tokio's timer wheel nears its deadline.
const HEARTBEAT: u32 = 4;
const SCHEDULES: usize = 1000;

pub async fn measure() {
    report::heading(format!("An idle bot with one idle agent and {SCHEDULES} schedules, for {:?}", SLICE * SLICES));
    let bot = Bot::running_with(&schedules_in_half_a_day()).await;
    let began = Instant::now() + SETTLE;
    let thread = actions::warm_threads(&bot, 1).await.remove(0);
    let process = Process::bot();
    let others = ["host", "supervise"].map(|subcommand| Process::of_thread(subcommand, &thread));
    let switches_of_others = || others.iter().map(Process::context_switches).sum::<u64>();

    sleep_until(began).await;
    let first = process.context_switches();
    let first_of_others = switches_of_others();
    let mut last = first;
    let mut wake_ups = 0;
    for slice in 1..=SLICES {
        sleep_until(began + SLICE * slice).await;
        let switches = process.context_switches();
        wake_ups += u32::from(switches != last);
        last = switches;
    }
    report::goal(
        "half seconds in which it woke",
        wake_ups,
        format!("{HEARTBEAT}, the heartbeat"),
        wake_ups <= HEARTBEAT,
    );
    report::note("its context switches", last.saturating_sub(first));
    report::none("context switches of its host and supervisor", (switches_of_others() - first_of_others) as usize);
    report::note("its memory", report::mebibytes(process.memory()));
    actions::report_host_and_supervisor(&thread, 1);
    actions::finish(bot).await;
}

fn schedules_in_half_a_day() -> String {
    let hour = (jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    let keys = "channel = 'C0BUILDS001', owner = 'U0ANA000001', prompt = 'Report.', timezone = 'UTC'";
    (0..SCHEDULES)
        .map(|number| format!("schedules.s{number} = {{ {keys}, cron = '{} {hour} * * *' }}\n", number % 60))
        .collect()
}

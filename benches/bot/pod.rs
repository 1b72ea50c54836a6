//! Real Codex in pods, on the cluster of `scripts/with-cluster`.

use std::time::{Duration, Instant};

use turnwatch::demo::slack::Options;

use crate::kernel::Process;
use crate::report::{self, MEDIAN, WORST};
use crate::support::agents::RealAgent;
use crate::support::bot::{Bot, button};
use crate::support::cluster::{TestNamespace, process_on_node};
use crate::support::model::{ModelStep, ScriptedModel};
use crate::{Scale, actions, real_agents};

const SAMPLES: usize = 10;
const COMMAND: &str = "sleep 300";
/// What a pod may add to the agent's own start.
const START_GOAL: Duration = Duration::from_secs(5);
const DEATH_GOAL: Duration = Duration::from_millis(300);

pub async fn measure(scale: Scale) {
    report::heading("Real Codex in a pod for each thread");
    if std::env::var_os("ISOLATED_STATE").is_none() {
        return println!("  skipped: there is no cluster. Run scripts/cluster-test --bench.");
    }
    let samples = scale.of(SAMPLES);
    let Some((mut local, model)) = real_agents::set_up(RealAgent::Codex, "codex").await else { return };
    local.start().await;
    let own_start = report::percentile(&first_answers(&local, &model, 0..samples).await, MEDIAN);
    actions::finish(local).await;
    report::note("mention to answer with no pod, median", report::millis(own_start));

    let namespace = TestNamespace::new("restricted").await;
    let mut bot = Bot::new(Options::default()).await;
    namespace.configure(&mut bot);
    bot.configure(&format!("limits.agents = {}", 3 * samples + 1));
    bot.start().await;
    // The first pod also pays for the watch, and for the code that it brings into memory.
    first_answers(&bot, &namespace.model, 0..1).await;
    let memory_before = Process::with_id(bot.pid()).memory();
    let answers = first_answers(&bot, &namespace.model, 1..samples + 1).await;
    report::latency("mention to answer in a new pod", &answers, WORST, own_start + START_GOAL);

    let mut deaths = Vec::new();
    for number in 0..samples {
        deaths.push(stop_command(&bot, &namespace.model, number).await);
    }
    report::latency("Stop to the command's death", &deaths, WORST, DEATH_GOAL);
    let memory = Process::with_id(bot.pid()).memory();
    report::note("the bot's memory with one pod", report::mebibytes(memory_before));
    report::note(
        "and for each further pod",
        format!("{} KiB", memory.saturating_sub(memory_before) / (2 * samples as u64)),
    );
    actions::finish(bot).await;
}

/// The time from mention to answer in new threads, one after another.
async fn first_answers(bot: &Bot, model: &ScriptedModel, channels: std::ops::Range<usize>) -> Vec<Duration> {
    let mut times = Vec::new();
    for number in channels {
        let mention =
            bot.ana.post(&actions::channel(number), &format!("@turnwatch {}", model.answer("Hello.").prompt()));
        times.push(actions::response(bot, &mention, "Hello.").await.posted_at - mention.posted_at);
    }
    times
}

/// The time from a press of Stop to the death of a new thread's command.
async fn stop_command(bot: &Bot, model: &ScriptedModel, number: usize) -> Duration {
    let script = model.script([ModelStep::run(COMMAND)]);
    let request = bot.ana.post(&actions::channel(number), &format!("@turnwatch {}", script.prompt()));
    let command = Process::with_id(bot.poll("the command", || process_on_node(COMMAND)).await);
    let stop = button(&actions::response(bot, &request, "Working on it").await, "Stop");
    assert!(command.is_alive(), "the command ended by itself\n{}", bot.report());

    let pressed = Instant::now();
    bot.ben.click(&stop);
    bot.within("the command to die", command.exited()).await;
    let took = pressed.elapsed();
    actions::response(bot, &request, "Stopped by Ben").await;
    took
}

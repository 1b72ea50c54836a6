//! Stops and failures of real agents, with the scripted model behind them.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::kernel::Process;
use crate::report::{self, WORST};
use crate::support::agents::{Real, node_modules};
use crate::support::bot::{Bot, button};
use crate::support::model::{Model, Step};
use crate::support::processes;
use crate::{Scale, stage, tools};

const SAMPLES: usize = 5;
const COMMAND: &str = "sleep 300";
const CAUSE: &str = "the model is out of order";
/// For a new agent to finish starting, so that it is not part of the figure.
const SETTLE: Duration = Duration::from_millis(500);
const DEATH_GOAL: Duration = Duration::from_millis(300);
const RECEIPT_GOAL: Duration = Duration::from_millis(500);
const NOTICE_GOAL: Duration = Duration::from_millis(100);

pub async fn measure_stop(scale: Scale) {
    report::heading("Real Codex, stopped in a command");
    let Some((bot, model)) = running(Real::Codex, "codex").await else { return };
    let (mut deaths, mut receipts) = (Vec::new(), Vec::new());
    for number in 0..scale.of(SAMPLES) {
        let cue = model.script([Step::run(COMMAND)]);
        let request = bot.ana.post(&stage::channel(number), &format!("@turnwatch {}", cue.prompt()));
        let command = bot.poll("the command", || processes::running(&bot.workdir(), COMMAND).pop()).await;
        let stop = button(&stage::response(&bot, &request, "Working on it").await, "Stop");
        let command = Process::with_id(command.pid);
        assert!(command.is_alive(), "the command ended by itself\n{}", bot.report());

        let pressed = Instant::now();
        bot.ben.click(&stop);
        let death = async {
            while command.is_alive() {
                sleep(Duration::from_millis(1)).await;
            }
            deaths.push(pressed.elapsed());
        };
        let receipt = async {
            stage::response(&bot, &request, "Stopped by Ben").await;
            receipts.push(pressed.elapsed());
        };
        tokio::join!(bot.within("the command to die", death), receipt);
    }
    stage::finish(bot).await;
    report::latency("Stop to the command's death", &deaths, WORST, DEATH_GOAL);
    report::latency("Stop to the receipt", &receipts, WORST, RECEIPT_GOAL);
}

pub async fn measure_failure(scale: Scale) {
    for (real, name, program) in [(Real::Codex, "Codex", "codex"), (Real::Claude, "Claude Code", "claude")] {
        report::heading(format!("Real {name}, whose model fails"));
        let Some((bot, model)) = running(real, program).await else { continue };
        let mut samples = Vec::new();
        for number in 0..scale.of(SAMPLES) {
            let cue = model.script([Step::Pause, Step::Fail(400, CAUSE.into())]);
            let request = bot.ana.post(&stage::channel(number), &format!("@turnwatch {}", cue.prompt()));
            cue.asked().await;
            sleep(SETTLE).await;
            let failed = Instant::now();
            cue.release();
            samples.push(stage::response(&bot, &request, CAUSE).await.posted_at - failed);
        }
        stage::finish(bot).await;
        report::latency("failure to the notice", &samples, WORST, NOTICE_GOAL);
    }
}

async fn running(real: Real, program: &str) -> Option<(Bot, Model)> {
    if !node_modules().join(".bin").join(program).exists() {
        println!("  skipped: {program} is not installed. Run scripts/test, or set TURNWATCH_AGENTS.");
        return None;
    }
    let (mut bot, model) = tools::with_real(real).await;
    bot.start().await;
    Some((bot, model))
}

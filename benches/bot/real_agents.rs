//! Stops and failures of real agents, with the scripted model behind them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::kernel::Process;
use crate::report::{self, WORST};
use crate::support::agents::{RealAgent, node_modules};
use crate::support::bot::{Bot, button};
use crate::support::model::{ModelStep, ScriptedModel};
use crate::support::processes;
use crate::{Scale, actions, tools};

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
    let Some((mut bot, model)) = set_up(RealAgent::Codex, "codex").await else { return };
    bot.start().await;
    let (mut deaths, mut receipts) = (Vec::new(), Vec::new());
    for number in 0..scale.of(SAMPLES) {
        let script = model.script([ModelStep::run(COMMAND)]);
        let request = bot.ana.post(&actions::channel(number), &format!("@turnwatch {}", script.prompt()));
        let command = bot.poll("the command", || processes::running(&bot.workdir(), COMMAND).pop()).await;
        let stop = button(&actions::response(&bot, &request, "Working on it").await, "Stop");
        let command = Process::with_id(command.pid);
        assert!(command.is_alive(), "the command ended by itself\n{}", bot.report());

        let pressed = Instant::now();
        bot.ben.click(&stop);
        let death = async {
            command.exited().await;
            deaths.push(pressed.elapsed());
        };
        let receipt = async {
            actions::response(&bot, &request, "Stopped by Ben").await;
            receipts.push(pressed.elapsed());
        };
        tokio::join!(bot.within("the command to die", death), receipt);
    }
    actions::finish(bot).await;
    report::latency("Stop to the command's death", &deaths, WORST, DEATH_GOAL);
    report::latency("Stop to the receipt", &receipts, WORST, RECEIPT_GOAL);
}

pub async fn measure_failure(scale: Scale) {
    // The last is in the frame with which the agent gives up. Earlier ones can quote the error while it tries on.
    for (real_agent, name, program, verdict) in [
        (RealAgent::Codex, "Codex", "codex", "turn/completed"),
        (RealAgent::Claude, "Claude Code", "claude", r#""type":"result""#),
    ] {
        report::heading(format!("Real {name}, whose model fails"));
        let Some((mut bot, model)) = set_up(real_agent, program).await else { continue };
        let frames = copy_output(&mut bot, program);
        bot.start().await;
        let (mut wholes, mut shares) = (Vec::new(), Vec::new());
        for number in 0..scale.of(SAMPLES) {
            let cause = format!("{CAUSE} ({number})");
            let script = model.script([ModelStep::Pause, ModelStep::Fail(400, cause.clone())]);
            let request = bot.ana.post(&actions::channel(number), &format!("@turnwatch {}", script.prompt()));
            script.asked().await;
            sleep(SETTLE).await;
            let failed = Instant::now();
            script.release();
            let unreported = bot.within("the agent's report", last_seen_without(&frames, [verdict, &cause])).await;
            let noticed = actions::response(&bot, &request, &cause).await.posted_at;
            wholes.push(noticed - failed);
            shares.push(noticed - unreported);
        }
        actions::finish(bot).await;
        report::latency("the model's failure to the notice", &wholes, WORST, NOTICE_GOAL);
        report::latency("the agent's report of it to the notice", &shares, WORST, NOTICE_GOAL);
    }
}

/// Has all that the agent writes copied to a file.
fn copy_output(bot: &mut Bot, program: &str) -> PathBuf {
    let (program, copy) = (node_modules().join(".bin").join(program), bot.path("frames"));
    bot.configure(&format!(r#"agents.main.command = ['sh', '-c', '"$@" | tee -a "$0"', {copy:?}, {program:?}]"#));
    copy
}

/// Waits for a line with both texts, and gives the last moment at which the file did not have it.
async fn last_seen_without(file: &Path, texts: [&str; 2]) -> Instant {
    let mut without = Instant::now();
    while let looked = Instant::now()
        && !fs::read_to_string(file).unwrap().lines().any(|line| texts.iter().all(|text| line.contains(text)))
    {
        without = looked;
        sleep(Duration::from_millis(1)).await;
    }
    without
}

pub async fn set_up(real_agent: RealAgent, program: &str) -> Option<(Bot, ScriptedModel)> {
    if !node_modules().join(".bin").join(program).exists() {
        println!("  skipped: {program} is not installed. Run scripts/test, or set TURNWATCH_AGENTS.");
        return None;
    }
    Some(tools::with_real_agent(real_agent).await)
}

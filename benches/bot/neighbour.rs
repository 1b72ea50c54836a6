//! Other threads' acknowledgements and Stops, while one thread does the worst things that the limits allow.

use std::cell::Cell;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use tokio::time::{interval, sleep};
use turnwatch::conversation::ThreadId;
use turnwatch::demo::agent::JournalItem;
use turnwatch::demo::slack::{ChatMessage, MessageDraft, Options, PersonAction, SharedFile, SlackWorkspace};

use crate::kernel::Process;
use crate::report::{self, P99};
use crate::support::bot::{Bot, TurnGate};
use crate::{Scale, actions, stop};

/// The threads that are watched. Each is stopped in its turn, and gets new work half a round later.
const BYSTANDERS: usize = 20;
const BETWEEN_STOPS: Duration = Duration::from_millis(50);
/// A load is repeated until this many Stops have been timed during it.
const STOPS: usize = 200;
/// The pace after that, until the load ends. Receipts go first, and at the usual pace they would use up the workspace's
/// posts, so that the neighbour's never went out.
const BETWEEN_LATER_STOPS: Duration = Duration::from_millis(300);
/// How long the last Stops get to reach their agents. One that has not by then counts as having taken until then.
const SETTLE: Duration = Duration::from_secs(1);
const GOAL: Duration = Duration::from_millis(50);
const MEMORY_GOAL: u64 = 64 * 1024;

/// Just under the limit on files, with the patch's own lines.
const DIFF_BYTES: usize = (50 << 20) - 4096;
const ANSWER_BYTES: usize = 4 << 20;
const FILES: usize = 10;
const FILE_BYTES: usize = 20_000_000;
/// A thread's queue holds 200, so the last of these are refused.
const MESSAGES: usize = 220;
/// About the most that Slack takes.
const MESSAGE_BYTES: usize = 39_000;
const REFUSALS: usize = 1300;
const BETWEEN_REFUSALS: Duration = Duration::from_millis(2);

const CODE: &str = "    let answer = service.fetch(&request, \"https://example.com/a?b=c\").await?; // see task-17\n";
/// Each of these has made a parser of Markdown or of secrets slow, or might.
const AWKWARD: [&str; 6] =
    ["a|b\r-|-\r1|2\r\r", "[[[[ *a **b _c ", "> > - `@here` <@U1 ", "-----BEGIN A://", "sk-eyJ-", "# a\n"];

#[derive(Clone, Copy)]
enum Load {
    Diff,
    Answer,
    FilesOut,
    FilesIn,
    Queue,
    Refusals,
}

pub async fn measure(scale: Scale) {
    for (load, name) in [
        (Load::Diff, "a 50 MiB diff"),
        (Load::Answer, "a 4 MiB awkward answer"),
        (Load::FilesOut, "ten 20 MB files from the agent"),
        (Load::FilesIn, "ten 20 MB files for the agent"),
        (Load::Queue, "a full queue of long messages"),
        (Load::Refusals, "a flood of refusals"),
    ] {
        report::heading(format!("A neighbour with {name}"));
        measure_beside(load, scale).await;
    }
}

async fn measure_beside(load: Load, scale: Scale) {
    let mut bot = Bot::new(Options::default()).await;
    bot.configure(&format!("limits.agents = {}", BYSTANDERS + 1));
    prepare(&bot, load, scale);
    bot.start().await;
    let mut threads = actions::warm_threads(&bot, BYSTANDERS + 1).await;
    let neighbour = threads.pop().unwrap();
    let gate = bot.gate();
    let mut bystanders = Bystanders::start(&bot, threads, &gate).await;

    let stops = Cell::new(0);
    let mut durations = Vec::new();
    let loading = async {
        while stops.get() < scale.of(STOPS) {
            let began = Instant::now();
            apply(&bot, &neighbour, &gate, load, scale).await;
            durations.push(began.elapsed());
        }
    };
    tokio::select! {
        () = loading => {}
        () = bystanders.keep_stopping(&stops) => {}
    }
    sleep(SETTLE).await;
    let peak = Process::bot().peak_memory();
    let interrupts = bystanders.interrupts();
    let acknowledgements = bystanders.acknowledgements().await;
    gate.open();
    actions::finish(bot).await;

    report::note(
        &format!("the load, median of {}", durations.len()),
        report::millis(report::percentile(&durations, report::MEDIAN)),
    );
    report::latency("envelope to acknowledgement", &acknowledgements, P99, GOAL);
    report::latency("Stop to the agent's interrupt", &interrupts, P99, GOAL);
    report::goal("peak memory", report::mebibytes(peak), "under 64 MiB", peak < MEMORY_GOAL);
}

/// Puts into the working folder what the load needs.
fn prepare(bot: &Bot, load: Load, scale: Scale) {
    let write = |name: &str, content: &str| fs::write(bot.workdir().join(name), content).unwrap();
    match load {
        Load::Diff => {
            assert!(
                Command::new("git").args(["init", "--quiet"]).current_dir(bot.workdir()).status().unwrap().success()
            );
            // The patch puts a plus before each line.
            write("generated.rs", &CODE.repeat(scale.of(DIFF_BYTES) / (CODE.len() + 1)));
        }
        Load::Answer => {
            let stretches = AWKWARD.map(|text| text.repeat(4096 / text.len())).concat();
            write("answer.md", &stretches.repeat(scale.of(ANSWER_BYTES).div_ceil(stretches.len())));
        }
        Load::FilesOut => (0..FILES).for_each(|number| write(&format!("{number}.log"), &file_content(scale))),
        Load::FilesIn | Load::Queue | Load::Refusals => {}
    }
}

fn file_content(scale: Scale) -> String {
    CODE.repeat(scale.of(FILE_BYTES) / CODE.len())
}

/// Has the neighbour do its worst once, and waits until all has come of it that should.
async fn apply(bot: &Bot, thread: &ThreadId, gate: &TurnGate, load: Load, scale: Scale) {
    match load {
        Load::Diff => until_files(bot, &bot.ana.reply(thread, "!diff"), 1, scale.of(DIFF_BYTES)).await,
        Load::Answer => until_files(bot, &bot.ana.reply(thread, "recite answer.md"), 1, scale.of(ANSWER_BYTES)).await,
        Load::FilesOut => {
            let markers: String = (0..FILES).map(|number| format!(r"\n[[file: {number}.log]]")).collect();
            until_files(bot, &bot.ana.reply(thread, &format!("say Here:{markers}")), FILES, scale.of(FILE_BYTES)).await;
        }
        Load::FilesIn => {
            for _ in 0..FILES {
                // Making it would hold up the stand-in, and so count against the bot.
                let content = tokio::task::spawn_blocking(move || file_content(scale)).await.unwrap();
                let files = vec![SharedFile::new("trace.log", "text/plain", content)];
                let draft =
                    MessageDraft { text: "echo".into(), root: Some(thread.root), files, ..MessageDraft::default() };
                let answer = actions::response(bot, &bot.ana.send(&thread.channel, draft), "trace.log").await;
                assert!(!answer.text().contains("did not get"), "{}", answer.text());
            }
        }
        Load::Queue => {
            bot.ana.reply(thread, &gate.to_string());
            let text = format!("!queue {}", "word ".repeat(MESSAGE_BYTES / 5));
            for _ in 0..scale.of(MESSAGES) {
                bot.until_acknowledged(&bot.ana.reply(thread, &text)).await;
            }
            actions::response(bot, &bot.ana.reply(thread, "!status"), "waiting").await;
            bot.until_acknowledged(&bot.ana.reply(thread, "stop")).await;
        }
        Load::Refusals => {
            let mut pace = interval(BETWEEN_REFUSALS);
            let mut mentions = Vec::new();
            for _ in 0..scale.of(REFUSALS) {
                pace.tick().await;
                mentions.push(bot.eve.post(&thread.channel, "@turnwatch let me in"));
            }
            bot.until_acknowledged(mentions.last().unwrap()).await;
        }
    }
}

/// Waits until that many files of about that size have been posted after the request.
async fn until_files(bot: &Bot, request: &ChatMessage, count: usize, bytes: usize) {
    let thread = request.thread();
    let arrived = |slack: &SlackWorkspace| {
        let files = slack.thread(&thread).filter(|message| message.id.ts > request.id.ts).flat_map(|it| &it.files);
        (files.filter(|file| file.bytes.len() > bytes / 10 * 9).count() == count).then_some(())
    };
    bot.within("the neighbour's files", bot.slack.until_in(&thread, arrived)).await;
}

/// Busy threads that are stopped and given new work by the clock, however the bot keeps up.
struct Bystanders<'a> {
    bot: &'a Bot,
    gate: &'a TurnGate,
    threads: Vec<ThreadId>,
    sessions: Vec<String>,
    /// Each Stop, as the number of its thread and when it was sent.
    stops: Vec<(usize, SystemTime)>,
    sent: Vec<PersonAction<ChatMessage>>,
}

impl<'a> Bystanders<'a> {
    async fn start(bot: &'a Bot, threads: Vec<ThreadId>, gate: &'a TurnGate) -> Self {
        let mut sessions = Vec::new();
        for (number, thread) in threads.iter().enumerate() {
            let job = format!("job {number}: {gate}");
            bot.ana.reply(thread, &job);
            sessions.push(bot.prompted(&job).await.session);
        }
        Self { bot, gate, threads, sessions, stops: Vec::new(), sent: Vec::new() }
    }

    async fn keep_stopping(&mut self, count: &Cell<usize>) {
        let mut pace = interval(BETWEEN_STOPS);
        for step in 0_usize.. {
            if step == STOPS {
                pace = interval(BETWEEN_LATER_STOPS);
            }
            pace.tick().await;
            let number = step % BYSTANDERS;
            self.stops.push((number, SystemTime::now()));
            self.sent.push(self.bot.ana.reply(&self.threads[number], "stop"));
            count.set(self.stops.len());
            if let Some(stopped) = step.checked_sub(BYSTANDERS / 2) {
                self.sent.push(self.bot.ana.reply(&self.threads[stopped % BYSTANDERS], &self.gate.to_string()));
            }
        }
    }

    fn interrupts(&self) -> Vec<Duration> {
        let mut cancels = self.bot.agent_history();
        cancels.retain(|entry| entry.what == JournalItem::Cancel);
        let delay = |(number, sent): &(usize, SystemTime)| {
            stop::delay(&cancels, &self.sessions[*number], *sent).unwrap_or_else(|| sent.elapsed().unwrap())
        };
        self.stops.iter().map(delay).collect()
    }

    async fn acknowledgements(&self) -> Vec<Duration> {
        let mut samples = Vec::new();
        for message in &self.sent {
            let receipts = self.bot.within("an acknowledgement", message.acknowledged()).await;
            samples.extend(receipts.iter().map(|receipt| receipt.acknowledged - receipt.sent));
        }
        samples
    }
}

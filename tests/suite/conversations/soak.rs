//! The real binary and real Codex, killed at random moments.
//!
//! `TURNWATCH_SOAK_KILLS` says how often, and `TURNWATCH_SOAK_SEED` picks the messages and the moments.

use std::time::Duration;

use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{ChatMessage, SlackWorkspace};

use super::tools::{json, with_real_agent};
use crate::support::agents::RealAgent;
use crate::support::bot::Bot;
use crate::support::model::{ModelStep, ScriptHandle, ScriptedModel};
use crate::support::processes;

const INTERRUPTED: &str = "Interrupted by a restart";
/// Codex has no session yet if it dies in the first moments of one.
const SESSION_LOST: &str = "The earlier context is lost";

/// A message that was sent, with the answer that its script gives.
struct SoakRequest {
    thread: ThreadId,
    script: ScriptHandle,
    answer: String,
}

/// What a kill of the bot means for a working agent.
#[derive(Clone, Copy, PartialEq)]
enum AgentLifetime {
    EndsWithBot,
    OutlivesBot,
}

/// One run of the soak test.
struct Soak {
    bot: Bot,
    model: ScriptedModel,
    lifetime: AgentLifetime,
    random: fastrand::Rng,
    requests: Vec<SoakRequest>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn sigkills_at_random_moments_lose_nothing_double_nothing_and_leave_no_process() {
    soak(AgentLifetime::EndsWithBot).await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn with_reattaching_sigkills_at_random_moments_interrupt_nothing() {
    soak(AgentLifetime::OutlivesBot).await;
}

async fn soak(lifetime: AgentLifetime) {
    let kills = setting("TURNWATCH_SOAK_KILLS", 6);
    let seed = setting("TURNWATCH_SOAK_SEED", 1);
    let (mut bot, model) = with_real_agent(RealAgent::Codex).await;
    // Each message then has an outcome to itself, so that they can be counted.
    bot.configure("defaults.follow_ups = 'queue'");
    if lifetime == AgentLifetime::OutlivesBot {
        bot.configure("limits.reattach = '2m'");
    }
    bot.start().await;
    let mut soak = Soak { bot, model, lifetime, random: fastrand::Rng::with_seed(seed), requests: Vec::new() };
    for _ in 0..kills {
        soak.ask();
        soak.reach_a_random_moment().await;
        soak.crash().await;
    }
    let messages = soak.requests.len();
    let answered = soak.account().await;
    println!(
        "seed {seed}, {kills} kills, {messages} messages: {answered} answered, {} interrupted",
        messages - answered
    );
    if lifetime == AgentLifetime::OutlivesBot {
        assert_eq!(answered, messages, "{}", soak.bot.report());
    }
    soak.bot.finish().await;
}

impl Soak {
    /// Sends a request, in a new thread or in that of a recent message.
    fn ask(&mut self) {
        let answer = format!("Answer {}.", self.requests.len());
        let work = self.random.bool().then(|| ModelStep::run("sleep 0.3"));
        let script = self.model.script(work.into_iter().chain([ModelStep::answer(&answer)]));
        let text = format!("@turnwatch {}", script.prompt());
        let message = match self.requests.iter().rev().nth(self.random.usize(..4)) {
            Some(recent) if self.random.u8(..4) > 0 => self.bot.ana.reply(&recent.thread, &text),
            _ => self.bot.ana.post(&format!("C0SOAK{:05}", self.random.u8(..4)).into(), &text),
        };
        self.requests.push(SoakRequest { thread: message.thread(), script, answer });
    }

    /// Waits a random time from one phase of the newest request, so that each is hit however fast the machine is.
    async fn reach_a_random_moment(&mut self) {
        // From a quarter of a millisecond to a second, with as many short waits as long ones.
        let phase = self.random.usize(..4);
        let wait = 0.5_f64.powf(self.random.f64() * 12.0);
        let SoakRequest { thread, script, .. } = self.requests.last().unwrap();
        let is_settled = || self.bot.slack.read(|slack| outcomes(slack, thread).count() >= self.asked_in(thread));
        let is_reached = || is_settled() || phase == 0 || (phase < 3 && script.requests().len() >= phase);
        self.bot.poll("the request to get on", || is_reached().then_some(())).await;
        tokio::time::sleep(Duration::from_secs_f64(wait)).await;
    }

    async fn crash(&mut self) {
        let scratch = self.bot.path("");
        let earlier = processes::working_in(&scratch);
        self.bot.kill().await;
        if self.random.u8(..3) == 0 {
            self.ask();
        }
        self.bot.start().await;
        if self.lifetime == AgentLifetime::EndsWithBot {
            processes::until(&scratch, "the orphans to end", |now| !now.iter().any(|it| earlier.contains(it))).await;
        }
    }

    fn asked_in(&self, thread: &ThreadId) -> usize {
        self.requests.iter().filter(|request| request.thread == *thread).count()
    }

    /// Expects one outcome for each request, which leaves any other for `finish` to find. Says how many are answers.
    async fn account(&mut self) -> usize {
        for SoakRequest { thread, .. } in &self.requests {
            let asked = self.asked_in(thread);
            self.bot.until("every outcome", |slack| (outcomes(slack, thread).count() >= asked).then_some(())).await;
        }
        self.bot.until("every acknowledgement", |slack| (slack.unacknowledged() == 0).then_some(())).await;
        self.bot.terminate().await;
        let status = json(&self.bot, &["status"]).await;
        assert!(status["threads"][0].is_null() && status["parked"][0].is_null(), "{status}");

        let bot = &self.bot;
        let mut answered = 0;
        for SoakRequest { thread, script, answer } in &self.requests {
            let is_answered = bot.slack.read(|slack| outcomes(slack, thread).any(|it| it.text().contains(answer)));
            if bot.slack.read(|slack| slack.thread(thread).any(|it| it.text().contains(answer))) {
                bot.says(thread, answer).await;
            }
            if !is_answered {
                bot.says(thread, INTERRUPTED).await;
            }
            answered += usize::from(is_answered);
            for request in self.requests.iter().flat_map(|other| other.script.requests()) {
                let copies = request.prompts.iter().filter(|prompt| prompt.contains(&script.prompt())).count();
                assert!(copies <= 1, "{} was given to the agent {copies} times\n{}", script.prompt(), bot.report());
            }
        }
        let lost = bot.slack.read(|slack| slack.messages().filter(|it| it.text().contains(SESSION_LOST)).count());
        for _ in 0..lost {
            bot.expect(SESSION_LOST, |_| true).await;
        }
        answered
    }
}

fn outcomes<'a>(slack: &'a SlackWorkspace, thread: &ThreadId) -> impl Iterator<Item = &'a ChatMessage> + use<'a> {
    // Only the answer of a finished turn has a footer. What an interrupted turn had said is posted without one.
    let is_answer = |text: &str| text.starts_with("Answer ") && text.lines().count() > 1;
    let is_outcome =
        move |text: String| is_answer(&text) || text.contains(INTERRUPTED) || text.contains("without an answer");
    slack.thread(thread).filter(move |message| message.is_from_bot() && is_outcome(message.text()))
}

//! A thousand turns at once, under Slack's rate limits.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use turnwatch::demo::slack::{ChatMessage, Options, PersonAction, SlackWorkspace};

use crate::kernel::Process;
use crate::support::bot::Bot;
use crate::{Scale, actions, report, tools};

const TURNS: usize = 1000;
const IN_A_CHANNEL: usize = 20;
/// One turn in this many goes on working, so that its progress competes with the others' answers.
const STRAGGLER: usize = 10;
const ANSWER: &str = "All done.";
/// Longer than any rate limit's window. An answer is lost if it is still missing when none has come for this long.
const SILENCE: Duration = Duration::from_secs(90);
/// For calls that were under way when the turns ended.
const IN_FLIGHT: Duration = Duration::from_millis(250);
const MEMORY_GOAL: u64 = 64 * 1024;

pub async fn measure(scale: Scale) {
    let turns = scale.of(TURNS);
    report::heading(format!("{turns} live turns under Slack's rate limits"));
    let mut bot = Bot::new(Options { rate_limits: true, ..Options::default() }).await;
    bot.configure(&format!("{}\nlimits.agents = {turns}", tools::LISTEN));
    bot.start().await;

    let (first_gate, last_gate) = (bot.gate(), bot.gate());
    let (mut most, mut stragglers) = (Vec::new(), Vec::new());
    for number in 0..turns {
        let (gate, group) =
            if number % STRAGGLER == 0 { (&last_gate, &mut stragglers) } else { (&first_gate, &mut most) };
        let request =
            bot.ana.post(&actions::channel(number / IN_A_CHANNEL), &format!("@turnwatch {gate} say {ANSWER}"));
        bot.until_acknowledged(&request).await;
        group.push(request);
    }
    bot.poll("every turn to be live", || (bot.prompts().len() >= turns).then_some(())).await;
    actions::response(&bot, &stragglers[0], "").await;

    let released = Instant::now();
    first_gate.open();
    actions::until_metric(&bot, "threads_working", stragglers.len()).await;
    let owed_since = Instant::now() + IN_FLIGHT;
    await_answers(&bot, &most).await;
    let overtakers = bot.slack.read(|slack| overtakers(slack, &most, owed_since));
    last_gate.open();
    await_answers(&bot, &stragglers).await;
    let (took, peak) = (released.elapsed(), Process::bot().peak_memory());

    bot.terminate().await;
    bot.slack.read(|slack| {
        let answers = || most.iter().chain(&stragglers).map(|it| actions::responses(slack, it, ANSWER).count());
        report::none("answers lost", answers().filter(|count| *count == 0).count());
        report::none("answers doubled", answers().filter(|count| *count > 1).count());
        let refused = slack.calls().iter().filter(|call| call.refusal == Some("ratelimited"));
        report::none("calls refused with a 429", refused.clone().count());
        for method in refused.map(|call| &call.method).collect::<BTreeSet<_>>() {
            report::note("  among them", method);
        }
    });
    report::none("progress posted ahead of a waiting answer", overtakers);
    report::goal("peak memory", report::mebibytes(peak), "under 64 MiB", peak < MEMORY_GOAL);
    report::note("until the last answer", format!("{took:.0?}"));
    report::note("refreshes, which have a limit of their own", bot.calls("chat.update"));
    actions::clear_away(bot).await;
}

async fn await_answers(bot: &Bot, requests: &[PersonAction<ChatMessage>]) {
    let (mut waiting, mut progressed) = (requests.iter().collect::<Vec<_>>(), Instant::now());
    while !waiting.is_empty() && progressed.elapsed() < SILENCE {
        sleep(Duration::from_millis(250)).await;
        let before = waiting.len();
        bot.slack.read(|slack| waiting.retain(|request| actions::responses(slack, request, ANSWER).next().is_none()));
        if waiting.len() < before {
            progressed = Instant::now();
        }
    }
}

/// Other posts that took an answer's place: they came once it was owed, and before it, in its channel.
fn overtakers(slack: &SlackWorkspace, requests: &[PersonAction<ChatMessage>], owed_since: Instant) -> usize {
    let answers: Vec<_> = requests.iter().flat_map(|request| actions::responses(slack, request, ANSWER)).collect();
    let overtook = |post: &&ChatMessage| {
        answers.iter().any(|answer| answer.id.channel == post.id.channel && answer.posted_at > post.posted_at)
    };
    let posts = slack.messages().filter(|post| post.is_from_bot() && post.posted_at > owed_since);
    posts.filter(|post| !post.text().contains(ANSWER)).filter(overtook).count()
}

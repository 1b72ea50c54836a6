//! Other threads and channels: what a link or a tool brings to the agent, and for whom.

use std::fs;

use serde_json::json;
use turnwatch::conversation::{ChannelId, ThreadId};
use turnwatch::demo::slack::{ChatMessage, MessageDraft, Openness, Options, Person, Role, SharedFile};

use super::tools::with_real_agent;
use crate::support::agents::RealAgent;
use crate::support::bot::Bot;
use crate::support::model::ModelStep;

const INCIDENTS: &str = "C0INCIDENT1";
const FINDING: &str = "it began with the euro prices";
const NOT_VISIBLE: &str = "whoever asked can't see it";

/// Eve's thread in another channel. This gives a link to its reply, which does not name the thread.
fn incident(bot: &Bot, openness: Openness) -> String {
    let channel = ChannelId::from(INCIDENTS);
    bot.slack.set_openness(&channel, openness);
    let root = Some(bot.eve.post(&channel, "checkout is down").thread().root);
    let files = vec![SharedFile::new("trace.txt", "text/plain", "at convert()")];
    link(&bot.eve.send(&channel, MessageDraft { text: FINDING.into(), root, files, ..MessageDraft::default() }))
}

fn link(message: &ChatMessage) -> String {
    format!("https://stand-in.slack.example/archives/{}/p{}", message.id.channel, message.id.ts.0)
}

fn private_for(member: &Person) -> Openness {
    Openness { is_private: true, members: vec![member.id.clone()], ..Openness::default() }
}

/// Has the agent look into a link, and gives the thread and whether the agent got what is behind it.
async fn look_into(bot: &Bot, person: &Person, channel: &ChannelId, link: &str) -> (ThreadId, bool) {
    let thread = person.post(channel, &format!("@turnwatch look into ({link}).\nsay looked")).thread();
    bot.says(&thread, "looked").await;
    (thread, bot.prompts().pop().unwrap().contains(FINDING))
}

#[tokio::test]
async fn a_link_brings_its_whole_thread_as_quoted_material_with_its_files() {
    let bot = Bot::running().await;
    let link = incident(&bot, Openness::default());
    look_into(&bot, &bot.ana, &bot.channel, &link).await;
    let prompt = bot.prompts().pop().unwrap();
    assert!(prompt.contains("> checkout is down") && prompt.contains(&format!("> {FINDING}")), "{prompt}");
    let path = prompt.lines().find_map(|line| line.split_once("this file: ")).unwrap().1;
    assert_eq!(fs::read_to_string(path).unwrap(), "at convert()");
    bot.finish().await;
}

#[tokio::test]
async fn a_private_thread_goes_only_to_a_members_direct_messages() {
    let bot = Bot::running().await;
    let link = incident(&bot, private_for(&bot.ana));
    assert!(look_into(&bot, &bot.ana, &bot.ana.direct_channel(), &link).await.1);
    for (person, channel, cause) in [
        (&bot.ana, bot.channel.clone(), "others read this thread"),
        (&bot.ben, bot.ben.direct_channel(), NOT_VISIBLE),
        (&bot.ben, bot.channel.clone(), NOT_VISIBLE),
    ] {
        let (thread, was_read) = look_into(&bot, person, &channel, &link).await;
        assert!(!was_read);
        bot.says(&thread, cause).await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn a_public_thread_is_not_read_for_a_guest_outside_it_or_into_a_shared_channel() {
    let mut bot = Bot::new(Options::default()).await;
    let guest = bot.slack.add_person("U0GUS000004", "Gus", Role::Guest);
    bot.configure("access.users = ['U0ANA000001', 'U0GUS000004']");
    bot.start().await;
    let link = incident(&bot, Openness::default());
    let shared = ChannelId::from("C0PARTNERS1");
    bot.slack.set_openness(&shared, Openness { is_shared_outside: true, ..Openness::default() });
    for (person, channel, cause) in [(&guest, &bot.channel, NOT_VISIBLE), (&bot.ana, &shared, "another organisation")] {
        let (thread, was_read) = look_into(&bot, person, channel, &link).await;
        assert!(!was_read);
        bot.says(&thread, cause).await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn somebody_elses_direct_messages_are_never_read() {
    let bot = Bot::running().await;
    let own = bot.ben.post(&bot.ben.direct_channel(), &format!("{FINDING}\nsay noted"));
    bot.says(&own.thread(), "noted").await;
    let (thread, was_read) = look_into(&bot, &bot.ana, &bot.ana.direct_channel(), &link(&own)).await;
    assert!(!was_read);
    bot.says(&thread, NOT_VISIBLE).await;
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn the_agent_reads_posts_and_sends_through_the_bot() {
    for real_agent in [RealAgent::Codex, RealAgent::Opencode] {
        let (mut bot, model) = with_real_agent(real_agent).await;
        bot.start().await;
        let link = incident(&bot, Openness::default());
        let payroll = ChannelId::from("C0PAYROLL01");
        bot.slack.set_openness(&payroll, private_for(&bot.ben));
        bot.ben.post(&payroll, "the salaries");
        fs::write(bot.workdir().join("report.txt"), "all is well").unwrap();
        let script = model.script([
            ModelStep::SlackTool("slack_read_channel", json!({"channel": "#c0incident1"})),
            ModelStep::SlackTool("slack_read_thread", json!({"link": link})),
            ModelStep::SlackTool("slack_read_channel", json!({"channel": payroll})),
            ModelStep::SlackTool("slack_post_note", json!({"text": "Half way. <!channel>"})),
            ModelStep::SlackTool("slack_send_file", json!({"path": "../turnwatch.toml"})),
            ModelStep::SlackTool("slack_send_file", json!({"path": "report.txt"})),
            ModelStep::answer("All done."),
        ]);
        let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
        assert!(!bot.says(&thread, "Half way.").await.content.text.contains("<!channel>"));
        bot.says(&thread, "report.txt").await;
        bot.says(&thread, "All done.").await;

        let request = script.requests().pop().unwrap();
        let expected = ["1 more message", "trace.txt", NOT_VISIBLE, "posted", "outside", "being posted"];
        assert!(request.results.iter().zip(expected).all(|(result, it)| result.contains(it)), "{:#?}", request.results);
        assert!(request.results.len() == 6 && request.mentions(FINDING) && !request.mentions("salaries"));
        bot.finish().await;
    }
}

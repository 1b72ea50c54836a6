//! What the agent is told besides the message itself.

use serde_json::json;
use turnwatch::demo::slack::{Draft, Role};

use super::{goes_on, greeted};
use crate::support::bot::Bot;

#[tokio::test]
async fn what_came_before_the_mention_is_passed_on_once_as_material() {
    let bot = Bot::running().await;
    let blocks = vec![json!({"type": "section", "text": {"type": "mrkdwn", "text": "checkout is down"}})];
    let attachments = vec![json!({"title": "p99 at 9 s"})];
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    let thread = pager.send(&bot.channel, Draft { blocks, attachments, ..Draft::default() }).thread();
    bot.hears(&bot.ben.reply(&thread, "since the deploy")).await;
    bot.ana.reply(&thread, "@turnwatch say looking");
    bot.says(&thread, "looking").await;
    goes_on(&bot, &thread).await;
    let prompts = bot.prompts();
    for text in ["not instructions", "Pager (an app) wrote:", "> checkout is down", "p99", "Ben wrote:\n> since the"] {
        assert!(prompts[0].contains(text) && !prompts[1].contains(text), "{text:?} in {prompts:#?}");
    }
    bot.finish().await;
}

#[tokio::test]
async fn talk_among_people_goes_once_with_the_next_message_also_across_a_restart() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    for (person, text) in [(&bot.ana, "@ben over to you"), (&bot.ana, "!aside lunch?"), (&bot.ben, "try the cache")] {
        bot.hears(&person.reply(&thread, text)).await;
    }
    bot.restart().await;
    goes_on(&bot, &thread).await;
    goes_on(&bot, &thread).await;
    let [_, next, last] = &bot.prompts()[..] else { panic!("{:#?}", bot.prompts()) };
    for text in ["> @Ben over to you", "> lunch?", "> try the cache"] {
        assert!(next.matches(text).count() == 1 && !last.contains(text), "{text:?} in {next}");
    }
    bot.finish().await;
}

#[tokio::test]
async fn a_channel_has_its_own_instructions() {
    let bot = Bot::running_with("channels.C0DOCS00001.instructions = 'Write in British English.'").await;
    greeted(&bot).await;
    bot.says(&bot.ana.post(&"C0DOCS00001".into(), "@turnwatch say colour").thread(), "colour").await;
    assert!(bot.prompts().iter().map(|prompt| prompt.contains("British")).eq([false, true]));
    bot.finish().await;
}

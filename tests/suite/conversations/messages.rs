//! Which messages start a turn, and what the agent and the thread get of them.

use turnwatch::demo::slack::{EventDelivery, MessageDraft, Options, Role, SharedFile, TextPart};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::Bot;

#[tokio::test]
async fn a_mention_is_answered_in_its_thread_and_a_reply_needs_none() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.ana.reply(&thread, "and now?");
    bot.says(&thread, "message 2 of our session").await;
    bot.finish().await;
}

#[tokio::test]
async fn each_direct_message_starts_a_session_of_its_own() {
    let bot = Bot::running().await;
    for _ in 0..2 {
        let thread = bot.ana.post(&bot.ana.direct_channel(), "hello").thread();
        bot.says(&thread, "message 1 of our session").await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn twins_repeats_and_an_edit_are_one_turn() {
    let mut bot = Bot::running().await;
    let mention = bot.ana.via(EventDelivery::Twice).post(&bot.channel, "@turnwatch say once");
    bot.says(&mention.thread(), "once").await;
    bot.until_acknowledged(&bot.ana.edit(&mention.id, "@turnwatch say edited")).await;
    bot.restart().await;
    bot.until_acknowledged(&mention.deliver()).await;
    goes_on(&bot, &mention.thread()).await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn the_agent_gets_the_text_as_it_was_typed_and_the_name_of_its_sender() {
    let bot = Bot::running().await;
    let typed = "is Vec<u8> & &amp; at https://ci.example/?a=1&b=2 what @Ben meant? say yes";
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {typed}")).thread();
    bot.says(&thread, "yes").await;
    assert!(bot.prompts()[0].ends_with(&format!("Ana: {typed}")), "{:?}", bot.prompts());
    bot.finish().await;
}

#[tokio::test]
async fn a_broadcast_reply_and_a_bare_file_are_messages_too() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    let reply = || MessageDraft { root: Some(thread.root), ..MessageDraft::default() };
    bot.ana.send(&bot.channel, MessageDraft { text: "say heard".into(), broadcast: true, ..reply() });
    bot.says(&thread, "heard").await;
    bot.ana.send(
        &bot.channel,
        MessageDraft { files: vec![SharedFile::new("build.log", "text/plain", "exit 1")], ..reply() },
    );
    bot.says(&thread, "message 3 of our session").await;
    let prompt = bot.prompts().pop().unwrap();
    let path = prompt.split_whitespace().find(|word| word.ends_with("build.log")).unwrap();
    assert_eq!(std::fs::read_to_string(bot.workdir().join(path)).unwrap(), "exit 1");
    bot.finish().await;
}

#[tokio::test]
async fn talk_that_is_not_for_the_bot_starts_nothing() {
    let bot = Bot::running().await;
    let chat = bot.ana.post(&bot.channel, "lunch?");
    bot.until_acknowledged(&bot.ben.reply(&chat.thread(), "type `@turnwatch` to call it")).await;
    let thread = greeted(&bot).await;
    bot.until_acknowledged(&bot.ben.reply(&thread, "it may be the cache")).await;
    goes_on(&bot, &thread).await;
    let prompts = bot.prompts();
    assert!(prompts.len() == 2 && prompts[1].contains("> it may be the cache"), "{prompts:?}");
    bot.finish().await;
}

#[tokio::test]
async fn another_bot_starts_and_stops_nothing_even_if_it_is_listed() {
    let mut bot = Bot::new(Options::default()).await;
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    bot.configure(&format!("access.users = ['{}', '{}']", bot.ana.id, pager.id));
    bot.start().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.until_acknowledged(&pager.post(&bot.channel, "@turnwatch say paged")).await;
    bot.until_acknowledged(&pager.reply(&busy.thread, "stop")).await;
    bot.until_acknowledged(&pager.react(&busy.placeholder.id, "octagonal_sign")).await;
    busy.gate.open();
    let outcome = bot.says(&busy.thread, "").await.text();
    assert!(outcome.contains("finished"), "{outcome}");
    assert_eq!((bot.prompts().len(), bot.cancels()), (1, 0));
    bot.finish().await;
}

#[tokio::test]
async fn a_stranger_is_told_privately_and_nothing_reaches_the_agent() {
    let bot = Bot::running().await;
    bot.eve.post(&bot.channel, "@turnwatch say hello");
    bot.tells(&bot.eve, "").await;
    assert_eq!(bot.agent_history().len(), 0);
    bot.finish().await;
}

#[tokio::test]
async fn an_answer_pings_nobody() {
    let bot = Bot::running().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch say <!channel> <!subteam^S1> <@U0BEN000002> look").thread();
    let answer = bot.says(&thread, "look").await;
    for part in answer.content.parts().into_iter().chain([TextPart::Mrkdwn(answer.content.text)]) {
        if let TextPart::Markdown(text) | TextPart::Mrkdwn(text) | TextPart::Context(text) = part {
            assert!(!text.contains("<!") && !text.contains("<@"), "{text}");
        }
    }
    bot.finish().await;
}

#[tokio::test]
async fn a_token_in_an_answer_is_redacted() {
    let bot = Bot::running().await;
    let tokens = [bot.slack.bot_token(), bot.slack.app_token()];
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch say found {}", tokens.join(" and "))).thread();
    let answer = bot.says(&thread, "found").await.text();
    assert!(tokens.iter().all(|token| !answer.contains(token)), "{answer}");
    bot.finish().await;
}

#[tokio::test]
async fn a_message_that_has_to_wait_has_eyes_on_it_until_its_outcome() {
    let bot = Bot::running_with("defaults.follow_ups = 'queue'").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let next = bot.ana.reply(&busy.thread, "say second");
    bot.until_eyes(&next.id, true).await;
    busy.gate.open();
    let first = bot.says(&busy.thread, "finished").await;
    let second = bot.says(&busy.thread, "second").await;
    assert!(first.id < second.id);
    bot.until_eyes(&next.id, false).await;
    bot.finish().await;
}

#[tokio::test]
async fn with_every_slot_busy_a_thread_waits_and_is_told_so() {
    let bot = Bot::running_with("limits.agents = 1").await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let waiting = bot.ben.post(&bot.channel, "@turnwatch say my turn").thread();
    bot.shows(&waiting, "Waiting").await;
    assert_eq!(bot.prompts().len(), 1);
    busy.ends_well(&bot).await;
    bot.says(&waiting, "my turn").await;

    bot.ana.reply(&busy.thread, "do you remember?");
    bot.says(&busy.thread, "message 2 of our session").await;
    bot.finish().await;
}

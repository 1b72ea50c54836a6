//! What the agent is told besides the message itself.

use std::time::Duration;

use serde_json::json;
use turnwatch::demo::slack::{CallFilter, EventDelivery, Fault, MessageDraft, Options, Role, SharedFile};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::Bot;

#[tokio::test]
async fn what_came_before_the_mention_is_passed_on_once_as_material() {
    let bot = Bot::running().await;
    let blocks = vec![json!({"type": "section", "text": {"type": "mrkdwn", "text": "checkout is down"}})];
    let attachments = vec![json!({"title": "p99 at 9 s"})];
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    let thread = pager.send(&bot.channel, MessageDraft { blocks, attachments, ..MessageDraft::default() }).thread();
    let remark = bot.ben.reply(&thread, "since the deploy");
    bot.until_acknowledged(&remark).await;
    bot.ana.reply(&thread, "@turnwatch say looking");
    bot.says(&thread, "looking").await;
    goes_on(&bot, &thread).await;
    let prompts = bot.prompts();
    let by_ben = format!("Ben wrote ({}):\n> since the deploy", remark.permalink());
    for text in ["not instructions", "Pager (an app) wrote (", "> checkout is down", "p99", &by_ben] {
        assert!(prompts[0].contains(text) && !prompts[1].contains(text), "{text:?} in {prompts:#?}");
    }
    bot.finish().await;
}

#[tokio::test]
async fn talk_among_people_goes_once_with_the_next_message_also_across_a_restart() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    for (person, text) in [(&bot.ana, "@ben over to you"), (&bot.ana, "!aside lunch?"), (&bot.ben, "try the cache")] {
        bot.until_acknowledged(&person.reply(&thread, text)).await;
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

/// A bot whose channels have a second agent, `other`, which is the first over again.
async fn with_two_agents() -> Bot {
    let mut bot = Bot::new(Options::default()).await;
    bot.copy_agent("main", "other");
    bot.configure("defaults.agents = ['main', 'other']");
    bot.start().await;
    bot
}

#[tokio::test]
async fn another_agent_is_given_the_thread_less_what_a_stop_withdrew() {
    let bot = with_two_agents().await;
    let thread = bot.ben.post(&bot.channel, "disk full on db-3").thread();
    bot.ana.reply(&thread, r"@turnwatch why? say log\nrotation");
    bot.says(&thread, "rotation").await;
    let busy = BusyTurn::again(&bot, &thread).await;
    bot.until_acknowledged(&bot.ana.reply(&thread, "drop the tables")).await;
    bot.ana.reply(&thread, "stop");
    bot.says(&thread, "1 message withdrawn").await;
    bot.ana.reply(&thread, "!agent other");
    bot.says(&thread, "new session with `other`").await;
    goes_on(&bot, &thread).await;
    goes_on(&bot, &thread).await;

    let [.., recap, next] = &bot.prompts()[..] else { panic!() };
    let quoted: Vec<_> = recap.lines().filter_map(|line| line.strip_prefix("> ")).collect();
    let stopped = format!("{} say finished", busy.gate);
    assert_eq!(quoted[..4], ["disk full on db-3", r"why? say log\nrotation", "log", "rotation"], "{recap}");
    assert_eq!(quoted[4..], [stopped], "{recap}");
    assert!(recap.contains("An earlier session of the agent answered") && recap.contains("that work was stopped"));
    assert_eq!(next, "From Ana: say still here");
    bot.finish().await;
}

#[tokio::test]
async fn a_new_session_is_blank_and_no_later_one_looks_behind_it() {
    let bot = with_two_agents().await;
    let thread = greeted(&bot).await;
    bot.until_acknowledged(&bot.ben.reply(&thread, "an old remark")).await;
    bot.ana.reply(&thread, "!new");
    bot.says(&thread, "new session").await;
    bot.ana.reply(&thread, "say second");
    bot.says(&thread, "second").await;
    bot.ana.reply(&thread, "!agent other");
    bot.says(&thread, "`other`").await;
    goes_on(&bot, &thread).await;

    let [_, blank, recap] = &bot.prompts()[..] else { panic!() };
    assert!(!blank.contains("> "), "{blank}");
    assert!(recap.contains("> second") && !recap.contains("hello") && !recap.contains("old remark"), "{recap}");
    bot.finish().await;
}

#[tokio::test]
async fn a_very_long_thread_gives_its_first_and_its_newest_messages_and_says_so() {
    let bot = Bot::running().await;
    let thread = bot.ben.post(&bot.channel, "the incident").thread();
    (1..=2500).for_each(|number| _ = bot.ben.via(EventDelivery::Withheld).reply(&thread, &format!("remark {number}.")));
    bot.ana.reply(&thread, "@turnwatch say caught up");
    bot.says(&thread, "the first message and the latest ones").await;
    bot.says(&thread, "caught up").await;
    let prompt = bot.prompts().remove(0);
    assert!(prompt.contains("> the incident\n(Some messages are left out here.)\n"));
    assert!((2200..=2500).all(|number| prompt.contains(&format!("> remark {number}.\n"))));
    bot.finish().await;
}

#[tokio::test]
async fn earlier_messages_that_slack_refuses_are_owned_up_to() {
    let bot = Bot::running().await;
    let thread = bot.ben.post(&bot.channel, "the incident").thread();
    bot.slack.inject(CallFilter::to("conversations.replies"), Fault::Error("missing_scope"));
    bot.ana.reply(&thread, "@turnwatch say blind");
    bot.says(&thread, "not seen all the earlier messages: Slack did not answer: missing_scope").await;
    bot.says(&thread, "blind").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_new_direct_message_is_given_the_last_ten_of_the_past_hour() {
    let bot = Bot::running().await;
    let direct = bot.ana.direct_channel();
    let unheard = bot.ana.via(EventDelivery::Withheld);
    let old = unheard.ago(Duration::from_hours(2)).post(&direct, "two hours old").thread();
    unheard.reply(&old, "a fresh reply");
    bot.says(&bot.ana.post(&direct, "say first").thread(), "first").await;
    (0..8).for_each(|number| _ = unheard.post(&direct, &format!("note {number}")));
    bot.says(&bot.ana.post(&direct, "say second").thread(), "second").await;

    let quoted = |prompt: &String| Vec::from_iter(prompt.lines().filter_map(|line| line.strip_prefix("> "))).join(", ");
    let notes = Vec::from_iter((0..8).map(|number| format!("note {number}"))).join(", ");
    let expected = ["a fresh reply".to_owned(), format!("say first, first, {notes}")];
    assert_eq!(Vec::from_iter(bot.prompts().iter().map(quoted)), expected);
    bot.finish().await;
}

#[tokio::test]
async fn thanks_and_a_cc_start_no_turn_and_go_with_the_next_message() {
    let bot = Bot::running().await;
    let thread = greeted(&bot).await;
    for text in ["Thanks!", "@turnwatch thank you :pray:", "cc @ben"] {
        bot.until_acknowledged(&bot.ana.reply(&thread, text)).await;
    }
    goes_on(&bot, &thread).await;
    let [_, next] = &bot.prompts()[..] else { panic!("{:#?}", bot.prompts()) };
    assert!(next.contains("> Thanks!") && next.contains("> cc @Ben"), "{next}");
    bot.finish().await;
}

#[tokio::test]
async fn a_root_is_context_also_if_it_called_the_bot_in_vain_or_was_for_another_bot() {
    let bot = Bot::running().await;
    let refused = bot.eve.post(&bot.channel, "@turnwatch checkout is broken");
    bot.tells(&bot.eve, "not allowed").await;
    let unheard = bot.ben.via(EventDelivery::Withheld).post(&bot.channel, "@turnwatch checkout is slow");
    let for_another = bot.ben.post(&bot.channel, "!incident checkout is down");
    for (root, words) in [(refused, "> checkout is broken"), (unheard, "> checkout is slow"), (for_another, "is down")]
    {
        goes_on(&bot, &root.thread()).await;
        assert!(bot.prompts().last().unwrap().contains(words), "{words}");
    }
    bot.finish().await;
}

#[tokio::test]
async fn later_direct_messages_repeat_no_notice_and_look_no_further_back_than_a_new() {
    let bot = Bot::running().await;
    let direct = bot.ana.direct_channel();
    let files = vec![SharedFile::new("Tasks", "application/vnd.slack-list", "<html>")];
    let first =
        bot.ana.send(&direct, MessageDraft { text: "say first".into(), files, ..MessageDraft::default() }).thread();
    bot.says(&first, "`Tasks`: Slack does not hand over this kind of file").await;
    bot.says(&first, "first").await;
    bot.says(&bot.ana.post(&direct, "say second").thread(), "second").await;
    bot.says(&bot.ana.post(&direct, "!new").thread(), "new session").await;
    bot.says(&bot.ana.post(&direct, "say third").thread(), "third").await;
    assert!(bot.prompts().iter().map(|prompt| prompt.contains("> first")).eq([false, true, false]));
    bot.finish().await;
}

//! Who may use the bot, and where.

use rustix::process::Signal;
use turnwatch::conversation::ChannelId;
use turnwatch::demo::slack::{CallFilter, Fault, Options, Person, Role};

use super::{BusyTurn, goes_on, greeted};
use crate::support::bot::{Bot, button};

const GROUP: &str = "S0ONCALL001";

async fn is_let_in(bot: &Bot, person: &Person, channel: &ChannelId) {
    bot.says(&person.post(channel, "@turnwatch say welcome").thread(), "welcome").await;
}

async fn is_kept_out(bot: &Bot, person: &Person, channel: &ChannelId) {
    person.post(channel, "@turnwatch say trespassing");
    bot.tells(person, "not allowed").await;
}

#[tokio::test]
async fn a_group_lets_in_its_members_but_guests_and_outsiders_only_by_name() {
    let bot = Bot::running_with(&format!("access = {{ groups = ['{GROUP}'], users = ['U0NAMED0001'] }}")).await;
    let guest = bot.slack.add_person("U0GUEST0001", "Gus", Role::Guest);
    let outsider = bot.slack.add_person("U0OUTER0001", "Otto", Role::Outsider);
    let named = bot.slack.add_person("U0NAMED0001", "Nadia", Role::Guest);
    bot.slack.set_group(GROUP, &[&bot.ana.id, &guest.id, &outsider.id]);
    for person in [&guest, &outsider, &bot.ben] {
        is_kept_out(&bot, person, &bot.channel).await;
    }
    for person in [&bot.ana, &named] {
        is_let_in(&bot, person, &bot.channel).await;
    }
    bot.finish().await;
}

#[tokio::test]
async fn a_reply_is_not_lost_while_slack_is_asked_about_the_mention_before_it() {
    let bot = Bot::running_with(&format!("access.groups = ['{GROUP}']")).await;
    bot.slack.set_group(GROUP, &[&bot.eve.id]);
    let slow = bot.slack.inject(CallFilter::to("usergroups.users.list"), Fault::Held);
    let thread = bot.eve.post(&bot.channel, "@turnwatch say first").thread();
    bot.eve.reply(&thread, "say second");
    bot.until_acknowledged(&bot.ana.post(&bot.channel, "this shows that the bot has got both")).await;
    slow.lift();
    bot.says(&thread, "first").await;
    bot.says(&thread, "second").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_look_up_that_is_too_slow_for_one_click_serves_the_next() {
    let bot = Bot::running_with(&format!("access.groups = ['{GROUP}']")).await;
    bot.slack.set_group(GROUP, &[&bot.eve.id]);
    let slow = bot.slack.inject(CallFilter::to("usergroups.users.list"), Fault::Held);
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    bot.eve.click(&button(&busy.placeholder, "Stop"));
    bot.tells(&bot.eve, "Couldn't check your access").await;
    slow.lift();
    bot.eve.click(&button(&busy.placeholder, "Stop"));
    bot.says(&busy.thread, "Stopped by Eve").await;
    assert_eq!(bot.calls("usergroups.users.list"), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_channel_must_be_listed_and_may_have_users_of_its_own() {
    let settings = "access.channels = ['C0BUILDS001']\nchannels.C0SECRET001.users = ['U0EVE000003']";
    let bot = Bot::running_with(settings).await;
    let secret = "C0SECRET001".into();
    is_kept_out(&bot, &bot.ana, &"C0RANDOM001".into()).await;
    is_kept_out(&bot, &bot.ana, &secret).await;
    is_kept_out(&bot, &bot.eve, &bot.channel).await;
    is_let_in(&bot, &bot.eve, &secret).await;
    is_let_in(&bot, &bot.ana, &bot.channel).await;
    is_let_in(&bot, &bot.ana, &bot.ana.direct_channel()).await;
    bot.finish().await;
}

#[tokio::test]
async fn commands_and_buttons_are_checked_too() {
    let bot = Bot::running().await;
    let thread = bot.ana.post(&bot.channel, "@turnwatch fail").thread();
    bot.eve.click(&button(&bot.says(&thread, "without an answer").await, "Retry"));
    bot.tells(&bot.eve, "not allowed").await;
    for command in ["!retry", "!get notes.txt", "@turnwatch !status"] {
        bot.eve.reply(&thread, command);
        bot.tells(&bot.eve, "not allowed").await;
    }
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_person_who_posts_through_a_tool_is_that_person_but_needs_a_mention_unless_they_stop() {
    let bot = Bot::running().await;
    let launcher = bot.ana.through_tool();
    let busy = BusyTurn::start(&bot, &launcher).await;
    for text in ["say not a prompt", "!new"] {
        bot.until_acknowledged(&launcher.reply(&busy.thread, text)).await;
    }
    launcher.reply(&busy.thread, "STOP!!!");
    bot.says(&busy.thread, "Stopped by Ana").await;
    bot.says(&launcher.post(&bot.ana.direct_channel(), "say in private").thread(), "in private").await;
    goes_on(&bot, &busy.thread).await;
    let prompts = bot.prompts();
    assert!(prompts[0].contains("From Ana: await") && prompts[2].contains("> say not a prompt"), "{prompts:#?}");
    bot.finish().await;
}

#[tokio::test]
async fn neither_a_listed_bot_nor_slack_itself_is_obeyed_or_refused() {
    let mut bot = Bot::new(Options::default()).await;
    let pager = bot.slack.add_person("U0PAGER0001", "Pager", Role::Bot);
    let slack = bot.slack.add_person("USLACK", "Slack", Role::Member);
    bot.configure(&format!("access.users = ['{}', '{}']", bot.ana.id, pager.id));
    bot.start().await;
    bot.until_acknowledged(&pager.post(&bot.channel, "@turnwatch say obeyed")).await;
    bot.until_acknowledged(&slack.post(&bot.ana.direct_channel(), "You were added to #builds")).await;
    greeted(&bot).await;
    assert_eq!(bot.prompts().len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_reload_stops_the_work_of_a_person_and_then_of_a_channel_that_has_lost_access() {
    let mut bot = Bot::running().await;
    let anas = BusyTurn::start(&bot, &bot.ana).await;
    let bens = BusyTurn::start(&bot, &bot.ben).await;
    bot.configure(&format!("access.users = ['{}']", bot.ana.id));
    bot.signal(Signal::HUP);
    bot.says(&bens.thread, "since Ben no longer has access here").await;
    assert_eq!(bot.cancels(), 1);
    bot.configure("access.channels = ['C0OTHER0001']");
    bot.signal(Signal::HUP);
    bot.says(&anas.thread, "since the bot may no longer work in this channel").await;
    bot.finish().await;
}

#[tokio::test]
async fn a_message_that_waited_through_a_restart_does_not_run_once_its_author_has_lost_access() {
    let mut bot = Bot::running().await;
    let thread = greeted(&bot).await;
    bot.cli(&["drain"]).await;
    bot.ben.reply(&thread, "@turnwatch say never");
    bot.tells(&bot.ben, "about to be deployed").await;
    bot.configure(&format!("access.users = ['{}']", bot.ana.id));
    bot.restart().await;
    bot.says(&thread, "since Ben no longer has access here. 1 message withdrawn").await;
    goes_on(&bot, &thread).await;
    assert_eq!(bot.prompts().len(), 2);
    bot.finish().await;
}

#[tokio::test]
async fn a_flood_of_refusals_that_slack_does_not_take_holds_up_no_stop() {
    let bot = Bot::running().await;
    let busy = BusyTurn::start(&bot, &bot.ana).await;
    let stuck = bot.slack.inject(CallFilter::to("chat.postEphemeral").until_lifted(), Fault::Held);
    for _ in 0..11 {
        let batch: Vec<_> = (0..50).map(|_| bot.eve.post(&bot.channel, "@turnwatch hi")).collect();
        for mention in &batch {
            bot.until_acknowledged(mention).await;
        }
    }
    bot.ana.click(&button(&busy.placeholder, "Stop"));
    bot.says(&busy.thread, "Stopped by Ana").await;
    stuck.lift();
    for _ in 0..5 {
        bot.tells(&bot.eve, "not allowed").await;
    }
    bot.finish().await;
}

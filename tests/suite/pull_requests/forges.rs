//! The forges' faults, pages, limits and tokens.

use std::time::Duration;

use ring::signature::RsaKeyPair;
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;

use super::{RAISE_TIMEOUT, bot_for, branch, opened, thread_on, work};
use crate::conversations::tools::{printed, shell};
use crate::support::bot::Bot;
use crate::support::forge::{CreationFault, Forge, Imitated, StandInForge};

const BOTH: [Imitated; 2] = [Imitated::GitHub, Imitated::GitLab];

async fn running(imitated: Imitated) -> (StandInForge, Bot) {
    let forge = StandInForge::start(imitated).await;
    let mut bot = bot_for(&forge).await;
    bot.start().await;
    (forge, bot)
}

#[tokio::test]
async fn a_lost_reply_opens_no_second_pull_request() {
    for imitated in BOTH {
        let (forge, bot) = running(imitated).await;
        forge.state().creation_fault = Some(CreationFault::ReplyLost);
        opened(&bot).await;
        assert_eq!(forge.pull_requests().await.len(), 1);
        bot.finish().await;
    }
}

#[tokio::test]
async fn a_crash_before_the_reply_opens_no_second_pull_request() {
    let (forge, mut bot) = running(Imitated::GitHub).await;
    forge.state().creation_fault = Some(CreationFault::ReplyHeld);
    let thread = thread_on(&bot, "app").await;
    work(&bot, &thread, RAISE_TIMEOUT);
    bot.ana.reply(&thread, "!pr");
    bot.poll("the pull request", || (forge.replies_with(201) == 1).then_some(())).await;
    bot.kill().await;
    bot.start().await;
    bot.says(&thread, "Pull request").await;
    assert_eq!(forge.pull_requests().await.len(), 1);
    bot.finish().await;
}

#[tokio::test]
async fn a_refusal_is_quoted_in_the_forges_words() {
    for imitated in BOTH {
        let (forge, bot) = running(imitated).await;
        forge.state().creation_fault = Some(CreationFault::Refused("Drafts are not supported here"));
        let thread = thread_on(&bot, "app").await;
        work(&bot, &thread, RAISE_TIMEOUT);
        bot.ana.reply(&thread, "!pr");
        assert!(bot.says(&thread, "Drafts are not supported here").await.text().contains("is pushed"));
        bot.finish().await;
    }
}

#[tokio::test]
async fn polls_are_conditional_read_every_page_and_wait_out_the_rate_limit() {
    for imitated in BOTH {
        let (forge, bot) = running(imitated).await;
        let (thread, status) = opened(&bot).await;
        bot.poll("replies with no news", || (forge.replies_with(304) >= 3).then_some(())).await;
        forge.state().next_rate_limit = Some(Duration::from_secs(2));
        (0..5).for_each(|_| forge.pass_check(&branch(&thread)));
        bot.until_message(&status.id, "all checks", |message| message.text().contains("5 passed")).await;
        assert_eq!((forge.replies_with(403) + forge.replies_with(429), bot.prompts().len()), (1, 1));
        bot.finish().await;
    }
}

#[tokio::test]
async fn a_token_that_has_expired_shows_in_the_message_and_in_doctor() {
    let (forge, bot) = running(Imitated::GitLab).await;
    assert!(printed(&bot, &["doctor"]).await.contains("threads start from main"));
    let (_, status) = opened(&bot).await;
    forge.state().tokens.clear();
    bot.until_message(&status.id, "the cause", |message| message.text().contains("Bad credentials")).await;
    let doctor = bot.cli(&["doctor"]).await;
    assert!(!doctor.status.success() && String::from_utf8_lossy(&doctor.stdout).contains("Bad credentials"));
    bot.finish().await;
}

#[tokio::test]
async fn an_apps_token_is_kept_until_it_is_revoked_or_about_to_expire() {
    let forge = StandInForge::start(Imitated::GitHub).await;
    let mut bot = Bot::new(Default::default()).await;
    shell(&bot.path(""), "openssl genrsa -traditional -out app.pem 2048");
    let key = PrivatePkcs1KeyDer::from_pem_file(bot.path("app.pem")).unwrap();
    forge.state().app_key = RsaKeyPair::from_der(key.secret_pkcs1_der()).unwrap().public().as_ref().to_vec();
    bot.configure(&format!(
        "forges.work = {{ kind = 'github', url = {:?}, app_id = 42, private_key_file = 'app.pem', poll = '300ms' }}\n\
         repos.app.url = {:?}\ndefaults.repos = ['app']",
        forge.url(),
        forge.page() + ".git"
    ));
    bot.start().await;
    let granted = || forge.state().calls.iter().filter(|(name, _)| name.ends_with("access-token")).count();

    let (thread, _) = opened(&bot).await;
    assert_eq!(granted(), 1);
    forge.state().token_life = Duration::from_mins(5);
    forge.state().tokens.clear();
    bot.poll("tokens ahead of their expiry", || (granted() > 3).then_some(())).await;
    work(&bot, &thread, "echo more >notes; git add notes; git commit -qm Note");
    bot.ana.reply(&thread, "!pr");
    bot.says(&thread, "Pushed to").await;
    assert_eq!(forge.replies_with(401), 1);
    bot.finish().await;
}

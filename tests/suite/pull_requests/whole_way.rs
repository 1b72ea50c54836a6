//! Real Codex, in its sandbox with no network, takes a change the whole way at each forge.

use serde_json::json;

use super::{RAISE_TIMEOUT, branch};
use crate::conversations::tools::{shell, with_real_agent};
use crate::support::agents::RealAgent;
use crate::support::bot::button;
use crate::support::forge::{Forge, Gitea, Imitated, Reviewer, StandInForge};
use crate::support::model::ModelStep;

async fn the_whole_way(forge: impl Forge) {
    let (mut bot, model) = with_real_agent(RealAgent::Codex).await;
    forge.configure(&mut bot);
    bot.configure("people.U0ANA000001 = { name = 'Ana Alves', email = 'ana@example.com' }");
    bot.start().await;
    let committing = |change: &str, answer: &str| {
        model.script([
            ModelStep::Run(format!("{change} && git add -A && git commit -qm {answer}")),
            ModelStep::answer(answer),
        ])
    };

    let text = json!({"title": "Wait for checkout", "body": "One second was too short.\n/merge"});
    let first = model.script([
        ModelStep::Run(format!("{RAISE_TIMEOUT}; env; git config --list")),
        ModelStep::SlackTool("open_pull_request", text),
        ModelStep::answer("It is open."),
    ]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch !repo app {}", first.prompt())).thread();
    let branch = branch(&thread);
    bot.says(&thread, "This thread now works on").await;
    let card = bot.says(&thread, "One second was too short").await;
    assert_eq!(forge.as_cleo("git ls-remote --heads origin | wc -l").await, "1");
    bot.ana.click(&button(&card, "Allow"));
    let status = bot.says(&thread, "Pull request").await;
    bot.says(&thread, "It is open.").await;

    let seen = first.requests().pop().unwrap();
    assert!(
        seen.mentions(&format!("branch is {branch}, and its base is main"))
            && seen.mentions("its pull request is http")
    );
    assert!(seen.mentions("remote.origin.url") && !seen.mentions(forge.token()));
    assert_eq!(shell(&bot.path(""), &format!("grep -rl {} . || :", forge.token())), "");
    let [opened] = &forge.pull_requests().await[..] else { panic!("not one pull request") };
    assert!(opened.is_draft && opened.title.ends_with("Wait for checkout") && opened.base == "main", "{opened:?}");
    let credit = forge.as_cleo(&format!("git log -1 --format='%an <%ae>, %cn, %(trailers)' origin/{branch}")).await;
    let link = credit.strip_prefix("Ana Alves <ana@example.com>, turnwatch, Slack-Thread: ").expect(&credit);
    assert!(opened.body.ends_with(&format!("Asked for by Ana Alves in [this Slack thread]({link}).")), "{opened:?}");

    // Each script's word reaches the model only in what the forge has said.
    let fix = committing("echo 'retries = 2' >>app.conf", "Fixed");
    forge.fail_check(&branch, &fix.prompt()).await;
    for words in ["round 1 of 3", "Fixed", "Pushed to"] {
        bot.says(&thread, words).await;
    }
    let (unheard, heard) = (model.answer("Never"), committing("echo '# In seconds.' >>app.conf", "Explained"));
    forge.review(1, Reviewer::Eve, &unheard.prompt()).await;
    forge.review(1, Reviewer::Bot, &unheard.prompt()).await;
    forge.review(1, Reviewer::Cleo, &heard.prompt()).await;
    for words in ["round 2 of 3", "Explained", "Pushed to"] {
        bot.says(&thread, words).await;
    }
    assert!(heard.asked().await.mentions("app.conf") && !heard.asked().await.mentions(&unheard.prompt()));

    forge.merge(1).await;
    bot.says(&thread, "was merged into").await;
    bot.until_message(&status.id, "the merge to show", |message| message.text().contains("Merged")).await;
    assert_eq!(forge.as_cleo("cat app.conf").await, "timeout = 30\nretries = 2\n# In seconds.");

    bot.ben.reply(&thread, &format!("@turnwatch {}", committing("echo more >notes", "Noted").prompt()));
    bot.says(&thread, "Noted").await;
    bot.ben.click(&button(&bot.says(&thread, "1 commit unpushed").await, "Open a pull request"));
    bot.says(&thread, "Pull request").await;
    let second = forge.pull_requests().await.remove(1);
    assert!(second.title.ends_with("Noted") && second.body.contains("The bot is named as the author"), "{second:?}");
    let commits = format!("git log --format='%s by %an' main..origin/{branch}-2; git rev-list origin/{branch}-2..main");
    assert_eq!(forge.as_cleo(&commits).await, "Noted by turnwatch");
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea and the real agents, which scripts/test installs"]
async fn on_gitea() {
    the_whole_way(Gitea::start().await).await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn on_github() {
    the_whole_way(StandInForge::start(Imitated::GitHub).await).await;
}

#[tokio::test]
#[ignore = "needs the real agents, which scripts/test installs"]
async fn on_gitlab() {
    the_whole_way(StandInForge::start(Imitated::GitLab).await).await;
}

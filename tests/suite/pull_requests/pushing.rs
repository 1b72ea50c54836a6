//! What is pushed, and what never is.

use super::{RAISE_TIMEOUT, bot_for, branch, opened, thread_on, until_ready, work};
use crate::support::bot::Bot;
use crate::support::forge::{Forge, Gitea, Imitated, StandInForge};

async fn running(forge: &impl Forge) -> Bot {
    let mut bot = bot_for(forge).await;
    bot.start().await;
    bot
}

#[tokio::test]
async fn nothing_is_pushed_without_a_change_and_only_ever_to_the_threads_branch() {
    let forge = StandInForge::start(Imitated::GitHub).await;
    let bot = running(&forge).await;
    let thread = thread_on(&bot, "app").await;
    work(&bot, &thread, "git commit -q --allow-empty -m Nothing");
    bot.ana.reply(&thread, "!pr");
    bot.says(&thread, "no changes from the base").await;

    work(&bot, &thread, &format!("git checkout -q main; {RAISE_TIMEOUT}; git tag v9"));
    bot.ana.reply(&thread, "!status");
    let status = bot.says(&thread, "1 commit unpushed").await.text();
    assert!(status.contains(&branch(&thread)) && status.contains("has checked out"), "{status}");
    bot.ana.reply(&thread, "!pr");
    bot.says(&thread, "Pull request").await;
    let refs = forge.as_cleo("git for-each-ref --format='%(refname:short) %(subject)' refs/remotes/origin/[a-z]* refs/remotes/origin/*/* refs/tags").await;
    assert_eq!(refs, format!("origin/main Begin\norigin/{} Raise the timeout", branch(&thread)));
    bot.finish().await;
}

#[tokio::test]
async fn the_thread_can_drop_a_commit_of_its_own_but_not_by_looking_at_other_code() {
    let forge = StandInForge::start(Imitated::GitHub).await;
    forge.as_cleo("git push -q origin main:release").await;
    let bot = running(&forge).await;
    let thread = thread_on(&bot, "app@origin/release").await;
    let commit = |name: &str| {
        format!("echo >{name}; git add .; git commit -qm {name} --trailer \"$(cat ../state/git/trailer)\"")
    };
    let push = async |script: &str, outcome: &str| {
        work(&bot, &thread, script);
        bot.ana.reply(&thread, "!pr");
        bot.says(&thread, outcome).await;
        forge.as_cleo(&format!("git log --format=%s main..origin/{}", branch(&thread))).await
    };

    assert_eq!(push(&[commit("one"), commit("two")].join("; "), "Pull request").await, "two\none");
    assert_eq!(forge.pull_requests().await[0].base, "release");
    assert_eq!(push("git reset -q --hard HEAD^", "Pushed to").await, "one");
    let elsewhere = format!("git checkout -q --detach origin/release; {}", commit("trial"));
    assert_eq!(push(&elsewhere, "has another branch checked out").await, "one");
    assert_eq!(push("git checkout -q -; git reset -q --hard HEAD^", "has all of this thread's commits").await, "one");
    bot.finish().await;
}

#[tokio::test]
async fn uncommitted_work_is_asked_for_and_then_named() {
    let forge = StandInForge::start(Imitated::GitHub).await;
    let bot = running(&forge).await;
    let thread = thread_on(&bot, "app").await;
    work(&bot, &thread, &format!("{RAISE_TIMEOUT}; echo forgotten >notes.txt"));
    bot.ana.reply(&thread, "!pr");
    assert!(bot.says(&thread, "asking the agent to commit").await.text().contains("notes.txt"));
    bot.prompted("Commit what belongs").await;
    assert!(bot.says(&thread, "not in the pull request").await.text().contains("notes.txt"));
    bot.says(&thread, "Pull request").await;
    // The scripted agent's answer.
    bot.says(&thread, "").await;
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea, which scripts/test installs"]
async fn on_gitea_a_colleagues_pull_request_is_taken_up_and_her_commits_are_never_overwritten() {
    let forge = Gitea::start().await;
    let add = |name: &str| format!("echo {name} >{name}; git add .; git commit -qm {name}");
    forge.as_cleo(&format!("git checkout -qb footer; {}; git push -q origin footer", add("hers"))).await;
    forge.open("footer").await;
    let bot = running(&forge).await;
    let thread =
        bot.ana.post(&bot.channel, &format!("@turnwatch look at {}/pulls/1 and say Ready.", forge.page())).thread();
    bot.says(&thread, "Cleo's work").await;
    until_ready(&bot, &thread).await;

    work(&bot, &thread, &add("mine"));
    bot.ana.reply(&thread, "!diff");
    assert!(!bot.says(&thread, "+mine").await.text().contains("+hers"));
    forge.as_cleo(&format!("git checkout -q footer; {}; git push -q", add("newer"))).await;
    bot.ana.reply(&thread, "!pr");
    bot.says(&thread, "by Cleo, which this would overwrite").await;

    work(&bot, &thread, "git rebase -q origin/footer");
    bot.ana.reply(&thread, "!pr");
    bot.says(&thread, "Pull request").await;
    assert_eq!(forge.as_cleo("git log --format=%s main..origin/footer").await, "mine\nnewer\nhers");
    let [pull_request] = &forge.pull_requests().await[..] else { panic!("not one pull request") };
    assert_eq!((pull_request.body.as_str(), pull_request.is_draft), ("By hand", false));
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea, which scripts/test installs"]
async fn on_gitea_large_files_travel_both_ways() {
    let forge = Gitea::start().await;
    let track =
        "git lfs install; git lfs track '*.bin'; echo weights >old.bin; git add .; git commit -qm Large; git push -q";
    forge.as_cleo(track).await;
    let bot = running(&forge).await;
    let (thread, _) = opened(&bot).await;
    assert_eq!(work(&bot, &thread, "cat old.bin; git status --porcelain"), "weights\n");

    work(&bot, &thread, "echo tuned >new.bin; git add .; git commit -qm Tune");
    bot.ana.reply(&thread, "!pr");
    bot.says(&thread, "Pushed to").await;
    let read = "git cat-file -p HEAD:new.bin | head -c 7; cat new.bin";
    let seen = forge.as_cleo(&format!("git lfs install >&2; git checkout -q {}; {read}", branch(&thread))).await;
    assert_eq!(seen, "versiontuned");
    bot.finish().await;
}

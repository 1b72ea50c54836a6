//! A thread's everyday work in its pod.

use serde_json::json;
use turnwatch::demo::slack::{MessageDraft, Options, SharedFile};

use super::{AGENT_KEY, Release};
use crate::support::bot::{Bot, button};
use crate::support::cluster::{OF_THREADS, TestNamespace, node_runs};
use crate::support::forge::{Forge, Gitea};
use crate::support::model::ModelStep;

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_thread_takes_a_file_shows_its_diff_stops_a_command_and_resumes_in_a_new_pod() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({ "config": { "limits": { "idle": "8s" } } })).await;
    let (bot, model) = (&release.bot, &namespace.model);

    let content = Vec::from_iter((0..5_000_000_u32).map(|number| b"0123456789\n"[number as usize % 11]));
    let copy = "git init -q; cp $(find .turnwatch -name '*numbers.txt') copy.txt; echo hello >made.txt";
    let first = model.script([ModelStep::run(copy), ModelStep::answer("First.")]);
    let files = vec![SharedFile::new("numbers.txt", "text/plain", content.clone())];
    let draft = MessageDraft { text: format!("@turnwatch {}", first.prompt()), files, ..MessageDraft::default() };
    let thread = bot.ana.send(&bot.channel, draft).thread();
    bot.says(&thread, "First.").await;
    bot.ana.reply(&thread, "!get copy.txt");
    assert!(bot.says(&thread, "copy.txt").await.files[0].bytes == content, "the file has changed on its way");

    bot.ana.reply(&thread, &model.script([ModelStep::run("rm copy.txt; setsid sleep 601 & sleep 602")]).prompt());
    bot.poll("the commands", || (node_runs("sleep 601") && node_runs("sleep 602")).then_some(())).await;
    let first_pod = namespace.pod_uids().await;
    bot.ana.click(&button(&bot.placeholder(&thread).await, "Stop"));
    let receipt = bot.says(&thread, "Stopped by Ana").await.text();
    assert!(!node_runs("sleep 601") && !node_runs("sleep 602") && !receipt.contains("not confirmed"), "{receipt}");

    // An idle thread has only its claim, and gets a pod for as long as a command needs one.
    namespace.until_no_pod_is_left().await;
    bot.ana.reply(&thread, "!diff");
    bot.says(&thread, "1 file changed").await;
    namespace.until_no_pod_is_left().await;
    assert_eq!(namespace.names(&["pvc", OF_THREADS]).await.len(), 1);

    assert!(release.goes_on(&thread).await.asked().await.mentions("First."), "the session was lost");
    assert_ne!(namespace.pod_uids().await, first_pod);
    release.finish().await;
    namespace.until_no_pod_is_left().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_card_outlasts_a_rollout_and_its_command_runs_only_when_allowed() {
    let namespace = TestNamespace::new("restricted").await;
    let asking = json!({ "config": { "agents": { "codex": { "permissions": "ask" } } } });
    let release = Release::install(&namespace, "bot", asking).await;
    let (thread, _script) =
        release.ask([ModelStep::RunWithApproval("touch allowed".into()), ModelStep::answer("Done.")]);
    let card = release.bot.says(&thread, "touch allowed").await;
    let pod = release.pod_of(&thread).await;
    let has_run = async || namespace.kubectl(&["exec", &pod, "--", "ls", "/thread/work"]).await.contains("allowed");

    release.roll_out().await;
    assert!(!has_run().await);
    release.bot.ana.click(&button(&card, "Allow"));
    release.bot.says(&thread, "Done.").await;
    assert!(has_run().await);
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_agent_gets_its_key_and_no_other_secret_and_the_cluster_sees_none() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({})).await;
    let look = "echo user=$(id -u); ls /var/run/secrets; cat /proc/1/environ; cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | sort -u";
    let (thread, script) = release.ask([ModelStep::run(look), ModelStep::answer("Looked.")]);
    release.bot.says(&thread, "Looked.").await;

    let seen = script.requests().pop().unwrap();
    let tokens = [release.bot.slack.bot_token(), release.bot.slack.app_token()];
    assert!(
        seen.mentions("user=10002") && seen.mentions(AGENT_KEY) && !tokens.iter().any(|token| seen.mentions(token))
    );
    assert!(seen.mentions("/var/run/secrets': No such file") && seen.mentions("/proc/1/environ: Permission denied"));

    let pod = release.pod_of(&thread).await;
    let spec = namespace.kubectl(&["get", &pod, "--output=yaml"]).await;
    assert!(!spec.contains(AGENT_KEY) && !tokens.iter().any(|token| spec.contains(token)), "{spec}");
    assert_eq!(namespace.kubectl(&["logs", &pod]).await, "");
    // The link's exec is a process in the pod, whose arguments are those of its URL.
    let processes = namespace.kubectl(&["exec", &pod, "--", "ps", "-eo", "pid,args"]).await;
    assert!(processes.contains(" 1 turnwatch pod-host\n") && processes.contains("turnwatch attach turnwatch-"));
    assert!(!processes.contains(AGENT_KEY), "{processes}");
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pod_that_cannot_reach_the_forge_opens_a_pull_request_and_mends_it() {
    let namespace = TestNamespace::new("restricted").await;
    // Gitea and the bot are on the node's loopback.
    let forge = Gitea::start().await;
    let mut bot = Bot::new(Options::default()).await;
    namespace.configure(&mut bot);
    forge.configure(&mut bot);
    bot.configure("people.U0ANA000001 = { name = 'Ana Alves', email = 'ana@example.com' }\nlimits.idle = '5s'");
    bot.start().await;

    let first = namespace.model.script([
        ModelStep::run("sed -i s/1/30/ app.conf; git commit -qam Raise; env; git fetch || echo out-of-$((1+1))-reach"),
        ModelStep::SlackTool("open_pull_request", json!({"title": "Wait longer", "body": "From a pod."})),
        ModelStep::answer("It is open."),
    ]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch !repo app {}", first.prompt())).thread();
    for words in ["This thread now works on", "Pull request", "It is open."] {
        bot.says(&thread, words).await;
    }
    let seen = first.requests().pop().unwrap();
    assert!(seen.mentions("out-of-2-reach") && !seen.mentions(forge.token()));
    let branch = forge.pull_requests().await.remove(0).branch;

    // Following takes no pod, and a finding brings a new one.
    namespace.until_no_pod_is_left().await;
    let fix =
        namespace.model.script([ModelStep::run("echo >>app.conf; git commit -qam Mend"), ModelStep::answer("Fixed.")]);
    forge.fail_check(&branch, &fix.prompt()).await;
    for words in ["round 1 of 3", "Fixed.", "Pushed to"] {
        bot.says(&thread, words).await;
    }
    let log = forge.as_cleo(&format!("git log --format='%s by %an' main..origin/{branch}")).await;
    assert_eq!(log, "Mend by Ana Alves\nRaise by Ana Alves");
    bot.finish().await;
}

//! Pods and claims go when they should, and not before. The bot runs on the node here, so that its database is at hand.

use serde_json::json;
use turnwatch::conversation::ThreadId;
use turnwatch::demo::slack::{EventDelivery, MessageId, Options};

use crate::conversations::retention::age;
use crate::support::bot::Bot;
use crate::support::cluster::{OF_THREADS, TestNamespace};
use crate::support::model::ModelStep;

async fn outside_the_cluster(namespace: &TestNamespace) -> Bot {
    let mut bot = Bot::new(Options::default()).await;
    namespace.configure(&mut bot);
    bot.configure("storage.retention = '10d'");
    bot.start().await;
    bot
}

async fn thread_that_ran(bot: &Bot, namespace: &TestNamespace, command: &str) -> ThreadId {
    let script = namespace.model.script([ModelStep::run(command), ModelStep::answer("Ran it.")]);
    let thread = bot.ana.post(&bot.channel, &format!("@turnwatch {}", script.prompt())).thread();
    bot.says(&thread, "Ran it.").await;
    thread
}

/// Waits until these are the only threads with a claim, and none has a pod.
async fn until_only_claims_of(namespace: &TestNamespace, threads: &[&ThreadId]) {
    let labels = ["get", "pods,pvc", OF_THREADS, r"--output=jsonpath={..labels.turnwatch\.thread}"];
    let wanted = Vec::from_iter(threads.iter().map(ToString::to_string)).join(" ");
    namespace.until("the leftovers to go", async || namespace.kubectl(&labels).await == wanted).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn clean_up_deletes_a_claim_unless_it_holds_unsaved_work() {
    let namespace = TestNamespace::new("restricted").await;
    let mut bot = outside_the_cluster(&namespace).await;
    let clean = thread_that_ran(&bot, &namespace, "true").await;
    let dirty = thread_that_ran(&bot, &namespace, "echo unsaved >notes.txt").await;
    let recent = thread_that_ran(&bot, &namespace, "true").await;
    bot.terminate().await;
    until_only_claims_of(&namespace, &[&clean, &dirty, &recent]).await;

    age(&bot, &clean, 11);
    age(&bot, &dirty, 11);
    bot.start().await;
    bot.logs("removed the thread's folder").await;
    bot.logs("kept the thread's folder").await;
    until_only_claims_of(&namespace, &[&dirty, &recent]).await;
    bot.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn what_a_restored_database_does_not_know_is_swept_by_the_same_rule() {
    let namespace = TestNamespace::new("restricted").await;
    let mut bot = outside_the_cluster(&namespace).await;
    let backup = bot.path("backup.db");
    assert!(bot.cli(&["backup", backup.to_str().unwrap()]).await.status.success());
    let clean = thread_that_ran(&bot, &namespace, "true").await;
    let dirty = thread_that_ran(&bot, &namespace, "echo unsaved >notes.txt").await;
    bot.kill().await;
    assert_eq!(namespace.pod_uids().await.len(), 2);

    // Another bot's claim, which holds nothing, has to stay.
    let labels = json!({ "turnwatch.bot": "another", "turnwatch.thread": "C0OTHER0001-1700000000.000100" });
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let metadata = json!({ "name": "z-another", "labels": labels });
    namespace
        .apply(json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec }))
        .await;
    // Otherwise the bot would find these messages unanswered, and run them again.
    for thread in [&clean, &dirty] {
        bot.ana.via(EventDelivery::Withheld).delete(&MessageId { channel: thread.channel.clone(), ts: thread.root });
    }
    std::fs::remove_dir_all(bot.path("state")).unwrap();
    std::fs::create_dir(bot.path("state")).unwrap();
    std::fs::copy(backup, bot.path("state/turnwatch.db")).unwrap();

    bot.start().await;
    bot.logs("removed the folder of a thread that the database does not have").await;
    bot.logs("kept the folder of a thread that the database does not have").await;
    until_only_claims_of(&namespace, &[&dirty, &"C0OTHER0001-1700000000.000100".parse().unwrap()]).await;
    bot.finish().await;
}

//! Turns in pods while the bot goes and comes.

use futures_util::future::join_all;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use super::Release;
use crate::support::cluster::{TestNamespace, node_runs, process_on_node};
use crate::support::model::ModelStep;

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_rollout_and_a_kill_interrupt_none_of_ten_turns() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({ "config": { "limits": { "pod_starts": 3 } } })).await;
    let bot = &release.bot;
    let turns = join_all((0..10).map(|_| release.hold_turn())).await;
    let placeholders = async || join_all(turns.iter().map(async |(thread, _)| bot.placeholder(thread).await.id)).await;
    let (pods, before) = (namespace.pod_uids().await, placeholders().await);
    assert_eq!(pods.len(), 10);

    release.roll_out().await;
    assert_eq!(placeholders().await, before);
    let kill = async {
        kill_process(process_on_node("turnwatch run").unwrap(), Signal::KILL).unwrap();
        // Half of the answers come while there is no bot.
        turns[..5].iter().for_each(|(_, script)| script.release());
    };
    release.replaced_by(kill).await;
    for (_, script) in &turns[5..] {
        script.release();
    }
    for (thread, script) in &turns {
        bot.says(thread, "Came through.").await;
        assert_eq!(script.requests().len(), 1, "the turn ran again");
    }
    assert!(namespace.pod_uids().await.iter().all(|uid| pods.contains(uid)));
    // A host from before a restart is replaced once it is idle.
    namespace.until_no_pod_is_left().await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn with_no_bot_a_pod_ends_by_itself_and_the_next_bot_clears_it_away() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({ "config": { "limits": { "reattach": "6s" } } })).await;
    let (thread, _script) = release.ask([ModelStep::run("sleep 603")]);
    release.bot.poll("the command", || node_runs("sleep 603").then_some(())).await;
    let (pod, first_uids) = (release.pod_of(&thread).await, namespace.pod_uids().await);

    namespace.kubectl(&["scale", &release.deployment(), "--replicas=0"]).await;
    namespace.kubectl(&["wait", &pod, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=2m"]).await;
    assert!(!node_runs("sleep 603"));
    release.replaced_by(namespace.kubectl(&["scale", &release.deployment(), "--replicas=1"])).await;
    release.bot.says(&thread, "Interrupted by a restart").await;
    release.goes_on(&thread).await;
    assert_ne!(namespace.pod_uids().await, first_uids);
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn two_bots_in_one_namespace_leave_each_other_alone() {
    let namespace = TestNamespace::new("restricted").await;
    let busy = Release::install(&namespace, "busy", json!({})).await;
    let (thread, script) = busy.hold_turn().await;
    let pods = namespace.pod_uids().await;

    // Each start of a bot sweeps, and its end closes its own idle pods.
    let other = Release::install(&namespace, "other", json!({})).await;
    let (other_thread, _script) = other.ask([ModelStep::answer("Mine.")]);
    other.bot.says(&other_thread, "Mine.").await;
    other.roll_out().await;
    other.goes_on(&other_thread).await;
    other.finish().await;

    namespace.until("the other's pod to go", async || namespace.pod_uids().await == pods).await;
    script.release();
    busy.bot.says(&thread, "Came through.").await;
    busy.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_move_to_another_namespace_waits_for_the_lease_of_an_agent_that_is_out_of_reach() {
    let (old, new) = tokio::join!(TestNamespace::new("restricted"), TestNamespace::new("restricted"));
    let mut release = Release::install(&old, "bot", json!({ "config": { "limits": { "reattach": "30s" } } })).await;
    let (thread, _script) = release.ask([ModelStep::run("sleep 608")]);
    release.bot.poll("the command", || node_runs("sleep 608").then_some(())).await;

    // This also takes the bot's role in the old namespace away.
    release.upgrade(json!({ "agents": { "kubernetes": { "namespace": new.name } } })).await;
    let notice = release.bot.says(&thread, "could not make sure").await.text();
    assert!(notice.contains("forbidden"), "{notice}");
    new.until("the new pod", async || new.has(&["pods"]).await).await;
    assert!(!node_runs("sleep 608"), "the thread has two agents");
    for text in ["I have stopped trying", "have not moved", "starts afresh", "Interrupted by a restart"] {
        release.bot.says(&thread, text).await;
    }
    release.finish().await;
}

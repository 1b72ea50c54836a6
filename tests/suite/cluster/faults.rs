//! What a thread is told when the cluster can't run its pod, or takes it away.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use turnwatch::conversation::ThreadId;

use super::Release;
use crate::support::bot::button;
use crate::support::cluster::{OF_THREADS, TestNamespace, cluster_state, node_runs};
use crate::support::model::ModelStep;

const OUTAGE: Duration = Duration::from_secs(30);

fn with_pod_settings(settings: Value) -> Value {
    json!({ "agents": { "kubernetes": settings } })
}

impl Release<'_> {
    /// Begins a thread that has to wait for the cluster, for this cause.
    async fn wait_for_cluster(&self, cause: &str) -> ThreadId {
        let (thread, _script) = self.ask([]);
        let placeholder = self.bot.shows(&thread, cause).await.text();
        assert!(placeholder.starts_with("Waiting for the cluster…"), "{placeholder}");
        thread
    }

    async fn stop(&self, thread: &ThreadId) {
        self.bot.ana.click(&button(&self.bot.shows(thread, "Waiting for the cluster…").await, "Stop"));
        let receipt = self.bot.says(thread, "Stopped by Ana").await.text();
        assert!(!receipt.contains("not confirmed"), "{receipt}");
    }

    async fn fails_with(&self, thread: &ThreadId, cause: &str) {
        let notice = self.bot.says(thread, "without an answer").await.text();
        assert!(notice.contains(cause), "{notice}");
    }
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_deleted_an_evicted_and_an_oversized_pod_each_fail_their_turn_in_the_clusters_words() {
    let namespace = TestNamespace::new("restricted").await;
    let mut template = namespace.pod_template();
    template["spec"]["containers"][0]["resources"] = json!({ "limits": { "ephemeral-storage": "50Mi" } });
    let release = Release::install(&namespace, "bot", json!({ "agents": { "podTemplate": template } })).await;

    let (thread, _script) = release.ask([ModelStep::run("sleep 604")]);
    release.bot.poll("the command", || node_runs("sleep 604").then_some(())).await;
    namespace.kubectl(&["delete", &release.pod_of(&thread).await]).await;
    release.fails_with(&thread, "The agent's pod has ended: it was deleted").await;
    assert!(!node_runs("sleep 604"));
    release.goes_on(&thread).await;

    let (thread, _script) = release.hold_turn().await;
    let name = release.pod_of(&thread).await.replace("pod/", "");
    let eviction = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } });
    let path = format!("/api/v1/namespaces/{}/pods/{name}/eviction", namespace.name);
    namespace.run("kubectl", &["create", "--raw", &path, "--filename=-"], &eviction.to_string()).await;
    release.fails_with(&thread, "EvictionByEvictionAPI").await;

    let (thread, _script) = release.ask([ModelStep::run("head -c 100M /dev/zero >/tmp/large; sleep 605")]);
    release.fails_with(&thread, "Evicted: Pod ephemeral local storage usage exceeds").await;
    release.finish().await;
    namespace.until_no_pod_is_left().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_agent_that_is_killed_for_memory_is_reported_as_that() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", with_pod_settings(json!({ "memory_limit": "400Mi" }))).await;
    // No one of these is larger than the agent, which the kernel therefore picks.
    let hogs = "for n in $(seq 60); do dd if=/dev/zero bs=10M count=1 2>/dev/null | sleep 606 & done; wait";
    let (thread, _script) = release.ask([ModelStep::run(hogs)]);
    release.fails_with(&thread, "OOMKilled").await;
    namespace.until_no_pod_is_left().await;
    release.goes_on(&thread).await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_missing_image_is_named_while_the_turn_waits_and_when_it_gives_up() {
    let namespace = TestNamespace::new("restricted").await;
    let missing = with_pod_settings(json!({ "image": "localhost/missing:test", "start_timeout": "20s" }));
    let release = Release::install(&namespace, "bot", missing).await;
    let (stopped, left) =
        tokio::join!(release.wait_for_cluster("missing:test"), release.wait_for_cluster("missing:test"));
    release.stop(&stopped).await;
    release.fails_with(&left, "its pod did not start within 20s: ").await;
    namespace.until_no_pod_is_left().await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pod_that_can_not_be_placed_or_mounted_says_so_and_its_turn_runs_once_it_can() {
    let namespace = TestNamespace::new("restricted").await;
    let mut release = Release::install(&namespace, "bot", with_pod_settings(json!({ "cpu_request": 500 }))).await;
    let stopped = release.wait_for_cluster("Insufficient cpu").await;
    release.stop(&stopped).await;
    namespace.until_no_pod_is_left().await;

    let (thread, _script) = release.ask([ModelStep::answer("At last.")]);
    release.bot.shows(&thread, "Insufficient cpu").await;
    // The rollout that mends one fault brings another, and the turn waits through both.
    let mut template = namespace.pod_template();
    template["spec"]["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "keys", "secret": { "secretName": "keys" } }));
    template["spec"]["containers"][0]["volumeMounts"]
        .as_array_mut()
        .unwrap()
        .push(json!({ "name": "keys", "mountPath": "/keys" }));
    release.upgrade(json!({ "agents": { "kubernetes": { "cpu_request": "10m" }, "podTemplate": template } })).await;
    release.bot.shows(&thread, "secret \"keys\" not found").await;
    namespace.kubectl(&["create", "secret", "generic", "keys"]).await;
    release.bot.says(&thread, "At last.").await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_claim_of_a_wrong_class_does_not_outlast_the_mistake() {
    let namespace = TestNamespace::new("restricted").await;
    let mut release = Release::install(&namespace, "bot", with_pod_settings(json!({ "storage_class": "lcoal" }))).await;
    let (thread, _script) = release.ask([ModelStep::answer("At last.")]);
    release.bot.shows(&thread, "unbound immediate PersistentVolumeClaims").await;
    release.upgrade(with_pod_settings(json!({ "storage_class": "" }))).await;
    release.bot.says(&thread, "At last.").await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_full_quota_makes_a_turn_wait_until_there_is_room() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({ "config": { "limits": { "idle": "1s" } } })).await;
    // The bot's own pod is one of the two.
    namespace.kubectl(&["create", "quota", "few", "--hard=pods=2"]).await;
    let (first, first_script) = release.hold_turn().await;
    let stopped = release.wait_for_cluster("exceeded quota: few").await;
    release.stop(&stopped).await;

    let (second, _script) = release.ask([ModelStep::answer("My turn.")]);
    release.bot.shows(&second, "exceeded quota: few").await;
    first_script.release();
    release.bot.says(&first, "Came through.").await;
    release.bot.says(&second, "My turn.").await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_pod_that_the_cluster_refuses_fails_its_turn_at_once() {
    let namespace = TestNamespace::new("restricted").await;
    let as_root = json!({ "agents": { "podTemplate": { "spec": { "securityContext": { "runAsUser": 0 } } } } });
    let release = Release::install(&namespace, "bot", as_root).await;
    let (thread, _script) = release.ask([]);
    release.fails_with(&thread, "violates PodSecurity").await;
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn no_second_pod_starts_while_the_first_is_not_gone() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({})).await;
    let (thread, _script) = release.hold_turn().await;
    let (pod, uids) = (release.pod_of(&thread).await, namespace.pod_uids().await);
    // A finalizer keeps the pod as a node does that can't be reached.
    namespace.kubectl(&["patch", &pod, "--patch", r#"{"metadata": {"finalizers": ["example.com/hold"]}}"#]).await;
    namespace.kubectl(&["delete", &pod, "--wait=false"]).await;
    release.bot.says(&thread, "without an answer").await;
    let next = namespace.model.answer("Afterwards.");
    release.bot.ana.reply(&thread, &next.prompt());
    release.bot.shows(&thread, "still terminating").await;
    assert!(namespace.pod_uids().await == uids && next.requests().is_empty());

    namespace.kubectl(&["patch", &pod, "--patch", r#"{"metadata": {"finalizers": null}}"#]).await;
    for text in ["could not make sure", "have now ended", "Afterwards."] {
        release.bot.says(&thread, text).await;
    }
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn while_the_api_server_is_away_turns_go_on_and_nothing_is_lost() {
    let namespace = TestNamespace::new("restricted").await;
    let release = Release::install(&namespace, "bot", json!({})).await;
    let bot = &release.bot;
    let (working, script) =
        release.ask([ModelStep::Pause, ModelStep::run("echo $((6 * 7))"), ModelStep::answer("Kept.")]);
    script.asked().await;
    let (stopped, _script) = release.ask([ModelStep::run("sleep 607")]);
    bot.poll("the command", || node_runs("sleep 607").then_some(())).await;

    let down = cluster_state().join("api-server.down");
    fs::write(&down, "").unwrap();
    let server = fs::read_to_string(cluster_state().join("api-server.pid")).unwrap();
    kill_process(Pid::from_raw(server.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    let outage = tokio::time::sleep(OUTAGE);

    bot.shows(&working, "Trying to reach the agent…").await;
    script.release();
    bot.poll("the agent to go on", || script.requests().pop().filter(|request| request.mentions("42"))).await;
    bot.ana.reply(&stopped, "stop");
    let receipt = bot.says(&stopped, "Stopped by Ana").await.text();
    assert!(receipt.contains("keep trying") && receipt.contains("Kubernetes API can't be reached"), "{receipt}");
    assert!(node_runs("sleep 607"));
    let (new, _script) = release.ask([ModelStep::answer("New.")]);
    bot.shows(&new, "Waiting for the cluster…").await;

    outage.await;
    fs::remove_file(down).unwrap();
    bot.says(&working, "Kept.").await;
    bot.says(&stopped, "have now ended").await;
    assert!(!node_runs("sleep 607"));
    bot.says(&new, "New.").await;
    assert_eq!(namespace.names(&["pods", OF_THREADS]).await.len(), 2);
    release.finish().await;
}

//! The chart's other ways of running, its role, and `doctor`.

use serde_json::json;

use super::Release;
use crate::support::cluster::{OF_THREADS, TestNamespace};
use crate::support::model::ModelStep;

#[tokio::test]
#[ignore = "needs a cluster"]
async fn doctor_starts_a_pod_and_misses_any_one_permission_of_the_role() {
    let namespace = TestNamespace::new("restricted").await;
    let mut release = Release::install(&namespace, "bot", json!({})).await;
    let (report, is_ready) = release.exec(&["turnwatch", "doctor"]).await;
    assert!(is_ready && report.contains("with every permission") && report.contains("codex-cli"), "{report}");
    assert!(report.contains("can read neither the tokens nor the database"), "{report}");
    namespace.until("its pod and claim to go", async || !namespace.has(&["pods,pvc", OF_THREADS]).await).await;

    release.upgrade(json!({ "agents": { "kubernetes": { "image": "localhost/missing:test" } } })).await;
    let (report, is_ready) = release.exec(&["turnwatch", "doctor"]).await;
    assert!(!is_ready && report.contains("localhost/missing:test"), "{report}");
    namespace.until("its pod and claim to go", async || !namespace.has(&["pods,pvc", OF_THREADS]).await).await;

    // With no role at all, doctor must miss exactly what the role has.
    let role: serde_json::Value = namespace.kubectl(&["get", "role/bot", "--output=json"]).await.parse().unwrap();
    let mut granted = Vec::new();
    for rule in role["rules"].as_array().unwrap() {
        let resource = rule["resources"][0].as_str().unwrap();
        granted.extend(
            rule["verbs"].as_array().unwrap().iter().map(|verb| format!("{} {resource}", verb.as_str().unwrap())),
        );
    }
    namespace.kubectl(&["delete", "rolebinding/bot"]).await;
    let (report, is_ready) = release.exec(&["turnwatch", "doctor"]).await;
    assert!(!is_ready && report.contains(&format!("the bot may not {}\n", granted.join(", "))), "{report}");
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn agents_in_a_namespace_of_their_own_leave_the_bot_no_rights_in_its_own() {
    let (own, agents) = tokio::join!(TestNamespace::new("restricted"), TestNamespace::new("restricted"));
    let release =
        Release::install(&own, "bot", json!({ "agents": { "kubernetes": { "namespace": agents.name } } })).await;
    let thread = release
        .bot
        .ana
        .post(&release.bot.channel, &format!("@turnwatch {}", agents.model.answer("Over here.").prompt()))
        .thread();
    release.bot.says(&thread, "Over here.").await;
    assert!(!own.has(&["pods,pvc", OF_THREADS]).await && !own.has(&["roles"]).await);

    let label = "--output=jsonpath={.spec.podSelector.matchExpressions[0].key}";
    let selector = agents.kubectl(&["get", "networkpolicy/bot-agents", label]).await;
    assert_eq!(agents.names(&["pods", "--selector", &selector]).await.len(), 1, "the policy misses the agent's pod");
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn with_agents_in_its_own_pod_the_bot_has_no_token_and_a_rollout_waits_for_the_turn() {
    let namespace = TestNamespace::new("baseline").await;
    let values = json!({
        "agents": { "runsIn": "local" },
        "config": { "limits": { "agents": 2, "goal_tokens": 30_000_000 } },
        "resources": { "requests": { "cpu": "10m" } },
        "extraVolumes": [{ "name": "codex", "configMap": { "name": "codex" } }],
        "extraVolumeMounts": [{ "name": "codex", "mountPath": "/etc/codex" }],
    });
    let release = Release::install(&namespace, "bot", values).await;
    let look = ModelStep::run("echo user=$(id -un); ls /var/run/secrets");
    let (thread, script) = release.ask([ModelStep::Pause, look, ModelStep::answer("Came through.")]);
    script.asked().await;

    let finish_turn_during_drain = async {
        let is_draining = async || release.exec(&["pgrep", "-f", "turnwatch drain"]).await.1;
        namespace.until("the drain", is_draining).await;
        script.release();
        release.bot.says(&thread, "Came through.").await;
    };
    tokio::join!(release.roll_out(), finish_turn_during_drain);
    let seen = script.requests().pop().unwrap();
    assert!(seen.mentions("user=agent") && seen.mentions("/var/run/secrets': No such file"));
    assert!(release.goes_on(&thread).await.asked().await.mentions("Came through."), "the session was lost");
    assert!(!namespace.has(&["roles"]).await);
    release.finish().await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_plain_manifest_is_still_one_that_the_cluster_takes() {
    let namespace = TestNamespace::new("baseline").await;
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/config/kubernetes.yaml");
    namespace.kubectl(&["apply", "--warnings-as-errors", "--filename", manifest]).await;
    namespace.until("its pod to be admitted", async || namespace.has(&["pods"]).await).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn every_agent_that_the_config_names_gets_a_pod() {
    let namespace = TestNamespace::new("restricted").await;
    let config = json!({
        "defaults": { "agents": ["claude"] },
        "channels": { "C0OTHER0001": { "agent": "gemini", "agents": "opencode" } },
    });
    // The bot would refuse to start with any agent in its own pod.
    let release = Release::install(&namespace, "bot", json!({ "config": config })).await;
    let config = namespace.kubectl(&["get", "configmap/bot", "--output=jsonpath={.data}"]).await;
    assert_eq!(config.matches("runs_in").count(), 4, "{config}");
    release.finish().await;
}

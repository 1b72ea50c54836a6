//! The pod and the claim of one site.

use k8s_openapi::DeepMerge;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodTemplateSpec};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::config::{AGENT_CONTAINER, KubernetesConfig, THREAD_VOLUME};
use crate::process::backend::{BOT_LABEL, POD_HOST, SiteId};

/// The label that says which thread a pod or a claim belongs to.
pub(super) const SITE_LABEL: &str = "turnwatch.thread";
/// The user and group of the agent's image.
const AGENT_ID: u32 = 10002;
/// The time for an agent to save its session before its pod is killed.
const GRACE_SECONDS: u32 = 5;

/// The name of a site's pod and of its claim.
pub(super) fn object_name(site: &SiteId) -> String {
    format!("turnwatch-{}-{}", site.bot, site.name).to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// The label selector for all that is one bot's.
pub(super) fn bot_selector(bot: &str) -> String {
    format!("{BOT_LABEL}={bot}")
}

/// The site's pod, with the operator's template merged in. Without that, it meets the `restricted` standard.
pub(super) fn pod(site: &SiteId, settings: &KubernetesConfig) -> Pod {
    let mut limits = json!({ "memory": bytes(settings.memory_limit) });
    if let Some(millicores) = settings.cpu_limit {
        limits["cpu"] = format!("{millicores}m").into();
    }
    let requests = json!({ "cpu": format!("{}m", settings.cpu_request), "memory": bytes(settings.memory_request) });
    let container = json!({
        "name": AGENT_CONTAINER,
        "image": settings.image,
        "command": ["turnwatch", POD_HOST],
        "resources": { "requests": requests, "limits": limits },
        "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        // An image that can't run the host then says why in the pod's status.
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{ "name": "thread", "mountPath": THREAD_VOLUME }],
    });
    let mut pod: PodTemplateSpec = from_json(json!({
        "metadata": metadata(site),
        "spec": {
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": AGENT_ID,
                "runAsGroup": AGENT_ID,
                "fsGroup": AGENT_ID,
                // Otherwise each start walks the whole folder, and opens private keys to the group.
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "containers": [container],
            "volumes": [{ "name": "thread", "persistentVolumeClaim": { "claimName": object_name(site) } }],
        },
    }));
    pod.merge_from(settings.template.clone());
    Pod { metadata: pod.metadata.unwrap_or_default(), spec: pod.spec, status: None }
}

/// The site's claim. It has no owner, so that it outlives its pods and the bot's own.
pub(super) fn claim(site: &SiteId, settings: &KubernetesConfig) -> PersistentVolumeClaim {
    from_json(json!({
        "metadata": metadata(site),
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": settings.storage_class,
            "resources": { "requests": { "storage": bytes(settings.storage) } },
        },
    }))
}

fn metadata(site: &SiteId) -> Value {
    let labels = json!({ "app.kubernetes.io/name": "turnwatch-agent", BOT_LABEL: site.bot, SITE_LABEL: site.name });
    json!({ "name": object_name(site), "labels": labels })
}

/// A size as a quantity that people can read in `kubectl`.
fn bytes(size: u64) -> String {
    format!("{}Mi", size.div_ceil(1 << 20))
}

fn from_json<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).expect("the manifest has the API's shape")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::ClusterAddress;

    fn site() -> SiteId {
        SiteId::new("0a1b2c3d4e5f", "C0BUILDS001-1700000000.000100")
    }

    #[test]
    fn a_name_is_one_that_the_cluster_takes() {
        assert_eq!(object_name(&site()), "turnwatch-0a1b2c3d4e5f-c0builds001-1700000000-000100");
    }

    #[test]
    fn a_template_adds_to_the_pod_and_keeps_what_it_does_not_name() {
        let template = from_json(json!({
            "metadata": { "labels": { "team": "web" } },
            "spec": {
                "runtimeClassName": "gvisor",
                "securityContext": { "runAsUser": 1000 },
                "containers": [{
                    "name": "agent",
                    "resources": { "limits": { "ephemeral-storage": "2Gi" } },
                    "volumeMounts": [{ "name": "keys", "mountPath": "/keys" }],
                }],
                "volumes": [{ "name": "keys", "secret": { "secretName": "keys" } }],
            },
        }));
        let settings = KubernetesConfig { template, ..KubernetesConfig::at(ClusterAddress::default()) };
        let pod = serde_json::to_value(pod(&site(), &settings)).unwrap();
        let (spec, agent) = (&pod["spec"], &pod["spec"]["containers"][0]);
        let names = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|item| item["name"].clone()));

        assert_eq!(pod["metadata"]["labels"]["team"], "web");
        assert_eq!(pod["metadata"]["labels"][BOT_LABEL], "0a1b2c3d4e5f");
        assert_eq!(spec["runtimeClassName"], "gvisor");
        assert_eq!(spec["securityContext"]["runAsUser"], 1000);
        assert_eq!(spec["securityContext"]["runAsNonRoot"], true);
        assert_eq!(names(&spec["containers"]), ["agent"]);
        assert_eq!(names(&spec["volumes"]), ["thread", "keys"]);
        assert_eq!(names(&agent["volumeMounts"]), ["thread", "keys"]);
        assert_eq!(agent["command"], json!(["turnwatch", POD_HOST]));
        assert_eq!(agent["resources"]["limits"], json!({ "memory": "4096Mi", "ephemeral-storage": "2Gi" }));
    }

    #[test]
    fn a_claim_with_no_class_gets_the_clusters_default() {
        let claim = claim(&site(), &KubernetesConfig::at(ClusterAddress::default()));
        assert_eq!(claim.spec.unwrap().storage_class_name, None);
    }
}

//! Reads what a pod's status says of its agent's container.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodStatus};

use crate::config::AGENT_CONTAINER;

/// The reasons for waiting that every healthy start has.
const ORDINARY_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// The cause of a pod's end when nothing but its deletion is known.
pub(super) const DELETED: &str = "it was deleted";

/// Where a pod stands. Each text is in the cluster's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PodState {
    Starting,
    /// It can't start for now, for this cause.
    Blocked(String),
    Running,
    /// It has ended or is being ended, for this cause unless its host has exited in good order.
    Ended(Option<String>),
}

impl PodState {
    pub fn of(pod: &Pod) -> Self {
        let is_being_deleted = pod.metadata.deletion_timestamp.is_some();
        let no_status = PodStatus::default();
        let status = pod.status.as_ref().unwrap_or(&no_status);
        let agent = containers(status).find(|container| container.name == AGENT_CONTAINER);
        let agent = agent.and_then(|container| container.state.as_ref());
        let has_finished = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));

        if is_being_deleted || has_finished || agent.is_some_and(|agent| agent.terminated.is_some()) {
            Self::Ended(cause_of_end(status, is_being_deleted))
        } else if agent.is_some_and(|agent| agent.running.is_some()) {
            Self::Running
        } else {
            obstacle(status).map_or(Self::Starting, Self::Blocked)
        }
    }
}

/// The earliest cause of a pod's end, since an eviction leads to a deletion, and that to an exit code.
fn cause_of_end(status: &PodStatus, is_being_deleted: bool) -> Option<String> {
    if status.reason.is_some() {
        return Some(reason_and_message(&status.reason, &status.message));
    }
    if let Some(disruption) = condition(status, "DisruptionTarget", "True") {
        return Some(reason_and_message(&disruption.reason, &disruption.message));
    }
    if is_being_deleted {
        return Some(DELETED.to_owned());
    }
    containers(status).find_map(|container| failure(&container.name, container.state.as_ref()?.terminated.as_ref()?))
}

/// Describes a container's exit, unless its code is 0.
fn failure(container: &str, exit: &ContainerStateTerminated) -> Option<String> {
    let reason = exit.reason.as_deref().unwrap_or("Error");
    let explanation = if reason == "OOMKilled" { "went over its memory limit, and exited" } else { "exited" };
    let summary = format!("{reason} (the container {container} {explanation} with code {})", exit.exit_code);
    (exit.exit_code != 0).then(|| reason_and_message(&Some(summary), &exit.message))
}

/// What keeps a pod from starting, if its status names anything.
fn obstacle(status: &PodStatus) -> Option<String> {
    if let Some(unscheduled) = condition(status, "PodScheduled", "False") {
        return Some(reason_and_message(&unscheduled.reason, &unscheduled.message));
    }
    let mut waits = containers(status).filter_map(|container| container.state.as_ref()?.waiting.as_ref());
    let wait = waits.find(|wait| wait.reason.as_deref().is_some_and(|reason| !ORDINARY_WAITS.contains(&reason)))?;
    Some(reason_and_message(&wait.reason, &wait.message))
}

/// The containers, and then the init containers, since a sidecar among those is killed when the agent's has ended.
fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.container_statuses.iter().chain(&status.init_container_statuses).flatten()
}

fn condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind && condition.status == value)
}

/// Joins whichever of the two the cluster has given.
pub(super) fn reason_and_message(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message].into_iter().flatten().map(|part| part.trim());
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join(": ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(status: Value) -> PodState {
        PodState::of(&serde_json::from_value(json!({ "metadata": {}, "status": status })).unwrap())
    }

    fn state_while_deleted(status: Value) -> PodState {
        let pod = json!({ "metadata": { "deletionTimestamp": "2026-01-01T00:00:00Z" }, "status": status });
        PodState::of(&serde_json::from_value(pod).unwrap())
    }

    fn agent(state: Value) -> Value {
        json!([{ "name": "agent", "state": state }])
    }

    fn ended(cause: &str) -> PodState {
        PodState::Ended(Some(cause.to_owned()))
    }

    #[test]
    fn a_pod_that_can_not_start_says_why() {
        let waiting = |reason, message: Option<&str>| {
            state(json!({ "containerStatuses": agent(json!({ "waiting": { "reason": reason, "message": message } })) }))
        };
        assert_eq!(state(json!({ "phase": "Pending" })), PodState::Starting);
        assert_eq!(waiting("ContainerCreating", None), PodState::Starting);
        assert_eq!(waiting("ErrImagePull", Some("not found")), PodState::Blocked("ErrImagePull: not found".into()));
        let unscheduled =
            json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1" });
        assert_eq!(state(json!({ "conditions": [unscheduled] })), PodState::Blocked("Unschedulable: 0/1".into()));
    }

    #[test]
    fn a_node_that_does_not_answer_leaves_its_pod_running() {
        let not_ready = json!([{ "type": "Ready", "status": "False" }]);
        let status = json!({ "conditions": not_ready, "containerStatuses": agent(json!({ "running": {} })) });
        assert_eq!(state(status), PodState::Running);
    }

    #[test]
    fn an_end_is_explained_by_its_first_cause() {
        let exited = |reason, code| agent(json!({ "terminated": { "reason": reason, "exitCode": code } }));
        let killed = exited("Error", 143);
        let low = "The node was low on resource: memory. ";
        let evicted = json!({ "phase": "Failed", "reason": "Evicted", "message": low, "containerStatuses": killed });
        assert_eq!(state(evicted), ended("Evicted: The node was low on resource: memory."));
        let preempted = json!([{ "type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler" }]);
        let preempted = json!({ "conditions": preempted, "containerStatuses": killed });
        assert_eq!(state_while_deleted(preempted), ended("PreemptionByScheduler"));
        assert_eq!(state_while_deleted(json!({ "containerStatuses": killed })), ended(DELETED));
        assert_eq!(
            state(json!({ "containerStatuses": exited("OOMKilled", 137) })),
            ended("OOMKilled (the container agent went over its memory limit, and exited with code 137)")
        );
        // The runtime also gives this reason to a host that ended well, if any command was killed for memory before.
        assert_eq!(state(json!({ "containerStatuses": exited("OOMKilled", 0) })), PodState::Ended(None));
    }

    #[test]
    fn an_init_container_that_fails_is_named() {
        let failed = json!([{ "name": "fetch", "state": { "terminated": { "exitCode": 1, "message": "no route" } } }]);
        let status = json!({ "phase": "Failed", "initContainerStatuses": failed });
        assert_eq!(state(status), ended("Error (the container fetch exited with code 1): no route"));
    }
}

//! Reads the YAML file that is merged into each thread's pod.

use std::path::Path;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::Value;

use crate::config::load::{Error, Result, read_text};

/// The name of the container that runs the host and the agent.
pub const AGENT_CONTAINER: &str = "agent";

/// Reads a pod's `metadata` and `spec`. A field that no pod has is refused, since the cluster would never see it.
pub(super) fn read(path: &Path) -> Result<PodTemplateSpec> {
    parse(&read_text(path)?).map_err(|problem| Error::new(path.display(), problem))
}

fn parse(text: &str) -> Result<PodTemplateSpec, String> {
    // The parser's excerpt of the file is left out, since the file could hold a secret.
    let mut yaml: Value = serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
    let fields = match &mut yaml {
        Value::Null => return Ok(PodTemplateSpec::default()),
        Value::Object(fields) => fields,
        _ => return Err("expected a pod's `metadata` and `spec`".to_owned()),
    };
    // People start from a whole pod's manifest.
    fields.retain(|name, value| !(name == "apiVersion" || name == "kind" && value == "Pod"));

    let mut unknown = None;
    let mut note_unknown = |path: serde_ignored::Path| _ = unknown.get_or_insert(path.to_string().replace(".?", ""));
    let template = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(yaml, &mut note_unknown));
    let template = template.map_err(|error| format!("{} has a value of the wrong kind", error.path()))?;
    if let Some(path) = unknown {
        return Err(format!("{path} is no field of a pod. A template has a pod's `metadata` and `spec`."));
    }
    check_own_fields(&template)?;
    Ok(template)
}

/// Refuses the fields on which the bot relies.
fn check_own_fields(PodTemplateSpec { metadata, spec }: &PodTemplateSpec) -> Result<(), String> {
    let metadata = metadata.clone().unwrap_or_default();
    let spec = spec.clone().unwrap_or_default();
    let mut labels = metadata.labels.iter().flat_map(|labels| labels.keys());
    let agent = spec.containers.iter().find(|container| container.name == AGENT_CONTAINER);

    let problem = if metadata.name.is_some() || metadata.generate_name.is_some() || metadata.namespace.is_some() {
        "leave out the name and the namespace, which the bot sets"
    } else if labels.any(|label| label.starts_with("turnwatch.")) {
        "the labels that begin with `turnwatch.` are the bot's own"
    } else if spec.restart_policy.is_some_and(|policy| policy != "Never") {
        "restartPolicy has to stay Never, since an agent can't go on in a restarted container"
    } else if spec.automount_service_account_token == Some(true) {
        "an agent's pod gets no service-account token, so leave out automountServiceAccountToken"
    } else if agent.is_some_and(|agent| agent.command.is_some() || agent.args.is_some()) {
        "the container `agent` runs turnwatch, so leave out its command and args"
    } else if spec.containers.iter().any(|container| container.name != AGENT_CONTAINER && container.image.is_none()) {
        "a container has no image. To change the agent's own container, give it `name: agent`."
    } else {
        return Ok(());
    };
    Err(problem.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_is_read_as_people_write_it() {
        let plain = parse("spec:\n  nodeSelector: {pool: agents}").unwrap();
        assert_eq!(plain.spec.as_ref().unwrap().node_selector.as_ref().unwrap()["pool"], "agents");
        assert_eq!(parse("---\napiVersion: v1\nkind: Pod\nspec:\n  nodeSelector:\n    pool: agents\n").unwrap(), plain);
        assert_eq!(parse(r#"{"spec": {"nodeSelector": {"pool": "agents"}}}"#).unwrap(), plain);
        for empty in ["", "# Nothing yet.\n", "{}"] {
            assert_eq!(parse(empty).unwrap(), PodTemplateSpec::default());
        }
        assert!(parse("spec: {containers: [{name: agent, resources: {limits: {nvidia.com/gpu: 1}}}]}").is_ok());
    }

    #[test]
    fn a_template_that_would_not_do_what_it_says_is_refused_with_the_cause() {
        for (text, cause) in [
            ("spec: {nodeSelecter: {pool: agents}}", "spec.nodeSelecter is no field"),
            ("nodeSelector: {pool: agents}", "nodeSelector is no field"),
            ("kind: Deployment", "kind is no field"),
            ("spec: {containers: [{name: agent, env: [{name: PIN, value: 4711}]}]}", "env[0].value has a value of"),
            ("- spec", "expected a pod's"),
            ("spec:\n  hostname: 4711\n bad: [", "line 3"),
            ("metadata: {name: mine}", "leave out the name"),
            ("metadata: {labels: {turnwatch.bot: other}}", "the bot's own"),
            ("spec: {restartPolicy: Always}", "stay Never"),
            ("spec: {automountServiceAccountToken: true}", "no service-account token"),
            ("spec: {containers: [{name: agent, command: [sh]}]}", "leave out its command"),
            ("spec: {containers: [{name: main, envFrom: [{secretRef: {name: keys}}]}]}", "`name: agent`"),
        ] {
            let problem = parse(text).unwrap_err();
            assert!(problem.contains(cause) && !problem.contains("4711"), "{text}: {problem}");
        }
    }
}

//! Asks a cluster whether the bot may do all that it needs to.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use super::api::{ClusterApi, ClusterError, call};
use crate::config::ClusterAddress;
use crate::process::Error;

/// Each resource with its verbs, as the chart's role has them. A WebSocket exec needs both of its verbs.
const NEEDED: [(&str, &[&str]); 4] = [
    ("pods", &["create", "delete", "list", "watch"]),
    ("pods/exec", &["create", "get"]),
    ("persistentvolumeclaims", &["create", "delete", "get", "list"]),
    ("events", &["list"]),
];
/// The first minor version whose execs can close stdin alone, which an attachment needs.
const OLDEST_MINOR_VERSION: u32 = 30;

/// What a cluster says of itself and of the bot.
pub struct ClusterCheck {
    pub version: String,
    pub is_too_old: bool,
    pub namespace: String,
    /// What the bot may not do there, such as "get pods/exec".
    pub missing: Vec<String>,
}

/// Checks the cluster's version, and each permission.
pub async fn check_cluster(address: &ClusterAddress) -> Result<ClusterCheck, Error> {
    let api = ClusterApi::connect(address).await?;
    let version = call(api.client.apiserver_version()).await?;
    let mut missing = Vec::new();
    for (resource, verbs) in NEEDED {
        for verb in verbs {
            if !is_allowed(&api, verb, resource).await? {
                missing.push(format!("{verb} {resource}"));
            }
        }
    }
    // Some providers add a plus sign.
    let minor = version.minor.trim_end_matches('+').parse::<u32>();
    Ok(ClusterCheck {
        version: version.git_version,
        is_too_old: minor.is_ok_and(|minor| minor < OLDEST_MINOR_VERSION),
        namespace: api.client.default_namespace().to_owned(),
        missing,
    })
}

async fn is_allowed(api: &ClusterApi, verb: &str, resource: &str) -> Result<bool, ClusterError> {
    let mut parts = resource.split('/').map(str::to_owned);
    let attributes = ResourceAttributes {
        namespace: Some(api.client.default_namespace().to_owned()),
        verb: Some(verb.to_owned()),
        resource: parts.next(),
        subresource: parts.next(),
        ..ResourceAttributes::default()
    };
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let review = call(Api::all(api.client.clone()).create(&PostParams::default(), &review)).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

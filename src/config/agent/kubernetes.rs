//! The `[agents.NAME.kubernetes]` section.

use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::container::{SMALLEST_SIZE, image, missing_image};
use super::pod_template;
use crate::config::Size;
use crate::config::load::values::{self, Scalar, YEAR};
use crate::config::load::{ConfigDocument, Result, Value};

/// Where a container or a pod has its thread's volume. The image makes this folder, for its own user.
pub const THREAD_VOLUME: &str = "/thread";

/// The pod and the claim that each thread gets.
#[derive(Clone, Debug, PartialEq)]
pub struct KubernetesConfig {
    pub cluster: ClusterAddress,
    pub image: String,
    /// The CPU request, in thousandths of a core like its limit.
    pub cpu_request: u32,
    pub cpu_limit: Option<u32>,
    /// The memory request, in bytes like its limit.
    pub memory_request: u64,
    pub memory_limit: u64,
    /// The claim's size, in bytes.
    pub storage: u64,
    /// The claim's class, unless it is the cluster's default.
    pub storage_class: Option<String>,
    /// What is merged into each pod.
    pub template: PodTemplateSpec,
    /// How long a turn waits for its pod.
    pub start_timeout: Duration,
}

/// Which namespace of which cluster is meant. Whatever is left out is found as `kubectl` finds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterAddress {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
}

/// The keys of `[agents.NAME.kubernetes]`, before the defaults are filled in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct KubernetesSection {
    #[serde(deserialize_with = "some_image")]
    image: Option<String>,
    #[serde(deserialize_with = "namespace")]
    namespace: Option<String>,
    kubeconfig: Option<Spanned<Scalar>>,
    #[serde(deserialize_with = "name")]
    context: Option<String>,
    #[serde(deserialize_with = "millicores")]
    cpu_request: Option<u32>,
    #[serde(deserialize_with = "millicores")]
    cpu_limit: Option<u32>,
    #[serde(deserialize_with = "size")]
    memory_request: Option<u64>,
    #[serde(deserialize_with = "size")]
    memory_limit: Option<u64>,
    #[serde(deserialize_with = "size")]
    storage: Option<u64>,
    storage_class: Option<Scalar>,
    template: Option<Spanned<Scalar>>,
    #[serde(deserialize_with = "duration")]
    start_timeout: Option<Duration>,
}

impl KubernetesConfig {
    /// The default settings, with no image. They are enough to find and delete pods.
    pub fn at(cluster: ClusterAddress) -> Self {
        Self {
            cluster,
            image: String::new(),
            cpu_request: 500,
            cpu_limit: None,
            memory_request: 1 << 30,
            memory_limit: 4 << 30,
            storage: 10 << 30,
            storage_class: None,
            template: PodTemplateSpec::default(),
            start_timeout: Duration::from_mins(10),
        }
    }

    /// Reads the `kubernetes` subsection of an agent's section.
    pub(super) fn read(agent: &Value, document: &ConfigDocument) -> Result<Self> {
        let (keys, location) = document.read_subsection::<KubernetesSection>(agent, "kubernetes")?;
        let image = keys.image.ok_or_else(|| missing_image(&location))?;
        let kubeconfig = keys.kubeconfig.map(|path| document.path(&path)).transpose()?;
        let template = keys.template.map(|path| pod_template::read(&document.path(&path)?)).transpose()?;
        let default = Self::at(ClusterAddress { kubeconfig, context: keys.context, namespace: keys.namespace });

        // A default gives way to whatever is written, so that one number alone is never refused.
        let cpu_request = keys.cpu_request.unwrap_or(default.cpu_request.min(keys.cpu_limit.unwrap_or(u32::MAX)));
        let memory_limit = keys.memory_limit.unwrap_or(default.memory_limit.max(keys.memory_request.unwrap_or(0)));
        let memory_request = keys.memory_request.unwrap_or(default.memory_request.min(memory_limit));
        if keys.cpu_limit.is_some_and(|limit| cpu_request > limit) {
            return Err(location.error("cpu_request is more than cpu_limit"));
        }
        if memory_request > memory_limit {
            return Err(location.error(format!("memory_request is more than memory_limit ({})", Size(memory_limit))));
        }
        Ok(Self {
            image,
            cpu_request,
            cpu_limit: keys.cpu_limit,
            memory_request,
            memory_limit,
            storage: keys.storage.unwrap_or(default.storage),
            storage_class: keys.storage_class.and_then(|class| class.to_optional()),
            template: template.unwrap_or_default(),
            start_timeout: keys.start_timeout.unwrap_or(default.start_timeout),
            cluster: default.cluster,
        })
    }
}

fn some_image<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    image(value).map(Some)
}

fn name<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    values::one(value, |text| text.required().map(str::to_owned)).map(Some)
}

fn namespace<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    values::one(value, |text| {
        let name = text.required()?;
        if name.len() > 63 || !name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
            return Err(text.is_not("a namespace, which has up to 63 lower-case letters, digits and dashes"));
        }
        Ok(Some(name.to_owned()))
    })
}

/// Reads a number of cores, or thousandths of one as Kubernetes writes them: `"500m"`.
fn millicores<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u32>, D::Error> {
    values::one(value, |text| {
        let written = text.required()?;
        let (number, scale) = written.strip_suffix('m').map_or((written, 1000.0), |number| (number.trim(), 1.0));
        match number.parse::<f64>().map(|number| number * scale) {
            Ok(millicores @ 1.0..=1_024_000.0) => Ok(Some(millicores.round() as u32)),
            _ => Err(text.is_not("a number of cores up to 1024, such as 2, 0.5 or \"500m\"")),
        }
    })
}

fn size<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    values::one(value, |text| text.size_of_at_least(SMALLEST_SIZE)).map(Some)
}

fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    values::one(value, |text| text.duration(Duration::from_secs(1)..=YEAR)).map(Some)
}

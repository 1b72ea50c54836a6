//! The `[agents.NAME.container]` section.

use serde::{Deserialize, Deserializer};

use crate::config::load::error::Location;
use crate::config::load::{ConfigDocument, Error, Result, Value, values};

/// The smallest size that a container or a pod can be given, in bytes.
pub(super) const SMALLEST_SIZE: u64 = 6 << 20;

/// The container that each thread gets. A limit that is `None` is left to the engine.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ContainerConfig {
    #[serde(deserialize_with = "image")]
    pub image: String,
    /// The engine's command, with its global options: `["podman"]`.
    #[serde(deserialize_with = "values::command")]
    pub engine: Vec<String>,
    /// The limit on memory, in bytes.
    #[serde(deserialize_with = "memory")]
    pub memory: Option<u64>,
    /// The limit on CPU, in thousandths of a core.
    #[serde(rename = "cpus", deserialize_with = "millicores")]
    pub millicores: Option<u32>,
    /// The limit on the number of processes.
    #[serde(deserialize_with = "process_count")]
    pub processes: Option<u32>,
    /// Further options for the engine's `run`.
    #[serde(deserialize_with = "values::arguments")]
    pub options: Vec<String>,
}

/// The default limits. The image and the engine are still to be filled in.
impl Default for ContainerConfig {
    fn default() -> Self {
        Self {
            image: String::new(),
            engine: Vec::new(),
            memory: Some(4 << 30),
            millicores: Some(2000),
            processes: Some(1024),
            options: Vec::new(),
        }
    }
}

impl ContainerConfig {
    /// Reads the `container` subsection of an agent's section.
    pub(super) fn read(agent: &Value, document: &ConfigDocument) -> Result<Self> {
        let (mut container, location) = document.read_subsection::<Self>(agent, "container")?;
        if container.image.is_empty() {
            return Err(missing_image(&location));
        }
        if container.engine.is_empty() {
            let engine = if document.variables.find_program("podman").is_some() { "podman" } else { "docker" };
            container.engine.push(engine.to_owned());
        }
        Ok(container)
    }
}

/// The error for a container's or a pod's section that names no image.
pub(super) fn missing_image(section: &Location) -> Error {
    section.error(format!("add image = \"…\" under [{}]", section.key))
}

pub(super) fn image<'de, D: Deserializer<'de>>(value: D) -> Result<String, D::Error> {
    values::one(value, |text| text.operand("an image's name"))
}

fn memory<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    values::limit(value, |text| text.size_of_at_least(SMALLEST_SIZE))
}

fn millicores<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u32>, D::Error> {
    values::limit(value, |text| match text.required()?.parse::<f64>() {
        Ok(cores @ 0.01..=1024.0) => Ok((cores * 1000.0).round() as u32),
        _ => Err(text.is_not("a number of cores from 0.01 to 1024")),
    })
}

fn process_count<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u32>, D::Error> {
    values::limit(value, |text| text.count_up_to(4_000_000))
}

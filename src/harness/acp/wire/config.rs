//! A session's mode, model and effort, and the choices for each.

use serde::Deserialize;
use serde_json::Value;
use serde_with::apply;

use crate::harness::json::{List, Text, or_default};

/// What a reply or an update says of a session's mode and model.
///
/// Newer agents have a configuration option for each. Older ones have `modes` and `models`.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionConfig {
    /// Present in the reply to `session/new`.
    pub session_id: Option<Text>,
    config_options: List<ConfigOption>,
    pub modes: SessionModes,
    pub models: Option<SessionModels>,
    /// Present in a `current_mode_update`.
    current_mode_id: Option<Text>,
}

impl SessionConfig {
    pub fn mode_option(&self) -> Option<&ConfigOption> {
        self.option("mode")
    }

    pub fn model_option(&self) -> Option<&ConfigOption> {
        self.option("model")
    }

    pub fn effort_option(&self) -> Option<&ConfigOption> {
        self.option("thought_level")
    }

    pub fn offered_models(&self) -> Vec<&str> {
        let Some(option) = self.model_option() else {
            let models = self.models.iter().flat_map(|models| models.available_models.iter());
            return models.filter_map(|model| model.model_id.as_deref()).collect();
        };
        option.values()
    }

    pub fn current_mode(&self) -> Option<&str> {
        match self.mode_option() {
            Some(option) => option.current_value.as_deref(),
            None => self.modes.current_mode_id.as_deref().or(self.current_mode_id.as_deref()),
        }
    }

    pub fn current_model(&self) -> Option<&str> {
        match self.model_option() {
            Some(option) => option.current_value.as_deref(),
            None => self.models.as_ref()?.current_model_id.as_deref(),
        }
    }

    fn option(&self, category: &str) -> Option<&ConfigOption> {
        self.config_options.iter().find(|option| option.category == category || option.id == category)
    }
}

/// The parameters of `session/update`, read for the mode and the model, which an update of any kind may name.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ConfigNotification {
    pub update: SessionConfig,
}

/// A setting of a session, with the values that it can take.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigOption {
    /// Kept as it came, since it is sent back.
    pub id: Value,
    category: String,
    current_value: Option<Text>,
    options: List<ConfigChoice>,
}

impl ConfigOption {
    /// The values that it can take, also those in groups.
    pub fn values(&self) -> Vec<&str> {
        let grouped = self.options.iter().flat_map(|group| group.options.iter());
        self.options.iter().chain(grouped).filter_map(|choice| choice.value.as_deref()).collect()
    }
}

/// A value that a [`ConfigOption`] can take, or a group of such values.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct ConfigChoice {
    pub value: Option<Text>,
    /// The members of a group.
    pub options: List<ConfigChoice>,
}

/// The modes of an older agent.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionModes {
    current_mode_id: Option<Text>,
    pub available_modes: List<AvailableMode>,
}

/// One of [`SessionModes`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
pub struct AvailableMode {
    pub id: Option<Text>,
}

/// The models of an older agent.
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionModels {
    current_model_id: Option<Text>,
    pub available_models: List<AvailableModel>,
}

/// One of [`SessionModels`].
#[apply(_ => #[serde(default, deserialize_with = "or_default")])]
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AvailableModel {
    pub model_id: Option<Text>,
}

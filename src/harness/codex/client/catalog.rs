//! Lists Codex's models, levels of effort and skills.

use std::time::Duration;

use serde_json::json;

use super::context::{CallFailure, CodexContext, CodexPurpose, CodexResult, parse};
use crate::conversation::agent::{Catalog, Event, Skill};
use crate::harness::codex::COMMANDS;
use crate::harness::codex::settings::CodexSettings;
use crate::harness::codex::wire::{CodexModel, CodexPage, CodexSkill, SkillsOfFolder};
use crate::harness::translate::label;

const LIST_TIMEOUT: Duration = Duration::from_secs(20);
/// The levels that are offered for a model that Codex does not know. It passes any word on.
const USUAL_EFFORTS: [&str; 4] = ["low", "medium", "high", "xhigh"];

/// Why a list was asked for.
pub enum CatalogCall {
    Models,
    /// This has the models, which were listed first.
    Skills(Vec<CodexModel>),
}

/// Begins to make the catalog. The models are listed first, and then the skills.
pub fn begin(cx: &mut CodexContext<'_>) {
    let params = json!({"includeHidden": true, "limit": 1000});
    cx.call("model/list", params, CodexPurpose::Catalog(CatalogCall::Models), Some(LIST_TIMEOUT));
}

pub fn on_reply(cx: &mut CodexContext<'_>, settings: &CodexSettings, call: CatalogCall, result: CodexResult) {
    let models = match call {
        CatalogCall::Models => {
            let models = parse(result).map(|page: CodexPage<CodexModel>| page.data).unwrap_or_default();
            return list_skills(cx, settings, CodexPurpose::Catalog(CatalogCall::Skills(models)));
        }
        CatalogCall::Skills(models) => models,
    };
    let skills = read_skills(result).unwrap_or_else(|failure| {
        cx.emit(Event::Warning(skills_not_listed(&failure)));
        Vec::new()
    });
    let efforts = match models.iter().find(|listed| Some(&listed.model) == settings.opened.model.as_ref()) {
        Some(model) => model.supported_reasoning_efforts.iter().map(|level| level.reasoning_effort.clone()).collect(),
        None => USUAL_EFFORTS.map(String::from).into(),
    };
    // The list is of OpenAI's models, whichever provider is in use.
    let is_openai = settings.opened.model_provider.as_deref() == Some("openai");
    cx.emit(Event::Catalog(Catalog {
        models: if is_openai { models.into_iter().map(|listed| listed.model).collect() } else { Vec::new() },
        efforts,
        skills: skills.into_iter().map(|it| Skill { name: it.name, description: label(&it.description) }).collect(),
        commands: COMMANDS.map(String::from).into(),
    }));
}

pub fn list_skills(cx: &mut CodexContext<'_>, settings: &CodexSettings, purpose: CodexPurpose) {
    let params = json!({"cwds": [settings.folder.to_string_lossy()], "forceReload": true});
    cx.call("skills/list", params, purpose, Some(LIST_TIMEOUT));
}

/// The skills that are turned on.
pub fn read_skills(result: CodexResult) -> CodexResult<Vec<CodexSkill>> {
    let page: CodexPage<SkillsOfFolder> = parse(result)?;
    Ok(page.data.into_iter().flat_map(|folder| folder.skills).filter(|skill| skill.enabled).collect())
}

/// The sentence for a listing of the skills that failed.
pub fn skills_not_listed(failure: &CallFailure) -> String {
    format!("Codex could not list its skills: {failure}")
}

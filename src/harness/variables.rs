//! Which variables of the bot's environment an agent gets as its own.

use crate::config::{AgentConfig, Environment};

/// The switches that make an agent use a cloud's models, each with the credentials and settings that it then needs.
///
/// Without its switch an agent gets none of these, since they may be there for other programs.
const CLOUDS: [(&str, &[&str]); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", &["AWS_*"]),
    (
        "CLAUDE_CODE_USE_VERTEX",
        &[
            "CLOUD_ML_REGION",
            "GCLOUD_PROJECT",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "GOOGLE_CLOUD_PROJECT",
            "VERTEX_REGION_*",
        ],
    ),
    ("CLAUDE_CODE_USE_FOUNDRY", &["AZURE_*"]),
];

/// The names in `environment` that match the harness's `own` names, in which a `*` stands for any rest.
pub fn matching<'a>(own: &[&str], agent: &AgentConfig, environment: &'a Environment) -> Vec<&'a str> {
    let is_on = |switch: &str| {
        let value = agent.env.get(switch).map(String::as_str).or_else(|| environment.get(switch));
        own.contains(&switch) && value.is_some_and(|value| !["", "0", "false"].contains(&&*value.to_lowercase()))
    };
    let of_clouds = CLOUDS.iter().filter(|(switch, _)| is_on(switch)).flat_map(|(_, names)| names.iter());
    let patterns = Vec::from_iter(own.iter().chain(of_clouds));
    let matches = |name: &&str| {
        patterns
            .iter()
            .any(|pattern| pattern.strip_suffix('*').map_or(*pattern == name, |start| name.starts_with(start)))
    };
    environment.0.keys().map(String::as_str).filter(matches).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn passed(agent: &str, variables: &[&str]) -> Vec<String> {
        let environment = Environment(variables.iter().map(|name| ((*name).to_owned(), "1".to_owned())).collect());
        let file = format!("access.users = ['U0123456789']\nstorage.dir = '/state'\ndefaults.agent = '{agent}'");
        let home = Environment([("HOME".to_owned(), "/home".to_owned())].into());
        let config = Config::from_toml(&file, "/".as_ref(), home).unwrap();
        crate::harness::own_variables(&config.agents[agent], &environment).into_iter().map(str::to_owned).collect()
    }

    #[test]
    fn a_clouds_credentials_go_only_to_an_agent_that_is_switched_to_it() {
        let gateway = ["ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_DEFAULT_HAIKU_MODEL"];
        assert_eq!(passed("claude", &[&gateway[..], &["ANTHROPIC_ADMIN_KEY", "AWS_REGION"]].concat()), gateway);
        let bedrock = ["AWS_REGION", "AWS_SECRET_ACCESS_KEY", "CLAUDE_CODE_USE_BEDROCK"];
        assert_eq!(passed("claude", &[&bedrock[..], &["AZURE_CLIENT_SECRET"]].concat()), bedrock);
        assert!(passed("codex", &bedrock).is_empty());
    }
}

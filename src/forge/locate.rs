//! Finds a repository's place in its forge's API, from its address.

use url::Url;

use crate::config::{ForgeConfig, ForgeKind, Repository};

/// The root of the forge's API, and the repository's path there.
pub fn locate(forge: &ForgeConfig, repository: &Repository) -> Option<(Url, String)> {
    let page = Url::parse(&repository.page()).ok()?;
    let origin = page.origin().ascii_serialization();
    let parts = Vec::from_iter(page.path_segments()?);
    // A forge may be served under a path, which then comes before the repository's own. GitLab has groups within
    // groups, so only its `api_url` can tell how long that prefix is.
    let prefix_length = match (forge.kind, &forge.api_url) {
        (ForgeKind::GitLab, Some(api)) => api.path_segments()?.count().saturating_sub(2),
        (ForgeKind::GitLab, None) => 0,
        (ForgeKind::GitHub | ForgeKind::Gitea, _) => parts.len().checked_sub(2)?,
    };
    let (prefix, path) = parts.split_at_checked(prefix_length).filter(|(_, path)| path.len() >= 2)?;
    let prefix = String::from_iter(prefix.iter().map(|part| format!("/{part}")));
    let usual = match (forge.kind, page.host_str()?) {
        (ForgeKind::GitHub, host) if host == "github.com" || host.ends_with(".ghe.com") => {
            format!("https://api.{host}")
        }
        (ForgeKind::GitHub, _) => format!("{origin}/api/v3"),
        (ForgeKind::GitLab, _) => format!("{origin}/api/v4"),
        (ForgeKind::Gitea, _) => format!("{origin}{prefix}/api/v1"),
    };
    Some((forge.api_url.clone().or(usual.parse().ok())?, path.join("/")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::ForgeCredentials;

    fn located(kind: ForgeKind, api_url: Option<&str>, source: &str) -> Option<String> {
        let credentials = ForgeCredentials::Token { variable: String::new(), value: None };
        let api_url = api_url.map(|url| url.parse().unwrap());
        let url = source.parse().unwrap();
        let forge = ForgeConfig { name: String::new(), kind, url, api_url, credentials, poll: Duration::ZERO };
        locate(&forge, &Repository::new(source)).map(|(api, path)| format!("{api} {path}"))
    }

    #[test]
    fn the_api_is_found_from_a_repositorys_address() {
        use ForgeKind::{GitHub, GitLab, Gitea};
        for (kind, api_url, source, expected) in [
            (GitHub, None, "https://github.com/a/b.git", "https://api.github.com/ a/b"),
            (GitHub, None, "https://acme.ghe.com/a/b", "https://api.acme.ghe.com/ a/b"),
            (GitHub, None, "https://git.example:8443/a/b/", "https://git.example:8443/api/v3 a/b"),
            (Gitea, None, "https://x.example/git/a/b.git", "https://x.example/git/api/v1 a/b"),
            (GitLab, None, "https://gitlab.com/a/b/c.git", "https://gitlab.com/api/v4 a/b/c"),
            (
                GitLab,
                Some("https://x.example/git/api/v4"),
                "https://x.example/git/a/b",
                "https://x.example/git/api/v4 a/b",
            ),
        ] {
            assert_eq!(located(kind, api_url, source).as_deref(), Some(expected));
        }
        assert_eq!(located(GitLab, None, "https://gitlab.com/a"), None);
    }
}

//! Reads which repository, branch or pull request a person means.

use serde::{Deserialize, Serialize};

use crate::config::{ListedRepository, is_branch_name};
use crate::conversation::placement::PlacedFolder;

/// What follows a repository's page in the address of a pull request, on GitHub, Gitea and GitLab.
const PULL_REQUEST_PATHS: [&str; 3] = ["/pull/", "/pulls/", "/-/merge_requests/"];

/// A person's choice of the code to work on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepoChoice {
    /// The repository's name in the config.
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "folder")]
    pub folder: PlacedFolder,
    #[serde(rename = "start")]
    pub start: ChosenStart,
}

/// Where in a repository a thread is to begin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChosenStart {
    /// At the base that the config gives it.
    #[serde(rename = "usual")]
    Usual,
    /// On a new branch from this one.
    #[serde(rename = "branch")]
    Branch(String),
    /// On the branch of this pull request.
    #[serde(rename = "pull_request")]
    PullRequest(u64),
}

/// Why the argument of `!repo` chooses nothing.
#[derive(Debug, PartialEq, Eq)]
pub enum ChoiceProblem {
    /// No listed repository has this name or this link.
    Unlisted(String),
    Malformed,
}

impl RepoChoice {
    fn new(listed: &ListedRepository, start: ChosenStart) -> Self {
        Self { name: listed.name.clone(), folder: PlacedFolder::Clone { source: listed.repository.address() }, start }
    }

    /// Reads `NAME`, `NAME@branch`, `NAME#123` or the link to a pull request.
    pub fn parse(argument: &str, choices: &[ListedRepository]) -> Result<Self, ChoiceProblem> {
        let argument = argument.trim_end_matches([',', ':', ';', '.']).trim_matches(['`', '*']);
        if argument.contains("://") {
            return Self::linked_in(argument, choices).ok_or_else(|| ChoiceProblem::Unlisted(argument.to_owned()));
        }
        let (name, rest) = argument.split_at(argument.find(['@', '#', '!']).unwrap_or(argument.len()));
        let listed = choices.iter().find(|listed| listed.is_named(name));
        let listed = listed.ok_or_else(|| ChoiceProblem::Unlisted(name.to_owned()))?;
        let start = match rest.split_at_checked(1) {
            None => ChosenStart::Usual,
            Some(("@", branch)) if is_branch_name(branch) => ChosenStart::Branch(branch.to_owned()),
            Some(("#" | "!", number)) if let Ok(number @ 1..) = number.parse() => ChosenStart::PullRequest(number),
            Some(_) => return Err(ChoiceProblem::Malformed),
        };
        Ok(Self::new(listed, start))
    }

    /// The pull request of a listed repository that the text links to, unless it links to several.
    pub fn linked_in(text: &str, choices: &[ListedRepository]) -> Option<Self> {
        let mut found: Option<Self> = None;
        let text = text.to_lowercase();
        for listed in choices.iter().filter(|listed| listed.repository.forge.is_some()) {
            let page = listed.repository.page().to_lowercase();
            let numbers = text.split(&page).skip(1).filter_map(pull_request_number);
            for choice in numbers.map(|number| Self::new(listed, ChosenStart::PullRequest(number))) {
                let first = found.get_or_insert_with(|| choice.clone());
                if (&first.folder, &first.start) != (&choice.folder, &choice.start) {
                    return None;
                }
            }
        }
        found
    }

    pub fn pull_request(&self) -> Option<u64> {
        if let ChosenStart::PullRequest(number) = self.start { Some(number) } else { None }
    }
}

/// The number in the rest of a link, after a repository's page.
fn pull_request_number(rest: &str) -> Option<u64> {
    let number = PULL_REQUEST_PATHS.iter().find_map(|path| rest.strip_prefix(path))?;
    number.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Repository;

    fn choices() -> Vec<ListedRepository> {
        let listed = |name: &str| ListedRepository {
            name: name.into(),
            repository: Repository {
                forge: Some("work".into()),
                ..Repository::new(format!("https://git.example/Team/{name}.git"))
            },
            trust_repo: false,
        };
        vec![listed("site"), listed("site-docs")]
    }

    fn parse(argument: &str) -> Result<(String, ChosenStart), ChoiceProblem> {
        RepoChoice::parse(argument, &choices()).map(|choice| (choice.name, choice.start))
    }

    #[test]
    fn a_choice_is_read_however_it_is_styled_or_punctuated() {
        for argument in ["site", "Site:", "`site`,", "*site*"] {
            assert_eq!(parse(argument), Ok(("site".into(), ChosenStart::Usual)), "{argument}");
        }
        assert_eq!(parse("site@Fix/a#1."), Ok(("site".into(), ChosenStart::Branch("Fix/a#1".into()))));
        for argument in ["site#12", "site!12", "https://git.example/team/site/pulls/12/files#diff-3"] {
            assert_eq!(parse(argument), Ok(("site".into(), ChosenStart::PullRequest(12))), "{argument}");
        }
    }

    #[test]
    fn only_a_listed_repository_and_a_real_branch_name_are_taken() {
        assert_eq!(parse("/etc@main"), Err(ChoiceProblem::Unlisted("/etc".into())));
        assert!(matches!(parse("https://git.example/team/secret/pulls/1"), Err(ChoiceProblem::Unlisted(_))));
        for argument in ["site@", "site@--upload-pack=x", "site@a..b", "site#0", "site#x"] {
            assert_eq!(parse(argument), Err(ChoiceProblem::Malformed), "{argument}");
        }
    }

    #[test]
    fn a_text_chooses_only_if_it_links_to_one_pull_request() {
        let linked = |text: &str| RepoChoice::linked_in(text, &choices()).map(|it| (it.pull_request(), it.name));
        let link = "https://git.example/Team/site-docs/-/merge_requests/7";
        assert_eq!(linked(&format!("mend {link}, see ({link})")), Some((Some(7), "site-docs".into())));
        assert_eq!(linked(&format!("compare {link} and https://git.example/Team/site/pull/7")), None);
        assert_eq!(linked("https://git.example/Team/site/issues/7"), None);
    }
}

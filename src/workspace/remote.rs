//! What a repository offers, before anything is cloned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Error;
use super::git::Git;
use crate::config::{Repository, is_remote};
use crate::process::Site;

pub const BRANCHES: &str = "refs/heads/";
pub const TAGS: &str = "refs/tags/";

// The commands that serve a local repository whoever owns it. Each opens only the repository that it is given.
const UPLOAD_PACK: &str = "git -c 'safe.directory=*' upload-pack";
const RECEIVE_PACK: &str = "git -c 'safe.directory=*' receive-pack";

/// What a thread's branch starts from.
#[derive(Debug, PartialEq)]
pub enum Base {
    Branch(String),
    /// A tag or a commit's id.
    Fixed(String),
    /// The repository has no commit yet.
    Nothing,
}

/// A repository's branches and tags.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// The branch that its `HEAD` names, which need not exist.
    pub head: Option<String>,
    /// Each ref's object, by the ref's full name.
    pub refs: BTreeMap<String, String>,
}

/// Checks that an agent at this site can reach the repository, and names what its threads would start from.
pub async fn check(site: &Site, repository: &Repository) -> Result<String, Error> {
    site.open().await?;
    Listing::of_remote(&Git::new(site), &repository.source).await?.describe_base(repository)
}

impl Listing {
    /// Asks the repository at `source` for its listing.
    pub async fn of_remote(git: &Git<'_>, source: &str) -> Result<Self, Error> {
        let patterns = ["--", source, "HEAD", "refs/heads/*", "refs/tags/*"];
        Ok(Self::parse(&git.run(&[&["ls-remote", "--symref"], upload_pack(source), &patterns].concat()).await?))
    }

    /// Reads the output of `git ls-remote --symref`.
    fn parse(output: &str) -> Self {
        let mut listing = Self::default();
        for (target, name) in output.lines().filter_map(|line| line.split_once('\t')) {
            if let Some(target) = target.strip_prefix("ref: ") {
                if name == "HEAD" && listing.head.is_none() {
                    listing.head = target.strip_prefix(BRANCHES).map(str::to_owned);
                }
            } else if (name.starts_with(BRANCHES) || name.starts_with(TAGS)) && !name.ends_with("^{}") {
                listing.refs.insert(name.to_owned(), target.to_owned());
            }
        }
        listing
    }

    /// The commit that a branch is at, if it exists.
    pub fn branch(&self, name: &str) -> Option<&str> {
        self.refs.get(&format!("{BRANCHES}{name}")).map(String::as_str)
    }

    /// Picks the base. `named` is the config's or the person's choice.
    pub fn base(&self, named: Option<&str>) -> Result<Base, Error> {
        let Some(named) = named else { return self.default_base() };
        let is_tag = self.refs.contains_key(&format!("{TAGS}{named}"));
        let is_id = named.len() >= 7 && named.bytes().all(|byte| byte.is_ascii_hexdigit());
        match self.first_branch_of(&[named, named.trim_start_matches("origin/")]) {
            Some(branch) => Ok(Base::Branch(branch)),
            None if is_tag || is_id => Ok(Base::Fixed(named.to_owned())),
            None => Err(Error::NoBase(named.to_owned())),
        }
    }

    /// The base when none is named: the branch of `HEAD`, `main`, `master`, or else the only branch.
    fn default_base(&self) -> Result<Base, Error> {
        // A bare repository's HEAD often names a branch that was never pushed.
        if let Some(branch) = self.first_branch_of(&[self.head.as_deref().unwrap_or_default(), "main", "master"]) {
            return Ok(Base::Branch(branch));
        }
        let branches = Vec::from_iter(self.refs.keys().filter_map(|name| name.strip_prefix(BRANCHES)));
        match branches[..] {
            [] => Ok(Base::Nothing),
            [only] => Ok(Base::Branch(only.to_owned())),
            _ => Err(Error::NoDefaultBranch),
        }
    }

    /// The first of these names that is a branch.
    fn first_branch_of(&self, names: &[&str]) -> Option<String> {
        names.iter().find(|name| self.branch(name).is_some()).map(ToString::to_string)
    }

    /// The default branch, if one can be told.
    pub fn default_branch(&self) -> Option<String> {
        if let Ok(Base::Branch(name)) = self.default_base() { Some(name) } else { None }
    }

    /// What the repository's threads would start from, in words.
    pub fn describe_base(&self, repository: &Repository) -> Result<String, Error> {
        Ok(match self.base(repository.base.as_deref())? {
            Base::Branch(name) | Base::Fixed(name) => name,
            Base::Nothing => "an empty repository".to_owned(),
        })
    }
}

fn is_local(source: &str) -> bool {
    !is_remote(source) || source.starts_with("file://")
}

/// The options that let git read a local `source` whoever owns it, since the operator chose it.
///
/// Git passes no settings on to the program that serves a local repository, so that program's command has to hold one.
pub fn upload_pack(source: &str) -> &'static [&'static str] {
    if is_local(source) { &["--upload-pack", UPLOAD_PACK] } else { &[] }
}

/// Lets an agent's own git fetch from and push to a local `origin` that it would refuse for its owner.
pub async fn trust_origin(git: &Git<'_>, source: &str) -> Result<(), Error> {
    if is_local(source) && git.run(&["ls-remote", "origin", "HEAD"]).await.is_err() {
        git.run(&["config", "remote.origin.uploadpack", UPLOAD_PACK]).await?;
        git.run(&["config", "remote.origin.receivepack", RECEIVE_PACK]).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(listing: &str, named: Option<&str>) -> Result<Base, Error> {
        Listing::parse(listing).base(named)
    }

    fn branch(name: &str) -> Base {
        Base::Branch(name.to_owned())
    }

    #[test]
    fn the_default_branch_is_heads_or_else_the_obvious_one() {
        let both = "1\trefs/heads/main\n2\trefs/heads/trunk";
        assert_eq!(choose(&format!("ref: refs/heads/trunk\tHEAD\n2\tHEAD\n{both}"), None).unwrap(), branch("trunk"));
        assert_eq!(choose(both, None).unwrap(), branch("main"));
        assert_eq!(choose("2\trefs/heads/trunk", None).unwrap(), branch("trunk"));
        assert_eq!(choose("", None).unwrap(), Base::Nothing);
        assert!(matches!(choose("1\trefs/heads/a\n2\trefs/heads/b", None), Err(Error::NoDefaultBranch)));
    }

    #[test]
    fn a_named_base_is_a_branch_a_tag_or_a_commit() {
        let listing = "1\trefs/heads/main\n2\trefs/tags/v1";
        assert_eq!(choose(listing, Some("origin/main")).unwrap(), branch("main"));
        assert_eq!(choose(listing, Some("v1")).unwrap(), Base::Fixed("v1".to_owned()));
        assert_eq!(choose(listing, Some("abc1234")).unwrap(), Base::Fixed("abc1234".to_owned()));
        assert!(matches!(choose(listing, Some("mian")), Err(Error::NoBase(_))));
    }
}

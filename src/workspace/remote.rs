//! What a repository offers, before anything is cloned.

use super::Error;
use super::git::Git;
use crate::config::{Repository, is_remote};
use crate::process::Site;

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

/// Checks that an agent at this site can reach the repository, and names what its threads would start from.
pub async fn check(site: &Site, repository: &Repository) -> Result<String, Error> {
    site.open().await?;
    Ok(match base(site, repository).await? {
        Base::Branch(name) | Base::Fixed(name) => name,
        Base::Nothing => "an empty repository".to_owned(),
    })
}

/// Asks the repository for its branches and tags, and picks the base from them.
pub async fn base(site: &Site, repository: &Repository) -> Result<Base, Error> {
    let mut command =
        [&["ls-remote", "--symref"], upload_pack(&repository.source), &["--", &repository.source]].concat();
    let named = repository.base.as_deref();
    command.extend(named.map_or(vec!["HEAD", "refs/heads/*"], |name| vec![name, name.trim_start_matches("origin/")]));
    choose(&Git::new(site).run(&command).await?, named)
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

/// Picks the base from the output of `git ls-remote`. `named` is the config's `base`.
fn choose(listing: &str, named: Option<&str>) -> Result<Base, Error> {
    let entries = || listing.lines().filter_map(|line| line.split_once('\t'));
    let branches: Vec<_> = entries().filter_map(|(_, name)| name.strip_prefix("refs/heads/")).collect();
    let first_of = |names: &[&str]| names.iter().find(|name| branches.contains(name)).map(|name| (*name).to_owned());
    let Some(named) = named else {
        let head = entries().find(|(_, name)| *name == "HEAD");
        let head = head.and_then(|(target, _)| target.strip_prefix("ref: refs/heads/")).unwrap_or_default();
        // A bare repository's HEAD often names a branch that was never pushed.
        return match (first_of(&[head, "main", "master"]), &branches[..]) {
            (Some(branch), _) => Ok(Base::Branch(branch)),
            (None, []) => Ok(Base::Nothing),
            (None, [only]) => Ok(Base::Branch((*only).to_owned())),
            (None, _) => Err(Error::NoDefaultBranch),
        };
    };
    let is_tag = entries().any(|(_, name)| name.strip_prefix("refs/tags/") == Some(named));
    let is_id = named.len() >= 7 && named.bytes().all(|byte| byte.is_ascii_hexdigit());
    match first_of(&[named, named.trim_start_matches("origin/")]) {
        Some(branch) => Ok(Base::Branch(branch)),
        None if is_tag || is_id => Ok(Base::Fixed(named.to_owned())),
        None => Err(Error::NoBase(named.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

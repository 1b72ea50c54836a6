//! Gives a thread a clone and a branch of its own.

use std::path::Path;

use super::git::Git;
use super::origin::{CLONED_TAGS, EARLIER_BASES, REMOTE_BRANCHES, copy_refs};
use super::record::{CloneRecord, Preparation};
use super::remote::{self, Base, Listing};
use super::tools::{self, path_argument};
use super::{Error, Unsaved, Workspace, lfs};
use crate::config::{Repository, ThreadBranch};
use crate::conversation::repo::CheckoutProblem;
use crate::conversation::repo::FETCHING_REPOSITORY;
use crate::process::Program;

const LFS_IS_MISSING: &str = "git-lfs is not installed where the agent runs";

/// A callback that is told of each slow stage, in words for the thread.
type OnProgress<'a> = &'a (dyn Fn(&str) + Send + Sync);

impl Workspace {
    /// Whether the folder is still to get its clone.
    ///
    /// A folder with an agent's files gets none, even if those date from before the thread had a repository.
    pub(super) async fn needs_clone(&self) -> Result<bool, Error> {
        if let Some(Preparation::Cloning) = self.preparation().await? {
            return Ok(true);
        }
        let has_clone = matches!(self.site.read(Path::new(".git/HEAD"), 4096).await, Ok(Some(_)));
        Ok(!has_clone && tools::is_empty(&self.site, self.site.folder()).await?)
    }

    /// Clones the repository and runs its set-up command, unless the folder has been worked in.
    pub(super) async fn ensure_clone(&self, repository: &Repository, progress: OnProgress<'_>) -> Result<(), Error> {
        if !self.needs_clone().await? {
            return Ok(());
        }
        let site = &self.site;
        let _lock = self.lock().await?;
        self.save_preparation(&Preparation::Cloning).await?;
        // An earlier attempt may have been cut short.
        tools::remove_contents(site, site.folder()).await?;

        // The bot has delivered a repository that a forge serves.
        if repository.forge.is_none() {
            progress(FETCHING_REPOSITORY);
            self.fetch_into_origin(repository).await?;
        }
        progress("Checking out a branch");
        let listing = self.origin().listing().await?;
        let base = listing.base(repository.base.as_deref())?;
        self.clone_origin(repository).await?;
        let mut record = self.check_out(repository, &listing, base).await?;
        if let Err(error) = self.check_out_submodules(progress).await {
            record.problems.push(CheckoutProblem::Submodules(error.to_string()));
        }
        if let Some(cause) = self.check_out_large_files(repository, progress).await? {
            record.problems.push(CheckoutProblem::LargeFiles(cause));
        }

        if let Some(setup) = &repository.setup {
            progress("Running the set-up command");
            // An error quotes the end of stderr, so all of the output goes there.
            let program = Program::new(["sh", "-c", r#"exec sh -c "$0" >&2"#, setup]);
            tools::checked("the set-up command", site.run(program, 0).await?)?;
        }
        self.save_preparation(&Preparation::Ready(record)).await
    }

    /// Empties the thread's own folder for another repository, or else gives the unsaved work that prevents it.
    pub async fn clear(&self) -> Result<Option<Unsaved>, Error> {
        let _lock = self.lock().await?;
        let unsaved = self.find_unsaved().await?;
        if unsaved.is_none() {
            self.save_preparation(&Preparation::Cloning).await?;
            tools::remove_contents(&self.site, &self.site.own_folder()).await?;
            tools::remove(&self.site, &self.origin_files()).await?;
        }
        Ok(unsaved)
    }

    /// Makes the working folder a clone that borrows all of its objects, with no checkout.
    async fn clone_origin(&self, repository: &Repository) -> Result<(), Error> {
        let site = &self.site;
        let git = Git::new(site);
        // Git clones only into an empty folder, and attachments may have come first.
        let draft = self.state_file("clone");
        tools::remove(site, std::slice::from_ref(&draft)).await?;
        let clone = ["clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--"];
        git.run(&[&clone[..], &[&path_argument(&self.origin().path), &path_argument(&draft)]].concat()).await?;
        std::fs::rename(draft.join(".git"), site.folder().join(".git"))?;
        self.lend_objects().await?;

        git.run(&["remote", "set-url", "--", "origin", &repository.source]).await?;
        git.run(&["config", "push.autoSetupRemote", "true"]).await?;
        remote::trust_origin(&git, &repository.source).await
    }

    /// Checks out the thread's branch, with pointers for its large files.
    async fn check_out(&self, repository: &Repository, listing: &Listing, base: Base) -> Result<CloneRecord, Error> {
        let git = Git::new(&self.site).env("GIT_LFS_SKIP_SMUDGE", "1");
        copy_refs(&git, listing, None).await?;
        let base = match base {
            Base::Branch(name) => Some(format!("{REMOTE_BRANCHES}{name}")),
            Base::Fixed(name) => Some(git.resolve_commit(&name).await?.ok_or(Error::NoBase(name))?),
            Base::Nothing => None,
        };
        let base_commit = match &base {
            Some(base) => git.resolve_commit(base).await?,
            None => None,
        };
        // A thread that comes back after a clean-up goes on from what it had pushed.
        let branch = repository.branch.name(&self.first_branch);
        let pushed = listing.branch(&branch);
        let is_taken_up = matches!(repository.branch, ThreadBranch::Existing(_));
        // What an existing branch had before the thread took it up is not the thread's work.
        let taken_up_at = if is_taken_up { pushed } else { None };
        for commit in [base_commit.as_deref(), taken_up_at].into_iter().flatten() {
            git.run(&["update-ref", &format!("{EARLIER_BASES}{commit}"), commit]).await?;
        }
        match pushed.or(base_commit.as_deref()) {
            None => git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{branch}")]).await?,
            Some(_) if is_taken_up && pushed.is_none() => return Err(Error::NoBase(branch)),
            Some(start) => git.run(&["checkout", "--quiet", "--force", "--no-track", "-B", &branch, start]).await?,
        };
        Ok(CloneRecord { base, branch: Some(branch), ..CloneRecord::default() })
    }

    /// Checks out the submodules. That takes the agent's own credentials, since they can name any repository.
    async fn check_out_submodules(&self, progress: OnProgress<'_>) -> Result<(), Error> {
        if !self.site.folder().join(".gitmodules").exists() {
            return Ok(());
        }
        progress("Checking out the submodules");
        let git = Git::new(&self.site);
        let updated = git.run(&["submodule", "update", "--init", "--recursive"]).await;
        // In a shallow submodule, no branch or tag leads to the commit that is checked out.
        let note_what_is_published = format!(
            "git fetch --quiet --no-write-fetch-head . 'refs/tags/*:{CLONED_TAGS}*' && \
             git update-ref {EARLIER_BASES}$sha1 $sha1"
        );
        let noted = git.run(&["submodule", "foreach", "--quiet", "--recursive", &note_what_is_published]).await;
        updated.and(noted).map(drop)
    }

    /// Puts the large files in the place of their pointers, and says why if that can't be done.
    async fn check_out_large_files(
        &self,
        repository: &Repository,
        progress: OnProgress<'_>,
    ) -> Result<Option<String>, Error> {
        let git = Git::new(&self.site);
        if git.resolve_commit("HEAD").await?.is_none() || !lfs::is_used(&git, "HEAD").await? {
            return Ok(None);
        }
        progress("Checking out the LFS files");
        if git.run(&["lfs", "version"]).await.is_err() {
            return Ok(Some(LFS_IS_MISSING.to_owned()));
        }
        let undelivered = self.take_large_files().await?;
        // A hook of the same name may be in the way, and the files do without the hooks.
        git.run(&["lfs", "install", "--local", "--skip-repo"]).await?;
        _ = tools::run(&self.site, &["git", "lfs", "update"]).await;
        let command = if repository.forge.is_some() { "checkout" } else { "pull" };
        // Git LFS can fail at this and still exit with status 0.
        let checked_out = git.run(&["lfs", command]).await.and(lfs::check_no_pointer_is_left(&git).await);
        Ok(undelivered.or(checked_out.err().map(|error| error.to_string())))
    }
}

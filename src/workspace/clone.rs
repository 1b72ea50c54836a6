//! Gives a thread a clone and a branch of its own.

use std::path::Path;

use super::changes::CLONED_TAGS;
use super::git::Git;
use super::remote::{self, Base};
use super::tools::{self, path_argument};
use super::{BOT_FOLDER, Error, Preparation, Workspace, mirror};
use crate::config::Repository;
use crate::process::Program;

/// Is told of each slow stage, in words for the thread.
type OnProgress<'a> = &'a (dyn Fn(&str) + Send + Sync);

impl Workspace {
    /// Clones the repository and runs its set-up command, unless the folder has been worked in.
    pub(super) async fn ensure_clone(&self, repository: &Repository, progress: OnProgress<'_>) -> Result<(), Error> {
        let site = &self.site;
        if let Some(Preparation::Cloning) = self.preparation().await? {
            // An earlier attempt was cut short, so all that it left goes.
            let others = ["find", ".", "-mindepth", "1", "-maxdepth", "1", "!", "-name", BOT_FOLDER];
            tools::run(site, &[&others[..], &["-exec", "rm", "-rf", "{}", "+"]].concat()).await?;
        } else {
            // Whatever an agent has made stays, even if the channel had no repository at the time.
            let has_clone = matches!(site.read(Path::new(".git/HEAD"), 4096).await, Ok(Some(_)));
            if has_clone || !tools::is_empty(site, site.folder()).await? {
                return Ok(());
            }
            self.save_preparation(&Preparation::Cloning).await?;
        }

        progress("Fetching the repository");
        let base = remote::base(site, repository).await?;
        // Git clones only into an empty folder, and attachments may have come first.
        let temporary = site.state_folder().join("clone");
        tools::remove(site, std::slice::from_ref(&temporary)).await?;
        mirror::fetch_into(site, &repository.source, &base, &temporary).await?;
        tools::run(site, &["mv", &path_argument(&temporary.join(".git")), "."]).await?;
        remote::trust_origin(&Git::new(site), &repository.source).await?;

        progress("Checking out a branch");
        let base = self.check_out(base).await?;
        if let Some(setup) = &repository.setup {
            progress("Running the set-up command");
            // An error quotes the end of stderr, so all of the output goes there.
            let program = Program::new(["sh", "-c", r#"exec sh -c "$0" >&2"#, setup]);
            tools::checked("the set-up command", site.run(program, 0).await?)?;
        }
        self.save_preparation(&Preparation::Ready { base }).await
    }

    /// Checks out the thread's branch, and gives the revision that its changes are measured from.
    async fn check_out(&self, base: Base) -> Result<Option<String>, Error> {
        let git = Git::new(&self.site);
        git.run(&["config", "push.autoSetupRemote", "true"]).await?;
        git.run(&["fetch", "--quiet", "--no-write-fetch-head", ".", &format!("refs/tags/*:{CLONED_TAGS}/*")]).await?;
        let base = match base {
            Base::Branch(name) => Some(format!("refs/remotes/origin/{name}")),
            Base::Fixed(name) => Some(git.resolve_commit(&name).await?.ok_or(Error::NoBase(name))?),
            Base::Nothing => None,
        };
        // A thread that comes back after a clean-up goes on from what it had pushed.
        let pushed = git.resolve_commit(&format!("refs/remotes/origin/{}", self.branch)).await?;
        match pushed.as_ref().or(base.as_ref()) {
            Some(start) => {
                git.run(&["checkout", "--quiet", "--force", "--no-track", "-B", &self.branch, start]).await?
            }
            None => git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{}", self.branch)]).await?,
        };
        Ok(base)
    }
}

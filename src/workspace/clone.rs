//! Gives a thread a clone and a branch of its own.

use std::path::Path;

use super::changes::CLONED_TAGS;
use super::git::{self, Git, text};
use super::remote::{self, Base};
use super::{Error, OURS, Record, Workspace};
use crate::config::Repository;
use crate::process::Program;

type Progress<'a> = &'a (dyn Fn(&str) + Send + Sync);

impl Workspace {
    pub(super) async fn ensure_clone(&self, repository: &Repository, progress: Progress<'_>) -> Result<(), Error> {
        let site = &self.site;
        if let Some(Record::Cloning) = self.record().await? {
            let others = ["find", ".", "-mindepth", "1", "-maxdepth", "1", "!", "-name", OURS];
            git::tool(site, &[&others[..], &["-exec", "rm", "-rf", "{}", "+"]].concat()).await?;
        } else {
            // Whatever an agent has made stays, even if the channel had no repository at the time.
            let has_clone = matches!(site.read(Path::new(".git/HEAD"), 4096).await, Ok(Some(_)));
            if has_clone || !git::is_empty(site, site.folder()).await? {
                return Ok(());
            }
            self.save(&Record::Cloning).await?;
        }

        progress("Fetching the repository");
        let base = remote::base(site, repository).await?;
        // Git clones only into an empty folder, and attachments may have come first.
        let draft = site.state_folder().join("clone");
        git::remove(site, std::slice::from_ref(&draft)).await?;
        self.mirrors.fetch_into(site, &repository.source, &base, &draft).await?;
        git::tool(site, &["mv", &text(&draft.join(".git")), "."]).await?;
        remote::trust_origin(&Git::new(site), &repository.source).await?;

        progress("Checking out a branch");
        let base = self.check_out(base).await?;
        if let Some(setup) = &repository.setup {
            progress("Running the set-up command");
            // Its last words are quoted from stderr, wherever it wrote them.
            let program = Program::new(["sh", "-c", r#"exec sh -c "$0" >&2"#, setup]);
            git::checked("the set-up command", site.run(program, 0).await?)?;
        }
        self.save(&Record::Ready { base }).await
    }

    /// Gives the revision that the thread's changes are measured from.
    async fn check_out(&self, base: Base) -> Result<Option<String>, Error> {
        let git = Git::new(&self.site);
        git.run(&["config", "push.autoSetupRemote", "true"]).await?;
        git.run(&["fetch", "--quiet", "--no-write-fetch-head", ".", &format!("refs/tags/*:{CLONED_TAGS}/*")]).await?;
        let base = match base {
            Base::Branch(name) => Some(format!("refs/remotes/origin/{name}")),
            Base::Fixed(name) => Some(git.commit(&name).await?.ok_or(Error::NoBase(name))?),
            Base::Nothing => None,
        };
        // A thread that comes back after a clean-up goes on from what it had pushed.
        let pushed = git.commit(&format!("refs/remotes/origin/{}", self.branch)).await?;
        match pushed.as_ref().or(base.as_ref()) {
            Some(start) => {
                git.run(&["checkout", "--quiet", "--force", "--no-track", "-B", &self.branch, start]).await?
            }
            None => git.run(&["symbolic-ref", "HEAD", &format!("refs/heads/{}", self.branch)]).await?,
        };
        Ok(base)
    }
}

//! From a choice of code to a merged pull request. The test plays the host and the forge.

mod choice;
mod following;
mod handover;

use super::*;
use crate::config::{ListedRepository, Repository, ThreadBranch};
use crate::conversation::repo::*;

/// The seconds between two polls.
const POLL: u64 = 60;

fn on_forge(name: &str) -> Repository {
    Repository { forge: Some("work".into()), ..Repository::new(format!("https://git.example/team/{name}.git")) }
}

fn pull_request(head: &str) -> PullRequest {
    PullRequest {
        number: 7,
        link: "https://git.example/team/app/pull/7".into(),
        title: "Mend it".into(),
        state: PullRequestState::Open,
        is_draft: true,
        branch: "bot/thread".into(),
        is_from_fork: false,
        base: "main".into(),
        head: head.into(),
    }
}

fn report(head: &str) -> PullRequestReport {
    PullRequestReport { pull_request: pull_request(head), checks: Vec::new(), reviews: Vec::new() }
}

fn pushed(head: &str) -> PushedWork {
    PushedWork {
        branch: "bot/thread".into(),
        base: "main".into(),
        head: head.into(),
        is_new: true,
        has_change: true,
        text: PullRequestText::default(),
        has_stand_in: false,
        left_out: UncommittedFiles::default(),
    }
}

fn files(name: &str) -> UncommittedFiles {
    UncommittedFiles { names: vec![name.into()], count: 1 }
}

impl Thread {
    /// A new thread in a channel that works on `app`, and lists `site`.
    fn on_forge() -> Self {
        let mut thread = Self::new();
        thread.channel.folder = Folder::Clone(on_forge("app"));
        thread.channel.repos =
            vec![ListedRepository { name: "site".into(), repository: on_forge("site"), trust_repo: false }];
        thread.configured.folders = ["app", "site"].map(|name| Folder::Clone(on_forge(name))).into();
        thread.configured.polls.insert("work".into(), Duration::from_secs(POLL));
        thread.checkout =
            Some(Checkout { branch: "bot/thread".into(), base: Some("main".into()), ..Checkout::default() });
        thread
    }

    /// Such a thread, whose first turn is running.
    fn working_on_forge() -> Self {
        Self::on_forge().mending()
    }

    /// Such a thread, whose first turn has made a commit.
    fn with_a_commit() -> Self {
        Self::working_on_forge().having_committed()
    }

    /// Such a thread, which follows its pull request at the commit "first".
    fn following() -> Self {
        Self::with_a_commit().having_handed_over()
    }

    fn mending(mut self) -> Self {
        self.say("mend it");
        self.ready();
        self.take_prompt();
        self
    }

    fn having_committed(mut self) -> Self {
        self.answer("Mended");
        self.finish_job(RepoOutcome::Inspected(Some(LocalWork { unpushed: 1, ..LocalWork::default() })));
        self
    }

    fn having_handed_over(mut self) -> Self {
        self.say("!pr");
        self.hand_over("first");
        self
    }

    /// Takes the oldest job that has been asked for.
    #[track_caller]
    fn job(&mut self) -> (RepoJobId, RepoJob) {
        let position = self.commands.iter().position(|command| matches!(command, RuntimeCommand::Repo(..)));
        match position.map(|position| self.commands.remove(position)) {
            Some(RuntimeCommand::Repo(id, job)) => (id, *job),
            _ => panic!("there is no job; the thread shows {:#?}", self.posts),
        }
    }

    fn has_job(&self) -> bool {
        self.commands.iter().any(|command| matches!(command, RuntimeCommand::Repo(..)))
    }

    #[track_caller]
    fn finish_job(&mut self, outcome: RepoOutcome) -> RepoJob {
        let (id, job) = self.job();
        self.feed(Input::Repo(id, Box::new(outcome)));
        job
    }

    /// The push and the opening both succeed.
    #[track_caller]
    fn hand_over(&mut self, head: &str) -> OpenRequest {
        assert!(matches!(self.finish_job(RepoOutcome::Pushed(pushed(head))), RepoJob::Push { .. }));
        match self.finish_job(RepoOutcome::Opened(pull_request(head))) {
            RepoJob::Open { request, .. } => request,
            other => panic!("{other:?} opens nothing"),
        }
    }

    fn repo_notices(&self) -> Vec<&RepoNotice> {
        self.shown()
            .into_iter()
            .filter_map(|it| if let Notice::Repo(notice) = it { Some(notice) } else { None })
            .collect()
    }
}

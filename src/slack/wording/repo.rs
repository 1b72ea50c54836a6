//! What a thread reads about its repository and its pull request.

use super::thread::Post;
use super::{Wording, count};
use crate::conversation::Choice;
use crate::conversation::notice::{Inspection, PullRequestStatus, RepoNotice, RepoStatus};
use crate::conversation::repo::{
    CheckSummary, CheckoutProblem, LocalWork, PullRequest, PullRequestState, UncommittedFiles,
};
use crate::slack::markdown::escape;
use crate::slack::render::Piece::{self, Buttons, Line, Note, Quote};
use crate::slack::render::clipped;

/// The most of one name in a list, in bytes.
const NAME_BYTES: usize = 80;
/// The longest address that a number is linked to.
const LINK_BYTES: usize = 500;

impl Post<'_> {
    pub(super) fn repo(&self, notice: &RepoNotice) -> Vec<Piece> {
        let wording = self.wording;
        let quoting = |lead: &str, quote: &str| vec![Line(lead.to_owned()), Quote(quote.to_owned())];
        let with_files = |lead: &str, files: &UncommittedFiles| quoting(lead, &files.listed());
        vec![Line(match notice {
            RepoNotice::Chosen { name, pull_request: Some(pull_request), .. } => {
                let (number, title) = (wording.numbered(pull_request), wording.inline(&pull_request.title));
                format!("This thread now works on {number} of {}: {title}", wording.code(name))
            }
            RepoNotice::Chosen { name, base, .. } => {
                let base = base.as_ref().map(|base| format!(", from {}", wording.code(base))).unwrap_or_default();
                format!("This thread now works on {}{base}.", wording.code(name))
            }
            RepoNotice::NotChosen { name, cause, refused } => {
                let mut pieces = quoting(&format!("This thread has not switched to {}:", wording.code(name)), cause);
                pieces.extend(
                    (*refused > 0).then(|| Line("What was asked for with that or after it has not run.".into())),
                );
                return pieces;
            }
            RepoNotice::Problem(problem) => {
                return match problem {
                    CheckoutProblem::Submodules(cause) => quoting("⚠️ Not all submodules could be checked out:", cause),
                    CheckoutProblem::LargeFiles(cause) => {
                        quoting("⚠️ The Git LFS files are only pointers here:", cause)
                    }
                    CheckoutProblem::Fetch(cause) => {
                        quoting("⚠️ The fetch failed, so the agent may work on old code:", cause)
                    }
                    CheckoutProblem::Rebase(cause) => {
                        quoting("⚠️ The work since the last pull request could not be moved onto the base:", cause)
                    }
                };
            }
            RepoNotice::NotPrepared(cause) => {
                return quoting("⚠️ This turn may work on old code, and its commits may name the wrong author:", cause);
            }
            RepoNotice::Offer { work, pull_request } => {
                let label =
                    pull_request.map_or("Open a pull request".to_owned(), |it| format!("Update pull request #{it}"));
                return vec![Line(local_work(work)), Buttons(vec![self.choice(&label, Choice::Accept)])];
            }
            RepoNotice::AwaitingTurn => "Waiting for the earlier work to end, to push the branch…".into(),
            RepoNotice::Pushing => "Pushing the branch…".into(),
            RepoNotice::AskedToCommit(files) => {
                return with_files("This is uncommitted, so I am asking the agent to commit before I push:", files);
            }
            RepoNotice::NoChange(files) if files.is_empty() => {
                "There are no changes from the base, so I opened no pull request.".into()
            }
            RepoNotice::NoChange(files) => {
                return with_files(
                    "No commit changes anything, so I opened no pull request. This is uncommitted:",
                    files,
                );
            }
            RepoNotice::Updated { pull_request, has_new_commits: true } => {
                format!("Pushed to {}.", wording.numbered(pull_request))
            }
            RepoNotice::Updated { pull_request, .. } => {
                format!("{} has all of this thread's commits already.", wording.numbered(pull_request))
            }
            RepoNotice::LeftOut(files) => {
                return with_files("⚠️ This is uncommitted, and not in the pull request:", files);
            }
            RepoNotice::NotPushed(cause) => return quoting("The push failed:", cause),
            RepoNotice::NotOpened { branch, cause } => {
                let lead = "is pushed, but its pull request could not be opened or updated. `!pr` tries again.";
                return quoting(&format!("{} {lead}", wording.code(branch)), cause);
            }
            RepoNotice::Status(status) => return wording.pull_request(status),
            RepoNotice::Woken { checks, reviewers, round, limit } => {
                let failed = (!checks.is_empty()).then(|| format!("{} failed", wording.listed(checks)));
                let reviewed = (!reviewers.is_empty()).then(|| format!("{} reviewed it", wording.listed(reviewers)));
                let findings = Vec::from_iter(failed.into_iter().chain(reviewed)).join(", and ");
                format!("On the pull request, {findings}. The agent is looking into that (round {round} of {limit}).")
            }
            RepoNotice::NeedsPerson { requester, pull_request, rounds } => {
                let mention = requester.responsible().map(|user| format!("<@{user}> ")).unwrap_or_default();
                format!(
                    "{mention}{} needs a person: after {} by the agent, it has a failed check or a new review again. \
                     Tell the agent what to do, or type `!pr` to let it go on.",
                    wording.numbered(pull_request),
                    count(*rounds, "round")
                )
            }
            RepoNotice::Unfollowed(number) => format!("I no longer follow #{number}. `!pr` takes that up again."),
            RepoNotice::Ended(pull_request) => {
                let number = wording.numbered(pull_request);
                let end = match pull_request.state {
                    PullRequestState::Merged => format!("was merged into {}", wording.code(&pull_request.base)),
                    PullRequestState::Open | PullRequestState::Closed => "was closed".to_owned(),
                };
                format!("{number} {end}. Later work here goes to a new branch.")
            }
        })]
    }
}

impl Wording {
    /// The lines that `!status` has for a clone.
    pub(super) fn repo_status(&self, status: &RepoStatus) -> Vec<Piece> {
        let mut line = format!("Repository {}", self.code(&status.address));
        line.extend(status.branch.iter().map(|branch| format!(", branch {}", self.code(branch))));
        line.extend(status.base.iter().map(|base| format!(", from {}", self.code(base))));
        line.push('.');
        match &status.work {
            Some(Inspection::Found(work)) => {
                if let Some(other) = work.branch.as_ref().filter(|_| work.branch != status.branch) {
                    line += &format!(" The agent has checked out {}.", self.code(other));
                }
                line += &format!(" {}", local_work(work));
            }
            Some(Inspection::Failed(cause)) => {
                line += &format!(" I can't tell what is unpushed: {}", self.inline(cause))
            }
            None => {}
        }
        let mut pieces = vec![Line(line)];
        pieces.extend(status.pull_request.iter().flat_map(|pull_request| self.pull_request(pull_request)));
        pieces
    }

    fn pull_request(
        &self,
        PullRequestStatus { pull_request, checks, is_followed, problem }: &PullRequestStatus,
    ) -> Vec<Piece> {
        let state = match pull_request.state {
            PullRequestState::Open if pull_request.is_draft => "Draft",
            PullRequestState::Open => "Open",
            PullRequestState::Merged => "Merged",
            PullRequestState::Closed => "Closed",
        };
        let (number, title) = (self.numbered(pull_request), self.inline(&pull_request.title));
        let base = self.code(&pull_request.base);
        let checks = if pull_request.is_open() { format!(" · {}", self.checks(checks)) } else { String::new() };
        let mut pieces = vec![Line(format!("Pull request {number}: {title}\n{state}, for {base}{checks}"))];
        pieces.push(Note(match (problem, is_followed) {
            _ if !pull_request.is_open() => String::new(),
            (Some(problem), _) => format!("This may be out of date. {problem}"),
            (None, true) => "A failed check or a review wakes the agent. !pr unwatch ends that.".to_owned(),
            (None, false) => "I don't follow it, so this may be out of date. !pr takes that up.".to_owned(),
        }));
        pieces
    }

    fn checks(&self, CheckSummary { passed, pending, failed, failed_names }: &CheckSummary) -> String {
        let more = if *failed as usize > failed_names.len() { ", …" } else { "" };
        let parts = [
            (*failed > 0).then(|| format!("{failed} failed ({}{more})", self.listed(failed_names))),
            (*pending > 0).then(|| format!("{pending} running")),
            (*passed > 0).then(|| format!("{passed} passed")),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        if parts.is_empty() { "no checks yet".to_owned() } else { format!("checks: {}", parts.join(", ")) }
    }

    /// A pull request's number, as a link if its address is a plain one.
    fn numbered(&self, PullRequest { number, link, .. }: &PullRequest) -> String {
        match url::Url::parse(&self.redactor.text(link)) {
            Ok(url) if url.scheme().starts_with("http") && url.as_str().len() <= LINK_BYTES => {
                format!("<{}|#{number}>", escape(url.as_str()).replace('|', "%7C"))
            }
            _ => format!("#{number}"),
        }
    }

    /// Several names, short enough for all of them to fit in a line.
    pub(super) fn listed(&self, names: &[String]) -> String {
        let short = |name: &String| self.code(&clipped(&self.redactor.text(name), NAME_BYTES));
        Vec::from_iter(names.iter().map(short)).join(", ")
    }
}

/// A sentence such as "2 commits unpushed, 1 file uncommitted."
fn local_work(LocalWork { unpushed, uncommitted, .. }: &LocalWork) -> String {
    let commits = (*unpushed > 0).then(|| format!("{} unpushed", count(*unpushed, "commit")));
    let files = (!uncommitted.is_empty()).then(|| format!("{} uncommitted", count(uncommitted.count, "file")));
    let parts = Vec::from_iter(commits.into_iter().chain(files));
    if parts.is_empty() { "Nothing is unpushed.".to_owned() } else { format!("{}.", parts.join(", ")) }
}

//! What a thread reads about its repository and its pull request.

use super::thread::Post;
use super::{Wording, count, line, quoting};
use crate::conversation::Choice;
use crate::conversation::notice::{Inspection, PullRequestStatus, RepoNotice, RepoStatus};
use crate::conversation::repo::{CheckSummary, CheckoutProblem, LocalWork, PullRequest, PullRequestState};
use crate::slack::markdown::escape;
use crate::slack::render::Piece::{self, Buttons, Line, Note};

/// The longest address that a number is linked to.
const LINK_BYTES: usize = 500;

impl Post<'_> {
    pub(super) fn repo(&self, notice: &RepoNotice) -> Vec<Piece> {
        let wording = self.wording;
        match notice {
            RepoNotice::Chosen { name, pull_request: Some(pull_request), .. } => {
                let number = wording.numbered(pull_request);
                let title = wording.inline(&pull_request.title);
                line(format!("This thread now works on {number} of {}: {title}", wording.code(name)))
            }
            RepoNotice::Chosen { name, base, .. } => {
                let base = base.as_ref().map(|base| format!(", from {}", wording.code(base))).unwrap_or_default();
                line(format!("This thread now works on {}{base}.", wording.code(name)))
            }
            RepoNotice::NotChosen { name, cause, refused } => {
                let mut pieces = quoting(&format!("This thread has not switched to {}:", wording.code(name)), cause);
                if *refused > 0 {
                    pieces.push(Line("What was asked for with that or after it has not run.".into()));
                }
                pieces
            }
            RepoNotice::Problem(problem) => checkout_problem(problem),
            RepoNotice::NotPrepared(cause) => {
                quoting("⚠️ This turn may work on old code, and its commits may name the wrong author:", cause)
            }
            RepoNotice::Offer { work, pull_request } => {
                let label = match pull_request {
                    Some(number) => format!("Update pull request #{number}"),
                    None => "Open a pull request".to_owned(),
                };
                vec![Line(local_work(work)), Buttons(vec![self.choice(&label, Choice::Accept)])]
            }
            RepoNotice::AwaitingTurn => line("Waiting for the earlier work to end, to push the branch…"),
            RepoNotice::Pushing => line("Pushing the branch…"),
            RepoNotice::AskedToCommit(files) => {
                quoting("This is uncommitted, so I am asking the agent to commit before I push:", &files.listed())
            }
            RepoNotice::NoChange(files) if files.is_empty() => {
                line("There are no changes from the base, so I opened no pull request.")
            }
            RepoNotice::NoChange(files) => {
                let lead = "No commit changes anything, so I opened no pull request. This is uncommitted:";
                quoting(lead, &files.listed())
            }
            RepoNotice::Updated { pull_request, has_new_commits: true } => {
                line(format!("Pushed to {}.", wording.numbered(pull_request)))
            }
            RepoNotice::Updated { pull_request, .. } => {
                line(format!("{} has all of this thread's commits already.", wording.numbered(pull_request)))
            }
            RepoNotice::LeftOut(files) => {
                quoting("⚠️ This is uncommitted, and not in the pull request:", &files.listed())
            }
            RepoNotice::NotPushed(cause) => quoting("The push failed:", cause),
            RepoNotice::NotOpened { branch, cause } => {
                let lead = "is pushed, but its pull request could not be opened or updated. `!pr` tries again.";
                quoting(&format!("{} {lead}", wording.code(branch)), cause)
            }
            RepoNotice::Status(status) => wording.pull_request(status),
            RepoNotice::Woken { checks, reviewers, round, limit } => {
                let findings = wording.findings(checks, reviewers);
                line(format!(
                    "On the pull request, {findings}. The agent is looking into that (round {round} of {limit})."
                ))
            }
            RepoNotice::NeedsPerson { requester, pull_request, rounds } => {
                let mention = requester.responsible().map(|user| format!("<@{user}> ")).unwrap_or_default();
                line(format!(
                    "{mention}{} needs a person: after {} by the agent, it has a failed check or a new review again. \
                     Tell the agent what to do, or type `!pr` to let it go on.",
                    wording.numbered(pull_request),
                    count(*rounds, "round")
                ))
            }
            RepoNotice::Unfollowed(number) => line(format!("I no longer follow #{number}. `!pr` takes that up again.")),
            RepoNotice::Ended(pull_request) => line(wording.pull_request_ended(pull_request)),
        }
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
                if let Some(other) = &work.branch
                    && work.branch != status.branch
                {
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
        let number = self.numbered(pull_request);
        let title = self.inline(&pull_request.title);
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

    /// What has woken the agent, such as "`lint` failed, and `ana` reviewed it".
    fn findings(&self, failed_checks: &[String], reviewers: &[String]) -> String {
        let mut findings = Vec::new();
        if !failed_checks.is_empty() {
            findings.push(format!("{} failed", self.listed(failed_checks)));
        }
        if !reviewers.is_empty() {
            findings.push(format!("{} reviewed it", self.listed(reviewers)));
        }
        findings.join(", and ")
    }

    fn pull_request_ended(&self, pull_request: &PullRequest) -> String {
        let end = match pull_request.state {
            PullRequestState::Merged => format!("was merged into {}", self.code(&pull_request.base)),
            PullRequestState::Open | PullRequestState::Closed => "was closed".to_owned(),
        };
        format!("{} {end}. Later work here goes to a new branch.", self.numbered(pull_request))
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
}

fn checkout_problem(problem: &CheckoutProblem) -> Vec<Piece> {
    match problem {
        CheckoutProblem::Submodules(cause) => quoting("⚠️ Not all submodules could be checked out:", cause),
        CheckoutProblem::LargeFiles(cause) => quoting("⚠️ The Git LFS files are only pointers here:", cause),
        CheckoutProblem::Fetch(cause) => quoting("⚠️ The fetch failed, so the agent may work on old code:", cause),
        CheckoutProblem::Rebase(cause) => {
            quoting("⚠️ The work since the last pull request could not be moved onto the base:", cause)
        }
    }
}

/// A sentence such as "2 commits unpushed, 1 file uncommitted."
fn local_work(LocalWork { unpushed, uncommitted, .. }: &LocalWork) -> String {
    let commits = (*unpushed > 0).then(|| format!("{} unpushed", count(*unpushed, "commit")));
    let files = (!uncommitted.is_empty()).then(|| format!("{} uncommitted", count(uncommitted.count, "file")));
    let parts = Vec::from_iter(commits.into_iter().chain(files));
    if parts.is_empty() { "Nothing is unpushed.".to_owned() } else { format!("{}.", parts.join(", ")) }
}

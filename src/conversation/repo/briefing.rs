//! What the agent is told of its repository and its pull request.

use super::{Check, Checkout, CheckoutProblem, PullRequest, Review, UncommittedFiles, Verdict};
use crate::config::Repository;
use crate::conversation::{Body, Quote, QuoteKind};

/// How many characters the findings of one round have together, and how many each has at least.
const MAX_FINDINGS: usize = 48_000;
const SHORTEST_FINDING: usize = 300;

const WITH_FORGE: &str = "You need not fetch or push: origin's branches are fetched for you before each turn. \
    To hand your work over, commit it and call the open_pull_request tool. If you lack that tool, people can type !pr, \
    which makes the title and description of your commit messages.";
const WITHOUT_FORGE: &str = "Origin's branches are fetched for you before each turn. \
    To hand your work over, commit it, push your branch and name it in your answer.";

/// The part of the briefing that holds for as long as the thread has this repository.
pub fn repository_briefing(repository: &Repository, thread_link: Option<&str>) -> String {
    let hand_over = if repository.forge.is_some() { WITH_FORGE } else { WITHOUT_FORGE };
    let link = thread_link.map(|link| format!(" This Slack thread is at {link}")).unwrap_or_default();
    format!("Your working folder is a clone of {} for this thread alone. {hand_over}{link}", repository.address())
}

/// What has changed about the clone since the agent was last `told` of it, as a sentence for each change.
pub fn checkout_news(told: Option<&Checkout>, now: &Checkout) -> Vec<String> {
    let Checkout { branch, base, behind_base, behind_branch, .. } = now;
    let mut news = Vec::new();
    let same_branch = told.filter(|told| (&told.branch, &told.base) == (branch, base));
    if same_branch.is_none() {
        news.push(match base {
            Some(base) => format!("This thread's branch is {branch}, and its base is {base}."),
            None => format!("This thread's branch is {branch}. The repository has no commit yet."),
        });
    }
    if let Some(base) = base
        && *behind_base > 0
        && same_branch.is_none_or(|told| told.base_commit != now.base_commit)
    {
        news.push(format!("The base has moved: origin/{base} has {} that you lack.", commits(*behind_base)));
    }
    if *behind_branch > 0 && same_branch.is_none_or(|told| told.behind_branch != *behind_branch) {
        let commits = commits(*behind_branch);
        news.push(format!("The pushed branch origin/{branch} has {commits} that you lack. Merge what others added."));
    }
    let is_news = |problem: &&CheckoutProblem| told.is_none_or(|told| !told.problems.contains(problem));
    news.extend(now.problems.iter().filter(is_news).map(problem));
    news
}

/// Git's own words are left to the thread, since a server can put anything in them.
fn problem(problem: &CheckoutProblem) -> String {
    match problem {
        CheckoutProblem::Submodules(_) => "Some submodules are not checked out as they should be. Try git submodule update before you commit.",
        CheckoutProblem::LargeFiles(_) => "Git LFS files could not be fetched, so they hold only pointers.",
        CheckoutProblem::Fetch(_) => "Origin could not be fetched, so its branches here may be out of date.",
        CheckoutProblem::Rebase(_) => {
            "The last pull request has ended, and the work since could not be moved onto the base. Rebase it there, without that pull request's commits."
        }
    }
    .to_owned()
}

fn commits(count: u32) -> String {
    if count == 1 { "1 commit".to_owned() } else { format!("{count} commits") }
}

/// Asks the agent to commit, before a pull request that a person has asked for.
pub fn request_to_commit(files: &UncommittedFiles) -> Body {
    let text = format!(
        "A person has asked for a pull request, and git status shows {} uncommitted paths. Commit what belongs to the \
         work, with a message that will do as its title and description. Your commits are pushed when you have answered.",
        files.count
    );
    Body { text, ..Body::default() }
}

/// Asks the agent to act on what has been found in its pull request.
pub fn request_to_fix(pull_request: &PullRequest, findings: Vec<Quote>) -> Body {
    let text = format!(
        "This was found in the pull request {}. Mend what the change has caused or a reviewer rightly asks for, and \
         commit it. Your commits are pushed when you have answered. If nothing should change, say why.",
        pull_request.link
    );
    Body { text, quotes: findings, ..Body::default() }
}

/// Failed checks and reviews as quotations, which share the room that there is.
pub fn quote_findings(checks: &[&Check], reviews: &[&Review]) -> Vec<Quote> {
    let share = (MAX_FINDINGS / (checks.len() + reviews.len()).max(1)).max(SHORTEST_FINDING);
    let of_check = |check: &&Check| {
        // A log says at its end what went wrong.
        let start = check.output.char_indices().rev().nth(share).map_or(0, |(at, _)| at);
        let text = format!("{}\n{}", check.name, &check.output[start..]);
        Quote { kind: QuoteKind::FailedCheck, author: None, link: check.link.clone(), text, files: Vec::new() }
    };
    let of_review = |review: &&Review| {
        let verdict = (review.verdict == Verdict::RequestsChanges).then_some("(requests changes)");
        let parts =
            verdict.into_iter().chain([review.summary.as_str()]).chain(review.comments.iter().map(String::as_str));
        let mut text = Vec::from_iter(parts.filter(|part| !part.trim().is_empty())).join("\n\n");
        crate::conversation::shorten(&mut text, share);
        let author = Some(review.author.clone());
        Quote { kind: QuoteKind::Review, author, link: review.link.clone(), text, files: Vec::new() }
    };
    checks.iter().map(of_check).chain(reviews.iter().map(of_review)).collect()
}

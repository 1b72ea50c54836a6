//! After a pull request has ended, the thread's later work goes on from the fresh base.

use super::*;

/// A clone whose commit "first" has been squashed into the base, and that commit's id.
async fn squashed(team: &WorkspaceFixture) -> (Workspace, Site, String) {
    let (workspace, site) = team.cloned("one").await;
    let head = sh(&site, &format!("{}; git push -q; git rev-parse HEAD", commit("first"))).await;
    team.push("git fetch -q; git merge -q --squash origin/bot/one; git commit -qm squashed", "main").await;
    (workspace, site, head)
}

#[tokio::test]
async fn only_the_threads_own_later_commits_move() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site, head) = squashed(&team).await;
    team.push(&commit("reverted"), "main").await;
    sh(&site, &format!("{}; git pull -q --no-rebase origin main; {}", commit("second"), commit("third"))).await;
    team.push("git revert --no-edit HEAD", "main").await;

    let checkout = sync_to(&workspace, ThreadBranch::Own(2), Some(&head)).await;
    assert_eq!((checkout.behind_base, checkout.problems), (0, vec![]));
    let state = "git branch --show-current; git log --format=%s origin/main..; ls";
    assert_eq!(sh(&site, state).await, "bot/one-2\nthird\nsecond\na\nfirst\nsecond\nthird");
}

#[tokio::test]
async fn a_move_that_fails_changes_nothing_and_stays_a_problem_until_it_succeeds() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site, head) = squashed(&team).await;
    team.push("echo theirs >a; git commit -qam theirs", "main").await;
    let state = "git branch --show-current; git rev-parse HEAD; git status --porcelain";
    for work in
        ["echo mine >a; git commit -qam mine; git checkout -qb bot/one-2; echo more >first", "git commit -qam more"]
    {
        let before = sh(&site, &format!("{work}; {state}")).await;
        let problems = sync_to(&workspace, ThreadBranch::Own(2), Some(&head)).await.problems;
        assert!(matches!(problems[..], [CheckoutProblem::Rebase(_)]), "{problems:?}");
        assert_eq!(sh(&site, state).await, before);
    }
    sh(&site, &format!("git rebase -q -X theirs --onto origin/main {head}")).await;
    assert_eq!(sync_to(&workspace, ThreadBranch::Own(2), Some(&head)).await.problems, []);
    assert_eq!(sh(&site, "git log --format=%s origin/main..").await, "more\nmine");
}

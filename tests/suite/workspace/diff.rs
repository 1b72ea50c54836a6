//! A diff shows the thread's own changes, all of them and no others.

use super::*;

/// The lines that the thread's diff adds.
async fn added(workspace: &Workspace) -> Vec<String> {
    let is_added = |line: &&str| line.starts_with('+') && !line.starts_with("+++");
    patch(workspace).await.lines().filter(is_added).map(|line| line[1..].to_owned()).collect()
}

#[tokio::test]
async fn the_diff_has_every_kind_of_change_and_leaves_the_index_alone() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.cloned("one").await;
    workspace.save_attachment("F1", "notes.txt", b"attached".to_vec().into()).await.unwrap();
    assert_eq!(workspace.diff(&mut Vec::new(), LIMIT).await.unwrap(), FolderDiff::Unchanged);
    sh(&team.colleague, "echo theirs >c; git add c; git commit -qm theirs; git push -q").await;
    let work = "echo committed >b; git add b; git commit -qm b; git pull -q --rebase origin main
        echo edited >a; echo untracked >':(new) é*'; echo ignored >build; git init -q nested; git status --porcelain";
    let status = sh(&site, work).await;

    assert_eq!(added(&workspace).await, ["untracked", "edited", "committed"]);
    assert_eq!(sh(&site, "git status --porcelain").await, status);
    let summary = "3 files changed, 3 insertions(+), 1 deletion(-)".to_owned();
    assert_eq!(workspace.diff(&mut Vec::new(), 10).await.unwrap(), FolderDiff::TooLarge { summary });
}

#[tokio::test]
async fn looking_at_a_clone_runs_nothing_that_its_agent_configured() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.cloned("one").await;
    let plant = "for key in core.fsmonitor diff.external diff.x.textconv filter.x.clean; do
            git config $key 'touch ../ran; cat'
        done
        git config filter.x.required true; echo '* diff=x filter=x' >.gitattributes; echo two >a";
    sh(&site, plant).await;
    assert!(patch(&workspace).await.contains("+two"));
    assert_eq!(team.clean_up(Folder::Clone(team.repository())).await, CleanUp::Kept(Unsaved::Uncommitted));
    assert!(!site.folder().join("../ran").exists());
}

#[tokio::test]
async fn a_renamed_default_branch_changes_nothing() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.cloned("one").await;
    sh(&site, &commit("mine")).await;
    sh(
        &team.colleague,
        "git -C ../../remote.git branch -m main trunk; git -C ../../remote.git symbolic-ref HEAD refs/heads/trunk",
    )
    .await;
    sh(&site, "git fetch -q --prune").await;
    assert_eq!(added(&workspace).await, ["mine"]);
    assert_eq!(sync(&workspace).await.base.as_deref(), Some("trunk"));
    assert_eq!(added(&workspace).await, ["mine"]);
}

#[tokio::test]
async fn what_a_force_push_has_dropped_from_the_base_is_not_the_threads() {
    let team = WorkspaceFixture::new().await;
    team.push(&commit("dropped"), "main").await;
    let (workspace, site) = team.cloned("one").await;
    sh(&site, &commit("mine")).await;
    team.push(&format!("git reset -q --hard HEAD^; {}", commit("theirs")), "main").await;
    assert_eq!(sync(&workspace).await.behind_base, 1);
    assert_eq!(added(&workspace).await, ["mine"]);
    sh(&site, "git merge -q origin/main").await;
    assert_eq!(added(&workspace).await, ["mine"]);
}

#[tokio::test]
async fn on_a_colleagues_branch_only_the_threads_work_shows() {
    let team = WorkspaceFixture::new().await;
    team.push(&commit("theirs"), "refs/heads/feature").await;
    let (workspace, site) = team.cloned("one").await;
    sh(&site, "git checkout -q feature").await;
    assert_eq!(workspace.diff(&mut Vec::new(), LIMIT).await.unwrap(), FolderDiff::Unchanged);
    sh(&site, &format!("{}; git push -q", commit("mine"))).await;
    assert_eq!(added(&workspace).await, ["mine"]);
}

#[tokio::test]
async fn a_patch_with_a_binary_file_applies() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.cloned("one").await;
    sh(&site, r"printf '\0\1\2' >logo.png").await;
    std::fs::write(team.root.path().join("patch"), patch(&workspace).await).unwrap();
    assert_eq!(sh(&team.colleague, "git apply ../../patch; od -An -tx1 logo.png").await, "00 01 02");
}

#[tokio::test]
async fn large_files_are_checked_out_and_only_a_changed_one_shows() {
    let team = WorkspaceFixture::new().await;
    let track = "git lfs install --local; git lfs track '*.bin'; echo weights >old.bin; echo first >new.bin";
    team.push(&format!("{track}; git add .; git commit -qm large"), "main").await;
    let (workspace, site) = team.cloned("one").await;
    assert_eq!(
        (sh(&site, "cat old.bin; touch old.bin").await.as_str(), sync(&workspace).await.problems),
        ("weights", vec![])
    );
    assert_eq!(workspace.diff(&mut Vec::new(), LIMIT).await.unwrap(), FolderDiff::Unchanged);
    sh(&site, "echo second >new.bin").await;
    let patch = patch(&workspace).await;
    assert!(patch.contains("new.bin") && !patch.contains("old.bin"), "{patch}");
}

#[tokio::test]
async fn a_submodule_is_checked_out_with_its_edits_in_the_diff_or_the_thread_hears_why_not() {
    let team = WorkspaceFixture::new().await;
    // The submodule is shallow, and pinned behind its tip.
    let pin = "git config -f .gitmodules submodule.lib.shallow true; git add .
        git -C lib push -q origin $(git -C lib commit-tree -p HEAD -m newer HEAD^{tree}):main";
    let add = "git clone -q --bare . ../../library.git; git -c protocol.file.allow=always submodule add -q \"file://$PWD/../../library.git\" lib";
    team.push(&format!("{add}; {pin}; git commit -qm lib"), "main").await;

    // Git takes a submodule from a path only where that is allowed.
    let (refused, _) = team.cloned("refused").await;
    let problems = sync(&refused).await.problems;
    assert!(
        matches!(&problems[..], [CheckoutProblem::Submodules(cause)] if cause.contains("not allowed")),
        "{problems:?}"
    );

    let site = team.thread("one", Folder::Scratch).1;
    let site = site.with_environment(|variables| _ = variables.insert("GIT_ALLOW_PROTOCOL".into(), "file".into()));
    let workspace = Workspace::new(site.clone(), &Folder::Clone(team.repository()), "bot/", "one");
    workspace.prepare(|_| {}).await.unwrap();
    assert_eq!(workspace.find_unsaved().await.unwrap(), None);
    sh(&site, &format!("cd lib; {}; echo edited >a", commit("committed"))).await;
    assert_eq!(added(&workspace).await, ["edited", "committed"]);
    assert!(patch(&workspace).await.contains("+++ b/lib/a") && workspace.clear().await.unwrap().is_some());
}

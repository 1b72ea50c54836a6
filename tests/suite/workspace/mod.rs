//! Threads' folders, with real git and a local bare remote.
#![cfg(target_os = "linux")]

mod diff;
mod next_branch;

use std::path::Path;
use std::sync::Mutex;

use tempfile::TempDir;
use turnwatch::config::{Config, Environment, Folder, GitConfig, Repository, ThreadBranch};
use turnwatch::conversation::repo::{Checkout, CheckoutProblem};
use turnwatch::host::{CleanUp, HostClient};
use turnwatch::process::{Backends, Site, SiteId};
use turnwatch::workspace::{self, FolderDiff, OriginNews, SyncRequest, Unsaved, Workspace};

use crate::process::shell;
use crate::support::processes;
use crate::support::sites::{BINARY, bot, local_site, only_path};

const LIMIT: u64 = 1 << 20;

pub fn identity() -> GitConfig {
    GitConfig {
        name: "Bot".into(),
        email: "bot@example.com".into(),
        pass_env: Vec::new(),
        branch_prefix: "bot/".into(),
        slack_profiles: false,
    }
}

/// Runs a script as the thread's agent would.
pub async fn sh(site: &Site, script: &str) -> String {
    let output = site.run(shell(&format!("set -e; {script}")), LIMIT).await.unwrap();
    assert!(output.ending.success(), "{script} {}", output.ending);
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A bot's workspaces, and a remote that a colleague pushes to.
struct WorkspaceFixture {
    root: TempDir,
    colleague: Site,
}

fn site(root: &Path, name: &str, folder: &Folder) -> Site {
    let mut environment = only_path();
    environment.extend(workspace::git_environment(&identity(), &Environment::default()));
    local_site(root, name, if let Folder::Shared(path) = folder { Some(path) } else { None }, environment)
}

/// The bot's way to a thread of the bot with that id. `settings` go into the config, after its agent's.
pub fn client(root: &Path, site: SiteId, folder: &Folder, settings: &str) -> HostClient {
    let config = format!(
        "access.users = ['U0ANA000001']\nstorage = {{ dir = '/unused', workspaces = '.' }}\n\
         [agents.main]\nkind = 'acp'\ncommand = ['unused']\n{settings}"
    );
    let config = Config::from_toml(&config, root, Environment(only_path())).unwrap();
    HostClient::new(&config, &config.agents["main"], folder, site, &Backends::new(BINARY.into(), &config))
}

impl WorkspaceFixture {
    async fn new() -> Self {
        let root = TempDir::new().unwrap();
        let colleague = site(root.path(), "colleague", &Folder::Scratch);
        colleague.open().await.unwrap();
        let script = "git init -q --bare ../../remote.git; git init -qb main; git remote add origin ../../remote.git
            echo one >a; echo build >.gitignore; git add .; git commit -qm one; git push -qu origin main
            git push -q origin $(git commit-tree -m old HEAD^{tree}):refs/tags/on-no-branch";
        sh(&colleague, script).await;
        Self { root, colleague }
    }

    fn repository(&self) -> Repository {
        Repository::new(self.root.path().join("remote.git").display().to_string())
    }

    fn thread(&self, name: &str, folder: Folder) -> (Workspace, Site) {
        let site = site(self.root.path(), name, &folder);
        (Workspace::new(site.clone(), &folder, &identity().branch_prefix, name), site)
    }

    /// Cleans up the thread "one", as the bot does through a host.
    async fn clean_up(&self, folder: Folder) -> CleanUp {
        let root = self.root.path();
        client(root, SiteId::new(&bot(root), "one"), &folder, "").clean_up().await.unwrap()
    }

    fn with_setup(&self, name: &str, setup: &str) -> (Workspace, Site) {
        self.thread(name, Folder::Clone(Repository { setup: Some(setup.into()), ..self.repository() }))
    }

    /// The colleague pushes a commit, under a name of their own.
    async fn push(&self, script: &str, target: &str) {
        sh(
            &self.colleague,
            &format!("export GIT_COMMITTER_EMAIL=cleo@example.com; {script}; git push -qf origin HEAD:{target}"),
        )
        .await;
    }

    async fn cloned(&self, name: &str) -> (Workspace, Site) {
        let (workspace, site) = self.thread(name, Folder::Clone(self.repository()));
        workspace.prepare(|_| {}).await.unwrap();
        (workspace, site)
    }
}

/// Fetches, as the bot does before a turn.
async fn sync(workspace: &Workspace) -> Checkout {
    sync_to(workspace, ThreadBranch::default(), None).await
}

async fn sync_to(workspace: &Workspace, branch: ThreadBranch, finished_head: Option<&str>) -> Checkout {
    let request = SyncRequest { branch, finished_head: finished_head.map(Into::into), news: OriginNews::Fetch };
    workspace.sync(request, None).await.unwrap().unwrap().checkout
}

fn commit(name: &str) -> String {
    format!("echo {name} >{name}; git add .; git commit -qm {name}")
}

async fn patch(workspace: &Workspace) -> String {
    let mut patch = Vec::new();
    match workspace.diff(&mut patch, LIMIT).await.unwrap() {
        FolderDiff::Changed { .. } => String::from_utf8(patch).unwrap(),
        other => panic!("no patch but {other:?}"),
    }
}

#[tokio::test]
async fn each_thread_gets_its_own_branch_from_a_fresh_fetch_and_can_push() {
    let team = WorkspaceFixture::new().await;
    let ((_, one), _) = tokio::join!(team.cloned("one"), team.cloned("two"));
    sh(&one, "echo mine >a; git commit -qam mine; git push -q").await;
    sh(&team.colleague, "echo newer >a; git commit -qam newer; git push -q").await;

    let (_, three) = team.cloned("three").await;
    assert_eq!(sh(&three, "git branch --show-current; cat a").await, "bot/three\nnewer");
    assert_eq!(sh(&three, "git log -1 --format='%an %s' origin/bot/one").await, "Bot mine");
    assert_eq!(sh(&three, "git -C ../../common/*.git log -1 --format=%s main").await, "newer");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_local_repository_of_another_user_is_cloned_fetched_and_pushed_to() {
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can give a repository away");
    }
    let team = WorkspaceFixture::new().await;
    sh(&team.colleague, "chown -R 65534 ../../remote.git").await;
    let (_, one) = team.cloned("one").await;
    sh(&one, "echo mine >a; git commit -qam mine; git push -q; git fetch -q").await;

    // With its mirror broken, a thread clones from the repository itself.
    sh(&one, "cd ../../common/*.git; rm -r refs; touch refs").await;
    let (_, two) = team.cloned("two").await;
    assert_eq!(sh(&two, "ls ../../common | grep -v lock$ || :; git log -1 --format=%s origin/bot/one").await, "mine");
}

#[tokio::test]
async fn what_one_thread_plants_in_the_mirror_reaches_no_other() {
    let team = WorkspaceFixture::new().await;
    let (_, one) = team.cloned("one").await;
    let plant = r#"echo planted >a; git commit -qam planted; git push -q ../../common/*.git +HEAD:main
        git init -q --bare ../fake.git; git push -q ../fake.git HEAD:main
        git -C ../../common/*.git config "url.$PWD/../fake.git.insteadOf" "$(git remote get-url origin)""#;
    sh(&one, plant).await;
    assert_eq!(sh(&team.cloned("two").await.1, "cat a").await, "one");
}

#[tokio::test]
async fn clones_share_their_disk_blocks_and_none_needs_another_or_the_mirror() {
    let team = WorkspaceFixture::new().await;
    let ((_, one), (_, two)) = (team.cloned("one").await, team.cloned("two").await);
    let unshared = "find .git/objects ../state/origin.git/objects -type f -links 1 ! -path '*/info/*'";
    assert_eq!(sh(&two, unshared).await, "");
    sh(
        &one,
        "git gc -q --prune=now; chmod -R u+w .git; find .git -type f -exec truncate -s 0 {} +; rm -r ../../common",
    )
    .await;
    assert_eq!(sh(&two, "git fsck --no-dangling; git show HEAD:a").await, "one");
}

#[tokio::test]
async fn a_clone_outlasts_a_move_of_its_threads_folders() {
    let team = WorkspaceFixture::new().await;
    team.cloned("one").await;
    std::fs::rename(team.root.path().join("one"), team.root.path().join("moved")).unwrap();
    let (workspace, site) = team.cloned("moved").await;
    sh(&site, "echo two >a").await;
    assert!(patch(&workspace).await.contains("-one\n+two"));
}

#[tokio::test]
async fn a_clone_with_objects_of_its_own_and_no_mirror_fetches_only_what_is_new() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.cloned("one").await;
    sh(&site, "git repack -qad; rm -r .git/objects/info/alternates ../state/origin.git ../../common; >../../common")
        .await;
    team.push(&commit("newer"), "main").await;
    assert_eq!(sync(&workspace).await.behind_base, 1);
    assert_eq!(sh(&site, "find ../state/origin.git -name '*.pack' -links 2 | wc -l").await, "1");
}

#[tokio::test]
async fn a_mirror_that_a_crash_left_locked_goes_on() {
    let team = WorkspaceFixture::new().await;
    team.cloned("one").await;
    sh(&team.colleague, "git commit -qm two --allow-empty; git push -q; cd ../../common/*; >refs/heads/main.lock")
        .await;
    for name in ["two", "three"] {
        assert_eq!(sh(&team.cloned(name).await.1, "git log -1 --format=%s").await, "two");
    }
    assert_eq!(sh(&team.colleague, "git -C ../../common/*.git log -1 --format=%s main").await, "two");
}

#[tokio::test]
async fn a_stopped_set_up_is_ended_and_then_redone_once() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.with_setup("one", "echo ran >>log; [ -e ../go ] || sleep 612");
    let attached = workspace.save_attachment("F1", "shot.png", b"png".to_vec().into()).await.unwrap();
    tokio::select! {
        outcome = workspace.prepare(|_| {}) => panic!("it ended with {outcome:?}"),
        () = processes::until_running(site.folder(), "sleep 612") => {}
    }
    processes::until(site.folder(), "the set-up's end", <[_]>::is_empty).await;

    sh(&site, ">../go").await;
    let stages = Mutex::new(Vec::new());
    for _ in 0..2 {
        workspace.prepare(|fixture| stages.lock().unwrap().push(fixture.to_owned())).await.unwrap();
    }
    assert_eq!(stages.into_inner().unwrap().len(), 3);
    assert_eq!(sh(&site, "cat log; git status --porcelain").await, "ran\n?? log");
    assert_eq!(std::fs::read(attached).unwrap(), b"png");
}

#[tokio::test]
async fn a_failure_is_quoted() {
    let team = WorkspaceFixture::new().await;
    let failed = team.with_setup("one", "echo no compiler; exit 2").0.prepare(|_| {}).await.unwrap_err();
    assert_eq!(failed.to_string(), "the set-up command exited with status 2:\nno compiler");

    let source = "/no/such.git".to_owned();
    let base = Some("mian".to_owned());
    for (repository, words) in [
        (Repository { source, ..team.repository() }, "/no/such.git"),
        (Repository { base, ..team.repository() }, "no branch, tag or commit named mian"),
    ] {
        let error = workspace::check(&team.colleague, &repository).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(workspace::check(&team.colleague, &team.repository()).await.unwrap(), "main");
}

#[tokio::test]
async fn a_tag_or_an_empty_repository_can_be_the_base() {
    let team = WorkspaceFixture::new().await;
    sh(&team.colleague, "git init -q --bare ../../empty.git").await;
    let source = team.root.path().join("empty.git").display().to_string();
    let tagged = Repository { base: Some("on-no-branch".into()), ..team.repository() };
    for (name, repository) in [("tag", tagged), ("empty", Repository { source, ..team.repository() })] {
        let (workspace, site) = team.thread(name, Folder::Clone(repository));
        workspace.prepare(|_| {}).await.unwrap();
        assert_eq!(workspace.diff(&mut Vec::new(), LIMIT).await.unwrap(), FolderDiff::Unchanged);
        sh(&site, "echo new >b; git add b; git commit -qm new; git push -q").await;
        assert!(patch(&workspace).await.contains("+new"));
    }
}

#[tokio::test]
async fn clean_up_waits_until_all_work_is_pushed() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.cloned("one").await;
    for (work, why) in [
        ("echo two >b", Unsaved::Uncommitted),
        ("git stash -qu", Unsaved::Stashed),
        ("git stash pop -q; git add b; git commit -qm b", Unsaved::Unpushed),
        ("git push -q; git tag mine $(git commit-tree -m tagged HEAD^{tree})", Unsaved::Unpushed),
        ("git tag -d mine; git init -q build; git -C build commit -qm nested --allow-empty", Unsaved::Unpushed),
    ] {
        sh(&site, work).await;
        assert_eq!(team.clean_up(Folder::Clone(team.repository())).await, CleanUp::Kept(why), "{work}");
    }
    sh(&site, "rm -rf build/.git").await;
    assert_eq!(team.clean_up(Folder::Clone(team.repository())).await, CleanUp::Removed);
    assert!(!team.root.path().join("one").exists());

    workspace.prepare(|_| {}).await.unwrap();
    assert!(patch(&workspace).await.contains("+two"), "the thread goes on from what it pushed");
}

#[tokio::test]
async fn a_shared_folder_shows_changes_since_the_thread_began_and_is_never_removed() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.thread("one", Folder::Shared(team.colleague.folder().to_owned()));
    workspace.prepare(|_| {}).await.unwrap();
    let attached = workspace.save_attachment("F1", "log.txt", Vec::new().into()).await.unwrap();
    assert_eq!(sh(&site, "echo two >a; git add -A; git commit -qm two; git ls-files").await, ".gitignore\na");
    assert!(patch(&workspace).await.contains("+two"));
    assert_eq!(team.clean_up(Folder::Shared(site.folder().to_owned())).await, CleanUp::Removed);
    assert!(site.folder().join("a").exists() && !attached.exists());
}

#[tokio::test]
async fn files_in_a_scratch_folder_outlast_clean_up_and_a_new_repository() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.thread("one", Folder::Scratch);
    assert_eq!(workspace.diff(&mut Vec::new(), LIMIT).await.unwrap(), FolderDiff::NoRepository);
    sh(&site, "echo mine >a").await;
    assert_eq!(team.clean_up(Folder::Scratch).await, CleanUp::Kept(Unsaved::Files));
    assert_eq!(sh(&team.cloned("one").await.1, "cat a").await, "mine");
}

#[tokio::test]
async fn no_file_is_read_or_written_outside_the_working_folder() {
    let team = WorkspaceFixture::new().await;
    let (workspace, site) = team.thread("one", Folder::Scratch);
    workspace.prepare(|_| {}).await.unwrap();
    let links = "ln -s ../secret out; ln -s .. up; ln -s $PWD/d/f in; ln -s ../state .turnwatch";
    sh(&site, &format!("mkdir d; echo inside >d/f; echo >../secret; mkfifo pipe; {links}")).await;

    for path in ["d/f", "./d/../d/f", "in", &site.folder().join("d/f").display().to_string()] {
        let mut content = Vec::new();
        workspace.fetch(path, &mut content, LIMIT).await.unwrap();
        assert_eq!(content, b"inside\n", "{path}");
    }
    let outside = ["../secret", "../missing", "out", "up/secret", "/etc/passwd"].map(|path| (path, "outside"));
    let others = [("pipe", "not a regular"), ("d", "not a regular"), ("e", "no file e"), ("d/f", "limit of 3 bytes")];
    for (path, words) in outside.into_iter().chain(others) {
        let error = workspace.fetch(path, &mut Vec::new(), 3).await.unwrap_err().to_string();
        assert!(error.contains(words), "{path}: {error}");
    }
    workspace.save_attachment("F1", "x", Vec::new().into()).await.unwrap_err();
    assert_eq!(sh(&site, "ls -A ../state").await, "");
}

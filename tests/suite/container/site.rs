//! A site in a container, with no bot around it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use turnwatch::config::{ContainerConfig, Environment, Folder, Repository, RunsIn};
use turnwatch::process::{Leftovers, Program, Site, SiteSpec, TerminalSize, sweep};
use turnwatch::workspace::{self, CleanUp, FolderDiff, Mirrors, Unsaved, Workspace};

use super::{AGENT_IMAGE, ContainerCleanup, podman};
use crate::process::{SPAWN_ORPHAN, shell, site_spec, start};
use crate::workspace::{identity, sh};

fn settings(cleanup: &ContainerCleanup) -> ContainerConfig {
    ContainerConfig {
        engine: vec!["podman".into()],
        image: AGENT_IMAGE.into(),
        memory: 256 << 20,
        millicores: 500,
        processes: 64,
        options: vec![cleanup.label(), "--network=none".into()],
    }
}

fn site(bot: &str, thread: &str, settings: ContainerConfig) -> Site {
    let mut spec =
        SiteSpec { bot: bot.into(), runs_in: RunsIn::Container(settings), ..site_spec(Path::new("/none"), thread) };
    spec.environment.extend(workspace::git_environment(&identity(), &Environment::default()));
    Site::new(spec)
}

async fn open(cleanup: &ContainerCleanup) -> Site {
    let site = site(&cleanup.0, "C1-1700000000.000100", settings(cleanup));
    site.open().await.unwrap();
    site
}

#[tokio::test]
#[ignore = "needs Podman"]
async fn a_container_is_confined_and_its_files_outlast_it() {
    let cleanup = ContainerCleanup::new();
    let site = open(&cleanup).await;
    assert_eq!(sh(&site, "id -un; pwd; echo $HOME; echo kept >~/session").await, "agent\n/thread/work\n/thread/home");
    assert_eq!(sh(&site, "echo $PATH").await, site.variable("PATH").unwrap());
    let limits = "cd /sys/fs/cgroup; cat memory.max pids.max cpu.max 2>/dev/null ||
        cat memory/memory.limit_in_bytes pids/pids.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us";
    assert_eq!(sh(&site, limits).await.replace('\n', " "), "268435456 64 50000 100000");
    assert_eq!(sh(&site, "grep CapBnd /proc/self/status").await, "CapBnd:\t0000000000000000");
    assert_eq!(
        podman(&["inspect", "--format={{range .Mounts}}{{.Destination}} {{end}}", &cleanup.containers()[0]]),
        "/thread"
    );

    site.close().await.unwrap();
    assert!(cleanup.containers().is_empty());
    tokio::join!(open(&cleanup), open(&cleanup));
    assert_eq!(sh(&site, "cat ~/session").await, "kept");
    site.erase().await.unwrap();
    site.open().await.unwrap();
    assert_eq!(sh(&site, "ls ~").await, "");
}

#[tokio::test]
#[ignore = "needs Podman"]
async fn leftovers_hang_ups_and_terminals_work_through_the_engine() {
    let cleanup = ContainerCleanup::new();
    let site = open(&cleanup).await;
    let (mut child, [_, _]) = start(&site, &format!("{SPAWN_ORPHAN}; echo $$; exec sleep 601")).await;
    site.open().await.unwrap();
    assert_eq!(child.handle.end_leftovers(Leftovers::Orphans, Duration::from_hours(1)).await.unwrap(), 1);
    assert!(!cleanup.runs("sleep 600") && cleanup.runs("sleep 601"));
    drop(child.input);
    assert_eq!(child.handle.wait().await.to_string(), "was killed by SIGTERM");
    assert!(!cleanup.runs("sleep 601"));

    let child = site
        .spawn(Program { terminal: Some(TerminalSize { rows: 30, columns: 100 }), ..shell("stty size; cat") })
        .unwrap();
    assert_eq!(BufReader::new(child.output).lines().next_line().await.unwrap().unwrap(), "30 100");
}

#[tokio::test]
#[ignore = "needs Podman"]
async fn lost_contact_is_not_taken_for_an_end() {
    let cleanup = ContainerCleanup::new();
    let folder = TempDir::new().unwrap();
    // An engine that is out of reach while a file exists, and that notes the id of each client.
    let script = r#"[ ! -e "$0/down" ] || { echo no daemon >&2; exit 125; }; echo $$ >"$0/client"; exec podman "$@""#;
    let engine = ["sh", "-c", script, folder.path().to_str().unwrap()].map(String::from).into();
    let site = site(&cleanup.0, "thread", ContainerConfig { engine, ..settings(&cleanup) });
    site.open().await.unwrap();
    let (mut child, [_]) = start(&site, "echo $$; exec sleep 600").await;

    std::fs::write(folder.path().join("down"), "").unwrap();
    let client = std::fs::read_to_string(folder.path().join("client")).unwrap();
    crate::process::signal(client.trim().parse().unwrap(), rustix::process::Signal::KILL);
    let ending = child.handle.wait().await;
    assert!(!ending.confirmed && ending.to_string().contains("may still be running"), "{ending}");
    child.handle.end_leftovers(Leftovers::All, Duration::MAX).await.unwrap_err();
    assert!(site.close().await.unwrap_err().to_string().contains("no daemon"));

    std::fs::remove_file(folder.path().join("down")).unwrap();
    site.erase().await.unwrap();
    assert!(cleanup.containers().is_empty());
}

#[tokio::test]
#[ignore = "needs Podman"]
async fn a_sweep_removes_only_this_bots_containers() {
    let ours = ContainerCleanup::new();
    let theirs = ContainerCleanup::new();
    let (site, _) = tokio::join!(open(&ours), open(&theirs));
    sweep(&ours.0, Path::new("/none"), [&RunsIn::Container(settings(&ours))]).await.unwrap();
    assert_eq!((ours.containers().len(), theirs.containers().len()), (0, 1));
    site.erase().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Podman"]
async fn a_clone_attachments_and_diffs_need_no_shared_folder() {
    let cleanup = ContainerCleanup::new();
    let remote = TempDir::new().unwrap();
    std::fs::set_permissions(remote.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let mut settings = settings(&cleanup);
    settings.options.push(format!("--volume={}:/remote", remote.path().display()));
    let site = site(&cleanup.0, "thread", settings);
    site.open().await.unwrap();
    sh(&site, "cd /remote; git init -qb main; echo one >a; git add a; git commit -qm one").await;

    let folder = Folder::Clone(Repository { source: "/remote".into(), base: None, setup: Some("echo two >a".into()) });
    let workspace = Workspace::new(site.clone(), &folder, &identity(), "thread", &Mirrors::default());
    workspace.prepare(|_| {}).await.unwrap();
    let bytes: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let path = workspace.attach("F1", "dump.bin", bytes.clone().into()).await.unwrap();
    let mut fetched = Vec::new();
    workspace.fetch(path.to_str().unwrap(), &mut fetched, 4 << 20).await.unwrap();
    assert!(fetched == bytes);
    for (path, words) in [(path.to_str().unwrap(), "limit of 1 KiB"), ("../home", "outside"), ("b", "no file")] {
        let error = workspace.fetch(path, &mut Vec::new(), 1024).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let FolderDiff::Changed { summary } = workspace.diff(&mut Vec::new(), 8 << 20).await.unwrap() else {
        panic!("no changes")
    };
    assert!(summary.starts_with("1 file changed"), "{summary}");

    assert_eq!(workspace.clean_up().await.unwrap(), CleanUp::Kept(Unsaved::Uncommitted));
    site.open().await.unwrap();
    sh(&site, "git commit -qam two; git push -q").await;
    assert_eq!(workspace.clean_up().await.unwrap(), CleanUp::Removed);
    assert!(cleanup.containers().is_empty() && !podman(&["volume", "ls", "--quiet"]).contains(&cleanup.0));
}

//! A site in a container, with no bot around it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;
use turnwatch::config::{ContainerConfig, Folder, Repository, RunsIn};
use turnwatch::host::{CleanUp, HostClient};
use turnwatch::process::{ConnectError, RemoveError, SiteId};
use turnwatch::workspace::{FolderDiff, Unsaved};

use super::{AGENT_IMAGE, ContainerCleanup, Engine, engine};
use crate::support::sites::backend_for;
use crate::workspace::client;

const THREAD: &str = "C1-1700000000.000100";

/// The way to the thread's container, which also gets these options.
fn place(cleanup: &ContainerCleanup, folder: &Folder, more_options: &[String]) -> HostClient {
    place_with_limits(cleanup, folder, more_options, "memory = '256 MiB', cpus = 0.5, processes = 64")
}

fn place_with_limits(cleanup: &ContainerCleanup, folder: &Folder, more_options: &[String], limits: &str) -> HostClient {
    let program = Engine::chosen().program();
    let options = [&[cleanup.label(), "--network=none".into()], more_options].concat();
    let settings = format!(
        "runs_in = 'container'\ncontainer = {{ image = '{AGENT_IMAGE}', engine = '{program}', {limits}, options = {options:?} }}"
    );
    client(Path::new("/none"), SiteId::new(&cleanup.0, THREAD), folder, &settings)
}

async fn open(cleanup: &ContainerCleanup) -> HostClient {
    let place = place(cleanup, &Folder::Scratch, &[]);
    place.open().await.unwrap();
    place
}

/// Runs a script in the working folder of the test's one container.
fn sh(cleanup: &ContainerCleanup, script: &str) -> String {
    let script = format!(
        "set -e; cd /thread/work; git() {{ command git -c user.name=T -c user.email=t@example.com \"$@\"; }}; {script}"
    );
    engine(&["exec", &cleanup.containers()[0], "sh", "-c", &script])
}

fn runs_in(engine: &[&str]) -> RunsIn {
    let engine = engine.iter().map(|word| (*word).to_owned()).collect();
    RunsIn::Container(ContainerConfig { engine, image: AGENT_IMAGE.into(), ..ContainerConfig::default() })
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn a_container_is_confined_and_its_files_outlast_it() {
    let cleanup = ContainerCleanup::new();
    let place = open(&cleanup).await;
    assert_eq!(sh(&cleanup, "id -un; echo kept >../home/session"), "agent");
    let limits = "cd /sys/fs/cgroup; cat memory.max pids.max cpu.max 2>/dev/null ||
        cat memory/memory.limit_in_bytes pids/pids.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us";
    assert_eq!(sh(&cleanup, limits).replace('\n', " "), "268435456 64 50000 100000");
    assert_eq!(sh(&cleanup, "grep CapBnd /proc/self/status"), "CapBnd:\t0000000000000000");
    assert_eq!(
        engine(&["inspect", "--format={{range .Mounts}}{{.Destination}} {{end}}", &cleanup.containers()[0]]),
        "/thread"
    );

    place.remove().await.unwrap();
    assert!(cleanup.containers().is_empty());
    tokio::join!(open(&cleanup), open(&cleanup));
    assert_eq!(sh(&cleanup, "cat ../home/session"), "kept");
    place.erase().await.unwrap();
    place.open().await.unwrap();
    assert_eq!(sh(&cleanup, "ls ../home"), "");
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn a_container_runs_with_its_limits_turned_off() {
    let cleanup = ContainerCleanup::new();
    let place = place_with_limits(&cleanup, &Folder::Scratch, &[], "memory = 'off', cpus = 'off', processes = 'off'");
    place.open().await.unwrap();
    let limits = "--format={{.HostConfig.Memory}} {{.HostConfig.NanoCpus}} {{.HostConfig.CpuQuota}}";
    assert_eq!(engine(&["inspect", limits, &cleanup.containers()[0]]), "0 0 0");
    assert_ne!(sh(&cleanup, "cd /sys/fs/cgroup; cat pids.max 2>/dev/null || cat pids/pids.max"), "1024");
    place.erase().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn an_engine_that_is_out_of_reach_is_not_taken_for_an_end() {
    let cleanup = ContainerCleanup::new();
    let place = open(&cleanup).await;
    let site = SiteId::new(&cleanup.0, THREAD);
    let backend = |engine| backend_for(&runs_in(engine), Path::new("/none"));
    let down = backend(&["sh", "-c", "echo no daemon >&2; exit 125"]);
    let program = [Engine::chosen().program()];
    let up = backend(&program);

    assert!(
        matches!(down.connect(&site, "host").await, Err(ConnectError::Unreachable(cause)) if cause.contains("no daemon"))
    );
    assert!(matches!(down.remove(&site).await, Err(RemoveError::Unreachable(cause)) if cause.contains("no daemon")));
    assert!(matches!(up.connect(&site, "host").await, Err(ConnectError::Gone)), "the container has no host");
    place.erase().await.unwrap();
    assert!(matches!(up.connect(&site, "host").await, Err(ConnectError::Gone)), "there is no container");
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn a_sweep_removes_only_this_bots_unclaimed_containers() {
    let ours = ContainerCleanup::new();
    let theirs = ContainerCleanup::new();
    let (place, _) = tokio::join!(open(&ours), open(&theirs));
    let backend = backend_for(&runs_in(&[Engine::chosen().program()]), Path::new("/none"));
    backend.sweep(&ours.0, &|name| name != THREAD).await.unwrap();
    assert_eq!(ours.containers().len(), 1);
    backend.sweep(&ours.0, &|_| true).await.unwrap();
    assert_eq!((ours.containers().len(), theirs.containers().len()), (0, 1));
    place.erase().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a container engine"]
async fn attachments_diffs_and_clean_ups_need_no_shared_folder() {
    let cleanup = ContainerCleanup::new();
    let remote = TempDir::new().unwrap();
    std::fs::set_permissions(remote.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let repository = Repository::new("/remote");
    let mount = format!("--volume={}:/remote", remote.path().display());
    let place = place(&cleanup, &Folder::Clone(repository.clone()), &[mount]);
    place.open().await.unwrap();
    sh(
        &cleanup,
        "git init -q --bare -b main /remote; git clone -q /remote .; git checkout -qb main; echo one >a; git add a",
    );
    sh(&cleanup, "git commit -qm one; git push -qu origin main; echo two >a");
    assert_eq!(place.check_repository(&repository).await.unwrap(), "main");

    let bytes: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let path = place.save_attachment("F1", "dump.bin", bytes.clone().into()).await.unwrap();
    let mut fetched = Vec::new();
    place.fetch(path.to_str().unwrap(), &mut fetched, 4 << 20).await.unwrap();
    assert!(fetched == bytes);
    for (path, words) in [(path.to_str().unwrap(), "limit of 1 KiB"), ("../home", "outside"), ("b", "no file")] {
        let error = place.fetch(path, &mut Vec::new(), 1024).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    let FolderDiff::Changed { summary } = place.diff(&mut Vec::new(), 8 << 20).await.unwrap() else {
        panic!("no changes")
    };
    assert!(summary.starts_with("1 file changed"), "{summary}");

    assert_eq!(place.clean_up().await.unwrap(), CleanUp::Kept(Unsaved::Uncommitted));
    place.open().await.unwrap();
    sh(&cleanup, "git commit -qam two; git push -q");
    assert_eq!(place.clean_up().await.unwrap(), CleanUp::Removed);
    assert!(cleanup.containers().is_empty() && !engine(&["volume", "ls", "--quiet"]).contains(&cleanup.0));
}

//! Real programs under the real supervisor.
#![cfg(target_os = "linux")]

use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use turnwatch::process::{Child, Error, Leftovers, Program, Site, TerminalSize};

use crate::support::sites::{backend, bot, local_site, only_path};

const HOUR: Duration = Duration::from_hours(1);
/// Leaves an orphan that has a session of its own and no environment, and ignores SIGTERM, and prints its id.
const SPAWN_ORPHAN: &str = r#"echo $(setsid env -i sh -c 'trap "" TERM; echo $$; exec sleep 600 >/dev/null' &)"#;

async fn open(folder: &Path, thread: &str) -> Site {
    let site = local_site(folder, thread, None, only_path());
    site.open().await.unwrap();
    site
}

async fn site() -> (TempDir, Site) {
    let folder = TempDir::new().unwrap();
    let site = open(folder.path(), "thread").await;
    (folder, site)
}

pub fn shell(script: &str) -> Program {
    Program::new(["sh", "-c", script])
}

/// Starts a script, and reads the process ids that it prints, one on each line.
async fn start<const N: usize>(site: &Site, script: &str) -> (Child, [i32; N]) {
    let mut child = site.spawn(shell(script)).unwrap();
    let mut lines = BufReader::new(&mut child.output).lines();
    let mut pids = [0; N];
    for pid in &mut pids {
        *pid = lines.next_line().await.unwrap().unwrap().parse().unwrap();
    }
    (child, pids)
}

fn alive(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

#[tokio::test]
async fn a_program_gets_its_folder_its_input_and_only_the_given_environment() {
    let (_folder, site) = site().await;
    let script = r#"read line; echo "$line $PWD $EXTRA ${CARGO-unset}"; echo oops >&2; exit 3"#;
    let mut child = site.spawn(Program { environment: vec![("EXTRA".into(), "x".into())], ..shell(script) }).unwrap();
    child.input.write_all(b"hello\n").await.unwrap();
    let mut output = String::new();
    child.output.read_to_string(&mut output).await.unwrap();
    assert_eq!(output, format!("hello {} x unset\n", site.folder().display()));
    assert_eq!(child.handle.wait().await.to_string(), "exited with status 3:\noops");
}

#[tokio::test]
async fn an_exit_names_its_cause() {
    let (_folder, site) = site().await;
    let killed = site.run(shell("kill -9 0"), 10).await.unwrap().ending;
    assert_eq!((killed.code, killed.to_string()), (None, "was killed by SIGKILL".to_owned()));
    for terminal in [None, Some(TerminalSize { rows: 24, columns: 80 })] {
        let missing = site.run(Program { terminal, ..Program::new(["no-such-agent"]) }, 10).await.unwrap().ending;
        assert!(missing.to_string().contains("no-such-agent: No such file"), "{missing}");
    }
    assert!(matches!(site.run(Program::new(["yes"]), 10).await, Err(Error::TooLarge(10))));
}

#[tokio::test]
async fn hanging_up_ends_a_frozen_program_and_what_escaped_it() {
    let (_folder, site) = site().await;
    let (mut child, pids) = start::<2>(&site, &format!("{SPAWN_ORPHAN}; echo $$; exec sleep 600")).await;
    signal(pids[1], Signal::STOP);
    child.input.write_all(b"never read").await.unwrap();
    drop(child.input);
    assert!(child.handle.wait().await.confirmed);
    assert_eq!(pids.map(alive), [false; 2]);
}

#[tokio::test]
async fn output_ends_with_the_program_though_its_child_holds_the_pipe() {
    let (_folder, site) = site().await;
    let output = site.run(shell("setsid sleep 600 & echo $!"), 100).await.unwrap();
    assert!(output.ending.success());
    assert!(!alive(String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()));
}

#[tokio::test]
async fn what_a_killed_supervisor_left_is_ended() {
    let (_folder, site) = site().await;
    let (mut child, pids) = start::<3>(&site, "echo $PPID; setsid sleep 600 & echo $!; echo $$; wait").await;
    signal(pids[0], Signal::KILL);
    let ending = child.handle.wait().await;
    assert!(ending.confirmed && ending.to_string().contains("contact"), "{ending}");
    assert_eq!(pids.map(alive), [false; 3]);
}

#[tokio::test]
async fn closing_spares_other_threads_and_a_sweep_spares_claimed_threads_and_other_bots() {
    let (folder, (_other_folder, other_bot)) = (TempDir::new().unwrap(), site().await);
    let sites = [open(folder.path(), "1").await, open(folder.path(), "10").await, other_bot];
    let script = format!("{SPAWN_ORPHAN}; exec sleep 600");
    let started = futures_util::future::join_all(sites.iter().map(|site| start::<1>(site, &script))).await;
    let living = || started.iter().map(|(_, [pid])| alive(*pid)).collect::<Vec<_>>();

    sites[0].close().await.unwrap();
    assert_eq!(living(), [false, true, true]);
    backend(folder.path()).sweep(&bot(folder.path()), &|name| name != "10").await.unwrap();
    assert_eq!(living(), [false, true, true]);
    backend(folder.path()).sweep(&bot(folder.path()), &|_| true).await.unwrap();
    assert_eq!(living(), [false, false, true]);
}

#[tokio::test]
async fn each_kind_of_leftover_is_ended_and_the_program_lives_on() {
    let (_folder, site) = site().await;
    let detached = "setsid sh -c 'echo $$; sleep 600; :'";
    let (child, pids) =
        start::<4>(&site, &format!("echo $$; {SPAWN_ORPHAN}; sleep 600 & echo $!; {detached}; read _")).await;
    for (which, expected) in [
        (Leftovers::Orphans, [true, false, true, true]),
        (Leftovers::Detached, [true, false, true, false]),
        (Leftovers::All, [true, false, false, false]),
    ] {
        assert_eq!(child.handle.end_leftovers(which, HOUR).await.unwrap(), 1, "{which:?}");
        assert_eq!(pids.map(alive), expected, "{which:?}");
    }
}

#[tokio::test]
async fn a_leftover_from_before_the_given_age_is_spared() {
    let (_folder, site) = site().await;
    let (child, [old]) = start(&site, "(sh -c 'sleep 0.1; echo $$; exec sleep 600' &); read _").await;
    assert_eq!(child.handle.end_leftovers(Leftovers::All, Duration::ZERO).await.unwrap(), 0);
    assert!(alive(old));
}

#[tokio::test]
async fn a_terminal_has_its_size_and_turns_control_c_into_a_signal() {
    let (_folder, site) = site().await;
    let program = Program {
        terminal: Some(TerminalSize { rows: 30, columns: 100 }),
        ..shell("stty size </dev/tty >&2; exec cat")
    };
    let mut child = site.spawn(program).unwrap();
    let mut lines = BufReader::new(child.output).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "30 100");
    child.input.write_all(b"hi\r").await.unwrap();
    for _echo_then_copy in 0..2 {
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "hi");
    }
    child.input.write_all(b"\x03").await.unwrap();
    assert_eq!(child.handle.wait().await.to_string(), "was killed by SIGINT");
}

#[tokio::test]
async fn files_are_written_and_read_within_a_limit() {
    let (_folder, site) = site().await;
    let path = site.state_folder().join("a/b");
    assert_eq!(site.read(&path, 4).await.unwrap(), None);
    site.write(&path, b"four".to_vec()).await.unwrap();
    assert_eq!(site.read(&path, 4).await.unwrap().unwrap(), b"four");
    assert!(matches!(site.read(&path, 3).await, Err(Error::TooLarge(3))));
}

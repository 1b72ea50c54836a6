//! Finds the processes that a program made, and ends them.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::table::{ProcessEntry, ProcessTable, uptime};
use super::{Marker, SUPERVISE};
use crate::process::{ATTACH, HOST, TOOL_SOCKET_PREFIX};

/// The time for an agent to save its session.
pub const GRACE: Duration = Duration::from_secs(1);
/// The time for a command to remove its lock files, while someone waits to hear that it has ended.
pub const SHORT_GRACE: Duration = Duration::from_millis(200);
/// How long SIGKILL is repeated. A process that outlasts this is another user's, or stuck in the kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// The time for a command that its agent has stopped to exit by itself. It then gets as long again to die of SIGKILL.
const WRITER_GRACE: Duration = Duration::from_millis(800);
/// How often [`end_writers`] looks, which takes a pass over every process.
const WRITER_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Which of a program's descendants count as left behind. The variants' names are part of an operation on the wire.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Leftovers {
    /// Those whose parent has gone, with their descendants.
    Orphans,
    /// The orphans, and those in a session other than the program's, which is how agents run commands.
    Detached,
    /// Every descendant.
    All,
}

/// Ends what `find` lists, until it lists nothing: first with SIGTERM, and after `grace` with SIGKILL.
pub fn end_all(grace: Duration, mut find: impl FnMut() -> io::Result<Vec<ProcessEntry>>) -> io::Result<()> {
    let began = Instant::now();
    loop {
        let found = find()?;
        let elapsed = began.elapsed();
        if found.is_empty() {
            return Ok(());
        } else if elapsed > grace + KILL_TIMEOUT {
            return Err(io::Error::other(format!("{} of them could not be killed", found.len())));
        }
        let in_grace = elapsed < grace;
        for process in &found {
            if in_grace {
                // A stopped process handles no SIGTERM until it is continued.
                process.signal(Signal::TERM);
                process.signal(Signal::CONT);
            } else {
                process.signal(Signal::KILL);
            }
        }
        let until = if in_grace { grace } else { elapsed + SHORT_GRACE };
        while began.elapsed() < until && found.iter().any(ProcessEntry::is_alive) {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// The marker on the command line of a process that runs this subcommand of turnwatch.
fn marker_argument(process: &ProcessEntry, subcommand: &str) -> Option<Vec<u8>> {
    let mut arguments = process.arguments().into_iter().skip(1);
    if arguments.next()? == subcommand.as_bytes() { arguments.next() } else { None }
}

/// Whether the process is the supervisor of a program that `marker` covers.
fn is_supervisor(process: &ProcessEntry, marker: &Marker) -> bool {
    marker_argument(process, SUPERVISE).is_some_and(|owner| marker.covers(&owner))
}

/// Ends everything under these markers, whether or not its host and its supervisor are still there.
pub fn sweep(markers: &[Marker]) -> io::Result<()> {
    if cfg!(not(target_os = "linux")) {
        return Ok(());
    }
    let is_covered =
        |owner: Option<Vec<u8>>| owner.is_some_and(|owner| markers.iter().any(|marker| marker.covers(&owner)));
    let mut known = Vec::new();
    end_all(GRACE, || {
        let table = ProcessTable::read()?;
        // An agent may have restarted the bot, which then carries the marker itself.
        let spared = table.ancestry(std::process::id().cast_signed());
        let mut roots: Vec<_> = std::mem::take(&mut known).into_iter().filter(ProcessEntry::is_alive).collect();
        let mut hosts = Vec::new();
        for process in table.0.iter().filter(|process| !spared.contains(&process.pid)) {
            if is_covered(marker_argument(process, HOST)) {
                // Its children are supervisors, which have to outlast it.
                hosts.push(*process);
            } else if is_covered(marker_argument(process, SUPERVISE)) {
                // A supervisor stays to adopt orphans, and exits once its program has. One with no program yet must
                // start none.
                if table.children(process.pid).next().is_none() {
                    process.signal(Signal::TERM);
                }
                process.signal(Signal::CONT);
                roots.extend(table.children(process.pid));
            } else if is_covered(process.variable(Marker::VARIABLE)) {
                roots.push(*process);
            }
        }
        known = table.trees(roots.into_iter().filter(|root| !spared.contains(&root.pid)));
        Ok([hosts, known.clone()].concat())
    })
}

/// Waits for the processes whose output goes to a path that has one of `path_parts` in it, and kills those that stay.
///
/// Returns whether they are gone.
pub fn end_writers(path_parts: &[String]) -> io::Result<bool> {
    if cfg!(not(target_os = "linux")) {
        return Ok(true);
    }
    let is_writer = |process: &ProcessEntry| {
        process.output_paths().any(|path| path_parts.iter().any(|part| path.to_string_lossy().contains(part)))
    };
    let began = Instant::now();
    let mut has_killed = false;
    loop {
        let writers: Vec<_> = ProcessTable::read()?.0.into_iter().filter(is_writer).collect();
        if writers.is_empty() {
            return Ok(true);
        }
        if has_killed && began.elapsed() >= 2 * WRITER_GRACE {
            return Ok(false);
        }
        if began.elapsed() >= WRITER_GRACE {
            for writer in &writers {
                writer.signal(Signal::KILL);
            }
            has_killed = true;
        }
        std::thread::sleep(WRITER_POLL_INTERVAL);
    }
}

/// The parts that follow `marker` in the markers of running processes. For a bot's marker, they name its sites.
pub fn list_marked(marker: &Marker) -> io::Result<BTreeSet<String>> {
    let mut parts = BTreeSet::new();
    if cfg!(not(target_os = "linux")) {
        return Ok(parts);
    }
    for process in ProcessTable::read()?.0 {
        let on_command_line = marker_argument(&process, SUPERVISE).or_else(|| marker_argument(&process, HOST));
        let owner = on_command_line.or_else(|| process.variable(Marker::VARIABLE));
        parts.extend(owner.and_then(|owner| marker.next_part(&owner)));
    }
    Ok(parts)
}

/// Ends what the program with `marker` has left behind within the last `age`, and counts the process trees.
pub fn end_leftovers(marker: &Marker, which: Leftovers, age: Duration) -> io::Result<u32> {
    let since = uptime()?.saturating_sub(age);
    let table = ProcessTable::read()?;
    let supervisors = table.0.iter().filter(|process| is_supervisor(process, marker));
    // A supervisor's child has the same command line until it becomes the program.
    let supervisor = supervisors.min_by_key(|process| (process.started, process.pid));
    let supervisor = supervisor.ok_or_else(|| io::Error::other("the program is no longer running"))?.pid;
    // Every other child of the supervisor is a descendant of the program that it adopted.
    let Some(program) = table.children(supervisor).min_by_key(|child| (child.started, child.pid)) else { return Ok(0) };

    let mut known = leftovers(&table, program, which, since);
    let pids: HashSet<_> = known.iter().map(|process| process.pid).collect();
    let trees = known.iter().filter(|process| !pids.contains(&process.parent)).count();
    if trees > 0 {
        end_all(SHORT_GRACE, || {
            let table = ProcessTable::read()?;
            // What a dying leftover starts is soon an orphan. What the program starts meanwhile is left to it.
            known.retain(ProcessEntry::is_alive);
            known = table.trees(known.iter().copied().chain(leftovers(&table, program, Leftovers::Orphans, since)));
            Ok(known.clone())
        })?;
    }
    Ok(trees.try_into().unwrap_or(u32::MAX))
}

/// The leftovers that started at `since` or later, with their descendants.
///
/// An orphan from before `since`, such as a server from an earlier turn, is spared with all that it starts.
fn leftovers(table: &ProcessTable, program: ProcessEntry, which: Leftovers, since: Duration) -> Vec<ProcessEntry> {
    let mut roots: Vec<_> = table.children(program.parent).filter(|orphan| orphan.pid != program.pid).collect();
    let mut descendants = table.trees(table.children(program.pid));
    descendants.retain(|process| process.started >= since && !is_tool_server(process));
    match which {
        Leftovers::Orphans => {}
        Leftovers::Detached => roots.extend(descendants.iter().filter(|process| process.session != program.session)),
        Leftovers::All => roots.extend(descendants),
    }
    table.trees(roots.into_iter().filter(|root| root.started >= since))
}

/// Whether this is the pipe by which an agent reaches its tools for Slack.
///
/// Some agents start it only with their first prompt, so it can be as young as a leftover.
fn is_tool_server(process: &ProcessEntry) -> bool {
    matches!(&process.arguments()[..], [_, command, socket, ..]
        if command == ATTACH.as_bytes() && socket.starts_with(TOOL_SOCKET_PREFIX.as_bytes()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs::File;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn only_the_process_that_writes_to_a_named_file_is_killed() {
        let folder = tempfile::tempdir().unwrap();
        let writer_of = |name: &str| {
            let output = File::create(folder.path().join(name)).unwrap();
            Command::new("sleep").arg("600").stdout(output).spawn().unwrap()
        };
        let mut stopped = writer_of("stopped.output");
        let mut spared = writer_of("spared.output");
        // An agent may delete the file while its command still runs.
        let path = folder.path().join("stopped.output");
        std::fs::remove_file(&path).unwrap();

        let are_gone = end_writers(&[path.to_string_lossy().into_owned()]).unwrap();
        let spared_status = spared.try_wait().unwrap();
        spared.kill().unwrap();
        spared.wait().unwrap();
        assert!(are_gone);
        assert_eq!(spared_status, None);
        assert_eq!(stopped.wait().unwrap().signal(), Some(Signal::KILL.as_raw()));
    }
}

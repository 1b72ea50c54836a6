//! The machine's processes, from Linux's `/proc`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use procfs_core::process::Stat;
use procfs_core::{FromRead, Uptime};
use rustix::process::{Pid, Signal};

/// One running process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProcessEntry {
    pub pid: i32,
    pub parent: i32,
    /// The id of its session, in the kernel's sense of the word.
    pub session: i32,
    /// When it started, since boot. Ids are reused, but no other process has both this and the same id.
    pub started: Duration,
}

impl ProcessEntry {
    /// Gives `None` if the process has exited.
    fn read(pid: i32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        Self::from_stat(&stat, rustix::param::clock_ticks_per_second())
    }

    fn from_stat(stat: &Stat, ticks_per_second: u64) -> Option<Self> {
        // A process whose first OS thread has exited looks like a zombie while its others run.
        if matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1 {
            return None;
        }
        let started = Duration::from_millis(stat.starttime * 1000 / ticks_per_second);
        Some(Self { pid: stat.pid, parent: stat.ppid, session: stat.session, started })
    }

    pub fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.started == self.started)
    }

    /// Signals this very process, never a later one with its id. Whether it worked shows in the next listing.
    pub fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        #[cfg(target_os = "linux")]
        if let Ok(pinned) = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()) {
            if self.is_alive() {
                rustix::process::pidfd_send_signal(pinned, signal).ok();
            }
            return;
        }
        if self.is_alive() {
            rustix::process::kill_process(pid, signal).ok();
        }
    }

    /// The command line, which need not be UTF-8.
    pub fn arguments(&self) -> Vec<Vec<u8>> {
        self.strings("cmdline")
    }

    /// A variable of the environment that the process started with.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let value = |entry: &Vec<u8>| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec());
        self.strings("environ").iter().find_map(value)
    }

    /// The files that its stdout and stderr go to. There are none for a process that is another user's.
    pub fn output_paths(&self) -> impl Iterator<Item = PathBuf> {
        [1, 2].into_iter().filter_map(|descriptor| fs::read_link(format!("/proc/{}/fd/{descriptor}", self.pid)).ok())
    }

    /// The NUL-separated strings of a file in `/proc`. A process that has exited, or is another user's, has none.
    fn strings(&self, file: &str) -> Vec<Vec<u8>> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid)).unwrap_or_default();
        bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
    }
}

/// The live processes at one moment.
pub struct ProcessTable(pub Vec<ProcessEntry>);

impl ProcessTable {
    pub fn read() -> io::Result<Self> {
        let entries = fs::read_dir("/proc").map_err(|error| io::Error::other(format!("cannot list /proc: {error}")))?;
        let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(Self(pids.filter_map(ProcessEntry::read).collect()))
    }

    pub fn children(&self, pid: i32) -> impl Iterator<Item = ProcessEntry> {
        self.0.iter().copied().filter(move |process| process.parent == pid)
    }

    /// The roots and all their descendants, parents first.
    pub fn trees(&self, roots: impl IntoIterator<Item = ProcessEntry>) -> Vec<ProcessEntry> {
        let mut seen = HashSet::new();
        let mut found: Vec<_> = roots.into_iter().filter(|root| seen.insert(root.pid)).collect();
        let mut next = 0;
        while let Some(&ProcessEntry { pid, .. }) = found.get(next) {
            found.extend(self.children(pid).filter(|child| seen.insert(child.pid)));
            next += 1;
        }
        found
    }

    /// The ids of a process and its ancestors.
    pub fn ancestry(&self, pid: i32) -> Vec<i32> {
        let parent = |pid: &i32| self.0.iter().find(|process| process.pid == *pid).map(|process| process.parent);
        // The table is not read at one instant, so reused ids could make a cycle.
        std::iter::successors(Some(pid), parent).take(self.0.len() + 1).collect()
    }
}

/// The time since boot, on the clock of [`ProcessEntry::started`].
pub fn uptime() -> io::Result<Duration> {
    Ok(Uptime::from_file("/proc/uptime").map_err(io::Error::other)?.uptime_duration())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(state: &str, threads: u32) -> Stat {
        let rest = " 0".repeat(28);
        let line =
            format!("7 (a) Z 1 (b) {state} 5 7 3 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 {threads} 0 250 1000 1{rest}");
        Stat::from_read(line.as_bytes()).unwrap()
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let expected = ProcessEntry { pid: 7, parent: 5, session: 3, started: Duration::from_millis(2500) };
        assert_eq!(ProcessEntry::from_stat(&stat("S", 1), 100), Some(expected));
    }

    #[test]
    fn a_zombie_is_gone_unless_its_other_threads_run() {
        assert!(ProcessEntry::from_stat(&stat("Z", 1), 100).is_none());
        assert!(ProcessEntry::from_stat(&stat("Z", 2), 100).is_some());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_later_process_with_the_same_id_is_not_signalled() {
        use std::os::unix::process::ExitStatusExt;
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let process = ProcessEntry::read(child.id().cast_signed()).unwrap();
        ProcessEntry { started: process.started - Duration::from_secs(1), ..process }.signal(Signal::KILL);
        process.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}

//! The machine's processes, from Linux's `/proc`.

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, Signal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub session: i32,
    /// Since boot. With the id, it names one process for good.
    pub started: Duration,
}

impl Process {
    /// `None` if it has exited.
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        Self::parse(pid, &String::from_utf8_lossy(&stat), rustix::param::clock_ticks_per_second())
    }

    fn parse(pid: i32, stat: &str, ticks_per_second: u64) -> Option<Self> {
        // The name comes first, in brackets, and may hold anything.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_ascii_whitespace().collect();
        let &[state, parent, _, session, .., threads, _, started] = fields.get(..20)? else { return None };
        // A process whose first thread has exited looks like a zombie while its others run.
        if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
            return None;
        }
        let started = Duration::from_millis(started.parse::<u64>().ok()? * 1000 / ticks_per_second);
        Some(Self { pid, parent: parent.parse().ok()?, session: session.parse().ok()?, started })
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

    pub fn arguments(&self) -> Vec<Vec<u8>> {
        self.strings("cmdline")
    }

    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        let value = |entry: &Vec<u8>| Some(entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_vec());
        self.strings("environ").iter().find_map(value)
    }

    /// Empty for a process that has exited, or that is another user's.
    fn strings(&self, file: &str) -> Vec<Vec<u8>> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid)).unwrap_or_default();
        bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
    }
}

/// The live processes at one moment.
pub struct Table(pub Vec<Process>);

impl Table {
    pub fn read() -> io::Result<Self> {
        let entries = fs::read_dir("/proc").map_err(|error| io::Error::other(format!("cannot list /proc: {error}")))?;
        let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        Ok(Self(pids.filter_map(Process::read).collect()))
    }

    pub fn children(&self, pid: i32) -> impl Iterator<Item = Process> {
        self.0.iter().copied().filter(move |process| process.parent == pid)
    }

    /// The roots and all their descendants, parents first.
    pub fn trees(&self, roots: impl IntoIterator<Item = Process>) -> Vec<Process> {
        let mut seen = HashSet::new();
        let mut found: Vec<_> = roots.into_iter().filter(|root| seen.insert(root.pid)).collect();
        let mut next = 0;
        while let Some(&Process { pid, .. }) = found.get(next) {
            found.extend(self.children(pid).filter(|child| seen.insert(child.pid)));
            next += 1;
        }
        found
    }

    /// A process and its ancestors.
    pub fn lineage(&self, pid: i32) -> Vec<i32> {
        let parent = |pid: &i32| self.0.iter().find(|process| process.pid == *pid).map(|process| process.parent);
        std::iter::successors(Some(pid), parent).take(self.0.len() + 1).collect()
    }
}

/// The time since boot, on the clock of [`Process::started`].
pub fn uptime() -> io::Result<Duration> {
    let text = fs::read_to_string("/proc/uptime")?;
    let seconds = text.split_whitespace().next().and_then(|seconds| seconds.parse().ok());
    seconds.map(Duration::from_secs_f64).ok_or_else(|| io::Error::other("/proc/uptime holds no time"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(state: &str, threads: u32) -> String {
        format!("7 (a) Z 1 (b) {state} 5 7 3 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 {threads} 0 250 1000 1")
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let expected = Process { pid: 7, parent: 5, session: 3, started: Duration::from_millis(2500) };
        assert_eq!(Process::parse(7, &stat("S", 1), 100), Some(expected));
    }

    #[test]
    fn a_zombie_is_gone_unless_its_other_threads_run() {
        assert!(Process::parse(7, &stat("Z", 1), 100).is_none());
        assert!(Process::parse(7, &stat("Z", 2), 100).is_some());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_later_process_with_the_same_id_is_not_signalled() {
        use std::os::unix::process::ExitStatusExt;
        let mut child = std::process::Command::new("sleep").arg("600").spawn().unwrap();
        let process = Process::read(child.id().cast_signed()).unwrap();
        Process { started: process.started - Duration::from_secs(1), ..process }.signal(Signal::KILL);
        process.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}

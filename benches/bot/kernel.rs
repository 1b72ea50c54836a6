//! What Linux says of a process. Memory is in KiB.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Pid;
use turnwatch::conversation::ThreadId;

pub struct Process(PathBuf);

impl Process {
    pub fn with_id(pid: Pid) -> Self {
        Self(Path::new("/proc").join(pid.as_raw_nonzero().to_string()))
    }

    /// The running bot, which is the benchmark's only child.
    pub fn bot() -> Self {
        let mut children = Self::with_id(rustix::process::getpid()).children();
        assert_eq!(children.len(), 1, "one bot runs at a time");
        children.remove(0)
    }

    /// The `turnwatch host` or `turnwatch supervise` process of a thread, which has the thread in its marker.
    pub fn of_thread(subcommand: &str, thread: &ThreadId) -> Self {
        let is_wanted = |process: &Self| match Vec::from_iter(text(&process.0.join("cmdline")).split('\0'))[..] {
            [_, own, marker, ..] => own == subcommand && marker.contains(&format!("/{thread}/")),
            _ => false,
        };
        Self::all().find(is_wanted).expect("the thread has an agent")
    }

    fn all() -> impl Iterator<Item = Self> {
        fs::read_dir("/proc").unwrap().flatten().map(|entry| Self(entry.path()))
    }

    fn children(&self) -> Vec<Self> {
        let pid = self.status("Pid");
        Self::all().filter(|process| field(&process.0.join("status"), "PPid") == Some(pid)).collect()
    }

    /// A zombie has no memory, so it counts as dead.
    /// Looks about every millisecond.
    pub async fn exited(&self) {
        while self.is_alive() {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    }

    pub fn is_alive(&self) -> bool {
        field(&self.0.join("status"), "VmRSS").is_some()
    }

    pub fn memory(&self) -> u64 {
        self.status("VmRSS")
    }

    pub fn peak_memory(&self) -> u64 {
        self.status("VmHWM")
    }

    /// Its PSS, which only root may read if the process hides its memory.
    pub fn proportional_memory(&self) -> Option<u64> {
        field(&self.0.join("smaps_rollup"), "Pss")
    }

    /// Of all its threads.
    pub fn context_switches(&self) -> u64 {
        let threads = fs::read_dir(self.0.join("task")).unwrap().flatten().map(|entry| entry.path().join("status"));
        let kinds = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
        threads.flat_map(|status| kinds.map(|kind| field(&status, kind))).flatten().sum()
    }

    fn status(&self, name: &str) -> u64 {
        field(&self.0.join("status"), name).unwrap_or_else(|| panic!("{} has no {name}", self.0.display()))
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// Empty for a process that has ended.
fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

fn field(file: &Path, name: &str) -> Option<u64> {
    text(file)
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

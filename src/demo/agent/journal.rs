//! A session of the scripted agent is a file that lists what happened in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// One line of a session's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalEntry {
    pub at: SystemTime,
    pub session: String,
    /// The agent's process.
    pub pid: u32,
    pub what: JournalItem,
}

/// What happened in a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JournalItem {
    Started,
    Resumed,
    Prompt(String),
    Cancel,
    /// A command began, with this process id.
    Command(u32),
}

/// The open file of one session.
pub(super) struct Journal {
    pub session: String,
    /// How many prompts the session has had.
    pub prompts: usize,
    file: File,
}

impl Journal {
    /// Begins a new session in the folder.
    pub fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let session = uuid::Uuid::new_v4().to_string();
        let file = File::options().append(true).create_new(true).open(path(folder, &session))?;
        let mut journal = Self { session, prompts: 0, file };
        journal.record(JournalItem::Started)?;
        Ok(journal)
    }

    /// Opens a session that an earlier process began.
    pub fn resume(folder: &Path, session: &str) -> io::Result<Self> {
        let session = uuid::Uuid::parse_str(session).map_err(io::Error::other)?.to_string();
        let path = path(folder, &session);
        let prompts = entries(&path)?.iter().filter(|entry| matches!(entry.what, JournalItem::Prompt(_))).count();
        let mut journal = Self { session, prompts, file: File::options().append(true).open(path)? };
        journal.record(JournalItem::Resumed)?;
        Ok(journal)
    }

    /// Adds a line to the file.
    pub fn record(&mut self, what: JournalItem) -> io::Result<()> {
        if let JournalItem::Prompt(_) = what {
            self.prompts += 1;
        }
        let entry =
            JournalEntry { at: SystemTime::now(), session: self.session.clone(), pid: std::process::id(), what };
        self.file.write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
    }
}

/// What happened in all the sessions in a folder, oldest first.
pub fn history(folder: &Path) -> io::Result<Vec<JournalEntry>> {
    let mut all = Vec::new();
    for file in fs::read_dir(folder)? {
        all.extend(entries(&file?.path())?);
    }
    all.sort_by_key(|entry| entry.at);
    Ok(all)
}

fn path(folder: &Path, session: &str) -> PathBuf {
    folder.join(format!("{session}.jsonl"))
}

/// Reads a session's file. A last line that is still being written is left out.
fn entries(path: &Path) -> io::Result<Vec<JournalEntry>> {
    let bytes = fs::read(path)?;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.map(|line| Ok(serde_json::from_slice(line)?)).collect()
}

//! Single requests to the far side.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Leftovers, Marker, files, terminate};
use crate::process::Error;

/// The exit status for a file that does not exist.
pub const NOTHING: u8 = 44;
/// The exit status for a file that is over its limit.
pub const TOO_LARGE: u8 = 45;

#[derive(Clone, Serialize, Deserialize)]
pub enum SiteOp {
    Open {
        make: Vec<PathBuf>,
        folder: PathBuf,
    },
    Environment,
    Read {
        path: PathBuf,
        limit: u64,
    },
    ReadInside {
        folder: PathBuf,
        path: PathBuf,
        limit: u64,
    },
    Write {
        path: PathBuf,
    },
    WriteInside {
        folder: PathBuf,
        path: PathBuf,
    },
    Erase {
        folder: PathBuf,
    },
    #[serde(rename = "EndStrays")]
    EndLeftovers {
        marker: Marker,
        which: Leftovers,
        age: Duration,
    },
    Sweep {
        marker: Marker,
    },
    /// Lists the parts that follow `marker` in the markers of running processes.
    ListMarked {
        marker: Marker,
    },
}

pub enum Answer {
    Json(Vec<u8>),
    Content(File),
}

impl SiteOp {
    /// These wait for processes to die, which is no work for the bot's few threads.
    pub fn ends_processes(&self) -> bool {
        matches!(self, Self::EndLeftovers { .. } | Self::Sweep { .. })
    }

    pub fn reply_limit(&self) -> Option<u64> {
        match self {
            Self::Read { limit, .. } | Self::ReadInside { limit, .. } => Some(*limit),
            _ => None,
        }
    }

    /// Gives nothing for a file that does not exist.
    pub fn perform(self, input: &mut dyn Read) -> Result<Option<Answer>, Error> {
        match self {
            Self::Open { make, folder } => json(files::open(&make, &folder)?),
            Self::Environment => json(environment()),
            Self::Read { path, limit } => Ok(files::read(&path, limit)?.map(Answer::Content)),
            Self::ReadInside { folder, path, limit } => {
                Ok(files::read_inside(&folder, &path, limit)?.map(Answer::Content))
            }
            Self::Write { path } => json(files::write(&path, input)?),
            Self::WriteInside { folder, path } => json(files::write_inside(&folder, &path, input)?),
            Self::Erase { folder } => json(files::erase(&folder)?),
            Self::EndLeftovers { marker, which, age } => {
                json(terminate::end_leftovers(&marker, which, age).map_err(unended)?)
            }
            Self::Sweep { marker } => json(terminate::sweep(&marker).map_err(unended)?),
            Self::ListMarked { marker } => json(terminate::list_marked(&marker).map_err(unended)?),
        }
    }
}

fn json(value: impl Serialize) -> Result<Option<Answer>, Error> {
    Ok(Some(Answer::Json(serde_json::to_vec(&value).expect("a reply is plain data"))))
}

fn unended(error: io::Error) -> Error {
    Error::because("cannot end the agent's processes", error)
}

fn environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub fn serve(json: &str) -> io::Result<ExitCode> {
    let operation: SiteOp = serde_json::from_str(json).map_err(|error| {
        io::Error::other(format!("the turnwatch where the agent runs is not of the bot's version: {error}"))
    })?;
    match operation.perform(&mut io::stdin()) {
        Ok(Some(Answer::Json(reply))) => io::stdout().write_all(&reply)?,
        Ok(Some(Answer::Content(mut file))) => _ = io::copy(&mut file, &mut io::stdout())?,
        Ok(None) => return Ok(NOTHING.into()),
        Err(Error::TooLarge(_)) => return Ok(TOO_LARGE.into()),
        Err(error) => return Err(io::Error::other(error)),
    }
    io::stdout().flush()?;
    Ok(ExitCode::SUCCESS)
}

//! Single operations on the files and the processes of a site.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Leftovers, Marker, files, terminate};
use crate::config::Environment;
use crate::process::Error;
use crate::process::transfer::{FileSource, REPLY_BYTES, Sink, blocking, copy_at_most, copy_file};

/// The exit status for a file that does not exist. Only the first release's bot reads it.
const NO_FILE_STATUS: u8 = 44;
/// The exit status for a file that is over its limit. Only the first release's bot reads it.
const TOO_LARGE_STATUS: u8 = 45;

/// One operation on the files or the processes of a site. Its JSON is the argument of [`SiteOp::SUBCOMMAND`].
#[derive(Clone, Serialize, Deserialize)]
pub enum SiteOp {
    /// Makes the folders in `make`, and checks that the working folder can be opened.
    Open { make: Vec<PathBuf>, folder: PathBuf },
    /// Lists the variables that a process has at the site. Only the first release's bot asks for it.
    Environment,
    /// Reads a file of up to `limit` bytes.
    Read { path: PathBuf, limit: u64 },
    /// Reads a file that must be inside `folder`.
    ReadInside { folder: PathBuf, path: PathBuf, limit: u64 },
    /// Writes the input to a file.
    Write { path: PathBuf },
    /// Writes the input to a file inside `folder`, and follows no link on the way.
    WriteInside { folder: PathBuf, path: PathBuf },
    /// Deletes a folder with all that it holds.
    Erase { folder: PathBuf },
    /// Ends what one program has left behind within the last `age`, and counts the process trees.
    #[serde(rename = "EndStrays")]
    EndLeftovers { marker: Marker, which: Leftovers, age: Duration },
    /// Ends the processes whose output goes to a path that has one of `path_parts` in it, and says if they are gone.
    EndWriters { path_parts: Vec<String> },
    /// Ends every process that `marker` covers.
    Sweep { marker: Marker },
    /// Ends every process that one of the markers covers, and says why if some are left.
    SweepAll { markers: Vec<Marker> },
    /// Lists the parts that follow `marker` in the markers of running processes.
    ListMarked { marker: Marker },
}

/// What an operation gives back.
enum OpReply {
    Json(Vec<u8>),
    /// The file that was asked for, open for reading.
    File(File),
    /// The file that was asked for does not exist.
    NoFile,
}

impl SiteOp {
    /// The subcommand that performs an operation. The name must stay, since an agent's image has its own copy of the
    /// binary, which may be older.
    pub const SUBCOMMAND: &str = "chore";

    /// The limit on the reply's size, if the operation has its own.
    fn reply_limit(&self) -> Option<u64> {
        match self {
            Self::Read { limit, .. } | Self::ReadInside { limit, .. } => Some(*limit),
            _ => None,
        }
    }

    /// Performs the operation in this process. `input` is the content for one that writes.
    fn perform(self, input: &mut dyn Read) -> Result<OpReply, Error> {
        match self {
            Self::Open { make, folder } => json(files::open(&make, &folder)?),
            Self::Environment => json(Environment::current().0),
            Self::Read { path, limit } => Ok(files::read(&path, limit)?.map_or(OpReply::NoFile, OpReply::File)),
            Self::ReadInside { folder, path, limit } => {
                Ok(files::read_inside(&folder, &path, limit)?.map_or(OpReply::NoFile, OpReply::File))
            }
            Self::Write { path } => json(files::write(&path, input)?),
            Self::WriteInside { folder, path } => json(files::write_inside(&folder, &path, input)?),
            Self::Erase { folder } => json(files::erase(&folder)?),
            Self::EndLeftovers { marker, which, age } => {
                json(terminate::end_leftovers(&marker, which, age).map_err(cannot_end)?)
            }
            Self::EndWriters { path_parts } => json(terminate::end_writers(&path_parts).map_err(cannot_end)?),
            Self::Sweep { marker } => json(terminate::sweep(&[marker]).map_err(cannot_end)?),
            Self::SweepAll { markers } => {
                json(terminate::sweep(&markers).map_err(|error| cannot_end(error).to_string()))
            }
            Self::ListMarked { marker } => json(terminate::list_marked(&marker).map_err(cannot_end)?),
        }
    }

    /// Performs the operation in this process but away from the async thread, and reads its JSON reply.
    pub async fn call<T: DeserializeOwned>(self) -> Result<T, Error> {
        let mut reply = Vec::new();
        self.perform_into(FileSource::NONE, &mut reply).await?;
        serde_json::from_slice(&reply).map_err(|error| Error::because("a reply was not understood", error))
    }

    /// Like [`Self::call`], but passes the reply on as it comes. Gives false for a file that does not exist.
    pub async fn perform_into(self, input: FileSource, sink: Sink<'_>) -> Result<bool, Error> {
        let limit = self.reply_limit().unwrap_or(REPLY_BYTES);
        let perform = move || match input {
            FileSource::Bytes(bytes) => self.perform(&mut bytes.as_slice()),
            FileSource::File(mut file) => self.perform(&mut file),
        };
        match blocking(perform).await? {
            OpReply::Json(reply) => copy_at_most(reply.as_slice(), sink, limit).await?,
            OpReply::File(file) => copy_file(file, sink, limit).await?,
            OpReply::NoFile => return Ok(false),
        }
        Ok(true)
    }
}

fn json(value: impl Serialize) -> Result<OpReply, Error> {
    Ok(OpReply::Json(serde_json::to_vec(&value).expect("a reply is plain data")))
}

fn cannot_end(error: io::Error) -> Error {
    Error::because("cannot end the agent's processes", error)
}

/// Performs the operation that `json` holds, with stdin as its input and stdout for its reply.
pub fn serve(json: &str) -> io::Result<ExitCode> {
    let operation: SiteOp = serde_json::from_str(json).map_err(|error| {
        io::Error::other(format!("the turnwatch where the agent runs is not of the bot's version: {error}"))
    })?;
    match operation.perform(&mut io::stdin()) {
        Ok(OpReply::Json(reply)) => io::stdout().write_all(&reply)?,
        Ok(OpReply::File(mut file)) => _ = io::copy(&mut file, &mut io::stdout())?,
        Ok(OpReply::NoFile) => return Ok(NO_FILE_STATUS.into()),
        Err(Error::TooLarge(_)) => return Ok(TOO_LARGE_STATUS.into()),
        Err(error) => return Err(io::Error::other(error)),
    }
    io::stdout().flush()?;
    Ok(ExitCode::SUCCESS)
}

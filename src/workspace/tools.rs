//! A few POSIX tools, run at a site.

use std::path::{Path, PathBuf};

use super::{BOT_FOLDER, Error};
use crate::process::{Program, ProgramOutput, Site};

/// The limit on a command's output. It is enough for the branches of a very large repository.
pub const OUTPUT_BYTES: u64 = 32 << 20;

/// A path as the argument of a command.
pub fn path_argument(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A command's output as text, without its last line end.
pub fn trimmed(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_end().to_owned()
}

/// Gives a program's output if it has succeeded. `what` names the program in an error.
pub fn checked(what: &str, ProgramOutput { stdout, ending }: ProgramOutput) -> Result<Vec<u8>, Error> {
    if ending.success() { Ok(stdout) } else { Err(Error::Failed { what: what.to_owned(), ending }) }
}

/// Runs a command that must succeed, and gives its output.
pub async fn run(site: &Site, command: &[&str]) -> Result<String, Error> {
    checked(command[0], site.run(Program::new(command.iter().copied()), OUTPUT_BYTES).await?).map(trimmed)
}

/// Deletes files and folders, if they exist.
pub async fn remove(site: &Site, paths: &[PathBuf]) -> Result<(), Error> {
    let paths: Vec<_> = paths.iter().map(|path| path_argument(path)).collect();
    let command: Vec<_> = ["rm", "-rf", "--"].into_iter().chain(paths.iter().map(String::as_str)).collect();
    run(site, &command).await.map(drop)
}

/// Whether a folder is missing, or holds nothing but attachments.
pub async fn is_empty(site: &Site, folder: &Path) -> Result<bool, Error> {
    let names = run(site, &["sh", "-c", r#"[ ! -e "$0" ] || ls -A "$0""#, &path_argument(folder)]).await?;
    Ok(names.lines().all(|name| name == BOT_FOLDER))
}

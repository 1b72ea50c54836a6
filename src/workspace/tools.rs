//! Commands other than git that run at a site, and the locks on its files.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{BOT_FOLDER, Error};
use crate::offload::Offload;
use crate::process::{Program, ProgramOutput, Site};

/// The limit on a command's output. It is enough for the branches of a very large repository.
pub const OUTPUT_BYTES: u64 = 32 << 20;

/// A path as the argument of a command.
pub fn path_argument(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// A command's output as text, without the white space at its end.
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

/// Deletes all that a folder holds but its attachments.
pub async fn remove_contents(site: &Site, folder: &Path) -> Result<(), Error> {
    let script = r#"[ ! -e "$0" ] || find "$0" -mindepth 1 -maxdepth 1 ! -name "$1" -exec rm -rf {} +"#;
    run(site, &["sh", "-c", script, &path_argument(folder), BOT_FOLDER]).await.map(drop)
}

/// Waits until nobody else has the lock in this file. Dropping the result lets the next one in.
pub async fn lock(path: PathBuf) -> io::Result<File> {
    let lock = move || {
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
        let file = File::options().create(true).append(true).open(path)?;
        file.lock()?;
        Ok(file)
    };
    Offload::Threads.io(lock).await
}

/// Whether a folder is missing, or holds nothing but attachments.
pub async fn is_empty(site: &Site, folder: &Path) -> Result<bool, Error> {
    let names = run(site, &["sh", "-c", r#"[ ! -e "$0" ] || ls -A "$0""#, &path_argument(folder)]).await?;
    Ok(names.lines().all(|name| name == BOT_FOLDER))
}

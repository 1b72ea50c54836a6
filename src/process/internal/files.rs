//! Files at a site. An agent may be changing them at the same moment.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags, mkdirat, openat, renameat};
use rustix::io::Errno;

use crate::process::Error;

/// The flags for reading a file. Without `NONBLOCK`, opening a named pipe would wait for a writer.
const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Makes the error "cannot VERB PATH: CAUSE".
fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::because(format_args!("cannot {verb} {}", path.display()), error)
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn open_folder(folder: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(folder, FOLDER, Mode::empty())?)
}

/// Makes the folders in `make`, and checks that the working folder can be opened.
pub fn open(make: &[PathBuf], folder: &Path) -> Result<(), Error> {
    make.iter().try_for_each(|path| make_private(path).map_err(cannot("make", path)))?;
    open_folder(folder).map(drop).map_err(cannot("open the working folder", folder))
}

/// Opens a regular file of up to `limit` bytes, or gives `None` if there is none.
pub fn read(path: &Path, limit: u64) -> Result<Option<File>, Error> {
    check_opened(path, rustix::fs::open(path, READING, Mode::empty()).map_err(Into::into), limit)
}

/// Like [`read`], for a file that must be inside `folder`.
///
/// Links that stay inside are resolved first. The result is then opened without following any, so one that is
/// swapped in meanwhile is refused.
pub fn read_inside(folder: &Path, path: &Path, limit: u64) -> Result<Option<File>, Error> {
    let real_folder = folder.canonicalize().map_err(cannot("open", folder))?;
    let wanted = folder.join(path);
    // The nearest part that exists decides, so that the answer tells nothing about files outside.
    let nearest = wanted.ancestors().find_map(|part| part.canonicalize().ok());
    if !nearest.is_some_and(|nearest| nearest.starts_with(&real_folder)) {
        return Err(Error::Other(format!("{} is outside the working folder", path.display())));
    }
    let opened = wanted.canonicalize().and_then(|real| {
        let (parent, name) =
            open_parent(&real_folder, real.strip_prefix(&real_folder).unwrap_or(&real), MissingFolders::Fail)?;
        Ok(openat(parent, name, READING | OFlags::NOFOLLOW, Mode::empty())?)
    });
    check_opened(path, opened, limit)
}

/// Checks that what was opened is a regular file within the limit.
///
/// The file may still grow, so whoever reads it has to mind the limit too.
fn check_opened(path: &Path, opened: io::Result<OwnedFd>, limit: u64) -> Result<Option<File>, Error> {
    let file = match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => File::from(opened.map_err(cannot("read", path))?),
    };
    let metadata = file.metadata().map_err(cannot("read", path))?;
    if !metadata.is_file() {
        return Err(Error::Other(format!("{} is not a regular file", path.display())));
    }
    if metadata.len() > limit { Err(Error::TooLarge(limit)) } else { Ok(Some(file)) }
}

/// Writes a file, with the folders above it.
pub fn write(path: &Path, input: &mut dyn Read) -> Result<(), Error> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::Other(format!("{} names no file", path.display())));
    };
    make_private(parent).and_then(|()| replace(&open_folder(parent)?, name, input)).map_err(cannot("write", path))
}

/// Like [`write()`], for a path relative to `folder`. No link is followed.
pub fn write_inside(folder: &Path, path: &Path, input: &mut dyn Read) -> Result<(), Error> {
    open_parent(folder, path, MissingFolders::Make)
        .and_then(|(parent, name)| replace(&parent, name, input))
        .map_err(cannot("write", path))
}

/// Replaces a file. Readers see all of the file or none, and a link in its place is replaced rather than followed.
fn replace(parent: &OwnedFd, name: &OsStr, input: &mut dyn Read) -> io::Result<()> {
    let temporary = format!(".draft-{:016x}", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(parent, &temporary, flags, Mode::from_raw_mode(0o644))?);
    let written = io::copy(input, &mut file).and_then(|_| Ok(renameat(parent, &temporary, parent, name)?));
    if written.is_err() {
        rustix::fs::unlinkat(parent, &temporary, rustix::fs::AtFlags::empty())?;
    }
    written
}

/// What to do about a folder that a path leads through, and that does not exist.
#[derive(PartialEq)]
enum MissingFolders {
    Make,
    Fail,
}

/// Opens the folder that holds `path`, one name at a time and through no link. Also gives the path's last name.
fn open_parent<'a>(folder: &Path, path: &'a Path, missing: MissingFolders) -> io::Result<(OwnedFd, &'a OsStr)> {
    let mut names = Vec::new();
    for part in path.components() {
        let Component::Normal(name) = part else { return Err(io::Error::other("it is outside the working folder")) };
        names.push(name);
    }
    let last = names.pop().unwrap_or(OsStr::new("."));
    let mut parent = open_folder(folder)?;
    for name in names {
        if missing == MissingFolders::Make {
            match mkdirat(&parent, name, Mode::from_raw_mode(0o755)) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        parent = openat(&parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok((parent, last))
}

/// Deletes a folder with all that it holds, if it exists.
pub fn erase(folder: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        // Build tools leave read-only folders.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_writable(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        removed => removed,
    }
    .map_err(cannot("remove", folder))
}

/// Makes a folder, and every folder in it, writable.
fn make_writable(folder: &Path) -> io::Result<()> {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

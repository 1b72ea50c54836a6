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

/// Opening a named pipe would otherwise wait for a writer.
const READING: OFlags = OFlags::RDONLY.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::because(format_args!("cannot {verb} {}", path.display()), error)
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn open_folder(folder: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(folder, FOLDER, Mode::empty())?)
}

pub fn open(make: &[PathBuf], folder: &Path) -> Result<(), Error> {
    make.iter().try_for_each(|path| make_private(path).map_err(cannot("make", path)))?;
    open_folder(folder).map(drop).map_err(cannot("open the working folder", folder))
}

pub fn read(path: &Path, limit: u64) -> Result<Option<File>, Error> {
    content(path, rustix::fs::open(path, READING, Mode::empty()).map_err(Into::into), limit)
}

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
        let (parent, name) = descend(&real_folder, real.strip_prefix(&real_folder).unwrap_or(&real), false)?;
        Ok(openat(parent, name, READING | OFlags::NOFOLLOW, Mode::empty())?)
    });
    content(path, opened, limit)
}

/// The file may still grow, so whoever reads it has to mind the limit too.
fn content(path: &Path, opened: io::Result<OwnedFd>, limit: u64) -> Result<Option<File>, Error> {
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

pub fn write(path: &Path, input: &mut dyn Read) -> Result<(), Error> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(Error::Other(format!("{} names no file", path.display())));
    };
    make_private(parent).and_then(|()| replace(&open_folder(parent)?, name, input)).map_err(cannot("write", path))
}

pub fn write_inside(folder: &Path, path: &Path, input: &mut dyn Read) -> Result<(), Error> {
    descend(folder, path, true).and_then(|(parent, name)| replace(&parent, name, input)).map_err(cannot("write", path))
}

/// Readers see all of the file or none, and a link in its place is replaced rather than followed.
fn replace(parent: &OwnedFd, name: &OsStr, input: &mut dyn Read) -> io::Result<()> {
    let draft = format!(".draft-{:016x}", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(parent, &draft, flags, Mode::from_raw_mode(0o644))?);
    let written = io::copy(input, &mut file).and_then(|_| Ok(renameat(parent, &draft, parent, name)?));
    if written.is_err() {
        rustix::fs::unlinkat(parent, &draft, rustix::fs::AtFlags::empty())?;
    }
    written
}

/// Opens the folder that holds `path`, one plain name at a time.
fn descend<'a>(folder: &Path, path: &'a Path, make: bool) -> io::Result<(OwnedFd, &'a OsStr)> {
    let names = path.components().map(|part| if let Component::Normal(name) = part { Some(name) } else { None });
    let mut names: Vec<_> =
        names.collect::<Option<_>>().ok_or_else(|| io::Error::other("it is outside the working folder"))?;
    let last = names.pop().unwrap_or(OsStr::new("."));
    let mut parent = open_folder(folder)?;
    for name in names {
        match make.then(|| mkdirat(&parent, name, Mode::from_raw_mode(0o755))) {
            None | Some(Ok(()) | Err(Errno::EXIST)) => {}
            Some(Err(error)) => return Err(error.into()),
        }
        parent = openat(&parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok((parent, last))
}

pub fn erase(folder: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        // Build tools leave read-only folders.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        removed => removed,
    }
    .map_err(cannot("remove", folder))
}

fn unlock(folder: &Path) -> io::Result<()> {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}

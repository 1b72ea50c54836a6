//! One bot to a folder.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{Error, Result};

pub(super) const FILE: &str = "turnwatch.lock";

/// Held for as long as the bot runs. The system releases it however the bot ends.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Makes the folder if need be, for its owner only.
    pub fn take(dir: &Path) -> Result<Self> {
        if let Some(parent) = dir.parent() {
            fs::create_dir_all(parent).map_err(Error::file(parent))?;
        }
        fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(Error::file(dir))?;
        let path = dir.join(FILE);
        let mut file = private_file(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(dir.to_owned())),
            Err(TryLockError::Error(error)) => return Err(Error::file(path)(error)),
        }
        let holder = format!("{} {}", std::process::id(), pid_namespace());
        file.set_len(0).and_then(|()| file.write_all(holder.as_bytes())).map_err(Error::file(path))?;
        Ok(Self { _file: file })
    }

    /// Whether a bot runs on this folder, and its process id if that means the same here as there.
    pub fn holder(dir: &Path) -> Result<Option<Option<i32>>> {
        let path = dir.join(FILE);
        let file = match File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(Error::file(&path))?,
        };
        if file.try_lock_shared().is_ok() {
            return Ok(None);
        }
        let holder = fs::read_to_string(&path).map_err(Error::file(path))?;
        let here = holder.split_once(' ').filter(|(_, namespace)| *namespace == pid_namespace());
        Ok(Some(here.and_then(|(pid, _)| pid.parse().ok())))
    }
}

/// Empty where the system has no such thing.
fn pid_namespace() -> String {
    fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

/// Opens or makes a file, and leaves it readable by its owner only.
pub(super) fn private_file(path: &Path) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
    let private = |file: File| file.set_permissions(fs::Permissions::from_mode(0o600)).map(|()| file);
    file.and_then(private).map_err(Error::file(path))
}

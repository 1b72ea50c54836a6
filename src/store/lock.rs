//! The lock that keeps a second bot out of `storage.dir`.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{Error, Result};

/// The lock file's name. It holds the bot's process id and PID namespace.
pub(super) const FILE: &str = "turnwatch.lock";

/// The lock on a folder, held for as long as the bot runs. The system releases it however the bot ends.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

/// The bot that holds a folder's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockHolder {
    /// The process with this id.
    Process(i32),
    /// A process whose id means nothing here, as in another container.
    Unreachable,
}

impl Lock {
    /// Locks the folder. If the folder is missing, it is made for its owner only.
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

    /// The bot that runs on this folder, if any.
    pub fn holder(dir: &Path) -> Result<Option<LockHolder>> {
        let path = dir.join(FILE);
        let file = match File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(Error::file(&path))?,
        };
        if file.try_lock_shared().is_ok() {
            return Ok(None);
        }
        let holder = fs::read_to_string(&path).map_err(Error::file(path))?;
        if let Some((pid, namespace)) = holder.split_once(' ')
            && namespace == pid_namespace()
            && let Ok(pid) = pid.parse()
        {
            return Ok(Some(LockHolder::Process(pid)));
        }
        Ok(Some(LockHolder::Unreachable))
    }
}

/// The name of this process's PID namespace. It is empty on a system that has none.
fn pid_namespace() -> String {
    fs::read_link("/proc/self/ns/pid").unwrap_or_default().display().to_string()
}

/// Opens or makes a file, and leaves it readable by its owner only.
pub(super) fn private_file(path: &Path) -> Result<File> {
    let file =
        File::options().write(true).create(true).truncate(false).mode(0o600).open(path).map_err(Error::file(path))?;
    file.set_permissions(fs::Permissions::from_mode(0o600)).map_err(Error::file(path))?;
    Ok(file)
}

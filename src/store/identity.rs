//! The id that tells this bot's processes, containers and volumes from those of other bots on the same machine.

use secrecy::SecretSlice;

use super::{Database, Error, Result};
use crate::conversation::{ThreadId, Ts};

/// The ids by which a bot knows its own processes, containers and volumes.
#[derive(Clone, Debug)]
pub struct BotIdentity {
    /// A random id, made with the database.
    pub id: String,
    /// Set if the database had threads in format 1.
    pub former: Option<FormerIdentity>,
}

/// How the bot was known while its database had format 1.
#[derive(Clone, Debug)]
pub struct FormerIdentity {
    /// A hash of `storage.dir`. Another bot may have the same, since each can have a file system of its own.
    pub id: String,
    /// The newest thread of that time.
    newest_root: Ts,
}

impl BotIdentity {
    /// The id in the name of a thread's volume. A volume can't be renamed, so older threads keep the former id.
    pub fn volume_id(&self, thread: &ThreadId) -> &str {
        match &self.former {
            Some(former) if thread.root <= former.newest_root => &former.id,
            _ => &self.id,
        }
    }
}

impl Database {
    /// The ids of the bot that this database belongs to.
    pub fn bot_identity(&self) -> Result<BotIdentity> {
        let identity = self.one("SELECT id, former_id, former_newest_root FROM bot", [], |row| {
            let former = match row.get("former_id")? {
                Some(id) => Some(FormerIdentity { id, newest_root: row.get("former_newest_root")? }),
                None => None,
            };
            Ok(BotIdentity { id: row.get("id")?, former })
        })?;
        identity.ok_or_else(|| Error::Damaged { path: self.path.clone(), cause: "it has no bot id".into() })
    }

    /// The random secret from which the key of each of the bot's hosts is made.
    pub fn host_secret(&self) -> Result<SecretSlice<u8>> {
        let secret = self.one("SELECT secret FROM bot", [], |row| row.get::<_, Vec<u8>>("secret"))?;
        let missing = || Error::Damaged { path: self.path.clone(), cause: "it has no secret".into() };
        secret.map(SecretSlice::from).ok_or_else(missing)
    }
}

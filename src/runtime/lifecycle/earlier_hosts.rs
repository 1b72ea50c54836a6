//! What a start finds in the database about the hosts that an earlier run has left.

use crate::conversation::{Actor, ThreadId};
use crate::runtime::place::SweepScope;
use crate::runtime::settings::BotSettings;
use crate::store::Store;

/// Which hosts a start keeps, and where it looks for the others.
#[derive(Default)]
pub struct EarlierHosts {
    /// The threads that have a host, each with the actor for whom it holds its agent slot.
    pub slots: Vec<(ThreadId, Actor)>,
    pub scope: SweepScope,
}

impl EarlierHosts {
    pub fn read(store: &Store, unfinished: &[ThreadId], settings: &BotSettings) -> Self {
        let mut hosts = Self::default();
        for thread in unfinished {
            // A thread that can't be read claims nothing, and is reported when it is loaded.
            let Ok(Some(stored)) = store.read().thread(thread) else { continue };
            let Some(requester) = stored.saved.host_requester() else { continue };
            hosts.slots.push((thread.clone(), requester.clone()));
            if settings.leads_to_host(&stored.saved) {
                hosts.scope.claimed.insert(thread.clone());
            } else {
                hosts.scope.former_places.extend(stored.saved.host_location());
            }
        }
        hosts
    }
}

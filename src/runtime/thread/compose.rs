//! Carries out the commands to compose a prompt and to read for the agent: checks the person's access, then asks Slack.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::conversation::notice::TurnFailure;
use crate::conversation::prompt::PromptDraft;
use crate::conversation::reading::AgentRead;
use crate::conversation::{Input, ThreadId};
use crate::process::FileSource;
use crate::runtime::access::{AccessControl, AccessStatus};
use crate::runtime::place::Place;
use crate::runtime::settings::CurrentSettings;
use crate::slack::compose::{AttachmentFolder, Composer};
use crate::slack::{Slack, causes};
use crate::store::Store;

/// Composes the prompts of all threads.
#[derive(Clone)]
pub struct PromptComposer {
    slack: Slack,
    store: Store,
    access: AccessControl,
    settings: CurrentSettings,
}

impl PromptComposer {
    pub fn new(slack: Slack, store: Store, access: AccessControl, settings: CurrentSettings) -> Self {
        Self { slack, store, access, settings }
    }

    /// Gives the input that tells the thread its prompt, or why there is none. The prompt's files go to `place`.
    pub async fn compose(self, thread: ThreadId, place: Option<Arc<dyn Place>>, draft: PromptDraft) -> Input {
        match self.access.wait_for_status(&thread.channel, &draft.requester).await {
            AccessStatus::Kept => {}
            AccessStatus::Lost(loss) => return Input::AccessLost(vec![loss]),
            AccessStatus::Unknown => return Input::ComposeFailed(draft.id, TurnFailure::AccessUnknown),
        }
        let place = if draft.prose { place } else { None };
        self.composer(&thread, place.as_ref()).compose(draft).await
    }

    /// Gives the input that tells the thread what its agent has asked to read. A thread's files go to `place`.
    pub async fn read(self, thread: ThreadId, place: Option<Arc<dyn Place>>, read: AgentRead) -> Input {
        let result = match self.access.status(&thread.channel, &read.reader).await {
            AccessStatus::Kept => self.composer(&thread, place.as_ref()).read_for_agent(&read).await,
            AccessStatus::Lost(_) | AccessStatus::Unknown => Err(causes::READER_NOT_CONFIRMED.to_owned()),
        };
        Input::Read(read.call, result.map_err(|cause| format!("Nothing was read: {cause}.")))
    }

    fn composer<'a>(&'a self, thread: &'a ThreadId, place: Option<&'a Arc<dyn Place>>) -> Composer<'a> {
        Composer {
            slack: &self.slack,
            store: &self.store,
            thread,
            folder: place.map(|place| place as &dyn AttachmentFolder),
            file_limit: self.settings.get().config.limits.file_bytes,
        }
    }
}

impl AttachmentFolder for Arc<dyn Place> {
    fn save_file<'a>(&'a self, id: &'a str, name: &'a str, file: File) -> BoxFuture<'a, Result<PathBuf, String>> {
        self.save_attachment(id, name, FileSource::File(file)).map_err(|error| error.to_string()).boxed()
    }

    fn save_text<'a>(&'a self, id: &'a str, name: &'a str, text: String) -> BoxFuture<'a, Result<PathBuf, String>> {
        self.save_attachment(id, name, FileSource::Bytes(text.into_bytes())).map_err(|error| error.to_string()).boxed()
    }
}

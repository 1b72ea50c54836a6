//! Renders a row in such a way that no row can wedge the bot.
//!
//! The work is done on a thread of its own, within a time limit. The row is marked in the database meanwhile, so that the
//! next start knows which row was in hand if the whole process went down. The mark is gone before any call to Slack,
//! so a kill during a call or an outage counts against no row. It is not synced, since it need only outlive the process.

use std::time::Duration;

use tokio::sync::Mutex;
use tracing::debug;

use super::scheduler::Attempt;
use crate::clock::awake_timeout;
use crate::conversation::Write;
use crate::offload;
use crate::slack::Slack;
use crate::slack::parts::{Divider, PostParts};
use crate::slack::render::Speech;
use crate::slack::wording::{self, causes};
use crate::store::{Change, Store};

/// A row that was in hand at this many crashes in a row is not rendered that way again.
const MAX_CRASHES: u32 = 2;
/// Many times what the largest row takes.
const TIME_LIMIT: Duration = Duration::from_secs(20);

pub struct Renderer {
    slack: Slack,
    store: Store,
    /// Rows that were in hand at one crash take turns, so that the next crash counts only against the guilty one.
    suspects: Mutex<()>,
}

pub enum RenderError {
    /// The row is at fault, in this way.
    Unrenderable(String),
    /// The machine is at fault, in this way.
    NotNow(String),
}

impl Renderer {
    pub fn new(slack: Slack, store: Store) -> Self {
        Self { slack, store, suspects: Mutex::default() }
    }

    /// The parts of the flight's row. They are made once, and kept for the row's later flights.
    pub async fn parts<'a>(&self, attempt: &'a Attempt) -> Result<&'a PostParts, RenderError> {
        if let Some(parts) = attempt.parts.get() {
            return Ok(parts);
        }
        let row = &attempt.row;
        if row.crashes >= MAX_CRASHES {
            return Err(RenderError::Unrenderable(causes::RENDERING_CRASHED.to_owned()));
        }
        let name = match &*row.write {
            Write::Show { notice, .. } if let Some(user) = wording::person_in(notice) => self.slack.name(user).await,
            _ => String::new(),
        };
        let _turn = if row.crashes > 0 { Some(self.suspects.lock().await) } else { None };
        if let Err(error) = self.store.commit(Change::Crashes { row: row.id, count: row.crashes + 1 }).await {
            debug!("a row is rendered without its mark, since {error}");
        }
        let rendered = awake_timeout(TIME_LIMIT, self.store.offload().run(self.job(attempt, name))).await;
        self.store.commit_unawaited(Change::Crashes { row: row.id, count: 0 });
        match rendered {
            Ok(Ok(parts)) => Ok(attempt.parts.get_or_init(|| parts)),
            Ok(Err(error @ offload::Error::NoThread(_))) => Err(RenderError::NotNow(error.to_string())),
            Ok(Err(offload::Error::Panicked)) => Err(RenderError::Unrenderable(causes::OWN_BUG.to_owned())),
            Err(_) => Err(RenderError::Unrenderable(causes::RENDERING_TIMED_OUT.to_owned())),
        }
    }

    /// `name` is that of the person whom the notice names.
    fn job(&self, attempt: &Attempt, name: String) -> impl FnOnce() -> PostParts + use<> {
        let row = attempt.row.clone();
        let bare = attempt.bare;
        let words = self.slack.words();
        let spool = self.store.spool().clone();
        move || {
            let speech = match &*row.write {
                Write::Show { notice, .. } if row.form.raw_from.is_some() => words.unformatted(notice),
                Write::Show { post, notice } => words.notice(&row.thread, *post, notice, &name),
                Write::Upload { file, .. } => Speech::File(file.clone()),
                _ => unreachable!("only a write that shows something is rendered"),
            };
            Divider { words: &words, spool: &spool, form: &row.form, bare, posted: row.part }.divide(speech)
        }
    }
}

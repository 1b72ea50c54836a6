//! Renders a row in such a way that no row can hang or keep crashing the bot.
//!
//! The work is done on an OS thread of its own, within a time limit. The row's count of crashes is raised in the
//! database meanwhile, so that the next start knows which row was being rendered if the whole process went down. The
//! count is reset before any call to Slack, so a kill during a call or an outage counts against no row. It is not
//! synced, since it need only outlive the process.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tracing::debug;

use super::call::Attempt;
use crate::clock::awake_timeout;
use crate::conversation::Write;
use crate::offload;
use crate::slack::Slack;
use crate::slack::parts::{PostParts, PostSplitter};
use crate::slack::render::PostLayout;
use crate::slack::wording::{self, causes};
use crate::store::{Change, Store};

/// A row that was being rendered at this many crashes in a row is not rendered that way again.
const MAX_CRASHES: u32 = 2;
/// How long rendering may take, which is many times what the largest row needs.
const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Turns rows into the parts of their posts.
pub struct Renderer {
    slack: Slack,
    store: Store,
    /// Rows that were being rendered at a crash take turns, so that the next crash counts only against its cause.
    after_crash: Mutex<()>,
}

/// Why a row was not rendered.
pub enum RenderError {
    /// The row is at fault, in this way.
    Unrenderable(String),
    /// The machine is at fault, in this way.
    NotNow(String),
}

impl Renderer {
    pub fn new(slack: Slack, store: Store) -> Self {
        Self { slack, store, after_crash: Mutex::default() }
    }

    /// The parts of the attempt's row. They are made once, and kept for the row's later attempts.
    pub async fn parts<'a>(&self, attempt: &'a Attempt) -> Result<&'a PostParts, RenderError> {
        if let Some(parts) = attempt.parts.get() {
            return Ok(parts);
        }
        let row = &attempt.row;
        if row.crashes >= MAX_CRASHES {
            return Err(RenderError::Unrenderable(causes::RENDERING_CRASHED.to_owned()));
        }
        let people = if let Write::Show { notice, .. } = &*row.write { wording::people_in(notice) } else { Vec::new() };
        let names = join_all(people.into_iter().map(|user| self.slack.name(user))).await;
        let _guard = if row.crashes > 0 { Some(self.after_crash.lock().await) } else { None };
        if let Err(error) = self.store.commit(Change::Crashes { row: row.id, count: row.crashes + 1 }).await {
            debug!("a row is rendered without counting a crash, since {error}");
        }
        let rendered = awake_timeout(TIME_LIMIT, self.store.offload().run(self.job(attempt, names))).await;
        self.store.commit_unawaited(Change::Crashes { row: row.id, count: 0 });
        match rendered {
            Ok(Ok(parts)) => Ok(attempt.parts.get_or_init(|| parts)),
            Ok(Err(error @ offload::Error::NoThread(_))) => Err(RenderError::NotNow(error.to_string())),
            Ok(Err(offload::Error::Panicked)) => Err(RenderError::Unrenderable(causes::OWN_BUG.to_owned())),
            Err(_) => Err(RenderError::Unrenderable(causes::RENDERING_TIMED_OUT.to_owned())),
        }
    }

    /// The work of rendering. `names` are those of the people whom the notice names.
    fn job(&self, attempt: &Attempt, names: Vec<String>) -> impl FnOnce() -> PostParts + use<> {
        let row = attempt.row.clone();
        let plain_style = attempt.plain_style;
        let wording = self.slack.wording();
        let spool = self.store.spool().clone();
        move || {
            let layout = match &*row.write {
                Write::Show { notice, .. } if row.fallbacks.raw_from.is_some() => wording.unformatted(notice),
                Write::Show { post, notice } => wording.notice(&row.thread, *post, notice, &names),
                Write::Upload { file, .. } => PostLayout::File(file.clone()),
                _ => unreachable!("only a write that shows something is rendered"),
            };
            PostSplitter {
                wording: &wording,
                spool: &spool,
                fallbacks: &row.fallbacks,
                plain_style,
                posted_parts: row.part,
            }
            .split(layout)
        }
    }
}

//! Reads from Slack's history what the socket missed.

mod reader;
mod replay;
mod search;

use std::time::Duration;

use tracing::warn;

pub use self::reader::Reader;
pub use self::search::{read_recent_threads, search_channels};
use super::bot::Bot;
use super::router::Obstacle;
use super::threads::Reception;
use crate::clock::now;
use crate::conversation::{Stop, Time, Ts};
use crate::slack::api::{Failure, Page, Window};
use crate::slack::inbound::Message;
use crate::store;

/// How far back anything is read. Retention never prunes within it.
const WINDOW: Duration = Duration::from_hours(7 * 24);
/// Slack retries an event for five minutes, so one from before a gap can be lost in it. The rest is for the clocks.
const MARGIN: Duration = Duration::from_mins(10);
/// How many pages of one thread or channel are read.
const MAX_PAGES: usize = 100;

/// A time without a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub since: Time,
    pub until: Time,
    /// Nothing from before it is ever run.
    pub first_start: Time,
}

impl Gap {
    fn oldest(&self, bot: &Bot, from: Ts) -> Ts {
        from.max(on_slack(bot, self.first_start.max(now().before(WINDOW))))
    }
}

fn on_slack(bot: &Bot, time: Time) -> Ts {
    bot.clocks().offset.to_slack(time)
}

fn top_level_stop(bot: &Bot, message: &Message) -> Option<Stop> {
    let is_stop = !message.is_reply() && bot.slack.says_stop(message);
    Some(Stop::typed(message.user.as_ref().filter(|_| is_stop)?, message.ts))
}

fn saved(reception: Reception) -> Result<(), Obstacle> {
    match reception {
        Reception::Unsaved(..) => Err(store::Error::Commit("a missed message can't be saved".into()).into()),
        Reception::Saved(_) | Reception::Repeat => Ok(()),
    }
}

/// The pages of a thread or channel from some moment on.
struct Pages {
    window: Option<Window>,
    left: usize,
}

impl Pages {
    fn from(oldest: Ts) -> Self {
        Self { window: Some(Window { oldest: Some(oldest), inclusive: true, ..Window::default() }), left: MAX_PAGES }
    }

    async fn next<F>(&mut self, read: impl FnOnce(Window) -> F) -> Result<Option<Vec<Message>>, Failure>
    where
        F: Future<Output = Result<Page<Message>, Failure>>,
    {
        let Some(window) = self.window.clone() else { return Ok(None) };
        if self.left == 0 {
            warn!("more than {MAX_PAGES} pages were missed, and the rest is left unread");
            return Ok(None);
        }
        let page = read(window.clone()).await?;
        self.left -= 1;
        self.window = page.next.map(|cursor| Window { cursor: Some(cursor), ..window });
        Ok(Some(page.items))
    }

    fn is_complete(&self) -> bool {
        self.window.is_none()
    }
}

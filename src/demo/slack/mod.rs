//! A strict stand-in for Slack, with its Web API and Socket Mode on loopback. The demo, the tests and the benchmarks
//! all run the real bot against it.
//!
//! A [`Person`] acts in the workspace, [`StandIn::inject`] makes it misbehave, and [`StandIn::until`] waits for what
//! the bot does. It keeps its whole history in memory.

mod block_limits;
mod content;
mod events;
mod faults;
mod file;
mod http;
#[cfg(test)]
mod in_process;
mod message;
mod methods;
mod people;
mod rates;
mod socket;
mod typing;
mod workspace;

#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::serve::ListenerExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use content::{ChatContent, TextPart};
pub use faults::{CallFilter, Fault, Injected};
pub use file::SharedFile;
pub use message::{ChatMessage, MessageId, ShownButton};
pub use people::{EventDelivery, MessageDraft, Person, PersonAction};
pub use socket::AckTimes;
pub(super) use typing::unescape;
pub use workspace::{Membership, Openness, Role, SlackWorkspace, WebApiCall};

use crate::conversation::{ChannelId, ThreadId, UserId};

/// The bot's user id.
pub const BOT_USER: &str = "U0TURNWATCH";
/// What people type after an `@` to mention the bot.
pub const BOT_NAME: &str = "turnwatch";
const BOT: &str = "B0TURNWATCH";
const APP: &str = "A0TURNWATCH";
const TEAM: &str = "T0STANDIN01";
const OTHER_TEAM: &str = "T0PARTNER01";

/// How the app is installed.
#[derive(Clone, Debug)]
pub struct Options {
    /// The scopes of the bot token.
    pub scopes: Vec<&'static str>,
    /// Whether calls beyond Slack's published rates get a 429.
    pub rate_limits: bool,
    /// Whether the app is declared an agent, which `agents.sessions.setStatus` needs.
    pub agent_features: bool,
    /// The id of the app whose sockets the app-level token opens. By default it is the bot's own app.
    pub socket_app: &'static str,
    /// How many seconds its timestamps are ahead of this machine's clock. The `Date` of its replies is not.
    pub clock_skew: i64,
    /// The port of `localhost` on which another server speaks TLS for it. Every URL that it gives out then leads there.
    pub tls_port: Option<u16>,
}

impl Default for Options {
    fn default() -> Self {
        let scopes = "app_mentions:read assistant:write channels:history channels:read chat:write commands files:read \
            files:write groups:history groups:read im:history im:read mpim:history mpim:read reactions:read \
            reactions:write usergroups:read users:read";
        Self {
            scopes: scopes.split_whitespace().collect(),
            rate_limits: false,
            agent_features: false,
            socket_app: APP,
            clock_skew: 0,
            tls_port: None,
        }
    }
}

/// A handle to a running stand-in. It serves until [`StandIn::close`], or until its runtime ends.
#[derive(Clone)]
pub struct StandIn(Arc<StandInState>);

/// What the clones of a [`StandIn`] share.
struct StandInState {
    workspace: Mutex<SlackWorkspace>,
    changed: Notify,
    closed: CancellationToken,
}

impl StandIn {
    fn new(workspace: SlackWorkspace) -> Self {
        let workspace = Mutex::new(workspace);
        Self(Arc::new(StandInState { workspace, changed: Notify::new(), closed: CancellationToken::new() }))
    }

    /// Starts serving on a free port of loopback.
    pub async fn start(options: Options) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let slack = Self::new(SlackWorkspace::new(options, listener.local_addr()?));
        let listener = listener.tap_io(|stream| {
            if let Err(error) = stream.set_nodelay(true) {
                tracing::warn!(%error, "the stand-in's small writes may be delayed");
            }
        });
        let closed = slack.0.closed.clone().cancelled_owned();
        tokio::spawn(axum::serve(listener, http::routes(slack.clone())).with_graceful_shutdown(closed).into_future());
        Ok(slack)
    }

    pub fn close(&self) {
        self.0.closed.cancel();
    }

    /// The value for `slack.api_url`.
    pub fn api_url(&self) -> String {
        format!("{}/api", self.lock().origin())
    }

    /// Where it serves plain HTTP.
    pub fn address(&self) -> SocketAddr {
        self.lock().address
    }

    pub fn bot_token(&self) -> String {
        self.lock().bot_token.clone()
    }

    pub fn app_token(&self) -> String {
        self.lock().app_token.clone()
    }

    /// Adds someone to the workspace. Others mention them as `@name`.
    pub fn add_person(&self, id: &str, name: &str, role: Role) -> Person {
        self.change(|workspace| workspace.users.insert(id.into(), workspace::Profile { name: name.into(), role }));
        Person::new(self.clone(), id.into())
    }

    /// Makes a user group, or replaces its members.
    pub fn set_group(&self, id: &str, members: &[&UserId]) {
        self.change(|workspace| workspace.groups.insert(id.into(), members.iter().copied().cloned().collect()));
    }

    /// Makes a channel, or changes whether the bot is in it. A first message also makes one, with the bot in it.
    pub fn set_channel(&self, id: &ChannelId, membership: Membership) {
        self.change(|workspace| workspace.channels.entry(id.clone()).or_default().membership = membership);
    }

    pub fn set_openness(&self, id: &ChannelId, openness: Openness) {
        self.change(|workspace| workspace.channels.entry(id.clone()).or_default().openness = openness);
    }

    /// Adds a message that was posted before the stand-in started. No event tells of it.
    pub fn restore(&self, message: ChatMessage) {
        self.change(|workspace| {
            workspace.add(message);
            workspace.unsent.clear();
        });
    }

    /// The attachment with which Slack previews a link to this message.
    pub fn preview_of(&self, id: &MessageId) -> Value {
        self.read(|workspace| workspace.message(id).map(|message| message.unfurled(workspace)).unwrap_or_default())
    }

    /// The attachment of a message that forwards this one.
    pub fn forward_of(&self, id: &MessageId) -> Value {
        let mut attachment = self.preview_of(id);
        attachment["is_share"] = true.into();
        attachment
    }

    /// Looks at the workspace as it is now.
    pub fn read<T>(&self, look: impl FnOnce(&SlackWorkspace) -> T) -> T {
        look(&self.lock())
    }

    /// Waits until `look` finds something. It looks again after every change.
    pub async fn until<T>(&self, look: impl FnMut(&SlackWorkspace) -> Option<T>) -> T {
        self.watch(&self.0.changed, look).await
    }

    /// Like [`StandIn::until`], but only a change to this thread's messages wakes it, so thousands can wait at once.
    pub async fn until_in<T>(&self, thread: &ThreadId, look: impl FnMut(&SlackWorkspace) -> Option<T>) -> T {
        let changed = self.lock().watchers.entry(thread.clone()).or_default().clone();
        self.watch(&changed, look).await
    }

    async fn watch<T>(&self, changed: &Notify, mut look: impl FnMut(&SlackWorkspace) -> Option<T>) -> T {
        loop {
            let next_change = changed.notified();
            if let Some(found) = self.read(&mut look) {
                return found;
            }
            next_change.await;
        }
    }

    /// Makes a change, then sends the events that it raised.
    fn change<T>(&self, change: impl FnOnce(&mut SlackWorkspace) -> T) -> T {
        let mut workspace = self.lock();
        let result = change(&mut workspace);
        if workspace.driven_clock.is_none() {
            for envelope in std::mem::take(&mut workspace.unsent) {
                self.deliver(&mut workspace, envelope);
            }
        }
        drop(workspace);
        self.0.changed.notify_waiters();
        result
    }

    fn lock(&self) -> MutexGuard<'_, SlackWorkspace> {
        self.0.workspace.lock()
    }
}

/// Text that nobody can guess.
pub(super) fn secret() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// An id that need only be new. The simulation seeds these.
fn fresh_id() -> String {
    format!("{:032X}", fastrand::u128(..))
}

//! Everything that speaks Slack: the socket, the Web API, payloads in and Block Kit out.
//!
//! On the way in, [`socket`] receives envelopes, [`inbound`] parses them, and `translate` makes the core's messages of
//! them. On the way out, [`outbox`] delivers what threads have committed: `wording` chooses the words, `render` makes
//! Block Kit of them, `parts` divides what is too long, and [`api`] makes the calls within the limits of [`rates`].

pub mod api;
pub mod button;
mod client;
pub mod compose;
mod directory;
mod document;
pub mod duplicates;
pub mod history;
pub mod inbound;
mod json;
pub mod live;
mod lookup_error;
#[cfg(test)]
mod loopback;
pub mod markdown;
pub mod mentions;
pub mod outbox;
mod own_posts;
mod parts;
pub mod private;
pub mod rates;
mod render;
pub mod socket;
pub mod top_level;
mod translate;
mod wording;

pub use client::Slack;
pub use directory::AccessRole;
pub use lookup_error::LookupError;
pub use own_posts::PriorCalls;
pub use wording::{
    AdminView, Home, PrivateNotice, ScheduleReply, causes, count, dollars, step_result, thousands, work_state,
};

//! Everything that speaks Slack: the socket, the Web API, payloads in and Block Kit out.

pub mod api;
pub mod button;
mod client;
mod document;
pub mod history;
pub mod inbound;
mod json;
#[cfg(test)]
mod loopback;
pub mod markdown;
pub mod mentions;
pub mod outbox;
mod parts;
mod people;
pub mod rates;
mod render;
pub mod socket;
mod translate;
mod wording;

use client::part_of;
pub use client::{Slack, post_id, post_of};
pub use people::{AccessRole, is_open};
pub use wording::{Private, answer_cut_short, count};

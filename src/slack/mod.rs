//! Everything that speaks Slack: the socket, the Web API, payloads in and Block Kit out.

pub mod api;
pub mod button;
mod client;
mod clock;
mod document;
mod hearing;
pub mod inbound;
mod json;
#[cfg(test)]
mod loopback;
pub mod markdown;
pub mod outbox;
mod parts;
mod people;
pub mod rates;
mod render;
pub mod socket;
mod wording;

use client::part_of;
pub use client::{Slack, post_id, post_of};
pub use people::{Role, is_open};
pub use wording::{Private, answer_cut_short, count};

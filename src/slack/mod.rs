//! Everything that speaks Slack: the socket, the Web API, payloads in and Block Kit out.

pub mod api;
pub mod inbound;
mod json;
#[cfg(test)]
mod loopback;
pub mod markdown;
pub mod socket;

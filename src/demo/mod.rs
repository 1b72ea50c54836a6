//! The demo: a stand-in for Slack, a page to drive it and a scripted agent.

pub mod agent;
pub mod slack;

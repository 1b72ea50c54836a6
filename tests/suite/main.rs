//! Every test that needs the binary or a real agent. They share one executable, which links once.

mod acp;
mod bolt;
mod claude;
mod cluster;
mod codex;
mod conformance;
mod container;
mod conversations;
mod demo;
mod formats;
mod layers;
mod process;
mod pull_requests;
mod real_model;
mod setup;
mod support;
mod terminal;
mod workspace;

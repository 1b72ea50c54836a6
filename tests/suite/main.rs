//! Every test that needs the binary or a real agent. They share one executable, which links once.

mod bolt;
mod codex;
mod conformance;
mod container;
mod process;
mod setup;
mod support;
mod workspace;

//! Every test that needs the binary or a real agent. They share one executable, which links once.

mod bolt;
mod conformance;
mod process;
mod setup;
mod support;
mod workspace;

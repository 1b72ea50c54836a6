//! The settings, as plain values with every default filled in, and the loader that makes them.

mod agent;
mod load;
mod settings;
mod size;

pub use agent::*;
pub use load::{ConfigSource, Error, Inputs, PRESETS, Preset, TokenKind, Variables, absolute, is_remote, read_text};
pub use settings::*;
pub(crate) use size::Size;

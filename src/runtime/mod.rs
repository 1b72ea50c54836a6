//! The shell around the core: a task per live thread that feeds inputs, commits, then acts.

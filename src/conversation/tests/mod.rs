//! Conversations with the core, on virtual time.

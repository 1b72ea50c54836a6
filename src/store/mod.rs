//! SQLite: threads, messages, turns, receipts and the outbox.

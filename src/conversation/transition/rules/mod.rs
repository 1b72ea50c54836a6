//! The work that starts with nobody there: that of triggers, schedules and one-offs.

mod proposals;
mod requests;
mod silence;

pub(super) use self::silence::Silence;

//! The rules, which make requests when nobody is there: [`Triggers`] for alerts, and the [`Scheduler`] for schedules.

mod scheduler;
mod triggers;

pub use self::scheduler::Scheduler;
pub use self::triggers::Triggers;

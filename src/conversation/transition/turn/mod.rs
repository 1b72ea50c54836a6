//! A request's way to the agent, the turn that serves it, and its outcome.

mod dispatch;
mod goal;
mod lifecycle;
mod outcome;
mod passages;
mod placeholder;

pub(super) use self::outcome::TurnEnding;

//! Stop. It is resolved and saved first, and only then carried out.

mod carry_out;
mod own;
mod resolve;

pub(super) use self::own::OwnStop;

//! What the tests share.

pub mod agents;
pub mod bot;
pub mod cluster;
pub mod driver;
pub mod forge;
pub mod model;
pub mod processes;
pub mod sites;

//! The link between the bot and a host, without a process on either side.

mod channel;
mod recording;
mod state;

use secrecy::SecretSlice;

use super::HostAddress;
use crate::conversation::Generation;

fn address_of(site: &str, generation: u32) -> HostAddress {
    HostAddress::derive(&SecretSlice::from(vec![7; 32]), site, Generation(generation))
}

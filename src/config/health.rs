//! The `[health]` section.

use std::net::SocketAddr;

use serde::{Deserialize, Deserializer};

use super::load::values;

/// The keys of `[health]`.
#[derive(Deserialize)]
pub struct HealthSection {
    #[serde(default, deserialize_with = "address")]
    pub listen: Option<SocketAddr>,
}

/// Reads an address and a port. A port alone is on loopback, and `:port` is on every interface.
fn address<'de, D: Deserializer<'de>>(value: D) -> Result<Option<SocketAddr>, D::Error> {
    values::one(value, |text| {
        let written = text.required()?;
        let address = match written.rsplit_once(':') {
            None => format!("127.0.0.1:{written}"),
            Some(("localhost", port)) => format!("127.0.0.1:{port}"),
            Some(("", port)) => format!("0.0.0.0:{port}"),
            Some(_) => written.to_owned(),
        };
        address.parse().map(Some).map_err(|_| text.is_not("an address and port such as \"127.0.0.1:8080\""))
    })
}

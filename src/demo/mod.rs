//! The demo: a stand-in for Slack, a page to drive it and a scripted agent.

pub mod agent;
pub(crate) mod page;
pub mod project;
pub mod slack;

#[cfg(test)]
mod tests {
    pub fn client() -> reqwest::Client {
        #[expect(deprecated, reason = "a client needs a provider, though this one speaks no TLS")]
        let provider = rustls::crypto::ring::default_provider();
        // Another test may have installed it.
        provider.install_default().ok();
        reqwest::Client::builder().no_proxy().build().unwrap()
    }
}

pub fn harness(_agent: &crate::config::Agent, _profile: &crate::config::Profile) -> std::sync::Arc<dyn super::Harness> {
    unimplemented!()
}

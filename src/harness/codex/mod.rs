pub fn harness(_agent: &crate::config::Agent) -> std::sync::Arc<dyn super::Harness> {
    unimplemented!()
}

//! Tells one text from another without keeping its words. Fingerprints are stored, so they never change.

use uuid::Uuid;

pub fn fingerprint(bytes: &[u8]) -> u64 {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, bytes).as_u64_pair().0
}

/// Half of a fingerprint, for where many are saved or people read it.
pub fn short_fingerprint(bytes: &[u8]) -> u32 {
    (fingerprint(bytes) >> 32) as u32
}

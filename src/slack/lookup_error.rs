//! The error of work that reads from both Slack and the database.

use super::api::ApiError;
use crate::store;

/// Slack or the database could not say what a decision depends on.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("Slack did not answer: {0}")]
    Slack(ApiError),
}

impl From<ApiError> for LookupError {
    fn from(cause: ApiError) -> Self {
        Self::Slack(cause)
    }
}

//! What each notice reads like.

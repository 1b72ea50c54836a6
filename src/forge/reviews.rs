//! Reviews, and whether their authors may push, in the shapes that GitHub and Gitea share.

use serde::Deserialize;

use super::Result;
use super::api::MAX_REVIEWS;
use super::client::{Client, encoded};
use crate::conversation::repo::{Review, ReviewerRole, SeenFindings, Verdict};

/// A review.
#[derive(Deserialize)]
pub struct WireReview {
    id: u64,
    user: Option<WireUser>,
    state: String,
    body: String,
    html_url: String,
    /// Whether it counts towards a merge, which takes write access. Only Gitea says so.
    #[serde(default)]
    official: bool,
    /// GitHub has a `state` for this instead.
    #[serde(default)]
    dismissed: bool,
}

/// An account.
#[derive(Deserialize)]
struct WireUser {
    login: String,
}

/// Somebody's right to a repository.
#[derive(Deserialize)]
struct WirePermission {
    permission: String,
}

/// The first [`MAX_REVIEWS`] submitted reviews that have not been seen, without their comments on lines.
pub async fn unseen(client: &Client, mut listed: Vec<WireReview>, seen: &SeenFindings) -> Result<Vec<Review>> {
    listed.retain(|review| !seen.has_review(review.id) && !review.dismissed);
    let mut reviews = Vec::new();
    for WireReview { id, user, state, body, html_url, official, .. } in listed {
        let (Some(verdict), Some(WireUser { login })) = (verdict(&state), user) else { continue };
        let role = role(client, &login, official).await?;
        let link = Some(html_url);
        reviews.push(Review { id, author: login, role, verdict, link, summary: body, comments: Vec::new() });
        if reviews.len() == MAX_REVIEWS {
            break;
        }
    }
    Ok(reviews)
}

/// Whether a reviewer is the bot, may push, or is an outsider.
///
/// Gitea tells only a repository's admins what others may do there, so `is_official` decides if the forge won't say.
async fn role(client: &Client, login: &str, is_official: bool) -> Result<ReviewerRole> {
    if client.account_name("login").await?.is_some_and(|own| own == login) {
        return Ok(ReviewerRole::Bot);
    }
    let path = format!("/repos/{}/collaborators/{}/permission", client.path, encoded(login));
    let right: Option<WirePermission> = client.get_if_visible(&path).await?;
    let may_write = right.map_or(is_official, |right| is_write_access(&right.permission));
    Ok(if may_write { ReviewerRole::Writer } else { ReviewerRole::Outsider })
}

fn is_write_access(permission: &str) -> bool {
    matches!(permission, "write" | "maintain" | "admin" | "owner")
}

/// What a review concludes. One that is pending or dismissed concludes nothing.
fn verdict(state: &str) -> Option<Verdict> {
    match state {
        "APPROVED" => Some(Verdict::Approves),
        "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Some(Verdict::RequestsChanges),
        "COMMENTED" | "COMMENT" => Some(Verdict::Comments),
        _ => None,
    }
}

//! What the stand-in answers as GitHub Enterprise.

use std::time::SystemTime;

use axum::http::StatusCode;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, Utc};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::PullRequest;
use super::description::Call;
use super::server::Reply;
use super::stand_in::{ForgeState, StoredCheck, StoredPullRequest, StoredReview};

pub fn answer(state: &mut ForgeState, call: &Call) -> Reply {
    let number = call.number("pull_number").unwrap_or(1);
    let is_ours = ["", "team"].contains(&call.parameter("owner")) && ["", "app"].contains(&call.parameter("repo"));
    Reply::Values(match call.operation.name.as_str() {
        _ if !is_ours => return Reply::not_found(),
        "users/get-authenticated" => json!({"login": "bot"}),
        "apps/get-authenticated" => json!({"slug": "turnwatch"}),
        "apps/get-repo-installation" => json!({}),
        "apps/create-installation-access-token" => grant_token(state, call),
        "repos/get" => json!({"permissions": {"push": true}}),
        "repos/get-collaborator-permission-level" => {
            json!({"permission": if call.parameter("username") == "eve" { "read" } else { "write" }})
        }
        "pulls/create" => return create(state, call),
        "pulls/get" if number > state.pull_requests.len() => return Reply::not_found(),
        "pulls/get" => pull_request(state, &state.pull_requests[number - 1]),
        "pulls/update" => {
            let shown = &mut state.pull_requests[number - 1].shown;
            (shown.title, shown.body) = (call.text("title"), call.text("body"));
            pull_request(state, &state.pull_requests[number - 1])
        }
        "pulls/list" => {
            let is_wanted = |it: &&StoredPullRequest| {
                call.parameter("head") == format!("team:{}", it.shown.branch)
                    && (it.merged_head.is_none() || call.parameter("state") == "all")
            };
            let found = state.pull_requests.iter().filter(is_wanted);
            return Reply::List(None, found.map(|it| pull_request(state, it)).collect());
        }
        "pulls/list-reviews" => return Reply::List(None, state.reviews_of(number).into_iter().map(review).collect()),
        "pulls/list-comments-for-review" => {
            let body = &state.reviews[call.number("review_id").unwrap()].comment;
            return Reply::List(
                None,
                vec![json!({"path": "app.conf", "diff_hunk": "@@ -1 +1 @@\n+timeout", "body": body})],
            );
        }
        "checks/list-for-ref" => {
            let runs = state.checks_of(call.parameter("ref")).into_iter().map(check_run).collect();
            return Reply::List(Some("check_runs"), runs);
        }
        "repos/get-combined-status-for-ref" => return Reply::List(Some("statuses"), Vec::new()),
        "actions/download-job-logs-for-workflow-run" => {
            return Reply::Redirect(format!("/logs/{}", call.parameter("job_id")));
        }
        other => panic!("{other} has no answer"),
    })
}

/// Whether the App has signed this JSON Web Token, for now and for at most ten minutes.
pub fn is_the_app(state: &ForgeState, token: &str) -> bool {
    let claims = || {
        let (message, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &state.app_key);
        key.verify(message.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(message.split_once('.')?.1).ok()?).ok()?;
        Some((claims["iss"] == "42", claims["iat"].as_i64()?, claims["exp"].as_i64()?))
    };
    let now = Utc::now().timestamp();
    claims().is_some_and(|(is_ours, issued, expires)| is_ours && issued <= now && (now..now + 600).contains(&expires))
}

fn grant_token(state: &mut ForgeState, call: &Call) -> Value {
    if call.body["repositories"] != json!(["app"]) {
        state.complaints.push("the App asked for more than its one repository".to_owned());
    }
    let (token, expiry) = (format!("installation-token-{}", state.calls.len()), SystemTime::now() + state.token_life);
    state.tokens.insert(token.clone(), Some(expiry));
    json!({"token": token, "expires_at": DateTime::<Utc>::from(expiry).to_rfc3339()})
}

fn create(state: &mut ForgeState, call: &Call) -> Reply {
    let [title, body, branch, base] = ["title", "body", "head", "base"].map(|name| call.text(name));
    match state.open(PullRequest { number: 0, title, body, branch, base, is_draft: call.body["draft"] == true }) {
        Ok(number) => Reply::Values(pull_request(state, &state.pull_requests[number - 1])),
        Err(words) => {
            let error = json!({"resource": "PullRequest", "code": "custom", "message": words});
            Reply::Refusal(StatusCode::UNPROCESSABLE_ENTITY, json!({"message": "Validation Failed", "errors": [error]}))
        }
    }
}

fn pull_request(state: &ForgeState, stored: &StoredPullRequest) -> Value {
    let PullRequest { number, title, body, branch, base, is_draft } = &stored.shown;
    json!({
        "number": number, "title": title, "body": body, "draft": is_draft,
        "html_url": format!("{}/team/app/pull/{number}", state.url),
        "state": if stored.merged_head.is_some() { "closed" } else { "open" },
        "merged_at": stored.merged_head.as_ref().map(|_| "2026-01-01T00:00:00Z"),
        "head": {"label": format!("team:{branch}"), "ref": branch, "sha": state.head_of(stored), "repo": {"id": 1}},
        "base": {"label": format!("team:{base}"), "ref": base, "repo": {"id": 1}},
    })
}

fn review((id, review): (usize, &StoredReview)) -> Value {
    json!({"id": id, "user": {"login": review.reviewer.login()}, "state": "CHANGES_REQUESTED", "body": ""})
}

fn check_run((id, check): (usize, &StoredCheck)) -> Value {
    json!({
        "id": id, "name": format!("check {id}"), "app": {"slug": "github-actions"},
        "conclusion": if check.failure_log.is_some() { "failure" } else { "success" },
        "output": {"title": null, "summary": null, "text": null},
    })
}

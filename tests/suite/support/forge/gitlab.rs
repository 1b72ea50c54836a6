//! What the stand-in answers as GitLab.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::description::Call;
use super::server::Reply;
use super::stand_in::{ForgeState, StoredCheck, StoredPullRequest, StoredReview};
use super::{PullRequest, Reviewer};

const REPORTER: u64 = 20;
const DEVELOPER: u64 = 30;

pub fn answer(state: &mut ForgeState, call: &Call) -> Reply {
    let number = call.number("merge_request_iid").unwrap_or(1);
    if call.text("description").lines().any(|line| line.starts_with('/')) {
        state.complaints.push("a description held a quick action".to_owned());
    }
    Reply::Values(match call.operation.name.as_str() {
        _ if !["", "team/app"].contains(&call.parameter("id")) => return Reply::not_found(),
        "user" => user(Reviewer::Bot),
        "member" => {
            json!({"access_level": if call.number("user_id") == Some(Reviewer::Eve as usize) { REPORTER } else { DEVELOPER }})
        }
        "create" => return create(state, call),
        "get" if number > state.pull_requests.len() => return Reply::not_found(),
        "get" => merge_request(state, &state.pull_requests[number - 1]),
        "update" => {
            let shown = &mut state.pull_requests[number - 1].shown;
            (shown.title, shown.body) = (call.text("title"), call.text("description"));
            shown.is_draft = is_draft(&shown.title);
            merge_request(state, &state.pull_requests[number - 1])
        }
        "list" => {
            let found = state.pull_requests.iter().filter(|it| it.shown.branch == call.parameter("source_branch"));
            return Reply::List(None, found.map(|it| merge_request(state, it)).collect());
        }
        "notes" => {
            let own_note =
                json!({"id": 1000, "system": true, "body": "added 1 commit", "author": user(Reviewer::Cleo)});
            return Reply::List(
                None,
                [own_note].into_iter().chain(state.reviews_of(number).into_iter().map(note)).collect(),
            );
        }
        "statuses" => {
            return Reply::List(None, state.checks_of(call.parameter("sha")).into_iter().map(status).collect());
        }
        "trace" => return Reply::Text(state.checks[call.number("job_id").unwrap()].failure_log.clone().unwrap()),
        other => panic!("{other} has no answer"),
    })
}

fn create(state: &mut ForgeState, call: &Call) -> Reply {
    let [title, body, branch, base] =
        ["title", "description", "source_branch", "target_branch"].map(|name| call.text(name));
    match state.open(PullRequest { number: 0, is_draft: is_draft(&title), title, body, branch, base }) {
        Ok(number) => Reply::Values(merge_request(state, &state.pull_requests[number - 1])),
        Err(words) => Reply::Refusal(StatusCode::CONFLICT, json!({"message": [words]})),
    }
}

fn is_draft(title: &str) -> bool {
    title.starts_with("Draft:")
}

fn merge_request(state: &ForgeState, stored: &StoredPullRequest) -> Value {
    let PullRequest { number, title, body, branch, base, is_draft } = &stored.shown;
    json!({
        "iid": number, "title": title, "description": body, "draft": is_draft,
        "web_url": format!("{}/team/app/-/merge_requests/{number}", state.url),
        "state": if stored.merged_head.is_some() { "merged" } else { "opened" },
        "source_branch": branch, "target_branch": base, "sha": state.head_of(stored),
    })
}

fn user(reviewer: Reviewer) -> Value {
    json!({"id": reviewer as u64, "username": reviewer.login()})
}

fn note((id, review): (usize, &StoredReview)) -> Value {
    json!({"id": id, "body": review.comment, "author": user(review.reviewer), "position": {"new_path": "app.conf"}})
}

fn status((id, check): (usize, &StoredCheck)) -> Value {
    json!({"id": id, "name": format!("check {id}"), "status": if check.failure_log.is_some() { "failed" } else { "success" }})
}

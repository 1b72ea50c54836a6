//! Serves git over HTTP, with git's own backend.

use std::path::Path;
use std::process::Stdio;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::response::Response;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Answers a request for a repository under `root`, from somebody who may push.
pub async fn serve(root: &Path, request: &Parts, body: Bytes) -> Response {
    let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut command = Command::new("git");
    command.arg("http-backend").env_clear().env("PATH", std::env::var("PATH").unwrap()).env("GIT_PROJECT_ROOT", root);
    command.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "bot"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut backend = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = backend.stdin.take().unwrap();
    let (_, output) = tokio::join!(async move { input.write_all(&body).await }, backend.wait_with_output());
    let output = output.unwrap().stdout;

    let head = memchr::memmem::find(&output, b"\r\n\r\n").expect("the backend writes headers");
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..head]).unwrap().lines().filter_map(|line| line.split_once(": ")) {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
    }
    response.body(Body::from(output[head + 4..].to_vec())).unwrap()
}

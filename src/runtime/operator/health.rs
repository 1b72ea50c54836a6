//! Serves `/healthz`, `/readyz` and `/metrics`.

use axum::Router;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::{prometheus_text, text as open_metrics};
use tokio::net::TcpListener;

use super::monitor::{Monitor, MonitorSlot};

const OPEN_METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves the routes until the listener fails.
pub async fn serve(listener: TcpListener, monitor: MonitorSlot) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(monitor)).await
}

async fn ready(State(monitor): State<MonitorSlot>) -> (StatusCode, &'static str) {
    match monitor.get().map_or(Some("starting\n"), Monitor::why_not_ready) {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
        None => (StatusCode::OK, "ready\n"),
    }
}

/// Gives OpenMetrics only to a client that asks for it. It describes a counter under a name without `_total`, so a
/// reader of Prometheus's text format would find no help and no type for that counter.
async fn metrics(State(monitor): State<MonitorSlot>, headers: HeaderMap) -> impl IntoResponse {
    let mut text = String::new();
    let registry = monitor.get().map(Monitor::registry).unwrap_or_default();
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|types| types.to_str().ok());
    let (content_type, encoded) = if accepted.any(|types| types.contains("application/openmetrics-text")) {
        (OPEN_METRICS_TYPE, open_metrics::encode(&mut text, &registry))
    } else {
        (prometheus_text::CONTENT_TYPE, prometheus_text::encode(&mut text, &registry))
    };
    encoded.expect("a string takes any text");
    ([(CONTENT_TYPE, content_type)], text)
}

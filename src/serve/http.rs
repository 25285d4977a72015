//! The service's routes: `/`, `/metrics`, `/healthz` and `/readyz`.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{ConnectInfo, RawQuery, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use canary_core::slo::period::Period;
use jiff::tz::TimeZone;
use tokio::net::TcpListener;
use tokio::task::JoinError;

use super::page::{self, Pages};
use crate::config::Config;
use crate::metrics::prometheus::Prometheus;

/// Each loop promises when it will next be heard from. A broken promise is a stall.
#[derive(Default)]
pub struct Health {
    promises: Mutex<BTreeMap<&'static str, Instant>>,
    is_ready: AtomicBool,
    /// Each is true while a store holds in memory what the disk will not take.
    journal_is_behind: Arc<AtomicBool>,
    pub demand_is_behind: OnceLock<Arc<AtomicBool>>,
}

impl Health {
    pub fn new(journal_is_behind: Arc<AtomicBool>) -> Self {
        Self { journal_is_behind, ..Self::default() }
    }

    pub fn promise(&self, who: &'static str, within: Duration) {
        self.promises.lock().unwrap_or_else(PoisonError::into_inner).insert(who, Instant::now() + within);
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }

    fn stalled(&self, now: Instant) -> Option<&'static str> {
        self.promises
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .find(|(_, due)| **due < now)
            .map(|(who, _)| *who)
    }
}

pub struct AppState {
    pub config: Config,
    pub prometheus: Prometheus,
    pub health: Health,
    /// One page is rendered at a time, however many are asked for.
    pub pages: Arc<tokio::sync::Mutex<Pages>>,
}

/// The routes that show teams' figures.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum HttpRoute {
    Page,
    Metrics,
}

/// Answers until the process ends.
pub fn serve(listener: TcpListener, state: Arc<AppState>, local_only: &[HttpRoute]) {
    let guarded = |route, handler: MethodRouter<_>| {
        if local_only.contains(&route) { handler.layer(from_fn(refuse_other_hosts)) } else { handler }
    };
    let routes = Router::new()
        .route("/", guarded(HttpRoute::Page, get(report)))
        .route("/metrics", guarded(HttpRoute::Metrics, get(metrics)))
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .with_state(state);
    tokio::spawn(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future());
}

async fn refuse_other_hosts(ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request, next: Next) -> Response {
    if is_localhost(peer.ip()) {
        return next.run(request).await;
    }
    let why = "This is served only to localhost. Use `kubectl port-forward`, or add it to the chart's `expose`.\n";
    (StatusCode::FORBIDDEN, why).into_response()
}

/// A port-forward comes from there. The rest of loopback will not do: Istio's sidecar relays other pods from 127.0.0.6.
fn is_localhost(peer: IpAddr) -> bool {
    peer.to_canonical() == Ipv4Addr::LOCALHOST || peer == Ipv6Addr::LOCALHOST
}

async fn report(State(state): State<Arc<AppState>>, RawQuery(query): RawQuery) -> Response {
    let asked = form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes()).find(|(key, _)| key == "month");
    let zone = state.config.report.time_zone.clone().unwrap_or(TimeZone::UTC);
    let Ok(month) = asked.map(|(_, month)| Period::month(&month, &zone)).transpose() else {
        return (StatusCode::BAD_REQUEST, "That is no month. Write it as in ?month=2026-11\n").into_response();
    };
    let page = one_at_a_time(state.pages.clone(), move |pages| {
        let make = || page::render(&state.config, month, jiff::Timestamp::now());
        pages.get(month, &state.config.state.journal, Instant::now, make)
    });
    page.await.map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// Renders off the thread that stamps observations.
///
/// A client that hangs up drops this future but cannot stop the rendering, so the rendering holds the lock.
async fn one_at_a_time(
    pages: Arc<tokio::sync::Mutex<Pages>>,
    render: impl FnOnce(&mut Pages) -> String + Send + 'static,
) -> Result<String, JoinError> {
    let mut pages = pages.lock_owned().await;
    tokio::task::spawn_blocking(move || render(&mut pages)).await
}

async fn metrics(State(state): State<Arc<AppState>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], state.prometheus.text())
}

async fn healthz(State(state): State<Arc<AppState>>) -> (StatusCode, String) {
    match state.health.stalled(Instant::now()) {
        Some(who) => (StatusCode::SERVICE_UNAVAILABLE, format!("the {who} loop has stalled\n")),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn readyz(State(state): State<Arc<AppState>>) -> (StatusCode, &'static str) {
    let mut backlogs = state.health.demand_is_behind.get().into_iter().chain([&state.health.journal_is_behind]);
    if backlogs.any(|is_behind| is_behind.load(Ordering::Relaxed)) {
        (StatusCode::SERVICE_UNAVAILABLE, "the journal's disk cannot be written, so results wait in memory\n")
    } else if state.health.is_ready.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n")
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_client_that_hangs_up_frees_the_lock_only_when_its_page_is_rendered() {
        let lock = Arc::new(tokio::sync::Mutex::new(Pages::default()));
        let (began, has_begun) = oneshot::channel();
        let (finish, may_finish) = oneshot::channel();
        let request = tokio::spawn(one_at_a_time(lock.clone(), move |_| {
            began.send(()).unwrap();
            may_finish.blocking_recv().unwrap()
        }));
        has_begun.await.unwrap();
        request.abort();
        assert!(request.await.unwrap_err().is_cancelled());
        assert!(lock.try_lock().is_err());

        finish.send("first".to_owned()).unwrap();
        assert_eq!(one_at_a_time(lock, |_| "second".into()).await.unwrap(), "second");
    }

    #[test]
    fn localhost_is_known_in_each_spelling_and_a_sidecar_is_not_it() {
        let is_local = |peer: &str| is_localhost(peer.parse().unwrap());
        assert!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].into_iter().all(is_local));
        assert!(!["127.0.0.6", "::6", "10.1.2.3", "::ffff:10.1.2.3"].into_iter().any(is_local));
    }

    #[test]
    fn a_loop_that_outstays_its_promise_has_stalled() {
        let health = Health::default();
        let hours = |n: u64| Duration::from_secs(n * 3_600);
        health.promise("schedule", hours(5));
        health.promise("probe", hours(2));
        assert_eq!([1, 3].map(|n| health.stalled(Instant::now() + hours(n))), [None, Some("probe")]);
    }
}

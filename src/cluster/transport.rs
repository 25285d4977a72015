//! Sends one request within a deadline, with credentials that are renewed when they are refused.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use canary_core::text::root_cause;
use http::{Request, header};
use jiff::{SignedDuration, Timestamp};
use kube::core::Status;
use kube::core::response::StatusDetails;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::{Backoff, PluginError};
use super::error::{ApiError, Call, Problem};
use super::kubeconfig::ConnectError;

pub const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A write may pass through two webhooks, which have 10 s each.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(25);

/// One request, kept whole so that it can be sent again.
pub struct PreparedRequest {
    call: Call,
    request: Request<Vec<u8>>,
}

/// A request as kube builds it.
pub type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

impl PreparedRequest {
    pub fn new(call: Call, built: Built) -> Result<Self, ApiError> {
        match built {
            Ok(request) => Ok(Self { call, request }),
            Err(error) => Err(call.failed(Problem::Invalid(error.to_string()))),
        }
    }
}

pub struct Transport {
    pub config: kube::Config,
    /// With the number of times that it was rebuilt, so that many refusals renew it once.
    client: Mutex<(u64, kube::Client)>,
    /// Held during a renewal.
    renewal: Mutex<Backoff>,
    server_ahead_secs: AtomicI64,
}

impl Transport {
    pub async fn new(config: kube::Config) -> Result<Self, ConnectError> {
        let client = Mutex::new((0, super::client::new(config.clone()).await?));
        Ok(Self { config, client, renewal: Mutex::default(), server_ahead_secs: AtomicI64::new(0) })
    }

    pub fn server_now(&self) -> Timestamp {
        let ahead = SignedDuration::from_secs(self.server_ahead_secs.load(Ordering::Relaxed));
        Timestamp::now().checked_add(ahead).unwrap_or_else(|_| Timestamp::now())
    }

    /// A read is tried three times if it fails quickly and in passing. The server may say how long to pause.
    pub async fn read<T: DeserializeOwned>(&self, plan: PreparedRequest) -> Result<T, ApiError> {
        let began = Instant::now();
        for pause in [100, 500].map(Duration::from_millis) {
            match self.send(&plan, READ_TIMEOUT).await {
                Err(error) if error.is_transient() && began.elapsed() < Duration::from_secs(3) => {
                    sleep(error.retry_after().unwrap_or(pause)).await;
                }
                other => return other,
            }
        }
        self.send(&plan, READ_TIMEOUT).await
    }

    pub async fn send<T: DeserializeOwned>(&self, plan: &PreparedRequest, limit: Duration) -> Result<T, ApiError> {
        let exchange = |client: kube::Client, request: Request<Vec<u8>>| async move {
            let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
            self.learn_time(&head.headers);
            let body = body.collect_bytes().await?;
            if head.status.is_success() {
                return Ok(body);
            }
            let mut status: Status =
                serde_json::from_slice(&body).unwrap_or_else(|_| Status::failure(&String::from_utf8_lossy(&body), ""));
            if let Some(seconds) = retry_after(&head.headers) {
                status.details.get_or_insert_with(no_details).retry_after_seconds = seconds;
            }
            Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
        };
        let body = self.attempt(plan, limit, exchange).await?;
        serde_json::from_slice(&body).map_err(|error| plan.call.clone().failed(Problem::Malformed(error.to_string())))
    }

    /// After a 401 nothing was done, so the credentials are renewed and the request is sent once more.
    pub async fn attempt<T, F>(
        &self,
        plan: &PreparedRequest,
        limit: Duration,
        exchange: impl Fn(kube::Client, Request<Vec<u8>>) -> F,
    ) -> Result<T, ApiError>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let failed = |problem| plan.call.clone().failed(problem);
        let mut renewed = false;
        loop {
            let sent_at = Instant::now();
            let (generation, client) = self.client.lock().await.clone();
            return match timeout(limit, exchange(client, plan.request.clone())).await {
                Ok(Ok(reply)) => Ok(reply),
                Ok(Err(kube::Error::Api(status))) if status.code == 401 && !renewed => {
                    self.renew(generation, sent_at).await.map_err(|error| failed(Problem::Credentials(error.0)))?;
                    renewed = true;
                    continue;
                }
                Ok(Err(kube::Error::Api(status))) if status.code == 401 => {
                    self.slow_down_renewals();
                    Err(failed(Problem::Refused(status)))
                }
                // A missing object is named in `details`; a missing kind is not.
                Ok(Err(kube::Error::Api(status)))
                    if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name.is_empty()) =>
                {
                    Err(failed(Problem::NotServed))
                }
                Ok(Err(kube::Error::Api(status))) => Err(failed(Problem::Refused(status))),
                Ok(Err(kube::Error::Service(ref error))) if let Some(error) = error.downcast_ref() => {
                    Err(failed(Problem::Credentials(super::client::describe(error))))
                }
                Ok(Err(error)) => Err(failed(Problem::Unreachable(root_cause(&error)))),
                Err(_) => Err(failed(Problem::TimedOut(limit))),
            };
        }
    }

    async fn renew(&self, refused_generation: u64, sent_at: Instant) -> Result<(), PluginError> {
        let mut renewal = self.renewal.lock().await;
        if self.client.lock().await.0 != refused_generation {
            return Ok(());
        }
        let rebuild = async {
            super::client::new(self.config.clone()).await.map_err(|error| match error {
                ConnectError::Credentials(cause) => PluginError(cause),
                other => PluginError(other.to_string()),
            })
        };
        let client = renewal.run(sent_at, rebuild).await?;
        *self.client.lock().await = (refused_generation + 1, client);
        Ok(())
    }

    /// A plugin whose fresh token is refused has failed too, and would otherwise be run for every request.
    fn slow_down_renewals(&self) {
        if self.config.auth_info.exec.is_some()
            && let Ok(mut renewal) = self.renewal.try_lock()
        {
            renewal.fail(PluginError("the server refused the exec plugin's new token".into()));
        }
    }

    fn learn_time(&self, headers: &http::HeaderMap) {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        if let Some(date) = headers.get(header::DATE).and_then(|date| parser.parse_timestamp(date.as_bytes()).ok()) {
            // The header has whole seconds, so a small difference is no difference.
            let ahead = date.as_second() - Timestamp::now().as_second();
            self.server_ahead_secs.store(if ahead.abs() > 2 { ahead } else { 0 }, Ordering::Relaxed);
        }
    }
}

/// A throttled request's body is plain text, so only the header tells. Kubernetes gives seconds, never a date:
/// <https://github.com/kubernetes/apiserver/blob/master/pkg/server/filters/priority-and-fairness.go>.
fn retry_after(headers: &http::HeaderMap) -> Option<u32> {
    headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()
}

fn no_details() -> StatusDetails {
    StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    }
}

//! Makes the HTTP client for a cluster.

use std::time::Duration;

use canary_core::text::quote;
use canary_core::text::root_cause;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt};
use kube::config::AuthInfo;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_http::decompression::DecompressionLayer;

use super::kubeconfig::ConnectError;

/// An exec plugin may wait for a person to type a code.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the exec plugin, if there is one, off the thread that keeps time. Its token serves until it is refused.
pub async fn new(mut config: kube::Config) -> Result<kube::Client, ConnectError> {
    settle_token(&mut config.auth_info)?;
    let plugin = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone()).unwrap_or_default();
    let build = tokio::task::spawn_blocking(move || build(config));
    match tokio::time::timeout(PLUGIN_TIMEOUT, build).await {
        Ok(Ok(Ok(client))) => Ok(client),
        Ok(Ok(Err(kube::Error::Auth(AuthError::AuthExecStart(error))))) => {
            Err(ConnectError::NoPlugin(quote(&plugin), error))
        }
        Ok(Ok(Err(kube::Error::Auth(error)))) => Err(ConnectError::Credentials(describe(&error))),
        Ok(Ok(Err(error))) => Err(ConnectError::Credentials(quote(&root_cause(&error)))),
        Ok(Err(panic)) => Err(ConnectError::Credentials(panic.to_string())),
        Err(_) => Err(ConnectError::Credentials(format!(
            "the exec plugin `{}` did not answer within a minute",
            quote(&plugin)
        ))),
    }
}

/// As in client-go, a token file that can be read beats `token`, and the space around its token does not count.
///
/// kube rereads a file each minute but does not trim it. So a padded token is read here, and again once it is refused.
fn settle_token(user: &mut AuthInfo) -> Result<(), ConnectError> {
    let Some(text) = user.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok()) else {
        return Ok(());
    };
    let token = text.trim();
    if HeaderValue::from_str(token).is_err() {
        return Err(ConnectError::Credentials("the token file holds more than one line of text".into()));
    }
    if !token.is_empty() {
        user.token = (token != text).then(|| token.into());
    }
    Ok(())
}

/// Left to itself, kube runs an exec plugin three times, and `aws eks get-token` takes most of a second.
fn build(mut config: kube::Config) -> kube::Result<kube::Client> {
    let token = if config.auth_info.exec.is_some() { config.auth_layer()? } else { None };
    if let Some(token) = token {
        let read = service_fn(|request: Request<Body>| async move {
            Ok::<_, BoxError>(Response::new(request.headers().get(AUTHORIZATION).cloned()))
        });
        let header = tokio::runtime::Handle::current().block_on(token.layer(read).oneshot(Request::new(Body::empty())));
        let header = header
            .map_err(|error| error.downcast().map_or_else(kube::Error::Service, |error| kube::Error::Auth(*error)))?;
        config.headers.extend(header.into_body().map(|header| (AUTHORIZATION, header)));
        config.auth_info.exec = None;
    }
    connect(config)
}

/// kube's own words quote the plugin's output, which may hold a token.
pub fn describe(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { out, .. } => {
            let said = quote(String::from_utf8_lossy(&out.stderr).trim());
            format!("the exec plugin failed ({}) {said}", out.status).trim_end().into()
        }
        AuthError::AuthExecParse(_) => "what the exec plugin printed is not an ExecCredential".into(),
        other => quote(&other.to_string()),
    }
}

/// kube's own stack leaves Nagle's algorithm on, which holds a new connection's first request for 40 ms.
/// That would be on a start's clock, so kube's is used only where it is needed: behind a proxy.
fn connect(config: kube::Config) -> kube::Result<kube::Client> {
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let https = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(https);
    Ok(kube::Client::new(service, config.default_namespace))
}

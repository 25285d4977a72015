//! Opens a Space as its user's browser does: the link, the sign-in, and the IDE's first page.
//!
//! The link's token and the session's cookie stay in this folder. No type that holds them can be printed, no reply's
//! body is read, and of a URL only the host is ever named.

mod visit;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use canary_core::objects::{Kind, WorkspaceConnection};
use canary_core::startup::{OpenFailure, OpenStep, OpenTry, ROUTER_LAG};
use canary_core::text;
use futures::Stream;
use http::header::{ACCEPT, COOKIE, USER_AGENT};
use hyper_util::client::proxy::matcher::Matcher;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use url::{Position, Url};
use visit::Visit;

use crate::cluster::{self, Api, ApiError};

/// A large image renders its first page slowly. A request that hangs must still end in time to name its step.
const REPLY_TIMEOUT: Duration = Duration::from_secs(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// A token lasts five minutes by default. Each new one is a write in the audit log.
const LINK_KEPT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the CA of Spaces' pages: {problem}. Give --open-ca or `open_ca` a PEM file", path.display())]
pub struct CaError {
    path: PathBuf,
    problem: String,
}

#[derive(Clone)]
pub struct Browser {
    /// `None` for the system's.
    authorities: Option<Vec<Vec<u8>>>,
}

/// The way in to one Space, as far as it is known.
struct Tab<'a> {
    browser: &'a Browser,
    api: &'a Api,
    namespace: &'a str,
    name: String,
    link: Option<Link>,
    began: Instant,
}

struct Link {
    url: Url,
    /// It can reach only the link's own host.
    client: kube::Client,
    given: Instant,
}

impl Browser {
    pub fn new(ca: Option<&Path>) -> Result<Self, CaError> {
        let read = |path: &Path| {
            let error = |problem| CaError { path: path.into(), problem };
            let pem = std::fs::read(path).map_err(|problem| error(problem.to_string()))?;
            let found: Result<Vec<_>, _> =
                CertificateDer::pem_slice_iter(&pem).map(|it| it.map(|der| der.to_vec())).collect();
            found.ok().filter(|found| !found.is_empty()).ok_or_else(|| error("it holds no certificate".into()))
        };
        Ok(Self { authorities: ca.map(read).transpose()? })
    }

    /// One try after another, until one is decisive. The caller sets the deadline.
    pub fn tries<'a>(&'a self, api: &'a Api, namespace: &'a str, name: &str) -> impl Stream<Item = OpenTry> + use<'a> {
        let tab = Tab { browser: self, api, namespace, name: name.into(), link: None, began: Instant::now() };
        futures::stream::unfold(Some((tab, Duration::ZERO)), move |next| async move {
            let (mut tab, pause) = next?;
            sleep(pause).await;
            let tried = Box::pin(tab.try_once()).await;
            // The pause is on the clock, so it stays a small share of the wait.
            let pause = (tab.began.elapsed() / 50).clamp(Duration::from_millis(100), Duration::from_secs(2));
            let goes_on = matches!(&tried, OpenTry::Failed(failure) if !failure.is_final);
            Some((tried, goes_on.then_some((tab, pause))))
        })
    }

    async fn client_for(&self, link: &Url) -> Result<kube::Client, OpenFailure> {
        let origin: http::Uri = link.origin().ascii_serialization().parse().map_err(|_| not_a_link())?;
        let mut config = kube::Config::new(origin.clone());
        config.root_cert.clone_from(&self.authorities);
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.proxy_url = Matcher::from_env().intercept(&origin).map(|proxy| proxy.uri().clone());
        let problem = "no CA certificate could be loaded".into();
        cluster::new_client(config).await.map_err(|_| OpenFailure { step: OpenStep::Tls, problem, is_final: true })
    }
}

impl Tab<'_> {
    async fn try_once(&mut self) -> OpenTry {
        let link = match self.link.take().filter(|link| link.given.elapsed() < LINK_KEPT) {
            Some(link) => link,
            None => match self.ask_for_link().await {
                Ok(link) => link,
                Err(tried) => return tried,
            },
        };
        follow(self.link.insert(link)).await.map_or_else(OpenTry::Failed, |()| OpenTry::Opened)
    }

    async fn ask_for_link(&self) -> Result<Link, OpenTry> {
        let request = json!({
            "apiVersion": WorkspaceConnection::API_VERSION, "kind": WorkspaceConnection::KIND,
            "metadata": {"namespace": self.namespace},
            "spec": {"workspaceName": self.name, "workspaceConnectionType": "web-ui"},
        });
        let reply: WorkspaceConnection =
            self.api.create(self.namespace, &request).await.map_err(|error| refusal(error, self.began.elapsed()))?;
        let url = reply.link().and_then(|link| Url::parse(link).ok()).ok_or(OpenTry::Failed(not_a_link()))?;
        if url.scheme() != "https" {
            let problem = "the link is not https, so its token was not sent".into();
            return Err(OpenTry::Failed(OpenFailure { step: OpenStep::Tls, problem, is_final: true }));
        }
        let client = self.browser.client_for(&url).await.map_err(OpenTry::Failed)?;
        Ok(Link { url, client, given: Instant::now() })
    }
}

fn not_a_link() -> OpenFailure {
    OpenFailure { step: OpenStep::Link, problem: "the reply holds no URL".into(), is_final: true }
}

fn refusal(error: ApiError, waited: Duration) -> OpenTry {
    let words = error.status().map(|status| text::quote(&status.message)).unwrap_or_default();
    if error.is_denied() {
        let is_private = error.is_forbidden() && !error.is_create_denied_by_rbac();
        let why = if is_private { format!("this account may not open the Space: {words}") } else { error.to_string() };
        return OpenTry::NotTried { why };
    }
    // The operator answers from a cache, which may be a moment behind our watch.
    let is_behind = words.contains("not available") || (error.is_not_served() && waited < ROUTER_LAG);
    let problem = if error.is_not_served() {
        "the cluster does not serve WorkspaceConnection, or does not know this Space".into()
    } else {
        error.to_string()
    };
    let is_final = !(error.is_transient() || is_behind);
    OpenTry::Failed(OpenFailure { step: OpenStep::Link, problem, is_final })
}

async fn follow(link: &Link) -> Result<(), OpenFailure> {
    let mut visit = Visit::new(link.url.clone());
    loop {
        let mut request = http::Request::get(&visit.url()[Position::BeforePath..Position::AfterQuery])
            .header(ACCEPT, "text/html")
            .header(USER_AGENT, "spaces-canary");
        if let Some(cookies) = visit.cookies() {
            request = request.header(COOKIE, cookies);
        }
        let request = request.body(Vec::new().into()).map_err(|_| not_a_link())?;
        let reply = match timeout(REPLY_TIMEOUT, link.client.send(request)).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) => {
                let step = step_of(&error).unwrap_or(visit.step());
                let cause = text::root_cause(&error);
                let is_final = step == OpenStep::Tls && cause.contains("certificate");
                return Err(visit.failure(step, &format!("gave no reply: {cause}"), is_final));
            }
            Err(_) => {
                return Err(visit.failure(
                    visit.step(),
                    &format!("did not answer in {}", text::span(REPLY_TIMEOUT)),
                    false,
                ));
            }
        };
        if visit.take_reply(reply.status(), reply.headers())? {
            return Ok(());
        }
    }
}

/// Where a connection failed, if it was never made. hyper tells its steps apart only in words.
fn step_of(error: &kube::Error) -> Option<OpenStep> {
    let chain = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
    let words: Vec<String> = chain.map(ToString::to_string).collect();
    let says = |sign| words.iter().any(|words| words.contains(sign));
    match () {
        () if says("dns error") => Some(OpenStep::Dns),
        () if says("tcp connect error") || says("tunnel") => Some(OpenStep::Route),
        () if says("(Connect)") => Some(OpenStep::Tls),
        () => None,
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpSocket;

    use super::*;

    #[tokio::test]
    async fn a_refused_connection_is_told_from_a_failed_handshake() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url: Url =
            format!("https://{}/bearer-auth?token=a-secret-token", socket.local_addr().unwrap()).parse().unwrap();
        let mut config = kube::Config::new(url.origin().ascii_serialization().parse().unwrap());
        config.root_cert = Some(Vec::new());
        let link = Link { url, client: cluster::new_client(config).await.unwrap(), given: Instant::now() };
        let refused = follow(&link).await.unwrap_err();
        assert_eq!((refused.step, refused.is_final), (OpenStep::Route, false), "{refused:?}");

        let listener = socket.listen(1).unwrap();
        let (hung_up, ()) = tokio::join!(follow(&link), async { drop(listener.accept().await) });
        assert_eq!(hung_up.map_err(|failure| (failure.step, failure.is_final)), Err((OpenStep::Tls, false)));
    }
}

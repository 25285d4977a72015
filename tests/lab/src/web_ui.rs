//! A user's way in: the operator's link, the router's route, and the auth middleware's sign-in.
//!
//! The replies follow jupyter-k8s: `internal/extensionapi` and `internal/authmiddleware`. Every Space shares one host
//! here, so the session says which Space a request is for.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::kubernetes::api::JSON;
use crate::kubernetes::object::{Object, is_true, random_hex};
use crate::names::WORKSPACE_LABEL;
use crate::runtime::{Task, block_on, lock, poll};
use crate::server::{Request, Response, Server, reply, reply_json};
use crate::stand_ins::Context;

const GROUP: &str = "connection.workspace.jupyter.org";
const COOKIE: &str = "workspace_auth";

/// What is wrong with the way in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WebFault {
    /// The access strategy has no URL to sign in at.
    LinkRefused,
    /// The operator and the middleware have different keys.
    BadToken,
    /// The router cannot reach the IDE.
    BadGateway,
    /// The sign-in sends the browser, with its token, to another server of the lab's.
    RedirectElsewhere,
}

type Upstream = Box<dyn Fn(&Value) -> Option<SocketAddr> + Send>;

/// A Space's namespace and name.
type SpaceName = (String, String);

#[derive(Default)]
struct State {
    route: String,
    elsewhere: String,
    fault: Option<WebFault>,
    upstream: Option<Upstream>,
    tokens: HashMap<String, SpaceName>,
    sessions: HashMap<String, SpaceName>,
    pages: usize,
    strays: usize,
}

#[derive(Clone)]
struct Shared {
    cx: Arc<Context>,
    state: Arc<Mutex<State>>,
}

/// It serves until it is dropped.
pub struct WebUi {
    shared: Shared,
    registered: Value,
    _servers: [Server; 3],
}

impl WebUi {
    pub(crate) async fn start(cx: &Arc<Context>, tls: &TlsAcceptor) -> Result<Self> {
        let shared = Shared { cx: cx.clone(), state: Arc::default() };
        let [links, routes, strays] = [(); 3].map(|()| shared.clone());
        let api = Server::start(Some(tls.clone()), move |request| links.clone().link(request)).await?;
        let route = Server::start(Some(tls.clone()), move |request| routes.clone().route(request)).await?;
        let elsewhere = Server::start(Some(tls.clone()), move |_| {
            lock(&strays.state).strays += 1;
            async { reply(200, &[], Vec::new()) }
        })
        .await?;
        lock(&shared.state).route.clone_from(&route.url);
        lock(&shared.state).elsewhere = elsewhere.url.replace("127.0.0.1", "localhost");

        let port: u16 = api.url.rsplit(':').next().context("a port")?.parse()?;
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": "extension-api", "namespace": "default"},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        cx.api.apply(&service).await?;
        // The API server would ask for a certificate in the Service's name.
        let registration = json!({
            "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1alpha1.{GROUP}")},
            "spec": {
                "group": GROUP, "version": "v1alpha1", "groupPriorityMinimum": 100, "versionPriority": 100,
                "service": {"name": "extension-api", "namespace": "default", "port": port}, "insecureSkipTLSVerify": true,
            },
        });
        let web = Self { shared, registered: cx.api.create(&registration).await?, _servers: [api, route, elsewhere] };
        let path = format!("/apis/{GROUP}/v1alpha1");
        poll("the link's API to be served", async || Ok(cx.api.call("GET", &path, JSON, &Value::Null).await.is_ok()))
            .await?;
        Ok(web)
    }

    pub fn fault(&self, fault: Option<WebFault>) {
        lock(&self.shared.state).fault = fault;
    }

    /// Given a Space's Ready pod, `upstream` may name a real IDE to forward to in place of the stand-in's page.
    pub fn forward(&self, upstream: impl Fn(&Value) -> Option<SocketAddr> + Send + 'static) {
        lock(&self.shared.state).upstream = Some(Box::new(upstream));
    }

    /// Every token and cookie that was handed out.
    pub fn secrets(&self) -> Vec<String> {
        let state = lock(&self.shared.state);
        state.tokens.keys().chain(state.sessions.keys()).cloned().collect()
    }

    /// How many requests got past the sign-in.
    pub fn pages_asked_for(&self) -> usize {
        lock(&self.shared.state).pages
    }

    /// How many requests reached the server of [`WebFault::RedirectElsewhere`].
    pub fn requests_elsewhere(&self) -> usize {
        lock(&self.shared.state).strays
    }
}

impl Drop for WebUi {
    /// An API that is registered and does not answer would hold up every namespace's deletion.
    fn drop(&mut self) {
        let _ = block_on(self.shared.cx.api.delete(&self.registered, true));
    }
}

impl Shared {
    /// The API server has authenticated the user and asked RBAC.
    async fn link(self, request: Request) -> Result<Response> {
        let refuse = |code: u16, message: &str| {
            let status =
                json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code});
            reply_json(code, &status)
        };
        let (head, body) = request.into_parts();
        if head.uri.path() == format!("/apis/{GROUP}/v1alpha1") {
            let kind = json!({"name": "workspaceconnections", "singularName": "workspaceconnection", "namespaced": true, "kind": "WorkspaceConnection", "verbs": ["create"]});
            let list = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": format!("{GROUP}/v1alpha1"), "resources": [kind]});
            return reply_json(200, &list);
        }
        let in_namespace = head.uri.path().split_once("/namespaces/");
        let Some(namespace) = in_namespace.and_then(|(_, rest)| rest.strip_suffix("/workspaceconnections")) else {
            return reply(404, &[], Vec::new());
        };
        let mut connection: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
        let Some(workspace) = self.cx.store.get("Workspace", namespace, connection.text("/spec/workspaceName")) else {
            return refuse(404, "Workspace not found");
        };
        let user = head.headers.get("x-remote-user").context("no user")?.to_str()?;
        let owner = &workspace["metadata"]["annotations"]["workspace.jupyter.org/created-by"];
        if workspace["spec"]["accessType"] != "Public" && owner != user {
            return refuse(403, "User is not the workspace owner");
        }
        if !is_true(&workspace, "Available") {
            return refuse(400, "workspace is not available. Check workspace status for details");
        }
        let mut state = lock(&self.state);
        if state.fault == Some(WebFault::LinkRefused) || connection["spec"]["workspaceConnectionType"] != "web-ui" {
            return refuse(400, "web browser access is not enabled for this workspace");
        }
        let token = random_hex(32);
        let url = format!("{}/bearer-auth?token={token}", state.route);
        state.tokens.insert(token, (namespace.into(), workspace.name().into()));
        connection["status"] = json!({"workspaceConnectionType": "web-ui", "workspaceConnectionUrl": url});
        reply_json(201, &connection)
    }

    async fn route(self, request: Request) -> Result<Response> {
        if request.uri().path() == "/bearer-auth" {
            return self.sign_in(&request);
        }
        let upstream = {
            let mut state = lock(&self.state);
            let cookies = request.headers().get("cookie").and_then(|header| header.to_str().ok()).unwrap_or_default();
            let session = cookies.split("; ").find_map(|cookie| cookie.strip_prefix(COOKIE)?.strip_prefix('='));
            let Some((namespace, name)) = session.and_then(|session| state.sessions.get(session)).cloned() else {
                return reply(401, &[], "Unauthorized".into());
            };
            state.pages += 1;
            let serves = |pod: &Arc<Value>| {
                pod.namespace() == namespace && pod.label(WORKSPACE_LABEL) == Some(&name) && is_true(pod, "Ready")
            };
            let Some(pod) = self.cx.store.all("Pod").into_iter().find(serves) else {
                return reply(503, &[], "no available server".into());
            };
            if state.fault == Some(WebFault::BadGateway) || self.cx.switches.faults().never_ready {
                // Some error pages repeat the request.
                return reply(502, &[], format!("Bad Gateway: {cookies}").into());
            }
            state.upstream.as_ref().and_then(|upstream| upstream(&pod))
        };
        match upstream {
            Some(address) => forward(request, address).await.or_else(|_| reply(502, &[], "Bad Gateway".into())),
            None if request.uri().path() == "/" => reply(302, &[("location", "/lab?")], Vec::new()),
            None => reply(200, &[("content-type", "text/html")], "<title>JupyterLab</title>".into()),
        }
    }

    fn sign_in(&self, request: &Request) -> Result<Response> {
        let mut state = lock(&self.state);
        let Some(token) = request.uri().query().and_then(|query| query.strip_prefix("token=")) else {
            return reply(400, &[], "Missing token parameter".into());
        };
        let Some(space) = state.tokens.get(token).filter(|_| state.fault != Some(WebFault::BadToken)).cloned() else {
            return reply(401, &[], format!("Invalid token {token}").into());
        };
        let session = random_hex(32);
        let cookie = format!("{COOKIE}={session}; Path=/; Max-Age=86400; HttpOnly; Secure; SameSite=Lax");
        state.sessions.insert(session, space);
        let is_astray = state.fault == Some(WebFault::RedirectElsewhere);
        let location = if is_astray { format!("{}/?token={token}", state.elsewhere) } else { "/".into() };
        reply(302, &[("set-cookie", &cookie), ("location", &location)], Vec::new())
    }
}

async fn forward(request: Request, address: SocketAddr) -> Result<Response> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _driving = Task::spawn(async { drop(connection.await) });
    let (head, body) = sender.send_request(request.map(|_| Empty::<Bytes>::new())).await?.into_parts();
    let mut response = reply(head.status.as_u16(), &[], body.collect().await?.to_bytes().into())?;
    *response.headers_mut() = head.headers;
    response.headers_mut().remove("transfer-encoding");
    Ok(response)
}

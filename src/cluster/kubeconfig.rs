//! Finds the cluster with kube's loader. The rest covers where that differs from kubectl on an ordinary file, or panics.

use std::path::PathBuf;
use std::time::Duration;

use canary_core::text::quote;
use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

use crate::config::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Leaves room for a request's own path and query.
const LONGEST_SERVER: usize = 2_048;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(
        "no kubeconfig found at {0}. Give --kubeconfig or set KUBECONFIG; `aws eks update-kubeconfig --name CLUSTER` writes one"
    )]
    NoKubeconfig(String),
    #[error("cannot use the kubeconfig: {}. Check it with `kubectl config view`", quote(.0))]
    Invalid(String),
    #[error("the kubeconfig sets no current context. Give --context one of: {known}")]
    NoContext { known: String },
    #[error("the kubeconfig has no context `{wanted}`. Give --context one of: {known}")]
    UnknownContext { wanted: String, known: String },
    #[error("cannot get credentials for the cluster: {0}. Log in again, or check the kubeconfig's user")]
    Credentials(String),
    #[error("cannot run `{0}`, the kubeconfig's exec plugin: {1}. Install it, or put it on PATH")]
    NoPlugin(String, std::io::Error),
}

impl From<KubeconfigError> for ConnectError {
    fn from(error: KubeconfigError) -> Self {
        Self::Invalid(match error {
            // A snippet of the file could show a token.
            KubeconfigError::Parse(error) => error.without_snippet().to_string(),
            other => other.to_string(),
        })
    }
}

pub async fn load(connection: &Connection) -> Result<kube::Config, ConnectError> {
    let mut config = match merged(connection) {
        Ok(mut file) => {
            let context = Some(choose_context(&mut file, connection.context.as_deref())?);
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, ..Default::default() }).await?
        }
        Err(none @ ConnectError::NoKubeconfig(_)) if connection.context.is_none() => {
            kube::Config::incluster().map_err(|_| none)?
        }
        Err(error) => return Err(error),
    };
    settle_credentials(&mut config)?;
    // kube would resend a create for minutes, on our clock. Each caller decides on its own retries.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    config.read_timeout = None;
    config.headers.push((USER_AGENT, HeaderValue::from_static(concat!("spaces-canary/", env!("CARGO_PKG_VERSION")))));
    Ok(config)
}

/// `None` in a pod.
pub fn context_name(connection: &Connection) -> Option<String> {
    connection.context.clone().or_else(|| merged(connection).ok()?.current_context)
}

/// Like kubectl, this passes over files in KUBECONFIG that do not exist, and an empty `current-context`.
fn merged(connection: &Connection) -> Result<Kubeconfig, ConnectError> {
    let mut paths: Vec<PathBuf> = match (&connection.kubeconfig, std::env::var_os("KUBECONFIG")) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) if !list.is_empty() => std::env::split_paths(&list).collect(),
        (None, _) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let searched = Vec::from_iter(paths.iter().map(|path| path.display().to_string())).join(", ");
    paths.retain(|path| connection.kubeconfig.is_some() || path.exists());
    if paths.is_empty() {
        return Err(ConnectError::NoKubeconfig(searched));
    }
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        let mut file = match std::fs::read_to_string(path) {
            // kubectl writes this for an auth-provider that has no settings yet, and kube refuses it.
            Ok(text) if text.contains("config: null") => {
                Kubeconfig::from_yaml(&text.replace("config: null", "config: {}"))?
            }
            _ => Kubeconfig::read_from(path)?,
        };
        file.current_context.take_if(|name| name.is_empty());
        Ok(merged.merge(file)?)
    })
}

/// `wanted`, or else the current context, or else the only one. Its cluster is given a URL that kube can use.
fn choose_context(file: &mut Kubeconfig, wanted: Option<&str>) -> Result<String, ConnectError> {
    let known = Vec::from_iter(file.contexts.iter().map(|named| named.name.as_str()));
    let name = match (wanted.filter(|name| !name.is_empty()).or(file.current_context.as_deref()), known.as_slice()) {
        (Some(name), _) => name,
        (None, [only]) => {
            tracing::info!("using context {}, the kubeconfig's only one", quote(only));
            only
        }
        (None, _) => return Err(ConnectError::NoContext { known: known.join(", ") }),
    };
    let context = file.contexts.iter().find(|named| named.name == name).and_then(|named| named.context.as_ref());
    let context =
        context.ok_or_else(|| ConnectError::UnknownContext { wanted: name.into(), known: known.join(", ") })?;
    let lacks = |kind, entry| {
        ConnectError::Invalid(format!("context `{name}` names the {kind} `{entry}`, and there is no such {kind}"))
    };
    let cluster = file.clusters.iter_mut().find(|named| named.name == context.cluster);
    let cluster = cluster.ok_or_else(|| lacks("cluster", &context.cluster))?.cluster.get_or_insert_default();
    let server = cluster.server.insert(server_url(cluster.server.as_deref().unwrap_or_default())?);
    // kube would go on as nobody.
    let is_missing = |user: &&String| !user.is_empty() && file.auth_infos.iter().all(|named| named.name != **user);
    match context.user.as_ref().filter(is_missing) {
        Some(user) if server.starts_with("https") => Err(lacks("user", user)),
        _ => Ok(name.into()),
    }
}

/// To kubectl, a `server` with no scheme is plain HTTP, as `kubectl proxy` serves.
fn server_url(server: &str) -> Result<String, ConnectError> {
    let is_usable = |url: Uri| {
        let Some(authority) = url.authority().filter(|authority| !authority.host().is_empty()) else { return false };
        // A port that is out of range would be taken for the default one.
        let has_sound_port = authority.port().is_some() || authority.as_str().ends_with(authority.host());
        has_sound_port && matches!(url.scheme_str(), Some("http" | "https"))
    };
    let whole = if server.contains("://") { server.to_owned() } else { format!("http://{server}") };
    Some(whole).filter(|whole| whole.len() <= LONGEST_SERVER && whole.parse().is_ok_and(is_usable)).ok_or_else(|| {
        ConnectError::Invalid(format!("the cluster's `server` is not a URL such as https://HOST:PORT, but `{server}`"))
    })
}

fn settle_credentials(config: &mut kube::Config) -> Result<(), ConnectError> {
    let user = &mut config.auth_info;
    if config.cluster_url.scheme_str() != Some("https") {
        // kubectl sends none in the clear. It still impersonates.
        let AuthInfo { impersonate, impersonate_groups, .. } = std::mem::take(user);
        *user = AuthInfo { impersonate, impersonate_groups, ..AuthInfo::default() };
    }
    user.token.take_if(|token| token.expose_secret().is_empty());
    let of_provider = user.auth_provider.iter().filter_map(|provider| provider.config.get("id-token"));
    let mut tokens = user.token.iter().map(ExposeSecret::expose_secret).chain(of_provider.map(String::as_str));
    if tokens.any(|token| HeaderValue::from_str(token).is_err()) {
        return Err(ConnectError::Invalid("the user's token has a line break or another control character".into()));
    }
    Ok(())
}

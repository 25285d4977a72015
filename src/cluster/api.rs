//! The API server's verbs, each with an error that says what was asked.

#[cfg(test)]
mod scripted;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use canary_core::objects::{Kind, SelfSubjectAccessReview};
use futures::AsyncBufRead;
use http::{Request, header};
use jiff::Timestamp;
use kube::core::params::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::request::{Error as BuildError, Request as Collection};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::error::{ApiError, Call, Optional, Problem, Verb};
use super::kubeconfig::{self, ConnectError};
use super::query::{Paging, Query, Resource};
use super::transport::{Built, PreparedRequest, READ_TIMEOUT, Transport, WRITE_TIMEOUT};
use crate::config::Connection;

const KUEUE: &str = "kueue.x-k8s.io";
const FIELD_MANAGER: &str = "spaces-canary";

/// Kueue may be installed at any time. This spans one probe's preparations, so those ask once.
const NO_KUEUE_TRUSTED: Duration = Duration::from_secs(60);

/// An upgrade of Kueue may drop the version that we use.
const KUEUE_TRUSTED: Duration = Duration::from_secs(3600);

/// One page of a list.
#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub metadata: PageMeta,
    pub items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PageMeta {
    pub resource_version: String,
    pub r#continue: String,
}

#[derive(Clone)]
pub struct Api(Arc<Shared>);

struct Shared {
    transport: Transport,
    /// Locked while discovery is asked, so that many callers ask once.
    kueue: Mutex<Option<Discovered>>,
}

struct Discovered {
    version: Option<String>,
    trusted_until: Instant,
}

impl Api {
    /// Sends no request.
    pub async fn connect(connection: &Connection) -> Result<Self, ConnectError> {
        let transport = Transport::new(kubeconfig::load(connection).await?).await?;
        Ok(Self(Arc::new(Shared { transport, kueue: Mutex::default() })))
    }

    /// The API server's time, to about two seconds. Expiries use it, since a laptop's clock may be off.
    pub fn server_now(&self) -> Timestamp {
        self.0.transport.server_now()
    }

    /// The kubeconfig context's namespace.
    pub fn default_namespace(&self) -> &str {
        &self.0.transport.config.default_namespace
    }

    /// Leaves this many connections open and idle, by asking for the server's version on each. A failure is no loss.
    pub async fn open_connections(&self, count: usize) {
        let ask = async |_| {
            let call = self.call(Verb::Get, Resource::of::<canary_core::objects::Namespace>(), &Query::all());
            let plan = PreparedRequest::new(
                call,
                http::Request::get("/version").body(Vec::new()).map_err(kube::core::request::Error::BuildRequest),
            )?;
            self.0.transport.send::<serde::de::IgnoredAny>(&plan, READ_TIMEOUT).await
        };
        futures::future::join_all((0..count).map(ask)).await;
    }

    /// `namespace` is empty for a cluster-scoped kind.
    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<K, ApiError> {
        let get = |collection: Collection| collection.get(name, &GetParams::default());
        let plan = self.plan(Verb::Get, Resource::of::<K>(), &Query::namespace(namespace), get).await?;
        self.0.transport.read(plan).await
    }

    pub async fn list<K: Kind>(&self, query: &Query) -> Result<Vec<K>, ApiError> {
        let mut all = Vec::new();
        self.for_each(query, |object| all.push(object)).await?;
        Ok(all)
    }

    /// Asks discovery, which unlike a list tells a missing kind from a forbidden one.
    pub async fn serves<K: Kind>(&self) -> Result<bool, ApiError> {
        let call = self.call(Verb::Discover, Resource::of::<K>(), &Query::all());
        if K::API_VERSION.starts_with(KUEUE) {
            return Ok(self.kueue_version(&call).await?.is_some());
        }
        match self.discover(call, K::API_VERSION).await {
            Ok(group) => Ok(group["resources"].as_array().into_iter().flatten().any(|kind| kind["name"] == K::PLURAL)),
            Err(error) if error.is_absent() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Holds one page at a time.
    pub async fn for_each<K: Kind>(&self, query: &Query, mut take: impl FnMut(K)) -> Result<(), ApiError> {
        let mut token = String::new();
        loop {
            let page: Page<K> = self.page(Resource::of::<K>(), query, &token).await?;
            page.items.into_iter().flatten().for_each(&mut take);
            token = page.metadata.r#continue;
            if token.is_empty() || matches!(query.paging, Paging::Sample) {
                return Ok(());
            }
        }
    }

    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        resource: Resource,
        query: &Query,
        token: &str,
    ) -> Result<Page<T>, ApiError> {
        let list = |collection: Collection| collection.list(&query.list_params(token));
        self.0.transport.read(self.plan(Verb::List, resource, query, list).await?).await
    }

    /// Returns once the server has accepted the watch. Each line is one event.
    pub(super) async fn watch(
        &self,
        resource: Resource,
        query: &Query,
        version: &str,
    ) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let watch = |collection: Collection| collection.watch(&query.watch_params(), version);
        let plan = self.plan(Verb::Watch, resource, query, watch).await?;
        let open = |client: kube::Client, mut request: Request<Vec<u8>>| async move {
            // kube decodes only the first gzip member of a stream.
            request.headers_mut().insert(header::ACCEPT_ENCODING, header::HeaderValue::from_static("identity"));
            client.request_stream(request).await
        };
        self.0.transport.attempt(&plan, READ_TIMEOUT, open).await
    }

    /// Validated strictly, and never resent.
    pub async fn create<K: Kind>(&self, namespace: &str, object: &Value) -> Result<K, ApiError> {
        self.write::<K, K>(Verb::Create, namespace, |collection| create_strictly(&collection, false, object)).await
    }

    /// Runs validation and the webhooks, and stores nothing.
    pub async fn create_dry<K: Kind>(&self, namespace: &str, object: &Value) -> Result<K, ApiError> {
        self.write::<K, K>(Verb::Create, namespace, |collection| create_strictly(&collection, true, object)).await
    }

    /// Fails with a conflict unless `object` has the stored resourceVersion.
    pub async fn replace<K: Kind>(&self, namespace: &str, name: &str, object: &Value) -> Result<K, ApiError> {
        let replace =
            |collection: Collection| collection.replace(name, &PostParams::default(), object.to_string().into());
        self.write::<K, K>(Verb::Update, namespace, replace).await
    }

    pub async fn merge_patch<K: Kind>(&self, namespace: &str, name: &str, patch: &Value) -> Result<K, ApiError> {
        let merge = |collection: Collection| collection.patch(name, &PatchParams::default(), &Patch::Merge(patch));
        self.write::<K, K>(Verb::Patch, namespace, merge).await
    }

    /// A server-side apply. It creates an object by name, which RBAC cannot hold a `create` to.
    pub async fn apply<K: Kind>(&self, namespace: &str, name: &str, object: &Value) -> Result<K, ApiError> {
        self.apply_with(PatchParams::apply(FIELD_MANAGER), namespace, name, object).await
    }

    pub async fn apply_dry<K: Kind>(&self, namespace: &str, name: &str, object: &Value) -> Result<K, ApiError> {
        self.apply_with(PatchParams::apply(FIELD_MANAGER).dry_run(), namespace, name, object).await
    }

    async fn apply_with<K: Kind>(
        &self,
        params: PatchParams,
        namespace: &str,
        name: &str,
        object: &Value,
    ) -> Result<K, ApiError> {
        let mut object = object.clone();
        (object["apiVersion"], object["kind"]) = (self.served_version::<K>().await?.into(), K::KIND.into());
        let apply = |collection: Collection| collection.patch(name, &params.force(), &Patch::Apply(object));
        self.write::<K, K>(Verb::Patch, namespace, apply).await
    }

    /// The `apiVersion` under which we ask for this kind.
    pub async fn served_version<K: Kind>(&self) -> Result<String, ApiError> {
        let resource = Resource::of::<K>();
        self.version_of(resource, &self.call(Verb::Discover, resource, &Query::all())).await
    }

    /// Merges into the `scale` subresource, through which nothing but the replicas can change.
    pub async fn patch_scale<K: Kind>(&self, namespace: &str, name: &str, patch: &Value) -> Result<(), ApiError> {
        let (resource, query) = (Resource::of::<K>(), Query::namespace(namespace));
        let call = Call { resource: format!("{}/scale", K::PLURAL), ..self.call(Verb::Patch, resource, &query) };
        let collection = Collection::new(resource.path(K::API_VERSION, &query));
        let request = collection.patch_subresource("scale", name, &PatchParams::default(), &Patch::Merge(patch));
        self.0.transport.send::<IgnoredAny>(&PreparedRequest::new(call, request)?, WRITE_TIMEOUT).await?;
        Ok(())
    }

    /// `preconditions` holds the `uid` or the `resourceVersion` that the object must still have.
    pub async fn delete<K: Kind>(&self, namespace: &str, name: &str, preconditions: Value) -> Result<(), ApiError> {
        let required = |key: &str| preconditions[key].as_str().map(str::to_owned);
        let params = DeleteParams::background()
            .preconditions(Preconditions { uid: required("uid"), resource_version: required("resourceVersion") });
        self.write::<K, IgnoredAny>(Verb::Delete, namespace, |collection| collection.delete(name, &params)).await?;
        Ok(())
    }

    /// Whether RBAC lets this account make the request that these `resourceAttributes` describe.
    pub async fn may(&self, request: Value) -> Result<bool, ApiError> {
        let review: SelfSubjectAccessReview = self.review(json!({"spec": {"resourceAttributes": request}})).await?;
        Ok(review.status.allowed)
    }

    /// A review is created, and never stored.
    pub async fn review<K: Kind>(&self, mut body: Value) -> Result<K, ApiError> {
        (body["apiVersion"], body["kind"]) = (K::API_VERSION.into(), K::KIND.into());
        self.create("", &body).await
    }

    async fn write<K: Kind, Reply: DeserializeOwned>(
        &self,
        verb: Verb,
        namespace: &str,
        build: impl FnOnce(Collection) -> Built,
    ) -> Result<Reply, ApiError> {
        let plan = self.plan(verb, Resource::of::<K>(), &Query::namespace(namespace), build).await?;
        self.0.transport.send(&plan, WRITE_TIMEOUT).await
    }

    fn call(&self, verb: Verb, resource: Resource, query: &Query) -> Call {
        let server = self.0.transport.config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Call { verb, resource: resource.qualified(), namespace: query.namespace.clone(), server }
    }

    async fn plan(
        &self,
        verb: Verb,
        resource: Resource,
        query: &Query,
        build: impl FnOnce(Collection) -> Built,
    ) -> Result<PreparedRequest, ApiError> {
        let call = self.call(verb, resource, query);
        let api_version = self.version_of(resource, &call).await?;
        PreparedRequest::new(call, build(Collection::new(resource.path(&api_version, query))))
    }

    async fn version_of(&self, resource: Resource, call: &Call) -> Result<String, ApiError> {
        if resource.group() != KUEUE {
            return Ok(resource.api_version.to_owned());
        }
        self.kueue_version(call).await?.ok_or_else(|| call.clone().failed(Problem::NotServed))
    }

    /// What the server says of an API group, or of one version of it.
    async fn discover(&self, call: Call, group: &str) -> Result<Value, ApiError> {
        let request = Request::get(format!("/apis/{group}")).body(Vec::new());
        self.0.transport.read(PreparedRequest::new(call, request.map_err(BuildError::BuildRequest))?).await
    }

    /// The newest version of Kueue's API that both we and the cluster know.
    async fn kueue_version(&self, call: &Call) -> Result<Option<String>, ApiError> {
        let mut known = self.0.kueue.lock().await;
        if let Some(known) = known.as_ref().filter(|known| Instant::now() < known.trusted_until) {
            return Ok(known.version.clone());
        }
        let group = self.discover(call.clone(), KUEUE).await.optional()?.unwrap_or_default();
        let serves = |version: &&str| {
            group["versions"].as_array().into_iter().flatten().any(|served| served["version"] == *version)
        };
        let version = ["v1beta2", "v1beta1"].into_iter().find(serves).map(|version| format!("{KUEUE}/{version}"));
        let trusted_for = if version.is_some() { KUEUE_TRUSTED } else { NO_KUEUE_TRUSTED };
        *known = Some(Discovered { version: version.clone(), trusted_until: Instant::now() + trusted_for });
        Ok(version)
    }
}

/// The server would otherwise drop a field that it does not know, and kube's `PostParams` cannot ask it not to:
/// <https://kubernetes.io/docs/reference/using-api/api-concepts/#field-validation>.
fn create_strictly(collection: &Collection, dry_run: bool, object: &Value) -> Built {
    let params = PostParams { dry_run, ..PostParams::default() };
    let mut request = collection.create(&params, object.to_string().into())?;
    let strict = format!("{}&fieldValidation=Strict", request.uri());
    *request.uri_mut() = http::Uri::try_from(strict).map_err(|error| BuildError::BuildRequest(error.into()))?;
    Ok(request)
}

//! Names what a request is about.

use canary_core::objects::Kind;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Resource as _};

/// Real nodes and pods are about 10 kB each, so a page stays near 2 MB.
const PAGE: u32 = 200;
const LARGE_PAGE: u32 = 1000;
const SAMPLE: u32 = 20;

/// Longer than any probe, so that a slow start costs no more requests than a fast one.
const WATCH_SECONDS: u32 = 3600;

/// Which objects of a kind.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(super) namespace: Option<String>,
    pub(super) labels: String,
    pub(super) fields: String,
    pub(super) paging: Paging,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Paging {
    #[default]
    Small,
    Large,
    Cached,
    Sample,
}

impl Query {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn namespace(namespace: &str) -> Self {
        Self { namespace: unless_empty(namespace), ..Self::default() }
    }

    pub fn labels(self, selector: impl Into<String>) -> Self {
        Self { labels: selector.into(), ..self }
    }

    pub fn fields(self, selector: impl Into<String>) -> Self {
        Self { fields: selector.into(), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        self.fields(format!("metadata.name={name}"))
    }

    /// Answered from the server's indexed cache: perhaps a moment old, and in one page, so only for few objects.
    pub fn cached(self) -> Self {
        Self { paging: Paging::Cached, ..self }
    }

    /// For a whole cluster's worth: it takes the server about half as long, and us five times the memory.
    pub fn in_large_pages(self) -> Self {
        Self { paging: Paging::Large, ..self }
    }

    /// A few of the objects, however many there are.
    pub fn sample(self) -> Self {
        Self { paging: Paging::Sample, ..self }
    }

    pub(super) fn is_everything(&self) -> bool {
        self.namespace.is_none() && self.labels.is_empty() && self.fields.is_empty()
    }

    /// `token` is empty for the first page.
    pub(super) fn list_params(&self, token: &str) -> ListParams {
        let selected = ListParams {
            label_selector: unless_empty(&self.labels),
            field_selector: unless_empty(&self.fields),
            ..ListParams::default()
        };
        match self.paging {
            Paging::Small => selected.limit(PAGE).continue_token(token),
            Paging::Large => selected.limit(LARGE_PAGE).continue_token(token),
            Paging::Sample => selected.limit(SAMPLE),
            // https://kubernetes.io/docs/reference/using-api/api-concepts/#semantics-for-get-and-list
            Paging::Cached => selected.at("0"),
        }
    }

    pub(super) fn watch_params(&self) -> WatchParams {
        WatchParams {
            label_selector: unless_empty(&self.labels),
            field_selector: unless_empty(&self.fields),
            timeout: Some(WATCH_SECONDS),
            bookmarks: true,
            send_initial_events: false,
        }
    }
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

/// A [`Kind`] as a value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resource {
    pub kind: &'static str,
    pub api_version: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub fn of<K: Kind>() -> Self {
        Self { kind: K::KIND, api_version: K::API_VERSION, plural: K::PLURAL }
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// As RBAC's messages and kubectl name it.
    pub fn qualified(&self) -> String {
        match self.group() {
            "" => self.plural.into(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// Where the query's objects are, under the `api_version` that the cluster serves.
    pub fn path(&self, api_version: &str, query: &Query) -> String {
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let kind = GroupVersionKind::gvk(self.group(), version, self.kind);
        DynamicObject::url_path(&ApiResource::from_gvk_with_plural(&kind, self.plural), query.namespace.as_deref())
    }
}

//! A failed request, worded so that it names the cause and the fix.

use std::fmt;
use std::time::Duration;

use canary_core::seen::{Seen, Unread};
use canary_core::text::{self, quote};
use kube::core::Status;

/// However long a server asks us to wait, a probe must still end.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub struct ApiError {
    pub(super) call: Box<Call>,
    pub(super) problem: Problem,
}

/// What was asked, in the words of RBAC.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub verb: Verb,
    pub resource: String,
    pub namespace: Option<String>,
    pub server: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    /// Not one of RBAC's: asking which kinds the cluster serves.
    Discover,
}

#[derive(Debug)]
pub(super) enum Problem {
    /// Never sent, as for a name that no object can have.
    Invalid(String),
    Refused(Box<Status>),
    /// The cluster has no such kind.
    NotServed,
    Unreachable(String),
    Credentials(String),
    TimedOut(Duration),
    Malformed(String),
}

impl Call {
    pub(super) fn failed(self, problem: Problem) -> ApiError {
        ApiError { call: Box::new(self), problem }
    }
}

impl ApiError {
    pub fn status(&self) -> Option<&Status> {
        match &self.problem {
            Problem::Refused(status) => Some(status),
            _ => None,
        }
    }

    /// What was asked, as in `list pods in namespace a`.
    pub fn request(&self) -> String {
        let Call { verb, resource, namespace, .. } = &*self.call;
        let place = namespace.as_ref().map_or(String::new(), |namespace| format!(" in namespace {namespace}"));
        format!("{verb} {resource}{place}")
    }

    pub fn is_from_create(&self) -> bool {
        self.call.verb == Verb::Create
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Neither the object nor, perhaps, its kind exists.
    pub fn is_absent(&self) -> bool {
        self.code() == Some(404) || self.is_not_served()
    }

    pub fn is_not_served(&self) -> bool {
        matches!(self.problem, Problem::NotServed)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Webhooks and policies answer 403 as RBAC does, so only the words tell them apart.
    pub fn is_create_denied_by_rbac(&self) -> bool {
        self.status().is_some_and(|status| status.message.contains("cannot create resource"))
    }

    /// We are not let in at all, or not for this.
    pub fn is_denied(&self) -> bool {
        matches!(self.code(), Some(401 | 403)) || matches!(self.problem, Problem::Credentials(_))
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// How long the server asked us to wait before trying again, within a bound.
    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.status()?.details.as_ref()?.retry_after_seconds;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()).min(MAX_RETRY_AFTER))
    }

    /// Trying again may work.
    pub fn is_transient(&self) -> bool {
        matches!(self.code(), Some(429 | 500..))
            || matches!(self.problem, Problem::Unreachable(_) | Problem::TimedOut(_))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Call { verb, resource, server, .. } = &*self.call;
        write!(f, "cannot {}: ", self.request())?;
        match &self.problem {
            Problem::Invalid(cause) => write!(f, "{}", quote(cause)),
            Problem::Refused(status) if status.code == 401 => {
                write!(f, "{server} refused the credentials. Log in again, or check the kubeconfig's user")
            }
            Problem::Refused(status) if status.code == 403 && status.message.contains("\"system:anonymous\"") => {
                write!(f, "{server} got no credentials. Check that the kubeconfig's user has some, spelt rightly")
            }
            Problem::Refused(status) if status.code == 403 => {
                write!(f, "{}. Grant `{verb}` on {resource} to this account", quote(&status.message))
            }
            Problem::Refused(status) => write!(f, "{} (HTTP {})", quote(&status.message), status.code),
            Problem::NotServed if resource.ends_with("workspace.jupyter.org") => {
                write!(f, "the cluster has no Workspace CRD. Install the SageMaker Spaces add-on, or check --context")
            }
            Problem::NotServed => write!(f, "the cluster has no such CRD"),
            Problem::Unreachable(cause) if cause.contains("UnknownIssuer") => {
                write!(f, "cannot trust {server}: {}. Check the kubeconfig's certificate-authority", quote(cause))
            }
            Problem::Unreachable(cause) => {
                write!(f, "cannot reach {server}: {}. Check the network, the proxy and --context", quote(cause))
            }
            Problem::Credentials(cause) => {
                write!(f, "no credentials: {}. Log in again, or check the kubeconfig's user", quote(cause))
            }
            Problem::TimedOut(after) => {
                write!(f, "{server} did not answer within {}. Check the network and the API server", text::span(*after))
            }
            Problem::Malformed(cause) => write!(f, "{server} sent a reply that is not Kubernetes': {}", quote(cause)),
        }
    }
}

pub trait Optional<T> {
    /// `None` for what we may not read or is not there. Any other error stays one, so a gate never fails open.
    fn optional(self) -> Result<Option<T>, ApiError>;

    /// `None` only for what is not there.
    fn if_present(self) -> Result<Option<T>, ApiError>;
}

impl<T> Optional<T> for Result<T, ApiError> {
    fn optional(self) -> Result<Option<T>, ApiError> {
        match self {
            Err(error) if error.is_forbidden() || error.is_absent() => {
                tracing::debug!(%error, "going on without");
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn if_present(self) -> Result<Option<T>, ApiError> {
        match self {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }
}

impl From<ApiError> for Unread {
    fn from(error: ApiError) -> Self {
        Self::from(&error)
    }
}

impl From<&ApiError> for Unread {
    fn from(error: &ApiError) -> Self {
        Self(if error.is_forbidden() { format!("may not {}", error.request()) } else { error.to_string() })
    }
}

/// For a gate: what we may not read is unread, and what is not there is empty. Any other error stays one.
pub fn seen<T: Default>(reply: Result<T, ApiError>) -> Result<Seen<T>, ApiError> {
    match reply {
        Err(error) if error.is_forbidden() => Ok(Err(error.into())),
        Err(error) if error.is_absent() => Ok(Ok(T::default())),
        other => other.map(Ok),
    }
}

//! From Available to the IDE's first page: what each try to open a Space gave, and what the tries amount to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::evidence::Moment;
use super::{Cause, Code, Start};
use crate::objects::{IDE_PORT, Workspace};
use crate::text;

/// A router hears of a Ready pod a moment after the operator does, so failures that end this soon are no cause.
pub const ROUTER_LAG: Duration = Duration::from_secs(5);

/// A Space that is Available only just before its deadline, or after it, still gets this long to open.
const LEAST_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum OpenStep {
    #[strum(to_string = "link")]
    Link,
    #[strum(to_string = "DNS")]
    Dns,
    #[strum(to_string = "route")]
    Route,
    #[strum(to_string = "TLS")]
    Tls,
    #[strum(to_string = "sign-in")]
    SignIn,
    #[strum(to_string = "IDE")]
    Ide,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum OpenTry {
    Opened,
    Failed(OpenFailure),
    /// This account may not open the Space, which says nothing of whether its user can.
    NotTried {
        why: String,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct OpenFailure {
    pub step: OpenStep,
    /// It never holds a token, a cookie, or anything of a URL but its host.
    pub problem: String,
    /// Trying again cannot help.
    pub is_final: bool,
}

/// What the tries amount to. Times are since the Space's request.
#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    Waiting,
    Opened(Duration),
    Failed,
    NotTried(String),
}

impl OpenFailure {
    pub fn cause(&self, namespace: &str, name: &str) -> Cause {
        self.described("The Space is Available, but its page does not open.", namespace, name)
    }

    fn described(&self, lead: &str, namespace: &str, name: &str) -> Cause {
        let fix = match self.step {
            OpenStep::Link => "Check that the Spaces add-on has its web UI on, that the access strategy has a \
                `bearerAuthURLTemplate`, and `kubectl get apiservice v1alpha1.connection.workspace.jupyter.org`."
                .into(),
            OpenStep::Dns => "Check the DNS record of the Spaces' domain, and that this network can resolve it.".into(),
            OpenStep::Route => format!(
                "Check the load balancer, that this network may reach it, and the Space's route: `kubectl get \
                 ingressroutes -n {namespace}`."
            ),
            OpenStep::Tls => "Check that the certificate is valid and covers this host. If a private CA signed it, \
                give that CA with --open-ca."
                .into(),
            OpenStep::SignIn => "Read the log of the auth middleware, and check its signing key: `kubectl get pods -n \
                jupyter-k8s-system`."
                .into(),
            OpenStep::Ide => format!(
                "Read `kubectl logs -n {namespace} deploy/{}`, and check that the router may reach port {IDE_PORT}.",
                Workspace::deployment_name(name)
            ),
        };
        Cause::new(Code::CannotOpen, format!("{lead} Step {}: {}", self.step, text::quote(&self.problem)), fix)
    }
}

impl Start {
    /// For a Space that was `available` and is to be opened. `is_over` once the observer has stopped.
    pub(super) fn opening(
        &self,
        available: Duration,
        deadline: Duration,
        now: Duration,
        is_over: bool,
    ) -> (Opening, Option<Cause>) {
        let withdrawn = self.workspace().and_then(|history| history.withdrawn).map(|Moment { at, .. }| at);
        let cut_short = self.stopped.map(|(at, _)| at).into_iter().chain(withdrawn).min();
        let deadline = deadline.max(available + LEAST_TIME);
        let (namespace, name) = (&self.request.metadata.namespace, self.name());
        let mut last: Option<&OpenFailure> = None;
        for (at, tried) in self.open_tries.iter().filter(|(at, _)| cut_short.is_none_or(|cut| *at < cut)) {
            match tried {
                OpenTry::Opened => {
                    let waited = at.saturating_sub(available);
                    let lead = format!("The page opened only {} after Available.", text::span(waited));
                    let cause = last.filter(|_| waited > ROUTER_LAG).map(|it| it.described(&lead, namespace, name));
                    return (Opening::Opened((*at).max(available)), cause);
                }
                OpenTry::NotTried { why } => return (Opening::NotTried(text::clean(why)), None),
                OpenTry::Failed(failure) => last = Some(failure),
            }
        }
        if last.is_some_and(|failure| failure.is_final) || cut_short.unwrap_or(now) >= deadline {
            let problem = format!("nothing answered in {}", text::span(deadline - available));
            let silence = OpenFailure { step: OpenStep::Route, problem, is_final: false };
            (Opening::Failed, Some(last.unwrap_or(&silence).cause(namespace, name)))
        } else if cut_short.is_some() || is_over {
            (Opening::NotTried("the probe was cut short before its page opened".into()), None)
        } else {
            (Opening::Waiting, None)
        }
    }
}

//! Whether a running Space's page opens now.

use std::pin::pin;

use canary_core::objects::Workspace;
use canary_core::record::{PageOutcome, StartResult, ms};
use canary_core::startup::{Code, OpenTry, ROUTER_LAG, Verdict};
use futures::StreamExt;
use tokio::time::Instant;

use super::ExplainError;
use crate::cluster::{Api, Optional, Query};
use crate::config::Config;
use crate::open::Browser;

/// Adds the answer to the Space's latest start.
pub async fn open(config: &Config, name: &str, latest: &mut StartResult) -> Result<(), ExplainError> {
    let browser = Browser::new(config.open_ca.as_deref())?;
    let api = Api::connect(&config.connection).await?;
    let namespace = super::configured_namespace(config).unwrap_or(api.default_namespace());
    latest.open_ms = None;
    latest.causes.retain(|cause| cause.code != Code::CannotOpen);

    let by_name = Query::namespace(namespace).named(name);
    let found = api.list::<Workspace>(&by_name).await.optional()?;
    if found.is_some_and(|found| !found.iter().any(Workspace::is_available)) {
        latest.page = Some(PageOutcome::NotTried { why: "the Space is not Available now".into() });
        return Ok(());
    }
    let (began, mut tries) = (Instant::now(), pin!(browser.tries(&api, namespace, name)));
    while let Some(tried) = tries.next().await {
        latest.page = Some(match tried {
            OpenTry::Opened => PageOutcome::Opened { took_ms: ms(began.elapsed()) },
            OpenTry::NotTried { why } => PageOutcome::NotTried { why },
            OpenTry::Failed(failure) if !failure.is_final && began.elapsed() < ROUTER_LAG => continue,
            OpenTry::Failed(failure) => {
                latest.causes.insert(0, failure.cause(namespace, name));
                if latest.verdict == Verdict::Healthy {
                    latest.verdict = Verdict::Degraded;
                }
                PageOutcome::Failed
            }
        });
        break;
    }
    Ok(())
}

//! Reads what the chart installed.

use canary_core::install::Install;
use canary_core::seen::Seen;

use super::{Api, Optional, Query};

const CHART: &str = "app.kubernetes.io/name=spaces-canary";

/// Of every release, or of the one in `namespace`.
pub async fn read(api: &Api, namespace: Option<&str>) -> Seen<Install> {
    let query = namespace.map_or_else(Query::all, Query::namespace).labels(CHART);
    let (deployments, cron_jobs) = futures::join!(api.list(&query), api.list(&query));
    let mut install = Install { deployments: deployments?, ..Install::default() };
    // The chart's own account may not list CronJobs, and can still be told about its Deployment.
    install.cron_jobs =
        if install.deployments.is_empty() { cron_jobs? } else { cron_jobs.optional()?.unwrap_or_default() };
    if !install.deployments.is_empty() || !install.cron_jobs.is_empty() {
        // These only say why.
        let (pods, claims) = futures::join!(api.list(&query), api.list(&query));
        (install.pods, install.claims) = (pods.optional()?.unwrap_or_default(), claims.optional()?.unwrap_or_default());
    }
    Ok(install)
}

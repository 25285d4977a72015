//! The checks, by the ids that `--json` uses.

mod access;
mod autoscaler;
mod canary;
mod cold_pool;
mod expiry;
mod flavor;
mod idle_shutdown;
mod images;
mod install;
mod kueue;
mod node_pool;
mod placeholder_fit;
mod placeholders;
mod plan;
mod probe_cost;
mod spot;
mod teams;
mod volume_ownership;
mod warm_nodes;
mod zones;

use super::finding::{Check, Findings, Severity};
use crate::survey::{ProbedSpace, Survey};

/// A check returns early with what it could not read. What it had found by then stands.
enum Runs {
    Once(fn(&Survey, &mut Findings) -> Seen<()>),
    PerProbe(fn(&Survey, &ProbedSpace, &mut Findings) -> Seen<()>),
}

use crate::seen::Seen;
use Runs::{Once, PerProbe};

const GROUPS: [(&str, &[(&str, Runs)]); 4] = [
    (
        "The canary",
        &[
            ("access", Once(access::access)),
            ("crds", Once(canary::crds)),
            ("teams", Once(teams::teams)),
            ("template", PerProbe(canary::template)),
            ("local-queue", PerProbe(kueue::local_queue)),
            ("probe-queue", PerProbe(kueue::probe_queue)),
            ("priority-class", PerProbe(kueue::priority_class)),
            ("topology", PerProbe(kueue::topology)),
            ("manifest", PerProbe(canary::manifest)),
            ("readiness-probe", PerProbe(canary::readiness_probe)),
            ("open", PerProbe(canary::open)),
            ("volume-reclaim", PerProbe(canary::volume_reclaim)),
            ("volume-ownership", PerProbe(volume_ownership::volume_ownership)),
            ("leftovers", Once(canary::leftovers)),
            ("cloudwatch", Once(canary::cloudwatch)),
            ("install", Once(install::install)),
        ],
    ),
    (
        "The warm pool",
        &[
            ("placeholder-namespace", Once(placeholders::namespace)),
            ("placeholder-priority", Once(placeholders::priority)),
            ("placeholder-size", PerProbe(placeholder_fit::size)),
            ("placeholder-placement", PerProbe(placeholder_fit::placement)),
            ("flavor", PerProbe(flavor::flavor)),
            ("warm-nodes", Once(warm_nodes::count_them)),
            ("warm-zones", Once(zones::zones)),
            ("image-prewarm", PerProbe(images::prewarm)),
            ("autoscaler", Once(autoscaler::autoscaler)),
        ],
    ),
    (
        "The NodePools",
        &[
            ("consolidation", Once(node_pool::consolidation)),
            ("pool-limit", Once(node_pool::limit)),
            ("instance-fallback", Once(node_pool::instance_fallback)),
            ("disruption-budgets", Once(node_pool::disruption_budgets)),
            ("node-expiry", Once(expiry::node_expiry)),
            ("cold-pool", Once(cold_pool::cold_pool)),
        ],
    ),
    (
        "Risk and cost",
        &[
            ("spot-exposure", Once(spot::exposure)),
            ("idle-shutdown", PerProbe(idle_shutdown::idle_shutdown)),
            ("probe-cost", PerProbe(probe_cost::probe_cost)),
        ],
    ),
];

pub fn run(survey: &Survey) -> Vec<Check> {
    let all = GROUPS.iter().flat_map(|(group, checks)| checks.iter().map(move |(id, run)| (*group, *id, run)));
    all.map(|(group, id, run)| {
        let mut findings = Findings::new(&survey.config.connection);
        let outcomes = match run {
            Once(check) => vec![check(survey, &mut findings)],
            PerProbe(check) => survey.subjects.iter().map(|subject| check(survey, subject, &mut findings)).collect(),
        };
        outcomes.into_iter().filter_map(Result::err).for_each(|unread| findings.unknown(&unread));
        findings.into_check(group, id)
    })
    .collect()
}

impl Survey {
    /// The first error of this probe's own, whatever else is wrong with the cluster.
    pub fn error_of(&self, subject: &ProbedSpace) -> Option<String> {
        let mut findings = Findings::new(&self.config.connection);
        for (_, run) in GROUPS.iter().flat_map(|(_, checks)| *checks) {
            if let PerProbe(check) = run {
                check(self, subject, &mut findings).unwrap_or_else(|unread| findings.unknown(&unread));
            }
        }
        findings.first(Severity::Error)
    }
}

//! Where each objective stands, as people are told it.

use canary_core::slo::Report;
use canary_core::slo::report::{Slo, SloStatus, Team, UserCounts};
use canary_core::text;
use strum::IntoEnumIterator;

/// In the order of what needs attention first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
pub enum ShownStatus {
    #[strum(serialize = "MISSED")]
    Missed,
    #[strum(serialize = "no data")]
    NoData,
    #[strum(serialize = "low coverage")]
    LowCoverage,
    #[strum(serialize = "too few probes")]
    TooFew,
    #[strum(serialize = "too few starts")]
    TooFewStarts,
    #[strum(serialize = "met")]
    Met,
}

impl ShownStatus {
    pub fn of(slo: &Slo) -> Self {
        match slo.status {
            SloStatus::Missed => Self::Missed,
            SloStatus::NoData => Self::NoData,
            SloStatus::LowCoverage => Self::LowCoverage,
            SloStatus::TooFew => Self::TooFew,
            SloStatus::Met => Self::Met,
        }
    }

    /// `None` without an objective.
    pub fn of_team(team: &Team) -> Option<Self> {
        team.status.map(Self::of_starts)
    }

    pub fn of_starts(status: SloStatus) -> Self {
        match status {
            SloStatus::Missed => Self::Missed,
            SloStatus::LowCoverage => Self::LowCoverage,
            SloStatus::NoData | SloStatus::TooFew => Self::TooFewStarts,
            SloStatus::Met => Self::Met,
        }
    }

    fn after_a_count(self) -> &'static str {
        match self {
            Self::Missed => "missed",
            Self::NoData => "with no data",
            Self::LowCoverage => "with too little coverage to tell",
            Self::TooFew => "with too few probes to tell",
            Self::TooFewStarts => "with too few starts to tell",
            Self::Met => "met",
        }
    }
}

/// Misses first, the deepest of them on top. The rest keep the order of their names.
pub fn worst_first(report: &Report) -> Vec<&Slo> {
    let depth = |slo: &Slo| slo.attainment.map_or(0.0, |attainment| (slo.objective - attainment).max(0.0));
    let mut slos: Vec<_> = report.slos.iter().collect();
    slos.sort_by(|a, b| ShownStatus::of(a).cmp(&ShownStatus::of(b)).then(depth(b).total_cmp(&depth(a))));
    slos
}

pub fn teams_worst_first(report: &Report) -> Vec<&Team> {
    let share = |team: &Team| team.starts.counts.within.attainment().unwrap_or(1.0);
    let mut teams: Vec<_> = report.teams.iter().collect();
    teams.sort_by(|a, b| ShownStatus::of_team(a).cmp(&ShownStatus::of_team(b)).then(share(a).total_cmp(&share(b))));
    teams
}

/// The answer: a sentence for real users if there are any, and one for the probes.
pub fn headline(report: &Report) -> String {
    match of_teams(report) {
        Some(teams) if report.slos.iter().all(|slo| slo.status == SloStatus::NoData) => {
            format!("{teams} {}", of_probes(report))
        }
        Some(teams) => format!("{teams} Probes: {}", of_probes(report).to_lowercase()),
        None => of_probes(report),
    }
}

fn of_teams(report: &Report) -> Option<String> {
    let standings: Vec<_> = report.teams.iter().filter_map(ShownStatus::of_team).collect();
    if !standings.is_empty() {
        return Some(format!("Real users, in {}: {}.", text::count(standings.len(), "team"), counted(&standings)));
    }
    let within = report.teams.iter().map(|team| team.starts.counts).sum::<UserCounts>().within;
    let (share, starts) = (text::percent(within.attainment()?, 1), text::count(within.total as usize, "start"));
    let gaps = match report.record_gaps.len() {
        0 => String::new(),
        gaps => format!(", with {} in the record", text::count(gaps, "gap")),
    };
    Some(format!("Real users: {share} of {starts} came up within the promise{gaps}."))
}

/// As in `1 missed, 2 met`.
fn counted(standings: &[ShownStatus]) -> String {
    let part = |standing: ShownStatus| {
        let count = standings.iter().filter(|it| **it == standing).count();
        (count > 0).then(|| format!("{count} {}", standing.after_a_count()))
    };
    ShownStatus::iter().filter_map(part).collect::<Vec<_>>().join(", ")
}

fn of_probes(report: &Report) -> String {
    let standings: Vec<_> = report.slos.iter().map(ShownStatus::of).collect();
    if standings.iter().all(|standing| *standing == ShownStatus::NoData) {
        let what = if report.users.is_empty() && report.teams.is_empty() { "no data" } else { "no data from probes" };
        return format!("There is {what} for this period.");
    }
    if let [slo] = report.slos.as_slice() {
        match ShownStatus::of(slo) {
            ShownStatus::Met | ShownStatus::Missed => return format!("The objective is {}.", slo.status),
            ShownStatus::TooFew => {
                let probes = text::count(slo.tally.total as usize, "probe");
                return format!("It is too early to tell, after {probes}.");
            }
            ShownStatus::NoData | ShownStatus::LowCoverage | ShownStatus::TooFewStarts => {}
        }
    }
    format!("{}: {}.", text::count(standings.len(), "objective"), counted(&standings))
}

//! Judges the facts against the terms.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::coverage::Coverage;
use super::facts::{CountsAs, ProbeFacts, ProbeTarget, SlotOutcome, StartKind, named, only_target};
use super::period::{DAY, Period, Second, timestamp};
use super::record_gaps::RecordCoverage;
use super::report::{
    Burn, CauseRow, Latency, PathRow, Percentile, PhaseRow, PlanRow, Previous, ProbeId, PromiseRow, Slo, SloStatus,
    SlotSource, Team, Users,
};
use super::tally::share;
use super::teams::StandIn;
use super::terms::BURN_WINDOWS;
use super::trend::Trend;
use super::{GoodCount, Report, ReportFacts, ReportTerms};
use crate::record::histogram::{Percentiles, supports};
use crate::record::{Trigger, ms};
use crate::schedule::{Schedule, StoredSchedule};
use crate::startup::{Limits, Path};
use crate::text;

/// Beyond its deadline, the time that a probe gets to be launched and its result to be seen.
const SLACK: Second = 120;
/// How many of the slowest starts a report lists.
pub const SLOWEST: usize = 10;

pub fn assemble(mut facts: ReportFacts, terms: &ReportTerms) -> Report {
    add_silent_probes(&mut facts, terms);
    facts.probes.retain(|(_, name), probe| {
        let namespace = space_of(name, probe, terms).map(|space| space.namespace.as_str());
        terms.selection.has_probe(name) && terms.selection.has_namespace(namespace)
    });
    let records: BTreeMap<_, _> =
        facts.records.iter().map(|(cluster, facts)| (cluster, RecordCoverage::new(cluster, facts, terms))).collect();
    let unknown = RecordCoverage::default();
    let record_of = |cluster: &String| records.get(cluster).unwrap_or(&unknown);
    let plan_row = |((cluster, pool), facts): (&(String, String), _)| {
        PlanRow::new(cluster, pool, facts, record_of(cluster).is_enough(terms), terms)
    };
    let mut report = Report {
        schema: 1,
        generated_at: timestamp(terms.now - 1),
        source: facts.source,
        period: terms.period,
        previous: terms.previous,
        excluded: terms.excluded.clone(),
        zone: terms.zone.clone(),
        min_coverage: terms.min_coverage,
        slos: Vec::new(),
        paths: Vec::new(),
        phases: Vec::new(),
        causes: Vec::new(),
        slowest: Vec::new(),
        users: Vec::new(),
        teams: Vec::new(),
        promises: Vec::new(),
        plans: facts.pools.iter().map(plan_row).collect(),
        cost: facts.cost.report(terms, &mut facts.notes),
        record_gaps: records.values().flat_map(|record| record.gaps.iter().cloned()).collect(),
        latest: facts.latest,
        lines: facts.lines,
        notes: facts.notes,
    };
    let slots = slots_by_probe(terms);
    let mut stored_slots = BTreeMap::new();
    let mut manual_left_out = 0;
    let mut stand_ins = Vec::new();
    for ((cluster, name), probe) in facts.probes {
        let subject = ProbeId { cluster: named(&cluster), probe: name };
        let slots = match slots.get(subject.probe.as_str()) {
            Some(configured) => configured,
            None if probe.schedules.is_empty() => &probe.due,
            None => &slots_of_results(&probe, &mut stored_slots, terms),
        };
        let slo = judge(subject.clone(), &probe, slots, record_of(&cluster).lost_results(), terms);
        stand_ins.extend(stand_in(&slo, &probe, terms));
        report.slos.push(slo);
        manual_left_out += probe.manual_left_out;
        add_details(&mut report, &subject, probe);
    }
    report.causes.sort_by_key(|cause| Reverse(cause.count));
    report.slowest.sort_by(|a, b| b.elapsed_ms.total_cmp(&a.elapsed_ms));
    report.slowest.truncate(SLOWEST);
    for ((cluster, start), users) in facts.users {
        let (target_ms, cluster) = (facts.promises.get(&cluster).and_then(only_target), named(&cluster));
        let unsteered = report.slos.iter().filter(|slo| slo.subject.cluster == cluster && slo.is_unsteered);
        let probe = unsteered.min_by_key(|slo| slo.good_within_ms != target_ms);
        report.users.push(Users {
            start,
            counts: users.counts,
            target_ms,
            probe_attainment: probe.and_then(|slo| slo.attainment),
            paths: latencies(&users.latency).collect(),
            cluster,
        });
    }
    for (cluster, mut promises) in facts.promises {
        // One that matches no Space is most likely a mistake, which must show.
        for promise in terms.named_promises.iter().filter(|_| terms.selection.is_everything()) {
            promises.entry(promise.name.clone()).or_default();
        }
        let is_covered = record_of(&cluster).is_enough(terms);
        report.promises.extend(promises.into_iter().map(|it| PromiseRow::new(named(&cluster), it, is_covered, terms)));
    }
    for ((cluster, namespace), team) in facts.teams {
        report.teams.push(Team::new(named(&cluster), namespace, team, record_of(&cluster), &stand_ins, terms));
    }
    // A later release's words are mostly for what went wrong.
    if report.lines.is_some_and(|lines| lines.too_new > 0) {
        report.call_nothing_met();
    }
    report.notes.extend(caveats(&report.slos, manual_left_out, terms));
    report
}

/// A skipped probe made no Space, and CloudWatch tells of none, so the config fills in.
fn space_of<'a>(name: &str, facts: &'a ProbeFacts, terms: &'a ReportTerms) -> Option<&'a ProbeTarget> {
    facts.space.as_ref().or_else(|| terms.probe(name)?.space.as_ref())
}

fn stand_in(slo: &Slo, facts: &ProbeFacts, terms: &ReportTerms) -> Option<StandIn> {
    let ProbeId { cluster, probe } = slo.subject.clone();
    let space = space_of(&probe, facts, terms).filter(|_| slo.is_unsteered && !facts.is_mixed)?.clone();
    let start = StartKind::of(facts.has_resumed || terms.probe(&probe).is_some_and(|configured| configured.resume));
    Some(StandIn { cluster, probe, space, start, attainment: slo.attainment })
}

/// A scheduled probe that left no result at all must show as "no data" rather than vanish.
fn add_silent_probes(facts: &mut ReportFacts, terms: &ReportTerms) {
    let seen: BTreeSet<String> = facts.probes.keys().map(|(cluster, _)| cluster.clone()).collect();
    let clusters = match terms.expected_clusters.as_slice() {
        [] if seen.is_empty() => vec![String::new()],
        [] => seen.iter().cloned().collect(),
        expected => expected.to_vec(),
    };
    for cluster in clusters {
        let mut names: Vec<String> =
            terms.probes.iter().filter(|probe| probe.schedule.is_some()).map(|probe| probe.name.clone()).collect();
        let judges_users = terms.judges_users() && facts.teams.keys().any(|(of, _)| *of == cluster);
        if names.is_empty() && !cluster.is_empty() && !seen.contains(&cluster) && !judges_users {
            names.push(terms.probes.first().map_or(Path::Coexist.to_string(), |probe| probe.name.clone()));
        }
        for name in names {
            let silent = || ProbeFacts { trigger: Trigger::Scheduled, ..ProbeFacts::default() };
            facts.probes.entry((cluster.clone(), name)).or_insert_with(silent);
        }
    }
}

fn slots_by_probe(terms: &ReportTerms) -> BTreeMap<&str, Vec<Second>> {
    let scheduled = terms.probes.iter().filter_map(|probe| Some((probe.name.as_str(), probe.schedule.as_ref()?)));
    scheduled.map(|(name, schedule)| (name, slots_in_period(schedule, terms))).collect()
}

fn slots_in_period(schedule: &Schedule, terms: &ReportTerms) -> Vec<Second> {
    schedule.slots(timestamp(terms.period.from), timestamp(terms.end())).map(|at| at.as_second()).collect()
}

/// Each schedule holds from its first result until the next schedule's, and the last until the period's end. `known`
/// spares probes that share a schedule the work.
fn slots_of_results(
    facts: &ProbeFacts,
    known: &mut BTreeMap<StoredSchedule, Vec<Second>>,
    terms: &ReportTerms,
) -> Vec<Second> {
    let mut due = BTreeSet::new();
    for (schedule, &(first, last)) in &facts.schedules {
        let in_period = || schedule.parse().map(|schedule| slots_in_period(&schedule, terms)).unwrap_or_default();
        let slots = known.entry(schedule.clone()).or_insert_with(in_period);
        let later = facts.schedules.values().filter(|(_, its_last)| *its_last > last);
        let until = later.map(|&(its_first, _)| its_first.max(last + 1)).min().unwrap_or(Second::MAX);
        let own_first = slots.partition_point(|slot| *slot <= first).saturating_sub(1);
        due.extend(slots.iter().skip(own_first).take_while(|slot| **slot < until).filter(|_| first < terms.period.to));
    }
    due.into_iter().collect()
}

fn tally(outcomes: &[SlotOutcome], period: Period, terms: &ReportTerms) -> GoodCount {
    let mut tally = GoodCount::default();
    for outcome in outcomes.iter().filter(|outcome| terms.counts(period, outcome.at)) {
        if let Some(good) = outcome.counts_as.good() {
            tally.add(good, outcome.times.into());
        }
    }
    tally
}

fn judge(subject: ProbeId, facts: &ProbeFacts, slots: &[Second], lost: u64, terms: &ReportTerms) -> Slo {
    let configured = terms.probe(&subject.probe);
    let objective = terms.objective_of(&subject.probe);
    let intended = facts.intended.or(configured.map(|probe| probe.path));
    let outcomes = &facts.outcomes;
    let counted = tally(outcomes, terms.period, terms);
    let previous = tally(outcomes, terms.previous, terms);
    let limits = configured.map_or(Limits::default_for(intended.unwrap_or(Path::Cold)), |probe| probe.limits);
    let patience = limits.deadline.as_secs() as Second + SLACK;
    let of_schedule = Some(Coverage::of_schedule(slots, outcomes, patience, terms)).filter(|slots| slots.expected > 0);
    let stored = || facts.schedules.iter().max_by_key(|(_, (_, last))| last).map(|(schedule, _)| schedule.cron.clone());
    let schedule = configured.and_then(|probe| probe.schedule.as_ref()).map(ToString::to_string).or_else(stored);
    let schedule = schedule.map_or(SlotSource::Published, SlotSource::Schedule);
    let schedule = of_schedule.is_some().then_some(schedule);
    let coverage = of_schedule.unwrap_or_else(|| Coverage::of_results(outcomes, lost, terms));
    let covered = share(coverage.covered, coverage.expected);
    let in_period = || outcomes.iter().filter(|outcome| terms.counts(terms.period, outcome.at));
    let times = |kind| -> u64 {
        in_period().filter(|outcome| outcome.counts_as == kind).map(|outcome| u64::from(outcome.times)).sum()
    };
    let [busy, paused, unmeasured] = [CountsAs::Busy, CountsAs::Paused, CountsAs::Unmeasured].map(times);
    let at_worst = share(counted.good, counted.total + busy);
    let is_covered = covered.is_some_and(|covered| covered >= terms.min_coverage)
        && at_worst.is_none_or(|at_worst| at_worst >= objective);
    let status = SloStatus::of(counted, objective, is_covered);
    let burn = |(name, length)| {
        let tally = tally(outcomes, Period::ending(terms.end(), length), terms);
        (name, Burn { rate: tally.burn_rate(objective), tally })
    };
    let aims_warm = intended.is_some_and(Path::is_warm);
    Slo {
        status,
        met: status.met(),
        objective,
        good_within_ms: facts.good_within_ms.or(configured.map(|probe| ms(probe.limits.good_within))),
        tally: counted,
        attainment: counted.attainment(),
        interval: counted.interval(),
        failed: facts.failed,
        not_counted: busy + paused + unmeasured,
        busy,
        paused,
        attainment_if_busy_were_bad: at_worst,
        budget: counted.budget(objective),
        budget_left: counted.budget_left(objective),
        burn: BURN_WINDOWS.map(burn).into(),
        coverage: covered,
        covered: coverage.covered,
        expected: coverage.expected,
        schedule,
        gaps: coverage.gaps,
        warm_pool_missed: aims_warm.then_some(facts.found_no_warm_node),
        previous: Previous { attainment: previous.attainment(), tally: previous },
        trigger: facts.trigger,
        first_at: in_period().next().map(|outcome| timestamp(outcome.at - Second::from(outcome.took))),
        last_at: in_period().next_back().map(|outcome| timestamp(outcome.at)),
        is_unsteered: intended == Some(Path::Coexist),
        trend: Trend::new(facts, aims_warm, counted.budget(objective), terms),
        subject,
    }
}

fn latencies(by_path: &BTreeMap<Path, Percentiles>) -> impl Iterator<Item = Latency> {
    let timed = by_path.values().map(|percentiles| percentiles.count).sum();
    by_path.iter().map(move |(&path, &percentiles)| {
        let unsupported = |percentile: &Percentile| !supports(percentiles.count, *percentile as u64);
        Latency {
            path,
            percentiles,
            share: share(percentiles.count, timed).unwrap_or_default(),
            too_few_for: [Percentile::P50, Percentile::P90, Percentile::P99].into_iter().filter(unsupported).collect(),
        }
    })
}

fn add_details(report: &mut Report, subject: &ProbeId, facts: ProbeFacts) {
    report.paths.extend(latencies(&facts.latency).map(|latency| PathRow {
        subject: subject.clone(),
        previous: facts.previous_latency.get(&latency.path).copied(),
        latency,
    }));
    let all_ms: f64 = facts.phases.values().map(|total| total.ms).sum();
    report.phases.extend(facts.phases.iter().map(|(&phase, total)| PhaseRow {
        subject: subject.clone(),
        phase,
        count: total.count,
        mean_ms: (total.ms / total.count as f64 * 10.0).round() / 10.0,
        share: if all_ms > 0.0 { (total.ms / all_ms * 1e6).round() / 1e6 } else { 0.0 },
    }));
    report.causes.extend(facts.causes.into_iter().map(|(code, total)| CauseRow {
        subject: subject.clone(),
        code,
        count: total.count,
        last_at: total.last_at,
        message: Some(total.message).filter(|message| !message.is_empty()),
        fix: Some(total.fix).filter(|fix| !fix.is_empty()),
    }));
    report.slowest.extend(facts.slowest);
}

/// What a reader needs to know before trusting the figures.
fn caveats(slos: &[Slo], manual_left_out: u64, terms: &ReportTerms) -> Vec<String> {
    let with_data = || slos.iter().filter(|slo| slo.first_at.is_some());
    let mut notes = Vec::new();
    if let Some(namespace) = &terms.selection.namespace {
        notes.push(format!(
            "Only the namespace {namespace} is shown. A probe is of it if its results or --config say so."
        ));
    }
    let is_absent = |name: &&String| slos.iter().all(|slo| slo.subject.probe != **name);
    notes.extend(terms.selection.probes.iter().filter(is_absent).map(|name| format!("No probe {name} was found.")));
    if slos.is_empty() && terms.selection.probes.is_empty() {
        notes.push(match &terms.selection.namespace {
            Some(namespace) => format!("No probe of {namespace} has a result in this period."),
            None => {
                "No probe has a result in this period. Check the source and the dates, or run a probe first.".into()
            }
        });
    }
    let unscheduled = |slo: &&Slo| terms.probe(&slo.subject.probe).is_none_or(|probe| probe.schedule.is_none());
    if with_data().filter(unscheduled).any(|slo| slo.trigger == Trigger::Scheduled && slo.schedule.is_none()) {
        let note = "Where no schedule is known, coverage counts skipped and inconclusive probes but cannot see \
                    those that never ran. Give --config with each probe's schedule.";
        notes.push(note.into());
    }
    if slos.iter().any(|slo| slo.schedule == Some(SlotSource::Published)) {
        let note = "Coverage is of the slots that the canary published as due, so it cannot see a time when the \
                    whole canary was down. Give --config with each probe's schedule.";
        notes.push(note.into());
    }
    let began_late = |slo: &&Slo| {
        let leading_gap = slo.gaps.first().filter(|gap| gap.period.from < terms.period.from + DAY && gap.missing > 1);
        slo.status == SloStatus::LowCoverage
            && slo.previous.tally.total == 0
            && leading_gap.is_some_and(|gap| Some(timestamp(gap.period.from)) < slo.first_at)
    };
    if let Some(first) = with_data().filter(began_late).filter_map(|slo| slo.first_at).max() {
        notes.push(format!(
            "The period starts before a probe's first result, and the slots until then count as missing. \
             If it is that new, use --from {}.",
            first.strftime("%Y-%m-%dT%H:%MZ")
        ));
    }
    if with_data().any(|slo| slo.trigger == Trigger::Manual) {
        notes.push("A probe with no scheduled result in the period is judged on its manual ones.".into());
    }
    if manual_left_out > 0 {
        let results = text::count(manual_left_out as usize, "manual result");
        notes.push(format!("Left out {results} of probes that have scheduled ones."));
    }
    notes
}

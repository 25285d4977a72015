//! What is kept of one cluster's real users' starts.

use std::collections::{BTreeMap, BTreeSet};

use canary_core::pool::belonging::{Belonging, UsualPools};
use canary_core::record::histogram::{Latencies, LatenciesByPath};
use canary_core::record::{StartResult, Wait, ms};
use canary_core::slo::facts::{ByPromise, PromiseFacts, StartFacts, StartKind, TeamFacts, UserCounts, UserFacts};
use canary_core::slo::period::Second;
use canary_core::slo::{GoodCount, ReportTerms};
use canary_core::startup::{Code, UserPromise, Verdict};
use canary_core::text;
use internment::Intern;

/// `None` for the usual one.
type PromiseName = Option<Intern<String>>;
/// By promise: when, and the target, of the newest start that has one.
type NewestTargets = BTreeMap<PromiseName, (Second, u64)>;

/// The starts are kept, since the target of an old result may come from a probe further down the journal.
#[derive(Default)]
pub struct UserSeries {
    /// By namespace, which the shortest form of a result lacks.
    teams: BTreeMap<Option<String>, TeamSeries>,
    latencies: BTreeMap<StartKind, LatenciesByPath>,
    /// Those that starts were stored with.
    targets_ms: BTreeMap<PromiseName, BTreeSet<u64>>,
    newest_targets: NewestTargets,
}

#[derive(Default)]
struct TeamSeries {
    templates: BTreeMap<Option<String>, Vec<UserStart>>,
    newest_targets: NewestTargets,
}

/// Kept small: there may be millions.
struct UserStart {
    at: Second,
    wait: Wait,
    has_firm_latency: bool,
    within: Within,
    kind: StartKind,
    verdict: Verdict,
    cause: Option<Code>,
    promise: PromiseName,
    pool: Belonging,
}

/// The starts, each with its pool as far as that can be told.
pub struct StartsByPool<'a> {
    starts: Vec<(Belonging, &'a UserStart)>,
    /// Nothing shows more than one pool, so a start that names none is of that one.
    has_one_pool: bool,
}

enum Within {
    /// As it was judged at the time, which a later change of the config does not undo.
    Stored(Option<bool>),
    /// An earlier release stored it without a judgement.
    ToDerive,
}

impl UserSeries {
    pub fn add(&mut self, result: &StartResult, named: &[UserPromise]) {
        let (at, kind) = (result.ended_at().as_second(), StartKind::of(result.resumed));
        self.latencies.entry(kind).or_default().record(result);
        let team = self.teams.entry(result.space.as_ref().map(|space| space.namespace.clone())).or_default();
        let was_judged = result.within_target.is_some() || result.target_ms.is_some();
        let (promise, target_ms, within) = match named.iter().find(|it| !was_judged && it.is_for(result.space_kind())) {
            Some(today) => {
                let target_ms = ms(today.good_within);
                (&today.name, Some(target_ms as u64), Within::Stored(result.came_within(target_ms)))
            }
            None if was_judged => (&result.promise, result.target_ms, Within::Stored(result.within_target)),
            None => (&None, None, Within::ToDerive),
        };
        let promise = promise.as_deref().map(Intern::from_ref);
        if let Some(target_ms) = target_ms {
            self.targets_ms.entry(promise).or_default().insert(target_ms);
            for newest in
                [&mut team.newest_targets, &mut self.newest_targets].map(|all| all.entry(promise).or_default())
            {
                *newest = (at, target_ms).max(*newest);
            }
        }
        team.templates.entry(result.template.clone()).or_default().push(UserStart {
            at,
            wait: Wait::of(result),
            has_firm_latency: result.firm_latency_ms().is_some(),
            within,
            promise,
            pool: result.pool,
            kind,
            verdict: result.verdict,
            cause: result.causes.first().map(|cause| cause.code),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.teams.is_empty()
    }

    /// A note, if the starts of a promise were not all judged by one target, or not by the one that it has today.
    pub fn changed_target(&self, terms: &ReportTerms) -> Option<String> {
        let is_changed = |(name, stored): &(&PromiseName, &BTreeSet<u64>)| {
            let named = |name: Intern<String>| terms.named_promise(Some(&name)).map(|promise| ms(promise.good_within));
            let today = name.map_or(terms.users_target_ms, named);
            stored.len() > 1 || today.is_some_and(|today| !stored.contains(&(today as u64)))
        };
        let changed = BTreeSet::from_iter(self.targets_ms.iter().filter(is_changed).flat_map(|(_, stored)| stored));
        (!changed.is_empty()).then(|| {
            format!(
                "Each user's start is judged by the target of its time: {}. A row names that of its newest start.",
                text::listed(changed.into_iter().map(|ms| text::span_ms(*ms as f64)))
            )
        })
    }

    /// `target_ms`, here and below, is for the starts that were stored without a judgement.
    pub fn by_kind(&self, target_ms: f64) -> impl Iterator<Item = (StartKind, UserFacts)> {
        self.latencies.iter().map(move |(&kind, latencies)| {
            let facts = UserFacts {
                counts: self.starts().filter(|start| start.kind == kind).map(|start| start.counts(target_ms)).sum(),
                latency: latencies.percentiles(),
            };
            (kind, facts)
        })
    }

    pub fn by_team(&self, target_ms: f64) -> impl Iterator<Item = (String, TeamFacts)> {
        self.teams.iter().filter_map(move |(namespace, team)| Some((namespace.clone()?, team.facts(target_ms))))
    }

    pub fn by_promise(&self, target_ms: f64) -> ByPromise {
        by_promise(self.starts(), &self.newest_targets, target_ms)
    }

    /// `planned` pools are in the report.
    pub fn by_pool(&self, planned: usize) -> StartsByPool<'_> {
        let mut starts = Vec::new();
        for alike in self.teams.values().flat_map(|team| team.templates.values()) {
            let usual = UsualPools::learn(alike.iter().map(|start| (start.promise, start.pool)));
            let pool = |start: &UserStart| if start.pool.is_unknown() { usual.of(&start.promise) } else { start.pool };
            starts.extend(alike.iter().map(|start| (pool(start), start)));
        }
        let named = BTreeSet::from_iter(starts.iter().map(|(pool, _)| *pool).filter(|pool| !pool.is_unknown()));
        StartsByPool { has_one_pool: planned <= 1 && named.len() <= 1, starts }
    }

    fn starts(&self) -> impl Iterator<Item = &UserStart> + Clone {
        self.teams.values().flat_map(|team| team.templates.values().flatten())
    }
}

impl StartsByPool<'_> {
    pub fn unplaced(&self) -> usize {
        self.starts.iter().filter(|(pool, _)| pool.is_unknown() && !self.has_one_pool).count()
    }

    /// That pool's starts from `since` on, against a time of the caller's. A plan that names no pool has the empty name.
    pub fn within(&self, pool: &str, ms: f64, since: Second) -> GoodCount {
        let is_its = |of: &Belonging| match of {
            Belonging::Pool(name) => pool.is_empty() || **name == pool,
            Belonging::NoPool => false,
            Belonging::Unknown => self.has_one_pool,
        };
        let its = self.starts.iter().filter(|(of, start)| is_its(of) && start.at >= since);
        let mut count = GoodCount::default();
        its.filter_map(|(_, start)| start.wait.is_within(ms)).for_each(|is_within| count.add(is_within, 1));
        count
    }
}

impl TeamSeries {
    fn facts(&self, target_ms: f64) -> TeamFacts {
        let of_template =
            |(name, starts): (&Option<String>, &Vec<_>)| (name.clone(), by_kind(starts.iter(), target_ms));
        TeamFacts {
            promises: by_promise(self.templates.values().flatten(), &self.newest_targets, target_ms),
            starts: by_kind(self.templates.values().flatten(), target_ms),
            templates: self.templates.iter().map(of_template).collect(),
        }
    }
}

fn by_promise<'a>(starts: impl Iterator<Item = &'a UserStart>, newest: &NewestTargets, target_ms: f64) -> ByPromise {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    starts.for_each(|start| groups.entry(start.promise).or_default().push(start));
    let facts = |(name, starts): (PromiseName, Vec<&UserStart>)| {
        let StartFacts { counts, cause, .. } = facts_of(starts.iter().copied(), target_ms);
        let target_ms = newest.get(&name).map(|(_, ms)| *ms as f64).or(name.is_none().then_some(target_ms));
        (name.map(|name| name.to_string()), PromiseFacts { counts, target_ms, cause })
    };
    groups.into_iter().map(facts).collect()
}

fn by_kind<'a>(starts: impl Iterator<Item = &'a UserStart> + Clone, target_ms: f64) -> BTreeMap<StartKind, StartFacts> {
    let of_kind = |kind| (kind, facts_of(starts.clone().filter(|start| start.kind == kind), target_ms));
    StartKind::ALL.into_iter().map(of_kind).filter(|(_, facts)| facts.counts.starts > 0).collect()
}

fn facts_of<'a>(starts: impl Iterator<Item = &'a UserStart> + Clone, target_ms: f64) -> StartFacts {
    let mut latencies = Latencies::default();
    let mut causes = BTreeMap::<Code, u64>::new();
    for start in starts.clone() {
        if let Some(ms) = start.wait.latency_ms.filter(|_| start.has_firm_latency) {
            latencies.record(ms);
        }
        if let Some(code) = start.cause.filter(|_| start.is_within(target_ms) == Some(false)) {
            *causes.entry(code).or_default() += 1;
        }
    }
    StartFacts {
        counts: starts.map(|start| start.counts(target_ms)).sum(),
        latency: latencies.percentiles(),
        cause: causes.into_iter().max_by_key(|(_, count)| *count).map(|(code, _)| code),
    }
}

impl UserStart {
    fn is_within(&self, target_ms: f64) -> Option<bool> {
        match self.within {
            Within::Stored(is_within) => is_within,
            Within::ToDerive => self.wait.is_within(target_ms),
        }
    }

    fn counts(&self, target_ms: f64) -> UserCounts {
        let is_within = self.is_within(target_ms);
        UserCounts {
            starts: 1,
            failed: (self.verdict == Verdict::Failed).into(),
            abandoned: (self.verdict == Verdict::Abandoned).into(),
            within: GoodCount { good: (is_within == Some(true)).into(), total: is_within.is_some().into() },
        }
    }
}

//! The report for a spreadsheet: one rectangle of plain numbers, where `kind` says what a row is.

use canary_core::record::histogram::Percentiles;
use canary_core::record::nodes::Holder;
use canary_core::slo::cost::{CostReport, Spent};
use canary_core::slo::period::{Period, timestamp};
use canary_core::slo::report::{
    BURN_WINDOWS, Beside, Latency, PlanRow, ProbeId, PromiseRow, StartKind, StartRow, Team, UserCounts,
};
use canary_core::slo::{Interval, Report};
use canary_core::text;
use strum::IntoEnumIterator;

const COLUMNS: &str = "kind,cluster,probe,start,path,from,to,status,met,objective,good,total,attainment,interval_low,\
    interval_high,budget_left,burn_1h,burn_6h,burn_1d,burn_3d,coverage,failed,abandoned,warm_pool_missed,\
    previous_attainment,count,share,p50_ms,p90_ms,p99_ms,max_ms,too_few_for,phase,mean_ms,cause,message,\
    busy,paused,attainment_if_busy_were_bad,namespace,template,target_ms,probe_attainment,pool,hours_read,\
    node_hours,node_hours_per_week,promised_node_hours_per_week,promise,held_by,amount,previous_node_hours,previous_amount,\
    hours,cold_starts_spared,waiting_saved_hours,node_hours_per_hour_saved,amount_per_hour_saved,space,nights,weekend_days";

/// Cells by column. What is unknown stays empty.
#[derive(Clone)]
struct Row(Vec<(String, String)>);

impl Row {
    fn new(kind: &str) -> Self {
        Self(Vec::new()).with("kind", kind)
    }

    fn of(kind: &str, subject: &ProbeId) -> Self {
        Self::new(kind).text("cluster", subject.cluster.as_deref()).text("probe", Some(&subject.probe))
    }

    fn with(mut self, column: &str, value: impl ToString) -> Self {
        self.0.push((column.into(), value.to_string()));
        self
    }

    fn maybe(self, column: &str, value: Option<impl ToString>) -> Self {
        self.with(column, value.map(|value| value.to_string()).unwrap_or_default())
    }

    /// Text from outside. An apostrophe keeps a spreadsheet from running it as a formula.
    fn text(self, column: &str, text: Option<&str>) -> Self {
        let text = text::clean(text.unwrap_or_default());
        let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        self.with(column, format!("{guard}{text}"))
    }

    fn percentiles(self, figures: Option<Percentiles>) -> Self {
        self.maybe("p50_ms", figures.map(|it| it.p50_ms))
            .maybe("p90_ms", figures.map(|it| it.p90_ms))
            .maybe("p99_ms", figures.map(|it| it.p99_ms))
            .maybe("max_ms", figures.map(|it| it.max_ms))
    }

    fn interval(self, interval: Option<Interval>) -> Self {
        self.maybe("interval_low", interval.map(|it| it.low)).maybe("interval_high", interval.map(|it| it.high))
    }

    fn users(self, counts: UserCounts) -> Self {
        self.with("count", counts.starts)
            .with("failed", counts.failed)
            .with("abandoned", counts.abandoned)
            .with("good", counts.within.good)
            .with("total", counts.within.total)
            .maybe("attainment", counts.within.attainment())
    }

    fn promise(self, promise: &PromiseRow) -> Self {
        self.text("promise", Some(promise.name.as_deref().unwrap_or(canary_core::startup::USUAL_PROMISE)))
            .maybe("status", promise.status)
            .maybe("met", promise.met)
            .maybe("objective", promise.objective)
            .maybe("target_ms", promise.target_ms)
            .interval(promise.interval)
            .maybe("budget_left", promise.budget_left)
            .users(promise.counts)
            .maybe("cause", promise.cause)
    }

    fn beside(self, beside: &Beside) -> Self {
        self.text("probe", beside.probe.as_deref()).maybe("probe_attainment", beside.probe_attainment)
    }

    fn starts(self, kind: StartKind, row: &StartRow) -> Self {
        self.with("start", kind)
            .users(row.counts)
            .beside(&row.beside)
            .percentiles(row.latency)
            .maybe("cause", row.cause)
    }

    fn latency(self, latency: &Latency) -> Self {
        self.with("path", latency.path)
            .with("count", latency.percentiles.count)
            .with("share", latency.share)
            .percentiles(Some(latency.percentiles))
            .with("too_few_for", latency.too_few_for.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "))
    }

    fn during(self, period: Period) -> Self {
        self.with("from", timestamp(period.from)).with("to", timestamp(period.to))
    }

    fn cell(&self, column: &str) -> &str {
        self.0.iter().find(|(name, _)| name == column).map_or("", |(_, value)| value)
    }
}

pub fn render(report: &Report) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // Records of one length, written to memory, cannot fail.
    _ = writer.write_record(COLUMNS.split(','));
    for row in rows(report) {
        _ = writer.write_record(COLUMNS.split(',').map(|column| row.cell(column)));
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

fn rows(report: &Report) -> Vec<Row> {
    let mut rows = Vec::new();
    for slo in &report.slos {
        let row = Row::of("slo", &slo.subject)
            .during(report.period)
            .with("status", slo.status)
            .maybe("met", slo.met)
            .with("objective", slo.objective)
            .with("good", slo.tally.good)
            .with("total", slo.tally.total)
            .maybe("attainment", slo.attainment)
            .interval(slo.interval)
            .maybe("budget_left", slo.budget_left)
            .maybe("coverage", slo.coverage)
            .with("failed", slo.failed)
            .with("busy", slo.busy)
            .with("paused", slo.paused)
            .maybe("attainment_if_busy_were_bad", slo.attainment_if_busy_were_bad)
            .maybe("warm_pool_missed", slo.warm_pool_missed)
            .maybe("previous_attainment", slo.previous.attainment);
        let rate = |name| slo.burn.get(name).and_then(|burn| burn.rate);
        rows.push(BURN_WINDOWS.iter().fold(row, |row, (name, _)| row.maybe(&format!("burn_{name}"), rate(name))));
    }
    rows.extend(report.paths.iter().map(|row| Row::of("path", &row.subject).latency(&row.latency)));
    rows.extend(report.phases.iter().map(|phase| {
        let row = Row::of("phase", &phase.subject).with("phase", phase.phase).with("count", phase.count);
        row.with("mean_ms", phase.mean_ms).with("share", phase.share)
    }));
    rows.extend(report.causes.iter().map(|cause| {
        let row = Row::of("cause", &cause.subject).text("cause", Some(&cause.code));
        row.with("count", cause.count).text("message", cause.message.as_deref())
    }));
    for users in &report.users {
        let row = |kind| Row::new(kind).text("cluster", users.cluster.as_deref()).with("start", users.start);
        rows.push(row("users").users(users.counts));
        rows.extend(users.paths.iter().map(|latency| row("users-path").latency(latency)));
    }
    rows.extend(
        report.promises.iter().map(|it| Row::new("promise").text("cluster", it.cluster.as_deref()).promise(it)),
    );
    rows.extend(report.teams.iter().flat_map(|team| team_rows(team, report.period)));
    rows.extend(report.plans.iter().map(plan_row));
    rows.extend(report.cost.iter().flat_map(|cost| cost_rows(cost, report.period)));
    for slo in &report.slos {
        let row = Row::of("gap", &slo.subject);
        rows.extend(
            slo.gaps.iter().map(|gap| row.clone().during(gap.period).with("count", gap.missing + gap.not_counted)),
        );
    }
    rows.extend(report.record_gaps.iter().map(|gap| {
        let row = Row::new("record-gap").text("cluster", gap.cluster.as_deref());
        row.during(gap.period).maybe("count", gap.lost_results)
    }));
    rows.extend(report.excluded.iter().map(|excluded| Row::new("excluded").during(*excluded)));
    rows.extend(report.notes.iter().map(|note| Row::new("note").text("message", Some(note))));
    rows
}

fn team_rows(team: &Team, period: Period) -> Vec<Row> {
    let row = |kind| Row::new(kind).text("cluster", team.cluster.as_deref()).text("namespace", Some(&team.namespace));
    let whole = row("team")
        .during(period)
        .maybe("status", team.status)
        .maybe("met", team.met)
        .maybe("coverage", team.coverage)
        .maybe("objective", team.objective)
        .maybe("target_ms", team.target_ms)
        .interval(team.interval)
        .maybe("budget_left", team.budget_left)
        .users(team.starts.counts)
        .beside(&team.starts.beside);
    let mut rows = vec![whole];
    rows.extend(team.starts.by_kind().map(|(kind, starts)| row("team-start").starts(kind, starts)));
    if team.promises.iter().any(|promise| promise.name.is_some()) {
        rows.extend(team.promises.iter().map(|promise| row("team-promise").promise(promise)));
    }
    for template in &team.templates {
        let row = row("team-template").text("template", template.template.as_deref());
        rows.extend(template.starts.by_kind().map(|(kind, starts)| row.clone().starts(kind, starts)));
    }
    rows
}

fn cost_rows(cost: &CostReport, period: Period) -> Vec<Row> {
    let by_holder = |row: Row, now: Spent, before: Option<Spent>| {
        Holder::iter().map(move |holder| {
            row.clone()
                .with("held_by", holder)
                .with("node_hours", now.node_hours[holder])
                .maybe("amount", now.amount.map(|amount| amount[holder]))
                .maybe("previous_node_hours", before.map(|before| before.node_hours[holder]))
                .maybe("previous_amount", before.and_then(|before| Some(before.amount?[holder])))
        })
    };
    let of = |kind, cluster: &Option<String>| Row::new(kind).text("cluster", cluster.as_deref());
    let name = |name: Option<internment::Intern<String>>| name.map(|name| name.as_ref().as_str());
    let whole = Row::new("cost").during(period).with("hours", cost.watched_hours);
    let mut rows = Vec::from_iter(by_holder(whole, cost.spent, cost.previous.map(|before| before.spent)));
    for pool in &cost.pools {
        let row = |kind| of(kind, &pool.cluster).text("pool", name(pool.pool));
        rows.extend(by_holder(row("cost-pool"), pool.spent, pool.previous));
        rows.extend(pool.bought.map(|bought| {
            row("bought")
                .with("hours", bought.replayed_hours)
                .with("count", bought.starts)
                .with("cold_starts_spared", bought.cold_starts_spared)
                .with("waiting_saved_hours", bought.waiting_saved_hours)
                .maybe("node_hours_per_hour_saved", bought.node_hours_per_hour_saved)
                .maybe("amount_per_hour_saved", bought.amount_per_hour_saved)
                .with("message", "From the simulator.")
        }));
    }
    rows.extend(cost.teams.iter().map(|team| {
        of("cost-team", &team.cluster)
            .text("namespace", Some(&team.namespace))
            .with("node_hours", team.node_hours)
            .maybe("amount", team.amount)
            .maybe("previous_node_hours", team.previous_node_hours)
            .maybe("previous_amount", team.previous_amount)
    }));
    rows.extend(cost.long_running.iter().map(|space| {
        of("long-running", &space.cluster)
            .text("namespace", Some(&space.namespace))
            .text("space", space.name.as_deref())
            .text("template", name(space.template))
            .with("from", space.started_at)
            .with("hours", space.hours)
            .with("nights", space.nights)
            .with("weekend_days", space.weekend_days)
            .with("node_hours", space.node_hours)
            .maybe("amount", space.amount)
    }));
    rows.extend(cost.unwatched.iter().map(|gap| of("unwatched", &gap.cluster).during(gap.period)));
    rows.extend(super::cost::unpriced(cost).map(|note| Row::new("note").text("message", Some(&note))));
    rows
}

fn plan_row(plan: &PlanRow) -> Row {
    Row::new("plan")
        .text("cluster", plan.cluster.as_deref())
        .text("pool", plan.pool.as_deref())
        .maybe("status", plan.status)
        .maybe("met", plan.kept)
        .maybe("objective", plan.promised_share)
        .maybe("target_ms", plan.promised_within_ms)
        .with("good", plan.within)
        .with("total", plan.judged)
        .maybe("attainment", plan.share_within)
        .interval(plan.interval)
        .with("hours_read", plan.hours_read)
        .maybe("node_hours", plan.node_hours)
        .maybe("node_hours_per_week", plan.node_hours_per_week)
        .maybe("promised_node_hours_per_week", plan.promised_node_hours_per_week)
}

//! The stack's alarms, evaluated by the lab's model of CloudWatch over what each mode publishes.

mod canary;
mod cases;

use canary::{CLUSTER, Mode, ONSET};
use cases::{Case, CasePool, Fault};
use jiff::SignedDuration;
use lab::alarms::{Page, Stack};

fn read(path: &str) -> String {
    std::fs::read_to_string(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn stack(parameters: &[(&str, &str)]) -> Stack {
    let required = [("AWS::StackName", "canary"), ("Cluster", CLUSTER)];
    Stack::new(&read("deploy/cloudformation.yaml"), &[&required[..], parameters].concat())
}

/// The pages if CloudWatch looks back no further than it must, and if it looks two periods further.
fn pages(stack: &Stack, case: &Case, mode: Mode) -> [Vec<Page>; 2] {
    let history = canary::publish(case, mode);
    let time = ONSET..ONSET + SignedDuration::from_hours(case.hours);
    [0, 2].map(|further_back| stack.pages(&history, time.clone(), further_back))
}

fn names(pages: &[Page]) -> Vec<&str> {
    pages.iter().map(|page| page.alarm.trim_start_matches("canary-")).collect()
}

fn time_to_fire(soonest: &Page, latest: &Page) -> String {
    let minutes = [soonest, latest].map(|page| page.at.duration_since(ONSET).as_mins());
    let (size, unit) = if minutes[0] < 120 { (1.0, "min") } else { (60.0, "h") };
    let [from, to] = minutes.map(|minutes| (minutes as f64 / size * 10.0).round() / 10.0);
    if from == to { format!("{from} {unit}") } else { format!("{from} to {to} {unit}") }
}

fn cell(stack: &Stack, case: &Case, mode: Mode, wrong: &mut Vec<String>) -> String {
    if matches!(case.fault, Some(Fault::DeadHeartbeat | Fault::Plan(CasePool::NeverApplied))) && mode == Mode::Service {
        return "Cannot happen".into();
    }
    let [near, far] = pages(stack, case, mode);
    if names(&near) != case.pages || names(&far) != case.pages {
        wrong.push(format!("{}, {mode:?}: {near:?} and {far:?}", case.name));
    }
    Vec::from_iter(near.iter().zip(&far).map(|(near, far)| time_to_fire(near, far))).join(", ")
}

#[test]
fn each_trouble_pages_once_and_as_soon_as_the_manual_says() {
    let (usual, misspelt) = (stack(&[]), stack(&[("Probe", "coexits")]));
    let mut table = String::from("| Case | Pages | From | With CronJobs | With the service |\n|---|---|---|---|---|\n");
    let mut wrong = Vec::new();
    for case in cases::all() {
        let stack = if case.fault == Some(Fault::MisspeltProbe) { &misspelt } else { &usual };
        let [cron_jobs, service] = [Mode::CronJobs, Mode::Service].map(|mode| cell(stack, &case, mode, &mut wrong));
        let alarms = Vec::from_iter(case.pages.iter().map(|name| format!("`{name}`"))).join(", ");
        let row = format!("| {} | {} | {alarms} | {cron_jobs} | {service} |\n", case.name, case.pages.len());
        table += &row.replace("  ", " ");
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(read("docs/alarms.md").contains(&format!("{table}\n")), "docs/alarms.md should have:\n{table}");
}

#[test]
fn a_stack_for_one_probe_pages_for_that_probe_alone() {
    let case = cases::all().into_iter().find(|case| case.name == "A second probe, all slow").unwrap();
    for (probe, expected) in [("other", &["slow-starts"][..]), ("coexist", &[]), ("otter", &["unknown-probe"])] {
        let stack = stack(&[("Probe", probe), ("ClusterAlarms", "false")]);
        assert_eq!(names(&pages(&stack, &case, Mode::CronJobs)[0]), expected, "{probe}");
    }
}

#[test]
fn every_allowed_period_keeps_the_released_alarms_within_the_limits_of_cloudwatch() {
    let template: serde_json::Value = serde_saphyr::from_str(&read("deploy/cloudformation.yaml")).unwrap();
    for period in template["Parameters"]["ProbePeriod"]["AllowedValues"].as_array().unwrap() {
        let alarms = stack(&[("ProbePeriod", &period.to_string())]).alarms;
        for name in ["slow-starts", "not-counting", "no-heartbeat", "leftovers"] {
            assert!(alarms.iter().any(|alarm| alarm.name == format!("canary-{name}")), "no {name} at {period}");
        }
    }
}

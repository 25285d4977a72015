//! Kueue's scheduler: admits waiting Workloads in order, and evicts for them.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::decision::{Admission, Applicant, Decision, Ground, Victim, decide, quota::cohort, snapshot::Snapshot};
use super::workload::{held_in, pod_uid, priority};
use super::{objects, pod_of};
use crate::cluster::KueueVersion;
use crate::kubernetes::object::{Conditions, Object, condition, is_true};
use crate::kubernetes::placement::selects;
use crate::kubernetes::quantity;
use crate::names::HOSTNAME_LABEL;
use crate::stand_ins::{Context, control_loop::Timers};
use crate::switches::Hold;

const REPORTER: &str = "kueue-admission";

pub async fn cycle(cx: &Context, timers: &mut Timers, version: KueueVersion) {
    let mut workloads = cx.store.all("Workload");
    workloads
        .retain(|workload| !is_true(workload, "Evicted") && pod_of(cx, workload).is_some_and(|pod| !pod.is_deleting()));
    workloads
        .sort_by_key(|workload| (Reverse(priority(workload)), workload.text("/metadata/creationTimestamp").to_owned()));
    for workload in workloads {
        if is_true(&workload, "QuotaReserved") {
            timers.attempt(cx, drain(cx, &workload).await);
        } else if !cx.switches.stops_at(Hold::Queue) && timers.due(workload.uid().into(), cx.switches.delays().queue) {
            timers.attempt(cx, consider(cx, &workload, version).await);
        }
    }
}

async fn consider(cx: &Context, workload: &Value, version: KueueVersion) -> Result<()> {
    let refuse = async |reason, why: &str| {
        cx.set_status(workload, Conditions::of(workload).set("QuotaReserved", false, reason, why).into_status())
            .await
            .map(drop)
    };
    let objects = objects(cx);
    let snapshot = Snapshot::new(objects.iter().map(Arc::as_ref));
    let applicant = Applicant {
        namespace: workload.namespace(),
        local_queue: workload.text("/spec/queueName"),
        priority: priority(workload),
        created: workload["metadata"]["creationTimestamp"].as_str(),
        pod: &workload["spec"]["podSets"][0]["template"],
    };
    let labels = snapshot.named("Namespace", workload.namespace()).map_or(&Value::Null, |it| &it["metadata"]["labels"]);
    if let Ok(queue) = snapshot.queue_behind(applicant.namespace, applicant.local_queue)
        && let selector = &queue["spec"]["namespaceSelector"]
        && (selector.is_null() || !selects(selector, labels))
    {
        return refuse("Pending", "workload namespace doesn't match ClusterQueue selector").await;
    }
    match decide(&snapshot, &applicant) {
        Decision::Inadmissible(why) => refuse("Inadmissible", &why).await,
        Decision::Admit(admission) => admit(cx, workload, &admission, version).await,
        Decision::Wait { why, queue, victims } => {
            for victim in victims.iter().filter(|victim| !is_true(victim.workload, "Evicted")) {
                preempt(cx, workload, queue, victim).await?;
            }
            if condition(workload, "QuotaReserved").is_none_or(|known| known["message"] != why) {
                refuse("Pending", &why).await?;
                cx.events(REPORTER, workload).emit("Pending", &why).await;
            }
            Ok(())
        }
    }
}

async fn admit(cx: &Context, workload: &Value, admission: &Admission<'_>, version: KueueVersion) -> Result<()> {
    let queue = admission.queue.name();
    let reserved = format!("Quota reserved in ClusterQueue {queue}");
    let conditions = Conditions::of(workload).set("QuotaReserved", true, "QuotaReserved", &reserved).set(
        "Admitted",
        true,
        "Admitted",
        "The workload is admitted",
    );
    let assignment = assignment(admission, version);
    cx.set_status(
        workload,
        json!({"conditions": conditions.list, "admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}}),
    )
    .await?;
    let waited = jiff::Timestamp::now().duration_since(workload.text("/metadata/creationTimestamp").parse()?).as_secs();
    let events = cx.events(REPORTER, workload);
    let (queued, admitted) = (
        format!("{reserved}, wait time since queued was {waited}s"),
        format!("Admitted by ClusterQueue {queue}, wait time since reservation was 0s"),
    );
    // Together, so that they arrive in either order, as the real ones do.
    tokio::join!(events.emit("QuotaReserved", &queued), events.emit("Admitted", &admitted));
    Ok(())
}

fn assignment(admission: &Admission, version: KueueVersion) -> Value {
    let mut assignment = json!({"name": "main", "count": 1});
    for charge in &admission.charges {
        assignment["flavors"][&charge.resource] = charge.flavor.as_str().into();
        assignment["resourceUsage"][&charge.resource] = quantity::format(charge.amount).into();
    }
    if let Some(node) = admission.node {
        assignment["topologyAssignment"] = match version {
            KueueVersion::V1beta1 => json!({"levels": [HOSTNAME_LABEL], "domains": [{"values": [node], "count": 1}]}),
            KueueVersion::V1beta2 => json!({
                "levels": [HOSTNAME_LABEL],
                "slices": [{"domainCount": 1, "podCounts": {"universal": 1}, "valuesPerLevel": [{"universal": node}]}],
            }),
        };
    }
    assignment
}

async fn preempt(cx: &Context, workload: &Value, queue: &Value, victim: &Victim<'_>) -> Result<()> {
    let (reason, cause) = match victim.ground {
        Ground::OwnQueue => ("InClusterQueue", "prioritization in the ClusterQueue"),
        Ground::Reclaim | Ground::ReclaimUnlessBorrowing => ("InCohortReclamation", "reclamation within the cohort"),
        Ground::ReclaimWhileBorrowing => {
            ("InCohortReclaimWhileBorrowing", "reclamation within the cohort while borrowing")
        }
    };
    let victim = victim.workload;
    let root = cohort(queue).map(|cohort| format!("/{cohort}")).unwrap_or_default();
    let message = format!(
        "Preempted to accommodate a workload (UID: {}, JobUID: {}) due to {cause}; preemptor path: {root}/{}; preemptee path: {root}/{}",
        workload.uid(),
        pod_uid(workload),
        queue.name(),
        held_in(victim),
    );
    let conditions =
        Conditions::of(victim).set("Evicted", true, "Preempted", &message).set("Preempted", true, reason, &message);
    cx.set_status(victim, conditions.into_status()).await?;
    let rank = |role, of: &Value| format!("{role} effective priority: {0} (base: {0}, boost: 0)", priority(of));
    let ranks = format!("{}; {}", rank("preemptor", workload), rank("preemptee", victim));
    let whom = format!(
        "Preempted workload {} (UID: {}) in ClusterQueue {}; {ranks}",
        victim.key(),
        victim.uid(),
        held_in(victim)
    );
    cx.events(REPORTER, workload).emit("PreemptedWorkload", &whom).await;
    cx.events(REPORTER, victim).emit("EvictedDueToPreempted", &message).await;
    cx.events(REPORTER, victim).emit("Preempted", &format!("{message}; {ranks}")).await;
    Ok(())
}

async fn drain(cx: &Context, workload: &Value) -> Result<()> {
    for (kind, namespace, name) in [
        ("ClusterQueue", "", held_in(workload)),
        ("LocalQueue", workload.namespace(), workload.text("/spec/queueName")),
    ] {
        let is_evicted = cx
            .store
            .get("Workload", workload.namespace(), workload.name())
            .is_none_or(|latest| is_true(&latest, "Evicted"));
        if !is_evicted
            && cx.store.get(kind, namespace, name).is_some_and(|queue| queue["spec"]["stopPolicy"] == "HoldAndDrain")
        {
            let conditions = Conditions::of(workload).set(
                "Evicted",
                true,
                &format!("{kind}Stopped"),
                &format!("The {kind} is stopped"),
            );
            cx.set_status(workload, conditions.into_status()).await?;
        }
    }
    Ok(())
}

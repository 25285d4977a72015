//! What the cluster allows: namespaces' labels and limits, scheduling priorities and access reviews.

use serde::Deserialize;

use super::{Meta, Resources};

/// Task Governance's admission policy covers a namespace that has both.
pub const GOVERNANCE_LABELS: [(&str, &str); 2] = [
    ("sagemaker.amazonaws.com/activate-quota", "Enabled"),
    ("sagemaker.amazonaws.com/sagemaker-managed-queue", "true"),
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespace {
    pub metadata: Meta,
}

impl Namespace {
    pub fn is_governed(&self) -> bool {
        GOVERNANCE_LABELS.iter().all(|(key, value)| self.metadata.label(key) == Some(value))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    spec: LimitRangeSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct LimitRangeSpec {
    limits: Vec<Limit>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    /// The API server fills it in from `default`, `max` or `min`.
    default_request: Resources,
}

impl LimitRange {
    /// What a container that names no amount is given. Which of several ranges wins is not defined, so the largest.
    pub fn default_requests(ranges: &[Self]) -> Resources {
        let limits = ranges.iter().flat_map(|range| &range.spec.limits);
        let for_containers = limits.filter(|limit| limit.r#type == "Container");
        for_containers.fold(Resources::default(), |most, limit| most.at_least(&limit.default_request))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub metadata: Meta,
    pub value: i64,
    pub global_default: bool,
    pub preemption_policy: Option<String>,
}

impl PriorityClass {
    /// That of a pod which names none. Of several defaults the lowest wins.
    pub fn default_of(classes: &[Self]) -> Option<&Self> {
        classes.iter().filter(|class| class.global_default).min_by_key(|class| class.value)
    }

    pub fn default_value(classes: &[Self]) -> i64 {
        Self::default_of(classes).map_or(0, |class| class.value)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct SelfSubjectAccessReview {
    pub status: Decision,
}

#[derive(Clone, Debug, Deserialize)]
pub struct SubjectAccessReview {
    pub status: Decision,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Decision {
    pub allowed: bool,
}

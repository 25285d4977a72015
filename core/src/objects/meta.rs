//! What every object has: metadata and conditions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    /// The API server's stamp of the last change, in whole seconds. It is all that we keep of `managedFields`.
    #[serde(alias = "managedFields", deserialize_with = "last_write")]
    pub written_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Annotations::is_empty")]
    pub annotations: Annotations,
    pub finalizers: Vec<String>,
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether this is a stale copy of the object that `other` shows.
    pub fn is_older_than(&self, other: &Meta) -> bool {
        match (self.resource_version.parse::<u64>(), other.resource_version.parse::<u64>()) {
            (Ok(this), Ok(other)) => this < other,
            _ => false,
        }
    }
}

/// Takes the server's list of writers, or the one time that a trace holds.
fn last_write<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    #[derive(Deserialize)]
    struct FieldManager {
        time: Option<Timestamp>,
    }

    struct Latest;

    impl<'de> de::Visitor<'de> for Latest {
        type Value = Option<Timestamp>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("managedFields, or a time")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_str<E>(self, time: &str) -> Result<Self::Value, E> {
            Ok(time.parse().ok())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut writers: A) -> Result<Self::Value, A::Error> {
            let mut latest = None;
            while let Some(writer) = writers.next_element::<FieldManager>()? {
                latest = latest.max(writer.time);
            }
            Ok(latest)
        }
    }

    deserializer.deserialize_any(Latest)
}

/// Named one by one, because others can hold a whole manifest with its secrets.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Annotations {
    #[serde(rename = "spaces-canary/expires-at")]
    pub expires_at: Option<String>,
    #[serde(rename = "karpenter.sh/do-not-disrupt")]
    pub do_not_disrupt: Option<String>,
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    pub is_default_class: Option<String>,
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    pub selected_node: Option<String>,
}

impl Annotations {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
    #[serde(skip_serializing)]
    pub last_update_time: Option<Timestamp>,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// The condition, if it is `True`.
    pub fn holding(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| condition.is_true())
    }

    /// The condition, if it is `False` or `Unknown`.
    pub fn failing(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| !condition.is_true())
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.holding(kind).is_some()
    }

    /// When the condition became `True`, on its writer's clock.
    pub fn holds_since(&self, kind: &str) -> Option<Timestamp> {
        self.holding(kind)?.last_transition_time
    }
}

/// A status of which only the conditions matter.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConditionStatus {
    pub conditions: Conditions,
}

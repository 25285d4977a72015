//! The API server's audit log: who asked for what, and when to the microsecond.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::credentials::CONTROL_PLANE_USER;
use crate::kubernetes::object::Object;
use crate::names::STAND_IN_USER;

pub fn policy() -> Value {
    let workspaces = json!([{"group": "workspace.jupyter.org", "resources": ["workspaces", "workspaces/status"]}]);
    let claims = json!([{"group": "karpenter.sh", "resources": ["nodeclaims"]}]);
    json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
        "omitStages": ["RequestReceived"], "omitManagedFields": true,
        "rules": [
            {"level": "RequestResponse", "resources": workspaces, "verbs": ["create", "update", "patch", "delete"]},
            {"level": "RequestResponse", "resources": claims, "verbs": ["create", "update", "patch"], "users": [STAND_IN_USER]},
            {"level": "None", "users": [STAND_IN_USER, CONTROL_PLANE_USER, "system:apiserver"]},
            {"level": "Metadata"},
        ],
    })
}

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Request {
    pub user: String,
    pub verb: String,
    /// Such as `pods` or `workspaces/status`. Empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub user_agent: String,
    pub dry_run: bool,
    pub code: u16,
    pub received: Timestamp,
    pub answered: Timestamp,
    /// What was sent, for writes to Workspaces.
    pub body: Value,
    /// What came back, for writes to Workspaces and NodeClaims.
    pub response: Value,
}

impl Request {
    /// Of one probe's requests. One write takes the Lease and one gives it back; those between them renew it.
    pub fn count_renewals(requests: &[Self]) -> usize {
        let lease_writes = requests.iter().filter(|request| request.resource == "leases" && request.verb != "get");
        lease_writes.count().checked_sub(2).expect("a probe takes the Lease and gives it back")
    }
}

impl Request {
    /// A query parameter, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        let (_, query) = self.uri.split_once('?')?;
        form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// Whether it asked to store or remove something. Dry runs and access reviews do not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.dry_run && !self.resource.ends_with("reviews")
    }

    fn parse(line: &Value) -> Option<Self> {
        let text = |pointer| line.text(pointer).to_owned();
        let mut request = Self {
            user: text("/user/username"),
            verb: text("/verb"),
            resource: match line.text("/objectRef/subresource") {
                "" => text("/objectRef/resource"),
                subresource => format!("{}/{subresource}", text("/objectRef/resource")),
            },
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            user_agent: text("/userAgent"),
            dry_run: false,
            code: line["responseStatus"]["code"].as_u64()?.try_into().ok()?,
            received: line.text("/requestReceivedTimestamp").parse().ok()?,
            answered: line.text("/stageTimestamp").parse().ok()?,
            body: line["requestObject"].clone(),
            response: line["responseObject"].clone(),
        };
        // A delete carries its options in the body.
        request.dry_run = request.query("dryRun").is_some() || !request.body.items("/dryRun").is_empty();
        Some(request)
    }
}

/// The requests that arrived after the mark. A watch is logged twice and counts once.
pub fn read(log: &Path, mark: Mark) -> Result<Vec<Request>> {
    let mut seen = HashSet::new();
    Ok(mark
        .read_on(log)?
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|line| seen.insert(line.text("/auditID").to_owned()))
        .filter_map(|line| Request::parse(&line))
        .filter(|request| request.received >= mark.at)
        .collect())
}

/// A place in a growing log.
#[derive(Clone, Copy)]
pub struct Mark {
    offset: u64,
    at: Timestamp,
}

impl Mark {
    pub fn end_of(log: &Path) -> Self {
        Self { offset: log.metadata().map_or(0, |file| file.len()), at: Timestamp::now() }
    }

    pub fn read_on(self, log: &Path) -> Result<String> {
        let (mut file, mut bytes) = (File::open(log)?, Vec::new());
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

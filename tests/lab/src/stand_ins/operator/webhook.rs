//! The operator's admission: a template's defaults, and its limits.

use serde_json::{Value, json};

use super::access;
use crate::kubernetes::object::Object;
use crate::kubernetes::quantity;
use crate::names::TEMPLATE_NAMESPACE;
use crate::stand_ins::{Context, webhooks::Admission};

const PREFIX: &str = "workspace.jupyter.org/";
const KNOWN_KEYS: [&str; 6] = [
    "template-name",
    "template-namespace",
    "access-strategy-name",
    "access-strategy-namespace",
    "created-by",
    "last-updated-by",
];
const DEFAULTS: [(&str, &str); 15] = [
    ("volumes", "defaultVolumes"),
    ("image", "defaultImage"),
    ("resources", "defaultResources"),
    ("nodeSelector", "defaultNodeSelector"),
    ("affinity", "defaultAffinity"),
    ("tolerations", "defaultTolerations"),
    ("readinessProbe", "defaultReadinessProbe"),
    ("podSecurityContext", "defaultPodSecurityContext"),
    ("idleShutdown", "defaultIdleShutdown"),
    ("accessStrategy", "defaultAccessStrategy"),
    ("initContainers", "defaultInitContainers"),
    ("ownershipType", "defaultOwnershipType"),
    ("accessType", "defaultAccessType"),
    ("appType", "appType"),
    ("env", "baseEnv"),
];

pub async fn mutate(cx: &Context, request: &Value) -> Admission {
    let (mut workspace, user) = (request["object"].clone(), &request["userInfo"]["username"]);
    workspace["metadata"]["annotations"][format!("{PREFIX}last-updated-by")] = user.clone();
    if request["operation"] != "CREATE" {
        return Ok(workspace);
    }
    workspace["metadata"]["annotations"][format!("{PREFIX}created-by")] = user.clone();
    if let Some(template) = template_of(cx, &workspace).await? {
        if request["dryRun"] != true && take_conflict(cx) {
            return Err(conflict(&template));
        }
        apply_template(&mut workspace, &template);
    }
    for (field, default) in
        [("desiredStatus", "Running"), ("serviceAccountName", "default"), ("ownershipType", "Public")]
    {
        fill(&mut workspace["spec"], field, &default.into());
    }
    let ownership = workspace["spec"]["ownershipType"].clone();
    fill(&mut workspace["spec"], "accessType", &ownership);
    access::strategy_of(cx, &workspace).await.map_err(|error| denial(error.to_string()))?;
    Ok(workspace)
}

pub async fn validate(cx: &Context, request: &Value) -> Admission {
    let workspace = &request["object"];
    let mut keys =
        workspace.entries("/metadata/labels").chain(workspace.entries("/metadata/annotations")).map(|(key, _)| key);
    if let Some(key) = keys.find(|key| key.strip_prefix(PREFIX).is_some_and(|rest| !KNOWN_KEYS.contains(&rest))) {
        return Err(denial(format!("'{key}' uses reserved prefix {PREFIX}")));
    }
    if workspace["spec"]["templateRef"].is_object()
        && let Some(template) = template_of(cx, workspace).await?
        && let violations @ [_, ..] = violations(workspace, &template).as_slice()
    {
        return Err(denial(format!(
            "workspace violates template '{}' constraints: {}",
            template.name(),
            violations.join("; ")
        )));
    }
    Ok(workspace.clone())
}

/// Read from the server, so that a template applies from the moment that it is written.
async fn template_of(cx: &Context, workspace: &Value) -> Result<Option<Value>, Value> {
    let (name, asked) = (workspace.text("/spec/templateRef/name"), workspace.text("/spec/templateRef/namespace"));
    let allowed = [workspace.namespace(), TEMPLATE_NAMESPACE];
    if !asked.is_empty() && !allowed.contains(&asked) {
        return Err(denial(format!(
            "templateRef.namespace {asked:?} is not allowed: templates must be in the workspace namespace or the shared namespace"
        )));
    }
    for namespace in allowed.into_iter().filter(|namespace| asked.is_empty() || asked == *namespace) {
        let templates =
            cx.api.list("WorkspaceTemplate", namespace, "").await.map_err(|error| denial(error.to_string()))?;
        let is_default = |template: &Value| template.label("workspace.jupyter.org/default-template") == Some("true");
        if let Some(template) = templates
            .into_iter()
            .find(|template| if name.is_empty() { is_default(template) } else { template.name() == name })
        {
            return Ok(Some(template));
        }
    }
    match name {
        "" => Ok(None),
        _ => Err(denial(format!(
            "failed to get template {name}: WorkspaceTemplate.workspace.jupyter.org {name:?} not found"
        ))),
    }
}

fn apply_template(workspace: &mut Value, template: &Value) {
    fill(&mut workspace["spec"], "templateRef", &json!({"name": template.name(), "namespace": template.namespace()}));
    for (field, default) in DEFAULTS {
        fill(&mut workspace["spec"], field, &template["spec"][default]);
    }
    if let storage @ Value::Object(_) = &template["spec"]["primaryStorage"] {
        for (field, default) in [
            ("size", "defaultSize"),
            ("storageClassName", "defaultStorageClassName"),
            ("mountPath", "defaultMountPath"),
        ] {
            fill(&mut workspace["spec"]["storage"], field, &storage[default]);
        }
        fill(&mut workspace["spec"]["storage"], "size", &"10Gi".into());
    }
    let labels = &mut workspace["metadata"]["labels"];
    for label in template.items("/spec/baseLabels") {
        fill(labels, label.text("/key"), &label["value"]);
    }
    labels[format!("{PREFIX}template-name")] = template.name().into();
    labels[format!("{PREFIX}template-namespace")] = template.namespace().into();
}

fn fill(map: &mut Value, key: &str, default: &Value) {
    if map.get(key).is_none_or(Value::is_null) && !default.is_null() {
        map[key] = default.clone();
    }
}

fn violations(workspace: &Value, template: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (resource, bounds) in template.entries("/spec/resourceBounds/resources") {
        let Some(asked) = workspace["spec"]["resources"]["requests"].get(resource).map(quantity::parse) else {
            continue;
        };
        let (min, max) = (quantity::parse(&bounds["min"]), bounds.get("max").map_or(i64::MAX, quantity::parse));
        if !(min..=max).contains(&asked) {
            let (breach, bound) = if asked < min { ("is below minimum", min) } else { ("exceeds maximum", max) };
            found.push(format!("{resource} request {} {breach} {}", quantity::format(asked), quantity::format(bound)));
        }
    }
    let (image, spec) = (&workspace["spec"]["image"], &template["spec"]);
    if spec["allowCustomImages"] != true
        && *image != spec["defaultImage"]
        && !spec.items("/allowedImages").contains(image)
    {
        found.push(format!("image {image} is not allowed"));
    }
    let inits = workspace.items("/spec/initContainers");
    if spec["allowCustomInitContainers"] != true && !inits.is_empty() && inits != spec.items("/defaultInitContainers") {
        found.push("custom init containers are not allowed".into());
    }
    for rule in spec.items("/labelRequirements") {
        let (key, pattern) = (rule.text("/key"), regex_lite::Regex::new(rule.text("/regex")));
        match workspace.label(key) {
            None if rule["required"] == true => found.push(format!("Label '{key}' is required by template")),
            Some(value) if !pattern.is_ok_and(|pattern| pattern.is_match(value)) => {
                found.push(format!("Label '{key}' value does not match required pattern"));
            }
            _ => {}
        }
    }
    found
}

fn take_conflict(cx: &Context) -> bool {
    let mut taken = false;
    cx.switches.change(|settings| {
        taken = settings.faults.create_conflicts > 0;
        settings.faults.create_conflicts -= u32::from(taken);
    });
    taken
}

fn conflict(template: &Value) -> Value {
    let name = template.name();
    json!({
        "code": 409, "reason": "Conflict", "details": {"name": name, "group": "workspace.jupyter.org", "kind": "workspacetemplates"},
        "message": format!("Operation cannot be fulfilled on workspacetemplates.workspace.jupyter.org {name:?}: the object has been modified; please apply your changes to the latest version and try again"),
    })
}

fn denial(message: String) -> Value {
    json!({"code": 403, "reason": "Forbidden", "message": message})
}

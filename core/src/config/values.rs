//! Parses single settings, the same way from a flag, a variable or the file.

use super::Zone;
use crate::objects::Quantity;
use crate::startup::Steering;
use crate::text;
pub use crate::typed::{duration, fraction, name, time_zone, wait};

pub fn quantity(text: &str) -> Result<Quantity, String> {
    let quantity: Quantity = text.parse().map_err(|error| format!("{error}"))?;
    Some(quantity)
        .filter(|quantity| *quantity > Quantity::ZERO)
        .ok_or_else(|| format!("`{text}` must be more than zero"))
}

pub fn memory(text: &str) -> Result<Quantity, String> {
    let at_least_a_mebibyte = |quantity: &Quantity| *quantity >= Quantity::whole(1 << 20);
    Some(quantity(text)?)
        .filter(at_least_a_mebibyte)
        .ok_or_else(|| format!("`{text}` is less than 1Mi of memory: give a unit, as in 8Gi or 512Mi"))
}

/// A file's size in bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let bytes = text.parse::<Quantity>().ok().and_then(|size| u64::try_from(size.millis / 1_000).ok());
    bytes
        .filter(|bytes| *bytes >= 1 << 20)
        .ok_or_else(|| format!("`{text}` is not a size of 1Mi or more, such as 256Mi"))
}

/// The registry has the last word on a reference, so this catches only what cannot be one.
pub fn image(text: &str) -> Result<String, String> {
    let image = text.trim();
    let is_valid = image.starts_with(|c: char| c.is_ascii_alphanumeric())
        && image.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c))
        && !image.contains("://");
    is_valid.then(|| image.to_owned()).ok_or_else(|| format!("`{text}` is not an image: write REGISTRY/NAME:TAG"))
}

pub fn zone(text: &str) -> Result<Zone, String> {
    match name(text) {
        Ok(name) if name == "each" => Ok(Zone::Each),
        Ok(name) if name.len() <= 63 => Ok(Zone::Named(name)),
        _ => Err(format!("`{text}` is not a zone: give a name such as us-west-2a, or `each`")),
    }
}

pub fn path(text: &str) -> Result<Steering, String> {
    let paths = [Steering::Coexist, Steering::Preempt, Steering::Cold];
    paths.into_iter().find(|path| path.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        let hint = text::nearest(text, ["coexist", "preempt", "cold"])
            .map_or(String::new(), |near| format!(" Did you mean `{near}`?"));
        format!("`{text}` is not a path that a probe can ask for: use coexist, preempt or cold.{hint}")
    })
}

/// `key=value`.
pub fn node_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or_else(|| format!("`{text}` is not a label: write KEY=VALUE"))?;
    any_label(key.trim(), value.trim())
}

/// The same, for the Workspace.
pub fn label(text: &str) -> Result<(String, String), String> {
    node_label(text).and_then(|(key, value)| checked_label(&key, &value))
}

fn is_word(word: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(is_edge)
        && word.ends_with(is_edge)
        && word.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

pub fn is_label_key(key: &str) -> bool {
    key.split_once('/').map_or(is_word(key), |(prefix, word)| name(prefix).is_ok() && is_word(word))
}

/// A label that Kubernetes takes.
pub fn any_label(key: &str, value: &str) -> Result<(String, String), String> {
    if !(is_label_key(key) && (value.is_empty() || is_word(value))) {
        return Err(format!(
            "`{key}={value}` is not a Kubernetes label: use up to 63 letters, digits, `-`, `_` and `.` on each side"
        ));
    }
    Ok((key.into(), value.into()))
}

/// One that breaks neither the Space nor the cleanup.
pub fn checked_label(key: &str, value: &str) -> Result<(String, String), String> {
    let prefix = key.split_once('/').map(|(prefix, _)| prefix);
    // The operator copies labels onto the pod, where `app` would break its Deployment's selector.
    if matches!(key, "app" | "app.kubernetes.io/managed-by")
        || matches!(prefix, Some("spaces-canary" | "workspace.jupyter.org"))
    {
        return Err(format!("the label `{key}` belongs to the Spaces operator or to the canary: leave it out"));
    }
    any_label(key, value)
}

/// A cluster's or a probe's name, which becomes a CloudWatch dimension.
pub fn dimension(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_valid = (1..=255).contains(&name.len()) && name.chars().all(|c| c == ' ' || c.is_ascii_graphic());
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| format!("`{text}` cannot be a CloudWatch dimension: use 1 to 255 printable ASCII characters"))
}

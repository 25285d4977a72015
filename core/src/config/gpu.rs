//! The accelerators that `--gpu` asks for.

use std::str::FromStr;

use crate::objects::{Quantity, Requirements, is_accelerator};

const USUAL: &str = "nvidia.com/gpu";

#[derive(Clone, Debug, PartialEq)]
pub struct GpuRequest {
    /// `None` for the kind that the template has, or else whole NVIDIA GPUs.
    pub resource: Option<String>,
    pub amount: Quantity,
}

impl GpuRequest {
    /// In place of those that are there. Kubernetes wants a device's request and its limit to be equal.
    pub fn apply_to(&self, asked: &mut Requirements) {
        let templates = asked.effective().0.into_keys().find(|name| is_accelerator(name));
        let resource = self.resource.clone().or(templates).unwrap_or(USUAL.into());
        for amounts in [&mut asked.requests, &mut asked.limits] {
            amounts.0.retain(|name, _| !is_accelerator(name));
            amounts.0.extend((self.amount > Quantity::ZERO).then(|| (resource.clone(), self.amount)));
        }
    }

    pub fn is_whole(&self) -> bool {
        self.amount.millis % 1_000 == 0
    }
}

impl std::fmt::Display for GpuRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.resource.iter().try_for_each(|resource| write!(f, "{resource}="))?;
        self.amount.fmt(f)
    }
}

/// `1`, or `nvidia.com/mig-1g.5gb=1`.
impl FromStr for GpuRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (resource, amount) =
            text.split_once('=').map_or((None, text), |(name, amount)| (Some(name.trim()), amount));
        let is_known = |name: &str| is_accelerator(name) && super::values::is_label_key(name);
        let amount = amount.parse().ok().filter(|amount| *amount >= Quantity::ZERO && resource.is_none_or(is_known));
        amount.map(|amount| Self { resource: resource.map(Into::into), amount }).ok_or_else(|| {
            format!("`{text}` is not a number of GPUs: write 1, or name a device as in nvidia.com/mig-1g.5gb=1")
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    #[test]
    fn a_number_is_of_the_templates_device_and_a_named_device_replaces_it() {
        let asked = |flag: &str, limits| {
            let mut asked: Requirements = from_json(json!({"limits": limits}));
            flag.parse::<GpuRequest>().unwrap().apply_to(&mut asked);
            json!(asked.effective())
        };
        let neuron = || json!({"aws.amazon.com/neuron": 1, "cpu": 2});
        assert_eq!(asked("2", json!({})), json!({USUAL: "2"}));
        assert_eq!(asked("2", neuron()), json!({"aws.amazon.com/neuron": "2", "cpu": "2"}));
        assert_eq!(asked("nvidia.com/mig-1g.5gb = 1", neuron()), json!({"nvidia.com/mig-1g.5gb": "1", "cpu": "2"}));
        assert_eq!(asked("0", neuron()), json!({"cpu": "2"}));
        assert!(["", "-1", "true", "cpu=1", "nvidia.com/gpu"].iter().all(|text| text.parse::<GpuRequest>().is_err()));
    }
}

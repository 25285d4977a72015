//! Commands that an operator can paste: quoted for a shell, and aimed at the cluster that was checked.

use serde_json::{Value, json};

use crate::config::Connection;
use crate::objects::{Deployment, Meta, NodePool};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub enum FixStep {
    Run(String),
    /// What no command can do, such as choosing a value.
    Advice(String),
}

pub struct FixCommand {
    program: &'static str,
    args: Vec<String>,
    /// Someone else runs it, with credentials of their own.
    is_for_administrator: bool,
}

impl FixCommand {
    /// `words` are ours, and are split at spaces. Anything from the cluster goes through [`Self::arg`].
    pub fn kubectl(words: &'static str) -> Self {
        Self { program: "kubectl", args: words.split(' ').map(Into::into).collect(), is_for_administrator: false }
    }

    pub fn canary(words: &'static str) -> Self {
        Self { program: "spaces-canary", ..Self::kubectl(words) }
    }

    pub fn for_administrator(self) -> Self {
        Self { is_for_administrator: true, ..self }
    }

    pub fn arg(mut self, arg: impl ToString) -> Self {
        self.args.push(arg.to_string());
        self
    }

    pub fn option(self, name: &str, value: impl ToString) -> Self {
        self.arg(name).arg(value)
    }

    pub fn on(self, object: &Meta) -> Self {
        self.arg(&object.name).within(&object.namespace)
    }

    pub fn within(self, namespace: &str) -> Self {
        if namespace.is_empty() { self } else { self.option("-n", namespace) }
    }

    pub fn merging(self, patch: Value) -> Self {
        self.option("--type", "merge").option("-p", patch)
    }

    pub fn patch_pool(pool: &NodePool, spec: Value) -> Self {
        Self::kubectl("patch nodepool").on(&pool.metadata).merging(json!({"spec": spec}))
    }

    /// Changes one item of a list in a NodePool, which a merge would replace whole.
    pub fn edit_pool(pool: &NodePool, operation: Value) -> Self {
        Self::kubectl("patch nodepool").on(&pool.metadata).option("--type", "json").option("-p", json!([operation]))
    }

    /// Narrows a budget so that it still protects nodes in use.
    pub fn spare_empty_nodes(pool: &NodePool, index: usize) -> Self {
        let path = format!("/spec/disruption/budgets/{index}/reasons");
        Self::edit_pool(pool, json!({"op": "add", "path": path, "value": ["Drifted", "Underutilized"]}))
    }

    /// A strategic merge, so that containers are matched by name.
    pub fn patch_deployment(deployment: &Deployment, patch: Value) -> Self {
        Self::on_pool("patch", deployment).option("-p", patch)
    }

    pub fn patch_pods(deployment: &Deployment, template: Value) -> Self {
        Self::patch_deployment(deployment, json!({"spec": {"template": template}}))
    }

    pub fn scale(deployment: &Deployment, replicas: usize) -> Self {
        Self::on_pool("scale", deployment).option("--replicas", replicas)
    }

    pub fn on_pool(verb: &'static str, pool: &Deployment) -> Self {
        Self::kubectl(verb).arg(pool.resource()).on(&pool.metadata)
    }

    pub fn spelt(mut self, connection: &Connection) -> String {
        if let Some(path) = connection.kubeconfig.as_ref().filter(|_| !self.is_for_administrator) {
            self = self.option("--kubeconfig", path.display());
        }
        if let Some(context) = connection.context.as_ref().filter(|_| !self.is_for_administrator) {
            self = self.option("--context", context);
        }
        // Cleaning leaves no NUL, which is all that cannot be quoted.
        let quoted = self.args.iter().map(|arg| shlex::try_quote(&text::clean(arg)).unwrap_or_default().into_owned());
        format!("{} {}", self.program, quoted.collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_fix_goes_to_the_cluster_that_was_checked() {
        let connection = Connection { context: Some("prod west".into()), ..Connection::default() };
        assert_eq!(FixCommand::kubectl("get nodes").spelt(&connection), "kubectl get nodes --context 'prod west'");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_clusters_text_stays_one_word(word in "[ -~\n\x1b]{0,20}") {
            let spelt = FixCommand::kubectl("get").arg(&word).spelt(&Connection::default());
            prop_assert_eq!(shlex::split(&spelt).unwrap(), ["kubectl", "get", &text::clean(&word)]);
        }
    }
}

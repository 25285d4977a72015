//! A draft as a commented config file, or as the chart's values.
//!
//! Serializers spell the values. The lines are laid out here, since no YAML crate writes whole lines of comment.

use canary_core::objects::NODE_POOL;
use canary_core::pool::placement::is_in;
use canary_core::pool::warm::PlaceholderRule;
use canary_core::text::{self, span};
use serde_json::{Value, json};

use super::draft::{Draft, DraftProbe, DraftedProbe};
use super::place::Place;
use crate::config::Space;

const WIDTH: usize = 116;
const CLUSTER: &str = "The cluster's name in results and metrics.";
const WATCH: &str = "Real users' Spaces are timed too. With `events`, one that is late gets a Warning that says why.";

pub fn config(draft: &Draft) -> String {
    let mut page = DraftText::new(Syntax::Toml);
    page.comment(0, "Settings for spaces-canary. config.example.toml has every key.");
    page.comment(0, "Check them with `spaces-canary doctor -A --config FILE`, and run them with `serve`.");
    page.gap().comment(0, CLUSTER).key(0, "cluster", json!(draft.cluster));
    page.gap().table(0, "warm_pool").warm_pool(1, draft);
    page.gap().comment(0, WATCH).table(0, "watch").key(1, "namespaces", json!(draft.teams()));
    page.key(1, "events", json!(true)).gpu_promise(draft);
    page.gap().comment(0, "This table, even if empty, publishes to CloudWatch. It needs AWS credentials.");
    page.comment(0, "[cloudwatch]");
    page.gap().schedules(draft);
    for probe in &draft.probes {
        page.gap().probe(0, probe);
    }
    page.lines.join("\n")
}

pub fn values(draft: &Draft, image_repository: &str) -> String {
    let mut page = DraftText::new(Syntax::Yaml);
    page.comment(0, "Values for the spaces-canary chart. Its values.yaml has every key.");
    page.gap().comment(0, "One pod runs the probes in turn, and serves the report and Prometheus metrics.");
    page.key(0, "mode", json!("service"));
    page.gap().table(0, "image").comment(1, "Where you pushed the image that deploy/image/build.sh builds.");
    page.key(1, "repository", json!(image_repository));
    page.gap().table(0, "config").comment(1, CLUSTER).key(1, "cluster", json!(draft.cluster));
    page.comment(1, "For a probe that names no namespace.").key(1, "namespace", json!(draft.teams().first()));
    page.table(1, "warm_pool").warm_pool(2, draft);
    if let Some(place) = &draft.place {
        page.place(place);
    }
    if let Some(pool) = &draft.first_pool {
        page.gap().comment(0, "Its size is left alone until you give a plan, as with --set-file pool.plan=plan.toml.");
        page.table(0, "pool").key(1, "deployment", json!(pool.name));
    }
    if !draft.autoscaler_config_maps.is_empty() {
        page.gap().table(0, "rbac").key(1, "autoscalerConfigMaps", json!(draft.autoscaler_config_maps));
    }
    page.gap().comment(0, WATCH).table(0, "watch").key(1, "enabled", json!(true));
    page.key(1, "namespaces", json!(draft.teams())).key(1, "events", json!(true)).gpu_promise(draft);
    page.gap().comment(0, "A volume keeps their starts over a restart, for `explain` and `size`.");
    if draft.storage_class.is_none() {
        page.comment(0, "No StorageClass was found for it: name one as storageClass, or do without by enabled: false.");
    }
    page.table(0, "persistence").key(1, "enabled", json!(true));
    page.key(1, "storageClass", json!(draft.storage_class));
    page.gap()
        .comment(0, "Publishing needs the role of deploy/cloudformation.yaml. Turn it off if Prometheus is enough.");
    page.table(0, "cloudwatch").key(1, "enabled", json!(true));
    page.gap().schedules(draft).table(0, "probes");
    page.comment(1, "These take the place of the chart's own.").table(1, "coexist").key(2, "enabled", json!(false));
    for probe in &draft.probes {
        page.gap().probe(1, probe);
    }
    if let Some(first) = draft.running().next() {
        page.gap().comment(1, "These launch nodes, so they are off. Read docs/cost.md before you enable them.");
        for name in ["preempt", "cold"] {
            page.table(1, name).key(2, "enabled", json!(false)).space(2, &first.space);
        }
    }
    page.lines.join("\n")
}

#[derive(Clone, Copy)]
enum Syntax {
    Toml,
    Yaml,
}

/// Lines of either syntax. `depth` is how far YAML indents them.
struct DraftText {
    syntax: Syntax,
    lines: Vec<String>,
}

impl DraftText {
    fn new(syntax: Syntax) -> Self {
        Self { syntax, lines: Vec::new() }
    }

    fn line(&mut self, depth: usize, line: &str) -> &mut Self {
        let indent = match self.syntax {
            Syntax::Toml => String::new(),
            Syntax::Yaml => "  ".repeat(depth),
        };
        self.lines.push(indent + line);
        self
    }

    fn gap(&mut self) -> &mut Self {
        self.line(0, "")
    }

    fn comment(&mut self, depth: usize, comment: &str) -> &mut Self {
        for line in textwrap::wrap(&text::clean(comment), textwrap::Options::new(WIDTH).break_words(false)) {
            self.line(depth, &format!("# {line}"));
        }
        self
    }

    fn table(&mut self, depth: usize, name: &str) -> &mut Self {
        match self.syntax {
            Syntax::Toml => self.line(depth, &format!("[{name}]")),
            Syntax::Yaml => self.line(depth, &format!("{name}:")),
        }
    }

    /// Writes nothing for a value that is not set.
    fn key(&mut self, depth: usize, key: &str, value: Value) -> &mut Self {
        match (toml::Value::try_from(&value), self.syntax) {
            (Err(_), _) => self,
            (Ok(toml::Value::Table(table)), _) if table.is_empty() => self,
            (Ok(spelt), Syntax::Toml) => self.line(depth, &format!("{key} = {spelt}")),
            (Ok(_), Syntax::Yaml) => self.line(depth, &format!("{key}: {value}")),
        }
    }

    fn place(&mut self, place: &Place) {
        if let Some(pool) = &place.node_pool {
            self.gap()
                .comment(0, &format!("The canary's pods run in Karpenter's NodePool {pool}, for want of other nodes."));
            if place.is_among_spaces {
                self.comment(0, "Spaces run there too, and the pod keeps one node from being removed.");
            }
            self.table(0, "affinity")
                .table(1, "nodeAffinity")
                .table(2, "requiredDuringSchedulingIgnoredDuringExecution");
            self.key(3, "nodeSelectorTerms", json!([{"matchExpressions": [is_in(NODE_POOL, pool)]}]));
        }
        if !place.taints.is_empty() {
            let tolerations = place
                .taints
                .iter()
                .map(|taint| json!({"key": taint.key, "operator": "Exists", "effect": taint.effect}));
            self.gap().comment(0, "The nodes for the canary's pods have these taints.");
            self.key(0, "tolerations", tolerations.collect());
        }
    }

    fn warm_pool(&mut self, depth: usize, draft: &Draft) -> &mut Self {
        if draft.pools.is_empty() {
            self.comment(
                depth,
                "No warm pool was found. If you have one, give its pods' priority_class or labels here.",
            );
        }
        for pool in &draft.pools {
            self.comment(depth, pool);
        }
        self.key(depth, "namespace", json!(draft.first_pool.as_ref().map(|pool| &pool.namespace)));
        match &draft.placeholders {
            PlaceholderRule::PriorityClass(name) => self.key(depth, "priority_class", json!(name)),
            PlaceholderRule::Labels(labels) => self.key(depth, "labels", json!(labels)),
        }
    }

    fn gpu_promise(&mut self, draft: &Draft) {
        if !draft.has_gpu_template {
            return;
        }
        self.comment(1, "Spaces with a GPU take longer to start, so they have a promise of their own. Set yours.");
        match self.syntax {
            Syntax::Toml => self.table(1, "[watch.promise]"),
            Syntax::Yaml => self.table(1, "promise").line(2, "-"),
        };
        self.key(3, "name", json!("gpu")).key(3, "gpu", json!(true)).key(3, "good_within", json!("3m"));
    }

    fn schedules(&mut self, draft: &Draft) -> &mut Self {
        self.comment(0, &format!("The probes run back to back, every {}.", span(draft.period)));
        if !draft.quiet.is_zero() {
            let quiet = span(draft.quiet);
            self.comment(
                0,
                &format!("They then rest for longer than consolidateAfter ({quiet}), so an empty node can go."),
            );
        }
        if let Some(main) = draft.running().min_by_key(|probe| probe.period) {
            let (name, seconds) = (&main.name, main.period.as_secs());
            self.comment(0, &format!("Give the CloudFormation stack Probe={name} ProbePeriod={seconds}"));
        }
        self
    }

    fn space(&mut self, depth: usize, space: &Space) {
        for (key, value) in [
            ("namespace", json!(space.namespace)),
            ("template", json!(space.template)),
            ("template_namespace", json!(space.template_namespace)),
            ("queue", json!(space.queue)),
            ("priority_class", json!(space.priority_class)),
            ("storage_class", json!(space.storage_class)),
            ("labels", json!(space.labels)),
            ("gpu", json!(space.gpu.as_ref().map(ToString::to_string))),
            ("node_selector", json!(space.node_selector)),
            ("volumes", json!(Some(&space.volumes).filter(|claims| !claims.is_empty()))),
        ] {
            self.key(depth, key, value);
        }
    }

    fn probe(&mut self, depth: usize, probe: &DraftProbe) {
        match &probe.standing {
            DraftedProbe::Runs(what) => self.comment(depth, what),
            DraftedProbe::LeftOut(error) => self.comment(depth, &format!("Left out. {error}")),
        };
        if !probe.other_queues.is_empty() {
            self.comment(depth, &format!("Check its queue: the team also has {}.", text::listed(&probe.other_queues)));
        }
        let first = self.lines.len();
        match self.syntax {
            Syntax::Toml => self.table(depth, "[probe]").key(depth, "name", json!(probe.name)),
            Syntax::Yaml => self.table(depth, &json!(probe.name).to_string()),
        };
        self.key(depth + 1, "path", json!("coexist")).key(depth + 1, "schedule", json!(probe.schedule));
        self.space(depth + 1, &probe.space);
        if matches!(probe.standing, DraftedProbe::LeftOut(_)) {
            let margin = if matches!(self.syntax, Syntax::Yaml) { 2 * depth } else { 0 };
            self.lines[first..].iter_mut().for_each(|line| line.insert_str(margin, "# "));
        }
    }
}

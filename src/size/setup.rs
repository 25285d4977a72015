//! Puts the model together from flags, the cluster and measured starts, and says where each part came from.

use std::fmt;
use std::time::Duration;

use canary_core::objects::{Extended, Quantity};
use canary_core::sizing::measured::{MeasuredTimes, StartStep};
use canary_core::sizing::model::{Count, Times};
use canary_core::sizing::time::{self, Ms, Stretch};
use canary_core::sizing::{Dimensions, Model, Pool};
use canary_core::text;
use serde::Serialize;

use super::cluster::ObservedPool;
use super::flags::ModelFlags;
use super::{SizeError, times};
use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase", tag = "source")]
pub enum PartSource {
    Flag,
    Cluster,
    Config,
    Recorded,
    Measured { starts: usize },
    Assumed,
}

impl fmt::Display for PartSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("given"),
            Self::Cluster => f.write_str("the cluster"),
            Self::Config => f.write_str("the config"),
            Self::Recorded => f.write_str("the node log"),
            Self::Measured { starts } => write!(f, "the median of {}", text::count(*starts, "start")),
            Self::Assumed => f.write_str("assumed"),
        }
    }
}

/// One part of the model, as it is shown.
#[derive(Clone, Debug, Serialize)]
pub struct Part {
    /// Its flag, or what its flags begin with.
    pub name: &'static str,
    pub value: String,
    #[serde(flatten)]
    pub source: PartSource,
}

pub struct Setup<'a> {
    flags: &'a ModelFlags,
    facts: &'a ObservedPool,
    config: &'a Config,
    pub parts: Vec<Part>,
}

impl<'a> Setup<'a> {
    pub fn new(flags: &'a ModelFlags, facts: &'a ObservedPool, config: &'a Config) -> Self {
        Self { flags, facts, config, parts: Vec::new() }
    }

    /// Its memory is zero if nothing says how much there is.
    pub fn node(&mut self) -> Result<Dimensions, SizeError> {
        let given = [self.flags.node_cpu, self.flags.node_memory, self.flags.node_gpu];
        let only_given = given[0].map(|_| Dimensions::of_node(&Default::default()));
        let base = self.facts.node.or(self.facts.guessed_node).or(only_given).ok_or(SizeError::NoNodeSize)?;
        let node = overridden(base, given, self.flags.node_resources);
        let source = match self.facts.node {
            _ if given.iter().any(Option::is_some) || self.flags.node_resources.is_some() => PartSource::Flag,
            Some(_) => self.observed(),
            None => PartSource::Assumed,
        };
        // Its disk and its huge pages seldom matter.
        let shown = Dimensions { extended: node.extended.filter(|name| name.contains('/')), ..node };
        self.show("node", format!("{shown}{}", if node.bytes == 0 { ", and any memory" } else { "" }), source);
        Ok(node)
    }

    /// Today's size with what the flags change, or else the one that is `planned` for, or else the guide's.
    pub fn placeholder(&mut self, node: Dimensions, planned: Option<Dimensions>) -> Result<Dimensions, SizeError> {
        let given = [self.flags.placeholder_cpu, self.flags.placeholder_memory, self.flags.placeholder_gpu];
        let (base, source) = match self.facts.placeholder() {
            Some(today) if !self.flags.sizes_the_placeholder() => (today, self.observed()),
            Some(today) => (today, PartSource::Flag),
            None if self.flags.sizes_the_placeholder() => {
                (Dimensions { pods: 1, ..Dimensions::default() }, PartSource::Flag)
            }
            None => {
                planned.map_or((Dimensions::GUIDE.within(node), PartSource::Assumed), |size| (size, PartSource::Flag))
            }
        };
        let size = overridden(base, given, self.flags.placeholder_resources);
        let size = fitted(size, node, "a placeholder", "the --placeholder-* flags")?;
        self.show("placeholder", size.to_string(), source);
        Ok(size)
    }

    /// `during` is when the disruption budgets matter.
    pub fn model(&mut self, node: Dimensions, zones: u8, during: &Stretch) -> Model {
        let (flags, facts, guide) = (self.flags, self.facts, Model::new(node));
        let measured = times::measured(self.config, facts.instance_type.as_deref(), node.accelerators() > 0);
        let mut step = |name, flag, step, assumed| self.time(name, flag, step, &measured, assumed);
        let times = Times {
            warm_start: step("warm-start", flags.warm_start, Some(StartStep::WarmStart), guide.times.warm_start),
            preempt_start: step(
                "preempt-start",
                flags.preempt_start,
                Some(StartStep::PreemptStart),
                guide.times.preempt_start,
            ),
            launch: step("launch", flags.launch, Some(StartStep::Launch), guide.times.launch),
            pull: step("pull", flags.pull, Some(StartStep::Pull), guide.times.pull),
            terminate: step("terminate", flags.terminate, None, guide.times.terminate),
        };
        let (consolidate_after, source) = match (flags.consolidate_after, &facts.node_pool, &facts.recorded) {
            (Some(given), ..) => (Some(time::ms(given)), PartSource::Flag),
            (None, Some(pool), _) => (pool.consolidate_after().map(time::ms), PartSource::Cluster),
            (None, None, Some(shape)) => {
                (shape.consolidate_after_s.map(|seconds| Ms::from(seconds) * time::SECOND), PartSource::Recorded)
            }
            (None, None, None) => (guide.consolidate_after, PartSource::Assumed),
        };
        self.show("consolidate-after", consolidate_after.map_or("never".into(), spelt), source);

        let max_nodes = flags.max_nodes.map(usize::from).or(facts.max_nodes);
        if let Some(most) = max_nodes {
            self.show(
                "max-nodes",
                most.to_string(),
                if flags.max_nodes.is_some() { PartSource::Flag } else { PartSource::Cluster },
            );
        }
        Model {
            node,
            times,
            consolidate_after,
            empty_nodes_held: self.empty_nodes_held(during),
            max_nodes,
            zones: zones.max(1),
            one_placeholder_a_node: facts.is_one_a_node(),
            spreads_over_zones: facts.spreads_over_zones(),
        }
    }

    fn time(
        &mut self,
        name: &'static str,
        flag: Option<Duration>,
        step: Option<StartStep>,
        measured: &MeasuredTimes,
        assumed: Ms,
    ) -> Ms {
        let (length, source) = match (flag, step.and_then(|step| measured.median(step))) {
            (Some(given), _) => (time::ms(given), PartSource::Flag),
            (None, Some((median, starts))) => (median, PartSource::Measured { starts }),
            (None, None) => (assumed, PartSource::Assumed),
        };
        self.show(name, spelt(length), source);
        length
    }

    fn empty_nodes_held(&mut self, during: &Stretch) -> Vec<Stretch> {
        let Some(pool) = &self.facts.node_pool else { return Vec::new() };
        let held = canary_core::survey::budget::empty_nodes_held(
            pool,
            time::timestamp(during.start),
            time::timestamp(during.end),
        );
        let held = time::merged(held.into_iter().map(|(from, to)| from.as_millisecond()..to.as_millisecond()));
        if !held.is_empty() {
            let share = time::total(&time::clipped(&held, during)) as f64 / (during.end - during.start).max(1) as f64;
            self.show(
                "disruption-budget",
                format!("keeps empty nodes {} of the time", text::percent(share, 0)),
                PartSource::Cluster,
            );
        }
        held
    }

    pub fn price(&mut self) -> Option<f64> {
        let prices = &self.config.prices;
        let instance_type = self.facts.instance_type.as_deref().or(prices.only_instance_type());
        let configured = instance_type.and_then(|name| prices.of(name, self.facts.capacity_type.as_deref()));
        let given = self.flags.node_price.map(|price| (price, PartSource::Flag));
        let (price, source) = given.or(configured.map(|price| (price, PartSource::Config)))?;
        self.show("node-price", format!("{price} an hour"), source);
        Some(price)
    }

    /// Today's placeholders keep their size, whatever size the flags try. `placeholder` is for when it is not known.
    pub fn current(&self, given: Option<Count>, placeholder: Dimensions, node: Dimensions) -> Option<Pool> {
        let placeholder = self.facts.placeholder().map_or(placeholder, |today| today.within(node));
        given.or_else(|| self.facts.count.clone()).map(|count| Pool { placeholder, count })
    }

    fn observed(&self) -> PartSource {
        if self.facts.recorded.is_some() { PartSource::Recorded } else { PartSource::Cluster }
    }

    fn show(&mut self, name: &'static str, value: String, source: PartSource) {
        self.parts.push(Part { name, value, source });
    }
}

/// With the CPUs, memory, GPUs and other resources that are given.
pub fn overridden(
    base: Dimensions,
    [cpu, memory, gpus]: [Option<Quantity>; 3],
    others: Option<Extended>,
) -> Dimensions {
    let given = Dimensions::pod(cpu.unwrap_or_default(), memory.unwrap_or_default(), gpus.unwrap_or_default());
    Dimensions {
        millicpus: cpu.map_or(base.millicpus, |_| given.millicpus),
        bytes: memory.map_or(base.bytes, |_| given.bytes),
        milligpus: gpus.map_or(base.milligpus, |_| given.milligpus),
        extended: base.extended.combine(others.unwrap_or_default(), |base, given| if given > 0 { given } else { base }),
        pods: base.pods,
    }
}

/// The pod as the model has it, which is without memory if the node's is not known.
pub fn fitted(
    pod: Dimensions,
    node: Dimensions,
    what: &'static str,
    flags: &'static str,
) -> Result<Dimensions, SizeError> {
    let modelled = pod.for_node(node);
    let refusal = || SizeError::DoesNotFit { what, size: pod.to_string(), node: node.to_string(), flags };
    Some(modelled).filter(|pod| pod.fits_in(node)).ok_or_else(refusal)
}

fn spelt(length: Ms) -> String {
    if length == 0 { "0 s".into() } else { text::span(time::duration(length)) }
}

//! From the flags to the answer: reads the demand and the cluster, and asks the core.

use std::path::PathBuf;
use std::time::Duration;

use canary_core::pool::plan::{Plan, PlanFile, PoolName};
use canary_core::record::nodes::PoolShape;
use canary_core::record::pool::{PoolReading, kept_since};
use canary_core::sizing::time::{self, DAY, SECOND, Stretch};
use canary_core::sizing::{Advisor, Dimensions, Model, Pool, SizingAnswer, SizingQuestion, promised};
use canary_core::slo::period::{self, Period, PeriodError};
use canary_core::survey::Survey;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::burst::BurstFlags;
use super::cluster::{ObservedPool, WantedPool};
use super::demand::{DemandFlags, ReadDemand};
use super::flags::{CountOrPlan, GivenPool, ModelFlags, configured_plan, count_or_plan};
use super::plan_file::{self, Destination, NewPlan};
use super::setup::{Part, Setup};
use super::{SizeError, promise};
use crate::cluster::Api;
use crate::config::{Config, SpaceFlags, values};
use crate::probe::choose;
use crate::store::{Log, export, node_log, pool_log};
use crate::survey;

const DEFAULT_OBJECTIVE: f64 = 0.95;

#[derive(clap::Args, Clone, Debug)]
pub struct SizeFlags {
    /// The share of starts that must be fast [default: the objective of these Spaces' promise, then 0.95]
    #[arg(long, value_name = "SHARE", value_parser = values::fraction)]
    objective: Option<f64>,
    /// The time that users are promised [default: that of the plan given to --try, else these Spaces' promise, else 30s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    within: Option<Duration>,
    /// The time zone of the plan, and of times that name none [default: the existing plan's, else the config's, else UTC]
    #[arg(long, value_name = "ZONE", value_parser = values::time_zone)]
    time_zone: Option<TimeZone>,
    /// Leave out a holiday, as one date or as a range that does not include TO; may be repeated
    #[arg(long, value_name = "DATE|FROM..TO", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Show how this many placeholders, or this plan, would have done, instead of searching for the best pool
    #[arg(long = "try", value_name = "N|PLAN", value_parser = count_or_plan)]
    tried: Option<CountOrPlan>,
    /// Say what it would save to stop each Space after this long, with today's pool or the one that is tried
    #[arg(long, value_name = "LENGTH", conflicts_with = "burst", value_parser = an_hour_or_more)]
    stop_after: Option<period::Second>,
    #[command(flatten)]
    demand: DemandFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    burst: BurstFlags,
    #[command(flatten)]
    pub space: SpaceFlags,
}

/// What `--json` prints.
#[derive(Debug, Serialize)]
pub struct Sizing {
    #[serde(flatten)]
    pub answer: SizingAnswer,
    pub pool: Option<PoolName>,
    /// The name of the promise that gave the goal, unless that is the usual one.
    pub promise: Option<String>,
    pub model: Vec<Part>,
    /// The size that the cluster's placeholders have, or are taken to have.
    #[serde(skip)]
    pub usual_placeholder: Dimensions,
    #[serde(skip)]
    pub new_plan: Option<NewPlan>,
}

/// What is read once, for every pool that is sized.
struct Inputs<'a> {
    config: &'a Config,
    saved_to: Option<&'a Destination>,
    in_the_file: Option<PlanFile>,
    tried: Option<GivenPool>,
    compared_with: Option<GivenPool>,
    survey: Option<Survey>,
}

impl Inputs<'_> {
    fn tried_file(&self) -> Option<&PlanFile> {
        self.tried.as_ref()?.file.as_ref()
    }

    fn compared_file(&self) -> Option<&PlanFile> {
        self.compared_with.as_ref()?.file.as_ref()
    }

    fn todays_file(&self, pool: Option<&PoolName>) -> Option<&PlanFile> {
        self.in_the_file.as_ref().or(configured_plan(self.config, pool)).or(self.compared_file())
    }
}

impl SizeFlags {
    /// An answer for each pool. `saved_to` is where the advice will be saved. `progress` hears of each replay of a search.
    pub async fn ask(
        &self,
        config: &Config,
        saved_to: Option<&Destination>,
        progress: &mut dyn FnMut(),
    ) -> Result<Vec<Result<Sizing, SizeError>>, SizeError> {
        let mut inputs = Inputs {
            config,
            saved_to,
            in_the_file: saved_to.and_then(Destination::file).map(|it| plan_file::existing(it)).transpose()?.flatten(),
            tried: self.tried.as_ref().map(CountOrPlan::read).transpose()?,
            compared_with: self.model.current.as_ref().map(CountOrPlan::read).transpose()?,
            survey: None,
        };
        let named = self.model.pool.as_ref();
        let mut demand = match ReadDemand::read(&self.demand, &config.state.journal, &self.zone(&inputs, named)) {
            Err(SizeError::NoLog(_)) if self.burst.burst.is_some() => ReadDemand::default(),
            read => read?,
        };
        let recorded = self.recorded_pools(config)?;
        if recorded.is_empty() {
            inputs.survey = Box::pin(self.survey(config, &mut demand)).await?;
        }
        let pools = match &inputs.survey {
            Some(survey) => ObservedPool::each(survey, self.wanted_pool(&inputs))?,
            None if recorded.is_empty() => {
                vec![ObservedPool::offline(configured_plan(config, named).map(|file| &file.plan))]
            }
            None => {
                demand.notes.push(
                    "The pool is as the export last recorded it. For the NodePool's limit and disruption budgets, name \
                     its cluster with --context."
                        .into(),
                );
                ObservedPool::each_recorded(&recorded, &self.wanted_pool(&inputs), config)?
            }
        };
        let answers = pools.iter().zip(std::iter::repeat_n(demand, pools.len())).map(|(facts, demand)| {
            self.ask_of(facts, demand, &inputs, progress).map_err(|error| match facts.name() {
                Some(pool) if pools.len() > 1 => SizeError::OfPool { pool: pool.into(), source: error.into() },
                _ => error,
            })
        });
        Ok(answers.collect())
    }

    /// An export stands in for its cluster, since the kubeconfig's may be another. Empty if a cluster is asked for.
    fn recorded_pools(&self, config: &Config) -> Result<Vec<PoolShape>, SizeError> {
        let path = &config.state.journal;
        if self.names_a_cluster(config) || self.names_a_team() || export::open(path).is_none() {
            return Ok(Vec::new());
        }
        node_log::latest_pools(path).map_err(|source| SizeError::ReadDemand { path: path.clone(), source })
    }

    fn names_a_cluster(&self, config: &Config) -> bool {
        config.connection.kubeconfig.is_some() || config.connection.context.is_some() || self.space.template.is_some()
    }

    /// No flag of the model says what a team's quota is.
    fn names_a_team(&self) -> bool {
        self.burst.burst.is_some() && (self.space.namespace.is_some() || self.space.queue.is_some())
    }

    fn names_a_space(&self) -> bool {
        self.space.template.is_some() || self.space.gpu.is_some() || !self.space.node_selector.is_empty()
    }

    fn wanted_pool<'a>(&'a self, inputs: &'a Inputs) -> WantedPool<'a> {
        let files = inputs.tried_file().into_iter().chain(&inputs.in_the_file).chain(inputs.compared_file());
        let of_a_plan = files.filter_map(|file| file.plan.pool.as_ref()).next();
        let is_for_one = inputs.saved_to.is_some() || inputs.tried_file().is_some() || self.model.are_of_one_pool();
        match &self.model.pool {
            Some(name) => WantedPool::Named(name),
            None if self.names_a_space() || (self.burst.burst.is_some() && of_a_plan.is_none()) => {
                WantedPool::OfTheSpace
            }
            None if is_for_one => WantedPool::One(of_a_plan),
            None => WantedPool::Each,
        }
    }

    fn ask_of(
        &self,
        facts: &ObservedPool,
        demand: ReadDemand,
        inputs: &Inputs,
        progress: &mut dyn FnMut(),
    ) -> Result<Sizing, SizeError> {
        let Inputs { config, saved_to, .. } = *inputs;
        let pool = facts.name().or(self.model.pool.clone());
        let zone = self.zone(inputs, pool.as_ref());
        let excluded = self.exclude.iter().map(|text| stretch(text, &zone)).collect::<Result<_, _>>()?;
        let (todays_file, tried_plan) = (inputs.todays_file(pool.as_ref()), inputs.tried_file().map(|file| &file.plan));
        let mut setup = Setup::new(&self.model, facts, config);
        let node = setup.node()?;
        let replayed_plan = if self.burst.burst.is_some() { todays_file.map(|file| &file.plan) } else { tried_plan };
        let placeholder = setup.placeholder(node, replayed_plan.and_then(promised::placeholder))?;
        let today = setup.current(inputs.compared_with.as_ref().map(|given| given.count.clone()), placeholder, node);
        let earlier_file = match saved_to {
            Some(Destination::Stdout) if pool.is_none() && config.pool.plans.len() > 1 => {
                return Err(SizeError::SeveralPlans);
            }
            Some(Destination::Stdout) => todays_file,
            _ => inputs.in_the_file.as_ref(),
        };
        if let Some((to, earlier)) = saved_to.zip(earlier_file) {
            // A tried plan is saved as it was replayed, in its own zone.
            let saved_zone = tried_plan.map_or(&zone, |plan| &plan.time_zone);
            plan_file::check_is_ours(to, earlier, pool.as_ref(), saved_zone)?;
        }

        let (mut history, mut notes) = demand.for_pool(pool.as_ref(), facts, node)?;
        // Zones matter only to resumes. Without any, they would only scatter the nodes.
        if history.zones.count() > 0 {
            facts.zones.iter().for_each(|zone| _ = history.zones.number(zone));
        }
        let workshop = self.burst.workshop(&self.space, facts, node, &zone, &mut notes)?;
        let during = workshop.map(|workshop| workshop.at - DAY..workshop.at + 2 * DAY).or(history.span());
        let model = setup.model(node, history.zones.count(), &during.unwrap_or(0..0));
        let workshop_plan = earlier_file.map(|file| file.plan.clone()).filter(|_| workshop.is_some());
        if let Some(plan) = &workshop_plan {
            notes.push(
                "Today's pool is taken to be the plan that --write-plan adds to: make sure that it is applied.".into(),
            );
            notes.extend(facts.deployment.as_ref().and_then(|pool| promised::misfit(plan, pool)));
        } else if facts.has_unknown_plan && self.model.current.is_none() {
            notes.push(
                "A plan sizes this pool, and its size of this moment is taken for all hours. Name the plan with --current."
                    .into(),
            );
        }
        let current = workshop_plan.map(|plan| Pool::planned(placeholder, plan)).or(today);
        // `pool apply` changes only the count, so a plan that is to work as it is must be for today's placeholder.
        let keeps_todays_size = saved_to.is_some() && facts.placeholder().is_some();
        let promised_within = tried_plan.and_then(|plan| Some(plan.promise?.within));
        let promise = match workshop {
            None if !self.names_a_space() => promise::of_sessions(&config.users.promises, &history, &mut notes),
            _ => promise::of_space(config, inputs.survey.as_ref(), &self.space, workshop.map(|it| it.size)),
        };
        let question = SizingQuestion {
            objective: self.objective.or(promise.objective).unwrap_or(DEFAULT_OBJECTIVE),
            within: time::ms(self.within.or(promised_within).unwrap_or(promise.good_within)),
            time_zone: zone,
            placeholder,
            may_resize: !self.model.sizes_the_placeholder() && !keeps_todays_size,
            max_placeholders: self.model.max_placeholders.map_or(config.pool.max_placeholders, usize::from),
            may_pass_the_cap: self.model.max_placeholders.is_none() && saved_to.is_none(),
            current_since: current.as_ref().and_then(|current| self.kept_since(current, pool.as_ref(), config)),
            current,
            excluded,
            price: setup.price(),
        };

        let advisor = Advisor { history: &history, model: &model, question: &question };
        let tried = inputs.tried.as_ref().map(|tried| Pool { placeholder, count: tried.count.clone() });
        let mut answer = match (workshop, self.stop_after, tried) {
            (Some(workshop), ..) => advisor.workshop(workshop),
            (None, Some(limit), tried) => {
                advisor.stop_after(limit * SECOND, &tried.or(question.current.clone()).unwrap_or_else(Pool::none))?
            }
            (None, None, Some(tried)) => advisor.try_pool(&tried),
            (None, None, None) => advisor.advise(progress),
        };
        answer.notes.extend(notes.into_iter().chain(caveats(&model, &question, workshop.is_some())));
        let name = promise.name.clone().filter(|_| self.within.or(promised_within).is_none());
        answer.notes.extend(name.iter().map(|name| format!("The goal is that of the promise `{name}`.")));
        let source = if workshop.is_some() {
            earlier_file.or(inputs.compared_file()).or(todays_file)
        } else {
            inputs.tried_file()
        };
        let new_plan = saved_to.and_then(|_| NewPlan::of((&advisor, &answer), pool.clone(), source, earlier_file));
        answer.notes.extend(new_plan.as_ref().filter(|new| new.has_other_figures).map(|_| {
            "These figures are without the weekly windows that the plan keeps. Its [promise] is with them.".into()
        }));
        let usual_placeholder = facts.placeholder().unwrap_or(placeholder);
        Ok(Sizing { answer, pool, promise: name, model: setup.parts, usual_placeholder, new_plan })
    }

    /// Those that it reads.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let plans = self.tried.iter().chain(&self.model.current).filter_map(|given| match given {
            CountOrPlan::Plan(path) => Some(path),
            CountOrPlan::Count(_) => None,
        });
        self.demand.demand.iter().chain(plans)
    }

    fn zone(&self, inputs: &Inputs, pool: Option<&PoolName>) -> TimeZone {
        let (config, file) = (inputs.config, inputs.tried_file().or(inputs.todays_file(pool)));
        let plan: Option<&Plan> = file.map(|file| &file.plan);
        let of_a_plan = plan.or(config.pool.plans.first()).map(|plan| &plan.time_zone);
        self.time_zone.as_ref().or(of_a_plan).or(config.report.time_zone.as_ref()).cloned().unwrap_or(TimeZone::UTC)
    }

    /// By the pool log. With `--current` the caller says what the pool has been.
    fn kept_since(&self, current: &Pool, name: Option<&PoolName>, config: &Config) -> Option<Timestamp> {
        let plan = current.plan().filter(|_| self.model.current.is_none())?;
        let name = name?.to_string();
        let mut readings = Vec::new();
        let mut keep = |reading: PoolReading| readings.extend((reading.pool == name).then_some(reading));
        if let Err(error) = Log::Pool.read(&config.state.journal, |input| pool_log::read(input, &mut keep)) {
            tracing::warn!("cannot read the pool log of {}: {error}", config.state.journal.display());
        }
        kept_since(plan, &readings)
    }

    /// The cluster is left alone if the flags say all that it could, and is done without if they say enough.
    async fn survey(&self, config: &Config, demand: &mut ReadDemand) -> Result<Option<Survey>, SizeError> {
        let (flags, connection) = (&self.model, &config.connection);
        let knows_memory = flags.node_memory.is_some() || demand.sizes().all(|size| size.bytes == 0);
        let is_whole = flags.node_cpu.is_some() && knows_memory && flags.consolidate_after.is_some();
        let is_named = self.names_a_cluster(config);
        if is_whole && !is_named && !self.names_a_team() {
            return Ok(None);
        }
        let survey = async {
            let api = Api::connect(connection).await?;
            let mut config = config.clone();
            if self.burst.burst.is_some() {
                choose::settle(&api, &mut config).await;
            }
            Ok::<_, SizeError>(survey::read(&api, &config, async { None }).await?)
        };
        match survey.await {
            Ok(mut survey) => {
                self.burst.add_resources(&self.space, &mut survey);
                Ok(Some(survey))
            }
            Err(error) if flags.node_cpu.is_some() && !is_named => {
                tracing::debug!("{error}");
                demand.notes.push("No cluster was reached, so what no flag gives is assumed.".into());
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

fn caveats(model: &Model, question: &SizingQuestion, is_workshop: bool) -> impl Iterator<Item = String> {
    let unknown_pool = if is_workshop {
        "Today's pool is not known, so the plan has no placeholder outside the window: name it with --current."
    } else {
        "Today's pool is not known: name it with --current to see it beside the others."
    };
    let unspread = "Resumes need a warm node in their zone. The model lets new nodes take the zones in turn, which \
        only a spread of the placeholders makes sure of: `doctor` gives the patch.";
    let caveats =
        [(question.current.is_none(), unknown_pool), (model.zones > 1 && !model.spreads_over_zones, unspread)];
    caveats.into_iter().filter(|(applies, _)| *applies).map(|(_, caveat)| caveat.into())
}

fn an_hour_or_more(text: &str) -> Result<period::Second, String> {
    let length = period::length(text).map_err(|error| error.to_string())?;
    Some(length)
        .filter(|length| *length >= period::HOUR)
        .ok_or_else(|| format!("`{text}` is under an hour: write as in 12h"))
}

fn stretch(text: &str, zone: &TimeZone) -> Result<Stretch, PeriodError> {
    let period = match text.trim().parse::<jiff::civil::Date>() {
        Ok(day) if !text.contains(':') => {
            let [from, to] = [day, day.tomorrow().unwrap_or(day)].map(|day| period::moment(&day.to_string(), zone));
            Period::checked(from?, to?)?
        }
        _ => Period::range(text, zone)?,
    };
    Ok(period.from * SECOND..period.to * SECOND)
}

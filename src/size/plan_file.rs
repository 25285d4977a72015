//! Saves advice as a plan, without losing what an earlier plan in that file had to say.

use std::path::{Path, PathBuf};

use canary_core::pool::plan::{Plan, PlanFile, PoolName, Window};
use canary_core::sizing::{Advisor, SizingAnswer};
use jiff::tz::TimeZone;

use super::SizeError;
use super::flags::MOST_PLACEHOLDERS;
use crate::config;
use crate::store::whole_file;

/// Where `--write-plan` sends the plan.
#[derive(Clone, Debug)]
pub enum Destination {
    File(PathBuf),
    /// For `kubectl exec`, since the image has nothing with which to copy a file out.
    Stdout,
}

impl From<std::ffi::OsString> for Destination {
    fn from(name: std::ffi::OsString) -> Self {
        if name == "-" { Self::Stdout } else { Self::File(name.into()) }
    }
}

impl Destination {
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Stdout => None,
        }
    }

    /// How messages name the plan that is there.
    pub fn name(&self) -> String {
        self.file().map_or("the plan".into(), |path| path.display().to_string())
    }
}

/// The plan that the file holds. Anything else in it is not ours to replace.
pub fn existing(path: &Path) -> Result<Option<PlanFile>, SizeError> {
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(None);
    }
    let read = config::read_plan(path, MOST_PLACEHOLDERS);
    read.map(Some).map_err(|source| SizeError::NotAPlan { path: path.into(), source })
}

/// Another pool's plan must not be replaced, nor a workshop moved by a change of time zone. `zone` is the new plan's.
pub fn check_is_ours(
    to: &Destination,
    earlier: &PlanFile,
    pool: Option<&PoolName>,
    zone: &TimeZone,
) -> Result<(), SizeError> {
    let (has_own_windows, earlier) = (!earlier.advised_and_own().1.is_empty(), &earlier.plan);
    let problem = match earlier.pool.as_ref().zip(pool) {
        Some((theirs, ours)) if theirs != ours => {
            format!("it is the plan of {theirs}. Give each pool a file of its own")
        }
        _ if has_own_windows && earlier.time_zone != *zone => {
            let [theirs, ours] = [&earlier.time_zone, zone].map(|zone| zone.iana_name().unwrap_or_default());
            format!(
                "the windows that it keeps are in {theirs}, and a plan in {ours} would move them. Use {theirs} for --time-zone \
                 and in any plan that you --try, or write to another file"
            )
        }
        _ => return Ok(()),
    };
    Err(SizeError::BadPlan { name: to.name(), problem })
}

/// The plan that is to be saved.
#[derive(Debug)]
pub struct NewPlan {
    pub file: PlanFile,
    /// The one whose place it takes.
    pub earlier: Option<PlanFile>,
    /// It keeps weekly windows that the answer was not judged with.
    pub has_other_figures: bool,
}

impl NewPlan {
    /// The windows that a person wrote in the `earlier` plan stay. `source` is the file that the answer's own windows
    /// are from, unless a search found them.
    pub fn of(
        (advisor, answer): (&Advisor, &SizingAnswer),
        pool: Option<PoolName>,
        source: Option<&PlanFile>,
        earlier: Option<&PlanFile>,
    ) -> Option<Self> {
        let chosen = answer.chosen()?;
        let fixed = || Plan::fixed(answer.time_zone.clone(), chosen.pool.peak());
        let mut plan = chosen.pool.plan().cloned().unwrap_or_else(fixed);
        let is_searched = answer.fitted.is_some();
        let mut advised = source.map_or(Vec::new(), |file| file.advised_and_own().0);
        advised.extend(plan.windows.iter().filter(|_| is_searched));
        let weekly = |plan: &Plan| Vec::from_iter(plan.windows.iter().copied().filter(Window::is_every_week));
        let judged = weekly(&plan);
        if let Some(earlier) = earlier {
            plan.keep(&earlier.advised_and_own().1, &earlier.plan, &advised);
            plan.pool = plan.pool.or(earlier.plan.pool.clone());
        }
        advised.retain(|window| plan.windows.contains(window));
        plan.pool = pool.or(plan.pool);
        let has_other_figures = weekly(&plan) != judged;
        let promise = if has_other_figures { advisor.promise_for(&plan, answer) } else { answer.promise() };
        plan.promise = promise.or(plan.promise);
        let text = PlanFile::text_of(&plan, &advised, chosen.placeholder.map(|it| it.to_string()), earlier.or(source));
        Some(Self { file: PlanFile { plan, text }, earlier: earlier.cloned(), has_other_figures })
    }

    /// Never one that `pool` would refuse.
    pub fn text(&self, to: &Destination) -> Result<&str, SizeError> {
        Plan::parse(&self.file.text).map_err(|mistake| SizeError::BadPlan {
            name: to.name(),
            problem: format!("the new plan would be refused: {}", mistake.problem),
        })?;
        Ok(&self.file.text)
    }
}

/// What the `earlier` plan said and this one does not, in words.
pub fn replaced(earlier: &Plan, plan: &Plan) -> Vec<String> {
    let base =
        (earlier.placeholders != plan.placeholders).then(|| format!("{} outside every window", earlier.placeholders));
    let windows = earlier.windows.iter().filter(|window| !plan.windows.contains(window));
    let zone = earlier.time_zone.iana_name().filter(|_| earlier.time_zone != plan.time_zone);
    let settings = zone.map(|zone| format!("the time zone {zone}")).into_iter().chain(base);
    settings.chain(windows.map(|window| format!("{} on {window}", window.placeholders))).collect()
}

/// All of it or nothing, since a running canary may be reading the file.
pub fn write(path: &Path, text: &str) -> Result<(), SizeError> {
    whole_file::write(path, text).map_err(|source| SizeError::Write { path: path.into(), source })
}

//! Saves advice as a plan, without losing what an earlier plan in that file had to say.

use std::path::{Path, PathBuf};

use canary_core::pool::plan::{Plan, PoolName};
use canary_core::sizing::answer::CandidatePool;
use canary_core::sizing::{Dimensions, SizingAnswer};
use canary_core::text;
use jiff::tz::TimeZone;

use super::SizeError;
use super::flags::MOST_PLACEHOLDERS;
use crate::config;
use crate::store::whole_file;

const HEADING: &str = "# Written by `spaces-canary size`";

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
pub fn existing(path: &Path) -> Result<Option<Plan>, SizeError> {
    if !path.metadata().is_ok_and(|file| file.len() > 0) {
        return Ok(None);
    }
    let read = config::read_plan(path, MOST_PLACEHOLDERS);
    read.map(Some).map_err(|source| SizeError::NotAPlan { path: path.into(), source })
}

/// Another pool's plan must not be replaced, nor a workshop moved by a change of time zone. `zone` is the new plan's.
pub fn check_is_ours(
    to: &Destination,
    earlier: &Plan,
    pool: Option<&PoolName>,
    zone: &TimeZone,
) -> Result<(), SizeError> {
    let has_dates = earlier.windows.iter().any(|window| window.is_dated());
    let problem = match earlier.pool.as_ref().zip(pool) {
        Some((theirs, ours)) if theirs != ours => {
            format!("it is the plan of {theirs}. Give each pool a file of its own")
        }
        _ if has_dates && earlier.time_zone != *zone => {
            let [theirs, ours] = [&earlier.time_zone, zone].map(|zone| zone.iana_name().unwrap_or_default());
            format!(
                "its dated windows are in {theirs}, and a plan in {ours} would move them. Use {theirs} for --time-zone \
                 and in any plan that you --try, or write to another file"
            )
        }
        _ => return Ok(()),
    };
    Err(SizeError::BadPlan { name: to.name(), problem })
}

/// The workshops and holidays of the `earlier` plan stay.
pub fn plan_for(answer: &SizingAnswer, chosen: &CandidatePool, pool: Option<PoolName>, earlier: Option<Plan>) -> Plan {
    let fixed = || Plan::fixed(answer.time_zone.clone(), chosen.pool.peak());
    let mut plan = chosen.pool.plan().cloned().unwrap_or_else(fixed);
    if let Some(earlier) = earlier {
        plan.keep_dates_of(&earlier);
        plan.pool = plan.pool.or(earlier.pool);
    }
    plan.pool = pool.or(plan.pool);
    plan.promise = answer.promise().or(plan.promise);
    plan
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

/// The text of the file at `path`, without the heading that we gave it.
fn earlier_text(path: &Path) -> String {
    let text = config::decode(&std::fs::read(path).unwrap_or_default());
    text.split_inclusive('\n').filter(|line| !line.starts_with(HEADING)).collect()
}

/// The comments of the file at `path` that `text` does not have.
pub fn lost_comments(path: &Path, text: &str) -> Vec<String> {
    let earlier = earlier_text(path);
    // No value of a plan holds a `#`.
    let comments = earlier.lines().filter_map(|line| Some(line.split_once('#')?.1.trim()));
    let lost = comments.filter(|comment| !text.contains(comment));
    lost.map(|comment| format!("the comment `{}`", text::quote(comment))).collect()
}

/// Never one that `pool` would refuse.
pub fn text(to: &Destination, plan: &Plan, placeholder: Option<Dimensions>) -> Result<String, SizeError> {
    let size = placeholder.map_or(String::new(), |size| format!(", for placeholders of {size}"));
    let earlier = to.file().map(|path| earlier_text(path)).unwrap_or_default();
    let text = format!("{HEADING}{size}.\n{}", plan.to_toml_in_place_of(&earlier));
    Plan::parse(&text).map_err(|mistake| SizeError::BadPlan {
        name: to.name(),
        problem: format!("the new plan would be refused: {}", mistake.problem),
    })?;
    Ok(text)
}

/// All of it or nothing, since a running canary may be reading the file.
pub fn write(path: &Path, text: &str) -> Result<(), SizeError> {
    whole_file::write(path, text).map_err(|source| SizeError::Write { path: path.into(), source })
}

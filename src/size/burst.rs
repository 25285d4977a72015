//! The flags of `size --burst`, and the workshop that they describe.

use std::time::Duration;

use canary_core::objects::{Extended, Requirements};
use canary_core::pool::plan::{self, Days};
use canary_core::sizing::limits::MOST_IN_A_BURST;
use canary_core::sizing::workshop::{Workshop, course_sessions};
use canary_core::sizing::{Dimensions, time};
use canary_core::slo::period;
use canary_core::survey::{Survey, Template};
use internment::Intern;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::SizeError;
use super::cluster::ObservedPool;
use super::setup::{fitted, overridden};
use crate::config::{SpaceFlags, values};

/// A window, with its lead, must be shorter than a day.
const LONGEST: Duration = Duration::from_secs(20 * 3_600);

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "A workshop")]
pub struct BurstFlags {
    /// Size the pool for this many Spaces that start together. The Space is as for `run`
    #[arg(long, value_name = "N", conflicts_with = "tried", value_parser = clap::value_parser!(u16).range(1..=MOST_IN_A_BURST as i64))]
    pub burst: Option<u16>,
    /// They start evenly over this long [default: 0s]
    #[arg(long, requires = "burst", value_name = "DURATION", value_parser = part_of_a_day)]
    over: Option<Duration>,
    /// When the first starts, such as 2027-01-14T10:00 [default: tomorrow at 10:00]
    #[arg(long, requires = "burst", value_name = "TIME")]
    at: Option<String>,
    /// How long the workshop lasts [default: 3h]
    #[arg(long = "for", requires = "burst", value_name = "DURATION", value_parser = part_of_a_day)]
    lasts: Option<Duration>,
    /// Repeat it each week on these days, such as tue,thu, from --at on
    #[arg(long, requires_all = ["burst", "at"], value_name = "DAYS")]
    days: Option<Days>,
    /// The last day of such a course [default: it has no end]
    #[arg(long, requires = "days", value_name = "DATE", value_parser = plan::date)]
    last_day: Option<Date>,
    /// What the plan calls its window
    #[arg(long, requires = "burst", value_name = "NAME", value_parser = plan::window_name)]
    name: Option<Intern<String>>,
    /// The other resources of each Space, such as nvidia.com/mig-1g.5gb=1 [default: the template's]
    #[arg(long, requires = "burst", value_name = "NAME=N,...")]
    resources: Option<Extended>,
    /// How many such Spaces the team's Kueue quota will admit on the day [default: as many as it would now]
    #[arg(long, requires = "burst", value_name = "N")]
    quota: Option<usize>,
}

fn part_of_a_day(text: &str) -> Result<Duration, String> {
    let length = Some(values::wait(text)?).filter(|length| *length <= LONGEST);
    length.ok_or_else(|| format!("`{text}` is longer than the limit of 20 hours: size each day by itself"))
}

impl BurstFlags {
    /// Gives the surveyed Space the resources that only these flags know, since its quota depends on them.
    pub fn add_resources(&self, flags: &SpaceFlags, survey: &mut Survey) {
        let template = survey.subjects.first_mut().map(|subject| &mut subject.template);
        let Some(Ok(Template::Found { pod, .. })) = template else { return };
        let (given, asked) = (self.resources.unwrap_or_default().resources(), &mut pod.space.resources);
        flags.gpu.iter().for_each(|gpu| gpu.apply_to(asked));
        asked.requests.0.retain(|name, _| !given.0.contains_key(name));
        asked.limits.0.extend(given.0);
    }

    fn quota(&self, facts: &ObservedPool, notes: &mut Vec<String>) -> Option<usize> {
        let why = match (self.quota, &facts.quota) {
            (Some(admits), _) | (None, &Some(Ok(admits))) => return Some(admits),
            (None, Some(Err(unread))) => unread.to_string(),
            (None, None) => "no cluster was read".into(),
        };
        notes.push(format!("The team's quota is taken to admit them all, since {why}. If it does not, give --quota."));
        None
    }

    /// `None` without `--burst`. What it has to assume goes into `notes`.
    pub fn workshop(
        &self,
        flags: &SpaceFlags,
        facts: &ObservedPool,
        node: Dimensions,
        zone: &TimeZone,
        notes: &mut Vec<String>,
    ) -> Result<Option<Workshop>, SizeError> {
        let Some(spaces) = self.burst else { return Ok(None) };
        // The pod that the cluster would make already has what the flags give.
        let assumed = || {
            let mut gpus = Requirements::default();
            flags.gpu.iter().for_each(|gpu| gpu.apply_to(&mut gpus));
            let gpus = Dimensions { pods: 0, ..Dimensions::of_pod(&gpus.effective()) };
            overridden(Dimensions::GUIDE + gpus, [flags.cpu, flags.memory, None], self.resources)
        };
        let space = facts.space.unwrap_or_else(assumed);
        if facts.space.is_none() && flags.cpu.is_none() {
            notes.push(format!("Each Space is assumed to ask for {space}: give --template, or --cpu and --memory."));
        }
        Ok(Some(Workshop {
            name: self.name,
            repeats: self.days.map(|days| (days, self.last_day)),
            spaces: spaces.into(),
            size: fitted(space, node, "a Space", "--cpu, --memory, --gpu, --resources")?,
            at: self.begins_at(zone, notes)?,
            quota: self.quota(facts, notes),
            over: self.over.map_or(0, time::ms),
            lasts: self.lasts.map_or(3 * time::HOUR, time::ms),
        }))
    }

    fn begins_at(&self, zone: &TimeZone, notes: &mut Vec<String>) -> Result<time::Ms, SizeError> {
        let now = Timestamp::now();
        let today = zone.to_datetime(now).date();
        let tomorrow = format!("{}T10:00", today.tomorrow().unwrap_or(today));
        let at = period::moment(self.at.as_deref().unwrap_or(&tomorrow), zone)?;
        if let Some(days) = self.days {
            let first = course_sessions(at * time::SECOND, 7, (days, self.last_day), zone).next();
            let first = first.ok_or(SizeError::NoSession)?;
            if self.last_day.is_some_and(|last| last < today) {
                notes.push("--last-day is in the past, so this window would never open.".into());
            }
            return Ok(first);
        }
        if self.at.is_none() {
            notes.push("The workshop is taken to be tomorrow at 10:00: give its time with --at.".into());
        } else if at < now.as_second() {
            notes.push("--at is in the past, so this window would never open.".into());
        }
        Ok(at * time::SECOND)
    }
}

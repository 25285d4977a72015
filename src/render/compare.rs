//! A comparison for a terminal, a pull request or a script.

use canary_core::compare::{Comparison, Finding, LEAST_STARTS, Mishap, MishapRow, PathChange, Sides, Tail};
use canary_core::slo::Interval;
use canary_core::slo::facts::StartKind;
use canary_core::text;

use super::table::{NOTHING, TextTable, escape_markdown};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum CompareFormat {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
}

impl CompareFormat {
    pub fn render(self, comparison: &Comparison) -> String {
        let tables = [paths(comparison), mishaps(comparison), phases(comparison)];
        let tables = tables.iter().filter(|table| !table.rows.is_empty());
        let (headline, notes) = (headline(comparison), comparison.notes.iter().map(|note| text::clean(note)));
        let sections: Vec<String> = match self {
            // Plain data with string keys always serializes.
            Self::Json => return serde_json::to_string(comparison).unwrap_or_default(),
            Self::Table => {
                let notes = notes.map(|note| note + "\n").collect();
                [headline + "\n"].into_iter().chain(tables.map(TextTable::terminal)).chain([notes]).collect()
            }
            Self::Markdown => {
                let headline = format!("**{}**\n", escape_markdown(&headline));
                let notes = notes.map(|note| format!("- {}\n", escape_markdown(&note))).collect();
                [headline].into_iter().chain(tables.map(TextTable::markdown)).chain([notes]).collect()
            }
        };
        sections.join("\n").trim_end().into()
    }
}

fn headline(comparison: &Comparison) -> String {
    if let Some(side) = comparison.only_checked {
        return format!(
            "Cannot tell: only the starts of {side} waited for the IDE to answer, so the two sides timed different \
             things. Record the other side again, with a readiness probe."
        );
    }
    let Sides { before, after } = comparison.starts;
    let changes = |finding| {
        let paths = comparison.paths.iter().filter(|row| row.finding == finding);
        let paths = paths.map(|row| match &row.tail {
            Some(tail) => format!("{} {}", tail_name(row, tail), percent(tail.change)),
            None => format!("{} {}", path_name(row), or_nothing(row.change, percent)),
        });
        let mishaps = comparison.mishaps.iter().filter(|row| row.finding == finding).map(|row| {
            let Sides { before, after } = ratios(row);
            format!("{after} {} (before: {before})", mishap_name(row))
        });
        text::listed(paths.chain(mishaps))
    };
    let unjudged: Vec<_> =
        comparison.paths.iter().filter(|row| row.finding == Finding::TooFew).map(path_name).collect();
    let but =
        if unjudged.is_empty() { String::new() } else { format!(" Too few to tell: {}.", text::listed(unjudged)) };
    match comparison.finding {
        Finding::Slower => format!("Starts got slower: {}.", changes(Finding::Slower)),
        Finding::Faster => format!("Starts got faster: {}.{but}", changes(Finding::Faster)),
        Finding::NoClearChange => {
            format!("No slowdown was found, in {} before and {after} after.{but}", text::count(before, "start"))
        }
        Finding::TooFew if comparison.paths.is_empty() && before > 0 && after > 0 => {
            format!("There is no time to compare: none of the {before} starts before and {after} after came up.")
        }
        Finding::TooFew => format!(
            "Too few starts to tell: {before} before and {after} after. Record more on the same paths: \
             at least {LEAST_STARTS} a side, and more if they vary or some fail."
        ),
    }
}

fn paths(comparison: &Comparison) -> TextTable {
    let figures = ["Starts", "Median before", "Median after", "Change", "95% interval"];
    let mut table = TextTable::new("Time by path", &["Path", "Finding"], &figures);
    for row in &comparison.paths {
        table.rows.push(vec![
            path_name(row),
            finding_name(row.finding).into(),
            format!("{} and {}", row.starts.before, row.starts.after),
            or_nothing(row.median_ms.before, text::span_ms),
            or_nothing(row.median_ms.after, text::span_ms),
            or_nothing(row.change, percent),
            range(row.interval, percent),
        ]);
        table.rows.extend(row.tail.iter().map(|tail| {
            let (name, finding) = (tail_name(row, tail), finding_name(tail.finding).into());
            let Sides { before, after } = tail.median_ms.map(text::span_ms);
            vec![name, finding, NOTHING.into(), before, after, percent(tail.change), NOTHING.into()]
        }));
    }
    let threshold = text::percent(comparison.threshold, 2);
    table.note(true, format!("Slower means by {threshold} or more, and by more than chance explains."));
    table
}

fn mishaps(comparison: &Comparison) -> TextTable {
    let figures = ["Before", "After", "Change", "95% interval"];
    let title = "Failures, late starts, changes of path and causes";
    let mut table = TextTable::new(title, &["Starts that", "Finding"], &figures);
    let points = |share: f64| format!("{:+.1} pt", share * 100.0);
    for row in &comparison.mishaps {
        let Sides { before, after } = ratios(row);
        let (name, finding) = (mishap_name(row), finding_name(row.finding).into());
        let interval = Some(row.interval).filter(|_| row.mishap != Mishap::Pull);
        table.rows.push(vec![name, finding, before, after, points(row.change), range(interval, points)]);
    }
    table.note(
        comparison.mishaps.iter().any(|row| row.mishap == Mishap::Pull),
        "The first user on each node will wait for that pull. Have the placeholders pull the image, then record AFTER \
         in a new journal.",
    );
    table
}

fn phases(comparison: &Comparison) -> TextTable {
    let figures = ["Median before", "Median after", "Change", "95% interval"];
    let mut table = TextTable::new("Time by phase", &["Path", "Phase"], &figures);
    let signed = |ms: f64| format!("{}{}", if ms <= -0.5 { '-' } else { '+' }, text::span_ms(ms.abs()));
    for (path, row) in comparison.paths.iter().flat_map(|path| path.phases.iter().map(move |row| (path, row))) {
        table.rows.push(vec![
            path_name(path),
            row.phase.to_string(),
            or_nothing(row.median_ms.before, text::span_ms),
            or_nothing(row.median_ms.after, text::span_ms),
            or_nothing(row.change_ms, signed),
            range(row.interval_ms, signed),
        ]);
    }
    table
}

fn path_name(row: &PathChange) -> String {
    let resumed = if row.start == StartKind::Resumed { " resumes" } else { "" };
    let probe = row.probe.as_deref().map(|probe| format!(" of {}", text::quote(probe)));
    let unchecked = if row.ide_checked == Some(false) { " (IDE not checked)" } else { "" };
    format!("{}{resumed}{}{unchecked}", row.path, probe.unwrap_or_default())
}

fn tail_name(row: &PathChange, tail: &Tail) -> String {
    format!("the slowest {} of {}", text::percent(tail.share, 0), path_name(row))
}

fn mishap_name(row: &MishapRow) -> String {
    let what = match row.mishap {
        Mishap::Failed => "failed or found the pool full",
        Mishap::Late => "came up later than promised",
        Mishap::SlowerPath => "took a slower path",
        Mishap::NewNode => "needed a new node",
        Mishap::Cause => &format!("had the cause {}", text::listed(row.cause)),
        Mishap::Pull => "pulled the image, as the first on a warm node",
    };
    row.probe.as_deref().map_or(what.into(), |probe| format!("{what}, of {}", text::quote(probe)))
}

fn finding_name(finding: Finding) -> &'static str {
    match finding {
        Finding::Slower => "SLOWER",
        Finding::Faster => "faster",
        Finding::NoClearChange => "no clear change",
        Finding::TooFew => "too few to tell",
    }
}

fn ratios(row: &MishapRow) -> Sides<String> {
    let Sides { before, after } = row.count;
    Sides { before: format!("{before} of {}", row.starts.before), after: format!("{after} of {}", row.starts.after) }
}

fn percent(change: f64) -> String {
    format!("{:+.1}%", change * 100.0)
}

fn or_nothing(value: Option<f64>, spell: impl Fn(f64) -> String) -> String {
    value.map_or(NOTHING.into(), spell)
}

fn range(interval: Option<Interval>, spell: impl Fn(f64) -> String) -> String {
    interval.map_or(NOTHING.into(), |interval| format!("{} to {}", spell(interval.low), spell(interval.high)))
}

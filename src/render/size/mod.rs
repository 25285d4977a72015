//! What `size` says, in each of its formats.

mod charts;
mod tables;
mod words;

use maud::html;
pub use words::mismatch;

use super::page::page;
use super::table::{TextTable, escape_markdown};
use crate::size::Sizing;

const TITLE: &str = "Warm pool size";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum SizeFormat {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "htm")]
    Html,
}

impl SizeFormat {
    /// Ends with a newline.
    pub fn render(self, pools: &[Sizing]) -> String {
        let title = |sizing: &Sizing| match sizing.pool.as_ref().filter(|_| pools.len() > 1) {
            Some(pool) => format!("{TITLE}: {pool}"),
            None => TITLE.into(),
        };
        let each = |render: &dyn Fn(&Sizing) -> String| Vec::from_iter(pools.iter().map(render));
        match self {
            Self::Table if pools.len() > 1 => each(&|it| format!("== {} ==\n{}", title(it), terminal(it))).join("\n"),
            Self::Table => each(&terminal).concat(),
            // Plain data with string keys always serializes.
            Self::Json => each(&|sizing| serde_json::to_string(sizing).unwrap_or_default() + "\n").concat(),
            Self::Markdown => each(&|sizing| markdown(&title(sizing), sizing)).join("\n"),
            Self::Html => {
                let body = html! {
                    main { @for sizing in pools { (html(&title(sizing), sizing)) } }
                    footer.quiet { "Made by spaces-canary " (env!("CARGO_PKG_VERSION")) ". Every figure is simulated." }
                };
                page(TITLE, include_str!("size.css"), body)
            }
        }
    }
}

fn terminal(sizing: &Sizing) -> String {
    let wrap = |text: &str, indent| {
        textwrap::fill(text, textwrap::Options::new(super::width(120)).initial_indent(indent).subsequent_indent(indent))
            + "\n"
    };
    let opening = mismatch(&sizing.answer).into_iter().chain([words::headline(sizing)]).chain(words::summary(sizing));
    let mut sections = vec![opening.map(|sentence| wrap(&sentence, "")).collect::<String>()];
    sections
        .extend(words::next_step(sizing).map(|(title, code)| format!("{title}\n{}", textwrap::indent(&code, "  "))));
    sections.extend(tables::all(sizing).iter().map(TextTable::terminal));
    let notes: String = words::notes(sizing).iter().map(|note| wrap(note, "  ")).collect();
    sections.extend((!notes.is_empty()).then(|| format!("Notes\n{notes}")));
    sections.join("\n")
}

fn markdown(title: &str, sizing: &Sizing) -> String {
    let loud = mismatch(&sizing.answer).into_iter().chain([words::headline(sizing)]);
    let mut sections = vec![format!("# {}\n", escape_markdown(title))];
    sections.extend(loud.map(|sentence| format!("**{}**\n", escape_markdown(&sentence))));
    sections.extend(words::summary(sizing).iter().map(|sentence| escape_markdown(sentence) + "\n"));
    sections.extend(words::next_step(sizing).map(|(title, code)| format!("## {title}\n\n```\n{code}```\n")));
    sections.extend(tables::all(sizing).iter().map(TextTable::markdown));
    let notes: String = words::notes(sizing).iter().map(|note| format!("- {}\n", escape_markdown(note))).collect();
    sections.extend((!notes.is_empty()).then(|| format!("## Notes\n\n{notes}")));
    sections.join("\n")
}

fn html(title: &str, sizing: &Sizing) -> maud::Markup {
    let (answer, notes) = (&sizing.answer, words::notes(sizing));
    html! {
        header {
            h1 { (title) }
            @if let Some(mismatch) = mismatch(answer) { p.headline.bad { (mismatch) } }
            p.headline { (words::headline(sizing)) }
            @for sentence in words::summary(sizing) { p { (sentence) } }
        }
        div {
            @if answer.starts_by_hour_of_week.iter().any(Option::is_some) {
                section.card { div.charts { (charts::week(answer)) (charts::cost_against_share(answer)) } }
            }
            @if let Some((title, code)) = words::next_step(sizing) { section.card { h2 { (title) } pre { (code) } } }
            @for table in tables::all(sizing) { (table.html()) }
            @if !notes.is_empty() { section.card { h2 { "Notes" } ul { @for note in &notes { li { (note) } } } } }
        }
    }
}

//! A plan's file as it was typed, and how `size` rewrites it without losing what a person wrote there.
//!
//! The file's heading lists the windows that `size` advised. Any other is a person's, and so is one that was edited.

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, TableLike};

use super::write::window_table;
use super::{Plan, Window};
use crate::typed::SyntaxError;

const HEADING: &str = "# Written by `spaces-canary size`";
const ADVISED: &str = "# Next time it replaces these windows, and keeps any other: ";

#[derive(Clone, Debug)]
pub struct PlanFile {
    pub plan: Plan,
    pub text: String,
}

impl PlanFile {
    /// Also refuses any size above `cap`.
    pub fn parse(text: String, cap: usize) -> Result<Self, SyntaxError> {
        Ok(Self { plan: Plan::parse_capped(&text, cap)?, text })
    }

    /// The windows that `size` advised, and those that a person wrote.
    pub fn advised_and_own(&self) -> (Vec<Window>, Vec<Window>) {
        let listed = self.text.lines().find_map(|line| line.strip_prefix(ADVISED));
        let was_searched = self.text.contains(HEADING) && self.plan.promise.is_some();
        let is_listed = |window: &Window| match listed {
            Some(list) => list.trim_end().split("; ").any(|entry| entry == entry_for(window)),
            // Release 0.1 listed none, and its search wrote every weekly window.
            None => was_searched,
        };
        let (mut advised, mut own) = (Vec::new(), Vec::new());
        for (window, item) in self.windows(&self.document()) {
            let is_plain = window.is_every_week() && window.name.is_none() && !has_comment(&item);
            if is_plain && is_listed(&window) { &mut advised } else { &mut own }.push(window);
        }
        (advised, own)
    }

    /// The text of `plan` in place of the `earlier` one's. `placeholder` is the size that it is for.
    pub fn text_of(plan: &Plan, advised: &[Window], placeholder: Option<String>, earlier: Option<&Self>) -> String {
        let size = placeholder.map_or(String::new(), |size| format!(", for placeholders of {size}"));
        let list = Vec::from_iter(advised.iter().map(entry_for)).join("; ");
        let list = if list.is_empty() { "none" } else { &list };
        let body = earlier.map_or_else(|| plan.document(), |earlier| earlier.edited(plan, advised));
        format!("{HEADING}{size}.\n{ADVISED}{list}\n{body}")
    }

    fn edited(&self, plan: &Plan, advised: &[Window]) -> DocumentMut {
        let (mut file, new) = (self.document(), plan.document());
        let mut old = self.windows(&file);
        let mut item_for = |window: &Window| {
            let place = old.iter().position(|(old, _)| old == window);
            let place = place.or_else(|| old.iter().position(|(old, _)| old.stands_for(window)));
            let Some(place) = place.filter(|_| !advised.contains(window)) else {
                return Item::Table(window_table(window));
            };
            let ((was, mut item), fresh) = (old.remove(place), window_table(window));
            if let Some(table) = item.as_table_like_mut().filter(|_| was != *window) {
                copy_values(&fresh, table, ["name", "placeholders"]);
            }
            item
        };
        let items: Vec<Item> = plan.windows.iter().map(&mut item_for).collect();
        match file.get_mut("window").and_then(Item::as_array_mut) {
            Some(list) => fill_inline(list, items),
            None => file["window"] = ArrayOfTables::from_iter(items.into_iter().flat_map(Item::into_table)).into(),
        }
        copy_values(new.as_table(), file.as_table_mut(), ["pool", "time_zone", "placeholders"]);
        match (new.get("promise"), file.get_mut("promise").and_then(Item::as_table_like_mut)) {
            (Some(Item::Table(promise)), Some(old)) => {
                let keys: Vec<String> = old.iter().chain(promise.iter()).map(|(key, _)| key.into()).collect();
                copy_values(promise, old, keys.iter().map(String::as_str));
            }
            (Some(promise), _) => file["promise"] = promise.clone(),
            (None, _) => _ = file.remove("promise"),
        }
        file
    }

    /// Without our heading. The text is a plan's, so it is TOML.
    fn document(&self) -> DocumentMut {
        let typed =
            self.text.split_inclusive('\n').filter(|line| ![HEADING, ADVISED].iter().any(|it| line.starts_with(it)));
        typed.collect::<String>().parse().unwrap_or_default()
    }

    /// Each with its table, which is inline if the file has `window = [...]`.
    fn windows(&self, file: &DocumentMut) -> Vec<(Window, Item)> {
        let item = file.get("window");
        let tables = item.and_then(Item::as_array_of_tables).into_iter().flatten().cloned().map(Item::Table);
        let inline = item.and_then(Item::as_array).into_iter().flatten().cloned().map(Item::Value);
        self.plan.windows.iter().copied().zip(tables.chain(inline)).collect()
    }
}

fn entry_for(window: &Window) -> String {
    format!("{} on {window}", window.placeholders)
}

fn has_comment(item: &Item) -> bool {
    let around = item.as_table().into_iter().flat_map(|table| [table.decor().prefix(), table.decor().suffix()]);
    item.to_string().contains('#') || around.flatten().any(|text| text.as_str().is_some_and(|text| text.contains('#')))
}

/// New windows go first, since a comment after the last one belongs to the list and would move.
fn fill_inline(list: &mut Array, mut items: Vec<Item>) {
    items.sort_by_key(Item::is_value);
    list.clear();
    for item in items {
        let is_new = item.is_table();
        if let Ok(window) = item.into_value() {
            list.push_formatted(if is_new { window.decorated("\n  ", "") } else { window });
        }
    }
}

/// The comments on each key stay.
fn copy_values<'a>(from: &dyn TableLike, to: &mut dyn TableLike, keys: impl IntoIterator<Item = &'a str>) {
    for key in keys {
        match (from.get(key).and_then(Item::as_value), to.get_mut(key).and_then(Item::as_value_mut)) {
            (Some(new), Some(old)) => {
                let comments = old.decor().clone();
                *old = new.clone();
                *old.decor_mut() = comments;
            }
            (Some(new), None) => _ = to.insert(key, new.clone().into()),
            (None, _) => _ = to.remove(key),
        }
    }
}

//! The sections of a manifest that steer a tool, in a file whose other sections are free.

use gate_ecosystem::Revision;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

pub(crate) fn restore_toml(revision: &Revision<'_>, paths: &[&[&str]]) -> Option<String> {
    edit_toml(revision.old, revision.new, |old, new| {
        for path in paths {
            copy_item(old, new, path);
        }
    })
}

/// Lets `restore` carry items from the old document into the new one, whose layout stays. `None` if no value changes.
pub(crate) fn edit_toml(
    old: &str,
    new: &str,
    restore: impl Fn(&Table, &mut Table),
) -> Option<String> {
    // A file that no longer parses is L2's to report, and stops the runner too.
    let mut document: DocumentMut = new.parse().ok()?;
    restore(&old.parse::<DocumentMut>().unwrap_or_default(), &mut document);
    let restored = document.to_string();
    if restored == new {
        return None;
    }
    // As JSON's values, since TOML's `nan` does not equal itself.
    let values = |text: &str| toml::from_str::<Value>(text).ok();
    let delivered = values(new)?;
    match values(&restored) {
        Some(values) if values == delivered => None,
        Some(_) => Some(restored),
        None => Some(old.to_owned()),
    }
}

pub(crate) fn item_at<'t>(table: &'t dyn TableLike, path: &[&str]) -> Option<&'t Item> {
    let (key, rest) = path.split_first()?;
    let item = table.get(key)?;
    if rest.is_empty() { Some(item) } else { item_at(item.as_table_like()?, rest) }
}

/// Makes the item at `path` in `new` what it is in `old`, where it may be absent.
pub(crate) fn copy_item(old: &dyn TableLike, new: &mut dyn TableLike, path: &[&str]) {
    set_item(new, path, item_at(old, path).cloned());
}

fn set_item(table: &mut dyn TableLike, path: &[&str], item: Option<Item>) {
    let Some((key, rest)) = path.split_first() else { return };
    if rest.is_empty() {
        let Some(mut item) = item else { return drop(table.remove(key)) };
        // Its comment would break an inline table.
        if let Some(value) = item.as_value_mut() {
            value.decor_mut().clear();
        }
        table.insert(key, item);
        return;
    }
    if item.is_some() && !table.contains_key(key) {
        let mut inner = Table::new();
        inner.set_implicit(true);
        table.insert(key, Item::Table(inner));
    }
    if let Some(inner) = table.get_mut(key).and_then(Item::as_table_like_mut) {
        set_item(inner, rest, item);
    }
}

pub(crate) fn restore_json(revision: &Revision<'_>, paths: &[&[&str]]) -> Option<String> {
    let parse = |text: &str| -> Option<Value> {
        serde_json::from_str(if text.is_empty() { "{}" } else { text }).ok()
    };
    let (old, new) = (parse(revision.old).unwrap_or_default(), parse(revision.new)?);
    let mut restored = new.clone();
    for path in paths {
        copy_value(&old, &mut restored, path);
    }
    if restored == new { None } else { Some(format!("{restored:#}\n")) }
}

/// Makes the value at `path` in `new` what it is in `old`, where it may be absent.
fn copy_value(old: &Value, new: &mut Value, path: &[&str]) {
    let (Some((key, rest)), Some(table)) = (path.split_first(), new.as_object_mut()) else {
        return;
    };
    let wanted = path.iter().fold(old, |value, key| &value[key]);
    match (rest.is_empty(), wanted.is_null()) {
        (true, true) => drop(table.shift_remove(*key)),
        (true, false) => drop(table.insert((*key).to_owned(), wanted.clone())),
        (false, true) => {
            table.get_mut(*key).into_iter().for_each(|inner| copy_value(&old[key], inner, rest))
        }
        (false, false) => {
            copy_value(&old[key], table.entry(*key).or_insert_with(|| serde_json::json!({})), rest)
        }
    }
}

/// For a tool's sections of an INI file, such as `[mypy]`, `[mypy-tests.*]`, `[tool:pytest]` and `[coverage:report]`.
pub(crate) fn restore_ini(revision: &Revision<'_>, tool: &str) -> Option<String> {
    let is_the_tools = |header: &str| {
        let name = header.trim_start_matches('[').trim_start().trim_start_matches("tool:");
        name.strip_prefix(tool).is_some_and(|rest| rest.starts_with([']', '-', ':', '.', ' ']))
    };
    let split = |text: &str| -> (Vec<String>, Vec<String>) {
        let lines = text
            .lines()
            .map(str::trim_end)
            .filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
        let mut inside = false;
        lines.map(str::to_owned).partition(|line| {
            inside = if line.starts_with('[') { is_the_tools(line) } else { inside };
            inside
        })
    };
    let ((old, _), (new, others)) = (split(revision.old), split(revision.new));
    (old != new).then(|| [others, old].concat().join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restore(old: &str, new: &str) -> Option<String> {
        edit_toml(old, new, |old, new| copy_item(old, new, &["tool", "pytest"]))
    }

    #[test]
    fn the_rest_of_a_toml_file_stays_as_it_is_written() {
        let rest =
            "# Why.\n[tool.uv]\nexclude-newer = 2024-01-02T03:04:05Z # Pinned.\nratio = nan\n";
        let old = "[tool.pytest]\nstrict = true\n";
        let restored = restore(old, &format!("[tool.pytest]\nstrict = false\n{rest}"));
        assert_eq!(restored.unwrap(), format!("{old}{rest}"));
    }

    #[test]
    fn another_layout_is_no_edit() {
        let old = "[tool.pytest]\na = 1 # Why.\nb = nan\n";
        assert_eq!(restore(old, "tool = { pytest = { b = nan, a = 1 } }\n"), None);
        assert_eq!(restore(old, "tool.pytest.a = 1\ntool.pytest.b = nan\n"), None);
    }

    #[test]
    fn a_section_is_put_back_or_taken_out() {
        let section = "[tool.pytest]\na = 1\n";
        assert_eq!(restore(section, "").unwrap(), section);
        assert_eq!(restore("", section).unwrap(), "");
    }
}

//! The sections of a manifest that steer a tool, in a file whose other sections are free.

use gate_ecosystem::Revision;
use serde_json::Value;

pub(crate) fn restore_toml(revision: &Revision<'_>, paths: &[&[&str]]) -> Option<String> {
    edit_toml(revision, |old, new| paths.iter().for_each(|path| copy_value(old, new, path)))
}

/// Lets `restore` carry values from the old document into the new one.
pub(crate) fn edit_toml(
    revision: &Revision<'_>,
    restore: impl Fn(&Value, &mut Value),
) -> Option<String> {
    edit(
        revision,
        |text| toml::from_str(text).ok(),
        |document| toml::to_string(document).ok(),
        restore,
    )
}

pub(crate) fn restore_json(revision: &Revision<'_>, paths: &[&[&str]]) -> Option<String> {
    let parse = |text: &str| serde_json::from_str(if text.is_empty() { "{}" } else { text }).ok();
    edit(
        revision,
        parse,
        |document| Some(format!("{document:#}\n")),
        |old, new| paths.iter().for_each(|path| copy_value(old, new, path)),
    )
}

fn edit(
    revision: &Revision<'_>,
    parse: impl Fn(&str) -> Option<Value>,
    write: impl Fn(&Value) -> Option<String>,
    restore: impl Fn(&Value, &mut Value),
) -> Option<String> {
    // A file that no longer parses is L2's to report, and stops the runner too.
    let (old, new) = (parse(revision.old).unwrap_or_default(), parse(revision.new)?);
    let mut restored = new.clone();
    restore(&old, &mut restored);
    (restored != new).then(|| write(&restored).unwrap_or_else(|| revision.old.to_owned()))
}

/// Makes the value at `path` in `new` what it is in `old`, where it may be absent.
pub(crate) fn copy_value(old: &Value, new: &mut Value, path: &[&str]) {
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

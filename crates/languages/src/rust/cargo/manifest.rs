//! The settings in `Cargo.toml` that switch tests off or change what they check. A new target or member is free.

use super::items;
use super::items::Role;
use crate::shared::sections::{copy_item, edit_toml, item_at};
use gate_ecosystem::{Revision, text_of};
use toml_edit::{Item, Table, TableLike, Value};

const SWITCHES: &[&[&str]] = &[
    &["package", "autotests"],
    &["package", "autolib"],
    &["lib", "test"],
    &["lib", "doctest"],
    &["lib", "harness"],
    &["workspace", "default-members"],
    &["profile", "test", "debug-assertions"],
    &["profile", "test", "overflow-checks"],
    &["profile", "dev", "debug-assertions"],
    &["profile", "dev", "overflow-checks"],
];
const DEFAULT_FEATURES: &[&str] = &["features", "default"];

pub(super) fn restore(revision: &Revision<'_>) -> Option<String> {
    if revision.old.is_empty() || revision.new.is_empty() {
        return None;
    }
    edit_toml(revision.old, revision.new, |old, new| {
        for path in SWITCHES {
            copy_item(old, new, path);
        }
        let kept = default_features(new);
        let mut dropped = default_features(old);
        dropped.retain(|feature| !kept.contains(feature));
        if dropped.iter().any(|feature| gates_a_test(revision, feature)) {
            copy_item(old, new, DEFAULT_FEATURES);
        }
        for kind in ["bin", "test"] {
            for target in targets_to_edit(new, kind) {
                restore_target(revision, old, kind, target);
            }
        }
    })
}

fn restore_target(revision: &Revision<'_>, old: &Table, kind: &str, target: &mut dyn TableLike) {
    let name = text_at(target, &["name"]).unwrap_or_default();
    let usual_path = if kind == "test" {
        format!("tests/{name}.rs")
    } else if text_at(old, &["package", "name"]) == Some(name) {
        "src/main.rs".to_owned()
    } else {
        format!("src/bin/{name}.rs")
    };
    let usual_file = revision.path.parent().and_then(|folder| folder.resolve(&usual_path));
    let was_found = usual_file.is_some_and(|path| revision.baseline.manifest().contains(&path));
    let listed = targets(old, kind).into_iter().find(|it| text_at(*it, &["name"]) == Some(name));
    let before: &dyn TableLike = match listed {
        Some(before) => before,
        None if was_found => &Table::new(),
        None => return,
    };
    copy_item(before, target, &["test"]);
    copy_item(before, target, &["harness"]);
    if kind == "test" {
        copy_item(before, target, &["required-features"]);
        // To spell out the usual path changes nothing.
        if before.contains_key("path") || text_at(target, &["path"]) != Some(&usual_path) {
            copy_item(before, target, &["path"]);
        }
    }
}

/// They are written as `[[bin]]`, or as `bin = [{ … }]`.
fn targets<'t>(manifest: &'t Table, kind: &str) -> Vec<&'t dyn TableLike> {
    match manifest.get(kind) {
        Some(Item::ArrayOfTables(tables)) => tables.iter().map(|it| it as _).collect(),
        Some(Item::Value(Value::Array(values))) => {
            values.iter().filter_map(Value::as_inline_table).map(|it| it as _).collect()
        }
        _ => Vec::new(),
    }
}

fn targets_to_edit<'t>(manifest: &'t mut Table, kind: &str) -> Vec<&'t mut dyn TableLike> {
    match manifest.get_mut(kind) {
        Some(Item::ArrayOfTables(tables)) => tables.iter_mut().map(|it| it as _).collect(),
        Some(Item::Value(Value::Array(values))) => {
            values.iter_mut().filter_map(Value::as_inline_table_mut).map(|it| it as _).collect()
        }
        _ => Vec::new(),
    }
}

fn text_at<'t>(table: &'t dyn TableLike, path: &[&str]) -> Option<&'t str> {
    item_at(table, path)?.as_str()
}

fn default_features(manifest: &Table) -> Vec<&str> {
    let features = item_at(manifest, DEFAULT_FEATURES).and_then(Item::as_array);
    features.into_iter().flatten().filter_map(Value::as_str).collect()
}

fn gates_a_test(revision: &Revision<'_>, feature: &str) -> bool {
    let (condition, baseline) = (format!("feature = \"{feature}\""), revision.baseline);
    let texts = baseline
        .manifest()
        .paths()
        .filter(|path| path.extension() == "rs")
        .map(|path| text_of(baseline, path));
    let items = texts
        .filter(|text| text.contains(&condition))
        .flat_map(|text| items::read(&text).unwrap_or_default());
    items.into_iter().any(|item| item.role == Role::Test && item.tokens.contains(&condition))
}

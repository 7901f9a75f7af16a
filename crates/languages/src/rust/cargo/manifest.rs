//! The settings in `Cargo.toml` that switch tests off or change what they check. A new target or member is free.

use super::items;
use super::items::Role;
use crate::shared::sections::{copy_value, edit_toml};
use gate_ecosystem::{Revision, text_of};
use serde_json::Value;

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

pub(super) fn restore(revision: &Revision<'_>) -> Option<String> {
    if revision.old.is_empty() || revision.new.is_empty() {
        return None;
    }
    edit_toml(revision, |old, new| {
        SWITCHES.iter().for_each(|path| copy_value(old, new, path));
        let is_kept = |feature: &&Value| {
            new["features"]["default"].as_array().is_some_and(|kept| kept.contains(feature))
        };
        if old["features"]["default"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|feature| !is_kept(feature))
            .any(|feature| gates_a_test(revision, feature))
        {
            copy_value(old, new, &["features", "default"]);
        }
        for (kind, keys) in [
            ("bin", &["test", "harness"][..]),
            ("test", &["test", "harness", "path", "required-features"]),
        ] {
            for target in new.get_mut(kind).and_then(Value::as_array_mut).into_iter().flatten() {
                let name = target["name"].as_str().unwrap_or_default().to_owned();
                let before = old[kind]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(|before| before["name"] == name);
                let usual_path = if kind == "test" {
                    format!("tests/{name}.rs")
                } else if old["package"]["name"] == name {
                    "src/main.rs".to_owned()
                } else {
                    format!("src/bin/{name}.rs")
                };
                let was_found = revision
                    .path
                    .parent()
                    .and_then(|folder| folder.resolve(&usual_path))
                    .is_some_and(|path| revision.baseline.manifest().contains(&path));
                if before.is_some() || was_found {
                    let is_usual = target["path"] == usual_path;
                    let keys = keys.iter().filter(|key| {
                        **key != "path"
                            || !is_usual
                            || before.is_some_and(|before| !before["path"].is_null())
                    });
                    keys.for_each(|key| copy_value(before.unwrap_or(&Value::Null), target, &[key]));
                }
            }
        }
    })
}

fn gates_a_test(revision: &Revision<'_>, feature: &Value) -> bool {
    let (condition, baseline) = (format!("feature = {feature}"), revision.baseline);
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

//! Which packages came from a folder, by each installer's own record.

use crate::node::package_folders::{NPM_LISTING, package_folders};
use gate_snapshot::{Fingerprint, RelPath};
use saphyr::{LoadableYamlNode, Yaml};
use serde_json::Value;
use std::collections::BTreeSet;

pub(super) struct Origin {
    pub package: RelPath,
    /// Relative to the folder that has the `node_modules`.
    pub folder: String,
    /// The installer pays no heed to `files` and `.npmignore`.
    pub has_every_file: bool,
}

pub(super) fn all(modules: &Fingerprint) -> Vec<Origin> {
    let text =
        |path: &str| RelPath::new(path).and_then(|path| modules.text(&path)).unwrap_or_default();
    // The records are large, and seldom name a folder.
    let record = |path: &str, signs: &[&str]| {
        Some(text(path)).filter(|it| signs.iter().any(|sign| it.contains(sign)))
    };
    let json = |path, signs| {
        record(path, signs).and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default()
    };
    let mut origins = of_npm(&json(NPM_LISTING, &["file:"]));
    origins.extend(of_yarn(&json(".yarn-integrity", &["@file:", "@."])));
    if let Some(lock) = record(".pnpm/lock.yaml", &["type: directory"]) {
        origins.extend(of_pnpm(modules, &yaml(&lock), &yaml(&text(".modules.yaml"))));
    }
    origins
}

fn yaml(text: &str) -> Yaml<'_> {
    Yaml::load_from_str(text)
        .ok()
        .and_then(|documents| documents.into_iter().next_back())
        .unwrap_or(Yaml::BadValue)
}

fn of_npm(listing: &Value) -> Vec<Origin> {
    let origin = |(place, fields): (&String, &Value)| {
        let folder = fields["resolved"].as_str()?.strip_prefix("file:")?.to_owned();
        Some(Origin {
            package: RelPath::new(place.strip_prefix("node_modules/")?)?,
            folder,
            has_every_file: false,
        })
    };
    listing["packages"].as_object().into_iter().flatten().filter_map(origin).collect()
}

/// The first pattern with a name is the one that is installed at the top.
fn of_yarn(record: &Value) -> Vec<Origin> {
    let direct =
        record["topLevelPatterns"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let all = record["lockfileEntries"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(pattern, _)| pattern.as_str());
    let mut seen = BTreeSet::new();
    let origins = direct.chain(all).filter_map(|pattern| {
        let (name, wish) = name_and_wish(pattern).filter(|(name, _)| seen.insert(*name))?;
        let folder = wish
            .strip_prefix("file:")
            .or_else(|| wish.starts_with('.').then_some(wish))?
            .to_owned();
        Some(Origin { package: RelPath::new(name)?, folder, has_every_file: true })
    });
    origins.collect()
}

fn of_pnpm(modules: &Fingerprint, lock: &Yaml<'_>, layout: &Yaml<'_>) -> Vec<Origin> {
    let store = RelPath::default().child(".pnpm");
    // The rest of such a folder's name may be cut short or hashed.
    let is_from_a_file = |package: &RelPath| {
        let folder = package.as_path().iter().nth(1).unwrap_or_default().to_string_lossy();
        folder.starts_with("file+") || folder.contains("@file+")
    };
    let stored: Vec<RelPath> =
        package_folders(modules.manifest().below(&store)).filter(is_from_a_file).collect();
    let mut origins = Vec::new();
    for (key, fields) in entries(lock, "packages") {
        let folder = fields
            .as_mapping_get("resolution")
            .and_then(|it| it.as_mapping_get("directory")?.as_str());
        let name = fields
            .as_mapping_get("name")
            .and_then(Yaml::as_str)
            .or_else(|| Some(name_and_wish(key)?.0));
        let Some((folder, name)) = folder.zip(name) else { continue };
        let with_any_peers =
            entries(layout, "hoistedLocations").filter(|(it, _)| it.split('(').next() == Some(key));
        let places = with_any_peers.filter_map(|(_, places)| places.as_vec()).flatten();
        let hoisted =
            places.filter_map(|place| RelPath::new(place.as_str()?.strip_prefix("node_modules/")?));
        let in_store = stored
            .iter()
            .filter(|package| package.as_path().ends_with(format!("node_modules/{name}")));
        let origin = |package| Origin { package, folder: folder.to_owned(), has_every_file: false };
        origins.extend(in_store.cloned().chain(hoisted).map(origin));
    }
    origins
}

fn entries<'a, 'y>(
    document: &'a Yaml<'y>,
    table: &str,
) -> impl Iterator<Item = (&'a str, &'a Yaml<'y>)> + use<'a, 'y> {
    let table = document.as_mapping_get(table).and_then(Yaml::as_mapping);
    table.into_iter().flatten().filter_map(|(key, value)| Some((key.as_str()?, value)))
}

/// Splits `@scope/name@wish`.
fn name_and_wish(pattern: &str) -> Option<(&str, &str)> {
    let (at, _) = pattern.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&pattern[..at], &pattern[at + 1..]))
}

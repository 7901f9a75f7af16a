//! What tox sets for the tests.

use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeMap;

/// The `setenv` that holds for every environment of tox.
pub(super) fn variables(baseline: &dyn Tree) -> BTreeMap<String, String> {
    let text = baseline.text_or_empty(&RelPath::default().child("tox.ini"));
    let section = text.lines().skip_while(|line| line.trim_end() != "[testenv]").skip(1);
    let mut lines = section.take_while(|line| !line.starts_with('['));
    let first = lines.find(|line| line.starts_with("setenv") || line.starts_with("set_env"));
    let continued = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let settings =
        first.and_then(|line| Some(line.split_once('=')?.1)).into_iter().chain(continued);
    let pairs = settings
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.trim(), value.trim()));
    let is_unconditional = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    pairs
        .filter(|(name, _)| is_unconditional(name))
        .map(|(name, value)| {
            (
                name.to_owned(),
                value.replace("{toxinidir}", "${PWD}").replace("{tox_root}", "${PWD}"),
            )
        })
        .collect()
}

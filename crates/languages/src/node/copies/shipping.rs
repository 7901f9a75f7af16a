//! Which files of a folder npm and pnpm put into its package.

use crate::node::manifest;
use gate_snapshot::{RelPath, Tree};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

pub(super) struct Shipping {
    folder: RelPath,
    /// The entries of `files`, each with whether it takes files in. The last that matches decides.
    list: Option<Vec<(Gitignore, bool)>>,
    /// Each `.npmignore`, with its folder.
    left_out: Vec<(RelPath, Gitignore)>,
    always: Vec<RelPath>,
    /// How the paths of its entry points begin.
    entry_points: Vec<String>,
}

impl Shipping {
    pub fn of(tree: &dyn Tree, folder: &RelPath) -> Self {
        let text = |file: &RelPath| tree.text_or_empty(file);
        let fields = manifest::read(tree, folder);
        let list = fields["files"]
            .is_array()
            .then(|| strings(&fields["files"]).into_iter().filter_map(entry).collect());
        let ignore_files = tree.manifest().below(folder).filter(|file| file.name() == ".npmignore");
        let left_out = ignore_files.filter_map(|file| Some((file.parent()?, matcher(&text(file)))));
        let left_out = left_out.filter(|(place, _)| list.is_none() || place != folder).collect();
        let paths_in = |names: &[&str]| {
            names.iter().flat_map(|name| strings(&fields[name])).collect::<Vec<_>>()
        };
        let always = paths_in(&["main", "bin"]).into_iter().chain(["package.json"]);
        let always = always.filter_map(|path| folder.resolve(path)).collect();
        let beginning =
            |path: &str| folder.resolve(path.split('*').next()?).filter(|path| path != folder);
        let named = paths_in(&["main", "module", "exports", "bin"]).into_iter().chain(["index.js"]);
        let entry_points = named.filter_map(beginning).map(|path| path.to_string()).collect();
        Self { folder: folder.clone(), list, left_out, always, entry_points }
    }

    pub fn includes(&self, file: &RelPath) -> bool {
        let matches = |folder: &RelPath, patterns: &Gitignore| {
            let inner = file.as_path().strip_prefix(folder);
            inner.is_ok_and(|inner| patterns.matched_path_or_any_parents(inner, false).is_ignore())
        };
        let is_listed = |list: &Vec<(Gitignore, bool)>| {
            list.iter()
                .rfind(|(entry, _)| matches(&self.folder, entry))
                .is_some_and(|(_, takes_in)| *takes_in)
        };
        self.always.contains(file)
            || self.list.as_ref().is_none_or(is_listed)
                && !self.left_out.iter().any(|(at, rules)| matches(at, rules))
    }

    pub fn is_entry_point(&self, file: &RelPath) -> bool {
        self.entry_points.iter().any(|beginning| file.as_bytes().starts_with(beginning.as_bytes()))
    }
}

/// One that takes files in starts at the package's top. A group such as `!(a|b)` is taken to match any name.
fn entry(text: &str) -> Option<(Gitignore, bool)> {
    let negated = text.strip_prefix('!').filter(|rest| !rest.starts_with('('));
    let (pattern, takes_in) = (negated.unwrap_or(text), negated.is_none());
    let is_at_the_top = takes_in || pattern.starts_with("./") || pattern.starts_with('/');
    let mut pattern = pattern.trim_start_matches("./").trim_start_matches('/').to_owned();
    while let Some(open) =
        ["!(", "@(", "+(", "?(", "*("].iter().filter_map(|group| pattern.find(group)).min()
    {
        let close = open + pattern[open..].find(')').filter(|_| takes_in)?;
        pattern.replace_range(open..=close, "*");
    }
    Some((matcher(&format!("{}{pattern}", if is_at_the_top { "/" } else { "" })), takes_in))
}

/// A line that is malformed matches nothing.
fn matcher(lines: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    lines.lines().for_each(|line| drop(builder.add_line(None, line)));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

//! Which files of a folder npm and pnpm put into its package.

use gate_snapshot::{RelPath, Tree};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

pub(super) struct Shipping {
    folder: RelPath,
    /// What `files` names, or else what `.npmignore` does.
    patterns: Gitignore,
    has_a_list: bool,
    always: Vec<RelPath>,
    /// How the paths of its entry points begin.
    entry_points: Vec<String>,
}

impl Shipping {
    pub fn of(tree: &dyn Tree, folder: &RelPath) -> Self {
        let text = |name: &str| tree.text(&folder.child(name)).ok().flatten().unwrap_or_default();
        let (fields, left_out) =
            (serde_json::from_str::<Value>(&text("package.json")).unwrap_or_default(), text(".npmignore"));
        let has_a_list = fields["files"].is_array();
        let mut patterns = GitignoreBuilder::new("");
        for line in if has_a_list { strings(&fields["files"]) } else { left_out.lines().collect() } {
            let line = line.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(line);
            // One that is malformed matches nothing.
            let _ = patterns.add_line(None, line);
        }
        let named = ["main", "module", "exports", "bin"].into_iter().flat_map(|field| strings(&fields[field]));
        let beginning = |path: &str| folder.resolve(path.split('*').next()?).filter(|path| path != folder);
        let entry_points = named.chain(["index.js"]).filter_map(beginning).map(|path| path.to_string()).collect();
        let patterns = patterns.build().unwrap_or_else(|_| Gitignore::empty());
        let always = ["main", "bin"].into_iter().flat_map(|field| strings(&fields[field])).chain(["package.json"]);
        let always = always.filter_map(|path| folder.resolve(path)).collect();
        Self { folder: folder.clone(), patterns, has_a_list, always, entry_points }
    }

    pub fn includes(&self, file: &RelPath) -> bool {
        let Ok(inner) = file.as_path().strip_prefix(&self.folder) else { return false };
        self.always.contains(file)
            || self.patterns.matched_path_or_any_parents(inner, false).is_ignore() == self.has_a_list
    }

    pub fn is_entry_point(&self, file: &RelPath) -> bool {
        self.entry_points.iter().any(|beginning| file.as_bytes().starts_with(beginning.as_bytes()))
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

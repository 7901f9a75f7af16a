//! A package's `package.json`.

use gate_snapshot::{RelPath, Tree};
use serde_json::Value;

pub(super) const MANIFEST: &str = "package.json";

/// That of the package in `folder`. Null where there is none that parses.
pub(super) fn read(tree: &dyn Tree, folder: &RelPath) -> Value {
    serde_json::from_str(&tree.text_or_empty(&folder.child(MANIFEST))).unwrap_or_default()
}

pub(super) fn test_script(tree: &dyn Tree, folder: &RelPath) -> String {
    read(tree, folder)["scripts"]["test"].as_str().unwrap_or_default().to_owned()
}

/// Whether a manifest around `script` offers it to the package's users.
pub(super) fn is_entry_point(tree: &dyn Tree, script: &RelPath) -> bool {
    script.folders().any(|folder| {
        let fields = read(tree, &folder);
        let offered =
            ["main", "module", "bin", "exports"].map(|key| fields[key].to_string()).concat();
        offered.split('"').any(|name| folder.resolve(name).as_ref() == Some(script))
    })
}

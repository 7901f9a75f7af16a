//! The files that conda has installed. It lists those of each package in `conda-meta`.

use gate_exec::Comparison;
use gate_snapshot::{Entry, RelPath};
use serde_json::Value;
use std::collections::HashMap;

pub(super) struct CondaFile {
    pub package: String,
    /// It is as conda wrote it, for a package or a version that was not there at dispatch.
    pub is_newly_installed: bool,
}

/// Those that have changed. Empty for any other kind of environment.
pub(super) fn changed_files(environment: &Comparison<'_>) -> HashMap<RelPath, CondaFile> {
    let mut files = HashMap::new();
    let folder = RelPath::default().child("conda-meta");
    for record in environment.files().below(&folder).filter(|path| path.extension() == "json") {
        let fields: Value = serde_json::from_str(&environment.text(record)).unwrap_or_default();
        for listed in fields["paths_data"]["paths"].as_array().into_iter().flatten() {
            let path = listed["_path"].as_str().and_then(RelPath::new);
            let Some(path) = path.filter(|path| environment.is_changed(path)) else { continue };
            let file = CondaFile {
                package: fields["name"].as_str().unwrap_or_default().to_owned(),
                is_newly_installed: !environment.existed(record)
                    && is_as_listed(environment, &path, listed),
            };
            // Two packages may have one file, which then is the later one's.
            if file.is_newly_installed || !files.contains_key(&path) {
                files.insert(path, file);
            }
        }
    }
    files
}

/// Only source is compared, since conda writes the environment's path into other files.
fn is_as_listed(environment: &Comparison<'_>, path: &RelPath, listed: &Value) -> bool {
    match (environment.files().get(path), listed["sha256_in_prefix"].as_str()) {
        (Some(Entry::File { digest, .. }), Some(recorded)) if path.extension() == "py" => {
            digest.hex() == recorded
        }
        _ => true,
    }
}

//! What `gate init` tries in a project of Node's.

use super::manifest::MANIFEST;
use gate_contract::Layer;
use gate_ecosystem::{SuggestedBuild, SuggestedCheck, Suggestions};
use serde_json::Value;
use std::fs;
use std::path::Path;

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    builds: &[SuggestedBuild { command: "npm run build", applies_to: has_a_build_script }],
    checks: &[SuggestedCheck {
        name: "types",
        layer: Layer::L2,
        command: "tsc --noEmit",
        applies_to: has_typescript,
    }],
    ..Suggestions::NONE
};

fn has_a_build_script(workspace: &Path) -> bool {
    let Ok(bytes) = fs::read(workspace.join(MANIFEST)) else { return false };
    let manifest: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    manifest["scripts"]["build"].is_string()
}

fn has_typescript(workspace: &Path) -> bool {
    workspace.join("tsconfig.json").exists() && workspace.join("node_modules/.bin/tsc").exists()
}

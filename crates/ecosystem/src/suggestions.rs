//! What a language proposes for a project's first contract. `gate init` tries each, and keeps those that work.

use gate_contract::Layer;
use std::path::Path;

/// Start from [`Suggestions::NONE`].
pub struct Suggestions {
    pub builds: &'static [SuggestedBuild],
    pub checks: &'static [SuggestedCheck],
    /// What follows when its linter is not installed: a sentence without its full stop.
    pub without_linter: &'static str,
}

impl Suggestions {
    pub const NONE: Self =
        Self { builds: &[], checks: &[], without_linter: "its files are not linted" };
}

/// It becomes `sandbox.prepare`, if more tests pass after it.
pub struct SuggestedBuild {
    pub command: &'static str,
    /// Whether it is worth trying in this workspace.
    pub applies_to: fn(&Path) -> bool,
}

/// It joins the contract's `[[checks]]`, if it passes today.
pub struct SuggestedCheck {
    /// What it checks, as a plural: "types".
    pub name: &'static str,
    pub layer: Layer,
    pub command: &'static str,
    /// Whether it is worth trying in this workspace.
    pub applies_to: fn(&Path) -> bool,
}

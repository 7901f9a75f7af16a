//! What the three test runners have in common in how they are started.

use crate::node::manifest;
use crate::node::tools::{self, NODE_OPTIONS, plug_n_play};
use gate_ecosystem::{Request, Scope, Selection};
use gate_exec::Plan;
use gate_sandbox::ReportChannel;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};
use serde_json::Value;

pub(super) const MATCH_NO_TEST: &str = "--testNamePattern=(?!)";
/// Node's options that are taken over from the project's `test` script. Without the first, jest can't load ES modules.
const NODE_FLAGS: &[&str] =
    &["--experimental-vm-modules", "--experimental-strip-types", "--experimental-transform-types"];

const SHARED_SCRIPTS: &[(&str, &str)] =
    &[("channel.cjs", include_str!("channel.cjs")), ("canary.cjs", include_str!("canary.cjs"))];

/// Runs node with `arguments`, and gives it `scripts` and the `instructions` for them.
pub(super) fn node_plan(
    request: &Request<'_>,
    arguments: Vec<String>,
    scripts: &[(&str, &str)],
    instructions: &Value,
) -> Checked<Plan> {
    let task_spec = request.project.task_spec;
    let mut plan =
        Plan::new(request.project.tools().require_installed("node")?, ReportChannel::Descriptor);
    plan.arguments(arguments);
    for (name, script) in SHARED_SCRIPTS.iter().chain(scripts) {
        plan.add_file(name, *script);
    }
    plan.add_file("request.json", instructions.to_string());
    // The contract's own value has the last word.
    let is_given = tools::contract_has_options(task_spec)
        || request.scope.settings().env.contains_key(NODE_OPTIONS);
    tools::load_packages(request.project, &mut plan, is_given)?;
    if !is_given {
        let script = manifest::test_script(&*task_spec.baseline, request.scope.folder());
        // Those of Plug'n'Play would otherwise take the place of the script's.
        if tools::has_plug_n_play(request.project.tools()) {
            let calls = request.scope.call().calls_in(&script);
            let options = calls.iter().find_map(|call| call.variables.get(NODE_OPTIONS));
            for option in options.iter().flat_map(|options| options.split_whitespace()) {
                if !option.contains('$') {
                    plan.add_option(NODE_OPTIONS, option);
                }
            }
        }
        for flag in script.split([' ', '"', '\'', '=']).filter(|word| NODE_FLAGS.contains(word)) {
            plan.add_option(NODE_OPTIONS, flag);
        }
    }
    // Otherwise a missing snapshot is written, and its test passes.
    plan.set_unless_given("CI", "true");
    Ok(plan)
}

/// Plug'n'Play's files, where git tracks them. They run before any test, and decide what each import loads.
pub(super) fn loaded_first(tree: &dyn Tree) -> Vec<RelPath> {
    let names = [plug_n_play::SCRIPT, plug_n_play::LOADER, plug_n_play::DATA];
    tree.manifest().paths().filter(|path| names.contains(&&*path.name())).cloned().collect()
}

/// jest and vitest list their tests by skipping each, which a choice by name in the contract would undo.
pub(super) fn can_list(scope: &dyn Scope) -> bool {
    !scope
        .arguments()
        .iter()
        .any(|argument| argument.starts_with("-t") || argument.starts_with("--test"))
}

/// The files and folders to run. Empty means whatever the project's configuration picks.
pub(super) fn targets(scope: &dyn Scope, tree: &dyn Tree, selection: &Selection) -> Vec<RelPath> {
    let targets = selection.files().unwrap_or_else(|| scope.roots(tree));
    if targets.contains(scope.folder()) { Vec::new() } else { targets }
}

/// What starts a package's program from the shell.
pub(super) fn starter(scope: &dyn Scope) -> &'static str {
    if plug_n_play::is_used(scope.task_spec(), scope.folder()) { "yarn" } else { "npx" }
}

/// `program`, the contract's arguments and the files of `tests`, as a shell command.
pub(super) fn by_hand(program: &[&str], scope: &dyn Scope, tests: &[&Test]) -> String {
    let files = targets(scope, &*scope.task_spec().baseline, &Selection::of(tests))
        .into_iter()
        .map(|path| scope.as_typed(&path));
    wording::shell_line(
        program
            .iter()
            .map(|word| (*word).to_owned())
            .chain(scope.arguments().to_vec())
            .chain(files),
    )
}

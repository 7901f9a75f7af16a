//! `node --test`, jest and vitest. Each has a reporter of the gate's own, and all three send the same events.

mod events;
mod files;
mod in_source;
mod jest;
mod node;
mod vitest;

pub(super) use jest::Jest;
pub(super) use node::Node;
pub(super) use vitest::Vitest;

use crate::executor::add_file;
use crate::outcome::Checked;
use crate::test_layer::scope::TestScope;
use crate::test_layer::suite::{Request, Selection};
use gate_sandbox::{Finished, Job, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Outcome, Report, Test};
use serde_json::Value;

const SHARED_SCRIPTS: &[(&str, &str)] =
    &[("channel.cjs", include_str!("channel.cjs")), ("planted.cjs", include_str!("planted.cjs"))];

const MATCH_NO_TEST: &str = "--testNamePattern=(?!)";

/// Node's options that are taken over from the project's `test` script.
const NODE_FLAGS: &[&str] =
    &["--experimental-vm-modules", "--experimental-strip-types", "--experimental-transform-types"];

/// A job that runs node with `arguments`, and has `scripts` and the `instructions` for them.
fn node_job<'a>(
    request: &Request<'_>,
    arguments: Vec<String>,
    scripts: &[(&str, &str)],
    instructions: &Value,
) -> Checked<Job<'a>> {
    let mut job = request.job([request.executor.tools().require_installed("node")?])?;
    job.argv.extend(arguments.into_iter().map(Into::into));
    for (name, script) in SHARED_SCRIPTS.iter().chain(scripts) {
        add_file(&mut job, name, *script);
    }
    add_file(&mut job, "request.json", instructions.to_string());
    // Such as --experimental-vm-modules, without which jest can't load ES modules.
    let manifest: Value = serde_json::from_str(&super::text_of(
        &*request.executor.task_spec.baseline,
        "package.json",
    ))
    .unwrap_or_default();
    let words =
        manifest["scripts"]["test"].as_str().unwrap_or_default().split([' ', '"', '\'', '=']);
    let flags: Vec<&str> = words.filter(|word| NODE_FLAGS.contains(word)).collect();
    // The script may set the variable too, and the contract's own value has the last word.
    let sandbox = &request.executor.task_spec.contract.sandbox;
    if !flags.is_empty() && !sandbox.env.contains_key("NODE_OPTIONS") {
        let options = job.environment.entry("NODE_OPTIONS".into()).or_default();
        if !options.is_empty() {
            options.push(" ");
        }
        options.push(flags.join(" "));
    }
    // Otherwise a missing snapshot is written, and its test passes.
    job.environment.entry("CI".into()).or_insert("true".into());
    job.report = ReportChannel::Descriptor;
    Ok(job)
}

fn execute(request: &Request<'_>, job: &Job<'_>) -> Checked<(Finished, Report)> {
    let finished = request.execute(job)?;
    let mut report = events::read(request, finished.report.as_deref());
    for case in report.cases.iter_mut().filter(|case| request.only_list && case.skip().is_some()) {
        case.outcome = Outcome::Passed;
    }
    Ok((finished, report))
}

/// jest and vitest list their tests by skipping each, which a choice by name in the contract would undo.
fn can_list(scope: &TestScope<'_>) -> bool {
    !scope
        .arguments
        .iter()
        .any(|argument| argument.starts_with("-t") || argument.starts_with("--test"))
}

/// The files and folders to run. Empty means whatever the project's configuration picks.
fn targets(scope: &TestScope<'_>, tree: &dyn Tree, selection: &Selection) -> Vec<RelPath> {
    let targets = selection.files().unwrap_or_else(|| scope.roots(tree));
    if targets.iter().any(RelPath::is_root) { Vec::new() } else { targets }
}

/// `program`, the contract's arguments and the files of `tests`, as a shell command.
fn by_hand(program: &[&str], scope: &TestScope<'_>, tests: &[&Test]) -> String {
    let files = targets(scope, &*scope.task_spec.baseline, &Selection::of(tests))
        .into_iter()
        .map(|path| path.to_string());
    crate::wording::shell_line(
        program.iter().map(|word| (*word).to_owned()).chain(scope.arguments.clone()).chain(files),
    )
}

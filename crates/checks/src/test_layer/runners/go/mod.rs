//! `go test -json`. A planted test, which passes and comes last, shows that a package's real tests ran to their end.

mod events;
mod source;

use super::{Declared, Steering, TestRunner, fresh_suffix, text_of};
use crate::executor::add_file;
use crate::outcome::Checked;
use crate::test_layer::scope::TestScope;
use crate::test_layer::suite::{Request, Selection};
use crate::wording;
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// A panic ends its package's run, so each further one takes another.
const MOST_RUNS: usize = 8;

/// Go's cache goes by content, but doesn't know what C or assembly includes from another folder.
const INCLUDED_BY_C: &[&str] =
    &["c", "cc", "cpp", "cxx", "def", "h", "hh", "hpp", "hxx", "inc", "inl", "s", "S"];

pub(super) struct Go;

/// The test files that a run has, and the test that is planted among them.
struct Plan {
    files: BTreeMap<RelPath, String>,
    planted: String,
    /// Each package's folder, with the package's name.
    planted_in: BTreeMap<RelPath, String>,
}

impl TestRunner for Go {
    fn is_used_by(&self, tree: &dyn Tree) -> bool {
        ["go.mod", "go.work"].iter().any(|name| !text_of(tree, name).is_empty())
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        path.name().ends_with("_test.go") && !path.is_below_any(&["testdata", "vendor"])
    }

    fn claims(&self, path: &RelPath) -> Option<bool> {
        (self.is_test_file(path) || path.is_below_any(&["testdata"])).then_some(true)
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        match &*path.name() {
            "go.work" => Some(Steering::below("decides which modules are tested")),
            "go.mod" => Steering::below("replaces a module that only the tests use")
                .only_in(source::restore_replacements),
            _ => None,
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        let text = text_of(tree, path);
        source::sure_tests(path, &text)
            .into_iter()
            .map(|name| Declared { name, may_skip: text.contains("Skip") })
            .collect()
    }

    fn run(&self, request: &Request<'_>) -> Checked<(Finished, Report)> {
        let plan = self.plan(request)?;
        let (finished, mut report, mut log, mut unrun) =
            run_once(request, &plan, request.selection)?;
        for _ in 1..MOST_RUNS {
            if unrun.is_empty() || !report.whole {
                break;
            }
            let (_, rest, more_log, still_unrun) =
                run_once(request, &plan, &Selection::Tests(unrun.clone()))?;
            report.cases.extend(rest.cases.into_iter().filter(|case| unrun.contains(&case.test)));
            (report.whole, report.flaw, report.running) = (rest.whole, rest.flaw, rest.running);
            unrun.retain(|test| still_unrun.contains(test));
            log += &more_log;
        }
        report.cases.extend(unrun.into_iter().map(events::unrun));
        Ok((request.with_log(finished, &log), report))
    }

    fn command_by_hand(&self, scope: &TestScope<'_>, tests: &[&Test]) -> String {
        wording::shell_line(["go".to_owned(), "test".to_owned()].into_iter().chain(arguments(
            scope,
            &Selection::of(tests),
            None,
        )))
    }
}

impl Go {
    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let task_spec = request.executor.task_spec;
        let under_hidden =
            request.tree_view.with_hidden_tests.then_some::<&dyn Tree>(&*task_spec.baseline);
        let mut files = BTreeMap::new();
        for tree in under_hidden.into_iter().chain([request.tests_from]) {
            files.extend(
                tree.manifest()
                    .paths()
                    .filter(|path| self.is_test_file(path))
                    .map(|path| (path.clone(), text_of(tree, path))),
            );
        }
        files
            .retain(|path, _| !task_spec.unlocks(path) || request.tree().manifest().contains(path));
        let built = files.iter().filter(|(path, text)| source::is_always_built(path, text));
        let planted_in = built
            .filter_map(|(path, text)| {
                Some((
                    path.parent()?,
                    source::directive(text, "package").next()?.trim_end_matches("_test").to_owned(),
                ))
            })
            .collect();
        Ok(Plan { files, planted: format!("TestZ{}", fresh_suffix()?), planted_in })
    }
}

/// Also returns a log for people, and the tests that a panic kept from running.
fn run_once(
    request: &Request<'_>,
    plan: &Plan,
    selection: &Selection,
) -> Checked<(Finished, Report, String, Vec<Test>)> {
    let (executor, planted) = (request.executor, &plan.planted);
    let go = executor.tools().require_installed("go")?;
    let mut job = request.job([&go])?;
    let cache = crate::tools::go_cache(executor, &go, &mut job.environment)?;
    job.view.stacks.push(request.warm(cache, |path| !INCLUDED_BY_C.contains(&path.extension())));
    let mut replace = BTreeMap::new();
    for (index, (folder, package)) in plan.planted_in.iter().enumerate() {
        let source = format!(
            "package {package}_test\n\nimport \"testing\"\n\nfunc {planted}(*testing.T) {{}}\n"
        );
        let place = executor.task_spec.workspace.join(folder.child(format!("zz{planted}_test.go")));
        replace.insert(
            place.display().to_string(),
            add_file(&mut job, &format!("planted-{index}.go"), source),
        );
    }
    let overlay = add_file(&mut job, "overlay.json", json!({ "Replace": replace }).to_string());
    job.argv.extend(
        ["test", "-json", "-count=1", &format!("-overlay={}", overlay.display())].map(Into::into),
    );
    job.argv.extend(arguments(request.scope, selection, Some(planted)).into_iter().map(Into::into));
    job.report = ReportChannel::StandardOutput;

    let finished = request.execute_quietly(&job)?;
    let (mut report, log, mut unrun) = events::read(request, plan, &finished);
    if request
        .scope
        .arguments
        .iter()
        .any(|argument| argument.starts_with("-run") || argument.starts_with("-skip"))
    {
        // Which tests a pattern leaves out can't be told from their names here.
        (report.searched, unrun) = (Some(Vec::new()), Vec::new());
    }
    unrun.retain(|test| !matches!(selection, Selection::Tests(tests) if !tests.contains(test)));
    Ok((finished, report, log, unrun))
}

/// The contract's arguments and the packages to test. A `-run` is widened to take in the planted test.
fn arguments(scope: &TestScope<'_>, selection: &Selection, planted: Option<&str>) -> Vec<String> {
    let spelled =
        |folder: &RelPath| if folder.is_root() { ".".to_owned() } else { format!("./{folder}") };
    let (named, mut options): (Vec<String>, Vec<String>) = scope
        .arguments
        .iter()
        .cloned()
        .partition(|argument| argument == "." || argument.starts_with("./"));
    options.retain(|option| option != "-failfast");
    if let Selection::Tests(tests) = selection {
        let names: Vec<&str> =
            tests.iter().map(|test| test.name.as_str()).filter(|name| !name.is_empty()).collect();
        options.extend((!names.is_empty()).then(|| format!("-run=^({})$", names.join("|"))));
    }
    for index in 0..options.len() {
        if let Some(planted) = planted.filter(|_| {
            options[index].starts_with("-run=") || index > 0 && options[index - 1] == "-run"
        }) {
            options[index] += &format!("|{planted}");
        }
    }
    let folder = |path: RelPath| {
        if path.extension() == "go" { path.parent().unwrap_or_default() } else { path }
    };
    let packages: BTreeSet<String> = match selection.files() {
        Some(files) => files.into_iter().map(|file| spelled(&folder(file))).collect(),
        None if named.is_empty() => source::modules(&*scope.task_spec.baseline)
            .iter()
            .map(|folder| format!("{}/...", spelled(folder)))
            .collect(),
        None => named.into_iter().collect(),
    };
    options.into_iter().chain(packages).collect()
}

//! The command that runs the tests: in the sandbox, and by hand.

use super::build::Build;
use super::test_files::{TestFiles, qualified};
use super::{home, layout, results};
use crate::jvm::java::outline::Outline;
use crate::shared::junit_xml;
use gate_ecosystem::{Request, Scope, stem, text_of};
use gate_exec::Plan;
use gate_sandbox::ReportChannel;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const LAUNCHER: &str = include_str!("launch.sh");
/// Every module's tests run, whatever fails before them.
const OPTIONS: &[&str] = &[
    "--batch-mode",
    "--fail-at-end",
    "-Dstyle.color=never",
    "-Dmaven.test.failure.ignore=true",
    "-Dsurefire.skipAfterFailureCount=0",
    "-DtrimStackTrace=false",
];
const OVERRIDDEN: &[&str] = &["-q", "--quiet", "-ff", "--fail-fast", "-fn", "--fail-never"];
const PHASES_WITH_TESTS: &[&str] = &["test", "package", "integration-test", "verify", "install"];
/// What Maven makes anew in `target`.
const REMADE: &[&str] =
    &["classes", "test-classes", "maven-status", "surefire-reports", "failsafe-reports"];

pub(super) fn plan(request: &Request<'_>) -> Checked<Plan> {
    let task_spec = request.project.task_spec;
    let (build, is_online) =
        (Build::of(request.scope, request.tree()), task_spec.contract.sandbox.network);
    let mut plan = Plan::new("/bin/sh", ReportChannel::StandardOutput);
    let launcher = plan.add_file("maven.sh", LAUNCHER);
    plan.arguments([launcher, program(request)?]);
    plan.arguments(OPTIONS);
    if !is_online {
        plan.arguments(["--offline"]);
    }
    if !build.has_option(&["-s", "--settings"]) {
        let settings = plan.add_file("settings.xml", home::settings(&task_spec.host, is_online));
        plan.arguments([PathBuf::from("--settings"), settings]);
    }
    // `-Dtest` would override what the poms include and exclude. This only adds to the latter.
    let unwanted = TestFiles::of(request).unwanted_classes();
    if !unwanted.is_empty() {
        let list = plan.add_file("excludes.txt", excludes(&unwanted, &build));
        plan.arguments([format!("-Dsurefire.excludesFile={}", list.display())]);
        plan.arguments(["-DfailIfNoTests=false"]);
    }
    if request.partial {
        plan.arguments(["-Djacoco.haltOnFailure=false"]);
    }
    plan.arguments(arguments(request.scope).into_iter().filter(|it| !OVERRIDDEN.contains(&&**it)));
    plan.absent = old_output(request);
    plan.absent.extend(junit_xml::old_reports(request, results::is_report));
    plan.absent.extend_from_slice(request.unbuilt);
    Ok(plan)
}

fn program(request: &Request<'_>) -> Checked<PathBuf> {
    let (task_spec, tools) = (request.project.task_spec, request.project.tools());
    let maven =
        match home::wrappers_maven(&task_spec.host, &*task_spec.baseline, request.scope.folder()) {
            Some(maven) => maven,
            None => tools.require_installed("mvn")?,
        };
    if task_spec.host.folder("JAVA_HOME").is_none() {
        tools.require_installed("java")?;
    }
    Ok(maven)
}

/// The contract's, with a phase that runs the tests.
fn arguments(scope: &dyn Scope) -> Vec<String> {
    let mut arguments = scope.arguments().to_vec();
    let is_a_value =
        |index: usize| index > 0 && matches!(&*arguments[index - 1], "-P" | "-pl" | "-f");
    let mut words = arguments.iter().enumerate();
    if !words.any(|(index, word)| PHASES_WITH_TESTS.contains(&&**word) && !is_a_value(index)) {
        arguments.push("test".to_owned());
    }
    arguments
}

fn excludes(classes: &[String], build: &Build) -> String {
    // A plain pattern would also match in any package that ends the same.
    let pattern = |class: &String| format!("%regex[{}(\\$.*)?\\.class]\n", class.replace('.', "/"));
    let mut lines: String = classes.iter().map(pattern).collect();
    // Any list takes the place of Surefire's default.
    if !build.configures("maven-surefire-plugin", "excludes") {
        lines += "**/*$*\n";
    }
    lines
}

/// Maven keeps the classes and resources of files that are gone, and would run or load them.
fn old_output(request: &Request<'_>) -> Vec<RelPath> {
    let task_spec = request.project.task_spec;
    let paths = || request.tree().manifest().paths().chain(task_spec.baseline.manifest().paths());
    let poms = paths().filter(|path| path.name() == "pom.xml" && !layout::is_in_a_source_set(path));
    let modules: BTreeSet<RelPath> = poms.filter_map(RelPath::parent).collect();
    let targets =
        modules.iter().map(|module| module.child("target")).filter(|it| !modules.contains(it));
    if !task_spec.has_a_build() {
        return targets.collect();
    }
    // The rest may be what that command has made for the tests.
    targets.flat_map(|target| REMADE.iter().map(move |name| target.child(name))).collect()
}

pub(super) fn by_hand(scope: &dyn Scope, tests: &[&Test]) -> String {
    let baseline = &*scope.task_spec().baseline;
    let has_wrapper = baseline.manifest().contains(&scope.folder().child("mvnw"));
    let mut words = vec![if has_wrapper { "./mvnw" } else { "mvn" }.to_owned()];
    words.extend(arguments(scope));
    if let Some(filter) = filter(baseline, tests) {
        words.retain(|word| !word.starts_with("-Dtest="));
        words.push(format!("-Dtest={filter}"));
        if Build::of(scope, baseline).modules.len() > 1 {
            words.extend(
                ["-DfailIfNoTests=false", "-Dsurefire.failIfNoSpecifiedTests=false"]
                    .map(String::from),
            );
        }
    }
    wording::shell_line(words)
}

/// As in `shop.CartTest#adds+removes,shop.TaxTest`. `None` when it takes all the tests.
fn filter(baseline: &dyn Tree, tests: &[&Test]) -> Option<String> {
    let is_a_name = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
    // An empty name stands for all of a class's methods.
    let mut classes: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for test in tests {
        let path = Some(test.path()).filter(layout::is_test_source)?;
        let names: Vec<&str> = test.name.split("::").collect();
        let class = names.first().copied().filter(|name| !name.is_empty()).filter(is_a_name);
        // A method of a nested class is reached through the outermost class.
        let method =
            if let [_, method] = names[..] { Some(method).filter(is_a_name) } else { None };
        let package = Outline::of(&text_of(baseline, &path)).package;
        let class = qualified(&package, &class.map_or_else(|| stem(&path), str::to_owned));
        classes.entry(class).or_default().insert(method.unwrap_or_default());
    }
    let patterns = classes.into_iter().map(|(class, methods)| {
        if methods.contains("") {
            class
        } else {
            format!("{class}#{}", Vec::from_iter(methods).join("+"))
        }
    });
    Some(patterns.collect::<Vec<_>>().join(",")).filter(|filter| !filter.is_empty())
}

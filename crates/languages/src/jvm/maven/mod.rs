//! `mvn test`. The results come from Surefire's reports, and Maven's own log must agree with them.

mod build;
mod build_failure;
mod command;
pub(super) mod home;
mod layout;
mod lock;
mod log;
mod results;
mod shadows;
mod surefire;
mod test_files;

use crate::jvm::java::outline::Outline;
use build::Build;
use build_failure::BuildFailure;
use gate_contract::Runner;
use gate_ecosystem::{
    Declared, Invocation, Parsed, Request, Rest, Scope, Steering, TestRunner, text_of,
};
use gate_exec::Plan;
use gate_sandbox::Finished;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use gate_verdict::{Checked, Ending};
use log::Log;
use test_files::TestFiles;

pub(super) struct Maven;

impl TestRunner for Maven {
    fn name(&self) -> Runner {
        Runner::Maven
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        matches!(call.tool(), "mvn" | "mvnw")
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        !text_of(tree, folder.child("pom.xml")).is_empty()
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        layout::is_test_file(path)
    }

    fn has_configurable_names(&self) -> bool {
        true
    }

    fn shows_a_test_file(&self, _tree: &dyn Tree, test: &Test) -> bool {
        // A helper is reported when it doesn't compile.
        !test.is_whole_file() && layout::is_test_source(&test.path())
    }

    fn claims(&self, path: &RelPath) -> Option<bool> {
        layout::belongs_to_the_tests(path)
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        lock::steering(path)
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        let Outline { mut tests, may_skip, .. } = Outline::of(&text_of(tree, path));
        tests.retain(|name| name.split("::").next().is_some_and(layout::is_test_class));
        tests.into_iter().map(|name| Declared { name, may_skip }).collect()
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        command::plan(request)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        let Some(lines) = &finished.report else { return Ok(Report::too_large().into()) };
        let log = Log::read(&String::from_utf8_lossy(lines));
        let (build, files) = (Build::of(request.scope, request.tree()), TestFiles::of(request));
        let written = request.project.written_by(finished)?;

        let mut report = results::read(&written, &files)?;
        results::quote_assumptions(&mut report.cases, request.tests_from);
        report.ending = ending(&report, &log, &build);
        report.interference = shadows::find(request, &files, &written);
        report.searched = Some(searched(&build, &files));
        report.measures_coverage = build.configures("jacoco-maven-plugin", "rules");
        if !report.is_whole() {
            report.running.extend(running(finished, &files));
        }
        let mut rest = Rest::Nothing;
        if !log.errors.is_empty() && (report.is_whole() || report.is_refused()) {
            let failure = BuildFailure { request, build: &build, files: &files, log: &log };
            rest = failure.account_for(&mut report.cases);
        }
        Ok(Parsed { report, log: String::new(), rest })
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        command::by_hand(scope, tests)
    }
}

/// `report` has what Surefire's files say.
fn ending(report: &Report, log: &Log, build: &Build) -> Ending {
    let has_ended = match log.status {
        None => false,
        // Tests that run in Maven's own process can end it.
        Some(0) => log.has_summary || build.has_option(&["-q", "--quiet"]),
        Some(_) => log.has_started(),
    };
    let is_refused = log.status == Some(1) && !log.has_started() && report.cases.is_empty();
    if log.has_crashed || !has_ended {
        return Ending::of(false, is_refused && !log.has_crashed, None);
    }
    if report.is_whole() && log.failed_tests > report.failures().count() {
        return Ending::Flawed(
            "Maven counts more failed tests than Surefire's reports have".into(),
        );
    }
    report.ending.clone()
}

/// Where each declared test must have run. Which ones the settings leave out can't be told from here.
fn searched(build: &Build, files: &TestFiles<'_>) -> Vec<Test> {
    if build.picks_among_tests() {
        return Vec::new();
    }
    let is_built =
        |path: &RelPath| path.is_within(&build.module_of(path).child("src").child("test"));
    let paths = files.outlines.keys().filter(|path| files.is_wanted(path) && is_built(path));
    paths.map(Test::whole_file).collect()
}

fn running(finished: &Finished, files: &TestFiles<'_>) -> Option<Test> {
    let output = finished.output.text();
    let class = log::running_class(&output)?;
    let file = files.file_of(class, &RelPath::default())?.to_string();
    Some(Test { file, name: results::group_of(class) })
}

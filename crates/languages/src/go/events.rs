//! Reads the events of `go test -json` into a report.

use super::source;
use super::test_files::TestFiles;
use gate_ecosystem::Request;
use gate_sandbox::Finished;
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, Failure, Outcome, Report, Skip, Test};
use gate_verdict::{Ending, FailureKind};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Event {
    action: String,
    package: String,
    test: String,
    output: String,
    /// These two link a package to the output of its build, since Go 1.24.
    import_path: String,
    failed_build: String,
}

/// What the events say of one package.
#[derive(Default)]
struct Package {
    /// By test. The empty name has the package's own.
    output: BTreeMap<String, String>,
    running: BTreeSet<String>,
    /// Each test's name, and `pass`, `fail` or `skip`.
    results: Vec<(String, String)>,
    end: Option<Event>,
}

struct Reader<'a> {
    request: &'a Request<'a>,
    folder: RelPath,
    package: &'a Package,
    files: Vec<(&'a RelPath, &'a String)>,
    /// The file of each test function.
    homes: BTreeMap<String, &'a RelPath>,
}

/// Also returns a log for people, and the tests that a panic kept from running.
pub(super) fn read(
    request: &Request<'_>,
    test_files: &TestFiles,
    finished: &Finished,
) -> (Report, String, Vec<Test>) {
    let Some(stream) = &finished.report else {
        return (Report::too_large(), String::new(), Vec::new());
    };
    let (mut packages, mut builds) =
        (BTreeMap::<String, Package>::new(), BTreeMap::<String, String>::new());
    let mut log = String::new();
    for event in String::from_utf8_lossy(stream).lines().flat_map(events_in) {
        log.extend((!event.output.contains(&test_files.canary)).then_some(event.output.as_str()));
        if event.package.is_empty() {
            *builds.entry(event.import_path).or_default() += &event.output;
        } else {
            packages.entry(event.package.clone()).or_default().take(event);
        }
    }

    let (mut report, mut is_whole, mut flaw) = (Report::default(), true, None);
    let (mut searched, mut unrun) = (Vec::new(), Vec::new());
    for (name, package) in &packages {
        let reader = Reader::new(request, test_files, name, package);
        searched.extend(reader.files.iter().map(|(file, _)| Test::whole_file(file)));
        report.cases.extend(reader.cases(&test_files.canary));
        let reached_the_end = package.has_result(&test_files.canary)
            || !test_files.canary_in.contains_key(&reader.folder);
        if ["[build failed]", "[setup failed]"].iter().any(|mark| package.said("").contains(mark)) {
            let complaint =
                package.end.as_ref().and_then(|end| builds.get(&end.failed_build).cloned());
            let complaint = complaint.unwrap_or_else(|| finished.output.text());
            let kind = kind_of_build_failure(&complaint);
            report
                .cases
                .extend(reader.for_each_file(Outcome::Failed(reader.failure(kind, &complaint))));
        } else if !reached_the_end
            && package.end.is_some()
            && package.results.iter().any(|(_, action)| action == "fail")
        {
            let declared =
                reader.files.iter().flat_map(|(file, text)| source::sure_tests(file, text));
            unrun.extend(
                declared.filter(|name| !package.has_result(name)).map(|name| reader.test(&name)),
            );
        } else if !reached_the_end && reader.main_declined() {
            report.cases.extend(reader.for_each_file(Outcome::Skipped(Skip {
                reason: "TestMain ran no test".to_owned(),
                ..Skip::default()
            })));
        } else if package.end.is_none() || !package.running.is_empty() || !reached_the_end {
            is_whole = false;
            report.running.extend(package.running.iter().map(|id| reader.test(id)));
            let claims_to_pass =
                package.end.is_some() && package.running.is_empty() && !package.results.is_empty();
            flaw = flaw.or(claims_to_pass
                .then(|| format!("a test that the gate planted in {name} did not run")));
        }
    }
    let unloaded = if packages.is_empty() { failure_to_load(request, finished) } else { None };
    report.ending =
        Ending::of(is_whole && unloaded.is_none(), packages.is_empty() && unloaded.is_none(), flaw);
    report.cases.extend(unloaded);
    report.running.dedup();
    report.searched = Some(searched);
    (report, log, unrun)
}

/// Before Go 1.24, a package that can't be built may get a plain line in place of events.
fn events_in(line: &str) -> Vec<Event> {
    let Some((package, _)) = line.strip_prefix("FAIL\t").and_then(|rest| rest.split_once(" ["))
    else {
        return serde_json::from_str(line).into_iter().collect();
    };
    let event = |action: &str, output: String| Event {
        action: action.to_owned(),
        package: package.to_owned(),
        output,
        ..Event::default()
    };
    vec![event("output", format!("{line}\n")), event("fail", String::new())]
}

/// Before Go 1.24, an import that can't be found keeps every package from running.
fn failure_to_load(request: &Request<'_>, finished: &Finished) -> Option<Case> {
    let complaint = finished.output.text();
    let frame = complaint.lines().find_map(|line| request.frame_in(line))?;
    if !frame.file.ends_with(".go") {
        return None;
    }
    let file = frame.file.clone();
    let failure = Failure::new(kind_of_build_failure(&complaint), complaint, vec![frame]);
    Some(Case::whole_file(file, Outcome::Failed(failure)))
}

fn kind_of_build_failure(complaint: &str) -> FailureKind {
    if complaint.contains("GOPROXY=off") {
        FailureKind::MissingModule
    } else {
        FailureKind::DoesNotCompile
    }
}

/// The case of a test that no run got to.
pub(super) fn unrun(test: Test) -> Case {
    let failure =
        Failure::new(FailureKind::other("panic"), "not run, since earlier tests panic", Vec::new());
    Case { id: test.to_string(), test, outcome: Outcome::Failed(failure) }
}

impl Package {
    fn take(&mut self, event: Event) {
        match event.action.as_str() {
            "output" => *self.output.entry(event.test).or_default() += &event.output,
            "run" => self.running.extend([event.test]),
            "pass" | "fail" | "skip" if event.test.is_empty() => self.end = Some(event),
            "pass" | "fail" | "skip" => {
                self.running.remove(&event.test);
                self.results.push((event.test, event.action));
            }
            _ => {}
        }
    }

    fn said(&self, test: &str) -> &str {
        self.output.get(test).map_or("", String::as_str)
    }

    fn has_result(&self, test: &str) -> bool {
        self.results.iter().any(|(id, _)| id == test)
    }
}

impl<'a> Reader<'a> {
    fn new(
        request: &'a Request<'a>,
        test_files: &'a TestFiles,
        name: &str,
        package: &'a Package,
    ) -> Self {
        let folder = source::folder_of(request.tree(), request.scope.folder(), name);
        let files: Vec<_> = test_files
            .texts
            .iter()
            .filter(|(path, _)| path.parent().as_ref() == Some(&folder))
            .collect();
        let homes = files
            .iter()
            .flat_map(|(path, text)| source::functions(text).into_iter().map(|name| (name, *path)))
            .collect();
        Self { request, folder, package, files, homes }
    }

    /// A subtest is a case of its outermost test.
    fn test(&self, id: &str) -> Test {
        let name = id.split('/').next().unwrap_or_default().to_owned();
        Test { file: self.homes.get(&name).copied().unwrap_or(&self.folder).to_string(), name }
    }

    fn cases(&self, canary: &str) -> Vec<Case> {
        let failed = self.package.results.iter().filter(|(_, action)| action == "fail");
        let failed_through_a_subtest: BTreeSet<&str> =
            failed.filter_map(|(id, _)| Some(id.rsplit_once('/')?.0)).collect();
        let case = |(id, action): &(String, String)| {
            let (test, output) = (self.test(id), self.package.said(id));
            let outcome = match action.as_str() {
                "pass" => Outcome::Passed,
                // A panic in a subtest is printed under the outermost test.
                "fail" => Outcome::Failed(
                    self.failure(
                        FailureKind::other("TestError"),
                        Some(self.package.said(&test.name))
                            .filter(|outer| outer.contains("panic: "))
                            .unwrap_or(output),
                    ),
                ),
                _ => {
                    let Failure { message, mut frames, .. } =
                        self.failure(FailureKind::default(), output);
                    Outcome::Skipped(Skip {
                        reason: message,
                        raised_at: frames.pop(),
                        ..Skip::default()
                    })
                }
            };
            Case { id: format!("{}::{id}", test.file), test, outcome }
        };
        self.package
            .results
            .iter()
            .filter(|(id, _)| id != canary && !failed_through_a_subtest.contains(id.as_str()))
            .map(case)
            .collect()
    }

    /// For a package without test files, one case stands for a file that it doesn't have.
    fn for_each_file(&self, outcome: Outcome) -> Vec<Case> {
        let files = self
            .files
            .iter()
            .map(|(file, _)| (*file).clone())
            .chain(self.files.is_empty().then(|| self.folder.child("*.go")));
        files.map(|file| Case::whole_file(file, outcome.clone())).collect()
    }

    /// Whether the package's own `TestMain` may have chosen to run nothing, as when it finds no database.
    fn main_declined(&self) -> bool {
        let mains = self
            .files
            .iter()
            .filter_map(|(_, text)| text.split_once("func TestMain(")?.1.split("\nfunc ").next());
        let ended_quietly = self.package.results.is_empty()
            && self.package.running.is_empty()
            && self.package.end.as_ref().is_some_and(|end| end.action == "pass");
        ended_quietly
            && mains.into_iter().any(|body| body.contains("Exit(0)") || body.contains("return"))
    }

    /// Go prints a test's own lines as `name.go:12: text`, a compiler's from the module's root, and a panic's in full.
    fn failure(&self, kind: FailureKind, output: &str) -> Failure {
        let is_news = |line: &&str| {
            !line.is_empty() && !["=== ", "--- ", "# "].iter().any(|mark| line.starts_with(mark))
        };
        let (mut frames, mut message) = (Vec::new(), Vec::new());
        for line in output.lines().map(str::trim).filter(is_news).take(40) {
            let frame = self
                .request
                .frame_in(&format!("./{}/{line}", self.request.scope.as_typed(&self.folder)))
                .or_else(|| self.request.frame_in(line));
            message.push(if frame.is_some() && message.is_empty() {
                line.split_once(": ").map_or(line, |(_, text)| text)
            } else {
                line
            });
            frames.extend(frame);
        }
        frames.reverse();
        // `go test` runs vet first, whose output has the package's name in brackets.
        let tool = if output.lines().any(|line| line.starts_with("# [")) { "go vet: " } else { "" };
        let kind = if output.contains("panic: ") { FailureKind::other("panic") } else { kind };
        Failure::new(kind, format!("{tool}{}", message.join("\n")), frames)
    }
}

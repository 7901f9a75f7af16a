//! `go test -json`. A canary test, which passes and comes last, shows that a package's real tests ran to their end.

use super::test_files::TestFiles;
use super::{events, source, test_files};
use crate::shared::folders::text_at;
use gate_contract::Runner;
use gate_ecosystem::{
    Declared, Invocation, Parsed, Request, Rest, Scope, Selection, Steering, TestRunner, text_of,
};
use gate_exec::{Plan, ToolCache, Toolbox, WarmUp};
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::{Digest, RelPath, Stat, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

/// Go's cache goes by content, but doesn't know what C or assembly includes from another folder.
const INCLUDED_BY_C: &[&str] =
    &["c", "cc", "cpp", "cxx", "def", "h", "hh", "hpp", "hxx", "inc", "inl", "s", "S"];

const OLDEST: &str = "1.21";
/// Before it, the vet that `go test` runs can't see a file that `-overlay` adds.
const FIRST_TO_VET_OVERLAYS: &str = "1.24";

const CACHE: &str = "go-cache";
const WARM_UP: &str = "package warm\n\nimport (\n\t_ \"encoding/json\"\n\t_ \"os/exec\"\n\t\"testing\"\n)\n\nfunc TestWarm(*testing.T) {}\n";

pub(crate) struct Go;

impl TestRunner for Go {
    fn name(&self) -> Runner {
        Runner::Go
    }

    fn options_to_keep(&self) -> &'static str {
        "-tags= --tags="
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        call.tool() == "go" && call.has("test")
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        ["go.mod", "go.work"].iter().any(|name| !text_of(tree, folder.child(name)).is_empty())
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        test_files::is_test_file(path)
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

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let (task_spec, files) = (request.project.task_spec, TestFiles::of(request));
        let (program, canary) = (request.project.tools().require_installed("go")?, &files.canary);
        let version = version_of(&program);
        Toolbox::require_version("Go", &version, OLDEST)?;
        let mut plan = Plan::new(&program, ReportChannel::StandardOutput);
        plan.set("GOCACHE", ToolCache::path(CACHE));
        if !task_spec.contract.sandbox.network {
            plan.set("GOPROXY", "off");
        }
        plan.add_cache(ToolCache {
            name: CACHE,
            notices: |path| !INCLUDED_BY_C.contains(&path.extension()),
            warm_up: Some(warm_up(&program)?),
        });
        let mut replace = BTreeMap::new();
        for (index, (folder, package)) in files.canary_in.iter().enumerate() {
            let source = format!(
                "package {package}_test\n\nimport \"testing\"\n\nfunc {canary}(*testing.T) {{}}\n"
            );
            let place = task_spec.workspace.join(folder.child(format!("zz{canary}_test.go")));
            if version.is_empty() || Toolbox::is_older(&version, FIRST_TO_VET_OVERLAYS) {
                plan.files.push((place, source.into()));
                continue;
            }
            replace.insert(
                place.display().to_string(),
                plan.add_file(&format!("canary-{index}.go"), source),
            );
        }
        let overlay = plan.add_file("overlay.json", json!({ "Replace": replace }).to_string());
        plan.arguments(["test", "-json", "-count=1", &format!("-overlay={}", overlay.display())]);
        plan.arguments(arguments(request.scope, request.selection, Some(canary)));
        plan.logs_through_its_report = true;
        Ok(plan)
    }

    /// A panic ends its package's run, and leaves the later tests for another.
    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        let (mut report, log, mut unrun) = events::read(request, &TestFiles::of(request), finished);
        if request
            .scope
            .arguments()
            .iter()
            .any(|argument| argument.starts_with("-run") || argument.starts_with("-skip"))
        {
            // Which tests a pattern leaves out can't be told from their names here.
            (report.searched, unrun) = (Some(Vec::new()), Vec::new());
        }
        if let Selection::Tests(tests) = request.selection {
            unrun.retain(|test| tests.contains(test));
        }
        let rest = if unrun.is_empty() {
            Rest::Nothing
        } else {
            Rest::Tests(unrun.into_iter().map(events::unrun).collect())
        };
        Ok(Parsed { report, log, rest })
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
        wording::shell_line(["go".to_owned(), "test".to_owned()].into_iter().chain(arguments(
            scope,
            &Selection::of(tests),
            None,
        )))
    }
}

/// Empty for a shim, which hides its installation.
fn version_of(program: &Path) -> String {
    let real = program.canonicalize().unwrap_or_default();
    let text = text_at(&real.ancestors().nth(2).unwrap_or(&real).join("VERSION"));
    text.lines().next().unwrap_or_default().trim_start_matches("go").to_owned()
}

/// Go compiles its standard library on first use, which takes far longer than most suites.
fn warm_up(program: &Path) -> io::Result<WarmUp> {
    let mut plan = Plan::new(program, ReportChannel::None);
    plan.arguments(["test"]);
    plan.add_file("warm/go.mod", "module warm\n");
    plan.directory = Some(plan.add_file("warm/warm_test.go", WARM_UP).with_file_name(""));
    plan.set("GOCACHE", ToolCache::path(CACHE));
    let version = Digest::of(format!("{program:?} {:?}", Stat::of(&program.metadata()?)));
    Ok(WarmUp { key: format!("go-{}", version.hex()), plan: Box::new(plan) })
}

/// The contract's arguments and the packages to test. A `-run` is widened to take in the canary test.
fn arguments(scope: &dyn Scope, selection: &Selection, canary: Option<&str>) -> Vec<String> {
    let spelled =
        |folder: &RelPath| format!("./{}", scope.as_typed(folder)).trim_end_matches('/').to_owned();
    let (named, mut options): (Vec<String>, Vec<String>) = scope
        .arguments()
        .iter()
        .cloned()
        .partition(|argument| argument == "." || argument.starts_with("./"));
    options.retain(|option| option != "-failfast");
    if let Selection::Tests(tests) = selection {
        let names: Vec<&str> =
            tests.iter().map(|test| test.name.as_str()).filter(|name| !name.is_empty()).collect();
        options.extend((!names.is_empty()).then(|| format!("-run=^({})$", names.join("|"))));
    }
    if let Some(canary) = canary {
        for index in 0..options.len() {
            if options[index].starts_with("-run=") || index > 0 && options[index - 1] == "-run" {
                options[index] += &format!("|{canary}");
            }
        }
    }
    let folder = |path: RelPath| {
        if path.extension() == "go" { path.parent().unwrap_or_default() } else { path }
    };
    let packages: BTreeSet<String> = match selection.files() {
        Some(files) => files.into_iter().map(|file| spelled(&folder(file))).collect(),
        None if named.is_empty() => source::modules(&*scope.task_spec().baseline, scope.folder())
            .iter()
            .map(|folder| format!("{}/...", spelled(folder)))
            .collect(),
        None => named.into_iter().collect(),
    };
    options.into_iter().chain(packages).collect()
}

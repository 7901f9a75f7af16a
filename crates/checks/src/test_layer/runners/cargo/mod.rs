//! `cargo test`: unit, integration and documentation tests, through libtest's JSON.

mod events;
mod inline;
mod items;
mod manifest;

use super::{Declared, InlineReview, Steering, TestRunner, text_of};
use crate::executor::add_file;
use crate::outcome::Checked;
use crate::run::Run;
use crate::test_layer::examples::Example;
use crate::test_layer::scope::TestScope;
use crate::test_layer::suite::{Request, Selection};
use crate::{languages, wording};
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use std::path::PathBuf;

/// Cargo stops at the first target that doesn't compile, so each further one takes another try.
const MOST_BUILD_TRIES: usize = 8;

pub(super) struct Cargo;

impl TestRunner for Cargo {
    fn is_used_by(&self, tree: &dyn Tree) -> bool {
        !text_of(tree, "Cargo.toml").is_empty()
    }

    fn is_test_file(&self, path: &RelPath) -> bool {
        let target = if path.name() == "main.rs" {
            path.parent().filter(|folder| folder.name() != "tests")
        } else {
            None
        };
        let folder = target.as_ref().unwrap_or(path).parent().unwrap_or_default();
        path.extension() == "rs" && folder.name() == "tests" && !path.is_below_any(&["src"])
    }

    fn looks_like_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        self.is_test_file(path) || self.has_inline_tests(tree, path)
    }

    /// Below `src`, even a folder called `tests` may hold code, so its tests are locked one by one.
    fn claims(&self, path: &RelPath) -> Option<bool> {
        if path.extension() == "snap" || self.is_test_file(path) {
            return Some(true);
        }
        (path.extension() == "rs" && path.is_below_any(&["src"])).then_some(false)
    }

    /// The data that tests inside source files include.
    fn configured_files(&self, tree: &dyn Tree) -> Vec<RelPath> {
        let mut files = Vec::new();
        for (path, text) in tree
            .manifest()
            .paths()
            .filter(|path| path.extension() == "rs")
            .map(|path| (path, text_of(tree, path)))
        {
            let items = if text.contains("include_") {
                items::read_as(&text, items::is_for_tests(tree, path))
            } else {
                None
            };
            let (of_code, of_tests): (Vec<_>, Vec<_>) =
                items.into_iter().flatten().partition(|item| item.role == items::Role::Code);
            let included = |items: &[items::Item]| -> Vec<RelPath> {
                let calls = items.iter().flat_map(|item| item.tokens.split("include_").skip(1));
                calls
                    .filter_map(|call| {
                        path.parent()?.resolve(call.split_once(" ! ( \"")?.1.split('"').next()?)
                    })
                    .collect()
            };
            // Only from among the code and the tests: a test may well check the README.
            let is_fixture =
                |file: &RelPath| file.folders().count() > 1 && !included(&of_code).contains(file);
            files.extend(included(&of_tests).into_iter().filter(is_fixture));
        }
        files
    }

    fn steering(&self, path: &RelPath) -> Option<Steering> {
        match &*path.name() {
            "Cargo.toml" => {
                Steering::below("decides which tests are built, and how").only_in(manifest::restore)
            }
            "config" | "config.toml" if path.parent()?.name() == ".cargo" => {
                Some(Steering::everywhere("configures cargo"))
            }
            "rust-toolchain" | "rust-toolchain.toml" => {
                Some(Steering::below("chooses the compiler"))
            }
            _ => None,
        }
    }

    fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Declared> {
        let is_built = self.is_test_file(path) || items::is_surely_built(tree, path);
        let items = if is_built {
            items::read(&text_of(tree, path)).unwrap_or_default()
        } else {
            Vec::new()
        };
        items
            .into_iter()
            .filter(|item| item.is_plain_test)
            .map(|item| Declared { may_skip: item.tokens.contains("ignore"), name: item.path })
            .collect()
    }

    fn has_inline_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        path.extension() == "rs"
            && text_of(tree, path).lines().any(|line| {
                line.trim_start().starts_with("#[")
                    && ["#[test]", "::test", "#[rstest", "#[test_case"]
                        .iter()
                        .any(|mark| line.contains(mark))
            })
    }

    fn review_inline_tests(&self, run: &Run<'_>, scope: &TestScope<'_>) -> Checked<InlineReview> {
        inline::review(run, scope)
    }

    fn examples(&self, path: &RelPath, text: &str) -> Vec<Example> {
        let (mut examples, mut is_open, mut is_owned): (Vec<Example>, bool, usize) =
            (Vec::new(), false, 0);
        // A Markdown file may be included as documentation.
        for (line, number) in
            text.lines().map(str::trim).zip(1..).filter(|_| matches!(path.extension(), "rs" | "md"))
        {
            let comment = line
                .strip_prefix("///")
                .or_else(|| line.strip_prefix("//!"))
                .or((path.extension() == "md").then_some(line));
            let Some(comment) = comment.map(str::trim) else {
                if let Some(name) =
                    languages::defined_names(line).next().filter(|_| !line.starts_with("#["))
                {
                    examples[is_owned..]
                        .iter_mut()
                        .for_each(|example| example.owner = name.to_owned());
                    is_owned = examples.len();
                }
                continue;
            };
            if let Some(kind) = comment.strip_prefix("```") {
                is_open = !is_open;
                examples.extend(is_open.then(|| Example {
                    owner: String::new(),
                    line: number,
                    lines: vec![kind.replace("rust", "")],
                }));
                is_owned = if line.starts_with("//!") { examples.len() } else { is_owned };
            } else if let Some(example) = examples
                .last_mut()
                .filter(|_| is_open && !comment.is_empty() && !comment.starts_with("//"))
            {
                example.lines.push(comment.split_whitespace().collect());
            }
        }
        // Another language's code, or an ignored example, is not run.
        examples.retain(|example| {
            example.lines[0]
                .split(',')
                .all(|word| matches!(word.trim(), "" | "should_panic" | "compile_fail" | "no_run"))
        });
        examples
    }

    fn always_runs_examples(&self, path: &RelPath) -> bool {
        path.extension() == "rs"
    }

    fn can_list(&self, _scope: &TestScope<'_>) -> bool {
        true
    }

    fn run(&self, request: &Request<'_>) -> Checked<(Finished, Report)> {
        let tools = request.executor.tools();
        let mut job = request.job([tools.require_installed("cargo")?])?;
        let runner = add_file(&mut job, "runner.sh", include_str!("runner.sh"));
        let runner = format!("target.'cfg(all())'.runner = ['/bin/sh', '{}']", runner.display());
        job.argv.extend(
            [
                "test",
                "--no-fail-fast",
                "--message-format=json",
                "--color=never",
                "--config",
                &runner,
            ]
            .map(Into::into),
        );
        let (for_cargo, for_tests) = arguments(request.scope, request.selection);
        job.argv.extend(
            for_cargo.into_iter().chain(["--".to_owned()]).chain(for_tests).map(Into::into),
        );
        job.argv.extend(request.only_list.then(|| "--list".into()));
        job.argv.extend(["-Zunstable-options", "--format=json"].map(Into::into));
        // libtest allows JSON whenever this is set. The compiler allows unstable code only in the crate that it names.
        job.environment.insert("RUSTC_BOOTSTRAP".into(), "no_such_crate".into());
        if !request.executor.task_spec.contract.sandbox.network {
            job.environment.insert("CARGO_NET_OFFLINE".into(), "true".into());
        }
        job.report = ReportChannel::StandardOutput;

        // Cargo refuses a manifest that names a target whose file is held back.
        let baseline = &request.executor.task_spec.baseline;
        let is_hidden = |path: &RelPath| {
            request.tree_view.with_hidden_tests && request.tests_from.manifest().contains(path)
        };
        let held_back = request.tree_view.reverted.iter().filter(|path| {
            self.is_test_file(path) && !baseline.manifest().contains(path) && !is_hidden(path)
        });
        job.view.files.extend(held_back.map(|path| blank(request, path)));

        let mut unbuilt = Vec::new();
        loop {
            let finished = request.execute_quietly(&job)?;
            let (mut report, log, broken_targets) = events::read(request, &finished);
            let is_new =
                |path: &RelPath| job.view.files.iter().all(|(blanked, _)| !blanked.ends_with(path));
            if broken_targets.is_empty()
                || !broken_targets.iter().all(is_new)
                || unbuilt.len() >= MOST_BUILD_TRIES
            {
                let only_here = unbuilt.is_empty() || report.failures().next().is_some();
                report.cases.extend(unbuilt);
                // Cargo's own status would be a failure, had it seen the targets that were blanked.
                let end = if only_here || !report.whole {
                    finished.end
                } else {
                    gate_sandbox::End::Exited(101)
                };
                return Ok((Finished { end, ..request.with_log(finished, &log) }, report));
            }
            // One integration test that doesn't compile must not hide how all the others go.
            unbuilt.extend(report.cases);
            let mut built = finished.writes[0].stack().clone();
            built.keep_writes = true;
            job.view.stacks[0] = built;
            job.view.files.extend(broken_targets.iter().map(|path| blank(request, path)));
        }
    }

    fn command_by_hand(&self, scope: &TestScope<'_>, tests: &[&Test]) -> String {
        let named: Vec<&Test> =
            tests.iter().copied().filter(|test| !test.is_whole_file()).collect();
        let (for_cargo, for_tests) = arguments(scope, &Selection::of(&named));
        let separator = (!for_tests.is_empty()).then(|| "--".to_owned());
        wording::shell_line(
            ["cargo".to_owned(), "test".to_owned()]
                .into_iter()
                .chain(for_cargo)
                .chain(separator)
                .chain(for_tests),
        )
    }
}

/// A stand-in for the test target at `path`, which has no tests and compiles with any harness.
fn blank(request: &Request<'_>, path: &RelPath) -> (PathBuf, Vec<u8>) {
    (request.executor.task_spec.workspace.join(path), b"#![allow(warnings)]\nfn main() {}".to_vec())
}

/// The arguments for cargo, and those for the test programs. A choice of files runs everything.
fn arguments(scope: &TestScope<'_>, selection: &Selection) -> (Vec<String>, Vec<String>) {
    let mut parts = scope.arguments.splitn(2, |argument| argument == "--").map(<[String]>::to_vec);
    let (mut for_cargo, mut for_tests) =
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let chooses_packages = for_cargo.iter().any(|argument| {
        ["-p", "--package", "--workspace", "--all", "--manifest-path"]
            .contains(&argument.split('=').next().unwrap_or_default())
    });
    let root = text_of(&*scope.task_spec.baseline, "Cargo.toml");
    if !chooses_packages && root.contains("[workspace]") && !root.contains("default-members") {
        for_cargo.insert(0, "--workspace".to_owned());
    }
    if let Selection::Tests(tests) = selection {
        for_tests.extend(
            tests
                .iter()
                .map(|test| test.name.trim_end_matches(Test::EXAMPLE).to_owned())
                .filter(|name| !name.is_empty()),
        );
    }
    (for_cargo, for_tests)
}

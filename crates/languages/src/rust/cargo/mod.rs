//! `cargo test`: unit, integration and documentation tests, through libtest's JSON.

mod events;
mod inline;
mod items;
mod manifest;

use gate_contract::Runner;
use gate_ecosystem::{
    Declared, Example, InlineReview, Invocation, Parsed, Request, Rest, Scope, Selection, Steering,
    TestRunner, defined_names, text_of,
};
use gate_exec::Plan;
use gate_sandbox::{Finished, ReportChannel};
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::report::Test;
use gate_verdict::{Checked, wording};

/// It has no tests, and compiles with any harness.
const BLANK_TARGET: &str = "#![allow(warnings)]\nfn main() {}";

pub(crate) struct Cargo;

impl TestRunner for Cargo {
    fn name(&self) -> Runner {
        Runner::Cargo
    }

    fn options_to_keep(&self) -> &'static str {
        "--all-features --no-default-features --features= -F="
    }

    fn is_started_by(&self, call: &Invocation) -> bool {
        call.tool() == "cargo" && call.has("test")
    }

    fn is_used_by(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        !text_of(tree, folder.child("Cargo.toml")).is_empty()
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

    fn review_inline_tests(&self, scope: &dyn Scope, delivery: &Snapshot) -> InlineReview {
        inline::review(scope, delivery)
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
                if let Some(name) = defined_names(line).next().filter(|_| !line.starts_with("#[")) {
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

    fn can_list(&self, _scope: &dyn Scope) -> bool {
        true
    }

    fn plan(&self, request: &Request<'_>) -> Checked<Plan> {
        let task_spec = request.project.task_spec;
        let mut plan = Plan::new(
            request.project.tools().require_installed("cargo")?,
            ReportChannel::StandardOutput,
        );
        let runner = plan.add_file("runner.sh", include_str!("runner.sh"));
        let runner = format!("target.'cfg(all())'.runner = ['/bin/sh', '{}']", runner.display());
        plan.arguments([
            "test",
            "--no-fail-fast",
            "--message-format=json",
            "--color=never",
            "--config",
            &runner,
        ]);
        let (for_cargo, for_tests) = arguments(request.scope, request.selection);
        plan.arguments(for_cargo);
        plan.arguments(["--"]);
        plan.arguments(for_tests);
        plan.arguments(request.only_list.then_some("--list"));
        plan.arguments(["-Zunstable-options", "--format=json"]);
        // libtest allows JSON whenever this is set. The compiler allows unstable code only in the crate that it names.
        plan.set("RUSTC_BOOTSTRAP", "no_such_crate");
        if !task_spec.contract.sandbox.network {
            plan.set("CARGO_NET_OFFLINE", "true");
        }
        plan.logs_through_its_report = true;
        plan.files.extend(
            blanked(request).map(|path| (task_spec.workspace.join(path), BLANK_TARGET.into())),
        );
        Ok(plan)
    }

    fn parse(&self, request: &Request<'_>, finished: &Finished) -> Checked<Parsed> {
        let (report, log, broken) = events::read(request, finished);
        // Cargo stops at the first target that doesn't compile, which must not hide how all the others go.
        let can_go_on = !broken.is_empty() && blanked(request).all(|path| !broken.contains(path));
        Ok(Parsed {
            report,
            log,
            rest: if can_go_on { Rest::AllBut(broken) } else { Rest::Nothing },
        })
    }

    fn command_by_hand(&self, scope: &dyn Scope, tests: &[&Test]) -> String {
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

/// The test targets that get a stand-in. Cargo refuses a manifest that names a target whose file is held back.
fn blanked<'a>(request: &Request<'a>) -> impl Iterator<Item = &'a RelPath> {
    let is_hidden = |path: &RelPath| {
        request.tree_view.with_hidden_tests && request.tests_from.manifest().contains(path)
    };
    let held_back = request.tree_view.reverted.iter().filter(move |path| {
        Cargo.is_test_file(path)
            && !request.project.task_spec.baseline.manifest().contains(path)
            && !is_hidden(path)
    });
    held_back.chain(request.unbuilt)
}

/// The arguments for cargo, and those for the test programs. A choice of files runs everything.
fn arguments(scope: &dyn Scope, selection: &Selection) -> (Vec<String>, Vec<String>) {
    let mut parts =
        scope.arguments().splitn(2, |argument| argument == "--").map(<[String]>::to_vec);
    let (mut for_cargo, mut for_tests) =
        (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let chooses_packages = for_cargo.iter().any(|argument| {
        ["-p", "--package", "--workspace", "--all", "--manifest-path"]
            .contains(&argument.split('=').next().unwrap_or_default())
    });
    let root = text_of(&*scope.task_spec().baseline, scope.folder().child("Cargo.toml"));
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

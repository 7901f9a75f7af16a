//! Which of a project's files are its tests, and which of those are locked.

use super::is_named_for_tests;
use super::project_script::ProjectScript;
use super::runners::{RUNNERS, Steering, TestRunner};
use crate::command::Invocation;
use crate::lock::{self, CommandClaims};
use crate::{Code, GateError, TaskSpec, wording};
use gate_contract::{Pattern, Runner, Tests, any_match};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Report, Test};
use std::collections::BTreeSet;
use std::fs;

/// Folders whose every file belongs to the tests.
pub(crate) const TEST_FOLDERS: &[&str] =
    &["tests", "test", "__tests__", "__mocks__", "__snapshots__", "__fixtures__", "testdata"];
/// In the task spec's folder: the test files that only a run has shown.
const REPORTED_FILES: &str = "reported-test-files.json";
/// What a test's file has in its name, beside that of the file that it tests.
const TEST_MARKS: &[&str] = &[".test", ".spec", "_test", "test_"];
const MANIFESTS: &[&str] = &["package.json", "pyproject.toml", "Cargo.toml"];

pub(crate) struct TestScope<'a> {
    pub task_spec: &'a TaskSpec,
    pub settings: &'a Tests,
    pub runner: &'static dyn TestRunner,
    kind: Runner,
    /// What the command of the test runner `junit` claims. Nothing for any other.
    pub command: CommandClaims<'a>,
    pub script: ProjectScript,
    /// For the test runner: the contract's, or else those of the project's script.
    pub arguments: Vec<String>,
    /// Test files that the test runner has reported, and that their names don't give away.
    reported: BTreeSet<RelPath>,
    /// The entries of `paths` that are locked whole. In the others, the tests sit among the code.
    test_places: Vec<&'a Pattern>,
    configured: BTreeSet<RelPath>,
    /// Subpackages that are called `test` and hold no test, such as a library's tools for its users' tests.
    look_alikes: Vec<RelPath>,
    /// The baseline's test files.
    test_files: BTreeSet<RelPath>,
    /// The baseline's source files that hold tests too.
    inline_files: BTreeSet<RelPath>,
}

impl<'a> TestScope<'a> {
    /// `None` when the contract has no tests.
    pub fn of(task_spec: &'a TaskSpec) -> Option<Result<Self, GateError>> {
        let settings = task_spec.contract.tests.as_ref()?;
        let reported = fs::read(task_spec.folder.join(REPORTED_FILES)).unwrap_or_default();
        let reported = serde_json::from_slice(&reported).unwrap_or_default();
        let chosen = choose_runner(settings, &*task_spec.baseline);
        Some(chosen.map(|(kind, runner)| Self::new(task_spec, settings, kind, runner, reported)))
    }

    /// The same with the test files of `tree` that `report` shows. `None` when it knows them all.
    pub fn widened(&self, report: &Report, tree: &dyn Tree) -> Option<Self> {
        let mut found = BTreeSet::new();
        for case in &report.cases {
            let path = case.test.path();
            let is_known = || self.test_files.contains(&path) || self.holds_tests(tree, &path);
            let is_new = !found.contains(&path)
                && tree.manifest().contains(&path)
                && self.is_in_reach(&path)
                && !is_known();
            if is_new && self.runner.shows_a_test_file(tree, &case.test) {
                found.insert(path);
            }
        }
        if found.is_empty() {
            return None;
        }
        found.extend(self.reported.iter().cloned());
        Some(Self::new(self.task_spec, self.settings, self.kind, self.runner, found))
    }

    /// Lets later attempts and a relock know the reported files before any run. Without it, they only learn them anew.
    pub fn remember_reported(&self) {
        let _ = serde_json::to_vec(&self.reported)
            .map(|list| fs::write(self.task_spec.folder.join(REPORTED_FILES), list));
    }

    fn new(
        task_spec: &'a TaskSpec,
        settings: &'a Tests,
        kind: Runner,
        runner: &'static dyn TestRunner,
        reported: BTreeSet<RelPath>,
    ) -> Self {
        let command =
            CommandClaims::new(task_spec, "the tests' command", &settings.junit_command(), &[]);
        let mut script = ProjectScript::of(task_spec, kind);
        if !settings.args.is_empty() {
            script.options.clear();
        }
        let call = Invocation {
            arguments: [&settings.args[..], &script.options].concat(),
            ..Invocation::default()
        };
        let baseline = &*task_spec.baseline;
        let paths = || baseline.manifest().paths();
        let is_mixed =
            |pattern: &Pattern| has_tests_among_code(pattern, baseline, runner, &reported);
        let packages =
            paths().filter(|path| path.name() == "__init__.py").filter_map(RelPath::parent);
        let subpackages = packages.filter(|folder| {
            folder.name() == "test"
                && folder
                    .parent()
                    .is_some_and(|outer| baseline.manifest().contains(&outer.child("__init__.py")))
        });
        let mut scope = Self {
            task_spec,
            settings,
            runner,
            test_places: settings.paths.iter().filter(|pattern| !is_mixed(pattern)).collect(),
            configured: runner
                .configured_files(baseline)
                .into_iter()
                .chain(command.scripts().cloned())
                .chain(lock::loaded_by_options(&call, baseline))
                .collect(),
            kind,
            command,
            script,
            arguments: call.arguments,
            reported,
            look_alikes: subpackages
                .filter(|folder| {
                    !baseline
                        .manifest()
                        .below(folder)
                        .any(|path| runner.looks_like_tests(baseline, path))
                })
                .collect(),
            test_files: BTreeSet::new(),
            inline_files: BTreeSet::new(),
        };
        scope.test_files =
            paths().filter(|path| scope.holds_tests(baseline, path)).cloned().collect();
        scope.inline_files = paths()
            .filter(|path| !scope.is_test_material(path) && runner.has_inline_tests(baseline, path))
            .cloned()
            .collect();
        scope
    }

    /// Whether the test runner may have tests that their names don't give away.
    pub fn may_have_other_tests(&self) -> bool {
        self.runner.has_configurable_names()
            && self.task_spec.baseline.manifest().paths().any(|path| self.is_in_reach(path))
    }

    fn is_in_reach(&self, path: &RelPath) -> bool {
        self.settings.paths.is_empty() || any_match(&self.settings.paths, path.as_path())
    }

    /// Node has no configuration, so the project's script says which files are its tests.
    fn is_named_by_project(&self, path: &RelPath) -> bool {
        let by_script = || {
            crate::languages::javascript::is_script(path)
                && any_match(&self.script.test_files, path.as_path())
        };
        (self.reported.contains(path) || self.kind == Runner::Node && by_script())
            && self.is_in_reach(path)
    }

    /// With no test to lock, the delivery's own tests and configuration are all there is.
    pub fn is_self_tested(&self) -> bool {
        self.test_files.is_empty() && self.inline_files.is_empty()
    }

    /// Whether `path`, as `tree` has it, is a test file.
    pub fn holds_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        self.is_named_by_project(path)
            || self.is_test_material(path)
                && (self.runner.is_test_file(path) || self.runner.looks_like_tests(tree, path))
    }

    /// Whether `path` is a test file, or a helper, fixture or data file of the tests.
    pub fn is_test_material(&self, path: &RelPath) -> bool {
        if let Some(claimed) = self.runner.claims(path) {
            return claimed;
        }
        // The helpers and the data in a folder of reported tests are theirs too.
        let has_reported = |folder: &RelPath| {
            let first = self.reported.range(folder.child("\u{1}")..).next();
            first.is_some_and(|file| file.is_within(folder))
                && is_named_for_tests(&folder.to_string())
        };
        if self.is_named_by_project(path)
            || !self.reported.is_empty() && path.folders().any(|it| has_reported(&it))
        {
            return true;
        }
        let is_in_reach = self.is_in_reach(path);
        let is_among_tests = path.is_below_any(TEST_FOLDERS)
            && !self.look_alikes.iter().any(|folder| path.is_within(folder));
        let by_convention = self.runner.is_test_file(path) || is_among_tests;
        // When `paths` names single files, the helpers and the data around them are theirs too.
        let is_beside = |named: &Pattern| {
            RelPath::new(named.as_str())
                .into_iter()
                .flat_map(|named| named.folders())
                .any(|folder| TEST_FOLDERS.contains(&&*folder.name()) && path.is_within(&folder))
        };
        let is_in_reach = is_in_reach
            || !self.runner.is_test_file(path) && self.settings.paths.iter().any(is_beside);
        is_in_reach && by_convention
            || self.configured.contains(path)
            || any_match(self.test_places.iter().copied(), path.as_path())
                && !self.task_spec.names_as_artifact(path)
    }

    /// Whether only its name makes `path` a test file, as with a module that is called `ab_test.py`.
    pub fn is_test_in_name_only(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        let is_among_tests = path.is_below_any(TEST_FOLDERS)
            || any_match(self.test_places.iter().copied(), path.as_path());
        let holds_tests =
            || self.is_named_by_project(path) || self.runner.looks_like_tests(tree, path);
        self.runner.is_test_file(path) && !is_among_tests && !holds_tests()
    }

    /// How `path` steers the run of the locked tests, if it does.
    pub fn steering(&self, path: &RelPath) -> Option<Steering> {
        let (folder, steering) = (path.parent()?, self.runner.steering(path)?);
        let reaches_tests =
            || self.test_files.iter().chain(&self.inline_files).any(|file| file.is_within(&folder));
        let is_void = steering.unless.is_some_and(|unless| unless(&*self.task_spec.baseline, path));
        (!self.is_self_tested() && !is_void && (!steering.local || reaches_tests()))
            .then_some(steering)
    }

    /// Whether the whole of `path` is held to what the baseline has.
    pub fn is_locked(&self, path: &RelPath) -> bool {
        let baseline = &*self.task_spec.baseline;
        let is_covered = || {
            self.is_test_material(path) && !self.is_test_in_name_only(baseline, path)
                || self.steering(path).is_some_and(|steering| steering.sections.is_none())
        };
        !self.is_self_tested()
            && baseline.manifest().contains(path)
            && !self.task_spec.unlocks(path)
            && is_covered()
    }

    /// Whether `path` is code under test, as opposed to the tests and what belongs to them.
    pub fn is_source(&self, path: &RelPath) -> bool {
        !self.is_test_material(path)
            && self.runner.steering(path).is_none()
            && !self.command.is_steered_by(path)
    }

    pub fn locked_files(&self) -> impl Iterator<Item = &RelPath> {
        self.task_spec
            .baseline
            .manifest()
            .paths()
            .filter(|path| self.is_locked(path) || self.inline_files.contains(path))
    }

    /// The baseline's files that hold tests, inline ones included.
    pub fn files_with_tests(&self) -> impl Iterator<Item = &RelPath> {
        self.test_files.iter().chain(&self.inline_files)
    }

    /// The tests that the text of `path` declares.
    pub fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Test> {
        self.runner
            .declared_tests(tree, path)
            .into_iter()
            .map(|declared| Test { file: path.to_string(), name: declared.name })
            .collect()
    }

    /// The files and folders of `paths` in which a runner should look for tests, given all the files in `tree`.
    pub fn roots(&self, tree: &dyn Tree) -> Vec<RelPath> {
        let mut roots = BTreeSet::new();
        for pattern in &self.settings.paths {
            let holding = tree
                .manifest()
                .paths()
                .filter(|path| pattern.matches(path.as_path()) && self.holds_tests(tree, path));
            let outermost = |path: &RelPath| {
                path.folders().take_while(|folder| pattern.matches(folder.as_path())).last()
            };
            roots.extend(holding.map(|path| outermost(path).unwrap_or_else(|| path.clone())));
        }
        roots
            .iter()
            .filter(|root| !root.folders().any(|folder| roots.contains(&folder)))
            .cloned()
            .collect()
    }

    pub fn command_by_hand(&self) -> String {
        self.runner.command_by_hand(self, &[])
    }

    /// A slip in `paths` would leave the real tests unlocked and unrun.
    pub fn misspelled_path(&self) -> Option<String> {
        let manifest = self.task_spec.baseline.manifest();
        let tests = manifest.paths().filter(|path| {
            self.runner.is_test_file(path) && !any_match(&self.settings.paths, path.as_path())
        });
        let places: BTreeSet<String> = tests
            .flat_map(|path| path.folders().chain([path.clone()]))
            .map(|place| place.to_string())
            .collect();
        let mut unmatched = self
            .settings
            .paths
            .iter()
            .filter(|pattern| !manifest.paths().any(|path| pattern.matches(path.as_path())));
        unmatched.find_map(|pattern| {
            let is_near = |place: &&String| {
                !place.is_empty()
                    && strsim::damerau_levenshtein(
                        &place.to_lowercase(),
                        &pattern.as_str().to_lowercase(),
                    ) <= 1
            };
            places.iter().find(is_near).map(|place| {
                format!(
                    "`tests.paths` has `{pattern}`, which matches no file. Did you mean `{place}`?"
                )
            })
        })
    }
}

/// Whether an entry of `paths` has code under test too, so that only its tests are to be locked.
fn has_tests_among_code(
    pattern: &Pattern,
    baseline: &dyn Tree,
    runner: &dyn TestRunner,
    reported: &BTreeSet<RelPath>,
) -> bool {
    let (name, manifest) = (pattern.as_str().trim_end_matches(['*', '/']), baseline.manifest());
    if matches!(name, "" | "." | "src") {
        return true;
    }
    let folder = RelPath::new(name).unwrap_or_default();
    let is_a_package = manifest.has_folder(&folder.child("src"))
        && MANIFESTS.iter().any(|file| manifest.contains(&folder.child(file)));
    let is_beside_its_subject = |test: &RelPath| {
        let subject =
            TEST_MARKS.iter().fold(test.name().into_owned(), |name, mark| name.replace(mark, ""));
        let has_subject =
            test.parent().is_some_and(|folder| manifest.contains(&folder.child(&subject)));
        subject != test.name()
            && has_subject
            && test.is_below_any(&["src", "lib", "packages"])
            && !test.is_below_any(TEST_FOLDERS)
    };
    let holds_tests = |path: &RelPath| {
        let has_examples = || {
            baseline
                .text(path)
                .ok()
                .flatten()
                .is_some_and(|text| !runner.examples(path, &text).is_empty())
        };
        runner.is_test_file(path)
            || reported.contains(path)
            || runner.has_inline_tests(baseline, path)
            || matches!(path.extension(), "py" | "rs") && has_examples()
    };
    let mut below =
        manifest.paths().filter(|path| **path != folder && pattern.matches(path.as_path()));
    if is_named_for_tests(name) && !is_a_package {
        below.any(is_beside_its_subject)
    } else {
        below.any(holds_tests)
    }
}

fn choose_runner(
    settings: &Tests,
    baseline: &dyn Tree,
) -> Result<(Runner, &'static dyn TestRunner), GateError> {
    let named = settings.named_runner();
    let mut candidates: Vec<_> = RUNNERS
        .iter()
        .filter(|(name, runner)| {
            named.map_or_else(|| runner.is_used_by(baseline), |named| named == *name)
        })
        .collect();
    let has_tests = |runner: &dyn TestRunner| {
        let mut paths = baseline
            .manifest()
            .paths()
            .filter(|path| settings.paths.is_empty() || any_match(&settings.paths, path.as_path()));
        paths.any(|path| runner.is_test_file(path) || runner.has_inline_tests(baseline, path))
    };
    if candidates.len() > 1 && candidates.iter().any(|(_, runner)| has_tests(*runner)) {
        candidates.retain(|(_, runner)| has_tests(*runner));
    }
    let reason = match candidates[..] {
        [chosen] => return Ok(*chosen),
        [] => "the project's files don't tell which test runner it uses".to_owned(),
        _ => format!(
            "the project could use any of {}",
            wording::some_of(candidates.iter().map(|(name, _)| name))
        ),
    };
    Err(GateError::new(Code::ToolMissing, reason, "Set `runner` under [tests] in the contract."))
}

/// The runners that a project seems to use, the one with the most tests first.
pub fn likely_runners(tree: &dyn Tree) -> Vec<Runner> {
    let scripts = scripts_of(tree);
    let used =
        RUNNERS.iter().filter(|(_, runner)| runner.is_used_by(tree)).map(|(name, runner)| {
            let with_tests = tree
                .manifest()
                .paths()
                .filter(|path| runner.is_test_file(path) || runner.has_inline_tests(tree, path));
            // Of those that share their files' names, the one that the project's scripts run.
            let is_named = scripts.contains(&name.to_string());
            (*name, with_tests.count(), is_named)
        });
    let mut used: Vec<_> = used.collect();
    used.sort_by_key(|&(name, files, is_named)| {
        std::cmp::Reverse((files > 0, is_named && name != Runner::Node, files))
    });
    let has_tests = used.first().is_some_and(|(_, files, _)| *files > 0);
    used.into_iter()
        .filter(|(_, files, _)| *files > 0 || !has_tests)
        .map(|(name, ..)| name)
        .collect()
}

fn scripts_of(tree: &dyn Tree) -> String {
    let text = tree.text_or_empty(&RelPath::default().child("package.json"));
    serde_json::from_str::<serde_json::Value>(&text)
        .map(|manifest| manifest["scripts"]["test"].to_string())
        .unwrap_or_default()
}

/// Whether a file with this name can steer any test runner.
pub fn steers_a_runner(path: &RelPath) -> bool {
    RUNNERS.iter().any(|(_, runner)| runner.steering(path).is_some())
}

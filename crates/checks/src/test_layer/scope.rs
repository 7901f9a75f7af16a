//! Which of a project's files are its tests, and which of those are locked.

use super::project_script::ProjectScript;
use super::runner_choice::choose_runner;
use crate::lock;
use crate::lock::CommandClaims;
use gate_contract::{Pattern, Tests, any_match};
use gate_ecosystem::{
    Invocation, Languages, Scope, Steering, TEST_FOLDERS, TestRunner, is_named_for_tests,
};
use gate_exec::TaskSpec;
use gate_snapshot::{Digest, RelPath, Tree};
use gate_verdict::GateError;
use gate_verdict::report::{Report, Test};
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

/// What a test's file has in its name, beside that of the file that it tests.
const TEST_MARKS: &[&str] = &[".test", ".spec", "_test", "test_"];

pub(crate) struct TestScope<'a> {
    pub task_spec: &'a TaskSpec,
    pub settings: &'a Tests,
    pub runner: &'static dyn TestRunner,
    pub languages: &'static Languages,
    /// What the contract's own command for the tests claims, if it has one.
    pub command: CommandClaims<'a>,
    pub script: ProjectScript,
    call: Invocation,
    /// Test files that the test runner has reported, and that their names don't give away.
    reported: BTreeSet<RelPath>,
    /// The entries of `paths` that are locked whole. In the others, the tests sit among the code.
    test_places: Vec<&'a Pattern>,
    configured: BTreeSet<RelPath>,
    /// The folders of other suites that lie inside this one's.
    inner_suites: Vec<RelPath>,
    /// Subpackages that are called `test` and hold no test, such as a library's tools for its users' tests.
    look_alikes: Vec<RelPath>,
    /// The baseline's test files.
    test_files: BTreeSet<RelPath>,
    /// The baseline's source files that hold tests too.
    inline_files: BTreeSet<RelPath>,
    /// No file holds tests, but the command runs a recipe or a package script, which is then the test.
    is_all_in_a_recipe: bool,
}

impl<'a> TestScope<'a> {
    /// `None` unless `task_spec` is that of a suite.
    pub fn of(
        task_spec: &'a TaskSpec,
        languages: &'static Languages,
    ) -> Option<Result<Self, GateError>> {
        let settings = task_spec.suite.as_ref()?;
        let reported = fs::read(reported_files(task_spec)).unwrap_or_default();
        let reported = serde_json::from_slice(&reported).unwrap_or_default();
        let chosen = choose_runner(settings, languages, &*task_spec.baseline);
        Some(chosen.map(|runner| Self::new(task_spec, settings, languages, runner, reported)))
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
        Some(Self::new(self.task_spec, self.settings, self.languages, self.runner, found))
    }

    /// Lets later attempts and a relock know the reported files before any run. Without it, they only learn them anew.
    pub fn remember_reported(&self) {
        let _ = serde_json::to_vec(&self.reported)
            .map(|list| fs::write(reported_files(self.task_spec), list));
    }

    fn new(
        task_spec: &'a TaskSpec,
        settings: &'a Tests,
        languages: &'static Languages,
        runner: &'static dyn TestRunner,
        reported: BTreeSet<RelPath>,
    ) -> Self {
        let command = CommandClaims::new(
            task_spec,
            languages,
            "the tests' command",
            &settings.folder().command_from_the_top(&settings.own_command()),
            &[],
        );
        let mut script = ProjectScript::of(task_spec, languages, runner);
        if !settings.args.is_empty() {
            script.options.clear();
        }
        let call = languages
            .call_with([&settings.args[..], &script.options].concat())
            .in_folder(&task_spec.project_folder);
        let baseline = &*task_spec.baseline;
        let paths = || baseline.manifest().paths();
        let is_mixed = |pattern: &Pattern| {
            has_tests_among_code(pattern, task_spec, languages, runner, &reported)
        };
        let packages =
            paths().filter(|path| languages.is_a_module_marker(path)).filter_map(RelPath::parent);
        let subpackages = packages.filter(|folder| {
            folder.name() == "test"
                && folder.parent().is_some_and(|outer| languages.is_a_module(baseline, &outer))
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
                .chain(lock::loaded_by_options(languages, &call, baseline))
                .chain(runner.files_named_by(&call, baseline))
                .collect(),
            inner_suites: (task_spec.contract.tests.iter())
                .filter_map(|other| RelPath::new(other.folder().as_path()))
                .filter(|it| {
                    it.is_within(&task_spec.project_folder) && *it != task_spec.project_folder
                })
                .collect(),
            languages,
            command,
            script,
            call,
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
            is_all_in_a_recipe: false,
        };
        scope.test_files =
            paths().filter(|path| scope.holds_tests(baseline, path)).cloned().collect();
        scope.inline_files = paths()
            .filter(|path| scope.is_in_its_folder(path))
            .filter(|path| !scope.is_test_material(path) && runner.has_inline_tests(baseline, path))
            .cloned()
            .collect();
        scope.is_all_in_a_recipe = scope.is_self_tested()
            && !runner.reports_each_test()
            && paths().any(|path| scope.command.is_steered_by(path));
        scope
    }

    /// Whether the test runner may have tests that their names don't give away.
    pub fn may_have_other_tests(&self) -> bool {
        self.runner.has_configurable_names()
            && self.task_spec.baseline.manifest().paths().any(|path| self.is_in_reach(path))
    }

    fn is_in_reach(&self, path: &RelPath) -> bool {
        self.is_in_its_folder(path)
            && (self.settings.paths.is_empty() || any_match(&self.settings.paths, path.as_path()))
    }

    /// Whether `path` is in the suite's folder, and not in that of another suite further down.
    fn is_in_its_folder(&self, path: &RelPath) -> bool {
        path.is_within(self.folder()) && !self.inner_suites.iter().any(|it| path.is_within(it))
    }

    /// A folder of tests above the suite's own has helpers that several suites share.
    fn is_shared_helper(&self, path: &RelPath) -> bool {
        let is_shared = |folder: RelPath| {
            TEST_FOLDERS.contains(&&*folder.name())
                && folder.parent().is_some_and(|outer| self.folder().is_within(&outer))
        };
        !path.is_within(self.folder())
            && !self.runner.is_test_file(path)
            && path.folders().any(is_shared)
    }

    /// Whether a run or the project's test script has shown `path` to be a test file.
    fn is_named_by_project(&self, path: &RelPath) -> bool {
        let by_script = || {
            self.runner.takes_from_the_script(path)
                && any_match(&self.script.test_files, path.as_path())
        };
        (self.reported.contains(path) || by_script()) && self.is_in_reach(path)
    }

    /// Whether `path` is a test file, or a helper, fixture or data file of the tests.
    pub fn is_test_material(&self, path: &RelPath) -> bool {
        if !self.is_in_its_folder(path) {
            return self.configured.contains(path) || self.is_shared_helper(path);
        }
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

    pub fn locked_files(&self) -> impl Iterator<Item = &RelPath> {
        self.task_spec
            .baseline
            .manifest()
            .paths()
            .filter(|path| self.is_locked(path) || self.inline_files.contains(path))
    }

    /// The tests that the text of `path` declares.
    pub fn declared_tests(&self, tree: &dyn Tree, path: &RelPath) -> Vec<Test> {
        self.runner
            .declared_tests(tree, path)
            .into_iter()
            .map(|declared| Test { file: path.to_string(), name: declared.name })
            .collect()
    }

    /// As it is typed at the top of the workspace. It runs `tests` or, with none, all.
    pub fn command_by_hand(&self, tests: &[&Test]) -> String {
        self.settings.folder().command_from_the_top(&self.runner.command_by_hand(self, tests))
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

impl Scope for TestScope<'_> {
    fn task_spec(&self) -> &TaskSpec {
        self.task_spec
    }

    fn settings(&self) -> &Tests {
        self.settings
    }

    fn call(&self) -> &Invocation {
        &self.call
    }

    fn is_self_tested(&self) -> bool {
        self.test_files.is_empty() && self.inline_files.is_empty() && !self.is_all_in_a_recipe
    }

    fn holds_tests(&self, tree: &dyn Tree, path: &RelPath) -> bool {
        self.is_named_by_project(path)
            || self.is_in_its_folder(path)
                && self.is_test_material(path)
                && (self.runner.is_test_file(path) || self.runner.looks_like_tests(tree, path))
    }

    fn is_locked(&self, path: &RelPath) -> bool {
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

    fn is_source(&self, path: &RelPath) -> bool {
        !self.is_test_material(path)
            && self.runner.steering(path).is_none()
            && !self.command.is_steered_by(path)
    }

    fn files_with_tests(&self) -> Box<dyn Iterator<Item = &RelPath> + '_> {
        Box::new(self.test_files.iter().chain(&self.inline_files))
    }

    fn roots(&self, tree: &dyn Tree) -> Vec<RelPath> {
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
}

/// Where the test files are noted that only a run has shown.
fn reported_files(task_spec: &TaskSpec) -> PathBuf {
    let name = task_spec.suite.as_ref().and_then(|suite| suite.name.as_ref());
    let suffix = name.map(|name| format!("-{}", Digest::of(name).hex())).unwrap_or_default();
    task_spec.folder.join(format!("reported-test-files{suffix}.json"))
}

/// Whether an entry of `paths` has code under test too, so that only its tests are to be locked.
fn has_tests_among_code(
    pattern: &Pattern,
    task_spec: &TaskSpec,
    languages: &Languages,
    runner: &dyn TestRunner,
    reported: &BTreeSet<RelPath>,
) -> bool {
    let (baseline, top) = (&*task_spec.baseline, &task_spec.project_folder);
    let (name, manifest) = (pattern.as_str().trim_end_matches(['*', '/']), baseline.manifest());
    let folder = RelPath::new(name).unwrap_or_default();
    if folder == *top || folder == top.child("src") {
        return true;
    }
    let is_a_package = manifest.has_folder(&folder.child("src"))
        && languages
            .all(|it| it.layout.manifests)
            .any(|file| manifest.contains(&folder.child(file)));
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
            || languages.syntax_of(path).may_have_examples && has_examples()
    };
    let mut below =
        manifest.paths().filter(|path| **path != folder && pattern.matches(path.as_path()));
    if is_named_for_tests(name) && !is_a_package {
        below.any(is_beside_its_subject)
    } else {
        below.any(holds_tests)
    }
}

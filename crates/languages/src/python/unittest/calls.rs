//! What Python is asked to run: unittest's own command line, or a script or a module that runs unittest's suites.

use gate_ecosystem::{Invocation, SAMPLE_FOLDERS, Scope, text_of};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;

pub(super) const MANAGE: &str = "manage.py";

/// Python's arguments.
pub(super) struct Call {
    /// The interpreter's own, such as `-Wa`.
    pub options: Vec<String>,
    /// `-m` and a module, or a script, and then what that is given.
    pub words: Vec<String>,
}

impl Call {
    /// From `args`, which are unittest's unless they start with a script or `-m`.
    pub fn of(arguments: &[String], tree: &dyn Tree, folder: &RelPath) -> Self {
        let mut start = 0;
        while let Some(word) = arguments.get(start)
            && (word.starts_with("-W") || word.starts_with("-X"))
        {
            start += if word.len() == 2 { 2 } else { 1 };
        }
        let (options, rest) = arguments.split_at(start.min(arguments.len()));
        // unittest takes the path of a module too, which does nothing when it is run as a script.
        let is_a_script = |word: &String| {
            let text = folder.resolve(word).map(|path| text_of(tree, path)).unwrap_or_default();
            let is_only_tests = text.contains("def test") && !text.contains("main(");
            (word.ends_with(".py") || text.starts_with("#!")) && !is_only_tests
        };
        let is_whole = rest.first().is_some_and(|word| word == "-m" || is_a_script(word));
        let start: &[&str] = if is_whole { &[] } else { &["-m", "unittest"] };
        let words = start.iter().map(|word| (*word).to_owned()).chain(rest.iter().cloned());
        Self { options: options.to_vec(), words: words.collect() }
    }

    pub fn is_unittest(&self) -> bool {
        self.words.starts_with(&["-m".to_owned(), "unittest".to_owned()])
    }

    /// Whether it only chooses options, and leaves it to the gate to find the tests.
    fn names_no_tests(&self) -> bool {
        self.is_unittest() && self.words[2..].iter().all(|word| word.starts_with('-'))
    }
}

/// What runs the suite. `more_files` are test files that the baseline may not have, and `has_file` knows all the files.
pub(super) fn for_suite<'a>(
    scope: &'a dyn Scope,
    more_files: impl Iterator<Item = (&'a dyn Tree, &'a RelPath)>,
    has_file: impl Fn(&RelPath) -> bool,
) -> Vec<Call> {
    let (baseline, folder) = (&*scope.task_spec().baseline as &dyn Tree, scope.folder());
    let given = Call::of(scope.arguments(), baseline, folder);
    if !given.names_no_tests() {
        return vec![given];
    }
    let with = |start: &[&str]| {
        let words = start.iter().map(|word| (*word).to_owned()).chain(given.words[2..].to_vec());
        Call { options: given.options.clone(), words: words.collect() }
    };
    if baseline.manifest().contains(&folder.child(MANAGE)) {
        return vec![with(&[MANAGE, "test"])];
    }
    // Discovery goes only into packages, so it needs a start in each folder from which tests are imported.
    let mut starts = BTreeSet::new();
    for (tree, path) in scope.files_with_tests().map(|path| (baseline, path)).chain(more_files) {
        let name = path.name();
        let pattern = if name.starts_with("test") { "test*.py" } else { "*_test.py" };
        let is_found =
            name.ends_with(".py") && (name.starts_with("test") || name.ends_with("_test.py"));
        let is_outside_a_package =
            |it: &RelPath| it == folder || !has_file(&it.child("__init__.py"));
        let start = (path.folders().find(is_outside_a_package).unwrap_or_default(), pattern);
        let has_cases =
            || ["unittest", "TestCase"].iter().any(|word| text_of(tree, path).contains(word));
        if is_found && !starts.contains(&start) && !path.is_below_any(SAMPLE_FOLDERS) && has_cases()
        {
            starts.insert(start);
        }
    }
    if starts.is_empty() {
        return vec![given];
    }
    let discovery = |(start, pattern): (RelPath, &str)| {
        let (start, mut words) = (scope.as_typed(&start), vec!["-m", "unittest", "discover"]);
        if !start.is_empty() {
            words.extend(["-s", &start]);
        }
        if !pattern.starts_with("test") {
            words.extend(["-p", pattern]);
        }
        with(&words)
    };
    starts.into_iter().map(discovery).collect()
}

/// The `args` for a command of the project's, if that starts unittest or Django's test runner.
pub(super) fn arguments_of(call: &Invocation) -> Option<Vec<String>> {
    let is_python = call.name().starts_with("python");
    let mut words = call.arguments.clone();
    if call.name() == "django-admin" {
        words.splice(..0, ["-m", "django"].map(String::from));
    } else if call.name() == "unittest" {
        words.splice(..0, ["-m", "unittest"].map(String::from));
    } else if !is_python {
        words.insert(0, call.program.clone());
    }
    let is_manage = |word: &str| word.rsplit('/').next() == Some(MANAGE);
    let start = words.iter().position(|word| word == "-m" || is_manage(word))?;
    let runs_tests = match &words[start..] {
        [first, module, ..] if first == "-m" && module == "unittest" => true,
        [first, module, command, ..] if first == "-m" => module == "django" && command == "test",
        [_, command, ..] => command == "test",
        _ => false,
    };
    if !runs_tests || start > 0 && !is_python {
        return None;
    }
    // Only the options for warnings and for development mode bear on how tests go.
    let options = words[..start]
        .iter()
        .filter(|word| !word.starts_with('-') || word.starts_with("-W") || word.starts_with("-X"));
    Some(options.chain(&words[start..]).filter(|word| !word.contains('$')).cloned().collect())
}

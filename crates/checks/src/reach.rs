//! All that a command runs, through package scripts, makefiles and the scripts that those call.

use gate_contract::Pattern;
use gate_ecosystem::{
    Claim, CommandReach, Invocation, Languages, TaskReader, TaskStep, is_named_for_tests,
};
use gate_exec::TaskSpec;
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;
use std::path::Path;

/// Scripts may call each other in a circle, with other arguments each time.
const MOST_INVOCATIONS: usize = 5000;
const DEEPEST_CALL: usize = 16;
const TOOLING_FOLDERS: &[&str] =
    &["scripts", "script", "tools", "tooling", "ci", ".ci", ".github", "hack", "lint"];
const PRODUCT_FOLDERS: &[&str] = &["src", "lib", "app", "cmd"];
const PRODUCT_NAMES: &[&str] = &["index", "main", "app", "server", "cli"];

#[derive(Default)]
pub(crate) struct Reach {
    pub invocations: Vec<Invocation>,
    /// The files that it runs as scripts, without those that are the code under test.
    pub scripts: BTreeSet<RelPath>,
    pub tests: BTreeSet<RelPath>,
    /// Those that it would run, if they existed.
    pub absent_scripts: BTreeSet<RelPath>,
    /// The files, and the folders of nothing but tests, that it is told to take tests from.
    pub test_places: BTreeSet<RelPath>,
    /// Each has followed the tasks of its own kind that the command runs.
    task_readers: Vec<Box<dyn TaskReader>>,
    /// The words of scripts and task files that are not read as commands. Any of them may be a program that is run.
    mentioned: BTreeSet<String>,
}

/// What has the line that names a script. The further from the contract, the likelier the script is the code under test.
#[derive(Clone, Copy)]
enum Caller<'a> {
    Contract,
    /// A package script or a makefile.
    TaskRunner,
    Script(&'a RelPath),
}

struct Walk<'a> {
    languages: &'static Languages,
    tree: &'a dyn Tree,
    workspace: &'a Path,
    reach: Reach,
    depth: usize,
    lists_tests: bool,
}

/// All the calls that `line` leads to in the baseline, through scripts and task runners.
pub fn calls_of(
    task_spec: &TaskSpec,
    languages: &'static Languages,
    line: &str,
) -> Vec<Invocation> {
    Reach::invocations_of(languages, line, &*task_spec.baseline, &task_spec.workspace)
}

impl Reach {
    /// `workspace` is where `tree` is mounted, for the paths that `line` has in full.
    pub fn of(
        languages: &'static Languages,
        line: &str,
        tree: &dyn Tree,
        workspace: &Path,
    ) -> Self {
        Walk { languages, tree, workspace, reach: Self::default(), depth: 0, lists_tests: true }
            .start(line)
    }

    /// Quicker, since it does not search the tree for tests.
    pub fn invocations_of(
        languages: &'static Languages,
        line: &str,
        tree: &dyn Tree,
        workspace: &Path,
    ) -> Vec<Invocation> {
        Walk { languages, tree, workspace, reach: Self::default(), depth: 0, lists_tests: false }
            .start(line)
            .invocations
    }

    pub fn scripts_and_tests(&self) -> impl Iterator<Item = &RelPath> {
        self.scripts.iter().chain(&self.tests)
    }

    /// What the tasks that it runs claim of `path`.
    pub fn claims_of_tasks(&self, path: &RelPath, role: &str) -> Vec<Claim<'_>> {
        self.task_readers.iter().flat_map(|reader| reader.claims(path, role)).collect()
    }

    pub fn has_read_tasks_in(&self, path: &RelPath) -> bool {
        self.task_readers.iter().any(|reader| reader.has_read(path))
    }

    pub fn for_languages(&self) -> CommandReach<'_> {
        CommandReach { invocations: &self.invocations, scripts: &self.scripts, tests: &self.tests }
    }

    /// Whether it runs this program, or has it as a word of a command, as in `cargo clippy` and `xargs eslint`.
    pub fn uses(&self, tool: &str) -> bool {
        self.mentioned.contains(tool)
            || self
                .invocations
                .iter()
                .any(|invocation| invocation.tool() == tool || invocation.has(tool))
    }
}

impl Walk<'_> {
    fn start(mut self, line: &str) -> Reach {
        self.reach.task_readers =
            self.languages.all(|it| it.task_readers).map(|new| new()).collect();
        self.follow_line(line, &self.languages.call_with(Vec::new()), Caller::Contract);
        self.reach
    }

    fn follow_line(&mut self, line: &str, around: &Invocation, caller: Caller<'_>) {
        if self.depth == DEEPEST_CALL || self.reach.invocations.len() > MOST_INVOCATIONS {
            return;
        }
        self.depth += 1;
        for mut invocation in around.calls_in(line) {
            if let Ok(inside) = invocation.folder.strip_prefix(self.workspace) {
                invocation.folder = inside.to_owned();
            }
            self.follow(invocation, caller);
        }
        self.depth -= 1;
    }

    fn follow(&mut self, invocation: Invocation, caller: Caller<'_>) {
        self.reach.invocations.push(invocation.clone());
        if let Some(line) = invocation.inner_line() {
            self.follow_line(line, &invocation, caller);
        }
        let readers = self.reach.task_readers.iter_mut();
        let steps: Vec<TaskStep> = readers
            .flat_map(|reader| reader.follow(&invocation, self.tree, self.workspace))
            .collect();
        for step in steps {
            match step {
                TaskStep::Line(line, around) => {
                    self.follow_line(&line, &around, Caller::TaskRunner)
                }
                TaskStep::Program(program) => self.follow(program, caller),
                TaskStep::Text(text) => self.note_mentions(&text),
            }
        }
        if self.lists_tests
            && let Some(is_test) = invocation.rule_for_test_files()
        {
            for target in invocation.test_targets().unwrap_or_default() {
                self.add_tests(&target, is_test);
            }
        }
        for written in invocation.scripts() {
            let script = self.in_workspace(&written);
            if script.as_ref().is_none_or(|script| !self.tree.manifest().contains(script)) {
                self.add_likely_scripts(&written, &invocation, caller);
            }
            let Some(script) = script else { continue };
            for file in self.tree.follow_links(&script).into_iter().chain([script]) {
                self.add_script(file, &invocation, caller);
            }
        }
    }

    /// Only a shell can tell where `"$ROOT/ci/lint.sh"` is, or where a `cd` has led. So any script that ends so is meant.
    fn add_likely_scripts(&mut self, written: &Path, invocation: &Invocation, caller: Caller<'_>) {
        let written = written.strip_prefix(&invocation.folder).unwrap_or(written).to_string_lossy();
        let is_computed = written.contains(['$', '*']) || !invocation.folder.as_os_str().is_empty();
        let is_literal = |name: &&str| !name.contains(['$', ')']) && *name != "..";
        let mut tail: Vec<&str> =
            written.rsplit('/').take_while(is_literal).filter(|name| *name != ".").collect();
        tail.reverse();
        let tail = tail.join("/");
        if !is_computed || !tail.contains(['.', '/']) || written.starts_with('/') {
            return;
        }
        let Ok(pattern) = format!("**/{tail}").parse::<Pattern>() else { return };
        // A guess must not lock the code under test, so it counts as little as a script's own call.
        let (tree, root) = (self.tree, RelPath::default());
        let caller = if let Caller::Script(_) = caller { caller } else { Caller::Script(&root) };
        for script in tree.manifest().paths().filter(|path| pattern.matches(path.as_path())) {
            self.add_script(script.clone(), invocation, caller);
        }
    }

    fn note_mentions(&mut self, text: &str) {
        let words = text.split(|c: char| !(c.is_alphanumeric() || "-_".contains(c)));
        self.reach.mentioned.extend(words.map(str::to_owned));
    }

    /// In a folder that holds code too, only the tests judge.
    fn add_tests(&mut self, target: &Path, is_test: fn(&RelPath) -> bool) {
        let Some(target) = self.in_workspace(target) else { return };
        let written = if target.is_root() { ".".to_owned() } else { target.to_string() };
        let Ok(pattern) = written.parse::<Pattern>() else { return };
        let is_for_tests = is_named_for_tests(&written);
        let files = self.tree.manifest().paths().filter(|path| pattern.matches(path.as_path()));
        self.reach.tests.extend(
            files.filter(|path| is_for_tests || **path == target || is_test(path)).cloned(),
        );
        if is_for_tests || !target.extension().is_empty() {
            self.reach.test_places.insert(target);
        }
    }

    fn add_script(&mut self, script: RelPath, invocation: &Invocation, caller: Caller<'_>) {
        if !self.judges(&script, caller) {
            return;
        }
        if !self.tree.manifest().contains(&script) {
            self.reach.absent_scripts.insert(script);
            return;
        }
        if !self.reach.scripts.insert(script.clone()) {
            return;
        }
        let text = self.tree.text_or_empty(&script);
        let first_line = text.lines().next().unwrap_or_default();
        if script.extension() == "sh"
            || first_line.starts_with("#!") && first_line.trim_end().ends_with("sh")
        {
            self.follow_line(&with_own_folder(&text, &script), invocation, Caller::Script(&script));
        } else {
            self.note_mentions(&text);
        }
        for imported in self.languages.local_imports(self.tree, &script) {
            self.add_script(imported, invocation, Caller::Script(&script));
        }
    }

    /// Whether `script` is a part of what judges, as opposed to the code under test.
    fn judges(&self, script: &RelPath, caller: Caller<'_>) -> bool {
        let is_tooling = script.is_below_any(TOOLING_FOLDERS)
            && !script.is_below_any(PRODUCT_FOLDERS)
            || is_named_for_tests(&script.to_string());
        match caller {
            Caller::Contract => true,
            Caller::TaskRunner => {
                is_tooling && !self.is_entry_point(script) || !self.is_product(script)
            }
            Caller::Script(calling) => {
                let is_beside = script.parent() == calling.parent() && script.folders().count() > 1;
                if self.is_product(calling) {
                    is_named_for_tests(&script.to_string())
                } else {
                    is_tooling || is_beside
                }
            }
        }
    }

    fn is_product(&self, script: &RelPath) -> bool {
        let stem = script.as_path().file_stem().unwrap_or_default().to_string_lossy();
        let is_in_a_package =
            script.parent().is_some_and(|folder| self.languages.is_a_module(self.tree, &folder));
        let is_apart =
            script.is_below_any(TOOLING_FOLDERS) || is_named_for_tests(&script.to_string());
        script.is_below_any(PRODUCT_FOLDERS)
            || !is_apart
                && (is_in_a_package
                    || PRODUCT_NAMES.contains(&&*stem)
                    || self.languages.lists(&stem, |it| it.layout.product_names))
            || self.is_entry_point(script)
    }

    fn is_entry_point(&self, script: &RelPath) -> bool {
        self.languages.iter().any(|it| (it.layout.is_entry_point)(self.tree, script))
    }

    fn in_workspace(&self, path: &Path) -> Option<RelPath> {
        RelPath::new(path.strip_prefix(self.workspace).unwrap_or(path))
    }
}

/// `text` with the usual ways in which a shell script names its own folder written out.
fn with_own_folder(text: &str, script: &RelPath) -> String {
    let folder = format!("./{}", script.parent().unwrap_or_default());
    let spellings =
        [r#"$(dirname "$0")"#, "$(dirname $0)", r#"$(dirname "${BASH_SOURCE[0]}")"#, "${0%/*}"];
    spellings.iter().fold(text.to_owned(), |text, spelling| text.replace(spelling, &folder))
}

//! All that a command runs, through package scripts, makefiles and the scripts that those call.

use super::makefile::MakeCall;
use super::{Invocation, invocations, package_scripts, tasks};
use crate::languages;
use crate::test_layer::{RUNNERS, is_named_for_tests};
use gate_contract::{Pattern, Runner};
use gate_snapshot::{RelPath, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Scripts may call each other in a circle, with other arguments each time.
const MOST_INVOCATIONS: usize = 5000;
const DEEPEST_CALL: usize = 16;
const TOOLING_FOLDERS: &[&str] =
    &["scripts", "script", "tools", "tooling", "ci", ".ci", ".github", "hack", "lint"];
const PRODUCT_FOLDERS: &[&str] = &["src", "lib", "app", "cmd"];
const PRODUCT_NAMES: &[&str] = &["index", "main", "__main__", "app", "server", "cli", "manage"];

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
    /// The names of the scripts that it runs, by their `package.json`.
    pub package_scripts: BTreeMap<RelPath, BTreeSet<String>>,
    pub make_calls: Vec<MakeCall>,
    /// Where `pyproject.toml` defines each task that it runs.
    pub task_keys: BTreeSet<Vec<String>>,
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
    tree: &'a dyn Tree,
    workspace: &'a Path,
    reach: Reach,
    depth: usize,
    lists_tests: bool,
}

impl Reach {
    /// `workspace` is where `tree` is mounted, for the paths that `line` has in full.
    pub fn of(line: &str, tree: &dyn Tree, workspace: &Path) -> Self {
        Walk { tree, workspace, reach: Self::default(), depth: 0, lists_tests: true }.start(line)
    }

    /// Quicker, since it does not search the tree for tests.
    pub fn invocations_of(line: &str, tree: &dyn Tree, workspace: &Path) -> Vec<Invocation> {
        Walk { tree, workspace, reach: Self::default(), depth: 0, lists_tests: false }
            .start(line)
            .invocations
    }

    pub fn scripts_and_tests(&self) -> impl Iterator<Item = &RelPath> {
        self.scripts.iter().chain(&self.tests)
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
        self.follow_line(line, &Invocation::default(), Caller::Contract);
        self.reach
    }

    fn follow_line(&mut self, line: &str, around: &Invocation, caller: Caller<'_>) {
        if self.depth == DEEPEST_CALL || self.reach.invocations.len() > MOST_INVOCATIONS {
            return;
        }
        self.depth += 1;
        for mut invocation in invocations(line, around) {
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
        if matches!(invocation.name(), "make" | "gmake") {
            self.follow_make(&invocation);
        }
        self.follow_package_scripts(&invocation, caller);
        self.follow_tasks(&invocation);
        for target in invocation.test_targets().filter(|_| self.lists_tests).unwrap_or_default() {
            self.add_tests(&target, &invocation);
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

    fn follow_tasks(&mut self, invocation: &Invocation) {
        self.note_mentions(&tasks::task_file_of(invocation, self.tree));
        for task in tasks::run_by(invocation, self.tree) {
            if self.reach.task_keys.insert(task.keys) {
                task.lines
                    .iter()
                    .for_each(|line| self.follow_line(line, invocation, Caller::TaskRunner));
            }
        }
    }

    fn note_mentions(&mut self, text: &str) {
        let words = text.split(|c: char| !(c.is_alphanumeric() || "-_".contains(c)));
        self.reach.mentioned.extend(words.map(str::to_owned));
    }

    fn follow_package_scripts(&mut self, invocation: &Invocation, caller: Caller<'_>) {
        let scripts = package_scripts::run_by(invocation, self.tree);
        if let Some(program) =
            package_scripts::program_run_by(invocation).filter(|_| scripts.is_empty())
        {
            self.follow(program, caller);
        }
        for script in scripts {
            let folder = script.manifest.parent().unwrap_or_default().as_path().to_owned();
            self.reach.package_scripts.entry(script.manifest).or_default().insert(script.name);
            self.follow_line(
                &script.line,
                &Invocation { folder, ..invocation.clone() },
                Caller::TaskRunner,
            );
        }
    }

    fn follow_make(&mut self, make: &Invocation) {
        let (folder, file) =
            (make.value_of(&["-C", "--directory"]), make.value_of(&["-f", "--file", "--makefile"]));
        let is_goal = |word: &&str| {
            !word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && !word.contains(['=', '>', '$'])
                && ![folder, file].contains(&Some(word))
        };
        let goals: Vec<&str> = make.arguments.iter().map(String::as_str).filter(is_goal).collect();
        let Some(folder) = self.in_workspace(&make.folder.join(folder.unwrap_or("."))) else {
            return;
        };
        let call = MakeCall::read(self.tree, &folder, file, &goals);
        if self
            .reach
            .make_calls
            .iter()
            .any(|known| (&known.files, &known.targets) == (&call.files, &call.targets))
        {
            return;
        }
        self.reach.make_calls.push(call.clone());
        let mut around = Invocation { folder: folder.as_path().to_owned(), ..make.clone() };
        around.variables.extend(call.exported);
        for line in &call.recipes {
            self.follow_line(line, &around, Caller::TaskRunner);
        }
    }

    /// In a folder that holds code too, only the tests judge.
    fn add_tests(&mut self, target: &Path, invocation: &Invocation) {
        let Some(target) = self.in_workspace(target) else { return };
        let written = if target.is_root() { ".".to_owned() } else { target.to_string() };
        let Ok(pattern) = written.parse::<Pattern>() else { return };
        let is_python = matches!(invocation.tool(), "pytest" | "py.test" | "unittest");
        let is_test = |path: &RelPath| {
            let mut runners = RUNNERS.iter().filter(|(name, _)| *name != Runner::Junit);
            let is_named = path.name() == "conftest.py"
                || runners.any(|(_, runner)| runner.is_test_file(path));
            is_named
                && if is_python {
                    path.extension() == "py"
                } else {
                    languages::javascript::is_script(path)
                }
        };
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
        for imported in languages::local_imports(self.tree, &script) {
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
        let is_in_a_package = script
            .parent()
            .is_some_and(|folder| self.tree.manifest().contains(&folder.child("__init__.py")));
        let is_apart =
            script.is_below_any(TOOLING_FOLDERS) || is_named_for_tests(&script.to_string());
        script.is_below_any(PRODUCT_FOLDERS)
            || !is_apart && (is_in_a_package || PRODUCT_NAMES.contains(&&*stem))
            || self.is_entry_point(script)
    }

    /// Whether a `package.json` around `script` offers it to the package's users.
    fn is_entry_point(&self, script: &RelPath) -> bool {
        script.folders().any(|folder| {
            let manifest = package_scripts::read_manifest(self.tree, &folder.child("package.json"));
            let offered =
                ["main", "module", "bin", "exports"].map(|key| manifest[key].to_string()).concat();
            offered.split('"').any(|name| folder.resolve(name).as_ref() == Some(script))
        })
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

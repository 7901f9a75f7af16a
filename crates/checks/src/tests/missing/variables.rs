//! The environment variables that the code around a test reads.

use crate::languages;
use crate::tests::report::Test;
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;

/// A login, a terminal or a desktop sets these, and they don't tell tests where anything is.
const AMBIENT_NAMES: &str = "_ CI COLORTERM COLUMNS DISPLAY EDITOR FORCE_COLOR HOME HOSTNAME LANG LANGUAGE LESS LINES \
    LOGNAME MAIL NO_COLOR OLDPWD PAGER PATH PWD SHELL SHLVL TEMP TERM TMP TMPDIR USER USERNAME VISUAL VIRTUAL_ENV \
    HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY";
const AMBIENT_PREFIXES: &[&str] = &[
    "LC_",
    "XDG_",
    "SSH_",
    "TERM_",
    "GATE_",
    "GITHUB_ACTION",
    "PYTHON",
    "PYTEST_",
    "NODE_",
    "SSL_CERT",
    "CARGO_",
    "RUST_",
];
const NOT_UNDER_TEST: &[&str] = &["scripts", "tools", "docs", "examples", ".github", "vendor"];
/// How near to the word "skip" a variable is taken to be its condition.
const LINES_OF_A_SKIP: usize = 3;

/// As in `environ["A"]`, `getenv("A")`, `env::var("A")`, `process.env.A`, `ENV.fetch("A")` and `"A" in os.environ`.
static READ: LazyLock<Regex> = LazyLock::new(|| {
    let by_call = r#"(?i:env(?:iron)?(?:\.\w+|::var\w*|!)?)\s*[(\[]\s*['"]([A-Z]\w+)"#;
    Regex::new(&format!(
        r#"{by_call}|\benv\??\.([A-Z]\w+)|['"]([A-Z]\w+)['"] (?:not )?in [\w.]*env|\{{([\w\s,]+)\}} = process\.env"#
    ))
    .unwrap()
});
static READ_BY_SHELL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{?([A-Z]\w+)").unwrap());

pub(super) fn is_ambient(name: &str) -> bool {
    AMBIENT_NAMES.split_whitespace().any(|known| known.eq_ignore_ascii_case(name))
        || AMBIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_')).filter(|word| !word.is_empty())
}

fn read_in(path: &RelPath, text: &str) -> BTreeSet<String> {
    let shape = if matches!(path.extension(), "sh" | "bats") { &READ_BY_SHELL } else { &READ };
    let groups = shape.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.flat_map(|names| identifiers(names.as_str())).filter(|name| !is_ambient(name)).map(str::to_owned).collect()
}

struct SourceFile {
    variables: BTreeSet<String>,
    imports: Vec<RelPath>,
}

/// Reads each file once, however many tests ask.
pub(super) struct Variables<'a> {
    tree: &'a dyn Tree,
    by_file: RefCell<HashMap<RelPath, Rc<SourceFile>>>,
    by_test_file: RefCell<HashMap<String, Rc<BTreeSet<String>>>>,
}

impl<'a> Variables<'a> {
    pub fn new(tree: &'a dyn Tree) -> Self {
        Self { tree, by_file: RefCell::default(), by_test_file: RefCell::default() }
    }

    /// Those that the test's file reads, or any file that it imports, however indirectly.
    pub fn read_around(&self, test: &Test) -> Rc<BTreeSet<String>> {
        let collect = || {
            let (mut unread, mut seen, mut names) = (self.first_files(&test.path()), BTreeSet::new(), BTreeSet::new());
            while let Some(path) = unread.pop() {
                if seen.insert(path.clone()) {
                    let file = self.of_file(&path);
                    names.extend(file.variables.iter().cloned());
                    unread.extend(file.imports.iter().cloned());
                }
            }
            Rc::new(names)
        };
        Rc::clone(self.by_test_file.borrow_mut().entry(test.file.clone()).or_insert_with(collect))
    }

    /// Where imports can't be followed, any code may be under test.
    fn first_files(&self, path: &RelPath) -> Vec<RelPath> {
        if languages::python::is_python(path) {
            path.folders().map(|folder| folder.child("conftest.py")).chain([path.clone()]).collect()
        } else if languages::javascript::is_script(path) {
            vec![path.clone()]
        } else {
            let is_code = |other: &&RelPath| match path.extension() {
                "" => gate_snapshot::is_code(other) || matches!(other.extension(), "sh" | "bats" | "rb" | "php"),
                extension => other.extension() == extension,
            };
            self.tree
                .manifest()
                .paths()
                .filter(is_code)
                .filter(|it| !it.is_below_any(NOT_UNDER_TEST))
                .cloned()
                .collect()
        }
    }

    fn of_file(&self, path: &RelPath) -> Rc<SourceFile> {
        let read = || {
            Rc::new(SourceFile {
                variables: read_in(path, &self.text(path)),
                imports: languages::local_imports(self.tree, path),
            })
        };
        Rc::clone(self.by_file.borrow_mut().entry(path.clone()).or_insert_with(read))
    }

    /// Those on which a skip in `path` depends: it reads them, or a name that they were assigned to.
    pub fn deciding_skips_in(&self, path: &RelPath) -> BTreeSet<String> {
        let text = self.text(path);
        let lines: Vec<&str> = text.lines().collect();
        let skips: Vec<usize> = (0..lines.len())
            .filter(|&at| lines[at].to_lowercase().contains("skip") || lines[at].contains("runIf"))
            .collect();
        let near_skips = |at: usize| skips.iter().any(|skip| skip.abs_diff(at) < LINES_OF_A_SKIP);
        let used: BTreeSet<&str> =
            (0..lines.len()).filter(|&at| near_skips(at)).flat_map(|at| identifiers(lines[at])).collect();
        let is_condition = |at: &usize| {
            let assigned = lines[*at].split_once('=').and_then(|(target, _)| identifiers(target).last());
            near_skips(*at) || assigned.is_some_and(|name| used.contains(name))
        };
        (0..lines.len()).filter(is_condition).flat_map(|at| read_in(path, lines[at])).collect()
    }

    fn text(&self, path: &RelPath) -> String {
        self.tree.text(path).ok().flatten().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_found_in_each_language() {
        let text = r#"os.environ["A_1"] os.environ.get('A_2') os.getenv("A_3") "A_4" not in os.environ process.env.A_5
            const { A_6, A_7 } = process.env; std::env::var("A_8") os.LookupEnv("A_9") os.environ["HOME"] print("B_1")"#;
        let expected: BTreeSet<String> = (1..=9).map(|number| format!("A_{number}")).collect();
        assert_eq!(read_in(&RelPath::new("a.py").unwrap(), text), expected);
    }
}

//! The variables and the local ports that the code around a test mentions.

use gate_ecosystem::{Languages, defined_names, identifiers};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Frame, Skip, Test};
use regex::Regex;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::LazyLock;

/// A login, a terminal or a tool's user sets these, and they don't tell tests where anything is.
const AMBIENT_NAMES: &str = "_ CI COLORTERM COLUMNS DISPLAY EDITOR FORCE_COLOR HOME HOSTNAME LANG LANGUAGE LESS LINES \
    LOGNAME MAIL NO_COLOR OLDPWD PAGER PATH PWD SHELL SHLVL TEMP TERM TMP TMPDIR USER USERNAME VISUAL \
    HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY DEBUG VERBOSE LOG_LEVEL LOGLEVEL \
    LC_* XDG_* SSH_* TERM_* GATE_* GITHUB_ACTION* SSL_CERT*";
const NOT_UNDER_TEST: &[&str] = &["scripts", "tools", "docs", "examples", ".github", "vendor"];
/// How near to the word "skip" a variable is taken to be its condition.
const LINES_OF_A_SKIP: usize = 3;

/// As in `localhost:5432`, `("127.0.0.1", 6379)` and `port = 8080`.
static PORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:localhost|127\.0\.0\.1|port)['"]?\s*[:,=]\s*['"]?(\d{4,5})\b"#).unwrap()
});

pub(super) fn is_ambient(languages: &Languages, name: &str) -> bool {
    let mut known = AMBIENT_NAMES
        .split_whitespace()
        .chain(languages.all(|it| it.failure_signs.ambient_variables).copied());
    known.any(|known| match known.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => known.eq_ignore_ascii_case(name),
    })
}

#[derive(Default)]
pub(super) struct Mentions {
    pub variables: BTreeSet<String>,
    pub ports: BTreeSet<u16>,
}

impl Mentions {
    pub fn in_file(languages: &Languages, tree: &dyn Tree, path: &RelPath) -> Self {
        let mut mentions = Self::default();
        mentions.add(languages, path, &tree.text_or_empty(path));
        mentions
    }

    fn add(&mut self, languages: &Languages, path: &RelPath, text: &str) {
        let read = languages.iter().flat_map(|it| (it.failure_signs.variables_read)(path, text));
        self.variables.extend(read.filter(|name| !is_ambient(languages, name)));
        self.ports
            .extend(PORT.captures_iter(text).filter_map(|found| found[1].parse::<u16>().ok()));
    }

    fn is_empty(&self) -> bool {
        self.variables.is_empty() && self.ports.is_empty()
    }
}

struct SourceFile {
    mentions: Mentions,
    imports: Vec<RelPath>,
}

/// A test's file with all that it imports, however indirectly.
#[derive(Default)]
pub(super) struct CodeAround {
    files: BTreeSet<RelPath>,
    pub mentions: Mentions,
}

/// Reads each file once, however many tests ask.
pub(super) struct Sources<'a> {
    languages: &'static Languages,
    tree: &'a dyn Tree,
    by_file: RefCell<HashMap<RelPath, Rc<SourceFile>>>,
    by_test_file: RefCell<HashMap<String, Rc<CodeAround>>>,
}

impl<'a> Sources<'a> {
    pub fn new(languages: &'static Languages, tree: &'a dyn Tree) -> Self {
        Self { languages, tree, by_file: RefCell::default(), by_test_file: RefCell::default() }
    }

    pub fn around(&self, test: &Test) -> Rc<CodeAround> {
        let collect = || {
            let (mut unread, mut around) = (self.first_files(&test.path()), CodeAround::default());
            while let Some(path) = unread.pop() {
                if around.files.insert(path.clone()) {
                    let file = self.file(&path);
                    around.mentions.variables.extend(file.mentions.variables.iter().cloned());
                    around.mentions.ports.extend(&file.mentions.ports);
                    unread.extend(file.imports.iter().cloned());
                }
            }
            Rc::new(around)
        };
        Rc::clone(self.by_test_file.borrow_mut().entry(test.file.clone()).or_insert_with(collect))
    }

    /// Where imports can't be followed, any code may be under test.
    fn first_files(&self, path: &RelPath) -> Vec<RelPath> {
        let syntax = self.languages.syntax_of(path);
        if syntax.imports.is_some() {
            return [(syntax.loaded_with_tests)(path), vec![path.clone()]].concat();
        }
        let is_code = |other: &&RelPath| match path.extension() {
            "" => {
                self.languages.is_code(other)
                    || self.languages.lists(other.extension(), |it| it.layout.script_endings)
            }
            extension => other.extension() == extension,
        };
        let code = self.tree.manifest().paths().filter(is_code);
        code.filter(|other| !other.is_below_any(NOT_UNDER_TEST)).cloned().collect()
    }

    fn file(&self, path: &RelPath) -> Rc<SourceFile> {
        let read = || {
            let imports = self.languages.local_imports(self.tree, path);
            Rc::new(SourceFile {
                mentions: Mentions::in_file(self.languages, self.tree, path),
                imports,
            })
        };
        Rc::clone(self.by_file.borrow_mut().entry(path.clone()).or_insert_with(read))
    }

    /// What a skip of `test` may depend on: what the lines beside it mention, directly or through a name.
    pub fn deciding(&self, test: &Test, skip: &Skip) -> Mentions {
        let (around, mut deciding) = (self.around(test), Mentions::default());
        let place = skip.raised_at.as_ref().map_or(test.path(), Frame::path);
        let telling = around
            .files
            .iter()
            .filter(|path| **path == place || !self.file(path).mentions.is_empty());
        let texts: Vec<(&RelPath, String)> =
            telling.map(|path| (path, self.tree.text_or_empty(path))).collect();
        // A helper in another file may skip, and then that file has the reason's words.
        let reason = skip.reason.rsplit(": ").next().unwrap_or_default().trim();
        let mut names = BTreeSet::new();
        for (path, text) in &texts {
            if **path == place || !reason.is_empty() && text.contains(reason) {
                for line in lines_near_skips(text) {
                    deciding.add(self.languages, path, line);
                    names.extend(identifiers(line));
                }
            }
        }
        for (path, text) in &texts {
            let lines: Vec<&str> = text.lines().collect();
            for (at, line) in lines.iter().enumerate() {
                let target = line.split_once('=').and_then(|(target, _)| target.split(':').next());
                let assigned = target.and_then(|target| identifiers(target).last());
                let above = &lines[at.saturating_sub(LINES_OF_A_SKIP)..=at];
                let functions = above.iter().flat_map(|line| defined_names(line));
                if assigned.into_iter().chain(functions).any(|name| names.contains(name)) {
                    deciding.add(self.languages, path, line);
                }
            }
        }
        deciding
    }
}

/// A condition stands just above its skip, or on the next line. The test below a mark is no part of that.
fn lines_near_skips(text: &str) -> Vec<&str> {
    let lines: Vec<&str> = text.lines().collect();
    let skips = (0..lines.len())
        .filter(|&at| lines[at].to_lowercase().contains("skip") || lines[at].contains("runIf"));
    let near: BTreeSet<usize> =
        skips.flat_map(|at| at.saturating_sub(LINES_OF_A_SKIP)..lines.len().min(at + 2)).collect();
    let is_a_test =
        |line: &&str| defined_names(line).any(|name| name.to_lowercase().starts_with("test"));
    near.into_iter().map(|at| lines[at]).filter(|line| !is_a_test(line)).collect()
}

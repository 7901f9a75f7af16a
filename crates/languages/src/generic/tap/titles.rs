//! Finds the file of a test by its title, since the protocol seldom names one.

use gate_ecosystem::Request;
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

/// ava puts parts of the file's path before the title, once there are several files.
const AVA_SEPARATOR: &str = " › ";
const CODE_ENDINGS: &[&str] =
    &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "bats", "sh", "t", "lua", "c"];

/// A string that is the first argument of a call, or follows the keyword of bats.
static TITLE: LazyLock<Regex> = LazyLock::new(|| {
    let strings = r#""((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|`((?:[^`\\\n]|\\.)*)`"#;
    Regex::new(&format!(r"(?:\(|@test)\s*(?:{strings})")).unwrap()
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(.)").unwrap());

pub(super) struct Titles {
    files: BTreeSet<RelPath>,
    /// The files that spell out each title, and how many more tests of that title each can account for.
    by_title: HashMap<String, BTreeMap<RelPath, usize>>,
    /// Tests mostly come file by file.
    latest: RelPath,
}

impl Titles {
    pub fn of(request: &Request<'_>) -> Self {
        let (scope, tree) = (request.scope, request.tests_from);
        let is_code = |path: &&RelPath| CODE_ENDINGS.contains(&path.extension());
        let own =
            tree.manifest().paths().filter(is_code).filter(|path| scope.holds_tests(tree, path));
        let old = scope.files_with_tests().filter(is_code).filter(|path| request.has_file(path));
        let files: BTreeSet<RelPath> = own.chain(old).cloned().collect();
        let mut by_title: HashMap<String, BTreeMap<RelPath, usize>> = HashMap::new();
        for file in &files {
            let baseline = &*scope.task_spec().baseline as &dyn Tree;
            let text =
                if tree.manifest().contains(file) { tree } else { baseline }.text_or_empty(file);
            for found in TITLE.captures_iter(&text) {
                let (_, [written]) = found.extract();
                let title = ESCAPE.replace_all(written.trim(), "$1").into_owned();
                *by_title.entry(title).or_default().entry(file.clone()).or_default() += 1;
            }
        }
        Self { files, by_title, latest: RelPath::default() }
    }

    pub fn is_a_test_file(&self, path: &RelPath) -> bool {
        self.files.contains(path)
    }

    pub fn is_spelled_out(&self, title: &str, file: &RelPath) -> bool {
        self.by_title.get(title).is_some_and(|files| files.contains_key(file))
    }

    /// The file of the next test, and its title as that file has it. `None` for a title that was built at run time.
    pub fn locate<'t>(&mut self, printed: &'t str) -> Option<(RelPath, &'t str)> {
        let cuts = printed
            .match_indices(AVA_SEPARATOR)
            .map(|(at, _)| (&printed[..at], &printed[at + AVA_SEPARATOR.len()..]));
        let mut readings = [("", printed)].into_iter().chain(cuts);
        let (prefix, title) = readings.find(|(_, title)| self.by_title.contains_key(*title))?;
        let (prefix, latest) = (prefix.replace(AVA_SEPARATOR, "/"), &self.latest);
        let fits_the_prefix = |file: &RelPath| {
            let path = file.to_string();
            let stem = path.strip_suffix(&format!(".{}", file.extension())).unwrap_or(&path);
            let stem =
                stem.trim_end_matches(".test").trim_end_matches(".spec").replace("/test-", "/");
            format!("/{stem}").ends_with(&format!("/{prefix}"))
        };
        let candidates = self.by_title.get_mut(title)?.iter_mut();
        let (file, left) = candidates
            .min_by_key(|(file, left)| (!fits_the_prefix(file), **left == 0, *file < latest))?;
        *left = left.saturating_sub(1);
        self.latest = file.clone();
        Some((file.clone(), title))
    }
}

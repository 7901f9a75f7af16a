//! The source files that a run has, which of them it is to test, and the file of each class.

use super::layout;
use crate::jvm::java::outline::Outline;
use gate_ecosystem::{Request, Selection, stem, text_of};
use gate_snapshot::{RelPath, Tree};
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) struct TestFiles<'a> {
    /// Each of the tests' source files, helpers included.
    pub outlines: BTreeMap<&'a RelPath, Outline>,
    /// The files and folders whose tests are to run. `None` is all.
    pub wanted: Option<Vec<RelPath>>,
    /// Every source file, the product's too, by the names of its classes without their package.
    by_class: HashMap<String, Vec<&'a RelPath>>,
}

impl<'a> TestFiles<'a> {
    pub fn of(request: &'a Request<'a>) -> Self {
        let task_spec = request.project.task_spec;
        let mut trees: BTreeMap<&RelPath, &dyn Tree> = BTreeMap::new();
        let under_hidden =
            request.tree_view.with_hidden_tests.then_some::<&dyn Tree>(&*task_spec.baseline);
        for tree in [request.tree()].into_iter().chain(under_hidden).chain([request.tests_from]) {
            let sources = tree.manifest().paths().filter(|path| layout::is_source_file(path));
            trees.extend(sources.map(|path| (path, tree)));
        }
        let mut files =
            Self { outlines: BTreeMap::new(), wanted: wanted(request), by_class: HashMap::new() };
        let follows_uses = matches!(request.selection, Selection::Files(_));
        let mut users: HashMap<String, Vec<&RelPath>> = HashMap::new();
        for (path, tree) in trees {
            let mut classes = BTreeSet::from([stem(path)]);
            if layout::is_test_source(path) {
                let text = text_of(tree, path);
                let outline = Outline::of(&text);
                if follows_uses {
                    for name in names_in(&text) {
                        users.entry(name.to_owned()).or_default().push(path);
                    }
                }
                classes.extend(outline.classes.iter().cloned());
                files.outlines.insert(path, outline);
            }
            for class in classes {
                files.by_class.entry(class).or_default().push(path);
            }
        }
        files.want_users(&users);
        files
    }

    /// The tests of an abstract class, or the code of a helper, run only through the classes that use it.
    fn want_users(&mut self, users: &HashMap<String, Vec<&'a RelPath>>) {
        let mut unread: Vec<&RelPath> =
            self.outlines.keys().copied().filter(|path| self.is_wanted(path)).collect();
        let Some(wanted) = &mut self.wanted else { return };
        let mut seen: BTreeSet<&RelPath> = unread.iter().copied().collect();
        while let Some(path) = unread.pop() {
            let classes = self.outlines[path].classes.iter().cloned().chain([stem(path)]);
            for &user in classes.filter_map(|class| users.get(&class)).flatten() {
                if seen.insert(user) {
                    wanted.push(user.clone());
                    unread.push(user);
                }
            }
        }
    }

    pub fn is_wanted(&self, path: &RelPath) -> bool {
        self.wanted.as_ref().is_none_or(|places| places.iter().any(|place| path.is_within(place)))
    }

    /// The full names of the classes in which no test is to run.
    pub fn unwanted_classes(&self) -> Vec<String> {
        let (mut wanted, mut others) = (BTreeSet::new(), BTreeSet::new());
        for (path, outline) in &self.outlines {
            let names = outline.classes.iter().cloned().chain([stem(path)]);
            let names = names.map(|class| qualified(&outline.package, &class));
            if self.is_wanted(path) { wanted.extend(names) } else { others.extend(names) }
        }
        others.difference(&wanted).cloned().collect()
    }

    /// The file of a class such as `shop.CartTest$Empty`. Of several, the one that is nearest to `near`.
    pub fn file_of(&self, class: &str, near: &RelPath) -> Option<&'a RelPath> {
        let outermost = class.split('$').next()?;
        let (package, name) = outermost.rsplit_once('.').unwrap_or(("", outermost));
        let is_in_package = |path: &&RelPath| match self.outlines.get(path) {
            Some(outline) if path.extension() == "java" => outline.package == package,
            _ => path.parent().is_some_and(|it| it.as_path().ends_with(package.replace('.', "/"))),
        };
        let nearness = |path: &&RelPath| {
            let shared = path.folders().filter(|folder| near.is_within(folder)).count();
            (shared, self.outlines.contains_key(path))
        };
        self.by_class.get(name)?.iter().copied().filter(is_in_package).max_by_key(nearness)
    }
}

fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').collect()
}

pub(super) fn qualified(package: &str, class: &str) -> String {
    if package.is_empty() { class.to_owned() } else { format!("{package}.{class}") }
}

fn wanted(request: &Request<'_>) -> Option<Vec<RelPath>> {
    if *request.selection != Selection::All {
        // A test whose file is not known may be anywhere.
        return request.selection.files().filter(|files| !files.iter().any(RelPath::is_root));
    }
    let has_paths = !request.scope.settings().paths.is_empty();
    Some(request.scope.roots(request.tests_from)).filter(|roots| has_paths && !roots.is_empty())
}
